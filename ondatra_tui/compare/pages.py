"""Keeps a query's rows in a scratch file, so that they can be paged through without holding the database."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from ondatra_tui.compare.preview import excerpt
from ondatra_tui.results import RowSet
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import is_number
from ondatra_tui.store.connection import Connection, duckdb

PAGE_ROWS = 128
_ROW_GROUP = 8192  # DuckDB reads one row group for a page, so a small one keeps paging quick
_POSITION = "_ondatra_position"


class RowPages:
    """The rows of a query. The file is private to the user, and is removed with this object or by `close`."""

    def __init__(self, conn: Connection, query: str) -> None:
        source = f"({query}\n)"
        self.columns = conn.columns(source)
        folder = tempfile.mkdtemp(prefix="ondatra-rows-")
        self.close = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._file = literal(str(file := Path(folder, "rows.parquet")))
        # Text keeps every value exactly, which Parquet's own types do not.
        texts = ", ".join(f"{identifier(name)}::VARCHAR AS {identifier(name)}" for name in self.columns)
        _save(conn, f"SELECT row_number() OVER () - 1 AS {_POSITION}, {texts} FROM {source}", file)
        self._reader = Connection(duckdb().connect(config={"threads": 1}))
        self._reader.rows("SET parquet_metadata_cache = true")
        lengths = f"coalesce(max(length(COLUMNS(* EXCLUDE ({_POSITION})))), 0)"
        self.count, *longest = self._reader.row(f"SELECT count(*), {lengths} FROM read_parquet({self._file})")
        self.longest = dict(zip(self.columns, longest, strict=True))
        """The most characters that each column holds."""

    def page(self, number: int) -> RowSet:
        """One page of rows, with long cells cut."""
        cells = ", ".join(
            f"{identifier(name)}::{type_ if is_number(type_) else 'VARCHAR'} AS {identifier(name)}"
            for name, type_ in self.columns.items()
        )
        rows = f"(SELECT {cells} FROM {self._between(number * PAGE_ROWS, PAGE_ROWS)})"
        return excerpt(self._reader, self.columns, rows, PAGE_ROWS)

    def record(self, position: int) -> tuple[str | None, ...]:
        """One row's values as text, uncut."""
        return self._reader.row(f"FROM {self._between(position, 1)}")[1:]

    def _between(self, first: int, count: int) -> str:
        return f"read_parquet({self._file}) WHERE {_POSITION} BETWEEN {first} AND {first + count - 1}"


def _save(conn: Connection, query: str, file: Path) -> None:
    """Without enable_external_access DuckDB may still write to its own temporary folder, so the file starts there."""
    is_free, own_folder = conn.row(
        "SELECT current_setting('enable_external_access'), current_setting('temp_directory')"
    )
    draft = file if is_free else Path(own_folder, f"{file.parent.name}.parquet")
    draft.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        conn.rows(f"COPY ({query}) TO {literal(str(draft))} (FORMAT parquet, ROW_GROUP_SIZE {_ROW_GROUP})")
        shutil.move(draft, file)
    finally:
        if not is_free:
            draft.unlink(missing_ok=True)
            with suppress(OSError):  # DuckDB has files of its own there
                draft.parent.rmdir()
