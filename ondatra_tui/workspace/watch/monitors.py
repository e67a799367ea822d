"""Notices changes to a project's files, and other processes' writes to its database and its history."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

from watchfiles import Change, watch

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import FileStamp, file_stamp, file_stamps
from ondatra_tui.project.project import Project
from ondatra_tui.sources.versions import MISSING, stamp_files
from ondatra_tui.store.backends.file import version_of
from ondatra_tui.workspace.workspace import Workspace

POLL_SECONDS = 1.5
_CPU_SHARE = 0.01
"""The share of one core for polling SQL files, and again for data files. Larger sets are polled less often."""
_SETTLE_SECONDS = 0.9
"""A loader may open the database several times in a row, and would fail if we took it in between."""
_SAVE_STEP_MS = 1
_DATA_STEP_MS = 50
_DATABASES = re.compile(r"(\.duckdb|\.wal|\.sqlite(-\w+)?|\.ondatra)$|[/\\]\.ondatra[/\\][^/\\]*$")
"""Database files are ignored, since our own writes would wake the watcher after every run."""


class WatchSpec(NamedTuple):
    """A set of folders that are watched with the same settings."""

    folders: frozenset[tuple[str, int]]
    """Each with its inode, since a watch stays with the old folder when another takes its name."""
    recursive: bool
    step: int
    databases: frozenset[str] = frozenset()
    """Database files that a model reads, and that must not be ignored as our own."""


def _watch_specs(root: Path, folders: Iterable[str], sources: Iterable[str], patterns: Iterable[str]) -> set[WatchSpec]:
    """Choose only the folders that matter, since a project may sit beside a .venv of a hundred thousand files."""
    flat = {str(root), *_link_folders(os.path.join(root, source) for source in sources)}
    deep, databases = set(), set()
    for pattern in map(os.path.expanduser, patterns):
        path = os.path.normpath(os.path.join(root, pattern))
        fixed = re.split(r"[*?\[]", pattern)[0]
        folder = path if os.path.isdir(path) else os.path.normpath(os.path.join(root, os.path.dirname(fixed)))
        if folder == path or "/" in pattern[len(fixed) :] or "**" in pattern:
            deep.add(folder)
        if _DATABASES.search(path):
            databases.add(path)
        flat |= {*_folder_and_parents(folder, root), *_link_folders([path])}
    specs = [
        WatchSpec(_existing(str(root / folder) for folder in folders), True, _SAVE_STEP_MS),
        WatchSpec(_existing(deep), True, _DATA_STEP_MS),
        WatchSpec(_existing(flat), False, _DATA_STEP_MS, frozenset(databases)),
    ]
    return {spec for spec in specs if spec.folders}


def _folder_and_parents(folder: str, root: Path) -> Iterator[str]:
    """List the folder and the parents in which it may be created or replaced, up to the project or an existing one."""
    yield folder
    for above in Path(folder).parents:
        if root.is_relative_to(above) and os.path.isdir(folder):
            return
        yield str(above)
        if not above.is_relative_to(root) and above.is_dir():
            return


def _existing(folders: Iterable[str]) -> frozenset[tuple[str, int]]:
    stamps = {folder: file_stamp(folder) for folder in folders if os.path.isdir(folder)}
    return frozenset((folder, stamp[3]) for folder, stamp in stamps.items() if stamp)


def _link_folders(paths: Iterable[str]) -> set[str]:
    return {os.path.dirname(os.path.realpath(path)) for path in paths if os.path.islink(path)}


class FileMonitor:
    """Watches and polls files on background threads, which call `noticed` with whether only SQL files changed.

    That says only that something may have changed: editors save in too many ways to trust the events.
    """

    def __init__(self, workspace: Workspace, noticed: Callable[[bool], None]) -> None:
        self.workspace = workspace
        self.noticed = noticed
        self._stops: dict[WatchSpec, Event] = {}
        self._watchers: list[Thread] = []
        self._pollers: list[Thread] = []
        self._closed = Event()
        self._sql_stamps: dict[str, FileStamp | None] | None = None
        self._data_stamps: dict[str, str] = {}
        self._folder_of: Callable[[str], Path] = Path

    def start_polling(self) -> None:
        """Poll for what no event announces. A glob of a million files must not delay a save, so each has a thread."""
        self._pollers = [_start_thread(self._repeat, poll) for poll in (self._poll_sql, self._poll_data)]

    def update_watches(self, patterns: Iterable[str]) -> None:
        """Watch the project and these data files. A watch whose folder was removed has ended, and is restarted."""
        root, loader = self.workspace.root, self.workspace.loader
        wanted = _watch_specs(root, loader.folders(), loader.files(), patterns)
        for spec, stop in list(self._stops.items()):
            if spec not in wanted or stop.is_set():
                self._stops.pop(spec).set()
        self._watchers = [thread for thread in self._watchers if thread.is_alive()]
        for spec in wanted - self._stops.keys():
            self._stops[spec] = Event()
            self._watchers.append(_start_thread(self._watch, spec, self._stops[spec]))

    def changed_readers(self, project: Project, *, only_new: bool) -> tuple[set[str], set[str]]:
        """Return the models whose data files have changed since the last call, and those of them that lost one."""
        old, readers, self._folder_of = self._data_stamps, project.file_readers, project.folder_of
        new = {pattern: old[pattern] if only_new and pattern in old else self._stamp(pattern) for pattern in readers}
        self._data_stamps = new
        moved = [pattern for pattern in new if old.get(pattern) != new[pattern]]
        gone = [pattern for pattern in moved if pattern in old and new[pattern] == MISSING]
        fed = {key for pattern in moved for key in readers[pattern]}
        return fed, {key for pattern in gone for key in readers[pattern]}

    def close(self) -> None:
        for stop in (self._closed, *self._stops.values()):
            stop.set()
        for thread in self._watchers:
            thread.join()
        for thread in self._pollers:
            thread.join(0.2)  # a scan of a slow mount need not hold up the exit

    def _stamp(self, pattern: str) -> str:
        return stamp_files(self._folder_of(pattern), pattern).stamp

    def _repeat(self, poll: Callable[[], None]) -> None:
        cost = 0.0
        while not self._closed.wait(max(POLL_SECONDS, cost / _CPU_SHARE)):
            started = time.thread_time()
            poll()
            cost = time.thread_time() - started

    def _poll_sql(self) -> None:
        before, self._sql_stamps = self._sql_stamps, None
        with suppress(UnavailableError):  # the watcher meets the same error, and reports it
            self._sql_stamps = file_stamps(self.workspace.root, self.workspace.loader.files())
        if before != self._sql_stamps:
            self.noticed(True)

    def _poll_data(self) -> None:
        if any(self._stamp(pattern) != stamp for pattern, stamp in self._data_stamps.items()):
            self.noticed(False)

    def _watch(self, spec: WatchSpec, stop: Event) -> None:
        folders = {folder for folder, _ in spec.folders}
        changes = watch(
            *folders,
            watch_filter=lambda _, path: path in spec.databases or not _DATABASES.search(path),
            debounce=200,
            step=spec.step,
            stop_event=stop,
            rust_timeout=300,
            yield_on_timeout=True,
            recursive=spec.recursive,
            ignore_permission_denied=True,
        )
        try:
            for count, batch in enumerate(changes):
                if any(change is Change.deleted and path in folders for change, path in batch):
                    break
                # The first iteration shows that the watch is active. Changes before then need a check too.
                if batch or count == 0:
                    self.noticed(count > 0 and all(path.lower().endswith(".sql") for _, path in batch))
        except (OSError, RuntimeError):  # a folder went away, or the system has no more watches to give
            stop.wait(1)
        if not stop.is_set():
            stop.set()
            self.noticed(False)


def _start_thread(work: Callable[..., None], *arguments: object) -> Thread:
    thread = Thread(target=work, args=arguments, daemon=True, name="ondatra-file-monitor")
    thread.start()
    return thread


class DatabaseMonitor:
    """Polls the database and the history for other processes' writes, without opening either."""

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
