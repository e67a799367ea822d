"""Profiles committed tables after their verdicts have been reported."""

from collections.abc import Callable, Iterable
from functools import partial

from ondatra_tui.engine.crew import Crew
from ondatra_tui.engine.options import Context
from ondatra_tui.engine.profiling import profile_committed
from ondatra_tui.history.database import History, HistoryTrouble
from ondatra_tui.history.profiles import record_profiles
from ondatra_tui.results import Outcome, Profile, Progress
from ondatra_tui.workspace.events import HistoryChanged, Listener, Trouble


class Profiling(Crew[tuple[Profile, ...]]):
    """A query pool that profiles a run's committed tables."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.session)
        self.context = context
        self._contents: dict[str, str] = {}

    def begin(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.version and outcome.key not in self._contents and outcome.key in self.context.project.models:
                self._contents[outcome.key] = outcome.version.content
                self.start(outcome.key, partial(profile_committed, self.context, outcome))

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
        except HistoryTrouble as trouble:
            listener(Trouble(str(trouble)))
        listener(HistoryChanged())
