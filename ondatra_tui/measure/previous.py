"""What a run knows of the table as it was last committed, which decides the windows to judge and their baselines."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.measurement import Measurement, Span
from ondatra_tui.store.state.model_state import Periods


class PreviousTable(NamedTuple):
    """The committed table, as far as it is known. With nothing set, only the newest window is judged."""

    baselines: Mapping[str, Baseline] = {}
    """By metric key, what the change patterns without a window compare with."""
    newest: Mapping[str, int] = {}
    """By lower-case column name, in microseconds on the wall clock."""
    periods: Mapping[str, Periods] = {}
    """By the key of their request."""
    added: str | None = None
    """After an incremental load, a relation of the rows that it inserted. `removed` has those that it deleted."""
    removed: str | None = None
    written: bool = False
    """The run has written the table, so it may hold new rows."""
    by_edit: bool = False
    """No new data has arrived, so whatever changed did so through an edit."""
    due: Mapping[str, Sequence[Span]] = {}
    """For the key of each metric that was measured, the windows that were open, or whose committed rows fail."""
    committed: Mapping[str, Sequence[Measurement]] = {}
    """By metric key, the committed values of older windows, where they have been needed, and of strays."""
    readable: bool = False
    """Its rows can be measured before the write."""
    empty: bool = False
    """It has no rows, so all of a write's rows are new, even if their columns now have other types."""
    rejected_since: Mapping[str, datetime] = {}
    """By lower-case column name, the start of the earliest window that failed before anything was committed."""
