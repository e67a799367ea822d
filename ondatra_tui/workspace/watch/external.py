"""Detects other processes' changes to the database and the history, without opening either."""

import time

from ondatra_tui.project.files import file_stamp
from ondatra_tui.store.copies import version_of
from ondatra_tui.workspace.workspace import Workspace

_SETTLE_SECONDS = 0.9
"""A loader may open the database several times in a row, and would fail if we took it in between."""


class ExternalChangeDetector:
    """Polls the database and the history for external changes."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._history = self._history_stamp()
        self._last_seen: tuple[str | None, float] = (None, 0.0)
        self._writes = workspace.database.outside_writes
        self._attached: str | None = None
        self._target = self._target_version()

    def note_own_work(self) -> None:
        self._attached = self._attached or self.workspace.database.attached_version()
        self._history = self._history_stamp()

    def history_changed(self) -> bool:
        before, self._history = self._history, self._history_stamp()
        return before != self._history

    def missed_write(self) -> bool:
        """Return whether the last run absorbed an external write before the watcher saw it, which needs a recheck."""
        before, self._writes = self._writes, self.workspace.database.outside_writes
        return before != self._writes

    def database_changed(self) -> bool:
        """Return True once an external write has been finished for a moment."""
        database = self.workspace.database
        own, attached, target = database.peek_version(), database.attached_version(), self._target_version()
        if own in {None, database.last_version} and (attached, target) == (self._attached, self._target):
            return False
        version = f"{own} {attached} {target}"
        if version != self._last_seen[0]:
            self._last_seen = version, time.monotonic()
        if time.monotonic() - self._last_seen[1] < _SETTLE_SECONDS:
            return False
        self._last_seen = version, float("inf")  # report it only once
        self._attached, self._target = attached, target
        return True

    def _target_version(self) -> str | None:
        """The version of dbt's target, for which a copy may be standing in."""
        return version_of(self.workspace.dbt.path) if self.workspace.dbt else None

    def _history_stamp(self) -> object:
        # A reader leaves an empty log behind while it works, and may touch the file without changing it.
        path = self.workspace.history.path
        stamps = (file_stamp(path), file_stamp(f"{path}-wal"))
        return [stamp[:2] if stamp and stamp[0] else None for stamp in stamps]
