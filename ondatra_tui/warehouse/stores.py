"""The `Store` interface, which hides where tables are kept, and its implementation for a DuckDB file."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple, Protocol

from ondatra_tui.errors import Unusable
from ondatra_tui.project.model import Model
from ondatra_tui.project.source import file_stamp
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed

COMMON_STATE_TABLE = "models"


class Busy(Unusable):
    """Raised when the store is unavailable now, but may be available later."""

    def __init__(self, message: str, holder: int | None = None) -> None:
        super().__init__(message)
        self.holder = holder


class Conflict(Exception):
    """Raised when another writer committed first, so that our transaction was rolled back."""


class Writes(NamedTuple):
    """The changes that other writers have committed."""

    models: frozenset[str]  # the models that another ondatra-tui ran
    tables: frozenset[str]  # the tables that other programs created or wrote to
    outside: bool  # whether other programs changed anything, even if they only dropped a table


class Store(Protocol):
    """The interface to where tables are kept: a DuckDB file or a DuckLake."""

    name: str  # the name that plain DuckDB would give it, or empty
    shared: bool  # whether others can commit while it is attached
    parallel: bool  # whether several threads can work on it at once
    alters_types: bool  # whether ALTER TABLE can give a column any other type

    def attach(self, cursor: Cursor, *, read_only: bool) -> None:
        """Attach the store under the connection's catalog name, or raise if it is busy or unavailable."""

    def check(self, cursor: Cursor) -> None:
        """Raise if the store is no longer reachable."""

    def mark(self, cursor: Cursor) -> str:
        """Return the store's current version, so that any later write can be detected."""

    def glimpse(self) -> str | None:
        """Return the version, if it can be read without attaching."""

    def is_free(self) -> bool:
        """Return whether the store looks unlocked from outside. Never called while we hold it."""

    def writes(self, cursor: Cursor, since: str | None) -> Writes | None:
        """Return others' changes since a version, or ever, without our own since attaching. None if unknown."""

    def state_table(self, key: str) -> str:
        """The name of the table that holds this model's state."""

    def storable(self, cursor: Cursor, query: str) -> str:
        """Cast the query to types that the store keeps exactly, without changing its line numbers."""

    def commit(self, cursor: Cursor, model: Model) -> None:
        """Commit, or raise if there is a conflict or the store is unavailable."""

    def rollback(self, cursor: Cursor) -> None: ...

    def flush(self, cursor: Cursor) -> None:
        """Checkpoint our writes, so that a version read next is still valid after detaching."""


def refuse_if_held(name: str, error: QueryFailed) -> None:
    """Raises Busy if the error is about the lock on a DuckDB file."""
    if holder := re.search(r"(?:lock is held|already open) in\s+(.*?) \(PID (\d+)\)", str(error)):
        raise Busy(f"{name} is held by {holder[1]} (PID {holder[2]})", int(holder[2])) from None
    if re.search("set lock on file|file handle conflict", str(error)):
        raise Busy(f"{name} is held by another program") from None


class FileStore:
    """A store in one DuckDB file, which one process can hold at a time."""

    shared = False
    parallel = True
    alters_types = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name.lstrip(".").partition(".")[0]

    def attach(self, cursor: Cursor, *, read_only: bool) -> None:
        exists = self.path.exists()
        if read_only and not exists:
            raise Unusable(f"{self.path} does not exist yet; `ondatra-tui run` builds it")
        # A new file gets the older format, which programs that are still on DuckDB 1.5 can open too.
        option = ", READ_ONLY" if read_only else "" if exists else ", STORAGE_VERSION 'v1.5.0'"
        try:
            cursor.rows(f"ATTACH {literal(str(self.path))} AS {identifier(cursor.catalog)} (TYPE duckdb{option})")
        except QueryFailed as error:
            refuse_if_held(self.path.name, error)
            raise Unusable(f"cannot open {self.path}: {error}") from None

    def check(self, cursor: Cursor) -> None:
        """Do nothing: the file is locked for as long as it is attached."""

    def mark(self, cursor: Cursor) -> str:
        return self.glimpse()

    def glimpse(self) -> str:
        # Only ever stat the file: opening and closing it would drop DuckDB's lock.
        log = file_stamp(f"{self.path}.wal")
        return f"{file_stamp(self.path)} {log if log and log[0] else None}"

    def is_free(self) -> bool:
        try:
            with self.path.open("r+b") as file:  # on Windows this fails if it is held
                if sys.platform != "win32":
                    os.lockf(file.fileno(), os.F_TEST, 0)
        except OSError:
            return False
        return True

    def writes(self, cursor: Cursor, since: str | None) -> None:
        return None

    def state_table(self, key: str) -> str:
        return COMMON_STATE_TABLE

    def storable(self, cursor: Cursor, query: str) -> str:
        return f"FROM ({query}\n)"

    def commit(self, cursor: Cursor, model: Model) -> None:
        try:
            cursor.rows("COMMIT")
        except QueryFailed as error:
            raise Unusable(f"cannot commit {model.name} to {self.path}: {error}") from None

    def rollback(self, cursor: Cursor) -> None:
        cursor.rollback()

    def flush(self, cursor: Cursor) -> None:
        cursor.rows(f"CHECKPOINT {identifier(cursor.catalog)}")
