"""Distinguishes the tables and views that we built from those that another program put in their place.
The marker is a table comment, which survives UPDATE and ALTER but not CREATE OR REPLACE. If a user overwrites it
with a description, the table is recognized by its rows, and the marker moves to a column's comment."""

from contextlib import suppress

from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.state.fingerprint import Fingerprint

OWNER_COMMENT = "Built by ondatra-tui"
VIEW_ALIAS = "_ondatra_model"
"""A view carries its mark in its query."""


def has_mark(comment: str | None, view_query: str | None) -> bool:
    return (comment or "").startswith(OWNER_COMMENT) or (view_query or "").rstrip(";").endswith(f") AS {VIEW_ALIAS}")


def tables_with_marked_column(conn: Connection) -> list[tuple[str, str]]:
    """List the schema and name of each table that has our marker on a column."""
    return conn.rows(
        "SELECT schema_name, table_name FROM duckdb_columns() "
        f"WHERE database_name = {literal(conn.catalog)} AND comment = {literal(OWNER_COMMENT)}"
    )


def is_as_committed(conn: Connection, relation: str, content: str) -> bool:
    """Whether it holds exactly the rows that we last committed, so that rebuilding it loses nobody's work."""
    with suppress(QueryFailed):
        return str(Fingerprint.of(conn, relation)) == content
    return False


def mark_column(conn: Connection, schema: str, table: str) -> None:
    """Marks the first column that has no comment, if there is one."""
    columns = conn.rows(
        f"SELECT column_name FROM duckdb_columns() WHERE database_name = {literal(conn.catalog)} "
        f"AND lower(schema_name) = lower({literal(schema)}) AND lower(table_name) = lower({literal(table)}) "
        "AND comment IS NULL ORDER BY column_index ASC LIMIT 1"
    )
    for (column,) in columns:
        conn.rows(f"COMMENT ON COLUMN {identifier(conn.catalog, schema, table, column)} IS {literal(OWNER_COMMENT)}")
