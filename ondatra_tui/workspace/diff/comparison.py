"""Compares the working files with an earlier revision, for `diff` and the Changes tab. It commits nothing."""

from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from ondatra_tui.diff_results import Change, ModelDiff, TableDiff
from ondatra_tui.engine.options import RunContext, RunOptions
from ondatra_tui.engine.results import not_run_result
from ondatra_tui.engine.scheduler import trial_run
from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import ModelPair, affected_models
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.revisions import not_switched
from ondatra_tui.workspace.actions.history import real_days, replays
from ondatra_tui.workspace.diff.builds import Builds, RevisionBuilder, compare_tables
from ondatra_tui.workspace.diff.checks import CheckComparer
from ondatra_tui.workspace.events import Event, Listener, Waiting
from ondatra_tui.workspace.run import run_context
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace

T = TypeVar("T")

_CONFIG_NOTE = (
    "config/ now creates other types, tables, views or macros in a named schema. "
    "Both sides were built with the present ones, so their effect is not shown"
)
_EXTERNAL_NOTE = "diff is not for external models, whose tables another program builds"
_REBUILT_NOTE = "both sides were rebuilt from the sources, so rows that only the stored table holds are not compared"


class ProjectDiff(NamedTuple):
    """What an edit does to each model that it affects, in dependency order."""

    models: tuple[ModelDiff, ...] = ()
    notes: tuple[str, ...] = ()


def refuse_external(models: Collection[Model]) -> None:
    """Raise if all of these models are external."""
    if models and all(model.kind.is_external and not model.dbt for model in models):
        raise RefusedError(_EXTERNAL_NOTE)


class Comparison:
    """One comparison of two revisions. With `keys`, only those of the affected models are compared."""

    def __init__(
        self,
        workspace: Workspace,
        before: Project,
        after: Project,
        listener: Listener,
        options: RunOptions,
        keys: Set[str] | None = None,
    ) -> None:
        self.workspace = workspace
        self.before = replace(before, locate=after.locate)
        if workspace.production:
            workspace.production.files.include(before)
        self.after = after
        self.listener = listener
        self.options = options
        self.keys = keys
        self._cancelled = False
        self._builder: RevisionBuilder | None = None

    def cancel(self) -> None:
        """Make `execute` raise Cancelled, and free the database. Safe to call from any thread."""
        self._cancelled = True
        if builder := self._builder:
            builder.interrupt()

    def execute(self, wait: float = WAIT_SECONDS) -> ProjectDiff:
        notes = (_CONFIG_NOTE,) if not_switched(self.after.config, self.before.config) else ()
        if not self._selected(affected_models(self.before.with_catalog(self.after.catalog), self.after)):
            return ProjectDiff((), notes)
        with self.workspace.session(self.after, self._on_event, wait) as session:
            context = run_context(self.workspace, self.after, self.options, session)
            before = self.before.with_catalog(context.project.catalog)
            affected = affected_models(before, context.project)
            pairs = self._selected(affected)
            loads = self._real_loads(context, pairs)
            self._builder = RevisionBuilder(context, before, affected, pairs, self._on_event)
            return ProjectDiff(self._builder.build(partial(self._compare, pairs, loads)), notes)

    def _selected(self, pairs: Mapping[str, ModelPair]) -> dict[str, ModelPair]:
        return {key: pair for key, pair in pairs.items() if self.keys is None or key in self.keys}

    def _on_event(self, event: Event) -> None:
        if self._cancelled:
            raise Cancelled
        if isinstance(event, Progress | Waiting):
            self.listener(event)

    def _real_loads(self, context: RunContext, pairs: Mapping[str, ModelPair]) -> dict[str, ModelResult]:
        """The results that the comparison cannot give, since it rebuilds incremental models.

        A real run may hold one, and applies an edited quarantine only to new rows.
        """
        states = {
            key: state
            for key, pair in pairs.items()
            if pair.after and not pair.same_logic and (state := context.contents.state(key))
            if state.kind.is_incremental
        }
        edited = {key for key, state in states.items() if state.version.upstream_hash != context.project.lineages[key]}
        loaded = {key for key in states if pairs[key].only_quarantine_edited}
        if not (edited or loaded):
            return {}
        with trial_run(context, edited | loaded, self._on_event) as trial:
            return {key: one for key, one in trial.results.items() if key in loaded or one.status is Status.HELD}

    def _compare(
        self, pairs: Mapping[str, ModelPair], loads: Mapping[str, ModelResult], builds: Builds
    ) -> tuple[ModelDiff, ...]:
        results = _as_in_a_run(builds, loads)
        diffs: list[ModelDiff] = []
        for key, pair in pairs.items():
            self._on_event(Progress(f"comparing {pair.model.name}", len(diffs), len(pairs)))
            diffs.append(self._model_diff(key, pair, builds, results.get(key)))
        return tuple(diffs)

    def _model_diff(self, key: str, pair: ModelPair, builds: Builds, result: ModelResult | None) -> ModelDiff:
        before, after, failures = builds.before.get(key), builds.after.get(key), builds.failures[key]

        def attempt(name: str, step: Callable[[Connection], T]) -> T | None:
            def job(conn: Connection) -> T | None:
                try:
                    return failures.attempt(conn, name, partial(step, conn))
                except RetryTransaction:
                    failures.messages.setdefault(name, "a check's query throws an error")
                    raise

            return builds.trial.run(job, f"comparing {pair.model.name}")

        table, notes = None, []
        if pair.is_external:
            notes.append(_EXTERNAL_NOTE)
        elif pair.before and not before and (why := builds.earlier_errors.get(key)):
            notes.append(f"rows are not compared, as the earlier files build no table: {why}")
        elif pair.after and not after and (later := builds.trial.results[key]).message and later != result:
            notes.append(f"rows are not compared, as the working files build no table: {later.message}")
        elif bool(before) == bool(pair.before) and bool(after) == bool(pair.after):
            table = attempt("rows", lambda conn: compare_tables(conn, pair, before, after))
        if table and before and after and pair.model.kind.is_incremental and not pair.same_logic:
            notes.append(_REBUILT_NOTE)
        renamed_from = pair.before.name if pair.before and pair.before.key != key else None
        diff = ModelDiff(key, pair.model.name, _change(pair), result, table, renamed_from)
        if after:
            comparer = CheckComparer(builds.trial.context, pair, before, after)
            if pair.edited_checks:
                checks = [(model.key, check) for model in pair[:2] if model for check in model.checks]
                project = self.workspace.project()
                history = {check: replay for (_, check), replay in replays(self.workspace, project, checks).items()}
                incidents = real_days(self.workspace, project, key)
                diff = replace(diff, replays=attempt("replays", partial(comparer.replays, history, incidents)) or ())
            if before and table and _rows_differ(table):
                diff = replace(diff, windows=attempt("windows", comparer.breached_windows) or ())
        notes += [f"its {_STEPS[name]} could not be compared: {why}" for name, why in failures.messages.items()]
        return replace(diff, removed_checks=tuple(pair.removed_checks), notes=tuple(notes))


_STEPS = {"before": "earlier rows", "after": "rows", "rows": "rows", "replays": "checks", "windows": "windows"}


def _as_in_a_run(builds: Builds, loads: Mapping[str, ModelResult]) -> dict[str, ModelResult]:
    """The trial's results, with the models blocked that a run would block."""
    context = builds.trial.context
    run = replace(context, options=replace(context.options, trial=False))
    results: dict[str, ModelResult] = {}
    for key, model in context.project.models.items():
        if (result := loads.get(key) or builds.trial.results.get(key)) and result.status is Status.OK:
            result = not_run_result(run, model, results) or result
        results |= {key: result} if result else {}
    return results


def _rows_differ(table: TableDiff) -> bool:
    return bool(table.added or table.removed or table.changed)


def _change(pair: ModelPair) -> Change:
    if not pair.before or not pair.after:
        return Change.NEW if pair.after else Change.DELETED
    if pair.before.key != pair.after.key:
        return Change.RENAMED
    return Change.EDITED if pair.edited else Change.DOWNSTREAM
