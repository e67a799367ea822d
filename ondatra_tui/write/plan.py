"""What a run has decided to do with a model, and all that its writer needs to know for that."""

from enum import Enum, auto
from typing import NamedTuple

from ondatra_tui.store.state.model_state import LoadState, ModelState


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
