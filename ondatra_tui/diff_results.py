"""Immutable records of what an edit changes, which `diff` prints and the Changes tab shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.results import ModelResult, RowSet, Status

_NO_ROWS = RowSet((), ())


class Change(StrEnum):
    """The reason why a model is in a diff."""

    NEW = "new"
    EDITED = "edited"
    RENAMED = "renamed"
    DELETED = "deleted"
    DOWNSTREAM = "downstream"


class RowExamples(NamedTuple):
    """A few rows of each sort. `before` and `after` hold the same changed rows, in the same order."""

    added: RowSet = _NO_ROWS
    removed: RowSet = _NO_ROWS
    before: RowSet = _NO_ROWS
    after: RowSet = _NO_ROWS


@dataclass(frozen=True)
class TableDiff:
    """The exact differences between two versions of a table. Rows are compared on the columns that both have."""

    rows_before: int
    rows_after: int
    added: int = 0
    removed: int = 0
    changed: int = 0
    key: tuple[str, ...] = ()  # the columns that matched the rows; without any, rows are matched whole
    cells: Mapping[str, int] = field(default_factory=dict)  # how many changed, in each column that has any
    schema: tuple[tuple[str, str | None, str | None], ...] = ()  # each changed column's old and new type
    reordered: bool = False  # whether the columns that both have are in another order
    examples: RowExamples = field(default_factory=RowExamples)


class CheckReplay(NamedTuple):
    """How often an added or edited check would have fired, or the reason why that is unknown."""

    check: Check
    fired: int = 0
    observations: int = 0
    fired_before: int | None = None  # the same check as it was, if it existed
    backtested: bool = False
    too_noisy: bool = False  # it blocks writes, is noisy, and would block more of them than before
    why_not: str | None = None


class BreachedWindows(NamedTuple):
    """The windows that an edit to the rows takes beyond a check's limit, by their dates, oldest first."""

    check: Check
    dates: tuple[datetime, ...]


@dataclass(frozen=True)
class ModelDiff:
    """What an edit does to one model."""

    key: str
    name: str
    change: Change
    result: ModelResult | None  # of a run of the working files; a deleted model has none
    table: TableDiff | None  # None if the rows could not be compared, and then a note says why
    renamed_from: str | None = None
    replays: tuple[CheckReplay, ...] = ()
    removed_checks: tuple[Check, ...] = ()
    windows: tuple[BreachedWindows, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        runs = self.result is None or self.result.status is Status.OK
        return runs and not any(replay.too_noisy for replay in self.replays)
