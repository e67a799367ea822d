"""Profiles committed tables after their verdicts have been reported."""

from collections.abc import Callable, Iterable
from functools import partial

from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import InputError
from ondatra_tui.history.database import History, HistoryError
from ondatra_tui.history.profiles import record_profiles
from ondatra_tui.measure.profiles import profiles_of
from ondatra_tui.results import ModelResult, Profile, Progress
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.query_pool import QueryPool
from ondatra_tui.workspace.events import ErrorEvent, HistoryChanged, Listener

_FEW_WRITES = 8


class Profiler(QueryPool[tuple[Profile, ...]]):
    """A query pool that profiles a run's committed tables."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context.session)
        self.context = context
        self._fingerprints: dict[str, str] = {}

    def begin(self, outcomes: Iterable[ModelResult]) -> None:
        outcomes = list(outcomes)
        if not self._fingerprints and sum(outcome.written for outcome in outcomes) > _FEW_WRITES:
            # CHECKPOINT uses one core, so it runs beside the profiles. If it fails, it is tried again before DETACH.
            self._executor.submit(self.session.store.checkpoint, self.session.pool.main)
        for outcome in outcomes:
            key = outcome.model_key
            if outcome.version and key not in self._fingerprints and key in self.context.project.models:
                self._fingerprints[key] = outcome.version.fingerprint
                self.start(key, partial(_profile, self.context, outcome))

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


def _profile(context: RunContext, outcome: ModelResult, conn: Connection) -> tuple[Profile, ...]:
    model = context.project.models[outcome.model_key]
    assert outcome.version
    try:
        return profiles_of(context.committed_table(model, outcome.version, conn), outcome.version, outcome.checks)
    except InputError:
        return ()
