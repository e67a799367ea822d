"""What a run has decided to do with a model, and all that its writer needs to know for that."""

import shlex
from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import ZONED, is_time, is_zoned
from ondatra_tui.store.state.model_state import ChangedTimes, LoadState, ModelState
from ondatra_tui.text import day_range
from ondatra_tui.write.staging import Staged

if TYPE_CHECKING:
    from ondatra_tui.write.writers import Writer


class Action(Enum):
    """The action that a run takes for a model."""

    CHECK_ONLY = auto()
    """Check the table as it is stored."""
    REPLACE = auto()
    LOAD = auto()
    """Add to the accumulated rows."""
    RELEASE = auto()
    """Load no result, but only the quarantined rows that pass now."""
    REBUILD_IF_LOSSLESS = auto()
    """Rebuild an accumulated table, but only if that loses nothing."""
    KIND_CHANGED = auto()
    UNMANAGED_TABLE = auto()
    """The name is taken by a table that we did not build."""
    DROPPED = auto()
    """Someone dropped accumulated rows."""


class Days(NamedTuple):
    """A range of days in the project's time zone, both included, and the column to go by if that is not the usual."""

    first: date
    last: date
    by: str | None = None

    def __str__(self) -> str:
        return day_range(self.first, self.last)

    def command(self, model: Model) -> str:
        days, by = map(str, sorted({self.first, self.last})), ["--by", self.by] if self.by else []
        return shlex.join(["ondatra-tui", "restate", model.name, *days, *by])

    def covers(self, other: "Days") -> bool:
        return self.first <= other.first and other.last <= self.last

    def contain(self, column: str, columns: Mapping[str, str]) -> str:
        """SQL for whether a row lies in these days. The column is read in the type that `columns` gives it."""
        is_local = is_time(columns[column]) and not is_zoned(columns[column])
        time = f"TRY_CAST({identifier(column)} AS {columns[column] if is_local else ZONED})"
        return f"({time} >= DATE '{self.first}' AND {time} < DATE '{self.last}' + 1 AND {time} IS NOT NULL)"


@dataclass
class Repair:
    """One incremental model's part in a restatement."""

    writer: "type[Writer]"
    days: Days
    behind: bool  # whether it has inputs that it has not loaded yet
    before: Staged | None = None  # downstream of the restated model, its query's result before the restatement
    exchanged: tuple[str, str] | None = None  # the rows that its writer then removed and added


class Follower(NamedTuple):
    """A model downstream that filters on its cursor, and the changes here that it has not seen yet."""

    model: Model
    queries: list[str]  # its own, and those of the models in between
    cursor_type: str
    unseen: ChangedTimes | None
    is_restated: bool  # whether a restatement carries this write's changes to it


class Plan(NamedTuple):
    """An action, with what is stored, what has been edited since, and what the user has confirmed."""

    action: Action
    state: ModelState | None = None
    fingerprint: str | None = None  # of the stored table as it is now, if it is ours
    edited: bool = False  # the model, a setting or a model upstream
    columns_edited: bool = False  # in a way that may have changed the result's columns
    quarantine_edited: bool = False
    keeps_types: bool = False  # a column that arrives as text does so by no one's wish
    full_refresh: bool = False
    weighs_loss: bool = False  # a full refresh has to count the accumulated rows that it loses
    forward_only: bool = False
    discard: bool = False
    protect_rows: bool = False  # edits may be half finished, so none may change accumulated rows
    absent: Set[str] = frozenset()  # the columns whose NULLs only say that a row's file lacks them
    lacking: Set[str] = frozenset()  # those of them that the newest files lack
    followers: tuple[Follower, ...] = ()
    late: Mapping[str, ChangedTimes] = {}  # by model upstream, the changes that this one has not seen yet
    repair: Repair | None = None

    @property
    def loads(self) -> LoadState:
        return self.state.loads if self.state else LoadState()

    @property
    def forward(self) -> bool:
        """Whether new logic applies from here. If only a @quarantine was edited, --forward-only just confirms that."""
        return self.forward_only and (self.edited or not self.quarantine_edited)

    @property
    def expects_same_columns(self) -> bool:
        """Whether only a delivery can have made the result's columns differ from the committed ones."""
        as_committed = self.state is not None and self.fingerprint == self.state.version.fingerprint
        return as_committed and not (self.columns_edited or self.full_refresh)
