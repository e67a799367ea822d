"""Caches each model's history, loading it off the UI thread when a pane first asks for it."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from ondatra_tui.advice.record import Record
from ondatra_tui.advice.replay import Recent, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.errors import UserError
from ondatra_tui.history.incidents import Incident
from ondatra_tui.presentation.charts.history import series_of
from ondatra_tui.presentation.charts.series import Series
from ondatra_tui.results import Profile, Status
from ondatra_tui.ui.state.background_cache import BackgroundCache
from ondatra_tui.ui.state.changes import ChangesCache
from ondatra_tui.ui.state.project_state import ProjectState
from ondatra_tui.ui.state.tables import Tables
from ondatra_tui.workspace.actions.history import profiles, recent_points, recent_statuses, records, replays, run_log
from ondatra_tui.workspace.actions.incidents import incidents
from ondatra_tui.workspace.workspace import Workspace

RECENT_RUNS = 10
_PROFILED_PERIODS = 120
_SPARK_POINTS = 40
_BLINK_SECONDS = 0.012
_ALL = "*"

V = TypeVar("V")
Statuses = dict[str, list[tuple[Status, bool]]]


class CheckHistory:
    """A check's history, with its chart data computed once."""

    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self.record = replay.record

    @cached_property
    def series(self) -> Series:
        return series_of(self.replay)


class Profiles(NamedTuple):
    """A model's profiles, of whole versions and of single periods."""

    versions: list[Profile]
    periods: list[Profile]


class IncidentLists(NamedTuple):
    """The project's incidents, newest first."""

    open: list[Incident]
    closed: list[Incident]


def _of_check(by_rule: dict[Rule, V] | UserError | None, check: Check) -> V | None:
    """After a threshold changes, what was read for the old one is used until it is reloaded."""
    if check.rule is None or not isinstance(by_rule, dict):
        return None
    return by_rule.get(check.rule) or next((one for rule, one in by_rule.items() if rule.metric.key == check.key), None)


class HistoryCache:
    """The caches of histories, profiles, run logs and previews that the panes read."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self.project_state = workspace, state
        self.histories = BackgroundCache(self._read_histories, arrived, first_wait=_BLINK_SECONDS)
        self.summaries = BackgroundCache(self._read_summaries, arrived)
        self._incidents = BackgroundCache(self._read_incidents, arrived)
        self._recent = BackgroundCache(self._read_recent, arrived, max_size=256)
        self.logs = BackgroundCache(partial(run_log, workspace), arrived, first_wait=_BLINK_SECONDS)
        self.profiles = BackgroundCache(self._read_profiles, arrived, max_size=8, first_wait=_BLINK_SECONDS)
        self._statuses = BackgroundCache(lambda _: recent_statuses(workspace, state.keys, RECENT_RUNS), arrived)
        self.changes = ChangesCache(workspace, state, arrived)
        self.tables = Tables(workspace, state, arrived)
        self._by_model = self.histories, self._recent, self.logs, self.profiles, self.tables.previews
        self._of_all = self.summaries, self._statuses, self._incidents
        self.caches: tuple[BackgroundCache[Any], ...] = (
            *self._by_model, *self._of_all, *self.changes.caches, self.tables.offending, self.tables.members,
        )  # fmt: skip

    def history(self, key: str, check: Check) -> CheckHistory | UserError | None:
        """Return a check's history, or None while it loads or if the check is invalid."""
        pasts = self.histories.get(key)
        if check.rule is None or not isinstance(pasts, dict):
            return pasts if isinstance(pasts, UserError) else None
        if check.rule not in pasts:  # a new threshold, on the same history
            same = (past.replay.points for rule, past in pasts.items() if rule.metric.key == check.key)
            pasts[check.rule] = CheckHistory(Replay(check.rule, next(same, ())))
        return pasts[check.rule]

    def summary(self, key: str, check: Check) -> Record | None:
        by_model = self.summaries.get(_ALL)
        return _of_check(by_model.get(key), check) if isinstance(by_model, dict) else None

    def recent(self, key: str, check: Check) -> Recent | None:
        """Return a warning's latest points, for its sparkline."""
        return _of_check(self._recent.get(key), check)

    def incidents(self) -> IncidentLists | None:
        """Return the incidents, or None while they load. Which are open depends on the project's verdicts."""
        lists = self._incidents.get(_ALL) if self.project_state.project else None
        return lists if isinstance(lists, IncidentLists) else None

    def statuses(self) -> Statuses:
        statuses = self._statuses.get(_ALL)
        return statuses if isinstance(statuses, dict) else {}

    def expire(self, keys: Iterable[str] | None = None) -> None:
        """Have what a run of these models may have changed read again. The costly caches know when to do that."""
        for by_model in self._by_model:
            by_model.expire(keys)
        for of_all in self._of_all:
            of_all.expire()
        if keys is None:
            self.tables.offending.expire()

    def close(self) -> None:
        self.changes.outdate()
        for cache in self.caches:
            cache.close()
        self.tables.remove_files()

    def _read_histories(self, key: str) -> dict[Rule, CheckHistory]:
        checks = [(key, result.check) for result in self.project_state.entry(key).checks]
        pasts = replays(self._workspace, self.project_state.project, checks)
        return {replay.rule: CheckHistory(replay) for replay in pasts.values()}

    def _warnings(self, key: str) -> list[tuple[str, Rule]]:
        checks = (result.check for result in self.project_state.entry(key).checks)
        return [(key, check.rule) for check in checks if check.rule and not check.blocking]

    def _read_summaries(self, _: str) -> dict[str, dict[Rule, Record]]:
        """Read every model's at once, which costs less than a connection and a repaint for each."""
        warnings = [warning for key in self.project_state.keys for warning in self._warnings(key)]
        by_model: dict[str, dict[Rule, Record]] = {}
        for (key, rule), record in records(self._workspace, self.project_state.project, warnings).items():
            by_model.setdefault(key, {})[rule] = record
        return by_model

    def _read_incidents(self, _: str) -> IncidentLists:
        lists = IncidentLists([], [])
        for incident in incidents(self._workspace, self.project_state.project):
            (lists.open if incident.is_open else lists.closed).append(incident)
        return lists

    def _read_recent(self, key: str) -> dict[Rule, Recent]:
        recent = recent_points(self._workspace, self._warnings(key), _SPARK_POINTS)
        return {one.rule: one for one in recent.values()}

    def _read_profiles(self, key: str) -> Profiles:
        read = partial(profiles, self._workspace, key, limit=_PROFILED_PERIODS)
        return Profiles(read(periods=False), read(periods=True))
