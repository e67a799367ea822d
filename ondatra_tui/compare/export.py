"""Saves a query's rows in a CSV or Parquet file."""

from pathlib import Path

from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import is_number
from ondatra_tui.store.connection import Connection, duckdb
from ondatra_tui.store.parquet_types import interval_fits, parquet_type

_FORMULA_START = literal(r"^([\t\r]|[\s\pZ]*[-+=@－＋＝＠])")
"""Matches text that a spreadsheet would evaluate. An apostrophe in front keeps it text."""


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
