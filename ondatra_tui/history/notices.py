"""Stores what `--on-change` knows to be failing, and the notices that it has yet to send.

They have a SQLite file of their own beside the history, because it stays locked while the user's command runs.
"""

import json
import sqlite3
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager
from pathlib import Path

from ondatra_tui.errors import UnavailableError

_MOST_UNSENT = 1000
_TABLES = (
    "failures (sender TEXT, model TEXT, failures TEXT NOT NULL, PRIMARY KEY (sender, model))",
    "unsent (id INTEGER PRIMARY KEY, sender TEXT NOT NULL, line TEXT NOT NULL)",
)


class Notices:
    """The failures and unsent notices of one sender, which is `run` or `watch`."""

    def __init__(self, db: sqlite3.Connection, sender: str) -> None:
        self._db, self._sender = db, sender

    def failures(self) -> dict[str, set[str]]:
        """Return each model's failures as of its last notice."""
        rows = self._db.execute("SELECT model, failures FROM failures WHERE sender = ?", [self._sender])
        return {model: set(json.loads(failures)) for model, failures in rows}

    def add(self, model: str, failures: Set[str], line: str) -> None:
        """Queue a notice, and remember the failures that it reports."""
        self._db.execute("REPLACE INTO failures VALUES (?, ?, ?)", [self._sender, model, json.dumps(sorted(failures))])
        self._db.execute("INSERT INTO unsent (sender, line) VALUES (?, ?)", [self._sender, line])

    def unsent(self) -> list[str]:
        rows = self._db.execute("SELECT line FROM unsent WHERE sender = ? ORDER BY id", [self._sender])
        return [line for (line,) in rows]

    def mark_sent(self) -> None:
        self._db.execute("DELETE FROM unsent WHERE sender = ?", [self._sender])

    def drop_oldest(self) -> None:
        """Limit the unsent notices, so that a command that never works cannot fill the disk."""
        newest = "SELECT id FROM unsent WHERE sender = ?1 ORDER BY id DESC LIMIT ?2"
        self._db.execute(f"DELETE FROM unsent WHERE sender = ?1 AND id NOT IN ({newest})", [self._sender, _MOST_UNSENT])


@contextmanager
def open_notices(history: Path, sender: str, wait: float) -> Iterator[Notices]:
    """Open the notices in a transaction that excludes other processes, so that no two send the same one."""
    path = Path(f"{history}-notices")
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
