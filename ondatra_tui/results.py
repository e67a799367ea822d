"""Immutable result types that the engine emits, the history stores and the dashboard shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Measurement


class Status(StrEnum):
    """A model's status after a run."""

    OK = "ok"
    FAILED = "failed"
    ERROR = "error"
    BLOCKED = "blocked"
    HELD = "held"


class Remedy(StrEnum):
    """An action that lets a held model run again."""

    FULL_REFRESH = "full-refresh"
    FORWARD_ONLY = "forward-only"
    DISCARD = "discard"


class NoteKind(StrEnum):
    """The subject of a note."""

    ROWS = "rows"  # result rows were not loaded, or duplicates were loaded only once
    SCHEMA = "schema"  # a delivery added, lacked or retyped a column; `run --strict` then exits with 1
    QUARANTINE = "quarantine"  # a write set rows aside, or released them
    FILE = "file"
    CURSOR = "cursor"
    MODEL = "model"
    WINDOW = "window"
    BREAK = "break"  # a model upstream lost or retyped a column that this one needs


class Note(NamedTuple):
    """A message about a run that the user should see, and that changes no verdict."""

    kind: NoteKind
    text: str
    rows: int | None = None  # the number of rows affected, if known


@dataclass(frozen=True)
class TableVersion:
    """The table version that a model's checks measured: either committed or a rolled-back attempt."""

    fingerprint: str  # a fingerprint of its columns and rows
    rows: int
    columns: tuple[tuple[str, str], ...]
    source_hash: str  # changes when data arrives anywhere upstream, but not with an edit
    upstream_hash: str  # changes with an edit anywhere upstream, but not when data arrives
    newest: Mapping[str, int] = field(default_factory=dict)
    """Each time column's newest value in wall-clock microseconds, by lower-case name."""


class WriteSummary(NamedTuple):
    """A summary of what a write changed, or would have changed."""

    rows_before: int | None
    rows_after: int
    added: int | None = None  # like `removed`, counted for incremental kinds only; an updated row counts in both
    removed: int | None = None
    columns: tuple[tuple[str, str | None, str | None], ...] = ()  # each changed column's old and new type
    same: bool = False  # whether the content is identical


@dataclass(frozen=True)
class ModelResult:
    """The result of running one model."""

    model_key: str
    model_name: str
    path: str
    status: Status
    written: bool = False
    measured: bool = False  # whether this run read afresh the rows that another program wrote
    rows: int | None = None  # in the committed table
    quarantined: int = 0  # the rows in its quarantine, as committed
    message: str | None = None  # why the status is not ok
    line: int | None = None
    notes: tuple[Note, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    version: TableVersion | None = None
    rolled_back: bool = False
    changes: WriteSummary | None = None
    remedies: Mapping[Remedy, str] = field(default_factory=dict)  # each with its effect, such as "replaces it"
    profiles: tuple["Profile", ...] = ()
    """Profiles of a rolled-back attempt. A committed table is profiled later, so that its verdict need not wait."""
    seconds: float = 0.0
    new_files: tuple[str, ...] = ()  # if it is held or a check fails, the files that are new since the last commit
    valid_until: datetime | None = None  # when a window closes or a deadline passes, so that it has to run again

    @property
    def is_sound(self) -> bool:
        """Whether it is ok, or fails only because a window is overdue, for which no rows are to blame."""
        return self.status in {Status.OK, Status.FAILED} and not any(check.stops_write for check in self.checks)

    @property
    def live(self) -> bool:
        """Whether rows that fail a constraint or an audit are readable now, because no rollback could remove them."""
        failures = [one for result in self.checks if result.check.blocking for one in result.failures]
        only_overdue = failures and all(failure.overdue for failure in failures)  # no rows are to blame for that
        return self.status is Status.FAILED and not (self.rolled_back or only_overdue)

    @property
    def message_with_commands(self) -> str | None:
        """The message, and the command for each remedy. The dashboard offers keys instead."""
        commands = (f"`ondatra-tui run {self.model_name} --{name}` {effect}." for name, effect in self.remedies.items())
        return self.message and "\n".join([self.message, *commands])

    @property
    def schema_changed(self) -> bool:
        """Whether a delivery added, lacked or retyped a column."""
        return any(note.kind is NoteKind.SCHEMA for note in self.notes)

    @property
    def warned(self) -> bool:
        """Whether a warning failed or could not be measured."""
        return any(result.is_bad and not result.check.blocking for result in self.checks)


class HistoryPoint(NamedTuple):
    """A point in a check's history: one window, or one version of a table."""

    at: datetime
    measurement: Measurement
    is_observation: bool = True  # whether it measured new data; other points are charted but not used as evidence
    edit: bool = False  # whether an edit changed the table's rows here
    reconstructed: bool = False
    rolled_back: bool = False
    incident: bool = False  # whether it belongs to a real incident
    order: int = 0  # increases in the order in which points were recorded
    others: tuple[Measurement, ...] = ()  # the extremes of its other loads, groups and columns
    failure: int | None = None  # the id of the failure that a run recorded here
    incident_id: int | None = None
    false_alarm: bool = False

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return *self.others, self.measurement


TIMED_OBSERVATIONS = 30


class PassedObservations(NamedTuple):
    """Counts of the observations that pass a rule, which need not be read."""

    total: int = 0
    reconstructed: int = 0
    since_edit: int = 0  # up to TIMED_OBSERVATIONS
    reconstructed_since_edit: int = 0  # of those
    rows_since_edit: int = 0  # the rows that those judged
    latest_times: tuple[float, ...] = ()  # of up to TIMED_OBSERVATIONS, in epoch seconds


class ColumnProfile(NamedTuple):
    """Summary statistics of one column, possibly from a sample. Shares are fractions of all rows."""

    name: str
    type: str
    nulls: float
    categories: tuple[tuple[str, float], ...] = ()  # the most frequent values and their shares, unless numeric
    quantiles: tuple[float, ...] = ()  # for a number: the minimum, every fifth percentile and the maximum


@dataclass(frozen=True)
class Profile:
    """The column profiles of a table version, or of one period of it."""

    at: datetime
    rows: int
    columns: tuple[ColumnProfile, ...]
    period: int = 0  # the seconds up to `at` whose rows it covers, or 0 for the whole table
    reconstructed: bool = False
    rolled_back: bool = False


class RunEntry(NamedTuple):
    """One entry in the run log: a model that did work, or whose status changed."""

    run: int
    at: datetime
    warned: bool
    result: ModelResult  # without its checks


class RowSet(NamedTuple):
    """A set of rows for display."""

    columns: tuple[str, ...]
    rows: tuple[tuple[object, ...], ...]


class CheckBacktest(NamedTuple):
    """One check's backtest: a measurement for each period, oldest first, or the reason why there is none."""

    check: Check
    measurements: tuple[Measurement, ...] = ()
    column: str = ""
    step: int = 0  # in seconds
    periods: tuple[int, ...] = ()  # for each measurement, how many steps it lies before the newest value
    span: int = 0  # the number of periods examined
    why_not: str | None = None


class BacktestResult(NamedTuple):
    """The result of backtesting one model's checks."""

    key: str
    version: TableVersion
    checks: tuple[CheckBacktest, ...]
    profiles: tuple[Profile, ...]


class Progress(NamedTuple):
    """A progress event for long-running work."""

    what: str
    done: int
    total: int
    part: float = 0.0  # the completed fraction of the current steps, if known
    running: tuple[str, ...] = ()  # the keys of the running models

    @property
    def fraction(self) -> float:
        return min(1.0, (self.done + self.part) / self.total) if self.total else 0.0
