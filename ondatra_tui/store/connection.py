"""Wraps one thread's DuckDB connection, with complete fetches, plain error messages and cancellation."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ondatra_tui.errors import Cancelled
from ondatra_tui.redaction import redact
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.errors import QueryFailed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SOURCE_ECHO = re.compile(r"\n+LINE (\d+):.*", re.DOTALL)
CATALOG = "_ondatra_db"
"""The name that the store is attached under if it cannot have its own."""
STATE_CATALOG = "_ondatra_state"
"""The name of the database that holds the models' state, if that is apart from their tables."""
_INTERNAL_HINT = re.compile(
    r'(?m)^Did you mean "(?:\w+\.)*(?:pg_|pragma_|duckdb_|sqlite_|information_schema\.|_ondatra[._](?!db)).*$'
)
_MESSAGE_LINES = 6


def duckdb() -> Any:
    """Import duckdb on first use. Commands that read only the history never need it."""
    return import_module("duckdb")


def _failure(error: Exception) -> QueryFailed:
    """Convert a DuckDB error to ours, dropping its copy of the source and its long advice."""
    text = _INTERNAL_HINT.sub("", str(error))
    echo = _SOURCE_ECHO.search(text)
    lines = [line.strip() for line in (text[: echo.start()] if echo else text).splitlines() if line.strip()]
    source = [line for line in lines[_MESSAGE_LINES:] if line.startswith("file = ")]
    message = "\n".join(line[:400] for line in [*lines[:_MESSAGE_LINES], *source])
    return QueryFailed(redact(message), int(echo[1]) if echo else None)


class Connection:
    """One thread's connection to DuckDB."""

    def __init__(self, raw: "DuckDBPyConnection") -> None:
        self.raw = raw
        self.catalog = CATALOG  # the name under which the store is attached
        self.state_catalog = CATALOG  # and that of the database that holds the models' state
        self.cancelled = False
        self._scratch: list[str] = []

    @contextmanager
    def translating(self) -> Iterator["DuckDBPyConnection"]:
        """Yield the raw connection, converting DuckDB's exceptions to ours."""
        if self.cancelled:
            raise Cancelled
        try:
            yield self.raw
        except (duckdb().Error, UnicodeError) as error:
            raise (Cancelled() if self.cancelled else _failure(error)) from None
        except RuntimeError as error:
            if str(error) != "Query interrupted":  # as DuckDB reports Ctrl+C on the main thread
                raise
            self.raw.interrupt()
            raise KeyboardInterrupt from None

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a statement and fetch every row. DuckDB streams, so an error in a late row would otherwise be lost."""
        with self.translating() as connection:
            return connection.execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def count(self, rows: str) -> int:
        """Count the rows of a relation, which a WHERE may follow."""
        return int(self.value(f"SELECT count(*) FROM {rows}"))

    def exists(self, relation: str, condition: str = "true") -> bool:
        return bool(self.value(f"SELECT EXISTS (FROM {relation} WHERE {condition})"))

    def columns(self, relation: str) -> Columns:
        with self.translating() as connection:
            bound = connection.sql(f"FROM {relation}")
            return Columns(zip(bound.columns, map(str, bound.types), strict=True))

    def stage(self, query: str) -> tuple[str, int]:
        """Save a query's result in a table that lasts until `drop_scratch`, and return its name and row count."""
        name = f"temp.main._ondatra_{len(self._scratch)}"
        self._scratch.append(name)
        return name, self.write(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}", name)

    def write(self, statement: str, rows: str) -> int:
        """Run a statement and return how many rows it wrote. With a PIVOT DuckDB does not say, so `rows` is counted."""
        written = self.rows(statement)
        return int(written[0][0]) if written else self.count(rows)

    def drop_scratch(self) -> None:
        with suppress(duckdb().Error):
            while self._scratch:
                self.raw.execute(f"DROP TABLE IF EXISTS {self._scratch.pop()}")

    @property
    def aborted(self) -> bool:
        """Whether an error has aborted the transaction, in which case COMMIT would silently roll back."""
        try:
            self.rows("SELECT 1")
        except QueryFailed:
            return True
        return False

    def rollback(self) -> None:
        """Roll back any open transaction. An interrupt meant for its last statement may hit the rollback instead."""
        while True:
            try:
                self.raw.execute("ROLLBACK")
            except duckdb().InterruptException:
                continue
            except duckdb().Error:
                pass
            return

    def cancel(self) -> None:
        """Interrupt from any thread. An interrupt between statements is lost, so repeat until the work has stopped."""
        self.cancelled = True
        with suppress(duckdb().Error):
            self.raw.interrupt()

    def progress(self) -> float:
        """Return the running statement's progress from 0 to 1, or 0 if DuckDB does not know it."""
        try:
            return min(max(self.raw.query_progress() / 100, 0.0), 1.0)
        except duckdb().Error:
            return 0.0
