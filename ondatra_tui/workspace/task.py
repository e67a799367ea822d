"""What an action on the database is given, and the ways in which it can open and query that."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ondatra_tui.checks.clock import Clock
from ondatra_tui.engine.options import RunContext, RunOptions
from ondatra_tui.engine.scheduler import Trial, trial_run
from ondatra_tui.project.project import Project
from ondatra_tui.results import Progress
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.query_pool import run_cancellable
from ondatra_tui.store.session import Session
from ondatra_tui.workspace.events import Listener, null_listener
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace, time_zone

T = TypeVar("T")


@dataclass(frozen=True)
class Task:
    """Work on one version of a project. It waits up to `wait` seconds for a database that another program holds."""

    workspace: Workspace
    project: Project
    listener: Listener = null_listener
    options: RunOptions = field(default_factory=RunOptions)
    wait: float = WAIT_SECONDS

    def for_run(self) -> "Task":
        """This task, with the SQL that dbt gives its tests on the data as it is now."""
        if not (self.workspace.dbt and self.workspace.dbt.recompile_tests()):
            return self
        project, accept = self.workspace.project(), {}
        for key, checks in self.options.accept.items():
            accept[key] = {project.models[key].checks[self.project.models[key].checks.index(one)] for one in checks}
        return replace(self, project=project, options=replace(self.options, accept=accept))

    def session(self, *, read_only: bool = False) -> AbstractContextManager[Session]:
        return self.workspace.session(self.project, self.listener, self.wait, read_only=read_only)

    def context(self, session: Session) -> RunContext:
        settings, production = self.workspace.settings(), self.workspace.production
        clock = Clock.at(self.options.now or self.workspace.clock(), time_zone(session.pool.zone_name))
        clock = clock._replace(holiday=settings.holiday)
        project = self.project.with_catalog(session.contents.catalog(session.store.name))
        rolled_back = production.rolled_back(self.workspace.history, session.contents) if production else set()
        return RunContext(project, session, self.options, clock, settings.holidays, bool(production), rolled_back)

    @contextmanager
    def trial(self, keys: Iterable[str]) -> Iterator[Trial]:
        """Build these models and all upstream whatever their checks say. Nothing is committed or recorded."""
        task = self.for_run()
        with task.session() as session, trial_run(task.context(session), keys, self.listener) as trial:
            yield trial

    def query(self, session: Session, job: Callable[[Connection], T], what: str) -> T:
        """Run a job on a connection. The listener hears of its progress, and may cancel it."""
        return run_cancellable(session, job, lambda part: self.listener(Progress(what, 0, 1, part)))
