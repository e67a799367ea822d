"""Measures all of a run's metrics on one table, in as few scans as possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.change import NO_BASELINE
from ondatra_tui.checks.check import Measure, Rule
from ondatra_tui.checks.clock import MICROS
from ondatra_tui.checks.judge import verdict_of
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.reading import Reading, Verdict, unmeasured
from ondatra_tui.checks.recipe import Part
from ondatra_tui.errors import Invalid
from ondatra_tui.sql.types import is_time
from ondatra_tui.warehouse import fingerprint
from ondatra_tui.warehouse.cursor import SCRATCH, QueryFailed
from ondatra_tui.warehouse.gauge import Gauge, change
from ondatra_tui.warehouse.scope import Grid
from ondatra_tui.warehouse.state import Baseline, Kept

T = TypeVar("T")
MAX_EMPTY_WINDOWS = 5000


class Restart(Exception):
    """Raised to retry a transaction: a check's query aborted it (and is then skipped), or another writer won."""


@dataclass
class Faults:
    """The measurements that have failed so far. DuckDB has no savepoints, so this must outlive the transaction."""

    known: dict[str, str] = field(default_factory=dict)
    apart: bool = False
    """A shared scan threw, so each measure goes alone until the culprits are known."""
    rereads: int = 0
    """How often an input file has changed while it was read."""


class Past(NamedTuple):
    """The last committed version of a table."""

    baselines: Mapping[str, Baseline] = {}
    newest: Mapping[str, int] = {}
    touched: Callable[[], str] | None = None
    """Gives a relation of the rows that this load adds, changes or removes."""


class Reach(NamedTuple):
    """A time column's newest value up to the future cutoff, and its first value after the cutoff."""

    newest: int | None
    ahead: int | None = None


def is_change(measure: Measure) -> bool:
    return PATTERNS[measure.pattern].family is Family.CHANGE


class Survey:
    """Collects and runs the measurements of one table."""

    def __init__(self, gauge: Gauge, faults: Faults, past: Past) -> None:
        self.gauge = gauge
        self.faults = faults
        self.past = past
        self.levels: dict[str, Baseline] = {}
        """What the change patterns saw, which a view has to keep."""
        self._reaches: dict[str, Reach] = {}
        self._grids: dict[tuple[str, int], Grid | None] = {}

    def take(self, rules: Sequence[Rule], *, overview: bool = False, content: bool = False) -> dict[str, Kept]:
        """Readings by measure key. Whatever `overview` and `content` will need is taken in the same scan."""
        kept: dict[str, Kept] = {}
        usable = []
        for rule in rules:
            try:
                self.gauge.recipe(rule.measure)
                usable.append(rule)
            except Invalid as error:
                kept[rule.measure.key] = Kept((unmeasured(str(error)),))
        extra = [
            *(self._newest_parts() if overview else ()),
            *(fingerprint.parts(self.gauge.columns) if content else ()),
        ]
        if not self.faults.apart:
            try:
                return kept | self._together(usable, extra)
            except Invalid as error:
                self.faults.apart = True
                self._go_on(error)
        self.gauge.whole(extra)
        for key in dict.fromkeys(rule.measure.key for rule in usable):
            alike = [rule for rule in usable if rule.measure.key == key]
            # What throws on the stored rows may be fine on the new ones, so the relation is part of the name.
            name = f"{key} of {'the new rows' if self.gauge.scope.relation.startswith(SCRATCH) else 'the table'}"
            measured = self.guarded(name, partial(self._together, alike, []))
            kept |= measured or {key: Kept((unmeasured(self.faults.known[name]),))}
        return kept

    def guarded(self, name: str, measure: Callable[[], T]) -> T | None:
        """None if it throws, now or in an earlier try."""
        if name in self.faults.known:
            return None
        try:
            return measure()
        except Invalid as error:
            self.faults.known[name] = str(error)
            self._go_on(error)
            return None

    def _go_on(self, error: Invalid) -> None:
        if isinstance(error, QueryFailed) and self.gauge.cursor.aborted:
            raise Restart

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

    def _newest_parts(self) -> list[Part]:
        return [Part(self.gauge.time(name, "max")) for name, type_ in self.gauge.columns.items() if is_time(type_)]

    def reach(self, column: str) -> Reach:
        if column.lower() not in self._reaches:
            highest = Part(self.gauge.time(column, "max"))
            reach = Reach(self.gauge.whole([highest])[highest])
            horizon = self.gauge.clock.horizon
            if reach.newest is None or reach.newest > horizon:  # None is also what 'infinity' gives
                time = self.gauge.time(column)
                edges = [
                    Part(f"{edge}(CASE WHEN {time} {op} {horizon} THEN {time} END)")
                    for edge, op in (("max", "<="), ("min", ">"))
                ]
                reach = Reach(*map(self.gauge.whole(edges).get, edges))
            self._reaches[column.lower()] = reach
        return self._reaches[column.lower()]

    def _together(self, rules: Sequence[Rule], extra: Sequence[Part]) -> dict[str, Kept]:
        measures = list({rule.measure.key: rule.measure for rule in rules}.values())
        self.gauge.whole([*extra, *self.gauge.shared_parts(measures)])
        groups: dict[tuple[Grid | None, int | None], list[Measure]] = {}
        for measure in measures:
            versus = (measure.window.versus * MICROS if measure.window else 0) if is_change(measure) else None
            groups.setdefault((self._grid(measure), versus), []).append(measure)
        readings: dict[str, list[Reading]] = {}
        for (grid, versus), group in groups.items():
            if grid:
                readings |= self.gauge.windowed(group, grid, versus or 0)
            elif versus is not None:
                readings |= {measure.key: [self._change(measure)] for measure in group}
            else:
                # A window of a table that has no time values holds no rows.
                stand_ins = {
                    member.key: replace(member, where="false") if member.window else member for member in group
                }
                measured = self.gauge.read(list(stand_ins.values()), None)
                readings |= {key: measured[proxy.key] for key, proxy in stand_ins.items()}
        for rule in rules:
            self._add_sample(rule, readings[rule.measure.key])
        return {member.key: Kept(tuple(readings[member.key]), horizons=self._horizons(member)) for member in measures}

    def _change(self, measure: Measure) -> Reading:
        if measure.window:  # and no time values, so every row that the last commit had in a window is gone
            emptied = measure.window.column.lower() in self.past.newest and measure.pattern == "row_count_change"
            return Reading(100.0, note="no rows with a time are left") if emptied else NO_BASELINE
        self.levels[measure.key] = level = next(self.gauge.levels(measure, None))
        before = self.past.baselines.get(measure.key)
        return NO_BASELINE if before is None else change(before, level)

    def _grid(self, measure: Measure) -> Grid | None:
        if not measure.window:
            return None
        layout = measure.window.column.lower(), measure.window.seconds * MICROS
        if layout not in self._grids:
            self._grids[layout] = self._windows_to_judge(*layout)
        return self._grids[layout]

    def _windows_to_judge(self, column: str, step: int) -> Grid | None:
        """The newest, each that holds new or changed rows, and the empty ones since the last commit."""
        origin = self.reach(column).newest
        if origin is None:
            return None
        grid = Grid(self.gauge.time(column), origin, step, (0,))
        buckets = {0}
        sources = [f"{self.past.touched()} WHERE true"] if self.past.touched else []
        committed = self.past.newest.get(column)
        if committed is not None and origin - committed > step:
            sources.append(f"{self.gauge.scope.relation} WHERE {grid.time} > {committed}")
            past_it = (origin - committed) // step
            buckets.update(range(max(0, past_it - MAX_EMPTY_WINDOWS), past_it))
        for source in sources:
            rows = self.gauge.cursor.rows(f"SELECT DISTINCT {grid.bucket} FROM {source} AND {grid.time} <= {origin}")
            buckets.update(bucket for (bucket,) in rows)
        return grid._replace(buckets=tuple(sorted(buckets, reverse=True)))

    def _add_sample(self, rule: Rule, readings: list[Reading]) -> None:
        """Offenders of the reading that will be reported. Tolerated ones too, for the day that ALLOW is lowered."""
        failing = (
            i for i, window in enumerate(readings) if verdict_of(rule, window, self.gauge.clock.now) is Verdict.FAIL
        )
        tolerated = PATTERNS[rule.measure.pattern].counts_rows and readings[-1].value
        index = next(failing, len(readings) - 1 if tolerated else None)
        grid = self._grid(rule.measure)
        if index is not None and not readings[index].sample and (grid or not rule.measure.window):
            sample = self.gauge.offenders(rule.measure, grid, grid.buckets[index] if grid else 0)
            readings[index] = readings[index]._replace(sample=sample or readings[index].sample)

    def _horizons(self, measure: Measure) -> tuple[int | None, int | None]:
        fresh = measure.columns if PATTERNS[measure.pattern].family is Family.FRESHNESS else ()
        reaches = [self.reach(column) for column in (*fresh, *(measure.window[:1] if measure.window else ()))]
        return (
            max((reach.newest for reach in reaches if reach.newest is not None), default=None),
            min((reach.ahead for reach in reaches if reach.ahead is not None), default=None),
        )
