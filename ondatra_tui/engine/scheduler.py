"""Schedules a run's models: each after its parents, and independent ones in parallel."""

from collections import ChainMap, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ondatra_tui.engine.inputs import InputStillChanging
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.results import not_run_result
from ondatra_tui.engine.unchanged import run_order, unchanged_result
from ondatra_tui.errors import Cancelled
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.errors import RetryTransaction
from ondatra_tui.warehouse.measure.isolation import KnownFailures

if TYPE_CHECKING:  # a run with nothing to do must not pay for these imports
    from ondatra_tui.engine.model_runner import ModelRunner
    from ondatra_tui.engine.pool import QueryPool

SchedulerListener = Callable[[ModelResult | Progress], None]


class Scheduler:
    """Runs models in dependency order. `earlier` holds the results of upstream models that are not in this run."""

    def __init__(self, keys: Iterable[str], earlier: Mapping[str, ModelResult], listener: SchedulerListener) -> None:
        self.keys = set(keys)
        self.earlier = earlier
        self.listener = listener
        self.outcomes: dict[str, ModelResult] = {}
        self.retry_at: float | None = None
        """Set when models were left unsettled because a file is still being written."""
        self._unsettled: set[str] = set()
        self._failures: defaultdict[str, KnownFailures] = defaultdict(KnownFailures)
        self._aborted_dry_run_models: dict[str, ModelResult] = {}
        self._deferred: set[str] = set()
        """The models with a warning that reads a model which had yet to run."""
        self._stopping = False
        self._pool: QueryPool[ModelResult] | None = None

    def cancel_models(self, keys: Iterable[str]) -> None:
        """Start no more models, and cancel these if they are running. Safe to call from any thread."""
        self._stopping = True
        if self._pool:
            self._pool.cancel(keys)

    def include(self, keys: Iterable[str]) -> None:
        """Add models before the run starts, unless their results are known."""
        self.keys |= set(keys) - self.earlier.keys()

    def run(self, context: RunContext) -> None:
        if context.options.dry_run:
            self._dry_run(context)
        else:
            self._run_models(context, self.listener)

    def _dry_run(self, context: RunContext) -> None:
        """Run all models in one transaction, so that each sees the new tables upstream. If an error aborts it,
        start over without the model or check that caused the error."""
        real = context.session
        while True:
            try:
                with real.start_dry_run() as session:
                    self._run_models(replace(context, session=session, contents=session.contents), self._progress_only)
                break
            except RetryTransaction:
                continue
        for key, outcome in self.outcomes.items():
            state = real.contents.state(key) if outcome.rows is not None else None
            self.outcomes[key] = replace(outcome, rows=state.version.rows if state else None, incident=False)
            self.listener(self.outcomes[key])

    def _progress_only(self, event: ModelResult | Progress) -> None:
        if isinstance(event, Progress):
            self.listener(event)

    def _run_models(self, context: RunContext, listener: SchedulerListener) -> None:
        from ondatra_tui.engine.pool import QueryPool

        self.outcomes, self._unsettled, self._deferred = {}, set(self.keys), set()
        sorter = run_order(context.project.run_after, self.keys)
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
                    if not (outcome := self._result_without_query(context, model, known)):
                        pool.start(model.key, partial(self._run_model, context, model))
                elif pool.busy:
                    outcome = self._next(pool, listener)
                else:
                    break
                if outcome:
                    self._unsettled.discard(key := outcome.model_key)
                    sorter.done(key)
                    if key in self._deferred:
                        unfinished[key] = outcome
                    else:
                        self.outcomes[key] = outcome
                        listener(outcome)
            for key, outcome in unfinished.items():
                pool.start(key, partial(self._run_deferred_warnings, context, outcome))
                while pool.busy:
                    if finished := self._next(pool, listener):
                        self.outcomes[key] = finished
                        listener(finished)

    def _next(self, pool: "QueryPool[ModelResult]", listener: SchedulerListener) -> ModelResult | None:
        """Return the next result, or None if a tick passes first or the model is left for a later run."""
        if (job := pool.next()) is None:
            running, done = tuple(pool.busy), len(self.keys) - len(self._unsettled)
            listener(Progress(", ".join(running), done, len(self.keys), pool.progress(), running))
            return None
        try:
            return job.result()
        except InputStillChanging as changing:
            self.retry_at = min(changing.until, self.retry_at or changing.until)
        except Cancelled:
            pass
        return None

    def _result_without_query(
        self, context: RunContext, model: Model, known: Mapping[str, ModelResult]
    ) -> ModelResult | None:
        outcome = not_run_result(context, model, known) or self._aborted_dry_run_models.get(model.key)
        # A check that reads other models may have to wait for them.
        return outcome or (None if model.check_reads else unchanged_result(context, model))

    def _run_model(self, context: RunContext, model: Model, conn: Connection) -> ModelResult:
        runner = self._runner(context, model, conn, self._unsettled)
        outcome = runner.run()
        if context.session.dry_run and outcome.status is not Status.OK and conn.aborted:
            self._aborted_dry_run_models[model.key] = outcome
            raise RetryTransaction
        if runner.checker.waiting and outcome.version:
            self._deferred.add(model.key)
        return outcome

    def _run_deferred_warnings(self, context: RunContext, outcome: ModelResult, conn: Connection) -> ModelResult:
        model = context.project.models[outcome.model_key]
        return self._runner(context, model, conn, self.keys).run_deferred_warnings(outcome)

    def _runner(self, context: RunContext, model: Model, conn: Connection, unsettled: set[str]) -> "ModelRunner":
        from ondatra_tui.engine.model_runner import ModelRunner

        return ModelRunner(context, model, conn, self._failures[model.key], unsettled)
