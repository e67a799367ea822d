"""What the panes read from the history and the database. Each is loaded in the background when it is asked for."""

import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar
from weakref import WeakSet

from ondatra_tui.advice.drift import up_to_date
from ondatra_tui.advice.replay import Recent, Record, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.compare.export import RowPages
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled
from ondatra_tui.hashing import digest
from ondatra_tui.history.incidents import Incident
from ondatra_tui.measure.offending import RepeatedKeys
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import HEAD, GitError, commit_of, revision_at
from ondatra_tui.results import Profile, RowSet, RunEntry, Status
from ondatra_tui.ui.state.background_cache import BackgroundCache, Cached
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.workspace.actions.backtest import MemberSeries, measure_members
from ondatra_tui.workspace.actions.history import profiles, recent_points, recent_statuses, records, replays, run_log
from ondatra_tui.workspace.actions.incidents import incidents
from ondatra_tui.workspace.actions.rows import preview, read_offending_rows
from ondatra_tui.workspace.dbt.diff import CopyComparison
from ondatra_tui.workspace.diff import Comparison, ProjectDiff, refuse_external
from ondatra_tui.workspace.events import Event, Started, Waiting
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace

RECENT_RUNS = 10
_PROFILED_PERIODS = 120
_SPARK_POINTS = 40
_BLINK_SECONDS = 0.012
_HEAD_SECONDS = 2.0  # how long a look at HEAD is trusted, since the user may commit at any time

V = TypeVar("V")
Statuses = dict[str, list[tuple[Status, bool]]]
Records = dict[tuple[str, Rule | str | None], Record]  # by a model's key, and a rule or the key of its metric
Offenders = tuple[RowPages, RepeatedKeys | None]
Changes = tuple[str, ProjectDiff]  # the name of a baseline, and the diff against it


class DatabaseCache(BackgroundCache[V]):
    """A cache of what is read from the database. A load gives way to a run, and to a request for another key."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None], max_size: int) -> None:
        super().__init__(arrived, max_size)
        self._workspace, self._state = workspace, state
        self._wanted: Hashable = None

    def request(self, key: Hashable, load: Callable[[Task], V]) -> Cached[V]:
        def give_way(_: Event | None = None) -> None:
            if self._wanted != key or self._state.pending:
                raise Cancelled

        def read(project: Project) -> V:
            give_way()
            return load(Task(self._workspace, project, give_way, self._state.trial_options, wait=0))

        self._wanted = key
        if self._state.pending or not self._state.project:
            return self._kept.get(key, Cached())
        return self.get(key, partial(read, self._state.project))

    def cancel(self) -> None:
        self._wanted = None

    def close(self) -> None:
        self.cancel()
        super().close()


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
        self.caches = [part for part in vars(self).values() if isinstance(part, BackgroundCache)]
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


class Baseline(NamedTuple):
    """The revision that edits are compared with."""

    name: str
    project: Project
    notes: tuple[str, ...] = ()


class ChangesCache:
    """Holds one diff, and never serves it once the files, the data or the baseline have changed."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self.can_mark = not workspace.dbt  # dbt's edits are always compared with its target
        self._first: Baseline | None = None
        self._marked: Baseline | None = None
        self._revision_at = lru_cache(maxsize=1)(revision_at)
        self._project: Project | None = None
        self._comparison: Comparison | None = None
        self._heads = BackgroundCache[Baseline](arrived, max_age=_HEAD_SECONDS)
        self._diffs = DatabaseCache[Changes](workspace, state, arrived, max_size=1)
        self.caches = self._heads, self._diffs

    def get(self) -> Cached[Changes]:
        project, shown = self._project, self._state.project
        if not (project and shown and project.models is shown.models) or self._state.pending:
            return Cached()
        head = Cached(self._marked) if self._marked else self._heads.get(HEAD, self._read_head)
        if (baseline := head.value) is None:
            return Cached(problem=head.problem)
        versions = (result.version for result in self._state.results.values() if result.version)
        data = tuple((version.source_hash, version.fingerprint) for version in versions)
        return self._diffs.request((baseline.name, project, data), partial(self._compare, baseline))

    def toggle_mark(self) -> bool:
        """Make the present files the baseline, and return True. If they already are, go back to the usual one."""
        if self._project is None or (self._marked and self._marked.project is self._project) or not self.can_mark:
            self._marked = None
        else:
            self._marked = Baseline(f"the files at {time.strftime('%H:%M:%S')}", self._project)
        self.cancel()
        return self._marked is not None

    def follow(self, event: object) -> None:
        """Hear the watcher, on its own thread, so that a run never has to wait for a diff."""
        if isinstance(event, Started):
            self._first = self._first or Baseline("the files as watch found them", event.project)
            self._project = event.project
        if isinstance(event, Started) or (isinstance(event, Waiting) and event.routine):  # dbt is about to build
            self.cancel()

    def cancel(self) -> None:
        self._diffs.cancel()
        if comparison := self._comparison:
            comparison.cancel()

    def _read_head(self) -> Baseline:
        """HEAD, unless git knows none of the project's models."""
        assert self._first
        refuse_external(self._first.project.models.values())
        if self._workspace.dbt:
            self._workspace.dbt.require_dbt("A diff")
            return Baseline(f"the tables in {self._workspace.dbt.path.name}", self._first.project)
        root, commit = self._workspace.root, None
        with suppress(GitError):
            commit = commit_of(root, HEAD)
        head = commit and Baseline(f"{HEAD} ({commit[:7]})", *self._revision_at(root, commit))
        return head if head and head.project.models else self._first

    def _compare(self, baseline: Baseline, task: Task) -> Changes:
        comparison = CopyComparison if self._workspace.dbt else Comparison
        self._comparison = comparison(replace(task, options=RunOptions(volatile=frozenset())), baseline.project)
        task.listener(Waiting("comparing"))  # a save just before now had nothing to cancel
        diff = self._comparison.execute()
        return baseline.name, diff._replace(notes=(*baseline.notes, *diff.notes))
