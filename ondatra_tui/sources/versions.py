"""Stamps data files with a hash of the names, sizes and times of all that a path or a glob matches."""

import fnmatch
import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ondatra_tui.hashing import digest
from ondatra_tui.project.files import PRIVATE_FOLDER, FileStamp, file_stamp
from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.references import is_data_file
from ondatra_tui.store.connection import Connection

MISSING = "missing"

_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")
_OWN_FILES = ("ondatra.duckdb", "ondatra.duckdb.wal")


class Files(NamedTuple):
    """The files that one pattern matches."""

    stamp: str
    changed_at: float
    """When the last of them changed."""
    known: bool
    """False if nothing matches, since DuckDB may find what we cannot, and for a pipe or a device."""
    stamps: Sequence[tuple[str, FileStamp]] = ()

    def changed_after(self, moment: float) -> list[str]:
        return [name for name, stamp in self.stamps if change_time(stamp) / 1e9 > moment]


def stamp_files(root: os.PathLike[str], pattern: str) -> Files:
    """Stamp a file, a glob's matches, or all that is in a folder."""
    names = _matches(os.fspath(root), os.path.expanduser(pattern))
    stamps = [(name, stamp) for name in names if (stamp := file_stamp(name))]
    # An empty log comes and goes as a database is read.
    others = [] if is_data_file(pattern) else names
    stamps += [(part, stamp) for name in others for part in _sidecars(name) if (stamp := file_stamp(part)) and stamp[0]]
    known = bool(stamps) and all(stamp[0] or os.path.isfile(name) or os.path.isdir(name) for name, stamp in stamps)
    changed_at = max((change_time(stamp) for _, stamp in stamps), default=0) / 1e9
    return Files(digest(*stamps) if stamps else MISSING, changed_at, known, stamps)


def matching_files(
    conn: Connection, root: os.PathLike[str], pattern: str, suffix: str, stamped: Files | None
) -> dict[str, FileStamp] | None:
    """The files that DuckDB will read for a pattern, as it names them. None if one is a pipe, which reading empties."""
    if os.path.isdir(pattern):
        pattern, stamped = os.path.join(pattern, "**", f"*.{suffix}"), None
    # Those that were stamped will do if the pattern can mean nothing else to DuckDB.
    if stamped and stamped.known and re.fullmatch(r"([^~\\[*]|\*(?!\*))*\.\w+", pattern):
        prefix = "" if os.path.isabs(pattern) else os.path.join(root, "")
        found = {name.removeprefix(prefix): stamp for name, stamp in stamped.stamps}
    else:
        paths = [(pattern,)] if os.path.isfile(pattern) else conn.rows(f"FROM glob({literal(pattern)})")
        found = {path: stamp for (path,) in sorted(paths) if (stamp := file_stamp(path))}
    return found if all(stamp[0] or os.path.isfile(path) for path, stamp in found.items()) else None


def change_time(stamp: FileStamp) -> int:
    _, mtime, ctime, _ = stamp
    return max(mtime, ctime) if sys.platform == "win32" else ctime  # on Windows, ctime is when the file was created


def _matches(root: str, pattern: str) -> list[str]:
    """The paths that a pattern matches, without our own files, which change with every run."""
    plain = os.path.join(root, pattern)
    if os.path.isfile(plain):
        return [plain]
    path = os.path.join(glob.escape(plain), "**") if os.path.isdir(plain) else os.path.join(glob.escape(root), pattern)
    own = {os.path.join(root, name) for name in _OWN_FILES}
    return sorted(
        name
        for name in set(_glob(path))
        if f"{os.sep}{PRIVATE_FOLDER}" not in name.removeprefix(root)
        and not (name.endswith(_OWN_FILES) and os.path.normpath(name) in own)
    )


def _glob(pattern: str) -> Iterator[str]:
    """Like a recursive `glob.glob`, which would follow a link to a parent folder for ever."""
    before, *after = re.split(r"(?<=[/\\])\*\*(?:[/\\]|$)", pattern, maxsplit=1)
    if not after:
        folders, name = os.path.split(before)
        for folder in glob.glob(folders, include_hidden=True):
            with suppress(OSError), os.scandir(folder) as entries:
                files = [entry.name for entry in entries if not entry.is_dir()]  # DuckDB passes folders over too
                yield from map(os.path.join(folder, "").__add__, fnmatch.filter(files, name))
        return
    seen: set[str] = set()
    for top in sorted(glob.glob(before, include_hidden=True)):
        for folder, subfolders, _ in os.walk(top, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders.sort()
            yield from _glob(os.path.join(glob.escape(folder), after[0] or "*"))


def _sidecars(name: str) -> list[str]:
    """The files beside this one that are read with it: a shapefile's other parts, or a database's log."""
    if is_data_file(name):
        return []
    stem, suffix = os.path.splitext(name)
    if suffix.lower() == ".shp":
        return [stem + spelling for part in _SHAPEFILE_PARTS for spelling in (part, part.upper())]
    return [f"{name}.wal", f"{name}-wal"]
