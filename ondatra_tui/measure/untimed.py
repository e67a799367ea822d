"""Rows without a usable time: NULL, or ahead of the clock. They lie in no window, and must not switch a check off."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement, failed
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.measure.periods import PeriodChanges
from ondatra_tui.measure.previous import PreviousTable
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.values import MetricRequest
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


class UntimedChange:
    """How a write changed a metric's untimed rows. `committed` is None if the ledger does not know them."""

    def __init__(
        self,
        runner: MetricRunner,
        metric: Metric,
        periods: PeriodChanges,
        previous: PreviousTable,
        committed: Untimed | None,
    ) -> None:
        table = runner.table
        # An offending row is known by what the checks read, and by its key or else the table's first column.
        identity = {*dict(periods.request.hashed), *map(table.columns.resolve, previous.keys or [*table.columns][:1])}

        def rows_of(relation: str | None) -> _UntimedRows:
            return _UntimedRows(MetricRunner(table.on(relation)) if relation else runner, metric, sorted(identity))

        self.periods, self.committed_rows = periods, previous.rows
        self.written = rows_of(previous.added) if periods.touches_untimed else None
        """Those of the load, or else of the whole table. `replaced` are the ones that went."""
        self.replaced = self.committed = committed or Untimed()
        self.present = written = self.written.summary() if self.written else Untimed()
        if previous.added:
            self.replaced = rows_of(previous.removed).summary() if self.written and previous.removed else Untimed()
            self.present = committed.after_load(written, self.replaced) if committed else rows_of(None).summary()
            self.committed = Untimed(self.present.rows - written.rows + self.replaced.rows)
        self.new = written.rows - self.replaced.rows

    def failures(self) -> list[Measurement]:
        """A write fails if its rows are mostly untimed, in a table whose rows hardly ever were."""
        added, column = self.periods.added_rows, self.periods.request.column.name
        if not (2 * self.new > added and self.committed.rows < _USUAL_SHARE * self.committed_rows):
            return []
        rows = f"{self.new:,} of {pluralize(added, 'new row')}"
        return [failed(f"{column} is NULL or ahead of the clock in {rows}, which no window can judge")]

    def added_to(self, windows: list[Measurement]) -> list[Measurement]:
        """A row pattern's measurements, with the new untimed rows counted in the newest window."""
        return self.written.added_to(windows, self.replaced) if self.written else windows


class _UntimedRows:
    """The untimed rows of one relation that a windowed metric's WHERE lets through."""

    def __init__(self, runner: MetricRunner, metric: Metric, identity: Iterable[str]) -> None:
        """`identity` are the columns that tell one offending row from another."""
        assert metric.window
        self.runner = runner
        table = runner.table
        self.where = f"{table.window_column(metric.window).in_no_window} AND ({metric.where or 'true'})"
        self.metric = replace(metric, window=None, expected=False, where=self.where)
        self.row_hash = Fingerprint.row_hash({name: table.columns[name] for name in identity})
        self.measurements = self._measure(self.metric) if PATTERNS[metric.pattern].family is Family.ROW else []

    def summary(self) -> Untimed:
        table = self.runner.table
        rows = table.conn.value(f"SELECT count(*) FROM {table.scope._replace(where=self.where).rows()}")
        offenders = {_name(one): one.value for one in self.measurements if isinstance(one.value, int) and one.value}
        hashes: set[int] = set()
        for metric in self.runner.expand(self.metric).values() if 0 < sum(offenders.values()) <= _MOST_HASHES else ():
            if (analyzer := self.runner.scanner.analyzer(metric)) and analyzer.failing_rows_sql:
                scope = table.scope._replace(where=self.where)
                query = f"SELECT {self.row_hash} FROM {scope.rows()} {analyzer.failing_rows_sql}"
                hashes.update(value for (value,) in table.conn.rows(query))
        return Untimed(rows, offenders, sorted(hashes))

    def added_to(self, windows: Sequence[Measurement], before: Untimed) -> list[Measurement]:
        """Counts the rows that are not among those `before` in the newest of these windows."""
        unseen = self.metric
        if before.hashes:  # a new offender counts even if an old one was corrected
            known = f"SELECT unnest('{list(before.hashes)}'::UBIGINT[])"
            unseen = replace(unseen, where=f"{self.where} AND {self.row_hash} NOT IN ({known})")
        unknown = {_name(one): one.value for one in self._measure(unseen)} if before.hashes else {}
        newest, merged = windows[-1], {one.slice: one for one in windows}
        for number, one in enumerate(self.measurements):
            name, rows = _name(one), int(one.denominator or 0)
            offenders = max(int(one.value or 0) - before.offenders.get(name, 0), int(unknown.get(name) or 0), 0)
            if not (rows := max(rows - (0 if one.group else before.rows), offenders)):
                continue
            sample = self.runner.failing_rows(unseen, one) if offenders and number < _SAMPLED else ()
            one = one._replace(
                value=offenders, denominator=rows, window=newest.window, open_until=newest.open_until, sample=sample
            )
            merged[one.slice] = _joined(merged[one.slice], one) if one.slice in merged else one
        return list(merged.values())

    def _measure(self, metric: Metric) -> list[Measurement]:
        request = MetricRequest(metric)
        return [one for one in self.runner.run([request])[request] if one.denominator]


def _name(measurement: Measurement) -> str:
    return repr((measurement.column, *(value for _, value in measurement.group)))


def _joined(measurement: Measurement, untimed: Measurement) -> Measurement:
    if measurement.fixed_verdict:
        return untimed
    offenders, rows = (int(ours or 0) + int(more or 0) for ours, more in zip(measurement[:2], untimed[:2], strict=True))
    pooled = measurement.pooled and _joined(measurement.pooled, untimed)
    return measurement._replace(value=offenders, denominator=rows, pooled=pooled, sample=untimed.sample)
