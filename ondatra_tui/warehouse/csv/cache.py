"""On-disk cache of what was found in CSV files, so that each is examined once. Losing it costs only time."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ondatra_tui import __version__
from ondatra_tui.hashing import digest
from ondatra_tui.warehouse.db.connection import duckdb


class Cache:
    """A cache of JSON values for one read. A key includes the stamps of the files that its value came from."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._edition = f"{__version__} {duckdb().__version__}"
        self._used: dict[str, Any] = {}
        try:
            self._stored = dict(json.loads(path.read_bytes())[self._edition])
        except (OSError, ValueError, TypeError, KeyError):
            self._stored = {}

    def get(self, *key: object) -> Any:
        name = digest(*key)
        if name in self._stored:
            self._used[name] = self._stored[name]
        return self._used.get(name)

    def put(self, value: Any, *key: object) -> None:
        self._used[digest(*key)] = value

    def compute(self, function: Callable[[], Any], *key: object) -> Any:
        if (value := self.get(*key)) is None:
            self.put(value := function(), *key)
        return value

    def save(self) -> None:
        """Save only the entries that were used, so that deleted files take no room."""
        if not self._used.keys() <= self._stored.keys():
            with suppress(OSError):
                self._path.parent.mkdir(exist_ok=True)
                self._path.write_text(json.dumps({self._edition: self._used}))
