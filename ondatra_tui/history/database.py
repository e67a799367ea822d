"""Opens the history. Each operation has its own connection, so any thread may call and the file may be deleted."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path, PurePath
from threading import Lock
from urllib.parse import quote

from ondatra_tui.errors import UnavailableError

FORMAT = 3
_LOCK_WAIT_SECONDS = 3.0
_OLDEST_SQLITE = (3, 35)
_CREATING = Lock()
"""Closing a file drops every lock that the process has on it, so no thread may connect while another creates it."""
_SOMEONE_ELSES = "SELECT count(*) > 0 AND sum(name IN ('series', 'verdicts', 'measurements')) < 3 FROM sqlite_master"

HistoryConnection = sqlite3.Connection


class HistoryError(UnavailableError):
    """Raised when the history cannot be used. No verdict depends on the history."""


class History:
    """The history file, with read and write transactions and migration on first use."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def refuse_if_newer(self) -> None:
        with suppress(sqlite3.Error, OSError):  # the error is reported when the history is actually used
            if self.path.exists():
                with closing(sqlite3.connect(self.path, timeout=0)) as connection:
                    self._format(connection)

    def create_if_missing(self) -> None:
        with suppress(UnavailableError, sqlite3.Error, OSError):  # the error is reported when the history is used
            if not self.path.exists():
                self._connect().close()

    def reading(self) -> AbstractContextManager[HistoryConnection]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[HistoryConnection]:
        # A deferred transaction that reads and then writes fails at once if another has committed in between.
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[HistoryConnection]:
        try:
            with closing(self._connect()) as connection:
                connection.execute(begin)
                yield connection
                connection.execute("COMMIT")
        except (sqlite3.Error, OSError, UnicodeError) as error:
            damaged = type(error) is sqlite3.DatabaseError
            advice = "; move it away, and a new one is started" if damaged else ""
            raise HistoryError(f"cannot use the history {self.path}: {error}{advice}") from None

    def _connect(self) -> HistoryConnection:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise HistoryError(
                f"the history needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}; "
                "install ondatra-tui with a Python that has a newer one"
            )
        with _CREATING:
            if not self.path.exists():  # it will hold sample rows, so nobody else may read it
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        connection = sqlite3.connect(self._uri(), uri=True, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
        connection.row_factory = sqlite3.Row
        try:
            if (version := self._format(connection)) < FORMAT:
                if version and not os.access(self.path.resolve().parent, os.W_OK):
                    return _migrated_copy(connection, version)
                self._migrate(connection)
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = ON")  # or replaced sample rows would linger in free pages
        except BaseException:
            connection.close()
            raise
        return connection

    def _uri(self) -> str:
        """Build the URI. Even a reader creates a write-ahead log, unless the file is declared immutable."""
        path = self.path.resolve()
        frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        return f"{sqlite_uri(path)}?immutable=1" if frozen else sqlite_uri(path)

    def _migrate(self, connection: HistoryConnection) -> None:
        if connection.execute(_SOMEONE_ELSES).fetchone()[0]:
            raise HistoryError(f"{self.path} holds another program's tables; give the history a file of its own")
        # Several threads or processes may find a new history at once. The lock file stays, as others may wait on it.
        with closing(sqlite3.connect(f"{self.path}-lock", timeout=_LOCK_WAIT_SECONDS)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            if (version := self._format(connection)) < FORMAT:
                connection.execute("PRAGMA journal_mode = WAL")
                _bring_up_to_date(connection, version, self.path)

    def _format(self, connection: HistoryConnection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise UnavailableError(
                f"the history {self.path} has format {version}, and this release reads {FORMAT}; upgrade ondatra-tui"
            )
        return version


def _bring_up_to_date(connection: HistoryConnection, version: int, path: Path | None) -> None:
    """Make the tables of a new history, or convert those of an old one, in one transaction."""
    from ondatra_tui.history.schema import create_tables

    # Take the write lock first. A reader of a new log holds it briefly, and a statement that has begun to read
    # cannot wait for it.
    connection.execute("BEGIN IMMEDIATE")
    if version:
        from ondatra_tui.upgrades import upgrade_history

        upgrade_history(connection, version, path)
    else:
        create_tables(connection)
    connection.execute(f"PRAGMA user_version = {FORMAT}")
    connection.execute("COMMIT")


def _migrated_copy(connection: HistoryConnection, version: int) -> HistoryConnection:
    """Replace the connection to an older history that cannot be written by one to a read-only copy in memory."""
    copy = sqlite3.connect(":memory:", isolation_level=None)
    copy.row_factory = sqlite3.Row
    with closing(connection):
        connection.backup(copy)
    _bring_up_to_date(copy, version, None)
    copy.execute("PRAGMA query_only = ON")
    return copy


def sqlite_uri(path: PurePath) -> str:
    """The URI of an absolute path. `Path.as_uri` makes a Windows share's server the host, which SQLite refuses."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), safe="/:")


def insert(connection: HistoryConnection, table: str, row: Mapping[str, object], *, replace: bool = False) -> int:
    """Insert a row and return its id. Every run does, and sqlite-utils would add its import to each."""
    verb = "INSERT OR REPLACE" if replace else "INSERT"
    statement = f"{verb} INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return connection.execute(statement, tuple(row.values())).lastrowid or 0


def update(connection: HistoryConnection, table: str, id_: int, cells: Mapping[str, object]) -> None:
    assignments = ", ".join(f"{name} = ?" for name in cells)
    connection.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", (*cells.values(), id_))
