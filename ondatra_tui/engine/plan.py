"""Decides whether a model is rebuilt, loaded incrementally, only rechecked, or held."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.options import RunContext, RunOptions
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.results import TableVersion
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.session import Session
from ondatra_tui.warehouse.state.contents import Relation
from ondatra_tui.warehouse.state.model_state import ModelState


class Action(Enum):
    """The action that a run takes for a model."""

    CHECK_ONLY = auto()
    """Judge the table as it is stored."""
    REPLACE = auto()
    LOAD = auto()
    """Add to the accumulated rows."""
    REBUILD_IF_LOSSLESS = auto()
    """Rebuild an accumulated table, but only if that loses nothing."""
    KIND_CHANGED = auto()
    UNMANAGED_TABLE = auto()
    """The name is taken by a table that we did not build."""
    DROPPED = auto()
    """Someone dropped accumulated rows."""


class StoredTable(NamedTuple):
    """The table and state that are stored under a model's name."""

    relation: Relation | None
    state: ModelState | None
    fingerprint: str | None
    """Its fingerprint now, if it is ours."""

    @property
    def altered(self) -> bool:
        return self.state is not None and self.fingerprint != self.state.version.fingerprint

    @property
    def newest(self) -> Mapping[str, int]:
        """Each time column's newest value, as last committed."""
        return self.state.version.newest if self.state else {}


def get_stored(session: Session, key: str, conn: Callable[[], Connection]) -> StoredTable:
    relation, state = session.relation(key), session.state(key)
    if not (state and relation and relation.is_managed):
        return StoredTable(relation, state, None)
    return StoredTable(
        relation, state, state.version.fingerprint if relation.is_view else session.fingerprint(conn, key)
    )


def plan_model(model: Model, stored: StoredTable, inputs: Inputs, options: RunOptions) -> Action:
    relation, state = stored.relation, stored.state
    if model.key in options.full_refresh:
        return Action.REPLACE
    if relation and stored.fingerprint is None:
        return Action.UNMANAGED_TABLE
    if state is None:
        return Action.REPLACE
    stale = (
        model.key in options.force
        or inputs.differ_from(state)
        or (inputs.volatile and options.reruns_volatile(model.key))
    )
    if not state.kind.is_incremental:
        return Action.REPLACE if stale or stored.altered or model.logic_hash != state.logic_hash else Action.CHECK_ONLY
    if relation is None:
        return Action.DROPPED
    if model.key in options.forward_only and model.kind.is_incremental:
        return Action.LOAD
    if model.logic_hash == state.logic_hash and not (options.protect_rows and inputs.edited_since(state)):
        return Action.LOAD if stale else Action.CHECK_ONLY
    if options.refreshed_at.get(model.key) == inputs.source_hash(state) and not stored.altered:
        return Action.REPLACE
    return Action.REBUILD_IF_LOSSLESS if model.kind is state.kind else Action.KIND_CHANGED


def next_state(
    context: RunContext, model: Model, stored: StoredTable, inputs: Inputs, version: TableVersion
) -> ModelState:
    """The stored state, with this version of the table, and the model and its inputs as they are now."""
    old, lineage = stored.state, context.project.lineages[model.key]
    edited = old is not None and old.version.upstream_hash != lineage
    unforeseen = inputs.volatile and context.options.reruns_volatile(model.key) and not edited
    written_by_others = old is not None and old.kind.is_incremental and stored.altered
    # Data that came by no input that we can stamp gets an arrival that equals no other.
    arrival = digest(time.time_ns()) if unforeseen or written_by_others else inputs.source_hash(old)
    version = replace(version, source_hash=arrival, upstream_hash=lineage)
    if old is None:
        return ModelState(model.kind, model.logic_hash, inputs.stamps, version)
    return replace(old, kind=model.kind, logic_hash=model.logic_hash, inputs=inputs.stamps, version=version)
