"""Compares the tables that dbt builds from the working files with those of a git revision, or with the target's."""

from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import Cancelled, InputError
from ondatra_tui.project.dbt.builds import CopyBuild
from ondatra_tui.project.dbt.loader import SUFFIXES, LiveLoader
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import ModelPair, affected_models, checked_out, select_in_either
from ondatra_tui.results import TableVersion
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.backends.file import ReadOnlyStore
from ondatra_tui.store.connection import STATE_CATALOG, Connection
from ondatra_tui.store.database import Database
from ondatra_tui.store.errors import MissingDatabase
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.workspace.dbt.target import TargetCopy
from ondatra_tui.workspace.diff import Built, Comparison, ProjectDiff
from ondatra_tui.workspace.events import Listener, report_waits
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace

_KEPT = "earlier"  # the schema of the earlier tables, in the copy of our state


class CopyComparison(Comparison):
    """Compares the copy that is being read with the target, in the models that dbt has built there."""

    _kept: Mapping[str, Built | str]  # the earlier rows by each model's key then, or the reason why there are none

    def execute(self) -> ProjectDiff:
        target = self.task.workspace.dbt
        assert target
        if not (copy := target.in_use):
            return ProjectDiff()
        built = {key: model for key, model in self.task.project.models.items() if model.dbt and model.dbt.in_copy}
        kept = _keep(replace(self.task, listener=self._on_event), target.path, copy, built.values())
        edited = {key for key in built if built.keys().isdisjoint(self.task.project.parents[key])}
        pairs = {key: ModelPair(new if key in kept else None, new, key in edited, False) for key, new in built.items()}
        return self.compare(pairs, kept)

    def compare(self, pairs: Mapping[str, ModelPair], kept: Mapping[str, Built | str]) -> ProjectDiff:
        self.before, self._affected, self._kept = self.task.project, pairs, kept
        return super().execute()

    def _pairs(self, after: Project) -> Mapping[str, ModelPair]:
        return self._affected

    def _earlier_rows(self, context: RunContext, models: Mapping[str, Model]) -> Mapping[str, Built | str | None]:
        return {key: self._kept.get(model.key, "it has no table") for key, model in models.items()}


def diff_revision(
    workspace: Workspace, commit: str | None, selectors: Iterable[str], listener: Listener, wait: float
) -> ProjectDiff:
    """Have dbt build what differs in full in a copy of the target: first from the commit, then from the files."""
    target = workspace.dbt
    assert target
    loader = target.require_dbt("diff")
    with (
        checked_out(workspace.root, commit, loader.sources(), SUFFIXES) as (folder, notes),
        closing(loader.for_revision(folder)) as old_loader,
        target.fresh_copy(wait, report_waits(listener), is_trial=True) as copy,
    ):
        old_loader.build = CopyBuild(copy.database.path, is_trial=True)
        for side in (old_loader, loader) if commit else (loader,):
            side.build.hashes = dict(side.manifest().build_hashes)  # so that an edited seed or ephemeral model counts
        after = workspace.project()
        before = old_loader.load() if commit else replace(after, models={}, parents={}, unlinked={})
        before = replace(before, root=after.root, config=after.config, locate=after.locate)
        pairs = affected_models(before, after)
        chosen = select_in_either(before, after, selectors, workspace.cwd) if selectors else pairs.keys()
        if not (compared := {key: pair for key, pair in pairs.items() if key in chosen}):
            return ProjectDiff((), notes)
        stored: set[str] = set()
        with suppress(MissingDatabase), workspace.session(after, listener, wait, read_only=True) as session:
            stored = set(session.contents.relations)
        differing = {model.key for pair in pairs.values() if not pair.same_logic for model in pair.models}
        old_models = [pair.before for pair in compared.values() if pair.before and not pair.same_logic]
        _build(old_loader, before, old_models, differing, stored, listener)
        earlier = _keep(Task(workspace, before, listener, wait=wait), copy.database.path, copy, old_models)
        for key, model in old_loader.load().models.items() if old_models else ():
            if model.dbt and (model.dbt.skipped or model.dbt.caveat):
                earlier[key] = model.problem.message if model.problem else model.dbt.caveat or "dbt skipped it"
        _build(loader, after, [pair.after for pair in compared.values() if pair.after], differing, stored, listener)
        comparison = CopyComparison(Task(workspace, workspace.project(), listener, wait=wait).for_run(), before)
        return comparison.compare(compared, earlier)._replace(notes=notes)


def _build(
    loader: LiveLoader, project: Project, models: list[Model], differing: set[str], stored: set[str], listener: Listener
) -> None:
    """Build what these models need, of those that differ between the revisions or have no table yet."""
    needed = (project.models[key] for key in project.upstream(model.key for model in models))
    due = (model for model in needed if model.key in differing or model.relation_key not in stored)
    if not (nodes := {model.dbt.unique_id for model in due if model.dbt} & loader.build.hashes.keys()):
        return
    manifest = loader.manifest(in_process=True)
    nodes = manifest.with_functions(nodes)
    loader.build.left_out = set(filter(manifest.cannot_be_tried, nodes))
    nodes -= loader.build.left_out
    hashes = {key: manifest.build_hashes[key] for key in nodes | manifest.unit_tests_of(nodes)}
    loader.build_nodes(hashes, report_waits(listener, routine=True))


def _keep(task: Task, source: Path, copy: TargetCopy, models: Iterable[Model]) -> dict[str, Built | str]:
    """Store the rows that these models have in `source` beside the copy's state. A view's are stored as a table."""
    target = copy.target
    kept: dict[str, Built | str] = {}
    store, waiting = ReadOnlyStore(source, copy.state.path), report_waits(task.listener)
    with target.database.turn(waiting), closing(Database(target.database.root, store, copy.folder / _KEPT)) as database:
        if target.in_use is not copy:
            raise Cancelled
        since = target.store.peek_version()
        with (
            suppress(MissingDatabase),
            database.open(task.project, task.wait, waiting) as session,
            session.conn() as conn,
        ):
            conn.rows(f"CREATE SCHEMA IF NOT EXISTS {STATE_CATALOG}.{_KEPT}")
            stored = (model for model in models if model.relation_key in session.contents.relations)
            kept = {model.key: _kept_rows(conn, model) for model in stored}
        target.use(copy, since, set())
    return kept


def _kept_rows(conn: Connection, model: Model) -> Built | str:
    table = identifier(STATE_CATALOG, _KEPT, model.key)
    try:
        conn.rows(f"CREATE TABLE IF NOT EXISTS {table} AS FROM {model.relation}")
    except InputError as error:
        return str(error)
    fingerprint, columns = Fingerprint.of(conn, table), tuple(conn.columns(table).items())
    return Built(model, table, TableVersion(str(fingerprint), fingerprint.rows, columns, "", ""))
