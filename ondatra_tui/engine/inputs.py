"""Collects the inputs of a model or check. Each is either versioned, so that a change is detected, or unknown."""

import os
import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.measure.unstored import is_costly_to_hash
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import relative_path
from ondatra_tui.sources.versions import MISSING, Files, stamp_files
from ondatra_tui.sql.references import Dependencies
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.contents import UNHASHED
from ondatra_tui.store.state.fingerprint import PARTIAL
from ondatra_tui.store.state.model_state import InputVersion, ModelState

SETTINGS = "settings"
QUARANTINE = "quarantine"
OWN_TABLE = "external table"
UNKNOWN = "?"
"""Stands for the hash of a check's inputs if one is unknown. It matches no hash, and not itself."""


class InputStillChanging(Exception):
    """Raised when an input file of an incremental model is still being written."""

    def __init__(self, until: float) -> None:
        self.until = until


class Inputs(NamedTuple):
    """The inputs of a query. It may be skipped only if none is unknown and no version has changed."""

    stamps: Mapping[str, InputVersion]
    volatile: bool
    """Some input is unknown."""
    files: Mapping[str, Files]
    """By pattern, all that the query will open: its own files, and those behind the views that it reads."""

    def differ_from(self, state: ModelState) -> bool:
        if self.stamps.keys() != state.inputs.keys():
            return True
        return any(stamp.fingerprint != state.inputs[name].fingerprint for name, stamp in self.stamps.items())

    def edited_since(self, state: ModelState) -> bool:
        """Return whether an edit upstream has changed what this model reads."""
        if self.stamps.get(SETTINGS) != state.inputs.get(SETTINGS):
            return True
        pairs = ((new, state.inputs[name]) for name, new in self.stamps.items() if name in state.inputs)
        return any(
            new.fingerprint != old.fingerprint and new.upstream_hash not in {old.upstream_hash, ""}
            for new, old in pairs
        )

    def source_hash(self, state: ModelState | None) -> str:
        """Hash only the inputs that both versions of the model read, so that an edit is not taken for new data."""
        if state is None:
            return digest(*(stamp.source_hash for stamp in self.stamps.values()))
        moved = [
            new.source_hash
            for name, new in self.stamps.items()
            if state.inputs.get(name, new).source_hash != new.source_hash
        ]
        return digest(state.version.source_hash, *moved) if moved else state.version.source_hash

    def new_files(self, state: ModelState | None, root: Path) -> tuple[str, ...]:
        """Return the model's own files that have arrived or changed since its last commit."""
        seen = {pattern: state.inputs.get(f"file {pattern}") for pattern in self.files} if state else {}
        names = (
            Path(name)
            for pattern, old in seen.items()
            if old and old.changed_at
            for name in self.files[pattern].changed_after(old.changed_at)
        )
        return tuple(sorted({relative_path(name, root) for name in names}))


def input_versions(context: RunContext, model: Model, reads: Dependencies, conn: Connection) -> Inputs:
    """Return the version of each input of the model's query, or of one of its checks."""
    project, config, is_query = context.project, context.project.config, reads is model.reads
    if is_query and not model.kind.is_view and (state := _as_in_production(context, model)):  # a view stores no rows
        return Inputs(state.inputs, False, {})
    ordered = reads.ordered or (is_query and model.key in project.order_matters)
    stamps: dict[str, InputVersion] = {}
    unknown = reads.volatile
    for key in filter(model.key.__ne__, reads.tables):
        _refuse_orphan(context, model, key)
        stamps[f"table {key}"], known = _table(context, key, conn, model if is_query else None)
        unknown |= not known
        if ordered and known:
            stamps[f"order {key}"] = InputVersion(_order(context, key, conn), "")
    if model.kind.is_external and is_query:
        stamps[OWN_TABLE], known = _external_table(context, model, conn)
        unknown |= not known
    if is_query and not model.kind.stores_rows and (state := context.contents.state(model.key)):
        # A new reader needs the whole fingerprint.
        unknown |= state.version.fingerprint.startswith(PARTIAL) and model.key in project.read_models
    patterns = {pattern for own in project.through_views(reads) for pattern in own.files}
    files = {pattern: stamp_files(project.folder_of(pattern), pattern) for pattern in patterns}
    for pattern in reads.files:
        matched = files[pattern]
        stamps[f"file {pattern}"] = InputVersion(matched.stamp, matched.stamp, "", matched.changed_at)
        unknown |= not matched.known or (config.moves_paths and not os.path.isabs(pattern))
    is_staging = is_query and reads.files and not model.kind.is_incremental
    if is_staging and any(not project.models[key].unique_key for key in project.fed[model.key]):
        stamps["no copies"] = InputVersion("", "")  # so that a new model downstream has the files looked at again
    if settings := config.settings_digest:
        stamps[SETTINGS] = InputVersion(settings, "", settings)
    if unknown and (definitions := config.definitions_digest):  # what is unknown may be a type or a table of config/
        stamps["definitions"] = InputVersion(definitions, "", definitions)
    if is_query and model.quarantines:  # these checks decide which rows are written
        stamps[QUARANTINE] = InputVersion(model.quarantine_hash, "")
        for check in model.quarantines:
            read = input_versions(context, model, model.reads_of(check), conn)
            stamps |= {f"{QUARANTINE} {name}": stamp._replace(upstream_hash="") for name, stamp in read.stamps.items()}
            unknown |= read.volatile
    return Inputs(stamps, unknown, files)


def whole_logic(project: Project, key: str) -> str:
    """A hash of a model's logic, of all logic upstream, and of the settings."""
    return digest(project.lineages[key], project.config.settings_digest)


def stored_logic(state: ModelState) -> str:
    """The `whole_logic` with which a model was last committed."""
    return digest(state.version.upstream_hash, state.inputs[SETTINGS].fingerprint if SETTINGS in state.inputs else "")


def _as_in_production(context: RunContext, model: Model) -> ModelState | None:
    """The state of a model that is taken as it stands: no edit has reached it, and no rerun was asked for."""
    if not (context.from_production and (state := context.contents.managed_state(model.key))) or state.origin:
        return None
    options = context.options
    asked = {*options.force, *options.full_refresh, *options.rebuild, *options.forward_only, *options.repairs}
    if asked and asked & context.project.upstream([model.key]):
        return None
    return state if stored_logic(state) == whole_logic(context.project, model.key) else None


def check_inputs_hash(context: RunContext, model: Model, check: Check, conn: Connection) -> str:
    """Return a hash of all beside the table that a check's measurements depend on."""
    assert check.rule
    metric, reads = check.rule.metric, model.reads_of(check)
    own = metric.non_ascii  # an edit from Δ to δ leaves the key alone
    if metric.expected:
        own = digest(own, *context.holidays, *sorted(context.project.real_days(model.key)))
    if check.key not in model.check_reads:
        return own
    inputs = input_versions(context, model, reads, conn)
    versions = (stamp.fingerprint for stamp in inputs.stamps.values())
    return UNKNOWN if inputs.volatile else digest(reads.macro_digest, *versions, *filter(None, [own]))


def _refuse_orphan(context: RunContext, reader: Model, key: str) -> None:
    """Raise an InputError if this is a managed table whose model file is gone, since nothing keeps it up to date."""
    if key in context.project.models or not context.contents.managed_state(key):
        return
    # In a lake, another project may be building the table. Only this project's models have an upstream hash.
    stamp = state.inputs.get(f"table {key}") if (state := context.contents.state(reader.key)) else None
    if not context.session.store.shared or (stamp and stamp.upstream_hash):
        raise InputError(
            f"{key} is an orphan: its model file is gone, so nothing updates it.\n"
            "Restore the file, or read the model by its new name.\n"
            f"To keep reading the table as it is: ondatra-tui adopt {shlex.quote(key)}"
        )


def _table(context: RunContext, key: str, conn: Connection, reader: Model | None) -> tuple[InputVersion, bool]:
    """Return a table's version, and whether that shows every change. An unmanaged view's version does not."""
    model, contents = context.project.models.get(key), context.contents
    if model and model.kind.is_external and (state := contents.state(key)):
        is_table = (relation := contents.relations.get(model.relation_key)) and not relation.is_view
        content = contents.fingerprint(model.relation_key, conn) if is_table else state.version.fingerprint
    elif (relation := contents.relations.get(key)) is None:  # it may be in another database
        return InputVersion(MISSING, MISSING), False
    elif model and (state := contents.managed_state(key)):
        content = contents.fingerprint(key, conn)
    else:
        content = _source(context, key, conn, reader)
        return InputVersion(content, content), not relation.is_view
    version = InputVersion(content, state.version.source_hash, state.version.upstream_hash)
    return version, not content.startswith(PARTIAL)


def _external_table(context: RunContext, model: Model, conn: Connection) -> tuple[InputVersion, bool]:
    """Return the version of an external model's own table, and whether that shows every change."""
    if (relation := context.contents.relations.get(model.relation_key)) is None:
        return InputVersion(context.project.config.attached_version(context.project.folder_of), ""), False
    if relation.is_view:  # what it reads is among the model's inputs
        return InputVersion(digest(relation.query), ""), True
    return InputVersion(_source(context, model.relation_key, conn, model), ""), True


def _source(context: RunContext, key: str, conn: Connection, reader: Model | None) -> str:
    """Return a source's fingerprint. If that costs as much as checking the reader again, any write may count."""
    contents, relation = context.contents, context.contents.relations[key]
    has_windows = reader and any(check.rule and check.rule.metric.window for check in reader.checks)
    if not reader or relation.is_view or has_windows or needs_whole_fingerprint(context, reader):
        return contents.fingerprint(key, conn)
    known = contents.fingerprints
    if not (key in known or key + UNHASHED in known) and is_costly_to_hash(conn, relation.full_name(conn)):
        known.setdefault(key + UNHASHED, digest(time.time_ns()))
    return known.get(key + UNHASHED) or contents.fingerprint(key, conn)


def needs_whole_fingerprint(context: RunContext, model: Model) -> bool:
    """Whether any change has to show: to guard stored rows, rebuild readers, end an acceptance or be compared."""
    if model.kind.stores_rows or model.key in context.project.read_models or model.key in context.options.accept:
        return True
    state = context.contents.state(model.key)
    accepted = state is not None and any(not mark.window for marks in state.marks.values() for mark in marks)
    return accepted or any(PATTERNS[metric.pattern].compare for metric in context.metrics_of(model))


def _order(context: RunContext, key: str, conn: Connection) -> str:
    """Hash the order of a table's rows. A model needs no scan, since only new data or an edit can reorder it."""
    if (model := context.project.models.get(key)) and model.relation_key != key:
        return ""  # a query names the table itself too
    if model and (state := context.contents.managed_state(key)):
        return digest(state.version.source_hash, state.version.upstream_hash, state.inputs.get(SETTINGS))
    return context.contents.ordered_fingerprint(key, conn)
