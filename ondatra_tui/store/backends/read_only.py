"""The store for a DuckDB file that another program owns. We only read it, and keep our state in a file of our own."""

from contextlib import suppress
from pathlib import Path

from ondatra_tui.store.backends.file import FileStore
from ondatra_tui.store.connection import STATE_CATALOG, Connection
from ondatra_tui.store.errors import MissingDatabase, QueryFailed


class ReadOnlyStore(FileStore):
    """A store whose models are all external."""

    keeps_name = True

    def __init__(self, path: Path, state: Path, builder: str) -> None:
        super().__init__(path)
        self._builder = builder  # the owner's command that creates the file
        self._state = FileStore(state)

    @property
    def state_path(self) -> Path:
        return self._state.path

    def switch(self, path: Path, state: Path) -> None:
        """Read these files from now on."""
        self.path, self._state = path, FileStore(state)

    def attach(self, conn: Connection, *, read_only: bool) -> None:
        if not self.path.exists():
            raise MissingDatabase(f"{self.path} does not exist yet; `{self._builder}` creates it")
        # The state comes first, so that the owner is not locked out while we wait for another run of ours.
        self._attach_state(conn, read_only=read_only)
        try:
            super().attach(conn, read_only=True)
        except BaseException:
            with suppress(QueryFailed):
                conn.rows(f"DETACH {STATE_CATALOG}")
            raise

    def _attach_state(self, conn: Connection, *, read_only: bool) -> None:
        conn.separate_state = True
        if read_only and not self._state.path.exists():
            conn.rows(f"ATTACH ':memory:' AS {STATE_CATALOG}")
        else:
            self._state.attach_as(conn, STATE_CATALOG, read_only=read_only)

    def detach(self, conn: Connection) -> None:
        super().detach(conn)
        conn.rows(f"DETACH {STATE_CATALOG}")

    def peek_version(self) -> str:
        return f"{super().peek_version()} {self._state.peek_version()}"

    def checkpoint(self, conn: Connection) -> None:
        conn.rows(f"CHECKPOINT {STATE_CATALOG}")
