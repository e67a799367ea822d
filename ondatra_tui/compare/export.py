"""Saves a query's rows in a CSV or Parquet file."""

from pathlib import Path

from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import is_number
from ondatra_tui.store.connection import Connection

_FORMULA_START = literal(r"^([\t\r]|[\s\pZ]*[-+=@－＋＝＠])")
"""Matches text that a spreadsheet would evaluate. An apostrophe in front keeps it text."""


def export(conn: Connection, query: str, path: Path) -> int:
    """Write the rows in the format that the file's suffix names, and return their number."""
    staged, count = conn.stage(f"FROM ({query}\n)")
    cell, format_ = (_csv_cell, "csv") if path.suffix.lower() == ".csv" else (_parquet_cell, "parquet")
    cells = ", ".join(cell(conn, name, type_) for name, type_ in conn.columns(staged).items())
    conn.rows(f"COPY (SELECT {cells} FROM {staged}) TO {literal(str(path))} (FORMAT {format_}, USE_TMP_FILE true)")
    return count


def _csv_cell(conn: Connection, name: str, type_: str) -> str:
    value = identifier(name) if is_number(type_) else _as_text(f"{identifier(name)}::VARCHAR")
    return f"{value} AS {identifier(conn.value(f'SELECT {_as_text(literal(name))}'))}"


def _as_text(text: str) -> str:
    return f"CASE WHEN regexp_matches({text}, {_FORMULA_START}) THEN '''' || {text} ELSE {text} END"


def _parquet_cell(_: Connection, name: str, type_: str) -> str:
    """Parquet has no 128-bit integer, which is the type of a sum of integers, and DuckDB would round it to a double."""
    column = identifier(name)
    return f"{column}::DECIMAL(38, 0) AS {column}" if type_ in {"HUGEINT", "UHUGEINT"} else column
