"""A write to a model's table that is worked out but not yet committed, and the refusal of one."""

from collections.abc import Mapping
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.results import Note, Remedy
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.write.incremental import Delta, IncrementalLoad
from ondatra_tui.write.staging import Staged


class Write(NamedTuple):
    """A write to a model's table. By default it replaces the table straight from the query, with nothing staged."""

    rows: int = 0  # of the table after the write, where that is known
    needed: bool = True  # false for a load that found nothing to write
    replacement: Staged | None = None
    load: IncrementalLoad | None = None
    delta: Delta | None = None  # without one, every row is new
    delivered: str | None = None  # the new rows as a load's constraints see them
    fingerprint: Fingerprint | None = None  # of the table after the write, if that is known without a scan
    columns: Columns | None = None  # of the table after the write, if they have been read
    notes: tuple[Note, ...] = ()
    loads: LoadState = LoadState()
    set_aside: Mapping[Check, Measurement] = {}  # for each @quarantine check, the new rows that failed it


class Held(Exception):
    """Raised when a write would damage rows that may exist nowhere else. `trial` is the result held back."""

    def __init__(self, message: str, remedies: dict[Remedy, str], trial: Staged | None = None) -> None:
        super().__init__(message)
        self.remedies = remedies
        self.trial = trial
