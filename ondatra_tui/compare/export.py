"""Saves a query's rows in a file: CSV or Parquet for the user, or a scratch file to page through."""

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
from ondatra_tui.store.parquet_types import interval_fits, parquet_type

_FORMULA_START = literal(r"^([\t\r]|[\s\pZ]*[-+=@－＋＝＠])")
"""Matches text that a spreadsheet would evaluate. An apostrophe in front keeps it text."""
PAGE_ROWS = 128
_ROW_GROUP = 8192  # DuckDB reads one row group for a page, so a small one keeps paging quick
_POSITION = "_ondatra_position"


def export(conn: Connection, query: str, path: Path) -> int:
    """Write the rows in the format that the file's suffix names, and return their number."""
    source = f"({query}\n)"
    cell, format_ = (_csv_cell, "csv") if path.suffix.lower() == ".csv" else (_parquet_cell, "parquet")
    cells = ", ".join(cell(conn, source, name, type_) for name, type_ in conn.columns(source).items())
    # Straight from the query, since a table in between need not keep its ORDER BY.
    target = f"{literal(str(path))} (FORMAT {format_}, USE_TMP_FILE true)"
    return conn.write(f"COPY (SELECT {cells} FROM {source}) TO {target}", source)


def _csv_cell(conn: Connection, source: str, name: str, type_: str) -> str:
    value = identifier(name) if is_number(type_) else _as_text(f"{identifier(name)}::VARCHAR")
    return f"{value} AS {identifier(conn.value(f'SELECT {_as_text(literal(name))}'))}"


def _as_text(text: str) -> str:
    return f"CASE WHEN regexp_matches({text}, {_FORMULA_START}) THEN '''' || {text} ELSE {text} END"


def _parquet_cell(conn: Connection, source: str, name: str, type_: str) -> str:
    """Intervals become text if Parquet would change any of them, and always inside a nested value."""
    column, parsed = identifier(name), duckdb().sqltype(type_)
    fits = f"SELECT bool_and({interval_fits(column)} AND NOT contains({column}::VARCHAR, '-')) FROM {source}"
    as_text = conn.value(fits) is False if type_ == "INTERVAL" else True
    kept = parquet_type(parsed, "VARCHAR" if as_text else "INTERVAL")
    return column if kept == type_ else f"{column}::{kept} AS {column}"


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
