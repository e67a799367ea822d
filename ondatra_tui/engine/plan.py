"""Decides whether a model is rebuilt, loaded incrementally, only rechecked, or held."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.options import Context, Options
from ondatra_tui.project.model import Model
from ondatra_tui.results import Version
from ondatra_tui.sql.tokens import digest
from ondatra_tui.warehouse.contents import Relation
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.session import Session
from ondatra_tui.warehouse.state import State


class Plan(Enum):
    """The action that a run takes for a model."""

    KEEP = auto()
    """Judge the table as it is stored."""
    REPLACE = auto()
    LOAD = auto()
    """Add to the accumulated rows."""
    GUARD = auto()
    """Rebuild an accumulated table, but only if that loses nothing."""
    LEFT_KIND = auto()
    FOREIGN = auto()
    """The name is taken by a table that we did not build."""
    DROPPED = auto()
    """Someone dropped accumulated rows."""


class Stored(NamedTuple):
    """The table and state that are stored under a model's name."""

    relation: Relation | None
    state: State | None
    content: str | None
    """Its fingerprint now, if it is ours."""

    @property
    def altered(self) -> bool:
        return self.state is not None and self.content != self.state.version.content

    @property
    def newest(self) -> Mapping[str, int]:
        """Each time column's newest value, as last committed."""
        return self.state.version.newest if self.state else {}


def look_up(session: Session, key: str, cursor: Callable[[], Cursor]) -> Stored:
    relation, state = session.relation(key), session.state(key)
    if not (state and relation and relation.marked):
        return Stored(relation, state, None)
    return Stored(relation, state, state.version.content if relation.is_view else session.fingerprint(cursor, key))


def decide(model: Model, stored: Stored, inputs: Inputs, options: Options) -> Plan:
    relation, state = stored.relation, stored.state
    if model.key in options.full_refresh:
        return Plan.REPLACE
    if relation and stored.content is None:
        return Plan.FOREIGN
    if state is None:
        return Plan.REPLACE
    stale = (
        model.key in options.force
        or inputs.differ_from(state)
        or (inputs.volatile and options.reruns_volatile(model.key))
    )
    if not state.kind.accumulates:
        return Plan.REPLACE if stale or stored.altered or model.logic != state.logic else Plan.KEEP
    if relation is None:
        return Plan.DROPPED
    if model.key in options.forward_only and model.kind.accumulates:
        return Plan.LOAD
    if model.logic == state.logic and not (options.cautious and inputs.edited_since(state)):
        return Plan.LOAD if stale else Plan.KEEP
    if options.refreshed_at.get(model.key) == inputs.arrival(state) and not stored.altered:
        return Plan.REPLACE
    return Plan.GUARD if model.kind is state.kind else Plan.LEFT_KIND


def restamped(context: Context, model: Model, stored: Stored, inputs: Inputs, version: Version) -> State:
    """The stored state, with this version of the table, and the model and its inputs as they are now."""
    old, lineage = stored.state, context.project.lineages[model.key]
    edited = old is not None and old.version.lineage != lineage
    unforeseen = inputs.volatile and context.options.reruns_volatile(model.key) and not edited
    written_by_others = old is not None and old.kind.accumulates and stored.altered
    # Data that came by no input that we can stamp gets an arrival that equals no other.
    arrival = digest(time.time_ns()) if unforeseen or written_by_others else inputs.arrival(old)
    version = replace(version, arrival=arrival, lineage=lineage)
    if old is None:
        return State(model.kind, model.logic, inputs.stamps, version)
    return replace(old, kind=model.kind, logic=model.logic, inputs=inputs.stamps, version=version)
