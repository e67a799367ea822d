"""How a table differs from its last commit. Fingerprints of its days or hours tell which windows a write changed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.measure.scope import TimeColumn, Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.ledger import Coverage, Ledger


class Change(Enum):
    """What has happened to the rows since the last commit."""

    NONE = auto()
    FIRST_BUILD = auto()
    EDIT = auto()
    """They were written again, and no new data has arrived."""
    DATA = auto()
    """New data arrived, or another program changed them."""


class PreviousTable(NamedTuple):
    """What is known of the committed table, beside its ledger. With nothing set, only the newest window is judged."""

    change: Change = Change.NONE
    rows: int = 0
    baselines: Mapping[str, Baseline] = {}
    """By metric key, what the change patterns without a window compare with."""
    newest: Mapping[str, int] = {}
    """By lower-case column name, in microseconds on the wall clock."""
    added: str | None = None
    """After an incremental load, a relation of the rows that it inserted. `removed` has those that it deleted."""
    removed: str | None = None
    keys: Sequence[str] = ()
    due: Mapping[str, Sequence[Measurement]] = {}
    """By metric key, the measurements of windows that were open, or whose committed rows fail."""
    rejected_since: datetime | None = None
    """The start of the earliest window that has stopped a write since the last commit."""


class Period(NamedTuple):
    """The rows of one day, hour or month in brief. Counts and sums can be added and subtracted."""

    rows: int
    hash_sum: int
    first: int | None = None
    """The time of its first row."""


Periods = dict[int, Period]
"""By the number of the unit."""
UNTIMED = 2**62
"""Stands for the unit of the rows that lie in no window, because their time is NULL or ahead of the clock."""
_EMPTY = Period(0, 0)


class PeriodRequest(NamedTuple):
    """A time column in single units, and the columns that the checks with such windows read, with their types."""

    column: TimeColumn
    hashed: tuple[tuple[str, str], ...]

    @property
    def key(self) -> str:
        """Names the periods in the ledger. Those with another key cannot be compared with them."""
        calendar = self.column.calendar
        return digest(self.column.time, calendar.unit, calendar.zone, *self.hashed)


def period_requests(table: MeasuredTable, metrics: Iterable[Metric]) -> dict[Metric, PeriodRequest]:
    """The fingerprints that each windowed metric needs. Metrics whose windows have the same unit share theirs."""
    sharing = defaultdict[TimeColumn, list[Metric]](list)
    for metric in metrics:
        with suppress(InputError):  # the check itself reports a column that is missing or no time
            if metric.window:
                sharing[table.window_column(metric).in_units].append(metric)
    requests: dict[Metric, PeriodRequest] = {}
    for column, group in sharing.items():
        read = {name for metric in group for name in table.read_by(metric)}
        hashed = tuple((name, type_) for name, type_ in table.columns.items() if name in read)
        requests |= dict.fromkeys(group, PeriodRequest(column, hashed))
    return requests


def take_periods(table: MeasuredTable, column: TimeColumn, hashed: Sequence[tuple[str, str]] = ()) -> Periods:
    table.find(column.name)
    windows = Windows(column.in_units, (column.calendar.unit_of(column.cutoff),))
    unit = f"CASE WHEN {column.time} <= {column.cutoff} THEN {windows.holding} ELSE {UNTIMED} END"
    content = f"sum({Fingerprint.row_hash(dict(hashed))})" if hashed else "0"
    query = f"SELECT {unit}, count(*), {content}, min({column.time}) FROM {table.scope.relation} GROUP BY 1"
    return {number: Period(*period) for number, *period in table.conn.rows(query)}


class PeriodChanges:
    """How a table's periods differ from those in the ledger. After a load, only the rows that it changed are read."""

    def __init__(self, table: MeasuredTable, request: PeriodRequest, previous: PreviousTable, ledger: Ledger) -> None:
        self.table = table
        self.request = request
        self.previous = previous
        self.series = request.key
        self.ledger = ledger
        coverage = ledger.coverage.get(self.series)
        current = coverage is not None and (coverage.ahead is None or table.clock.future_cutoff < coverage.ahead)
        self._whole = not current or (previous.change is not Change.NONE and not previous.added)
        self.before: Periods = {}
        self.after: Periods = {}
        """What a write replaced and what it put there: all rows, or those that a load removed and added."""
        if previous.added:
            self.before = take_periods(table.on(previous.removed), *request) if previous.removed else {}
            self.after = take_periods(table.on(previous.added), *request)
        elif self._whole:
            self.before, self.after = self.committed, self.present
        units = self.before.keys() | self.after.keys()
        self.changed = {at for at in units if self.before.get(at, _EMPTY)[:2] != self.after.get(at, _EMPTY)[:2]}
        self.cut_before = None if previous.added else self._cut()
        unread = not self._whole and previous.change is Change.NONE
        self.touches_untimed = UNTIMED in units or (unread and bool(ledger.read(self.series, Period, [UNTIMED])))
        self.added_rows = sum(max(0, one.rows - self.before.get(at, _EMPTY).rows) for at, one in self.after.items())

    @cached_property
    def committed(self) -> Periods:
        return self.ledger.read(self.series, Period)

    @cached_property
    def present(self) -> Periods:
        return take_periods(self.table, *self.request) if self._whole or self.changed else self.committed

    @property
    def occupied(self) -> set[int]:
        """The units that hold rows."""
        return self.present.keys() - {UNTIMED}

    @property
    def ever_occupied(self) -> set[int]:
        """The units that hold rows, or did when committed."""
        return {*self.committed, *(self.present if self._whole else self.after)} - {UNTIMED}

    @cached_property
    def update(self) -> tuple[Coverage, dict[int, Period | None]]:
        """The coverage and the entries that bring the ledger up to date."""
        coverage = Coverage(ahead=self.table.time_range(self.request.column.name).ahead)
        if self._whole:
            differing = self.present.items() ^ self.committed.items()
            return coverage, {unit: self.present.get(unit) for unit, _ in differing}
        committed, entries = self.ledger.read(self.series, Period, self.changed), dict[int, Period | None]()
        for unit in self.changed:
            old, added, removed = (periods.get(unit, _EMPTY) for periods in (committed, self.after, self.before))
            first = min((time for time in (old.first, added.first) if time is not None), default=None)
            rows, hash_sum = old.rows + added.rows - removed.rows, old.hash_sum + added.hash_sum - removed.hash_sum
            entries[unit] = Period(rows, hash_sum, first) if rows else None
        return coverage, entries

    def _cut(self) -> int | None:
        """The time before which rows have left the table, as they do under a retention filter."""
        was, now = (min(periods, default=UNTIMED) for periods in (self.before, self.after))
        if UNTIMED in {was, now} or (self.after[now].first or 0) <= (self.before[was].first or 0):
            return None
        intact = now in self.before and self.before[now].first == self.after[now].first
        return self.request.column.calendar.start(now) if intact else self.after[now].first
