"""What the panes read from the history and the database. Each is loaded in the background when it is asked for."""

from collections.abc import Callable
from functools import partial
from weakref import WeakSet

from ondatra_tui.advice.drift import up_to_date
from ondatra_tui.advice.replay import Recent, Record, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.compare.export import RowPages
from ondatra_tui.hashing import digest
from ondatra_tui.history.incidents import Incident
from ondatra_tui.measure.offending import RepeatedKeys
from ondatra_tui.results import Profile, RowSet, RunEntry, Status
from ondatra_tui.ui.state.background_cache import BackgroundCache, Cached, DatabaseCache
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.workspace.actions.backtest import MemberSeries, measure_members
from ondatra_tui.workspace.actions.history import profiles, recent_points, recent_statuses, records, replays, run_log
from ondatra_tui.workspace.actions.incidents import incidents
from ondatra_tui.workspace.actions.rows import preview, read_offending_rows
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace

RECENT_RUNS = 10
_PROFILED_PERIODS = 120
_SPARK_POINTS = 40
_BLINK_SECONDS = 0.012

Statuses = dict[str, list[tuple[Status, bool]]]
Records = dict[tuple[str, Rule | str | None], Record]  # by a model's key, and a rule or the key of its metric
Offenders = tuple[RowPages, RepeatedKeys | None]


class Reads:
    """A cache for each kind of read. After a threshold changes, the old one's data stands in until a reload."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self._replays = BackgroundCache[dict[Rule, Replay]](arrived, first_wait=_BLINK_SECONDS)
        self._recent = BackgroundCache[dict[tuple[str, Rule], Recent]](arrived, max_size=256)
        self._logs = BackgroundCache[list[RunEntry]](arrived, first_wait=_BLINK_SECONDS)
        self.profiled = BackgroundCache[list[Profile]](arrived, max_size=8, first_wait=_BLINK_SECONDS)
        self._records = BackgroundCache[Records](arrived)
        self._statuses = BackgroundCache[Statuses](arrived)
        self._incidents = BackgroundCache[tuple[list[Incident], list[Incident]]](arrived)
        self._previews = DatabaseCache[RowSet](workspace, state, arrived, max_size=8)
        self._offending = DatabaseCache[Offenders](workspace, state, arrived, max_size=4)
        self._members = DatabaseCache[MemberSeries](workspace, state, arrived, max_size=4)
        self.files = WeakSet[RowPages]()  # the rows that are in scratch files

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

    def records(self) -> Cached[Records]:
        """Every warning's record. Reading all at once costs less than a connection and a repaint for each."""

        def read() -> Records:
            by_rule = records(self._workspace, self._warnings(*self._state.keys))
            return {(key, name): record for (key, rule), record in by_rule.items() for name in (rule, rule.metric.key)}

        return self._records.get(None, read)

    def recent(self, key: str, check: Check) -> Recent | None:
        """A warning's latest points, for its sparkline."""
        known = self._recent.get(key, lambda: recent_points(self._workspace, self._warnings(key), _SPARK_POINTS))
        same = (one for one in (known.value or {}).values() if one.rule.metric.key == check.key)
        return max(same, key=lambda one: one.rule == check.rule, default=None)

    def log(self, key: str) -> Cached[list[RunEntry]]:
        return self._logs.get(key, partial(run_log, self._workspace, key))

    def profiles(self, key: str) -> Cached[list[Profile]]:
        """A model's profiles: of single periods if those are up to date, and otherwise of whole versions."""

        def read() -> list[Profile]:
            stored = partial(profiles, self._workspace, key, limit=_PROFILED_PERIODS)
            periods = stored(periods=True)
            return periods if up_to_date(periods, self._state.results.get(key)) else stored(periods=False)

        return self.profiled.get(key, read)

    def statuses(self) -> Statuses:
        cached = self._statuses.get(None, lambda: recent_statuses(self._workspace, self._state.keys, RECENT_RUNS))
        return cached.value or {}

    def incidents(self) -> tuple[list[Incident], list[Incident]] | None:
        """The open incidents and the closed ones, or None while they load. That depends on the project's verdicts."""

        def read() -> tuple[list[Incident], list[Incident]]:
            found = incidents(self._workspace)
            return [one for one in found if one.is_open], [one for one in found if not one.is_open]

        return self._incidents.get(None, read).value if self._state.project else None

    def open_incidents(self) -> list[Incident]:
        return lists[0] if (lists := self.incidents()) else []

    def preview(self, entry: ModelRow) -> Cached[RowSet]:
        return self._previews.request(entry.key, partial(preview, model=entry.model)) if entry.model else Cached()

    def offenders(self, entry: ModelRow, result: CheckResult) -> Cached[Offenders]:
        if not ((model := entry.model) and (check := model.declared(result.check))):
            return Cached()

        def read(task: Task) -> Offenders:
            pages, repeats = read_offending_rows(task, model, check, RowPages)
            self.files.add(pages)
            return pages, repeats

        results = (self._state.results.get(key) for key in (entry.key, *model.reads_of(check).tables))
        versions = ((one.version, one.quarantined) for one in results if one and one.version)
        judged = check.text, check.key, str(result.message), str(result.value)
        return self._offending.request(digest(entry.key, model.logic_hash, *judged, *versions), read)

    def groups(self, entry: ModelRow, check: Check) -> Cached[MemberSeries]:
        if not (entry.model and (result := entry.result) and check.rule):
            return Cached()
        # A result that was read from the history has no fingerprint, but each recorded run has its own duration.
        table = result.version.fingerprint if result.version else (result.rows, result.seconds)
        key = digest(entry.key, check.rule.metric.identity, result.status, table)
        return self._members.request(key, partial(measure_members, model=entry.model, check=check))

    def _warnings(self, *keys: str) -> list[tuple[str, Rule]]:
        checks = ((key, result.check) for key in keys for result in self._state.entry(key).checks)
        return [(key, check.rule) for key, check in checks if check.rule and not check.blocking]
