"""Fingerprints of a table's days or hours, which tell a run which older windows a write has changed."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.measure.scope import TimeColumn, Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.quoting import identifier, path_parts
from ondatra_tui.sql.tokens import TokenKind, tokenize
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import Periods

_KEPT_UNITS = 1000


class PeriodRequest(NamedTuple):
    """A time column in single units, and the columns that the checks with such windows read."""

    column: TimeColumn
    hashed: tuple[str, ...]

    @property
    def key(self) -> str:
        """Names the fingerprints in the model's state. Those with another key cannot be compared with them."""
        calendar = self.column.calendar
        return digest(self.column.time, calendar.unit, calendar.zone, *self.hashed)


def named_columns(columns: Columns, expressions: Iterable[str]) -> list[str]:
    """The columns that these pieces of SQL may read."""
    tokens = [token for expression in expressions for token in tokenize(expression)]
    names = {fold(token.value) for token in tokens if token.kind in {TokenKind.WORD, TokenKind.QUOTED}}
    names |= {root for name in names for root in path_parts(name)[:1]}  # the struct that holds a field
    return [name for name in columns if "columns" in names or fold(name) in names]


def period_requests(table: MeasuredTable, metrics: Iterable[Metric]) -> dict[Metric, PeriodRequest]:
    """The fingerprints that each windowed metric needs. Metrics whose windows have the same unit share theirs."""
    sharing = defaultdict[TimeColumn, list[Metric]](list)
    for metric in metrics:
        with suppress(InputError):  # the check itself reports a column that is missing or no time
            if metric.window:
                column = table.window_column(metric.window)
                sharing[column._replace(calendar=column.calendar._replace(units=1))].append(metric)
    requests: dict[Metric, PeriodRequest] = {}
    for column, group in sharing.items():
        hashed = tuple(name for name in table.columns if any(name in _read_by(table, metric) for metric in group))
        requests |= dict.fromkeys(group, PeriodRequest(column, hashed))
    return requests


def _read_by(table: MeasuredTable, metric: Metric) -> list[str]:
    # A golden file names columns of its own.
    if metric.selects_columns or PATTERNS[metric.pattern].family is Family.COMPARISON:
        return list(table.columns)
    return named_columns(
        table.columns, [*map(identifier, metric.columns + metric.by), *metric.arguments, metric.where or ""]
    )


def take_periods(table: MeasuredTable, request: PeriodRequest, relation: str | None = None) -> Periods:
    """The fingerprints of the table, or of another relation with its columns."""
    table = table.on(relation) if relation else table
    table.find(request.column.name)
    column, hashed = request.column, {name: table.columns[name] for name in request.hashed}
    windows = Windows(column, column.calendar.unit_of(column.cutoff))
    content = Fingerprint.aggregates(hashed)[1].sql if hashed else "0"
    rows = table.conn.rows(
        f"SELECT CASE WHEN {column.time} <= {column.cutoff} THEN {windows.last} - {windows.steps_back} END, "
        f"min({column.time}), hash(count(*), ({content})::VARCHAR) FROM {table.scope.relation} GROUP BY 1"
    )
    oldest = min((first for unit, first, _ in rows if unit is not None), default=None)
    return Periods({unit: hashed_rows for unit, _, hashed_rows in rows}, oldest)


def changed_units(before: Periods, after: Periods) -> set[int | None]:
    """The units whose rows differ. None stands for the rows that lie in no window."""
    units = (
        unit for unit in before.hashes.keys() | after.hashes.keys() if before.hashes.get(unit) != after.hashes.get(unit)
    )
    return {unit for unit in units if unit is None or before.known_from is None or unit >= before.known_from}


def to_keep(periods: Periods) -> Periods:
    """The latest fingerprints, few enough to store with a view, whose earlier rows cannot be read again."""
    units = sorted(unit for unit in periods.hashes if unit is not None)
    if len(units) <= _KEPT_UNITS:
        return periods
    first = units[-_KEPT_UNITS]
    hashes = {unit: hashed for unit, hashed in periods.hashes.items() if unit is None or unit >= first}
    return periods._replace(hashes=hashes, known_from=first)
