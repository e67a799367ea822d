"""Reads the offending rows and the groups of the selected check in the background, and gives way to any run."""

from collections.abc import Callable, Container
from dataclasses import replace
from datetime import datetime
from threading import Lock
from typing import Generic, TypeVar
from weakref import WeakSet

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.ranking import severity
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.compare.pages import RowPages
from ondatra_tui.compare.repeats import RepeatedKeys
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled, InputError, RefusedError, UserError
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import HistoryPoint, Status
from ondatra_tui.ui.state.background_cache import BackgroundCache
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.workspace.actions.groups import Member, MemberSeries, by_member, measure_members
from ondatra_tui.workspace.actions.rows import read_offending_rows
from ondatra_tui.workspace.events import Event, Listener
from ondatra_tui.workspace.workspace import Workspace

V = TypeVar("V")
_KEPT_CHECKS = 4
Offenders = tuple[RowPages, RepeatedKeys | None]


class CheckCache(Generic[V]):
    """Keeps a value for each of the last few checks that were looked at, or the reason why it cannot be had."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self._wanted: tuple[str, Project, Model, Check] | None = None
        self.cache = BackgroundCache[V | str](self._read, arrived, max_size=_KEPT_CHECKS)

    def close(self) -> None:
        self._wanted = None

    def _request(self, key: str, model: Model, check: Check) -> V | UserError | str | None:
        """Return the value, or None while it loads. `key` has to change whenever the value may have."""
        assert self._state.project
        self._wanted = key, self._state.project, model, check  # by the time of the load, the model may be deleted
        return self.cache.get(key)

    def _load(self, project: Project, model: Model, check: Check, listener: Listener) -> V:
        raise NotImplementedError

    def _read(self, key: str) -> V | str:
        def still_wanted() -> tuple[Project, Model, Check]:
            if not (wanted := self._wanted) or wanted[0] != key or self._state.pending:
                raise Cancelled
            return wanted[1:]

        def give_way(_: Event) -> None:
            still_wanted()

        try:
            return self._load(*still_wanted(), give_way)
        except (InputError, RefusedError) as error:  # unlike a busy database, these are not worth another try
            return str(error)


def trial_options(state: ProjectState) -> RunOptions:
    """The options with which a trial repeats the watcher's last attempts, and reruns nothing else."""
    stopped = frozenset(key for key, result in state.results.items() if result.status is not Status.OK)
    return RunOptions(protect_rows=True, volatile=stopped)


class OffenderCache(CheckCache[Offenders]):
    """Keeps the offending rows of the last few checks that were looked at."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        super().__init__(workspace, state, arrived)
        self._pages = WeakSet[RowPages]()
        self._closed = False
        self._lock = Lock()  # a load may finish while the dashboard closes

    def get(self, entry: ModelRow, result: CheckResult) -> Offenders | UserError | str | None:
        """Return the rows, the reason why they cannot be had, or None while they load."""
        if not entry.model or not (check := entry.model.declared(result.check)):
            return None
        results = (self._state.results.get(key) for key in (entry.key, *entry.model.reads_of(check).tables))
        versions = ((read.version, read.quarantined) for read in results if read and read.version)
        judged = check.text, check.key, str(result.message), str(result.value)
        key = digest(entry.key, entry.model.logic_hash, *judged, *versions)
        return self._request(key, entry.model, check)

    def close(self) -> None:
        super().close()
        with self._lock:
            self._closed = True
            for pages in self._pages:
                pages.close()

    def _load(self, project: Project, model: Model, check: Check, listener: Listener) -> Offenders:
        options = trial_options(self._state)
        pages, repeats = read_offending_rows(self._workspace, project, model, check, RowPages, listener, options, 0)
        with self._lock:
            if self._closed:
                pages.close()
                raise Cancelled
            self._pages.add(pages)
        return pages, repeats


class RankedGroups:
    """A check's groups, worst first. The last run's values replace the table's, as they may be of rejected rows."""

    def __init__(self, result: CheckResult, committed: MemberSeries, *, rolled_back: bool) -> None:
        assert result.check.rule
        self.rule, self._committed, self._rolled_back = result.check.rule, committed, rolled_back
        self._judged = by_member([*result.measurements, *result.failures])
        self.failing = {member: failures[0] for member, failures in by_member(result.failures).items()}
        latest = {member: series[-1] for member, series in (committed | by_member(result.measurements)).items()}
        self.shown: dict[Member, Measurement] = latest | self.failing
        """Each group's first failure, or else its latest measurement."""
        self._newest = max((one.window for one in self.shown.values() if one.window), default=None)
        self.members = sorted(self.shown, key=self._rank, reverse=True)

    def is_gone(self, member: Member) -> bool:
        """Whether only earlier windows hold the group."""
        return member not in self.failing and self.shown[member].window != self._newest

    def passes(self, member: Member) -> bool:
        return not self.is_gone(member) and evaluate_one(self.rule, self.shown[member]) is Verdict.PASS

    def replay(self, member: Member, incidents: Container[datetime]) -> Replay:
        """One group's past, as if the check were about it alone."""
        committed = {one.window: one for one in self._committed.get(member, ())}
        judged = {one.window: one for one in self._judged.get(member, ())}
        points = []
        for window, one in (committed | judged).items():
            rejected = self._rolled_back and (window not in committed or committed[window].value != one.value)
            if window:
                alone = one._replace(group=(), column=None)
                points.append(HistoryPoint(window.date, alone, rolled_back=rejected, incident=window.date in incidents))
        metric = replace(self.rule.metric, by=(), selects_columns=False)
        return Replay(replace(self.rule, metric=metric), sorted(points, key=lambda point: point.at))

    def _rank(self, member: Member) -> tuple[bool, bool, float]:
        return member in self.failing, not self.is_gone(member), severity(self.rule, self.shown[member])


class GroupCache(CheckCache[MemberSeries]):
    """Keeps the groups' series of the last few checks that were looked at. Measuring gives way to any run."""

    def get(self, entry: ModelRow, check: Check) -> MemberSeries | UserError | str | None:
        """Return each group's series, the reason why they cannot be had, or None while they load."""
        if not (entry.model and entry.result and check.rule):
            return None
        result = entry.result
        # A result that was read from the history has no fingerprint, but each recorded run has its own duration.
        table = result.version.fingerprint if result.version else (result.rows, result.seconds)
        key = digest(entry.key, check.rule.metric.identity, result.status, table)
        return self._request(key, entry.model, check)

    def _load(self, project: Project, model: Model, check: Check, listener: Listener) -> MemberSeries:
        return measure_members(self._workspace, project, model, check, listener)
