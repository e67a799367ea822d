"""Executes one run: opens the database, runs the models, records the results and profiles new data."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import replace
from functools import partial

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.scheduler import Scheduler
from ondatra_tui.errors import Cancelled, InputError, UnavailableError
from ondatra_tui.history.database import History, HistoryError
from ondatra_tui.history.failures import Untried
from ondatra_tui.history.profiles import profiled_contents, record_profiles
from ondatra_tui.history.runs import record_run
from ondatra_tui.measure.profiles import profiles_of
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import matching_checks, select_check
from ondatra_tui.results import ModelResult, Profile, Progress, TableVersion
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import Busy, MissingDatabase
from ondatra_tui.store.query_pool import QueryPool
from ondatra_tui.workspace.breaks import BreakReporter
from ondatra_tui.workspace.events import ErrorEvent, Event, Finished, HistoryChanged, Listener, Started, Waiting
from ondatra_tui.workspace.task import Task


class Run:
    """One run of a set of models. `earlier` holds the results of upstream models that need no recheck."""

    def __init__(self, task: Task, keys: Set[str], earlier: Mapping[str, ModelResult] | None = None) -> None:
        self.task = task
        self.keys = keys
        self.earlier = earlier or {}
        self._breaks = BreakReporter(task.project, self._on_event)
        self.scheduler = Scheduler(keys, self.earlier, self._breaks)
        self.untried: Untried = {}
        self._outdated = False
        self._context: RunContext | None = None
        self._seconds = 0.0

    def cancel_models(self, keys: Iterable[str]) -> None:
        """Start no more models, and cancel these if they are running. Safe to call from any thread."""
        self._outdated = True
        self.scheduler.cancel_models(keys)

    def execute(self, trigger: str | None) -> dict[str, ModelResult]:
        """Execute the run and return its results, which are fewer than the keys if the run was outdated.

        Without a trigger, it is left to `record` to put the run in the history.
        """
        self.task = self.task.for_run()
        task, project = self.task, self.task.project
        task.listener(Started(project, frozenset(self.keys)))
        for problem in () if self.earlier else (*task.workspace.loader.warnings(), *project.verdicts.problems):
            task.listener(ErrorEvent(problem))
        if task.options.volatile:
            task.workspace.database.reload_config()
        with replace(task, listener=self._on_event).session() as session:
            context, started = task.context(session), time.perf_counter()
            if context.project is not project:  # a view or macro in the database may lead to more models
                linked = context.project.upstream(self.keys) - project.upstream(self.keys)
                self.scheduler.keys |= linked - self.earlier.keys()
            self._breaks.project = context.project
            try:
                self.scheduler.run(context)
                self._breaks.finish(context, self.scheduler.outcomes, lambda: self._outdated)
            except BaseException:  # finished models are committed, so they belong in the history
                self._outdated = True
                raise
            finally:
                self._context, self._seconds = context, time.perf_counter() - started
                if trigger:
                    self._record_and_profile(context, self.scheduler.outcomes, trigger)
        return self.scheduler.outcomes

    def record(self, results: Mapping[str, ModelResult], trigger: str) -> None:
        """Record an executed run with these results. Its tables are profiled too, if the database is free."""
        assert self._context
        try:
            with replace(self.task, wait=0).session() as session:
                self._record_and_profile(replace(self._context, session=session), results, trigger)
        except (Busy, MissingDatabase):
            self._record(self._context, results, trigger)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Waiting) and self._outdated:
            raise Cancelled
        if isinstance(event, Progress) and not self.task.options.dry_run:  # this thread has time while DuckDB works
            self.task.workspace.history.create_if_missing()
        self.task.listener(event)

    def _record_and_profile(self, context: RunContext, results: Mapping[str, ModelResult], trigger: str) -> None:
        if self.task.options.dry_run or not results:
            self.task.listener(Finished(None, self._seconds))
            return
        with Profiler(context) as profiler:
            if not self._outdated:  # profile data that is certainly new while this thread writes the history
                written = (ran for ran in results.values() if ran.written)
                profiler.begin([ran for ran in written if ran.changes and not ran.changes.same])
            profiled = self._record(context, results, trigger)
            if profiled is not None and not self._outdated:
                profiler.begin(_unprofiled({**self.earlier, **results}.values(), profiled))
                profiler.record(self.task.workspace.history, self.task.listener, lambda: self._outdated)

    def _record(self, context: RunContext, results: Mapping[str, ModelResult], trigger: str) -> dict[str, str] | None:
        """Record the run. Return each model's last profiled fingerprint, or None if the history cannot be used."""
        try:
            with self.task.workspace.history.writing() as db:
                tried = {key for key, ran in results.items() if ran.written or ran.rolled_back or ran.measured}
                now, untried = context.clock.now, {**dict.fromkeys(context.rolled_back - tried), **self.untried}
                run = record_run(db, now, trigger, self._seconds, results.values(), context.project, untried)
                for ran in results.values():
                    if ran.profiles and ran.version:
                        rejected = [replace(profile, rolled_back=True) for profile in ran.profiles]
                        record_profiles(db, ran.model_key, ran.version.fingerprint, rejected)
                profiled = profiled_contents(db)
        except UnavailableError as error:
            self.task.listener(ErrorEvent(f"this run is not in the history: {error}"))
            run, profiled = None, None
        self.task.listener(Finished(run, self._seconds))
        return profiled


def _unprofiled(outcomes: Iterable[ModelResult], profiled: Mapping[str, str]) -> list[ModelResult]:
    committed = (result for result in outcomes if not result.rolled_back)
    return [ran for ran in committed if ran.version and profiled.get(ran.model_key) != ran.version.fingerprint]


def audits_to_accept(project: Project, keys: Set[str], selectors: Iterable[str]) -> dict[str, set[Check]]:
    """The audits that `--accept` names, by model."""
    accepted: dict[str, set[Check]] = {}
    for selector in selectors:
        models = [project.models[key] for key in sorted(keys)]
        for model in [other for other in models if matching_checks(other.checks, selector)] or models[:1]:
            audits = matching_checks((audit for audit in model.checks if audit.level is Level.AUDIT), selector)
            check = audits[0] if len(audits) == 1 and not selector.isdecimal() else select_check(model, selector)
            if check.level is not Level.AUDIT:
                raise UnavailableError(f"{model.place_of(check)} is a {check.level}, and only an audit can be accepted")
            accepted.setdefault(model.key, set()).add(check)
    return accepted


class Profiler(QueryPool[tuple[Profile, ...]]):
    """A query pool that profiles a run's committed tables."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context.session)
        self.context = context
        self._fingerprints: dict[str, str] = {}

    def begin(self, outcomes: Collection[ModelResult]) -> None:
        if not self._fingerprints and any(outcome.written for outcome in outcomes):
            # CHECKPOINT uses one core, so it runs beside the profiles. If it fails, it is tried again before DETACH.
            self._executor.submit(self.session.store.checkpoint, self.session.pool.main)
        for outcome in outcomes:
            key = outcome.model_key
            if outcome.version and key not in self._fingerprints and key in self.context.project.models:
                self._fingerprints[key] = outcome.version.fingerprint
                self.start(key, partial(self._profile, outcome, outcome.version))

    def record(self, history: History, listener: Listener, outdated: Callable[[], bool]) -> None:
        """Record the profiles. If the run becomes outdated, unfinished ones are left to the next run."""
        jobs = dict(self.busy)
        while self.busy and not outdated():
            if self.next() is None:
                listener(Progress("profiling", len(jobs) - len(self.busy), len(jobs), self.progress()))
        taken = {key: job.result() for key, job in jobs.items() if job.done()}
        if not any(taken.values()):
            return
        try:
            with history.writing() as db:
                for key, profiles in taken.items():
                    record_profiles(db, key, self._fingerprints[key], profiles)
        except HistoryError as error:
            listener(ErrorEvent(str(error)))
        listener(HistoryChanged())

    def _profile(self, outcome: ModelResult, version: TableVersion, conn: Connection) -> tuple[Profile, ...]:
        model = self.context.project.models[outcome.model_key]
        try:
            return profiles_of(self.context.committed_table(model, version, conn), version, outcome.checks)
        except InputError:
            return ()
