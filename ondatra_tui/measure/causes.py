"""Looks in the rows that a check judged for the segment behind its failure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import isfinite
from typing import Any

from ondatra_tui.checks import causes
from ondatra_tui.checks.analyzers.base import WINDOW_INDEX, Analyzer, Inexact
from ondatra_tui.checks.causes import Segment, Segments, Tally
from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import breach, value_of
from ondatra_tui.checks.measurement import Cause, Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS, Explained, unit_of
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_integer, is_number
from ondatra_tui.text import Unit, format_value

MAX_VALUES = 60
_MAX_COLUMNS = 12
_PROBED_ROWS = 20_000
_ROWS_PER_VALUE = 3  # with fewer, the values are names or ids

Split = dict[str, dict[Any, dict[bool, Sequence[Any]]]]
"""The aggregates' values by column, by value, and by whether the rows are those of the newest window."""


def segment_columns(table: MeasuredTable, scope: RowScope, excluded: Iterable[str]) -> list[str]:
    """The columns that seem to have few values in these rows: labels before numbers, then those with the fewest.

    Where two segments explain a failure equally well, the one of the earlier column is named first.
    """
    if scope not in table.few_valued:
        table.few_valued[scope] = _few_valued(table, scope)
    taken = {name.lower() for name in excluded}
    chosen = [name for name in table.few_valued[scope] if name.lower() not in taken][:_MAX_COLUMNS]
    return sorted(chosen, key=lambda name: is_integer(table.columns[name]))


def _few_valued(table: MeasuredTable, scope: RowScope) -> list[str]:
    """Each value sets a bit. A DISTINCT for every column would take time in the square of their number."""
    names = [
        name
        for name, type_ in table.columns.items()
        if type_ in {"VARCHAR", "BOOLEAN"} or type_.startswith("ENUM") or is_integer(type_)
    ]
    counts = (f"bit_count(bitstring_agg((hash({table.group_key(name)}) & 65535)::INT, 0, 65535))" for name in names)
    probed = f"(FROM {scope.rows()} LIMIT {_PROBED_ROWS})"
    rows, *distinct = table.conn.row(f"SELECT {', '.join(['count(*)', *counts])} FROM {probed}")
    most = min(MAX_VALUES, rows / _ROWS_PER_VALUE)
    few = [(values, name) for values, name in zip(distinct, names, strict=True) if rows and values <= most]
    return [name for _, name in sorted(few, key=lambda pair: (pair[0] == 1, pair[0]))]


def split(table: MeasuredTable, scope: RowScope, columns: Sequence[str], aggregates: Sequence[str]) -> Split:
    """Leaves out a column that turns out to have one value, or many."""
    if not columns:
        return {}
    keys, newest = list(map(table.group_key, columns)), f"{WINDOW_INDEX} = 0"
    sets = ", ".join(f"({newest}, {key})" for key in keys)
    which = " ".join(f"WHEN grouping({key}) = 0 THEN {at}" for at, key in enumerate(keys))
    rows = table.conn.rows(
        f"SELECT CASE {which} END, {newest}, {', '.join([*keys, *aggregates])} "
        f"FROM {scope.indexed()} GROUP BY GROUPING SETS ({sets}) ORDER BY ALL"
    )
    by_column: Split = defaultdict(lambda: defaultdict(dict))
    for at, is_newest, *cells in rows:
        by_column[columns[at]][cells[at]][is_newest] = cells[len(keys) :]
    return {column: values for column, values in by_column.items() if 1 < len(values) <= MAX_VALUES}


_UNLISTED = 30
_USUAL_WINDOWS = 14


class CauseFinder:
    """Explains one failing measurement, by comparing its window with the ones before it."""

    def __init__(self, runner: MetricRunner, rule: Rule, failure: Measurement) -> None:
        self.metric = runner.metric_of(rule.metric, failure)
        self.pattern = PATTERNS[rule.metric.pattern]
        self.analyzer = runner.scanner.analyzer(self.metric)
        self.table = runner.table
        self.rule = rule
        self.failure = failure
        self.scope = runner.rows_of(rule.metric, failure)._replace(group=None)
        self.usual_windows = 0

    def causes(self) -> tuple[Cause, ...]:
        """The likeliest first. Where the failure already names a group, only a segment within it adds anything."""
        named = self._by_pattern()
        return () if self.failure.group and named == (causes.ALL_MOVED,) else named

    def _by_pattern(self) -> tuple[Cause, ...]:
        pattern, analyzer = self.pattern, self.analyzer
        if pattern.counts_rows and analyzer and analyzer.offenders_sql and not analyzer.window_expr:
            return self._by_offenders(analyzer.offenders_sql)
        if pattern.explained_by is None:
            return ()
        if not self._add_usual_windows():
            scale_free = pattern.explained_by in {Explained.MEAN, Explained.SPREAD, Explained.NULLS}
            return self._failing_alone(analyzer) if analyzer and scale_free and not analyzer.window_expr else ()
        if pattern.explained_by is Explained.ROWS:
            return self._by_total(self._segments("count(*)", "count(*)"), "rows")
        name = self.table.find(self.metric.columns[0])
        column = identifier(name)
        if pattern.explained_by is Explained.NULLS:
            return causes.by_mean(
                self._segments("count(*)", f"100 * (count(*) - count({column}))"), "NULLs", Unit.PERCENT
            )
        if pattern.explained_by is Explained.VALUES and (own := self._segments("count(*)", "0", own=name)):
            return causes.by_share(own)
        if not is_number(self.table.fields[name]):
            return ()
        segments = self._segments(f"count({column})", f"sum({column}::DOUBLE)")
        if pattern.explained_by is Explained.TOTAL:
            return self._by_total(segments, "sum")
        if pattern.explained_by is Explained.MEAN and self._fails_as_usual(causes.usual_tally(segments).mean):
            return (causes.ALL_MOVED,)
        return causes.by_mean(segments, "mean", Unit.NUMBER)

    def _by_offenders(self, offenders: str) -> tuple[Cause, ...]:
        named = causes.by_offenders(self._segments("count(*)", offenders))
        if self.pattern.lists_values:
            name = self.table.find(self.metric.columns[0])
            rows = self.table.conn.rows(
                f"SELECT {self.table.group_key(name)}, {offenders}, sum({offenders}) OVER (), count(*) OVER () "
                f"FROM {self.scope.rows()} GROUP BY 1 HAVING {offenders} > 0 ORDER BY 2 DESC, 1 ASC LIMIT {_UNLISTED}"
            )
            if rows and rows[0][3] <= _UNLISTED:  # more are no new categories, and may be people's data
                unlisted = causes.by_unlisted_value(name, {row[0]: row[1] for row in rows}, rows[0][2])
                return (*unlisted, *(cause for cause in named if cause.column))
        return named

    def _by_total(self, segments: Segments, name: str) -> tuple[Cause, ...]:
        if segments and self._fails_as_usual(causes.usual_tally(segments).total):
            return (causes.ALL_MOVED,)
        return causes.by_total(self._scaled(segments), name)

    def _fails_as_usual(self, usual: float | None) -> bool:
        """Whether the earlier windows break the same fixed limit, as after an edit, so that they explain nothing."""
        if usual is None or self.rule.expected or self.pattern.compare:
            return False
        return breach(self.rule, Measurement(usual)) is breach(self.rule, self.failure)

    def _add_usual_windows(self) -> bool:
        """Widens the scope by the windows before the failing one, and says whether any of them holds rows."""
        if windows := self.scope.windows:
            windows = windows._replace(indexes=tuple(range(_USUAL_WINDOWS, -1, -1)))
            self.scope = self.scope._replace(windows=windows)
            self.usual_windows = len(self.table.extents(windows).keys() - {windows.last})
        return bool(self.usual_windows)

    def _columns(self) -> list[str]:
        return segment_columns(self.table, self.scope, (*self.metric.columns, *self.metric.by))

    def _segments(self, rows: str, total: str, own: str | None = None) -> Segments:
        """Tallies by every column with few values, or by the check's `own` column if that has few."""
        columns = segment_columns(self.table, self.scope, set(self.table.columns) - {own}) if own else self._columns()

        def tally(cells: object, windows: int) -> Tally:
            numbers = [float(cell or 0) / windows for cell in cells] if isinstance(cells, list) else []
            return Tally(*(number if isfinite(number) else 0 for number in numbers))

        return {
            column: {
                value: Segment(tally(parts.get(True), 1), tally(parts.get(False), self.usual_windows))
                for value, parts in values.items()
            }
            for column, values in split(self.table, self.scope, columns, [rows, total]).items()
        }

    def _scaled(self, segments: Segments) -> Segments:
        """Scales the usual totals to the expected one, which knows the day of the week."""
        if not self.failure.expected or self.pattern.compare:
            return segments
        scaled = {}
        for column, values in segments.items():
            factor = self.failure.expected.expected / (sum(part.usual.total for part in values.values()) or 1)
            scaled[column] = {
                value: Segment(now, usual._replace(total=usual.total * factor))
                for value, (now, usual) in values.items()
            }
        return scaled

    def _failing_alone(self, analyzer: Analyzer) -> tuple[Cause, ...]:
        """With no earlier rows to compare with: the segments that fail the rule while their column's others pass."""
        aggregates = [wanted.sql + wanted.cast for wanted in analyzer.aggregates]
        by_column, named = split(self.table, self.scope, self._columns(), aggregates), []
        for column, values in by_column.items():
            with suppress(Inexact):
                measured = {value: analyzer.compute(*parts[True]) for value, parts in values.items()}
                failing = [value for value, one in measured.items() if evaluate_one(self.rule, one) is Verdict.FAIL]
                if len(failing) == 1:
                    shown = format_value(value_of(self.rule, measured[failing[0]]), unit_of(self.rule))
                    named.append(causes.cause(column, failing[0], f"{shown}, and the others pass"))
        return tuple(named) or ((causes.ALL_MOVED,) if by_column else ())
