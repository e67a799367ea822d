"""Works out the diff that the Changes tab shows, in the background and only while that tab is looked at."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import HEAD, GitError, commit_of, revision_at
from ondatra_tui.ui.state.background_cache import BackgroundCache, Cached, DatabaseCache
from ondatra_tui.ui.state.project_state import ProjectState
from ondatra_tui.workspace.dbt.diff import CopyComparison
from ondatra_tui.workspace.diff import Comparison, ProjectDiff, refuse_external
from ondatra_tui.workspace.events import Started, Waiting
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace

_HEAD_SECONDS = 2.0
"""How long a look at HEAD is trusted. The user may commit at any time."""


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
        self._comparison: Comparison | None = None
        self.heads = BackgroundCache[Baseline](arrived, max_age=_HEAD_SECONDS)
        self.diffs = DatabaseCache[Changes](workspace, state, arrived, max_size=1)

    def get(self) -> Cached[Changes]:
        project, shown = self._project, self._state.project
        if not (project and shown and project.models is shown.models) or self._state.pending:
            return Cached()
        head = Cached(self._marked) if self._marked else self.heads.get(HEAD, self._read_head)
        if (baseline := head.value) is None:
            return Cached(problem=head.problem)
        versions = (result.version for result in self._state.results.values() if result.version)
        data = tuple((version.source_hash, version.fingerprint) for version in versions)
        return self.diffs.request((baseline.name, project, data), partial(self._compare, baseline))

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
        root, commit = self._workspace.root, None
        with suppress(GitError):
            commit = commit_of(root, HEAD)
        if commit is None:
            return self._first
        name = f"{HEAD} ({commit[:7]})"
        if self._head is None or self._head.name != name:
            self._head = Baseline(name, *revision_at(root, commit))
        return self._head if self._head.project.models else self._first

    def _compare(self, baseline: Baseline, task: Task) -> Changes:
        comparison = CopyComparison if self._workspace.dbt else Comparison
        self._comparison = comparison(replace(task, options=RunOptions(volatile=frozenset())), baseline.project)
        task.listener(Waiting("comparing"))  # a save just before now had nothing to cancel
        diff = self._comparison.execute()
        return Changes(baseline.name, diff._replace(notes=(*baseline.notes, *diff.notes)))
