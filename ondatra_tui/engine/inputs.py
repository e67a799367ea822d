"""Collects the inputs of a model or check. Each is either versioned, so that a change is detected, or unknown."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ondatra_tui.engine.files import MISSING, Files, stamp_files
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.orphans import refuse_orphan
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Dependencies, Kind, Model
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.state.model_state import InputVersion, ModelState

SETTINGS = "settings"


class Inputs(NamedTuple):
    """The inputs of a query. It may be skipped only if none is unknown and no version has changed."""

    stamps: Mapping[str, InputVersion]
    volatile: bool
    """Some input is unknown."""
    files: Mapping[str, Files]
    """By pattern, all that the query will open: its own files, and those behind the views that it reads."""

    @property
    def changed_at(self) -> float:
        return max((files.changed_at for files in self.files.values()), default=0.0)

    def differ_from(self, state: ModelState) -> bool:
        return _contents(self.stamps) != _contents(state.inputs)

    def edited_since(self, state: ModelState) -> bool:
        """An edit upstream has changed what this model reads."""
        if self.stamps.get(SETTINGS) != state.inputs.get(SETTINGS):
            return True
        pairs = ((new, state.inputs[name]) for name, new in self.stamps.items() if name in state.inputs)
        return any(
            new.fingerprint != old.fingerprint and new.upstream_hash not in {old.upstream_hash, ""}
            for new, old in pairs
        )

    def source_hash(self, state: ModelState | None) -> str:
        """Moves only with inputs that both versions of the model read, so that an edit is not taken for new data."""
        if state is None:
            return digest(*(stamp.source_hash for stamp in self.stamps.values()))
        moved = [
            new.source_hash
            for name, new in self.stamps.items()
            if state.inputs.get(name, new).source_hash != new.source_hash
        ]
        return digest(state.version.source_hash, *moved) if moved else state.version.source_hash

    def files_moved(self, root: os.PathLike[str]) -> list[str]:
        return [pattern for pattern, files in self.files.items() if stamp_files(root, pattern).stamp != files.stamp]


def _contents(stamps: Mapping[str, InputVersion]) -> dict[str, str]:
    return {name: stamp.fingerprint for name, stamp in stamps.items()}


def input_versions(context: RunContext, model: Model, reads: Dependencies, conn: Callable[[], Connection]) -> Inputs:
    project, config = context.project, context.project.config
    ordered = reads.ordered or (reads is model.reads and model.key in project.order_matters)
    stamps: dict[str, InputVersion] = {}
    unknown = reads.volatile
    for key in filter(model.key.__ne__, reads.tables):
        refuse_orphan(context, model, key)
        stamps[f"table {key}"], known = _table(context, key, conn)
        unknown |= not known
        if ordered and known:
            stamps[f"order {key}"] = InputVersion(_order(context, key, conn), "")
    files = {pattern: stamp_files(project.root, pattern) for pattern in _patterns(context, reads)}
    for pattern in reads.files:
        stamps[f"file {pattern}"] = InputVersion(files[pattern].stamp, files[pattern].stamp)
        unknown |= not files[pattern].known or (config.moves_paths and not os.path.isabs(pattern))
    if settings := config.settings_digest:
        stamps[SETTINGS] = InputVersion(settings, "", settings)
    if unknown and (definitions := config.definitions_digest):  # what is unknown may be a type or a table of config/
        stamps["definitions"] = InputVersion(definitions, "", definitions)
    return Inputs(stamps, unknown, files)


def _patterns(context: RunContext, reads: Dependencies) -> set[str]:
    """Its own files, and those behind the views that it reads."""
    models = context.project.models
    patterns = set(reads.files)
    seen: set[str] = set()
    pending = list(reads.tables)
    while pending:
        key = pending.pop()
        if key not in seen and key in models and models[key].kind is Kind.VIEW:
            patterns.update(models[key].reads.files)
            pending += models[key].reads.tables
        seen.add(key)
    return patterns


def _table(context: RunContext, key: str, conn: Callable[[], Connection]) -> tuple[InputVersion, bool]:
    """Its stamp, and whether that shows every change. It does not for another database's table or another's view."""
    session = context.session
    relation, state = session.relation(key), session.state(key)
    if relation is None:
        return InputVersion(MISSING, MISSING), False
    if state and relation.is_managed and key in context.project.models:
        content = state.version.fingerprint if state.kind is Kind.VIEW else session.fingerprint(conn, key)
        return InputVersion(content, state.version.source_hash, state.version.upstream_hash), True
    content = session.fingerprint(conn, key)
    return InputVersion(content, content), not relation.is_view


def _order(context: RunContext, key: str, conn: Callable[[], Connection]) -> str:
    """Changes when the order of a table's rows may have. A model's takes no scan: only data or an edit can move it."""
    session = context.session
    relation, state = session.relation(key), session.state(key)
    assert relation
    if state and relation.is_managed and key in context.project.models:
        return digest(state.version.source_hash, state.version.upstream_hash, state.inputs.get(SETTINGS))
    return session.ordered_fingerprint(conn, key, relation)
