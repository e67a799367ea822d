"""Schedules a run's models: each after its parents, and independent ones in parallel. A trial is such a run too."""

from collections import ChainMap, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter
from typing import TypeVar

from ondatra_tui.checks.check import Check
from ondatra_tui.engine.inputs import InputStillChanging
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.pipeline import Pipeline
from ondatra_tui.engine.results import as_uncommitted, goes_through, not_run_result
from ondatra_tui.errors import Cancelled
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.query_pool import QueryPool, run_cancellable

SchedulerListener = Callable[[ModelResult | Progress], None]


class Scheduler:
    """Runs models in dependency order. `earlier` holds the results of upstream models that are not in this run."""

    def __init__(self, keys: Iterable[str], earlier: Mapping[str, ModelResult], listener: SchedulerListener) -> None:
        self.keys = set(keys)
        self.earlier = earlier
        self.listener = listener
        self.outcomes: dict[str, ModelResult] = {}
        self.judged: dict[str, Mapping[Check, MeasuredTable]] = {}
        """In a trial, the rows on which each model's checks were measured."""
        self.retry_at: float | None = None
        """Set when models were left unsettled because a file is still being written."""
        self._unsettled: set[str] = set()
        self._failures = defaultdict[tuple[str, bool], KnownFailures](KnownFailures)
        self._aborted_dry_run_models: dict[str, ModelResult] = {}
        self._waiting: dict[str, list[Check]] = {}
        """By model, the warnings to judge again at the end, because they name a model which had yet to run."""
        self._stopping = False
        self._pool: QueryPool[ModelResult] | None = None

    def cancel_models(self, keys: Iterable[str]) -> None:
        """Start no more models, and cancel these if they are running. Safe to call from any thread."""
        self._stopping = True
        if self._pool:
            self._pool.cancel(keys)

    def run(self, context: RunContext) -> None:
        if not context.options.dry_run:
            self.run_models(context, self.listener)
            return
        with self.uncommitted(context):
            pass
        for key, outcome in self.outcomes.items():
            self.outcomes[key] = as_uncommitted(context, outcome)
            self.listener(self.outcomes[key])

    @contextmanager
    def uncommitted(self, context: RunContext) -> Iterator[RunContext]:
        """Run all models in one transaction, and yield a context that sees their tables until it is rolled back.

        If an error aborts the transaction, the run starts over without the model or check that caused the error.
        """
        while True:
            with context.session.start_dry_run() as session:
                inside = replace(context, session=session)
                try:
                    self.run_models(inside, lambda _: None)
                except RetryTransaction:
                    continue
                yield inside
                return

    def run_models(self, context: RunContext, report: Callable[[ModelResult], None]) -> None:
        """Run each model once. In a dry run's session, RetryTransaction means that the caller has to start over."""
        self.outcomes, self.judged, self._unsettled, self._waiting = {}, {}, set(self.keys), {}
        run_after = context.project.run_after
        sorter = TopologicalSorter({key: self.keys & {*run_after[key]} for key in run_after if key in self.keys})
        sorter.prepare()
        ready: deque[str] = deque()
        unfinished: dict[str, ModelResult] = {}
        known = ChainMap(self.outcomes, unfinished, dict(self.earlier))
        with QueryPool[ModelResult](context.session) as pool:
            self._pool = pool
            while True:
                ready.extend(sorter.get_ready())
                if ready and len(pool.busy) < pool.size and not self._stopping:
                    model = context.project.models[ready.popleft()]
                    outcome = not_run_result(context, model, known) or self._aborted_dry_run_models.get(model.key)
                    if not outcome:
                        pool.start(model.key, partial(self._run_model, context, model, None))
                elif pool.busy:
                    outcome = self._next(pool)
                else:
                    break
                if outcome:
                    self._unsettled.discard(key := outcome.model_key)
                    sorter.done(key)
                    if key in self._waiting:
                        unfinished[key] = outcome
                    else:
                        self.outcomes[key] = outcome
                        report(outcome)
            for key, outcome in unfinished.items():
                pool.start(key, partial(self._run_model, context, context.project.models[key], outcome))
                while pool.busy:
                    if finished := self._next(pool):
                        self.outcomes[key] = finished
                        report(finished)

    def _next(self, pool: QueryPool[ModelResult]) -> ModelResult | None:
        """Return the next result, or None if a tick passes first or the model is left for a later run."""
        if (job := pool.next()) is None:
            running, done = tuple(pool.busy), len(self.keys) - len(self._unsettled)
            self.listener(Progress(", ".join(running), done, len(self.keys), pool.progress(), running))
            return None
        try:
            return job.result()
        except InputStillChanging as changing:
            self.retry_at = min(changing.until, self.retry_at or changing.until)
        except Cancelled:
            pass
        return None

    def _run_model(
        self, context: RunContext, model: Model, unfinished: ModelResult | None, conn: Connection
    ) -> ModelResult:
        """Run a model, or only the waiting warnings of its `unfinished` result."""
        pipeline = Pipeline(context, model, conn, self._failures[model.key, bool(unfinished)])
        if unfinished:
            return pipeline.recheck(unfinished, self._waiting[model.key])
        waiting = [
            check
            for check in (model.checks if model.check_reads else ())
            if not check.blocking and self._unsettled.intersection(model.reads_of(check).tables) - {model.key}
        ]
        outcome = pipeline.run()
        if context.session.dry_run and not goes_through(context, outcome) and conn.aborted:
            self._aborted_dry_run_models[model.key] = outcome
            raise RetryTransaction
        if context.options.trial and pipeline.auditor:
            self.judged[model.key] = pipeline.auditor.judged
        if waiting and outcome.status is Status.OK:
            self._waiting[model.key] = waiting
        return outcome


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
