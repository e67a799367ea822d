"""Profiles committed tables after their verdicts have been reported."""

from collections.abc import Callable, Iterable
from functools import partial

from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.pool import QueryPool
from ondatra_tui.engine.profiling import profile_committed
from ondatra_tui.history.database import History, HistoryError
from ondatra_tui.history.profiles import record_profiles
from ondatra_tui.results import ModelResult, Profile, Progress
from ondatra_tui.workspace.events import ErrorEvent, HistoryChanged, Listener


class Profiling(QueryPool[tuple[Profile, ...]]):
    """A query pool that profiles a run's committed tables."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context.session)
        self.context = context
        self._contents: dict[str, str] = {}

    def begin(self, outcomes: Iterable[ModelResult]) -> None:
        for outcome in outcomes:
            if (
                outcome.version
                and outcome.model_key not in self._contents
                and outcome.model_key in self.context.project.models
            ):
                self._contents[outcome.model_key] = outcome.version.fingerprint
                self.start(outcome.model_key, partial(profile_committed, self.context, outcome))

    def record(self, history: History, listener: Listener, outdated: Callable[[], bool]) -> None:
        """Record the profiles. If the run becomes outdated, unfinished ones are left to the next run."""
        taken: dict[str, tuple[Profile, ...]] = {}
        while self.busy and not outdated():
            match self.next():
                case None:
                    listener(Progress("profiling", len(taken), len(self._contents), self.progress()))
                case _, BaseException() as error:
                    raise error
                case key, tuple() as profiles:
                    taken[key] = profiles
        if not any(taken.values()):
            return
        try:
            with history.writing() as db:
                for key, profiles in taken.items():
                    record_profiles(db, key, self._contents[key], profiles)
        except HistoryError as last_error:
            listener(ErrorEvent(str(last_error)))
        listener(HistoryChanged())
