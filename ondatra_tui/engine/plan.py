"""Decides whether a model is rebuilt, loaded incrementally, only rechecked, or held."""

import time
from dataclasses import replace
from typing import NamedTuple

from ondatra_tui.engine.inputs import QUARANTINE, Inputs, stored_logic, whole_logic
from ondatra_tui.engine.options import RunContext, RunOptions
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.results import TableVersion
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.contents import Relation, StoreContents
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import ChangedTimes, ModelState, Origin
from ondatra_tui.write.cursor import may_read_watermark
from ondatra_tui.write.plan import Action, Follower, Plan

_TEXT_TYPES = {"VARCHAR", "TEXT", "STRING", "ALL_VARCHAR"}


class StoredTable(NamedTuple):
    """The table and state that are stored under a model's name."""

    relation: Relation | None
    state: ModelState | None
    fingerprint: str | None
    """The table's current fingerprint, or None if it is missing or unmanaged."""

    @property
    def altered(self) -> bool:
        return self.state is not None and self.fingerprint != self.state.version.fingerprint


def get_stored(contents: StoreContents, key: str, conn: Connection) -> StoredTable:
    relation, state = contents.relations.get(key), contents.state(key)
    if state and state.kind.is_external:  # as with a view, a change shows in its inputs
        return StoredTable(relation, state, state.version.fingerprint)
    return StoredTable(relation, state, contents.fingerprint(key, conn) if contents.managed_state(key) else None)


def plan_model(model: Model, stored: StoredTable, inputs: Inputs, options: RunOptions) -> Action:
    relation, state = stored.relation, stored.state
    if model.key in options.full_refresh:
        return Action.REPLACE
    was_external = state is not None and state.kind.is_external
    if model.kind.is_external and not was_external:
        return Action.REPLACE
    if relation and not model.kind.is_external and (was_external or stored.fingerprint is None):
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
    if model.key in options.rebuild and model.kind is state.kind:
        return Action.REPLACE
    if model.key in options.repairs or (model.key in options.forward_only and model.kind.is_incremental):
        return Action.LOAD
    if model.logic_hash == state.logic_hash and not (options.protect_rows and inputs.edited_since(state)):
        return Action.LOAD if stale else Action.CHECK_ONLY
    if options.refreshed_at.get(model.key) == inputs.source_hash(state) and not stored.altered:
        return Action.REPLACE
    return Action.REBUILD_IF_LOSSLESS if model.kind is state.kind else Action.KIND_CHANGED


def plan_write(context: RunContext, model: Model, stored: StoredTable, inputs: Inputs, action: Action) -> Plan:
    """Tells the writer what is stored, what has been edited since, and what the user has confirmed."""
    state, options, key = stored.state, context.options, model.key
    if state is None:
        return Plan(action)
    full_refresh = key in options.full_refresh or (key in options.rebuild and action is Action.REPLACE)
    columns_edited = _columns_may_be_edited(model, inputs, state)
    loads = model.kind.is_incremental and action is not Action.CHECK_ONLY
    may_retype = action is not Action.LOAD or key in options.forward_only
    return Plan(
        action,
        state,
        stored.fingerprint,
        edited=model.logic_hash != state.logic_hash or inputs.edited_since(state),
        columns_edited=columns_edited,
        quarantine_edited=inputs.stamps.get(QUARANTINE) != state.inputs.get(QUARANTINE),
        keeps_types=_keeps_types(context, model, inputs, state, asked=full_refresh or (columns_edited and may_retype)),
        full_refresh=full_refresh,
        weighs_loss=full_refresh and state.kind.is_incremental and model.kind.stores_rows and not options.trial,
        forward_only=key in options.forward_only,
        discard=key in options.discard or key in options.full_refresh,
        protect_rows=options.protect_rows,
        followers=_followers(context, model, state) if loads else (),
        late=_late_changes(context, model, state) if loads else {},
        repair=options.repairs.get(key),
    )


def _followers(context: RunContext, model: Model, state: ModelState) -> tuple[Follower, ...]:
    """The next incremental models downstream whose cursor filter could hide a change to this one's old rows."""
    followers, project = [], context.project
    for other in (project.models[key] for key in project.fed[model.key]):
        if other.cursor_column and may_read_watermark(other) and (theirs := context.contents.state(other.key)):
            change = state.loads.changed.get(other.key)
            is_seen = change and change.token == theirs.loads.seen.get(model.key)
            type_ = Columns(theirs.version.columns).get(other.cursor_column, "")
            path = project.upstream([other.key]) & project.downstream([model.key]) - {model.key}
            queries, is_restated = [project.models[key].query for key in path], other.key in context.options.repairs
            followers.append(Follower(other, queries, type_, None if is_seen else change, is_restated))
    return tuple(followers)


def _late_changes(context: RunContext, model: Model, state: ModelState) -> dict[str, ChangedTimes]:
    changes = {}
    for key in context.project.feeders[model.key] if model.cursor_column else ():
        theirs = context.contents.state(key)
        change = theirs and theirs.loads.changed.get(model.key)
        if change and change.token != state.loads.seen.get(key):
            changes[key] = change
    return changes


def _keeps_types(context: RunContext, model: Model, inputs: Inputs, state: ModelState, *, asked: bool) -> bool:
    """Whether text in a stored column would be a delivery's doing. The user has `asked` for a refresh or an edit."""
    reads, models = model.reads, context.project.models
    if not (model.kind.stores_rows and state.kind.stores_rows):
        return False
    if not (model.kind.is_incremental or reads.files or reads.volatile) and all(
        key in models and models[key].kind.stores_rows for key in reads.tables
    ):
        return False  # its types follow from those of models that are guarded themselves
    if not asked:
        return True
    edited_with_new_data = (
        model.logic_hash != state.logic_hash and inputs.source_hash(state) != state.version.source_hash
    )
    may_be_delivered = state.loads.quarantined or (
        edited_with_new_data and model.key not in context.options.full_refresh
    )
    return bool(may_be_delivered) and not any(token.value.upper() in _TEXT_TYPES for token in tokenize(model.query))


def _columns_may_be_edited(model: Model, inputs: Inputs, state: ModelState) -> bool:
    """Whether an edit may have changed the result's columns. One upstream did not, if that table's columns stayed."""
    stamps = dict(inputs.stamps)
    for name in stamps.keys() & state.inputs.keys():
        new, old = stamps[name], state.inputs[name]
        is_model = name.startswith("table ") and new.upstream_hash and old.upstream_hash
        if is_model and len({Fingerprint.parse(stamp.fingerprint).columns_hash for stamp in (new, old)}) == 1:
            stamps[name] = old
    return model.logic_hash != state.logic_hash or inputs._replace(stamps=stamps).edited_since(state)


def has_new_data(context: RunContext, model: Model, stored: StoredTable, inputs: Inputs) -> bool:
    """Whether data may have arrived since the last commit, as against only an edit."""
    if not (old := stored.state and stored.state.version):
        return True
    if model.kind.is_external:  # its rows have not been read yet, so only an edit rules it out
        return old.upstream_hash == context.project.lineages[model.key]
    return next_state(context, model, stored, inputs, old).version.source_hash != old.source_hash


def next_state(
    context: RunContext, model: Model, stored: StoredTable, inputs: Inputs, version: TableVersion
) -> ModelState:
    """Return the stored state with this version of the table, and the model and its inputs as they are now."""
    old, upstream_hash = stored.state, context.project.lineages[model.key]
    edited = old is not None and old.version.upstream_hash != upstream_hash
    unforeseen = inputs.volatile and context.options.reruns_volatile(model.key) and not edited
    # Data that came from no versioned input gets a source hash that equals no other.
    source_hash = digest(time.time_ns()) if unforeseen else inputs.source_hash(old)
    if old and old.kind.is_incremental and stored.altered:
        source_hash = digest(source_hash, stored.fingerprint)
    stamps = inputs.stamps
    if old and (repair := context.options.repairs.get(model.key)):
        source_hash = digest(time.time_ns())
        stamps = old.inputs if repair.behind else stamps  # so that the next run loads what is waiting
    if model.kind.is_external:  # whatever no edit explains is new data
        is_new = old is None or (not edited and old.version.fingerprint != version.fingerprint)
        source_hash = old.version.source_hash if old and not is_new else digest(version.fingerprint)
    version = replace(version, source_hash=source_hash, upstream_hash=upstream_hash)
    origin = _origin(context, model, old)
    if old is None:
        return ModelState(model.kind, model.logic_hash, inputs.stamps, version, origin=origin)
    return replace(old, kind=model.kind, logic_hash=model.logic_hash, inputs=stamps, version=version, origin=origin)


def _origin(context: RunContext, model: Model, old: ModelState | None) -> Origin | None:
    """What the model is in production, if this is a copy of that in which an edit has reached it."""
    if not context.from_production:
        return None
    origin = (old.origin or Origin(stored_logic(old), old.version.fingerprint)) if old else Origin("", "")
    return None if origin.logic == whole_logic(context.project, model.key) else origin
