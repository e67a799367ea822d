"""Caches each model's history, loading it off the UI thread when a pane first asks for it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ondatra_tui.advice.replay import Recent, Record, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.history.incidents import Incident
from ondatra_tui.results import Profile, RunEntry, Status
from ondatra_tui.ui.state.background_cache import BackgroundCache, Cached
from ondatra_tui.ui.state.project_state import ProjectState
from ondatra_tui.workspace.actions.history import profiles, recent_points, recent_statuses, records, replays, run_log
from ondatra_tui.workspace.actions.incidents import incidents
from ondatra_tui.workspace.workspace import Workspace

RECENT_RUNS = 10
_PROFILED_PERIODS = 120
_SPARK_POINTS = 40
_BLINK_SECONDS = 0.012

Statuses = dict[str, list[tuple[Status, bool]]]


class Profiles(NamedTuple):
    """A model's profiles, of whole versions and of single periods."""

    versions: list[Profile]
    periods: list[Profile]


class IncidentLists(NamedTuple):
    """The project's incidents, newest first."""

    open: list[Incident]
    closed: list[Incident]


class HistoryCache:
    """What the panes read from the history. After a threshold changes, the old one's data stands in until a reload."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self._replays = BackgroundCache[dict[Rule, Replay]](arrived, first_wait=_BLINK_SECONDS)
        self._recent = BackgroundCache[dict[tuple[str, Rule], Recent]](arrived, max_size=256)
        self._logs = BackgroundCache[list[RunEntry]](arrived, first_wait=_BLINK_SECONDS)
        self.profiled = BackgroundCache[Profiles](arrived, max_size=8, first_wait=_BLINK_SECONDS)
        self.records = BackgroundCache[dict[tuple[str, Rule | str], Record]](arrived)
        self._statuses = BackgroundCache[Statuses](arrived)
        self._incidents = BackgroundCache[IncidentLists](arrived)
        self.by_model: list[BackgroundCache[Any]] = [self._replays, self._recent, self._logs, self.profiled]
        self.of_all: list[BackgroundCache[Any]] = [self.records, self._statuses, self._incidents]

    def replays(self, key: str, *, ahead: bool = False) -> Cached[dict[Rule, Replay]]:
        def read() -> dict[Rule, Replay]:
            checks = [(key, result.check) for result in self._state.entry(key).checks]
            pasts = replays(self._workspace, checks).values()
            return {past.rule: past for past in pasts if past.record}  # which evaluates it, off the UI thread

        return self._replays.get(key, read, ahead=ahead)

    def replay(self, key: str, check: Check) -> Replay | None:
        """A check's history, or None while it loads or if the check is invalid."""
        if (pasts := self.replays(key).value) is None or check.rule is None:
            return None
        if check.rule not in pasts:
            same = (past.points for rule, past in pasts.items() if rule.metric.key == check.key)
            pasts[check.rule] = Replay(check.rule, next(same, ()))
        return pasts[check.rule]

    def record(self, key: str, check: Check) -> Record | None:
        """A warning's record. All are read at once, which costs less than a connection and a repaint for each."""

        def read() -> dict[tuple[str, Rule | str], Record]:
            by_rule = records(self._workspace, self._warnings(*self._state.keys))
            return {(key, name): record for (key, rule), record in by_rule.items() for name in (rule, rule.metric.key)}

        known = self.records.get(None, read).value or {}
        return known.get((key, check.rule)) or known.get((key, check.rule.metric.key)) if check.rule else None

    def recent(self, key: str, check: Check) -> Recent | None:
        """A warning's latest points, for its sparkline."""
        known = self._recent.get(key, lambda: recent_points(self._workspace, self._warnings(key), _SPARK_POINTS))
        same = (one for one in (known.value or {}).values() if one.rule.metric.key == check.key)
        return max(same, key=lambda one: one.rule == check.rule, default=None)

    def log(self, key: str) -> Cached[list[RunEntry]]:
        return self._logs.get(key, partial(run_log, self._workspace, key))

    def profiles(self, key: str) -> Cached[Profiles]:
        read = partial(profiles, self._workspace, key, limit=_PROFILED_PERIODS)
        return self.profiled.get(key, lambda: Profiles(read(periods=False), read(periods=True)))

    def statuses(self) -> Statuses:
        return (
            self._statuses.get(None, lambda: recent_statuses(self._workspace, self._state.keys, RECENT_RUNS)).value
            or {}
        )

    def incidents(self) -> IncidentLists | None:
        """The incidents, or None while they load. Which are open depends on the project's verdicts."""

        def read() -> IncidentLists:
            lists = IncidentLists([], [])
            for incident in incidents(self._workspace):
                (lists.open if incident.is_open else lists.closed).append(incident)
            return lists

        return self._incidents.get(None, read).value if self._state.project else None

    def open_incidents(self) -> list[Incident]:
        return lists.open if (lists := self.incidents()) else []

    def _warnings(self, *keys: str) -> list[tuple[str, Rule]]:
        checks = ((key, result.check) for key in keys for result in self._state.entry(key).checks)
        return [(key, check.rule) for key, check in checks if check.rule and not check.blocking]
