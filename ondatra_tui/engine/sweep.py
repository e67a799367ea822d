"""Schedules a run's models: each after its parents, and independent ones in parallel."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter

from ondatra_tui.engine.crew import Crew, Job
from ondatra_tui.engine.options import Context
from ondatra_tui.engine.step import NotYet, Step
from ondatra_tui.errors import Cancelled
from ondatra_tui.project.model import Model
from ondatra_tui.results import Outcome, Progress, Status
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.survey import Faults, Restart

Listener = Callable[[Outcome | Progress], None]
_Settled = tuple[Outcome, bool]
"""With it, whether warnings are still waiting for other models."""


class Sweep:
    """Runs models in dependency order. `earlier` holds the results of upstream models that are not in this run."""

    def __init__(self, keys: Iterable[str], earlier: Mapping[str, Outcome], listener: Listener) -> None:
        self.keys = set(keys)
        self.earlier = earlier
        self.listener = listener
        self.outcomes: dict[str, Outcome] = {}
        self.retry_at: float | None = None
        """Set when models were left unsettled because a file is still being written."""
        self._unsettled = set(self.keys)
        self._faults: defaultdict[str, Faults] = defaultdict(Faults)
        self._spoilers: dict[str, Outcome] = {}
        self._stopping = False
        self._crew: Crew[_Settled] | None = None

    def outdate(self, keys: Iterable[str]) -> None:
        """Start no more models, and cancel these if they are running. Safe to call from any thread."""
        self._stopping = True
        if self._crew:
            self._crew.call_off(keys)

    def include(self, keys: Iterable[str]) -> None:
        """Adds models to the pass before it runs, unless their outcomes are known."""
        self.keys |= set(keys) - self.earlier.keys()
        self._unsettled = set(self.keys)

    def run(self, context: Context) -> None:
        if context.options.dry_run:
            self._rehearse(context)
        else:
            self._sweep(context, self.listener)

    def _rehearse(self, context: Context) -> None:
        """All in one transaction, so that each model sees the new tables upstream. An error in DuckDB ends that
        transaction, and the pass starts over, knowing what to leave out."""
        real = context.session
        while True:
            self.outcomes, self._unsettled = {}, set(self.keys)
            try:
                with real.rehearse() as session:
                    self._sweep(context._replace(session=session), self._progress_only)
                break
            except Restart:
                continue
        for key, outcome in self.outcomes.items():
            state = real.state(key) if outcome.rows is not None else None
            self.outcomes[key] = replace(outcome, rows=state.version.rows if state else None, incident=False)
            self.listener(self.outcomes[key])

    def _progress_only(self, event: Outcome | Progress) -> None:
        if isinstance(event, Progress):
            self.listener(event)

    def _sweep(self, context: Context, listener: Listener) -> None:
        follows = context.project.follows
        sorter = TopologicalSorter({key: self.keys.intersection(follows[key]) for key in follows if key in self.keys})
        sorter.prepare()
        ready: deque[str] = deque()
        unfinished: dict[str, Outcome] = {}
        with Crew[_Settled](context.session) as self._crew:
            crew = self._crew
            while True:
                ready.extend(sorter.get_ready())
                while ready and crew.has_room and not self._stopping:
                    key = ready.popleft()
                    crew.start(key, partial(self._settle, context, context.project.models[key], unfinished))
                if not crew.busy:
                    break
                if settled := self._next(crew, listener):
                    outcome, waiting = settled
                    (unfinished if waiting else self.outcomes)[outcome.key] = outcome
                    self._unsettled.discard(outcome.key)
                    sorter.done(outcome.key)
                    if not waiting:
                        listener(outcome)
            for key, outcome in unfinished.items():
                crew.start(key, self._finishing(context, outcome))
                while crew.busy:
                    if settled := self._next(crew, listener):
                        self.outcomes[key] = settled[0]
                        listener(settled[0])

    def _next(self, crew: Crew[_Settled], listener: Listener) -> _Settled | None:
        match crew.next():
            case None:
                running = tuple(crew.busy)
                listener(
                    Progress(
                        ", ".join(running),
                        len(self.keys) - len(self._unsettled),
                        len(self.keys),
                        crew.progress(),
                        running,
                    )
                )
            case _, NotYet(until=until):
                self.retry_at = min(until, self.retry_at or until)
            case _, Cancelled():
                pass
            case _, BaseException() as error:
                raise error
            case _, tuple() as settled:
                return settled
        return None

    def _settle(
        self, context: Context, model: Model, unfinished: Mapping[str, Outcome], cursor: Callable[[], Cursor]
    ) -> _Settled:
        step = Step(context, model, cursor, self._faults[model.key], self._unsettled)
        if model.problem and not model.problem.stray_key:
            return step.broken(model.problem.message, model.problem.line), False
        for key in context.project.needs[model.key]:
            upstream = self.outcomes.get(key) or unfinished.get(key) or self.earlier.get(key)
            if upstream and upstream.status is not Status.OK:
                return step.unjudged(Status.BLOCKED, _blocked_by(upstream)), False
        if model.key in self._spoilers:
            return self._spoilers[model.key], False
        outcome = step.settle()
        if context.session.rehearsal and outcome.status is not Status.OK and cursor().aborted:
            self._spoilers[model.key] = outcome
            raise Restart
        return outcome, bool(step.waiting and outcome.version)

    def _finishing(self, context: Context, outcome: Outcome) -> Job[_Settled]:
        model = context.project.models[outcome.key]
        return lambda cursor: (Step(context, model, cursor, self._faults[model.key], self.keys).finish(outcome), False)


def _blocked_by(upstream: Outcome) -> str:
    """Names the model at the root of the trouble, however far upstream."""
    if upstream.status is Status.BLOCKED:
        return upstream.message or ""
    trouble = {Status.FAILED: "failed", Status.ERROR: "has an error", Status.HELD: "is held"}[upstream.status]
    return f"blocked by {upstream.model}, which {trouble}"
