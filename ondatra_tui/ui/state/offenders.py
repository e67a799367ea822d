"""Loads the selected check's offending rows in the background, and gives way to any run."""

from collections.abc import Callable
from threading import Lock
from weakref import WeakSet

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.compare.pages import RowPages
from ondatra_tui.compare.repeats import RepeatedKeys
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled, UserError
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import Status
from ondatra_tui.ui.state.check_cache import CheckCache
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.workspace.actions.rows import read_offending_rows
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.workspace import Workspace

Offenders = tuple[RowPages, RepeatedKeys | None]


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
