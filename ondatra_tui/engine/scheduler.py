"""Schedules a run's models: each after its parents, and independent ones in parallel."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter

from ondatra_tui.engine.model_runner import InputStillChanging, ModelRunner
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.pool import PoolJob, QueryPool
from ondatra_tui.errors import Cancelled
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.errors import RetryTransaction
from ondatra_tui.warehouse.measure.isolation import KnownFailures

SchedulerListener = Callable[[ModelResult | Progress], None]
_Settled = tuple[ModelResult, bool]
"""With it, whether warnings are still waiting for other models."""


class Scheduler:
    """Runs models in dependency order. `earlier` holds the results of upstream models that are not in this run."""

    def __init__(self, keys: Iterable[str], earlier: Mapping[str, ModelResult], listener: SchedulerListener) -> None:
        self.keys = set(keys)
        self.earlier = earlier
        self.listener = listener
        self.outcomes: dict[str, ModelResult] = {}
        self.retry_at: float | None = None
        """Set when models were left unsettled because a file is still being written."""
        self._unsettled = set(self.keys)
        self._failures: defaultdict[str, KnownFailures] = defaultdict(KnownFailures)
        self._aborted_dry_run_models: dict[str, ModelResult] = {}
        self._stopping = False
        self._pool: QueryPool[_Settled] | None = None

    def cancel_models(self, keys: Iterable[str]) -> None:
        """Start no more models, and cancel these if they are running. Safe to call from any thread."""
        self._stopping = True
        if self._pool:
            self._pool.cancel(keys)

    def include(self, keys: Iterable[str]) -> None:
        """Adds models to the pass before it runs, unless their outcomes are known."""
        self.keys |= set(keys) - self.earlier.keys()
        self._unsettled = set(self.keys)

    def run(self, context: RunContext) -> None:
        if context.options.dry_run:
            self._dry_run(context)
        else:
            self._run_models(context, self.listener)

    def _dry_run(self, context: RunContext) -> None:
        """All in one transaction, so that each model sees the new tables upstream. An error in DuckDB ends that
        transaction, and the pass starts over, knowing what to leave out."""
        real = context.session
        while True:
            self.outcomes, self._unsettled = {}, set(self.keys)
            try:
                with real.start_dry_run() as session:
                    self._run_models(context._replace(session=session), self._progress_only)
                break
            except RetryTransaction:
                continue
        for key, outcome in self.outcomes.items():
            state = real.state(key) if outcome.rows is not None else None
            self.outcomes[key] = replace(outcome, rows=state.version.rows if state else None, incident=False)
            self.listener(self.outcomes[key])

    def _progress_only(self, event: ModelResult | Progress) -> None:
        if isinstance(event, Progress):
            self.listener(event)

    def _run_models(self, context: RunContext, listener: SchedulerListener) -> None:
        follows = context.project.run_after
        sorter = TopologicalSorter({key: self.keys.intersection(follows[key]) for key in follows if key in self.keys})
        sorter.prepare()
        ready: deque[str] = deque()
        unfinished: dict[str, ModelResult] = {}
        with QueryPool[_Settled](context.session) as self._pool:
            pool = self._pool
            while True:
                ready.extend(sorter.get_ready())
                while ready and pool.has_room and not self._stopping:
                    key = ready.popleft()
                    pool.start(key, partial(self._settle, context, context.project.models[key], unfinished))
                if not pool.busy:
                    break
                if settled := self._next(pool, listener):
                    outcome, waiting = settled
                    (unfinished if waiting else self.outcomes)[outcome.model_key] = outcome
                    self._unsettled.discard(outcome.model_key)
                    sorter.done(outcome.model_key)
                    if not waiting:
                        listener(outcome)
            for key, outcome in unfinished.items():
                pool.start(key, self._finishing(context, outcome))
                while pool.busy:
                    if settled := self._next(pool, listener):
                        self.outcomes[key] = settled[0]
                        listener(settled[0])

    def _next(self, pool: QueryPool[_Settled], listener: SchedulerListener) -> _Settled | None:
        match pool.next():
            case None:
                running = tuple(pool.busy)
                listener(
                    Progress(
                        ", ".join(running),
                        len(self.keys) - len(self._unsettled),
                        len(self.keys),
                        pool.progress(),
                        running,
                    )
                )
            case _, InputStillChanging(until=until):
                self.retry_at = min(until, self.retry_at or until)
            case _, Cancelled():
                pass
            case _, BaseException() as error:
                raise error
            case _, tuple() as settled:
                return settled
        return None

    def _settle(
        self, context: RunContext, model: Model, unfinished: Mapping[str, ModelResult], conn: Callable[[], Connection]
    ) -> _Settled:
        step = ModelRunner(context, model, conn, self._failures[model.key], self._unsettled)
        if model.problem and not model.problem.unused_key_only:
            return step.broken(model.problem.message, model.problem.line), False
        for key in context.project.parents[model.key]:
            upstream = self.outcomes.get(key) or unfinished.get(key) or self.earlier.get(key)
            if upstream and upstream.status is not Status.OK:
                return step.unchecked_result(Status.BLOCKED, _blocked_by(upstream)), False
        if model.key in self._aborted_dry_run_models:
            return self._aborted_dry_run_models[model.key], False
        outcome = step.run()
        if context.session.dry_run and outcome.status is not Status.OK and conn().aborted:
            self._aborted_dry_run_models[model.key] = outcome
            raise RetryTransaction
        return outcome, bool(step.waiting and outcome.version)

    def _finishing(self, context: RunContext, outcome: ModelResult) -> PoolJob[_Settled]:
        model = context.project.models[outcome.model_key]
        return lambda conn: (
            ModelRunner(context, model, conn, self._failures[model.key], self.keys).run_deferred_warnings(outcome),
            False,
        )


def _blocked_by(upstream: ModelResult) -> str:
    """Names the model at the root of the trouble, however far upstream."""
    if upstream.status is Status.BLOCKED:
        return upstream.message or ""
    trouble = {Status.FAILED: "failed", Status.ERROR: "has an error", Status.HELD: "is held"}[upstream.status]
    return f"blocked by {upstream.model_name}, which {trouble}"
