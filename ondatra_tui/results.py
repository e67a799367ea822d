"""The frozen records that the engine emits, the history keeps and the screen shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from ondatra_tui.checks.check import Check, Level, Value
from ondatra_tui.checks.reading import Reading, Row, Verdict


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"
    ERROR = "error"
    BLOCKED = "blocked"
    HELD = "held"


class Remedy(StrEnum):
    """A way on for a held model."""

    FULL_REFRESH = "full-refresh"
    FORWARD_ONLY = "forward-only"


class NoteKind(StrEnum):
    """The subject of a note."""

    ROWS = "rows"
    """Rows of the result were not loaded, or were loaded once in place of several times."""
    SCHEMA = "schema"
    """A delivery added, lacked or retyped a column. It makes `run --strict` exit with 1."""
    FILE = "file"
    CURSOR = "cursor"
    MODEL = "model"


class Note(NamedTuple):
    """Something that the user should know about a run, and that changes no verdict."""

    kind: NoteKind
    text: str
    rows: int | None = None
    """The number of rows that it is about, if it counts any."""


@dataclass(frozen=True)
class CheckResult:
    check: Check
    verdict: Verdict
    value: Value | None = None
    message: str | None = None
    sample: tuple[Row, ...] = ()
    readings: tuple[Reading, ...] = ()
    """One for each window judged, oldest first."""


@dataclass(frozen=True)
class Version:
    """The table that a model's checks were measured on: committed, or an attempt that was rolled back."""

    content: str
    """A fingerprint of its columns and rows."""
    rows: int
    columns: tuple[tuple[str, str], ...]
    arrival: str
    """Changes when data arrives anywhere upstream, and not with an edit."""
    lineage: str
    """Changes with an edit anywhere upstream, and not when data arrives."""
    newest: Mapping[str, int] = field(default_factory=dict)
    """For each time column in lower case, its newest value in microseconds on the wall clock."""


class Changes(NamedTuple):
    """What a write did, or would have done."""

    rows_before: int | None
    rows_after: int
    added: int | None = None
    """Counted for the accumulating kinds only, as is `removed`. An updated row counts in both."""
    removed: int | None = None
    columns: tuple[tuple[str, str | None, str | None], ...] = ()
    """Each column that changed, with its type before and after."""
    same: bool = False
    """The content is identical."""


@dataclass(frozen=True)
class Outcome:
    """How one model settled."""

    key: str
    model: str
    path: str
    status: Status
    written: bool = False
    rows: int | None = None
    """In the committed table."""
    message: str | None = None
    """Why it is not ok."""
    line: int | None = None
    notes: tuple[Note, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    version: Version | None = None
    rolled_back: bool = False
    incident: bool = False
    """It went through only because an audit was accepted just now."""
    changes: Changes | None = None
    remedies: tuple[Remedy, ...] = ()
    profiles: tuple["Profile", ...] = ()
    """Of an attempt that was rolled back. A committed table is profiled later, so that its verdict need not wait."""
    seconds: float = 0.0

    @property
    def live(self) -> bool:
        """The rows that fail a constraint or an audit can be read now: no rollback could take them away."""
        return self.status is Status.FAILED and not self.rolled_back

    @property
    def schema_changed(self) -> bool:
        """A delivery added, lacked or retyped a column."""
        return any(note.kind is NoteKind.SCHEMA for note in self.notes)

    @property
    def warned(self) -> bool:
        """A warning failed, or could not be measured."""
        bad = {Verdict.FAIL, Verdict.ERROR}
        return any(each.check.level is Level.WARNING and each.verdict in bad for each in self.checks)


class Point(NamedTuple):
    """A measurement in a check's history."""

    at: datetime
    reading: Reading
    observation: bool = True
    """It measured new data. The others are drawn, and are no evidence."""
    edit: bool = False
    """An edit changed the table's rows here."""
    reconstructed: bool = False
    rolled_back: bool = False
    incident: bool = False
    order: int = 0
    """Rises in the order in which points were recorded."""


class ColumnProfile(NamedTuple):
    """A sketch of one column, perhaps from a sample. Shares are of all rows."""

    name: str
    type: str
    nulls: float
    categories: tuple[tuple[str, float], ...] = ()
    """The most frequent, with their shares, for anything but a number."""
    quantiles: tuple[float, ...] = ()
    """For a number: the lowest value, every fifth percentile, and the highest."""
    mean: float | None = None


@dataclass(frozen=True)
class Profile:
    at: datetime
    rows: int
    columns: tuple[ColumnProfile, ...]
    period: int = 0
    """The seconds up to `at` whose rows it covers, or 0 for the whole table."""
    reconstructed: bool = False
    rolled_back: bool = False


class RunEntry(NamedTuple):
    """One line of the log: a model that did work, or whose status changed."""

    run: int
    at: datetime
    model: str
    status: Status
    warned: bool
    written: bool
    rows: int | None
    message: str | None
    seconds: float
    changes: Changes | None
    notes: tuple[Note, ...] = ()


class Table(NamedTuple):
    """Rows to show."""

    columns: tuple[str, ...]
    rows: tuple[tuple[object, ...], ...]


class Reconstruction(NamedTuple):
    """What a backtest measured for one check: a reading for each period, oldest first, or why there is none."""

    check: Check
    readings: tuple[Reading, ...] = ()
    column: str = ""
    step: int = 0
    """In seconds."""
    periods: tuple[int, ...] = ()
    """For each reading, how many steps back from the newest value it lies."""
    span: int = 0
    """How many periods were looked at."""
    why_not: str | None = None


class Backtest(NamedTuple):
    key: str
    version: Version
    checks: tuple[Reconstruction, ...]
    profiles: tuple[Profile, ...]


class Progress(NamedTuple):
    """Long work is under way."""

    what: str
    done: int
    total: int
    part: float = 0.0
    """How much of the steps in hand is done, where that is known."""
    running: tuple[str, ...] = ()
    """The keys of the models in hand."""

    @property
    def fraction(self) -> float:
        return min(1.0, (self.done + self.part) / self.total) if self.total else 0.0
