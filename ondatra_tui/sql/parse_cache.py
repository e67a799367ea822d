"""Caches parse results on disk, so that a run with nothing to do needs no parser."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ondatra_tui import __version__

_EDITS_KEPT = 200


def _edition() -> str:
    """Identify this installation. Another may parse a query differently, even with the same version number."""
    sources = (Path(__file__).with_name(name) for name in ("references.py", "vocabulary.py"))
    return f"{__version__} {[source.stat().st_mtime_ns for source in sources]}"


class CacheFile:
    """A cache's entries in a JSON file. Those of another `edition`, or of a damaged file, count as none."""

    def __init__(self, path: Path, edition: str) -> None:
        self._path, self._edition = path, edition
        try:
            self.stored: dict[str, Any] = dict(json.loads(path.read_bytes())[edition])
        except (OSError, ValueError, TypeError, KeyError):
            self.stored = {}

    def save(self, used: dict[str, Any]) -> None:
        """If any entry is new, keep only those that were used, so that outdated ones take no room."""
        if not used.keys() <= self.stored.keys():
            with suppress(OSError):
                self._path.parent.mkdir(exist_ok=True)
                self._path.write_text(json.dumps({self._edition: used}))


class ParseCache:
    """A cache of parse results, keyed by a hash of the query. Losing an entry costs only time."""

    def __init__(self) -> None:
        self._entries: dict[str, Any] = {}
        self._used: set[str] = set()
        self._room: float = _EDITS_KEPT

    def get(self, key: str) -> Any:
        if len(self._used) >= self._room:  # each save brings a new query, and a watcher must not grow with them
            self._entries, self._used, self._room = {}, set(), _EDITS_KEPT
        self._used.add(key)
        return self._entries.get(key)

    def put(self, key: str, value: Any) -> None:
        self._entries[key] = value

    @contextmanager
    def persisted_to(self, path: Path) -> Iterator[None]:
        """Load the cache from a file while a whole project is read, then save the entries that were used."""
        file = CacheFile(path, _edition())
        self._entries, self._used, self._room = self._entries | file.stored, set(), math.inf
        try:
            yield
        finally:
            self._room = len(self._used) + _EDITS_KEPT
        file.save({key: self._entries[key] for key in list(self._used) if key in self._entries})


PARSE_CACHE = ParseCache()
