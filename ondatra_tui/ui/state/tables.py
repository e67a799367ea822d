"""Reads the database in the background for the selected model and check, and gives way to any run."""

from collections.abc import Callable, Container
from dataclasses import replace
from datetime import datetime
from functools import partial
from threading import Lock
from typing import TypeVar
from weakref import WeakSet

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import CheckResult, evaluate_one
from ondatra_tui.checks.limits import severity
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.compare.export import RowPages
from ondatra_tui.compare.repeats import RepeatedKeys
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled, InputError, RefusedError, UserError
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import HistoryPoint, RowSet, Status
from ondatra_tui.ui.state.background_cache import BackgroundCache
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.workspace.actions.backtest import Member, MemberSeries, by_member, measure_members
from ondatra_tui.workspace.actions.rows import preview, read_offending_rows
from ondatra_tui.workspace.events import Event, Listener
from ondatra_tui.workspace.workspace import Workspace

V = TypeVar("V")
Offenders = tuple[RowPages, RepeatedKeys | None]


class TableCache(BackgroundCache[V | str]):
    """Keeps the last few values that were asked for, or the reason why they cannot be had."""

    def __init__(self, state: ProjectState, arrived: Callable[[], None], max_size: int = 4) -> None:
        super().__init__(self._load, arrived, max_size)
        self._state = state
        self._wanted: tuple[str, Callable[[Listener], V]] | None = None

    def request(self, key: str, load: Callable[[Listener], V]) -> V | UserError | str | None:
        """Return the value, or None while it loads. Asking for another key cancels the load."""
        self._wanted = key, load
        return self.get(key)

    def close(self) -> None:
        self._wanted = None
        super().close()

    def _load(self, key: str) -> V | str:
        def give_way(_: Event | None = None) -> None:
            if not (wanted := self._wanted) or wanted[0] != key or self._state.pending:
                raise Cancelled

        if not (wanted := self._wanted) or wanted[0] != key:
            raise Cancelled
        give_way()
        try:
            return wanted[1](give_way)
        except (InputError, RefusedError) as error:  # unlike a busy database, these are not worth another try
            return str(error)


class Tables:
    """A table's first rows, and a check's offending rows and groups. Each is None while it loads."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self.previews = TableCache[RowSet](state, arrived, max_size=8)
        self.offending = TableCache[Offenders](state, arrived)
        self.members = TableCache[MemberSeries](state, arrived)
        self._pages: WeakSet[RowPages] | None = WeakSet()
        self._lock = Lock()  # a load may finish while the dashboard closes

    def preview(self, entry: ModelRow) -> RowSet | UserError | str | None:
        if not (entry.model and (project := self._state.project)):
            return None
        return self.previews.request(entry.key, partial(preview, self._workspace, project, entry.model))

    def offenders(self, entry: ModelRow, result: CheckResult) -> Offenders | UserError | str | None:
        if not (entry.model and (project := self._state.project) and (check := entry.model.declared(result.check))):
            return None
        results = (self._state.results.get(key) for key in (entry.key, *entry.model.reads_of(check).tables))
        versions = ((read.version, read.quarantined) for read in results if read and read.version)
        judged = check.text, check.key, str(result.message), str(result.value)
        key = digest(entry.key, entry.model.logic_hash, *judged, *versions)
        return self.offending.request(key, partial(self._read_offenders, project, entry.model, check))

    def groups(self, entry: ModelRow, check: Check) -> MemberSeries | UserError | str | None:
        if not (entry.model and (result := entry.result) and check.rule and (project := self._state.project)):
            return None
        # A result that was read from the history has no fingerprint, but each recorded run has its own duration.
        table = result.version.fingerprint if result.version else (result.rows, result.seconds)
        key = digest(entry.key, check.rule.metric.identity, result.status, table)
        return self.members.request(key, partial(measure_members, self._workspace, project, entry.model, check))

    def remove_files(self) -> None:
        with self._lock:
            for pages in self._pages or ():
                pages.close()
            self._pages = None

    def _read_offenders(self, project: Project, model: Model, check: Check, listener: Listener) -> Offenders:
        options = trial_options(self._state)
        pages, repeats = read_offending_rows(self._workspace, project, model, check, RowPages, listener, options, 0)
        with self._lock:
            if self._pages is None:
                pages.close()
                raise Cancelled
            self._pages.add(pages)
        return pages, repeats


def trial_options(state: ProjectState) -> RunOptions:
    """The options with which a trial repeats the watcher's last attempts, and reruns nothing else."""
    stopped = frozenset(key for key, result in state.results.items() if result.status is not Status.OK)
    return RunOptions(protect_rows=True, volatile=stopped)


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
