"""Fetches rows for display, as plain values that suit JSON and the screen."""

import json
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal

from ondatra_tui.checks.measurement import Row
from ondatra_tui.redaction import redact
from ondatra_tui.results import RowSet
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_nested, is_number
from ondatra_tui.store.connection import Connection

SAMPLE_ROWS = 5
CELL_CHARACTERS = 200
_BATCH = 2048


def _shown(name: str, type_: str, *, whole: bool) -> str:
    column = identifier(name)
    if is_number(type_) or type_ == "BOOLEAN":
        return f"{column}::VARCHAR::DOUBLE" if type_ == "FLOAT" else column
    if whole:
        return f"to_json({column})" if is_nested(type_) else f"{column}::VARCHAR"
    # Leave extra length, so that a credential at the cut is still whole when it is redacted.
    return f"left({column}::VARCHAR, {5 * CELL_CHARACTERS})"


def _cell(value: object) -> object:
    if isinstance(value, str):
        return redact(value)[:CELL_CHARACTERS]
    if isinstance(value, Decimal):
        return float(value) if Decimal(str(float(value))) == value else str(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def excerpt(conn: Connection, columns: Mapping[str, str], source: str, limit: int) -> RowSet:
    """The first rows of `SELECT … FROM source`, with long cells cut."""
    cells = ", ".join(_shown(name, type_, whole=False) for name, type_ in columns.items())
    rows = conn.rows(f"SELECT {cells} FROM (SELECT * FROM {source} LIMIT {limit})")
    return RowSet(tuple(columns), tuple(tuple(map(_cell, row)) for row in rows))


def sample(conn: Connection, columns: Mapping[str, str], source: str) -> tuple[Row, ...]:
    table = excerpt(conn, columns, source, SAMPLE_ROWS)
    return tuple(dict(zip(table.columns, row, strict=True)) for row in table.rows)


def stream(conn: Connection, query: str) -> Iterator[RowSet]:
    """Yield a query's whole result in batches. The first batch is yielded even if it is empty."""
    source = f"({query}\n)"
    columns = conn.columns(source)
    nested = [is_nested(type_) for type_ in columns.values()]
    cells = ", ".join(_shown(name, type_, whole=True) for name, type_ in columns.items())
    with conn.translating() as raw:
        raw.execute(f"SELECT {cells} FROM {source}")
        while True:
            batch = raw.fetchmany(_BATCH)
            if any(nested):
                batch = [
                    tuple(_decoded(cell) if n else cell for cell, n in zip(row, nested, strict=True)) for row in batch
                ]
            yield RowSet(tuple(columns), tuple(batch))
            if len(batch) < _BATCH:
                return


def _decoded(text: str | None) -> object:
    return text and json.loads(text, parse_constant=str)
