"""Rows without a usable time: NULL, or ahead of the clock. They lie in no window, and must not switch a check off."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import count
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement, failed
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.measure.offending import failing_rows
from ondatra_tui.measure.periods import Change, PeriodChanges
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.windows import untimed_part
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.text import pluralize

_SAMPLED = 20
_MOST_HASHES = 10_000
_USUAL_SHARE = 0.01  # of the committed rows, from which on a column is known to be often NULL


class Untimed(NamedTuple):
    """A metric's untimed rows in brief, by which a later write can tell which of its own are new."""

    rows: int = 0
    offenders: Mapping[str, int] = {}  # for a row pattern, by group and column
    hashes: Sequence[int] = ()  # of the offenders, unless there are very many

    def after_load(self, added: "Untimed", removed: "Untimed") -> "Untimed":
        offenders = Counter(self.offenders) + Counter(added.offenders) - Counter(removed.offenders)
        hashes = {*self.hashes}.difference(removed.hashes).union(added.hashes)
        rows = self.rows + added.rows - removed.rows
        return Untimed(rows, dict(offenders), sorted(hashes) if len(hashes) <= _MOST_HASHES else [])


def with_untimed_rows(
    metric: Metric, periods: PeriodChanges, committed: Untimed | None, windows: list[Measurement], *, judge: bool
) -> tuple[Untimed, list[Measurement]]:
    """The table's untimed rows, and its windows' measurements with what follows from the new ones.

    A write fails if its rows are mostly untimed, in a table whose rows hardly ever were. With `judge`, a row pattern
    counts the new ones in the newest window. `committed` is None if the ledger does not know those that were there.
    """
    table, previous = periods.table, periods.previous
    # An offending row is known by what the checks read, and by its key or else the table's first column.
    identity = {*dict(periods.request.hashed), *map(table.columns.resolve, previous.keys or [*table.columns][:1])}

    def rows_of(relation: str | None) -> _UntimedRows:
        return _UntimedRows(table.on(relation) if relation else table, metric, sorted(identity))

    written = rows_of(previous.added) if periods.touches_untimed else None
    present = added = written.summary() if written else Untimed()
    replaced = committed or Untimed()
    if previous.added:
        replaced = rows_of(previous.removed).summary() if written and previous.removed else Untimed()
        present = committed.after_load(added, replaced) if committed else rows_of(None).summary()
    can_tell_new = committed or previous.added or not previous.rows
    if previous.change in {Change.NONE, Change.EDIT} or not can_tell_new:
        return present, windows
    if written and judge:
        windows = written.added_to(windows, replaced)
    new = added.rows - replaced.rows
    if 2 * new > periods.added_rows and present.rows - new < _USUAL_SHARE * previous.rows:
        column, rows = periods.request.column.name, f"{new:,} of {pluralize(periods.added_rows, 'new row')}"
        windows = [failed(f"{column} is NULL or ahead of the clock in {rows}, which no window can judge"), *windows]
    return present, windows


class _UntimedRows:
    """The untimed rows of one relation that a windowed metric's WHERE lets through."""

    def __init__(self, table: MeasuredTable, metric: Metric, identity: Iterable[str]) -> None:
        """`identity` are the columns that tell one offending row from another."""
        self.table = table
        self.metric = untimed_part(table, metric)
        self.row_hash = Fingerprint.row_hash({name: table.columns[name] for name in identity})
        self.measurements = self._measure(self.metric) if PATTERNS[metric.pattern].family is Family.ROW else []

    def summary(self) -> Untimed:
        table = self.table
        offenders = {_name(one): one.value for one in self.measurements if isinstance(one.value, int) and one.value}
        hashes: set[int] = set()
        for metric in table.expand(self.metric).values() if 0 < sum(offenders.values()) <= _MOST_HASHES else ():
            if (analyzer := table.analyzer(metric)) and analyzer.failing_rows_sql:
                query = f"SELECT {self.row_hash} FROM {table.scope_of(metric).rows()} {analyzer.failing_rows_sql}"
                hashes.update(value for (value,) in table.conn.rows(query))
        return Untimed(table.aggregate([], self.metric.where)[count()], offenders, sorted(hashes))

    def added_to(self, windows: Sequence[Measurement], before: Untimed) -> list[Measurement]:
        """Counts the rows that are not among those `before` in the newest of these windows."""
        unseen = self.metric
        if before.hashes:  # a new offender counts even if an old one was corrected
            known = f"SELECT unnest('{list(before.hashes)}'::UBIGINT[])"
            unseen = replace(unseen, where=f"{unseen.where} AND {self.row_hash} NOT IN ({known})")
        unknown = {_name(one): one.value for one in self._measure(unseen)} if before.hashes else {}
        newest, merged = windows[-1], {one.slice: one for one in windows}
        for number, one in enumerate(self.measurements):
            name, rows = _name(one), int(one.denominator or 0)
            offenders = max(int(one.value or 0) - before.offenders.get(name, 0), int(unknown.get(name) or 0), 0)
            if not (rows := max(rows - (0 if one.group else before.rows), offenders)):
                continue
            sample = failing_rows(self.table, unseen, one) if offenders and number < _SAMPLED else ()
            one = one._replace(
                value=offenders, denominator=rows, window=newest.window, open_until=newest.open_until, sample=sample
            )
            merged[one.slice] = _joined(merged[one.slice], one) if one.slice in merged else one
        return list(merged.values())

    def _measure(self, metric: Metric) -> list[Measurement]:
        return [one for one in MetricRunner(self.table).measure(metric) if one.denominator]


def _name(measurement: Measurement) -> str:
    return repr((measurement.column, *(value for _, value in measurement.group)))


def _joined(measurement: Measurement, untimed: Measurement) -> Measurement:
    if measurement.fixed_verdict:
        return untimed
    offenders, rows = (int(ours or 0) + int(more or 0) for ours, more in zip(measurement[:2], untimed[:2], strict=True))
    pooled = measurement.pooled and _joined(measurement.pooled, untimed)
    return measurement._replace(value=offenders, denominator=rows, pooled=pooled, sample=untimed.sample)
