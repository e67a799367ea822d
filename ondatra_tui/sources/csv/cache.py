"""On-disk cache of what was found in CSV files, so that each is examined once. Losing it costs only time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ondatra_tui import __version__
from ondatra_tui.hashing import digest
from ondatra_tui.sql.parse_cache import CacheFile
from ondatra_tui.store.connection import duckdb


class Cache:
    """A cache of JSON values for one read. A key includes the stamps of the files that its value came from."""

    def __init__(self, path: Path) -> None:
        self._file = CacheFile(path, f"{__version__} {duckdb().__version__}")
        self._used: dict[str, Any] = {}

    def get(self, *key: object) -> Any:
        name = digest(*key)
        if name in self._file.stored:
            self._used[name] = self._file.stored[name]
        return self._used.get(name)

    def put(self, value: Any, *key: object) -> None:
        self._used[digest(*key)] = value

    def compute(self, function: Callable[[], Any], *key: object) -> Any:
        if (value := self.get(*key)) is None:
            self.put(value := function(), *key)
        return value

    def save(self) -> None:
        self._file.save(self._used)
