"""Maps DuckDB's types to those that a lake can store. Values that Parquet would silently round are cast or refused."""

from typing import Any

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.parquet_types import holds_intervals, interval_fits, parquet_type


def storable(conn: Connection, query: str) -> str:
    source = f"FROM ({query}\n)"
    try:
        with conn.translating() as raw:
            bound = raw.sql(source)
            columns = dict(zip(bound.columns, bound.types, strict=True))
    except QueryFailed:
        if not conn.aborted:
            conn.rows(f"DESCRIBE {source}")  # the same error, with its line
        raise
    cells = [f"{cell} AS {identifier(name)}" for name, type_ in columns.items() if (cell := _cell(name, type_))]
    return f"SELECT * REPLACE ({', '.join(cells)}) {source}" if cells else source


def _cell(name: str, type_: Any) -> str | None:
    """An expression for a column that cannot be stored as it is. It is one line, so that errors keep their lines."""
    column = identifier(name)
    if type_.id == "interval":
        complaint = literal(f"DuckLake would round the interval in {name}; store epoch() of it instead: ")
        return f"CASE WHEN NOT ({interval_fits(column)}) THEN error({complaint} || {column}) ELSE {column} END"
    if holds_intervals(type_):
        raise InputError(f"DuckLake could round the intervals inside {name}; store epoch() of them instead")
    return None if (kept := parquet_type(type_)) == str(type_) else f"{column}::{kept}"
