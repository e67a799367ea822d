"""Reads the database in the background for the selected model and check, and gives way to any run."""

from collections.abc import Callable
from functools import partial
from threading import Lock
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
from ondatra_tui.results import RowSet, Status
from ondatra_tui.ui.state.background_cache import Cached, DatabaseCache
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.workspace.actions.backtest import MemberSeries, measure_members
from ondatra_tui.workspace.actions.rows import preview, read_offending_rows
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.workspace import Workspace

Offenders = tuple[RowPages, RepeatedKeys | None]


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
        if not (entry.model and (project := self._state.project)):
            return Cached()
        return self.previews.request(entry.key, partial(preview, self._workspace, project, entry.model))

    def offenders(self, entry: ModelRow, result: CheckResult) -> Cached[Offenders]:
        if not (entry.model and (project := self._state.project) and (check := entry.model.declared(result.check))):
            return Cached()
        results = (self._state.results.get(key) for key in (entry.key, *entry.model.reads_of(check).tables))
        versions = ((read.version, read.quarantined) for read in results if read and read.version)
        judged = check.text, check.key, str(result.message), str(result.value)
        key = digest(entry.key, entry.model.logic_hash, *judged, *versions)
        return self.offending.request(key, partial(self._read_offenders, project, entry.model, check))

    def groups(self, entry: ModelRow, check: Check) -> Cached[MemberSeries]:
        if not (entry.model and (result := entry.result) and check.rule and (project := self._state.project)):
            return Cached()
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
