"""Works out the Changes tab's diff in the background, after the verdict and only while the tab is looked at."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled, UserError
from ondatra_tui.project.git import HEAD, GitError, commit_of, revision_at
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult
from ondatra_tui.ui.state.background_cache import BackgroundCache
from ondatra_tui.ui.state.project_state import ProjectState
from ondatra_tui.workspace.dbt.diff import CopyComparison
from ondatra_tui.workspace.diff.comparison import Comparison, ProjectDiff, refuse_external
from ondatra_tui.workspace.events import Event, Started, Waiting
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
        self._head_read_at = -math.inf
        self._baseline: Baseline | None = None
        self._project: Project | None = None
        self._sources: dict[str, str] = {}
        self._generation = 0
        self._comparison: Comparison | None = None
        self._heads = BackgroundCache(self._read_head, arrived)
        self._diffs = BackgroundCache(self._compare, arrived, max_size=1)
        self.caches = self._heads, self._diffs

    def get(self) -> Changes | UserError | None:
        """Return the diff, or None until it has been worked out."""
        if self._first is None or self._state.pending or self._state.project is not self._project:
            return None
        if time.monotonic() - self._head_read_at > _HEAD_SECONDS:
            self._head_read_at = time.monotonic()
            self._heads.expire()
        baseline = self._marked or self._heads.get(HEAD)
        if not isinstance(baseline, Baseline):
            return baseline
        if baseline is not self._baseline:
            self._baseline = baseline
            self.outdate()
        return self._diffs.get(str(self._generation))

    def toggle_mark(self) -> bool:
        """Make the present files the baseline, and return True. If they already are, go back to the usual one."""
        if self._project is None or (self._marked and self._marked.project is self._project) or not self.can_mark:
            self._marked = None
        else:
            self._marked = Baseline(f"the files at {time.strftime('%H:%M:%S')}", self._project)
        return self._marked is not None

    def follow(self, event: Event) -> None:
        """Hear the watcher, on its own thread, so that a run never has to wait for a diff."""
        match event:
            case Started(project, _):
                self._first = self._first or Baseline("the files as watch found them", project)
                self._cancel()
                if project is not self._project:
                    self._project = project
                    self.outdate()
            case Waiting(routine=True):  # dbt is about to build
                self._cancel()
            case ModelResult(model_key=key, version=version):
                source = f"{version.source_hash} {version.fingerprint}" if version else ""
                if self._sources.get(key) != source:
                    self._sources[key] = source
                    self.outdate()

    def _cancel(self) -> None:
        if comparison := self._comparison:
            comparison.cancel()

    def outdate(self) -> None:
        """Stop the diff under way, and forget the last one."""
        self._generation += 1
        self._cancel()

    def _read_head(self, ref: str) -> Baseline:
        """HEAD, unless git knows none of the project's models."""
        assert self._first
        refuse_external(self._first.project.models.values())
        if self._workspace.dbt:
            self._workspace.dbt.require_dbt("A diff")
            self._head = self._head or Baseline(f"the tables in {self._workspace.dbt.path.name}", self._first.project)
            return self._head
        root = self._workspace.root
        try:
            commit = commit_of(root, ref)
        except GitError:
            commit = None
        if commit is None:
            return self._first
        name = f"{ref} ({commit[:7]})"
        if self._head is None or self._head.name != name:
            self._head = Baseline(name, *revision_at(root, commit))
        return self._head if self._head.project.models else self._first

    def _compare(self, generation: str) -> Changes:
        def give_way(_: Event | None = None) -> None:
            if generation != str(self._generation) or self._state.pending:
                raise Cancelled

        give_way()
        baseline, project = self._baseline, self._project
        assert baseline and project
        options = RunOptions(volatile=frozenset())
        comparison = CopyComparison if self._workspace.dbt else Comparison
        self._comparison = comparison(self._workspace, baseline.project, project, give_way, options)
        give_way()  # again, since a save just before now had nothing to cancel
        diff = self._comparison.execute(wait=0)
        return Changes(baseline.name, diff._replace(notes=(*baseline.notes, *diff.notes)))
