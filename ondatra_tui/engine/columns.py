"""Tracks which of an incremental table's columns its deliveries have and lack."""

from collections.abc import Iterable

from ondatra_tui.warehouse.load.staging import Staged
from ondatra_tui.warehouse.state.model_state import LoadState


def after_delivery(
    loads: LoadState, stored: Iterable[str], result: Staged, *, edited: bool, forward: bool
) -> LoadState:
    """The state with the stored columns that this result lacks, and those of them that nobody expects any more."""
    absent = [name for name in stored if name not in result.columns]
    retired = (name for name in absent if forward or name in loads.retired or (edited and name not in loads.lacking))
    # A result without rows brings no NULLs, so it can only show that a column is back.
    lacking = (name for name in absent if result.rows or name in loads.lacking)
    return loads._replace(lacking=tuple(lacking), retired=tuple(retired))


def with_late_columns(loads: LoadState, added: Iterable[str]) -> LoadState:
    """The state after a write, which leaves some rows without a value in the added and the lacking columns."""
    known = {name for group in loads.added_columns for name in group}
    late = (*added, *(name for name in loads.lacking if name not in known))
    return loads._replace(added_columns=(*loads.added_columns, late)) if late else loads
