"""Profiles each column from a sample, so that drift can be charted without a check."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from ondatra_tui.checks.analyzers.base import Aggregate, count
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.compare.preview import CELL_CHARACTERS
from ondatra_tui.errors import InputError
from ondatra_tui.measure.scan import AggregateValues, aggregate
from ondatra_tui.measure.scope import WHOLE, RowScope, Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.unstored import MIN_ROWS, are_stored
from ondatra_tui.redaction import redact
from ondatra_tui.results import ColumnProfile, Profile, TableVersion
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_float, is_nested, is_number, is_time

CATEGORIES = 20
SAMPLE_ROWS = 2500
PERIOD_SAMPLE_ROWS = 250  # the minimum for each period, when many are profiled at once

_FRACTIONS = f"'{[step / 20 for step in range(21)]}'::DOUBLE[]"  # as text, which parses far quicker than a list
_BLOCK_SAMPLE_ROWS = 250_000
_PROFILED_WINDOWS = 60

Wanted = Mapping[tuple[str, str], list[Aggregate]]
"""The aggregates to take of each column, by its name and type."""


def _aggregates(name: str, type_: str) -> list[Aggregate]:
    column = identifier(name)
    if is_number(type_):
        value = f"CASE WHEN isfinite({column}) THEN {column} END" if is_float(type_) else f"{column}::DOUBLE"
        return [count(column), Aggregate(f"quantile_disc({value}, {_FRACTIONS})")]
    if is_time(type_) or is_nested(type_) or type_ == "BLOB":
        return [count(column)]
    # DuckDB 2 takes longer to plan the aggregate histogram() than to read the whole sample.
    return [count(column), Aggregate(f"list_aggregate(list({column}::VARCHAR), 'histogram')")]


def _columns(wanted: Wanted, values: AggregateValues) -> Iterator[ColumnProfile]:
    rows = values[count()]
    for (name, type_), aggregates in wanted.items():
        filled, *rest = map(values.__getitem__, aggregates)
        nulls = round(1 - filled / rows, 5) if rows else 0.0
        if is_number(type_):
            yield ColumnProfile(name, type_, nulls, quantiles=tuple(rest[0] or ()))
        else:
            yield ColumnProfile(name, type_, nulls, _categories(rest[0] if rest else None, rows))


def _categories(histogram: dict[str, Any] | None, rows: int) -> tuple[tuple[str, float], ...]:
    """Return the top categories. If no value repeats they are names or ids, which show no drift and are not stored."""
    if not histogram or (len(histogram) > CATEGORIES and max(histogram.values()) == 1):
        return ()
    top = heapq.nlargest(CATEGORIES, histogram, key=histogram.__getitem__)
    return tuple((redact(value)[:CELL_CHARACTERS], round(histogram[value] / rows, 5)) for value in top)


def _sampled(relation: str, rows: int, wanted: int, *, blocks: bool) -> str:
    """Sample a relation, by whole blocks first if it is large, since skipping is free. The seed steadies charts."""
    if blocks and rows > 2 * _BLOCK_SAMPLE_ROWS:
        relation = f"(FROM {relation} USING SAMPLE {100 * _BLOCK_SAMPLE_ROWS / rows:f} PERCENT (system, 1))"
        rows = _BLOCK_SAMPLE_ROWS
    return (
        f"(FROM {relation} USING SAMPLE {100 * wanted / rows:f} PERCENT (bernoulli, 1))" if rows > wanted else relation
    )


def profile_table(table: MeasuredTable, rows: int) -> Profile:
    ids = _id_columns(table) if rows >= MIN_ROWS else []
    others = [name for name in table.columns if name not in ids]
    cells = ", ".join(map(identifier, others)) or "1"
    sample = _sampled(
        f"(SELECT {cells} FROM {table.relation})" if ids else table.relation, rows, SAMPLE_ROWS, blocks=True
    )
    profiles = _profiled(
        table, sample, {(name, table.columns[name]): _aggregates(name, table.columns[name]) for name in others}
    )
    if ids:  # DuckDB knows how many are NULL without reading them
        profiles |= _profiled(table, table.relation, {(name, "VARCHAR"): [count(identifier(name))] for name in ids})
    return Profile(table.clock.now, rows, tuple(map(profiles.__getitem__, table.columns)))


def _profiled(table: MeasuredTable, relation: str, wanted: Wanted) -> dict[str, ColumnProfile]:
    values = aggregate(table.conn, RowScope(relation, table.scope.alias), chain(*wanted.values()))
    return {profile.name: profile for profile in _columns(wanted, values[WHOLE])}


def _id_columns(table: MeasuredTable) -> list[str]:
    """The text columns whose first values never repeat. They have no categories, and are the slowest to sample."""
    texts = {(name, type_): _aggregates(name, type_) for name, type_ in table.columns.items() if type_ == "VARCHAR"}
    if not are_stored(table, [name for name, _ in texts]):
        return []
    first = _profiled(table, f"(FROM {table.relation} LIMIT {SAMPLE_ROWS})", texts)
    return [name for name, profile in first.items() if not profile.categories and profile.nulls < 0.5]


def profile_periods(table: MeasuredTable, windows: Windows) -> list[Profile]:
    """Profile each period that has rows, using only that period's rows."""
    calendar, extents = windows.column.calendar, table.extents(windows)
    sample_rows = max(SAMPLE_ROWS, PERIOD_SAMPLE_ROWS * len(windows.numbers))
    within = f"(FROM {table.scope.relation} WHERE {windows.covers})"  # or sampling would read the whole table
    sample = _sampled(within, sum(extent.rows for extent in extents.values()), sample_rows, blocks=False)
    wanted = {column: _aggregates(*column) for column in table.columns.items()}
    values = aggregate(table.conn, RowScope(sample, table.scope.alias, windows=windows), chain(*wanted.values()))
    sampled = {at: tuple(_columns(wanted, values[at, 0])) for at in windows.numbers if values[at, 0][count()]}
    period = calendar.unit * calendar.units
    return [Profile(calendar.span(at).date, extents[at].rows, columns, period) for at, columns in sampled.items()]


def profiles_of(table: MeasuredTable, version: TableVersion, checks: Sequence[CheckResult]) -> tuple[Profile, ...]:
    """Profile the whole table, and each window of the first windowed check. An error changes no verdict."""
    try:
        return (profile_table(table, version.rows), *_of_windows(table, checks))
    except InputError:
        return ()


def _of_windows(table: MeasuredTable, checks: Sequence[CheckResult]) -> list[Profile]:
    """Open windows are left out, since a part of a day would look like drift."""
    for result in checks:
        spans = sorted({one.window for one in result.measurements if one.window and not one.open_until})
        if result.check.rule and spans:
            column = table.window_column(result.check.rule.metric)
            sets = column.windows(map(column.calendar.number, spans[-_PROFILED_WINDOWS:]))
            return [profile for windows in sets for profile in profile_periods(table, windows)]
    return []
