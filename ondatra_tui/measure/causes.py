"""Names the segment, a value of a column with few values, that explains most of a failure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from math import isfinite
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers.base import WINDOW, Analyzer, Inexact
from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import breach, value_of
from ondatra_tui.checks.measurement import Cause, Measurement, Verdict
from ondatra_tui.checks.messages import segment_name
from ondatra_tui.checks.patterns import PATTERNS, Explained, unit_of
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_integer, is_number
from ondatra_tui.text import Unit, format_value, pluralize

MAX_VALUES = 60
_MAX_COLUMNS = 12
_PROBED_ROWS = 20_000
_ROWS_PER_VALUE = 3  # with fewer, the values are names or ids
_USUAL_WINDOWS = 14
_LEAST_EXPLAINED = 0.6
_LEAST_LEAD = 0.25  # by how much a segment's part in the failure has to exceed its part of the rows
_LARGEST = 0.9  # a segment with more of the rows is as good as the whole
_LEAST_OFFENDERS = 3
_LISTED = 3
_UNLISTED = 30  # more values outside a list are no new categories, and may be people's data

Causes = tuple[Cause, ...]
_ALL_MOVED = (Cause(None, None, "no segment stands out: all moved"),)


class Tally(NamedTuple):
    """A number of rows, and the total of some quantity over them."""

    rows: float = 0
    total: float = 0

    @property
    def mean(self) -> float | None:
        return self.total / self.rows if self.rows else None


class Segment(NamedTuple):
    """A segment in the rows that failed, and in a usual window."""

    now: Tally = Tally()
    usual: Tally = Tally()


Segments = Mapping[str, Mapping[Any, Segment]]
"""By column and value."""


class CauseFinder:
    """Explains one failing measurement, by comparing its window with the ones before it."""

    def __init__(self, table: MeasuredTable, rule: Rule, failure: Measurement) -> None:
        self.table = table
        self.rule = rule
        self.failure = failure
        self.metric = table.metric_of(rule.metric, failure)
        self.pattern = PATTERNS[rule.metric.pattern]
        self.scope = table.rows_of(rule.metric, failure)._replace(group=None)
        self.usual_windows = 0

    def causes(self) -> Causes:
        """The likeliest first. Where the failure already names a group, only a segment within it adds anything."""
        named = self._by_pattern()
        return () if self.failure.group and named == _ALL_MOVED else named

    def _by_pattern(self) -> Causes:
        table, analyzer, figure = self.table, self.table.analyzer(self.metric), self.pattern.explained_by
        if self.pattern.counts_rows and analyzer and analyzer.offenders_sql and not analyzer.window_expr:
            return self._by_offenders(analyzer.offenders_sql)
        if figure and (windows := self.scope.windows):
            windows = windows.column.last_windows(windows.last, _USUAL_WINDOWS + 1)
            self.scope = self.scope._replace(windows=windows)
            if windows.last not in (holding := table.extents(windows)):  # no segment explains a window without rows
                return ()
            self.usual_windows = len(holding) - 1
        if not self.usual_windows:
            scale_free = figure in {Explained.MEAN, Explained.SPREAD, Explained.NULLS}
            return self._failing_alone(analyzer) if analyzer and scale_free and not analyzer.window_expr else ()
        if figure is Explained.ROWS:
            return self._by_total(self._segments("count(*)", "count(*)"), "rows")
        name = table.find(self.metric.columns[0])
        column = identifier(name)
        if figure is Explained.NULLS:
            return _by_mean(self._segments("count(*)", f"100 * (count(*) - count({column}))"), "NULLs", Unit.PERCENT)
        if figure is Explained.VALUES and (own := self._segments("count(*)", "0", own=name)):
            return (_by_share(name, own[name]),)
        if not is_number(table.fields[name]):
            return ()
        segments = self._segments(f"count({column})", f"sum({column}::DOUBLE)")
        if figure is Explained.TOTAL:
            return self._by_total(segments, "sum")
        if figure is Explained.MEAN and self._fails_as_usual(_overall(segments).usual.mean):
            return _ALL_MOVED
        return _by_mean(segments, "mean", Unit.NUMBER)

    def _by_offenders(self, offenders: str) -> Causes:
        """The values that a check's list lacks, such as a new spelling, and the segments with most offending rows."""
        segments, named = self._segments("count(*)", offenders), Causes()
        if _overall(segments).now.total >= _LEAST_OFFENDERS:
            named = _leading(
                segments, lambda part, _: part.now.total, lambda part, whole: _of(part.now.total, whole.now.total), ""
            )
        if self.pattern.lists_values:
            name = self.table.find(self.metric.columns[0])
            rows = self.table.conn.rows(
                f"SELECT {self.table.group_key(name)}, {offenders}, sum({offenders}) OVER () FROM {self.scope.rows()} "
                f"GROUP BY 1 HAVING {offenders} > 0 ORDER BY 2 DESC, 1 ASC LIMIT {_UNLISTED + 1}"
            )
            if 0 < len(rows) <= _UNLISTED:
                unlisted = (_cause(name, value, _of(part, whole)) for value, part, whole in rows)
                return (*unlisted, *(cause for cause in named if cause.column))
        return named

    def _by_total(self, segments: Segments, name: str) -> Causes:
        """The segments behind a change in a row count or a sum."""
        usual, scale = _overall(segments).usual.total, 1.0
        if segments and self._fails_as_usual(usual):
            return _ALL_MOVED
        if self.failure.expected:  # which knows the day of the week
            scale = 1.0 if self.pattern.compare else self.failure.expected.expected / (usual or 1)

        def text(part: Segment, _: Segment) -> str:
            before = scale * part.usual.total
            return (
                f"{name} {format_value(round(before) if name == 'rows' else before)} → {format_value(part.now.total)}"
            )

        return _leading(segments, lambda part, _: part.now.total - scale * part.usual.total, text)

    def _fails_as_usual(self, usual: float | None) -> bool:
        """Whether the earlier windows break the same fixed limit, as after an edit, so that they explain nothing."""
        if usual is None or self.rule.expected or self.pattern.compare:
            return False
        return breach(self.rule, Measurement(usual)) is breach(self.rule, self.failure)

    def _failing_alone(self, analyzer: Analyzer) -> Causes:
        """With no earlier rows to compare with: the segments that fail the rule while their column's others pass."""
        by_column, named = self._split([wanted.sql + wanted.cast for wanted in analyzer.aggregates]), []
        for column, values in by_column.items():
            with suppress(Inexact):
                measured = {value: analyzer.compute(*parts[True]) for value, parts in values.items()}
                failing = [value for value, one in measured.items() if evaluate_one(self.rule, one) is Verdict.FAIL]
                if len(failing) == 1:
                    shown = format_value(value_of(self.rule, measured[failing[0]]), unit_of(self.rule))
                    named.append(_cause(column, failing[0], f"{shown}, and the others pass"))
        return tuple(named) or (_ALL_MOVED if by_column else ())

    def _segments(self, rows: str, total: str, own: str | None = None) -> Segments:
        def tally(cells: Iterable[Any], windows: int) -> Tally:
            numbers = (float(cell or 0) / windows for cell in cells)
            return Tally(*(number if isfinite(number) else 0 for number in numbers))

        return {
            column: {
                value: Segment(tally(parts.get(True, ()), 1), tally(parts.get(False, ()), self.usual_windows))
                for value, parts in values.items()
            }
            for column, values in self._split([rows, total], own).items()
        }

    def _split(self, aggregates: Sequence[str], own: str | None = None) -> dict[str, dict[Any, dict[bool, list[Any]]]]:
        """The aggregates by column, by value, and by whether the rows are those that fail.

        The columns are the others that have few values, or the check's `own` if that has few.
        """
        taken = {name.lower() for name in (*self.metric.columns, *self.metric.by)}
        columns = [name for name in self._few_valued() if (name == own if own else name.lower() not in taken)]
        # Of two segments that explain a failure equally well, a label is named before a number.
        if not (columns := sorted(columns[:_MAX_COLUMNS], key=lambda name: is_integer(self.table.columns[name]))):
            return {}
        keys, newest = list(map(self.table.group_key, columns)), f"{WINDOW} = {self.scope.numbers[-1]}"
        sets = ", ".join(f"({newest}, {key})" for key in keys)
        which = " ".join(f"WHEN grouping({key}) = 0 THEN {at}" for at, key in enumerate(keys))
        rows = self.table.conn.rows(
            f"SELECT CASE {which} END, {newest}, {', '.join([*keys, *aggregates])} "
            f"FROM {self.scope.sliced()} GROUP BY GROUPING SETS ({sets}) ORDER BY ALL"
        )
        by_column: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
        for at, is_newest, *cells in rows:
            by_column[columns[at]][cells[at]][is_newest] = cells[len(keys) :]
        return {column: values for column, values in by_column.items() if 1 < len(values) <= MAX_VALUES}

    def _few_valued(self) -> list[str]:
        """The columns that seem to have few values in these rows, those with the fewest first."""
        table = self.table
        names = [
            name
            for name, type_ in table.columns.items()
            if type_ in {"VARCHAR", "BOOLEAN"} or type_.startswith("ENUM") or is_integer(type_)
        ]
        # Each value sets a bit. A DISTINCT for every column would take time in the square of their number.
        counts = (f"bit_count(bitstring_agg((hash({table.group_key(name)}) & 65535)::INT, 0, 65535))" for name in names)
        probed = f"(FROM {self.scope.rows()} LIMIT {_PROBED_ROWS})"
        rows, *distinct = table.row(f"SELECT {', '.join(['count(*)', *counts])} FROM {probed}")
        most = min(MAX_VALUES, rows / _ROWS_PER_VALUE)
        few = {name: values for name, values in zip(names, distinct, strict=True) if rows and values <= most}
        return sorted(few, key=lambda name: (few[name] == 1, few[name]))


def _by_mean(segments: Segments, name: str, unit: Unit) -> Causes:
    """The segments behind a change in a mean, whether their own mean moved or their share of the rows."""

    def change(part: Segment, whole: Segment) -> float:
        level = whole.usual.mean or 0
        now, usual = ((own.total - level * own.rows) / (all_.rows or 1) for own, all_ in zip(part, whole, strict=True))
        return now - usual

    def text(part: Segment, _: Segment) -> str:
        now, usual = ("no values" if tally.mean is None else format_value(tally.mean, unit) for tally in part)
        return f"{name} {usual} → {now}"

    return _leading(segments, change, text)


def _by_share(column: str, values: Mapping[Any, Segment]) -> Cause:
    """The value whose share of the rows changed most, for a check on a column's own values."""
    whole = _overall({column: values})
    shares = {
        value: [100 * own.rows / (all_.rows or 1) for own, all_ in zip(part, whole, strict=True)]
        for value, part in values.items()
    }
    value = max(shares, key=lambda value: (round(abs(shares[value][0] - shares[value][1]), 6), shares[value][0]))
    now, usual = (format_value(share, Unit.PERCENT) for share in shares[value])
    return _cause(column, value, f"{usual} → {now} of the rows")


def _of(part: float, whole: float) -> str:
    return f"{part:,.0f} of the {pluralize(round(whole), 'offending row')}"


def _cause(column: str, value: Any, text: str) -> Cause:
    return Cause(column, value, f"{segment_name(column, value)}: {text}")


def _overall(segments: Segments) -> Segment:
    """All rows together. Any one column's segments add up to that."""
    parts = next(iter(segments.values()), {}).values()
    return Segment(*(Tally(*map(sum, zip(*tallies, strict=True))) for tallies in zip(*parts, strict=True)))


def _leading(
    segments: Segments,
    change: Callable[[Segment, Segment], float],
    text: Callable[[Segment, Segment], str],
    ending: str = ", and the others are as usual",
) -> Causes:
    """Each column's segment that accounts for most of the change, and for more than its size would, likeliest first."""
    ranked, whole = [], _overall(segments)
    for column, values in segments.items():
        changes = {value: change(part, whole) for value, part in values.items()}
        if not (overall := sum(changes.values())):
            continue
        # A value that all the failing rows have, such as their file's name, narrows nothing down.
        narrower = [value for value, part in values.items() if not 0 < part.now.rows == whole.now.rows]
        value = max(narrower or changes, key=lambda value: changes[value] / overall)
        part, explained = values[value], 1 - abs(1 - changes[value] / overall)
        size = part.usual.rows / whole.usual.rows if whole.usual.rows else part.now.rows / (whole.now.rows or 1)
        stands_out = explained - size >= min(_LEAST_LEAD, _LEAST_EXPLAINED * (1 - size))
        if explained >= _LEAST_EXPLAINED and stands_out and size < _LARGEST:
            described = text(part, whole) + (ending if explained > 0.85 else "")
            ranked.append((2 * explained - size, _cause(column, value, described)))
    ranked.sort(key=lambda pair: -pair[0])
    return tuple(named for _, named in ranked[:_LISTED]) or (_ALL_MOVED if segments else ())
