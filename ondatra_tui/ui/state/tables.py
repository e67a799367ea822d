"""What the panes read from the database, in the background and only while they are looked at: rows, groups, a diff."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from threading import Lock
from typing import NamedTuple, TypeVar
from weakref import WeakSet

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.compare.export import RowPages
from ondatra_tui.compare.repeats import RepeatedKeys
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import HEAD, GitError, commit_of, revision_at
from ondatra_tui.results import ModelResult, RowSet, Status
from ondatra_tui.ui.state.background_cache import BackgroundCache, Cached
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.workspace.actions.backtest import MemberSeries, measure_members
from ondatra_tui.workspace.actions.rows import preview, read_offending_rows
from ondatra_tui.workspace.dbt.diff import CopyComparison
from ondatra_tui.workspace.diff.comparison import Comparison, ProjectDiff, refuse_external
from ondatra_tui.workspace.events import Event, Listener, Started, Waiting
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace

V = TypeVar("V")
Offenders = tuple[RowPages, RepeatedKeys | None]

_HEAD_SECONDS = 2.0
"""How long a look at HEAD is trusted. The user may commit at any time."""


class DatabaseCache(BackgroundCache[V]):
    """A cache of what is read from the database. A load gives way to a run, and to a request for another key."""

    def __init__(self, state: ProjectState, arrived: Callable[[], None], max_size: int = 4) -> None:
        super().__init__(arrived, max_size)
        self._state = state
        self._wanted: Hashable = None

    def request(self, key: Hashable, load: Callable[[Listener], V]) -> Cached[V]:
        def give_way(_: Event | None = None) -> None:
            if self._wanted != key or self._state.pending:
                raise Cancelled

        def read() -> V:
            give_way()
            return load(give_way)

        self._wanted = key
        return self._kept.get(key, Cached()) if self._state.pending else self.get(key, read)

    def cancel(self) -> None:
        self._wanted = None

    def close(self) -> None:
        self.cancel()
        super().close()


class Tables:
    """A table's first rows, and a check's offending rows and groups."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self.previews = DatabaseCache[RowSet](state, arrived, max_size=8)
        self.offending = DatabaseCache[Offenders](state, arrived)
        self.members = DatabaseCache[MemberSeries](state, arrived)
        self._pages: WeakSet[RowPages] | None = WeakSet()
        self._lock = Lock()  # a load may finish while the dashboard closes

    def preview(self, entry: ModelRow) -> Cached[RowSet]:
        if not ((model := entry.model) and (project := self._state.project)):
            return Cached()
        return self.previews.request(entry.key, lambda listener: preview(self._task(project, listener), model))

    def offenders(self, entry: ModelRow, result: CheckResult) -> Cached[Offenders]:
        if not (entry.model and (project := self._state.project) and (check := entry.model.declared(result.check))):
            return Cached()
        results = (self._state.results.get(key) for key in (entry.key, *entry.model.reads_of(check).tables))
        versions = ((read.version, read.quarantined) for read in results if read and read.version)
        judged = check.text, check.key, str(result.message), str(result.value)
        key = digest(entry.key, entry.model.logic_hash, *judged, *versions)
        return self.offending.request(key, partial(self._read_offenders, project, entry.model, check))

    def groups(self, entry: ModelRow, check: Check) -> Cached[MemberSeries]:
        if not (
            (model := entry.model) and (result := entry.result) and check.rule and (project := self._state.project)
        ):
            return Cached()
        # A result that was read from the history has no fingerprint, but each recorded run has its own duration.
        table = result.version.fingerprint if result.version else (result.rows, result.seconds)
        key = digest(entry.key, check.rule.metric.identity, result.status, table)
        return self.members.request(key, lambda listener: measure_members(self._task(project, listener), model, check))

    def remove_files(self) -> None:
        with self._lock:
            for pages in self._pages or ():
                pages.close()
            self._pages = None

    def _task(self, project: Project, listener: Listener) -> Task:
        return Task(self._workspace, project, listener, trial_options(self._state), wait=0)

    def _read_offenders(self, project: Project, model: Model, check: Check, listener: Listener) -> Offenders:
        pages, repeats = read_offending_rows(self._task(project, listener), model, check, RowPages)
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


class Baseline(NamedTuple):
    """The revision that edits are compared with."""

    name: str
    project: Project
    notes: tuple[str, ...] = ()


class Changes(NamedTuple):
    """The diff against a baseline."""

    against: str
    diff: ProjectDiff


class ChangesCache:
    """Holds one diff, and never serves it once the files, the data or the baseline have changed."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self.can_mark = not workspace.dbt  # dbt's edits are always compared with its target
        self._first: Baseline | None = None
        self._marked: Baseline | None = None
        self._head: Baseline | None = None
        self._project: Project | None = None
        self._sources: dict[str, str] = {}
        self._generation = 0
        self._comparison: Comparison | None = None
        self.heads = BackgroundCache[Baseline](arrived, max_age=_HEAD_SECONDS)
        self.diffs = DatabaseCache[Changes](state, arrived, max_size=1)

    def get(self) -> Cached[Changes]:
        project, shown = self._project, self._state.project
        if not (project and shown and project.models is shown.models) or self._state.pending:
            return Cached()
        head = Cached(self._marked) if self._marked else self.heads.get(HEAD, self._read_head)
        if (baseline := head.value) is None:
            return Cached(problem=head.problem)
        return self.diffs.request((baseline.name, self._generation), partial(self._compare, baseline, project))

    def toggle_mark(self) -> bool:
        """Make the present files the baseline, and return True. If they already are, go back to the usual one."""
        if self._project is None or (self._marked and self._marked.project is self._project) or not self.can_mark:
            self._marked = None
        else:
            self._marked = Baseline(f"the files at {time.strftime('%H:%M:%S')}", self._project)
        self.cancel()
        return self._marked is not None

    def follow(self, event: Event) -> None:
        """Hear the watcher, on its own thread, so that a run never has to wait for a diff."""
        match event:
            case Started(project, _):
                self._first = self._first or Baseline("the files as watch found them", project)
                if project is not self._project:
                    self._project, self._generation = project, self._generation + 1
                self.cancel()
            case Waiting(routine=True):  # dbt is about to build
                self.cancel()
            case ModelResult(model_key=key, version=version):
                source = f"{version.source_hash} {version.fingerprint}" if version else ""
                if self._sources.get(key) != source:
                    self._sources[key], self._generation = source, self._generation + 1

    def cancel(self) -> None:
        self.diffs.cancel()
        if comparison := self._comparison:
            comparison.cancel()

    def _read_head(self) -> Baseline:
        """HEAD, unless git knows none of the project's models."""
        assert self._first
        refuse_external(self._first.project.models.values())
        if self._workspace.dbt:
            self._workspace.dbt.require_dbt("A diff")
            self._head = self._head or Baseline(f"the tables in {self._workspace.dbt.path.name}", self._first.project)
            return self._head
        root = self._workspace.root
        try:
            commit = commit_of(root, HEAD)
        except GitError:
            commit = None
        if commit is None:
            return self._first
        name = f"{HEAD} ({commit[:7]})"
        if self._head is None or self._head.name != name:
            self._head = Baseline(name, *revision_at(root, commit))
        return self._head if self._head.project.models else self._first

    def _compare(self, baseline: Baseline, project: Project, give_way: Listener) -> Changes:
        comparison = CopyComparison if self._workspace.dbt else Comparison
        task = Task(self._workspace, project, give_way, RunOptions(volatile=frozenset()), wait=0)
        self._comparison = comparison(task, baseline.project)
        give_way(Waiting("comparing"))  # a save just before now had nothing to cancel
        diff = self._comparison.execute()
        return Changes(baseline.name, diff._replace(notes=(*baseline.notes, *diff.notes)))
