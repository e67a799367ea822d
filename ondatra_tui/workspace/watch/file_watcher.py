"""Watches files, and reports only that something may have changed: editors save in too many ways to trust events."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

from watchfiles import Change, watch

from ondatra_tui.project.files import file_stamp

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


def watch_specs(root: Path, folders: Iterable[str], sources: Iterable[str], patterns: Iterable[str]) -> set[WatchSpec]:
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


class FileWatcher:
    """Watches folders on background threads, which call `noticed` with whether only SQL files changed."""

    def __init__(self, noticed: Callable[[bool], None]) -> None:
        self.noticed = noticed
        self._stops: dict[WatchSpec, Event] = {}
        self._threads: list[Thread] = []

    def set_watches(self, wanted: set[WatchSpec]) -> None:
        """Set the active watches. A watch whose folder was removed has ended, and is restarted."""
        for spec, stop in list(self._stops.items()):
            if spec not in wanted or stop.is_set():
                self._stops.pop(spec).set()
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        for spec in wanted - self._stops.keys():
            self._stops[spec] = stop = Event()
            self._threads.append(
                Thread(target=self._watch, args=(spec, stop), daemon=True, name="ondatra-file-watcher")
            )
            self._threads[-1].start()

    def close(self) -> None:
        self.set_watches(set())
        for thread in self._threads:
            thread.join()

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
