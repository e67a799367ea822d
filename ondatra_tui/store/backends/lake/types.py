"""Maps DuckDB's types to those that a lake can store. Values that Parquet would silently round are cast or refused."""

from typing import Any

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed

_STAND_INS = {
    # Parquet would hold these two as DOUBLE, and sum() of any integer is one. Past 38 digits the cast raises.
    "hugeint": "DECIMAL(38,0)",
    "uhugeint": "DECIMAL(38,0)",
    "time with time zone": "VARCHAR",  # it would lose its offset
    "time_ns": "VARCHAR",
    "enum": "VARCHAR",
    "bit": "VARCHAR",
    "bignum": "VARCHAR",
    "null": "INTEGER",
}
_LONGEST_INTERVAL_HOURS = 2**32 // 3_600_000
"""Parquet counts the part of an interval below its days in milliseconds, and in 32 bits."""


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
        fits = f"microsecond({column}) % 1000 = 0 AND hour({column}) < {_LONGEST_INTERVAL_HOURS}"
        complaint = literal(f"DuckLake would round the interval in {name}; store epoch() of it instead: ")
        return f"CASE WHEN NOT ({fits}) THEN error({complaint} || {column}) ELSE {column} END"
    kept = _kept(name, type_)
    return None if kept == str(type_) else f"{column}::{kept}"


def _kept(name: str, type_: Any) -> str:
    if type_.id == "interval":
        raise InputError(f"DuckLake could round the intervals inside {name}; store epoch() of them instead")
    if type_.id not in {"list", "array", "map", "struct"}:
        return _STAND_INS.get(type_.id, str(type_))
    children = [(field, child) for field, child in type_.children if not isinstance(child, int)]
    kept = [_kept(name, child) for _, child in children]
    if type_.id != "array" and kept == [str(child) for _, child in children]:
        return str(type_)
    if type_.id == "struct":
        fields = (f"{identifier(field)} {child}" for (field, _), child in zip(children, kept, strict=True))
        return f"STRUCT({', '.join(fields)})"
    return f"MAP({', '.join(kept)})" if type_.id == "map" else f"{kept[0]}[]"
