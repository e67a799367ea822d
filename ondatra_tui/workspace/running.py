"""Executes one run: opens the database, runs the models, records the results and profiles new data."""

import time
from collections.abc import Iterable, Mapping, Set
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from threading import Thread

from ondatra_tui.checks.check import Level
from ondatra_tui.checks.clock import Clock
from ondatra_tui.engine.options import Context, Options
from ondatra_tui.engine.sweep import Sweep
from ondatra_tui.errors import Cancelled, Unusable
from ondatra_tui.history.profiles import profiled_contents, record_profiles
from ondatra_tui.history.runs import record_run
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import matching_checks, select_check
from ondatra_tui.project.source import python_models
from ondatra_tui.results import Outcome
from ondatra_tui.warehouse.session import NotAttached, Session
from ondatra_tui.workspace.events import Event, Finished, Listener, Started, Trouble, Waiting, unheard
from ondatra_tui.workspace.profiling import Profiling
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace

_FEW_WRITES = 8


class Run:
    """One run of a set of models. `earlier` holds the results of upstream models that need no recheck."""

    def __init__(
        self,
        workspace: Workspace,
        project: Project,
        keys: Set[str],
        options: Options,
        listener: Listener,
        earlier: Mapping[str, Outcome] | None = None,
    ) -> None:
        self.workspace = workspace
        self.project = project
        self.keys = frozenset(keys)
        self.options = options
        self.listener = listener
        self.earlier = earlier or {}
        self.sweep = Sweep(self.keys, self.earlier, listener)
        self._outdated = False

    def outdate(self, keys: Iterable[str]) -> None:
        """Start no more models, and cancel these if they are running. Safe to call from any thread."""
        self._outdated = True
        self.sweep.outdate(keys)

    def go(self, trigger: str, wait: float = WAIT_SECONDS) -> dict[str, Outcome]:
        """Execute the run and return its results, which are fewer than the keys if the run was outdated."""
        self.listener(Started(self.project, self.keys))
        if not self.earlier and (ignored := python_models(self.project.root)):
            more = f" and {len(ignored) - 1:,} more" if len(ignored) > 1 else ""
            self.listener(Trouble(f"ignoring {ignored[0]}{more}: a model is a .sql file, and Python is not run"))
        if trigger == "run" and self._found_nothing_to_do(trigger):
            return self.sweep.outcomes
        if self.options.volatile:
            self.workspace.database.reload_config()
        with self.workspace.session(self.project, self._hear_waiting, wait) as session:
            context, started = self._context(session), time.perf_counter()
            if context.project is not self.project:  # a view or macro in the database may lead to more models
                self.sweep.include(context.project.upstream(self.keys) - self.project.upstream(self.keys))
            if not self.options.dry_run and not self.workspace.history.path.exists():
                # Creating a history needs a slow import, which can run while DuckDB works.
                Thread(target=import_module, args=["ondatra_tui.history.schema"]).start()
            try:
                self.sweep.run(context)
            except BaseException:  # finished models are committed, so they belong in the history
                self._outdated = True
                raise
            finally:
                self._wind_up(context, trigger, time.perf_counter() - started)
        return self.sweep.outcomes

    def _context(self, session: Session) -> Context:
        clock = Clock.at(self.options.now or self.workspace.clock(), session.instance.zone)
        project = self.project.with_catalog(session.contents.catalog(session.store.name))
        return Context(project, session, self.options, clock)

    def _found_nothing_to_do(self, trigger: str) -> bool:
        """Try the run on the catalog cache alone, and give up at the first model that needs the database."""
        session = None if self.options.dry_run else self.workspace.database.recall(self.project.config)
        if session is None:
            return False
        context, started = self._context(session), time.perf_counter()
        sweep = Sweep(self.keys, self.earlier, unheard)
        try:
            sweep.run(context)
            with self.workspace.history.reading() as db:
                if _unprofiled(sweep.outcomes.values(), profiled_contents(db)):
                    return False
        except (NotAttached, Unusable):
            return False
        self.sweep = sweep
        for outcome in sweep.outcomes.values():
            self.listener(outcome)
        self._record(context, trigger, time.perf_counter() - started)
        return True

    def _hear_waiting(self, event: Event) -> None:
        if self._outdated and isinstance(event, Waiting):
            raise Cancelled
        self.listener(event)

    def _wind_up(self, context: Context, trigger: str, seconds: float) -> None:
        outcomes = self.sweep.outcomes
        if self.options.dry_run or not outcomes:
            self.listener(Finished(None, seconds))
            return
        profiling = Profiling(context)
        many = sum(outcome.written for outcome in outcomes.values()) > _FEW_WRITES
        with context.session.flushing() if many else nullcontext(), profiling:
            if not self._outdated:  # profile data that is certainly new while this thread writes the history
                profiling.begin(
                    outcome
                    for outcome in outcomes.values()
                    if outcome.written and outcome.changes and not outcome.changes.same
                )
            profiled = self._record(context, trigger, seconds)
            if profiled is not None and not self._outdated:
                profiling.begin(_unprofiled({**self.earlier, **outcomes}.values(), profiled))
                profiling.record(self.workspace.history, self.listener, lambda: self._outdated)

    def _record(self, context: Context, trigger: str, seconds: float) -> dict[str, str] | None:
        """Record the run. Return each model's last profiled fingerprint, or None if the history cannot be used."""
        outcomes = self.sweep.outcomes.values()
        try:
            with self.workspace.history.writing() as db:
                run = record_run(db, context.clock.now, trigger, seconds, outcomes)
                for ran in outcomes:
                    if ran.profiles and ran.version:
                        rejected = [replace(profile, rolled_back=True) for profile in ran.profiles]
                        record_profiles(db, ran.key, ran.version.content, rejected)
                profiled = profiled_contents(db)
        except Unusable as trouble:
            self.listener(Trouble(f"this run is not in the history: {trouble}"))
            run, profiled = None, None
        self.listener(Finished(run, seconds))
        return profiled


def _unprofiled(outcomes: Iterable[Outcome], profiled: Mapping[str, str]) -> list[Outcome]:
    committed = (outcome for outcome in outcomes if not outcome.rolled_back)
    return [
        outcome for outcome in committed if outcome.version and profiled.get(outcome.key) != outcome.version.content
    ]


def audits_to_accept(project: Project, keys: Set[str], selectors: Iterable[str]) -> dict[str, set[int]]:
    lines: dict[str, set[int]] = {}
    for selector in selectors:
        models = [project.models[key] for key in sorted(keys)]
        for model in [other for other in models if matching_checks(other.checks, selector)] or models[:1]:
            audits = matching_checks((audit for audit in model.checks if audit.level is Level.AUDIT), selector)
            check = audits[0] if len(audits) == 1 and not selector.isdecimal() else select_check(model, selector)
            if check.level is not Level.AUDIT:
                raise Unusable(f"{model.place(check.line)} is a {check.level}, and only an audit can be accepted")
            lines.setdefault(model.key, set()).add(check.line)
    return lines
