"""Word that processes leave for each other beside the history. Losing any of it costs only time."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ondatra_tui import __version__
from ondatra_tui.warehouse.contents import Contents, Relation
from ondatra_tui.warehouse.state import FORMAT

_RELEASE = f"{__version__}, format {FORMAT}"


class Note(NamedTuple):
    """What the store held when it had this mark, and the time zone that this config/ had set."""

    mark: str
    contents: Contents
    config: str
    zone: str


class Notes:
    def __init__(self, stem: Path) -> None:
        self._seen = Path(f"{stem}.seen.json")
        self._holder = Path(f"{stem}.pid")
        self.spill_folder = f"{stem}.spill-{os.getpid()}"

    def read(self) -> Note | None:
        try:
            release, mark, relations, states, fingerprints, macros, config, zone = json.loads(self._seen.read_bytes())
            contents = Contents({key: Relation(*each) for key, each in relations.items()}, states, fingerprints, macros)
        except (OSError, ValueError, TypeError, AttributeError):
            return None
        return Note(mark, contents, config, zone) if release == _RELEASE else None

    def write(self, note: Note) -> None:
        """A torn file is no JSON, and so counts as none."""
        known = note.contents.relations, note.contents.states, note.contents.fingerprints, note.contents.macros
        with suppress(OSError):
            self._seen.write_text(json.dumps([_RELEASE, note.mark, *known, note.config, note.zone]))

    def claim(self) -> None:
        """Says that the store is held by this process, which is one of ours."""
        if not self.claimed_by(os.getpid()):
            with suppress(OSError):
                self._holder.write_text(str(os.getpid()))

    def claimed_by(self, pid: int) -> bool:
        try:
            return self._holder.read_text() == str(pid)
        except OSError:
            return False
