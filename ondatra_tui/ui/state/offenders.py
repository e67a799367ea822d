"""Loads the selected check's offending rows in the background, and gives way to any run."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakSet

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled, InputError, RefusedError, UserError
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.results import Status
from ondatra_tui.ui.state.background_cache import BackgroundCache
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.warehouse.compare.pages import RowPages
from ondatra_tui.warehouse.compare.repeats import RepeatedKeys
from ondatra_tui.workspace.actions.rows import read_offending_rows
from ondatra_tui.workspace.events import Event
from ondatra_tui.workspace.workspace import Workspace

_KEPT_CHECKS = 4

Offenders = tuple[RowPages, RepeatedKeys | None]


class _Request(NamedTuple):
    """The check whose rows are on screen. `key` changes whenever they may have."""

    key: str
    model: Model
    check: Check


def trial_options(state: ProjectState) -> RunOptions:
    """The options with which a trial repeats the watcher's last attempts, and reruns nothing else."""
    stopped = frozenset(key for key, result in state.results.items() if result.status is not Status.OK)
    return RunOptions(protect_rows=True, volatile=stopped)


class OffenderCache:
    """Keeps the offending rows of the last few checks that were looked at."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self._wanted: _Request | None = None
        self._pages = WeakSet[RowPages]()
        self.cache = BackgroundCache[Offenders | str](self._read, arrived, max_size=_KEPT_CHECKS)

    def get(self, entry: ModelRow, result: CheckResult) -> Offenders | UserError | str | None:
        """Return the rows, the reason why they cannot be had, or None while they load."""
        checks = entry.model.checks if entry.model else ()
        if not entry.model or not (check := next((check for check in checks if check.line == result.check.line), None)):
            return None
        results = (self._state.results.get(key) for key in (entry.key, *entry.model.reads_of(check).tables))
        versions = ((read.version, read.quarantined) for read in results if read and read.version)
        key = digest(entry.key, entry.model.logic_hash, check.text, str(result.message), str(result.value), *versions)
        self._wanted = _Request(key, entry.model, check)
        return self.cache.get(key)

    def close(self) -> None:
        self._wanted = None
        for pages in self._pages:
            pages.close()

    def _read(self, key: str) -> Offenders | str:
        state, wanted = self._state, self._wanted

        def give_way(_: Event | None = None) -> None:
            if not self._wanted or self._wanted.key != key or state.pending:
                raise Cancelled

        give_way()
        assert state.project and wanted
        try:
            pages, repeats = read_offending_rows(
                self._workspace, state.project, wanted.model, wanted.check, RowPages, give_way, trial_options(state), 0
            )
        except (InputError, RefusedError) as error:  # unlike a busy database, these are not worth another trial
            return str(error)
        self._pages.add(pages)
        return pages, repeats
