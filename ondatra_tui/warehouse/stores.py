"""Where the tables are kept. All that differs between one store and another is behind `Store`."""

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
    """The store cannot be had now, and may be later."""

    def __init__(self, message: str, holder: int | None = None) -> None:
        super().__init__(message)
        self.holder = holder


class Conflict(Exception):
    """Another writer's commit came first, and ours is rolled back."""


class Writes(NamedTuple):
    """What others have committed."""

    models: frozenset[str]
    """Those that another ondatra-tui ran."""
    tables: frozenset[str]
    """Those that other programs made or wrote to."""
    outside: bool
    """Whether other programs did anything at all. They may only have dropped a table."""


class Store(Protocol):
    name: str
    """What plain DuckDB would call it, or nothing."""
    shared: bool
    """Others can commit while it is attached."""
    parallel: bool
    """Several threads can work on it at once."""
    alters_types: bool
    """ALTER TABLE can give a column any other type."""

    def attach(self, cursor: Cursor, *, read_only: bool) -> None:
        """As `cursor.catalog`. Raises Busy or Unusable."""

    def check(self, cursor: Cursor) -> None:
        """Raises Unusable if the store has gone away."""

    def mark(self, cursor: Cursor) -> str:
        """Names the store's present state, so that a later write by anyone can be noticed."""

    def glimpse(self) -> str | None:
        """The mark, if it shows without attaching."""

    def is_free(self) -> bool:
        """Whether nobody holds it, as far as that shows from outside. Never asked while we hold it."""

    def writes(self, cursor: Cursor, since: str | None) -> Writes | None:
        """Since a mark, or ever, leaving out our own since attaching. None if there is no telling."""

    def state_table(self, key: str) -> str:
        """The name of the table that holds this model's state."""

    def storable(self, cursor: Cursor, query: str) -> str:
        """The query, on the same lines, with types that the store keeps exactly."""

    def commit(self, cursor: Cursor, model: Model) -> None:
        """Raises Conflict or Unusable."""

    def rollback(self, cursor: Cursor) -> None: ...

    def flush(self, cursor: Cursor) -> None:
        """Finishes our own writes, so that a mark made next still holds once the store is let go."""


def refuse_if_held(name: str, error: QueryFailed) -> None:
    """Raises Busy if the error is about the lock on a DuckDB file."""
    if holder := re.search(r"(?:lock is held|already open) in\s+(.*?) \(PID (\d+)\)", str(error)):
        raise Busy(f"{name} is held by {holder[1]} (PID {holder[2]})", int(holder[2])) from None
    if re.search("set lock on file|file handle conflict", str(error)):
        raise Busy(f"{name} is held by another program") from None


class FileStore:
    """One DuckDB file, which one process can hold at a time."""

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
        """It is ours for as long as it is attached."""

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
