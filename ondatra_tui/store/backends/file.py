"""The stores that keep all tables in one DuckDB file: our own, or one that dbt owns."""

import json
from collections.abc import Set
from contextlib import ExitStack, suppress
from pathlib import Path

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import file_stamp
from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import table_key
from ondatra_tui.store.backends.base import COMMON_STATE_TABLE, ExternalChanges, Store, refuse_if_held
from ondatra_tui.store.connection import STATE_CATALOG, Connection
from ondatra_tui.store.errors import MissingDatabase, QueryFailed
from ondatra_tui.store.state.model_state import SCHEMA

LOGS = (".wal", "-wal")  # DuckDB's and SQLite's


class FileStore(Store):
    """A store in one DuckDB file, which one process can hold at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name.lstrip(".").partition(".")[0]
        self._needs_vacuum = False  # whether a table that keeps its rows was written since the last checkpoint
        self._expected: dict[tuple[str | None, str], frozenset[str]] = {}

    def attach(self, conn: Connection, *, read_only: bool, catalog: str = "") -> None:
        name, exists = identifier(catalog or conn.catalog), self.path.exists()
        if read_only and not exists:
            raise MissingDatabase(f"{self.path} does not exist yet; `ondatra-tui run` builds it")
        # A new file gets the older format, which programs that are still on DuckDB 1.5 can open too.
        option = ", READ_ONLY" if read_only else "" if exists else ", STORAGE_VERSION 'v1.5.0'"
        try:
            conn.rows(f"ATTACH {literal(str(self.path))} AS {name} (TYPE duckdb{option})")
        except QueryFailed as error:
            refuse_if_held(self.path.name, error)
            raise UnavailableError(f"cannot open {self.path}: {error}") from None

    def version(self, conn: Connection) -> str:
        return self.peek_version()

    def peek_version(self) -> str:
        return version_of(self.path)

    def expect_changes(self, since: str, tables: Set[str] | None) -> None:
        """Note that only these tables and the state have changed since a version, so that no other is read again."""
        changed = None if tables is None else frozenset({*tables, table_key(SCHEMA, COMMON_STATE_TABLE)})
        self._expected = {(since, self.peek_version()): changed} if changed else {}

    def changes_since(self, conn: Connection, since: str | None) -> ExternalChanges | None:
        changed = self._expected.get((since, self.peek_version()))
        return ExternalChanges(frozenset(), changed, outside=False) if changed else None

    def commit(self, conn: Connection, *models: Model) -> None:
        self._needs_vacuum |= any(model.kind.is_incremental for model in models)
        try:
            conn.rows("COMMIT")
        except QueryFailed as error:
            raise UnavailableError(f"cannot commit {models[0].name} to {self.path}: {error}") from None

    def checkpoint(self, conn: Connection) -> None:
        # A vacuum may rewrite a table that is fresh from a CSV file, on one core, only to fill its row groups.
        tasks, locked = conn.row("SELECT current_setting('max_vacuum_tasks'), current_setting('lock_configuration')")
        with ExitStack() as restore:
            if not (self._needs_vacuum or locked):
                conn.rows("SET max_vacuum_tasks = 0")
                restore.callback(conn.rows, f"SET max_vacuum_tasks = {tasks}")
            conn.rows(f"CHECKPOINT {identifier(conn.catalog)}")
        self._needs_vacuum = False


class ReadOnlyStore(FileStore):
    """The file that dbt builds. It is only read, so the models' state has a file of its own."""

    keeps_name = True

    def __init__(self, path: Path, state: Path) -> None:
        super().__init__(path)
        self.state_path = state

    def switch(self, path: Path, state: Path) -> None:
        """Read these files from now on."""
        self.path, self.state_path = path, state

    def attach(self, conn: Connection, *, read_only: bool, catalog: str = "") -> None:
        if not self.path.exists():
            raise MissingDatabase(f"{self.path} does not exist yet; `dbt build` creates it")
        # The state comes first, so that the owner is not locked out while we wait for another run of ours.
        conn.state_catalog = STATE_CATALOG
        if read_only and not self.state_path.exists():
            conn.rows(f"ATTACH ':memory:' AS {STATE_CATALOG}")
        else:
            FileStore(self.state_path).attach(conn, read_only=read_only, catalog=STATE_CATALOG)
        try:
            super().attach(conn, read_only=True, catalog=catalog)
        except BaseException:
            with suppress(QueryFailed):
                conn.rows(f"DETACH {STATE_CATALOG}")
            raise

    def detach(self, conn: Connection) -> None:
        super().detach(conn)
        conn.rows(f"DETACH {STATE_CATALOG}")

    def peek_version(self) -> str:
        return f"{version_of(self.path)} {version_of(self.state_path)}"

    def checkpoint(self, conn: Connection) -> None:
        conn.rows(f"CHECKPOINT {STATE_CATALOG}")


def version_of(path: Path) -> str:
    """A text that changes with every write to a database file. An empty log comes and goes as it is read."""
    # Only ever stat the file: opening and closing it would drop DuckDB's lock.
    logs = (file_stamp(f"{path}{log}") for log in LOGS)
    return json.dumps([str(path), file_stamp(path), *(log for log in logs if log and log[0])])
