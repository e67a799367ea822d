"""Decides when a load's checks may build on the aggregate states that were committed with the table."""

from typing import TYPE_CHECKING

from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.plan import StoredTable
from ondatra_tui.hashing import digest
from ondatra_tui.store.connection import duckdb
from ondatra_tui.store.state.model_state import AggregateStates
from ondatra_tui.write.write import Write

if TYPE_CHECKING:
    from ondatra_tui.measure.states import StateKeeper

MIN_ROWS = 100_000
"""A smaller table is scanned in less time than its states take to keep."""


def state_keeper(checker: CheckRunner, stored: StoredTable, write: Write) -> "StateKeeper | None":
    """What measures the table after this write, if a later load could gain from its states."""
    model, old, delta = checker.model, stored.state, write.delta
    if not model.kind.is_incremental or write.rows < MIN_ROWS:
        return None
    from ondatra_tui.measure.states import Load, StateKeeper

    load = None
    same_columns = write.fingerprint is not None  # it is known only if the load left the columns as they were
    if old and delta and same_columns and old.aggregates.basis == _basis(checker, stored.fingerprint):
        load = Load(old.aggregates.states, delta.added, delta.removed if delta.removed_rows else None)
    return StateKeeper(checker.conn, model.relation, model.keys, _macros(checker), load)


def states_to_commit(checker: CheckRunner, keeper: "StateKeeper | None", fingerprint: str) -> AggregateStates:
    return AggregateStates(_basis(checker, fingerprint), keeper.states) if keeper else AggregateStates()


def _basis(checker: CheckRunner, fingerprint: str | None) -> str:
    """A hash of the rows and columns, and of all that could give the same SQL another meaning."""
    context = checker.context
    settings = context.project.config.settings_digest, context.clock.zone, duckdb().__version__
    return digest(fingerprint, *settings, *sorted(_macros(checker)))


def _macros(checker: CheckRunner) -> set[str]:
    """The names of all macros, since one may take the name of a built-in function."""
    return {*checker.context.project.config.macros, *checker.context.contents.macros}
