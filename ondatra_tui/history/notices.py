"""Works out which changes of incidents `--on-change` has yet to hear of, and stores its unsent lines.

They have a SQLite file of their own beside the history, because it stays locked while the user's command runs.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path

from ondatra_tui.errors import UnavailableError
from ondatra_tui.history.incidents import Failure, Incident

_MOST_UNSENT = 1000
_TABLES = (
    "announced (sender TEXT, failure TEXT, parts TEXT NOT NULL, PRIMARY KEY (sender, failure))",
    "noted (sender TEXT, model TEXT, notes TEXT NOT NULL, PRIMARY KEY (sender, model))",
    "unsent (id INTEGER PRIMARY KEY, sender TEXT NOT NULL, line TEXT NOT NULL)",
)


class NoticeEvent(StrEnum):
    """What a notice tells."""

    OPENED = "opened"
    GREW = "grew"
    CLOSED = "closed"
    NOTED = "noted"


class Notices:
    """What one sender, which is `run` or `watch`, has announced and has yet to send."""

    def __init__(self, db: sqlite3.Connection, sender: str) -> None:
        self._db, self._sender = db, sender

    def news(self, incidents: Sequence[Incident], ran: Set[str]) -> list[tuple[NoticeEvent, Incident]]:
        """Return what has become of the incidents, which come oldest first, and take it as announced.

        Only an incident of the models that `ran` is announced as open, so that two jobs can share a project.
        """
        told = dict(self._db.execute("SELECT failure, parts FROM announced WHERE sender = ?", [self._sender]))
        unclaimed, closed, opened = set(told), [], []
        for incident in (one for one in incidents if one.is_open):
            unclaimed -= {failure.key for failure in incident.failures}
            if any(failure.model in ran for failure in incident.failures):
                if event := _change(incident, told):
                    opened.append((event, incident))
                self.announce(failure for failure in incident.failures if told.get(failure.key) != failure.parts)
        self._db.executemany(
            "DELETE FROM announced WHERE sender = ? AND failure = ?", [(self._sender, key) for key in unclaimed]
        )
        for incident in reversed(incidents):
            if unclaimed and (keys := unclaimed.intersection(failure.key for failure in incident.failures)):
                unclaimed -= keys
                closed.append((NoticeEvent.CLOSED, incident))
        return closed[::-1] + opened

    def announce(self, failures: Iterable[Failure]) -> None:
        rows = [(self._sender, failure.key, failure.parts) for failure in failures]
        self._db.executemany("REPLACE INTO announced VALUES (?, ?, ?)", rows)

    def note(self, model: str, notes: str) -> bool:
        """Remember what a model's latest delivery noted, and return whether that is news."""
        statement = "INSERT INTO noted VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET notes = ?3 WHERE notes <> ?3"
        return bool(self._db.execute(statement, [self._sender, model, notes]).rowcount and notes)

    def add(self, line: str) -> None:
        self._db.execute("INSERT INTO unsent (sender, line) VALUES (?, ?)", [self._sender, line])

    def unsent(self) -> list[str]:
        rows = self._db.execute("SELECT line FROM unsent WHERE sender = ? ORDER BY id", [self._sender])
        return [line for (line,) in rows]

    def keep_unsent(self, most: int = _MOST_UNSENT) -> None:
        """Keep only the newest unsent notices, so that a command that never works cannot fill the disk."""
        newest = "SELECT id FROM unsent WHERE sender = ?1 ORDER BY id DESC LIMIT ?2"
        self._db.execute(f"DELETE FROM unsent WHERE sender = ?1 AND id NOT IN ({newest})", [self._sender, most])


def _change(incident: Incident, told: dict[str, str]) -> NoticeEvent | None:
    """An open incident grows with another check, group or column of its root, but not with another day."""
    if not any(failure.key in told for failure in incident.failures):
        return NoticeEvent.OPENED
    own = [failure for failure in incident.failures if failure.model == incident.model]
    before = {(one.check, part) for one in own if one.key in told for part in ["", *told[one.key].split()]}
    grew = any((one.check, part) not in before for one in own for part in ["", *one.parts.split()])
    return NoticeEvent.GREW if grew else None


def notices_path(history: Path) -> Path:
    return Path(f"{history}-notices")


@contextmanager
def open_notices(history: Path, sender: str, wait: float) -> Iterator[Notices]:
    """Open the notices in a transaction that excludes other processes, so that no two send the same one."""
    path = notices_path(history)
    try:
        if not path.exists():
            path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=wait, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            for table in _TABLES:
                db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield Notices(db, sender)
            db.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise UnavailableError(f"cannot use {path}: {error}") from None
