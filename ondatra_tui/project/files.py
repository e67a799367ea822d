"""Finds and reads a project's SQL files."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from stat import S_ISREG
from typing import Generic, TypeVar

from ondatra_tui.errors import InputError, UnavailableError

PRIVATE_FOLDER = ".ondatra"
DBT_PROJECT_FILE = "dbt_project.yml"
MAX_FILE_BYTES = 8 * 2**20

FileStamp = tuple[int, int, int, int]
T = TypeVar("T")


class Latest(Generic[T]):
    """A cache of one value, which is computed again when its key changes. The key is often a file's stamp."""

    def __init__(self) -> None:
        self._kept: tuple[object, T] | None = None

    def get(self, key: object, compute: Callable[[], T]) -> T:
        if self._kept is None or self._kept[0] != key:
            self._kept = key, compute()
        return self._kept[1]


def is_project(folder: Path) -> bool:
    return (folder / "models").is_dir() or (folder / DBT_PROJECT_FILE).is_file()


def find_root(start: Path) -> Path:
    """The nearest folder, from `start` upward, that has models/ or dbt_project.yml."""
    for folder in (start, *start.parents):
        if is_project(folder):
            return folder
    raise UnavailableError(f"no models/ folder in {start} or above it; start a project with `ondatra-tui init`")


def file_stamp(path: str | Path) -> FileStamp | None:
    """Return a stamp that changes whenever the file does, even if its size and modification time are restored."""
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def file_stamps(root: Path, paths: Iterable[str]) -> dict[str, FileStamp | None]:
    return {path: file_stamp(os.path.join(root, path)) for path in paths}


def sql_files(root: Path, folder: str) -> Iterator[str]:
    return list_files(root, folder, ".sql")


def list_files(
    root: Path, folder: str, suffix: str | tuple[str, ...], above: frozenset[str] = frozenset()
) -> Iterator[str]:
    """List a folder's files with this suffix in order, relative to the project, skipping editors' hidden files."""
    real = os.path.realpath(root / folder)
    if real in above:  # a link to one of its own parents
        return
    try:
        with os.scandir(real) as listing:
            entries = sorted((entry for entry in listing if not entry.name.startswith(".")), key=lambda one: one.name)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise UnavailableError(f"cannot list {folder}: {error.strerror}") from None
    for entry in entries:
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # is_dir raises for a link to itself
            yield from list_files(root, f"{folder}/{entry.name}", suffix, above | {real})
        elif entry.name.lower().endswith(suffix):
            yield f"{folder}/{entry.name}"


def read_sql(path: Path) -> str:
    """The file's text without a BOM, and with \\n for every line end."""
    try:
        stat = path.stat()
        if not S_ISREG(stat.st_mode):  # reading a pipe or a device may never end
            raise InputError("this is not a regular file")
        if stat.st_size > MAX_FILE_BYTES:
            raise InputError("the file is over the limit of 8 MB; keep data in a data file, and read that")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"byte 0x{error.object[error.start]:02x} is not UTF-8; save the file as UTF-8", line) from None
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
