"""On-disk cache of the catalog and model state, so that a run need not scan unchanged tables. Safe to delete."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ondatra_tui import __version__
from ondatra_tui.store.state.contents import Relation, StoreContents
from ondatra_tui.store.state.model_state import FORMAT

_RELEASE = f"{__version__}, format {FORMAT}"


class CachedContents(NamedTuple):
    """The cached catalog at one version of the store, and the time zone that config/ had set."""

    version: str
    contents: StoreContents
    config: str
    zone: str


class ContentsCache:
    """Reads and writes the catalog cache, and records which process holds the store."""

    def __init__(self, stem: Path) -> None:
        self._file = Path(f"{stem}.seen.json")
        self._holder = Path(f"{stem}.pid")
        self.spill_folder = f"{stem}.spill-{os.getpid()}"

    def read(self) -> CachedContents | None:
        try:
            release, version, relations, states, hashes, macros, config, zone = json.loads(self._file.read_bytes())
            relations = {key: Relation(*fields) for key, fields in relations.items()}
        except (OSError, ValueError, TypeError, AttributeError):
            return None
        contents = StoreContents(relations, states, hashes, macros)
        return CachedContents(version, contents, config, zone) if release == _RELEASE else None

    def write(self, cached: CachedContents) -> None:
        """Save the cache. A partly written file is invalid JSON, and so is treated as missing."""
        version, contents, config, zone = cached
        known = contents.relations, contents.states, contents.fingerprints, contents.macros
        with suppress(OSError):
            self._file.write_text(json.dumps([_RELEASE, version, *known, config, zone]))

    def claim(self) -> None:
        """Record that this ondatra-tui process holds the store."""
        if not self.claimed_by(os.getpid()):
            with suppress(OSError):
                self._holder.write_text(str(os.getpid()))

    def claimed_by(self, pid: int) -> bool:
        try:
            return self._holder.read_text() == str(pid)
        except OSError:
            return False
