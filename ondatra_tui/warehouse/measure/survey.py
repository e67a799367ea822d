"""Measures all of a run's metrics on one table, in as few scans as possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.analyzers.change import NO_BASELINE
from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.clock import MICROS
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.errors import InputError
from ondatra_tui.sql.types import is_time
from ondatra_tui.warehouse.db.connection import SCRATCH
from ondatra_tui.warehouse.db.errors import QueryFailed, RetryTransaction
from ondatra_tui.warehouse.measure.gauge import Gauge, change
from ondatra_tui.warehouse.measure.scope import Windows
from ondatra_tui.warehouse.state import fingerprint
from ondatra_tui.warehouse.state.model_state import Baseline, CachedMeasurements

T = TypeVar("T")
MAX_EMPTY_WINDOWS = 5000


@dataclass
class KnownFailures:
    """The measurements that have failed so far. DuckDB has no savepoints, so this must outlive the transaction."""

    known: dict[str, str] = field(default_factory=dict)
    run_separately: bool = False
    """A shared scan threw, so each measure goes alone until the culprits are known."""
    rereads: int = 0
    """How often an input file has changed while it was read."""


class PreviousTable(NamedTuple):
    """The last committed version of a table."""

    baselines: Mapping[str, Baseline] = {}
    newest: Mapping[str, int] = {}
    touched: Callable[[], str] | None = None
    """Gives a relation of the rows that this load adds, changes or removes."""


class TimeRange(NamedTuple):
    """A time column's newest value up to the future cutoff, and its first value after the cutoff."""

    newest: int | None
    ahead: int | None = None


def is_change(metric: Metric) -> bool:
    return PATTERNS[metric.pattern].family is Family.CHANGE


class Survey:
    """Collects and runs the measurements of one table."""

    def __init__(self, gauge: Gauge, faults: KnownFailures, past: PreviousTable) -> None:
        self.gauge = gauge
        self.faults = faults
        self.past = past
        self.levels: dict[str, Baseline] = {}
        """What the change patterns saw, which a view has to keep."""
        self._reaches: dict[str, TimeRange] = {}
        self._grids: dict[tuple[str, int], Windows | None] = {}

    def take(
        self, rules: Sequence[Rule], *, overview: bool = False, content: bool = False
    ) -> dict[str, CachedMeasurements]:
        """Readings by measure key. Whatever `overview` and `content` will need is taken in the same scan."""
        kept: dict[str, CachedMeasurements] = {}
        usable = []
        for rule in rules:
            try:
                self.gauge.analyzer(rule.metric)
                usable.append(rule)
            except InputError as error:
                kept[rule.metric.key] = CachedMeasurements((errored(str(error)),))
        extra = [
            *(self._newest_parts() if overview else ()),
            *(fingerprint.parts(self.gauge.columns) if content else ()),
        ]
        if not self.faults.run_separately:
            try:
                return kept | self._together(usable, extra)
            except InputError as error:
                self.faults.run_separately = True
                self._go_on(error)
        self.gauge.whole(extra)
        for key in dict.fromkeys(rule.metric.key for rule in usable):
            alike = [rule for rule in usable if rule.metric.key == key]
            # What throws on the stored rows may be fine on the new ones, so the relation is part of the name.
            name = f"{key} of {'the new rows' if self.gauge.scope.relation.startswith(SCRATCH) else 'the table'}"
            measured = self.guarded(name, partial(self._together, alike, []))
            kept |= measured or {key: CachedMeasurements((errored(self.faults.known[name]),))}
        return kept

    def guarded(self, name: str, metric: Callable[[], T]) -> T | None:
        """None if it throws, now or in an earlier try."""
        if name in self.faults.known:
            return None
        try:
            return metric()
        except InputError as error:
            self.faults.known[name] = str(error)
            self._go_on(error)
            return None

    def _go_on(self, error: InputError) -> None:
        if isinstance(error, QueryFailed) and self.gauge.conn.aborted:
            raise RetryTransaction

    def content(self) -> str:
        parts = fingerprint.parts(self.gauge.columns)
        figures = self.gauge.whole(parts)
        return fingerprint.spell(self.gauge.columns, *(figures[part] for part in parts))

    def overview(self) -> dict[str, int]:
        """The newest value of each time column."""
        self.gauge.whole(self._newest_parts())
        for name, type_ in self.gauge.columns.items():
            if is_time(type_):
                self.reach(name)
        return self.known_newest()

    def known_newest(self) -> dict[str, int]:
        return {name: reach.newest for name, reach in self._reaches.items() if reach.newest is not None}

    def _newest_parts(self) -> list[Aggregate]:
        return [Aggregate(self.gauge.time(name, "max")) for name, type_ in self.gauge.columns.items() if is_time(type_)]

    def reach(self, column: str) -> TimeRange:
        if column.lower() not in self._reaches:
            highest = Aggregate(self.gauge.time(column, "max"))
            reach = TimeRange(self.gauge.whole([highest])[highest])
            horizon = self.gauge.clock.future_cutoff
            if reach.newest is None or reach.newest > horizon:  # None is also what 'infinity' gives
                time = self.gauge.time(column)
                edges = [
                    Aggregate(f"{edge}(CASE WHEN {time} {op} {horizon} THEN {time} END)")
                    for edge, op in (("max", "<="), ("min", ">"))
                ]
                reach = TimeRange(*map(self.gauge.whole(edges).get, edges))
            self._reaches[column.lower()] = reach
        return self._reaches[column.lower()]

    def _together(self, rules: Sequence[Rule], extra: Sequence[Aggregate]) -> dict[str, CachedMeasurements]:
        metrics = list({rule.metric.key: rule.metric for rule in rules}.values())
        self.gauge.whole([*extra, *self.gauge.shared_parts(metrics)])
        groups: dict[tuple[Windows | None, int | None], list[Metric]] = {}
        for metric in metrics:
            versus = (metric.window.versus * MICROS if metric.window else 0) if is_change(metric) else None
            groups.setdefault((self._grid(metric), versus), []).append(metric)
        measurements: dict[str, list[Measurement]] = {}
        for (grid, versus), group in groups.items():
            if grid:
                measurements |= self.gauge.windowed(group, grid, versus or 0)
            elif versus is not None:
                measurements |= {metric.key: [self._change(metric)] for metric in group}
            else:
                # A window of a table that has no time values holds no rows.
                stand_ins = {
                    member.key: replace(member, where="false") if member.window else member for member in group
                }
                measured = self.gauge.read(list(stand_ins.values()), None)
                measurements |= {key: measured[proxy.key] for key, proxy in stand_ins.items()}
        for rule in rules:
            self._add_sample(rule, measurements[rule.metric.key])
        return {
            member.key: CachedMeasurements(tuple(measurements[member.key]), valid_between=self._horizons(member))
            for member in metrics
        }

    def _change(self, metric: Metric) -> Measurement:
        if metric.window:  # and no time values, so every row that the last commit had in a window is gone
            emptied = metric.window.column.lower() in self.past.newest and metric.pattern == "row_count_change"
            return Measurement(100.0, note="no rows with a time are left") if emptied else NO_BASELINE
        self.levels[metric.key] = level = next(self.gauge.levels(metric, None))
        before = self.past.baselines.get(metric.key)
        return NO_BASELINE if before is None else change(before, level)

    def _grid(self, metric: Metric) -> Windows | None:
        if not metric.window:
            return None
        layout = metric.window.column.lower(), metric.window.seconds * MICROS
        if layout not in self._grids:
            self._grids[layout] = self._windows_to_judge(*layout)
        return self._grids[layout]

    def _windows_to_judge(self, column: str, step: int) -> Windows | None:
        """The newest, each that holds new or changed rows, and the empty ones since the last commit."""
        origin = self.reach(column).newest
        if origin is None:
            return None
        grid = Windows(self.gauge.time(column), origin, step, (0,))
        buckets = {0}
        sources = [f"{self.past.touched()} WHERE true"] if self.past.touched else []
        committed = self.past.newest.get(column)
        if committed is not None and origin - committed > step:
            sources.append(f"{self.gauge.scope.relation} WHERE {grid.time} > {committed}")
            past_it = (origin - committed) // step
            buckets.update(range(max(0, past_it - MAX_EMPTY_WINDOWS), past_it))
        for source in sources:
            rows = self.gauge.conn.rows(
                f"SELECT DISTINCT {grid.window_index} FROM {source} AND {grid.time} <= {origin}"
            )
            buckets.update(bucket for (bucket,) in rows)
        return grid._replace(buckets=tuple(sorted(buckets, reverse=True)))

    def _add_sample(self, rule: Rule, measurements: list[Measurement]) -> None:
        """Offenders of the reading that will be reported. Tolerated ones too, for the day that ALLOW is lowered."""
        failing = (
            i
            for i, window in enumerate(measurements)
            if evaluate_one(rule, window, self.gauge.clock.now) is Verdict.FAIL
        )
        tolerated = PATTERNS[rule.metric.pattern].counts_rows and measurements[-1].value
        index = next(failing, len(measurements) - 1 if tolerated else None)
        grid = self._grid(rule.metric)
        if index is not None and not measurements[index].sample and (grid or not rule.metric.window):
            sample = self.gauge.offenders(rule.metric, grid, grid.buckets[index] if grid else 0)
            measurements[index] = measurements[index]._replace(sample=sample or measurements[index].sample)

    def _horizons(self, metric: Metric) -> tuple[int | None, int | None]:
        fresh = metric.columns if PATTERNS[metric.pattern].family is Family.FRESHNESS else ()
        reaches = [self.reach(column) for column in (*fresh, *(metric.window[:1] if metric.window else ()))]
        return (
            max((reach.newest for reach in reaches if reach.newest is not None), default=None),
            min((reach.ahead for reach in reaches if reach.ahead is not None), default=None),
        )
