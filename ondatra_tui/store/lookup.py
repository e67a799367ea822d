"""Finds tables and views by name, in the store and in the databases that config/ attaches."""

from typing import NamedTuple

from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import SCHEMA

TABLES_AND_VIEWS = """(
    SELECT database_name, schema_name, table_name, internal, comment, NULL AS view_sql FROM duckdb_tables()
    UNION ALL SELECT database_name, schema_name, view_name, internal, comment, sql FROM duckdb_views())"""


class TableName(NamedTuple):
    """The full name of a table or a view."""

    catalog: str
    schema: str
    table: str

    def answers_to(self, parts: tuple[str, ...]) -> bool:
        """Whether DuckDB could take this name, or its ending, or `catalog.table` for the table."""
        own, given = [part.lower() for part in self], [part.lower() for part in parts]
        return own[-len(given) :] == given or own == [given[0], "main", *given[1:]]

    def shortest(self, conn: Connection) -> tuple[str, ...]:
        """The name, with a catalog only if that is not the store."""
        return self[1:] if self.catalog == conn.catalog else self


def table_names(conn: Connection) -> list[TableName]:
    rows = conn.rows(f"SELECT database_name, schema_name, table_name FROM {TABLES_AND_VIEWS} WHERE NOT internal")
    return sorted(TableName(*row) for row in rows if row[1] != SCHEMA)
