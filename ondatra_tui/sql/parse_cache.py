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
        try:
            stored = dict(json.loads(path.read_bytes())[_edition()])
        except (OSError, ValueError, TypeError, KeyError):
            stored = {}
        self._entries, self._used, self._room = self._entries | stored, set(), math.inf
        try:
            yield
        finally:
            self._room = len(self._used) + _EDITS_KEPT
        used = {key: self._entries[key] for key in list(self._used) if key in self._entries}
        if not used.keys() <= stored.keys():
            with suppress(OSError):
                path.write_text(json.dumps({_edition(): used}))


PARSE_CACHE = ParseCache()
