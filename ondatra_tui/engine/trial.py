"""A trial: a run that no check stops and that commits nothing, kept open so that its tables can be read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ondatra_tui.checks.check import Check
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.results import goes_through
from ondatra_tui.engine.scheduler import Scheduler, SchedulerListener
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.results import ModelResult, Progress
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.query_pool import run_cancellable

T = TypeVar("T")


@dataclass(frozen=True)
class Trial:
    """The tables as a run would leave them if no check stopped it, and the results that its checks gave."""

    context: RunContext
    results: Mapping[str, ModelResult]
    listener: SchedulerListener
    judged: Mapping[str, Mapping[Check, MeasuredTable]] = field(default_factory=dict)
    """By model, the rows on which each check was measured, unless an earlier run had measured it."""

    def built(self, key: str) -> bool:
        """Whether the model's table is up to date. One that has an error, or is held or blocked, stays as stored."""
        return goes_through(self.context, self.results[key])

    def run(self, job: Callable[[Connection], T], what: str) -> T:
        """Run a job on the trial's connection. The listener hears of its progress, and may raise Cancelled."""
        return run_cancellable(self.context.session, job, lambda part: self.listener(Progress(what, 0, 1, part)))


@contextmanager
def trial_run(context: RunContext, keys: Iterable[str], listener: SchedulerListener) -> Iterator[Trial]:
    """Build these models and all upstream in one transaction, which is rolled back at the end."""
    context = replace(context, options=replace(context.options, dry_run=True, trial=True))
    scheduler = Scheduler(context.project.upstream(keys), {}, listener)
    with scheduler.uncommitted(context) as inside:
        yield Trial(inside, scheduler.outcomes, listener, scheduler.judged)
