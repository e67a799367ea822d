"""Polls the project's files for changes that no file system event announces."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import FileStamp, file_stamp
from ondatra_tui.workspace.watch.changes import FileStamps

POLL_SECONDS = 1.5
_CPU_SHARE = 0.01
"""The share of one core for polling SQL files, and again for data files. Larger sets are polled less often."""


class Poller:
    """Compares file stamps on threads of its own, and calls `noticed` with whether only SQL files changed."""

    def __init__(
        self, root: Path, sources: Callable[[], list[str]], data_files: FileStamps, noticed: Callable[[bool], None]
    ) -> None:
        self.root = root
        self.sources = sources
        self.data_files = data_files
        self.noticed = noticed
        self._sql_stamps: dict[str, FileStamp | None] | None = None
        self._stopped = Event()
        self._threads: list[Thread] = []

    def start(self) -> None:
        # Separate threads, so that a glob of a million files does not delay the news of a save.
        for poll in (self._poll_sql, self._poll_data):
            thread = Thread(target=self._repeat, args=[poll], daemon=True, name="ondatra-poller")
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join(0.2)  # a scan of a slow mount need not hold up the exit

    def _repeat(self, poll: Callable[[], None]) -> None:
        cost = 0.0
        while not self._stopped.wait(max(POLL_SECONDS, cost / _CPU_SHARE)):
            started = time.thread_time()
            poll()
            cost = time.thread_time() - started

    def _poll_sql(self) -> None:
        before, self._sql_stamps = self._sql_stamps, None
        with suppress(UnavailableError):  # the watcher meets the same error, and reports it
            self._sql_stamps = {path: file_stamp(os.path.join(self.root, path)) for path in self.sources()}
        if before != self._sql_stamps:
            self.noticed(True)

    def _poll_data(self) -> None:
        if self.data_files.outdated():
            self.noticed(False)
