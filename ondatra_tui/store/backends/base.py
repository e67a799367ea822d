"""The `Store` interface, which hides where tables are kept."""

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import Busy, QueryFailed

COMMON_STATE_TABLE = "models"


class ExternalChanges(NamedTuple):
    """The changes that other writers have committed."""

    models: frozenset[str]  # the models that another ondatra-tui ran
    tables: frozenset[str]  # the tables that other programs created or wrote to
    outside: bool  # whether other programs changed anything, even if they only dropped a table


class Store(ABC):
    """Where tables are kept. The defaults suit a DuckDB file, and a DuckLake overrides them."""

    name = ""  # the name that plain DuckDB would give it
    shared = False  # whether others can commit while it is attached
    parallel = True  # whether several threads can work on it at once
    alters_types = True  # whether ALTER TABLE can give a column any other type
    keeps_name = False  # whether its owner's SQL names it, so that it cannot be attached under another name

    @abstractmethod
    def attach(self, conn: Connection, *, read_only: bool) -> None:
        """Attach the store under the connection's catalog name, or raise if it is busy or unavailable."""

    def detach(self, conn: Connection) -> None:
        conn.rows(f"DETACH {identifier(conn.catalog)}")

    @abstractmethod
    def version(self, conn: Connection) -> str:
        """Return the store's current version, so that any later write can be detected."""

    def peek_version(self) -> str | None:
        """Return the version, if it can be read without attaching."""
        return None

    @abstractmethod
    def changes_since(self, conn: Connection, since: str | None) -> ExternalChanges | None:
        """Return others' changes since a version, or ever, without our own since attaching. None if unknown."""

    def state_table(self, key: str) -> str:
        """The name of the table that holds this model's state."""
        return COMMON_STATE_TABLE

    def storable(self, conn: Connection, query: str) -> str:
        """Cast the query to types that the store keeps exactly, without changing its line numbers."""
        return f"FROM ({query}\n)"

    @abstractmethod
    def commit(self, conn: Connection, *models: Model) -> None:
        """Commit, or raise if there is a conflict or the store is unavailable."""

    def rollback(self, conn: Connection) -> None:
        conn.rollback()

    def ping(self, conn: Connection) -> None:  # noqa: B027 (a file is locked for as long as it is attached)
        """Raise if the store is no longer reachable."""

    def checkpoint(self, conn: Connection) -> None:  # noqa: B027 (a lake's upkeep is its owner's decision)
        """Checkpoint our writes, so that a version read next is still valid after detaching."""


def refuse_if_held(name: str, error: QueryFailed) -> None:
    """Raises Busy if the error is about the lock on a DuckDB file."""
    if holder := re.search(r"(?:lock is held|already open) in\s+(.*?) \(PID (\d+)\)", str(error)):
        raise Busy(f"{name} is held by {holder[1]} (PID {holder[2]})", int(holder[2])) from None
    if re.search("set lock on file|file handle conflict", str(error)):
        raise Busy(f"{name} is held by another program") from None
