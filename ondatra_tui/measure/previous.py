"""How a table that is being measured relates to the one that was last committed."""

from collections.abc import Mapping, Sequence, Set
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.measurement import Span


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
    due: Mapping[str, Set[Span]] = {}
    """By metric key, the windows that were open, or whose committed rows fail."""
    rejected_since: datetime | None = None
    """The start of the earliest window that has stopped a write since the last commit."""
