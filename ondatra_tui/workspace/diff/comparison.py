"""Compares the working files with an earlier revision, for `diff` and the Changes tab. It commits nothing."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ondatra_tui.diff_results import ModelDiff
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.results import not_run_result
from ondatra_tui.engine.scheduler import Scheduler, Trial, trial_run
from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import ModelPair, affected_models
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.revisions import earlier_config, keep_rows, not_switched
from ondatra_tui.workspace.diff.model import EXTERNAL_NOTE, Built, ModelComparison
from ondatra_tui.workspace.events import Event, Waiting
from ondatra_tui.workspace.task import Task

_CONFIG_NOTE = (
    "config/ now creates other types, tables, views or macros in a named schema. "
    "Both sides were built with the present ones, so their effect is not shown"
)


class ProjectDiff(NamedTuple):
    """What an edit does to each model that it affects, in dependency order."""

    models: tuple[ModelDiff, ...] = ()
    notes: tuple[str, ...] = ()


def refuse_external(models: Collection[Model]) -> None:
    """Raise if all of these models are external."""
    if models and all(model.is_built_elsewhere for model in models):
        raise RefusedError(EXTERNAL_NOTE)


class Comparison:
    """Builds the earlier revision, keeps its rows, builds the later one over it, and compares the two.

    A stored table that is up to date for a revision is not built again. An incremental model whose logic differs is
    rebuilt from its sources both times, since its stored rows came from only one of the revisions.
    """

    def __init__(self, task: Task, before: Project, keys: Set[str] | None = None) -> None:
        """The task has the later revision. With `keys`, only those of the affected models are compared."""
        self.task = task
        self.before = replace(before, locate=task.project.locate)
        if production := task.workspace.production:
            production.files.include(before)
        self.keys = keys
        self._cancelled = False
        self._affected: Mapping[str, ModelPair] = {}
        self._earlier, self._later = Scheduler((), {}, self._on_event), Scheduler((), {}, self._on_event)
        self._failures: defaultdict[str, KnownFailures] = defaultdict(KnownFailures)

    def cancel(self) -> None:
        """Make `execute` raise Cancelled at its next event, and free the database. Safe to call from any thread."""
        self._cancelled = True

    def execute(self) -> ProjectDiff:
        task = replace(self.task, listener=self._on_event)
        notes = (_CONFIG_NOTE,) if not_switched(task.project.config, self.before.config) else ()
        if not self._pairs(task.project):
            return ProjectDiff((), notes)
        with task.session() as session:
            context = task.context(session)
            pairs = self._pairs(context.project)
            loads = self._real_loads(context, pairs)
            while True:  # an error that aborts the transaction starts it over, without the step that threw
                with session.start_dry_run() as dry_run, suppress(RetryTransaction):
                    return ProjectDiff(self._compare(replace(context, session=dry_run), pairs, loads), notes)

    def _pairs(self, after: Project) -> Mapping[str, ModelPair]:
        """The models to compare, when both revisions are linked against this one's catalog."""
        self.before = self.before.with_catalog(after.catalog)
        self._affected = affected_models(self.before, after)
        return {key: pair for key, pair in self._affected.items() if self.keys is None or key in self.keys}

    def _on_event(self, event: Event) -> None:
        if self._cancelled:
            raise Cancelled
        if isinstance(event, Progress | Waiting):
            self.task.listener(event)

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
        self, context: RunContext, pairs: Mapping[str, ModelPair], loads: Mapping[str, ModelResult]
    ) -> tuple[ModelDiff, ...]:
        differing = {key: pair.before for key, pair in pairs.items() if pair.before and not pair.same_logic}
        earlier = self._earlier_rows(context, differing)
        later_keys = context.project.upstream(key for key, pair in pairs.items() if pair.after)
        # A model with unknown inputs runs once, so that both revisions read the same rows from it.
        options = replace(context.options, volatile=later_keys - self._earlier.keys)
        trial = self._trial(self._later, later_keys, replace(context, options=options))
        results = _as_in_a_run(trial, loads)
        diffs: list[ModelDiff] = []
        for key, pair in pairs.items():
            self._on_event(Progress(f"comparing {pair.models[0].name}", len(diffs), len(pairs)))
            after = self._rows(trial, key, pair.after, "rows", keep=False) if pair.after else None
            before = earlier.get(key)
            if pair.same_logic and pair.before and after:
                before = after._replace(model=pair.before)
            why_no_rows = None
            if isinstance(before, str):
                before, why_no_rows = None, f"the earlier files build no table: {before}"
            elif pair.after and not after and (own := trial.results[key]).message and own != results.get(key):
                why_no_rows = f"the working files build no table: {own.message}"
            comparison = ModelComparison(self.task.workspace, trial, pair, before, after, self._failures[key])
            diffs.append(comparison.diff(results.get(key), why_no_rows))
        return tuple(diffs)

    def _earlier_rows(self, context: RunContext, models: Mapping[str, Model]) -> Mapping[str, Built | str | None]:
        """Build these earlier models, by the key of their pair. Return the rows of each, or why it has none."""
        session, keys = context.session, self.before.upstream(model.key for model in models.values())
        assert session.dry_run
        with earlier_config(session.pool, session.dry_run, context.project.config, self.before.config):
            trial = self._trial(self._earlier, keys, replace(context, project=self.before))
            return {
                key: self._rows(trial, key, model, "earlier rows", keep=not model.kind.is_external)
                if trial.built(model.key)
                else trial.results[model.key].message
                for key, model in models.items()
            }

    def _trial(self, scheduler: Scheduler, keys: set[str], context: RunContext) -> Trial:
        differing = [model for pair in self._affected.values() if not pair.same_logic for model in pair.models]
        rebuilt = {model.key for model in differing if _accumulates(context, model)}
        # Production's table may be older than its files, from which the other side is built.
        forced = {model.key for model in differing if context.from_production}
        options = replace(context.options, dry_run=True, trial=True, full_refresh=rebuilt, force=forced)
        context, scheduler.keys = replace(context, options=options), keys
        scheduler.run_models(context, self._on_event)
        return Trial(context, scheduler.outcomes, self._on_event)

    def _rows(self, trial: Trial, key: str, model: Model, what: str, *, keep: bool) -> Built | None:
        """A built model's rows, if they can be read. With `keep`, they outlast the next build."""
        if not (version := trial.results[model.key].version):
            return None

        def built(conn: Connection) -> Built:
            if model.kind.is_view:
                trial.context.make_macros(conn, model.reads)
            relation = keep_rows(trial.context.session, model, version.rows) if keep else model.relation
            return Built(model, relation, version)

        attempt = self._failures[key].attempt
        return trial.run(lambda conn: attempt(conn, what, partial(built, conn)), f"reading {model.name}")


def _accumulates(context: RunContext, model: Model) -> bool:
    """Whether the model is incremental in this revision, or was when it was stored."""
    state = context.contents.state(model.key)
    return model.kind.is_incremental or (state is not None and state.kind.is_incremental)


def _as_in_a_run(trial: Trial, loads: Mapping[str, ModelResult]) -> dict[str, ModelResult]:
    """The trial's results, with the models blocked that a run would block."""
    context = trial.context
    run = replace(context, options=replace(context.options, trial=False))
    results: dict[str, ModelResult] = {}
    for key, model in context.project.models.items():
        if (result := loads.get(key) or trial.results.get(key)) and result.status is Status.OK:
            result = not_run_result(run, model, results) or result
        results |= {key: result} if result else {}
    return results
