"""Keeps a model's rows readable in a dry run, while a second build replaces its table."""

from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.session import Session

MOVED_ROWS = 50_000
"""From this size a table is renamed, which takes no time, and not copied."""


def keep_rows(session: Session, model: Model, rows: int) -> str:
    """Return a relation that holds the model's present rows until the dry run is rolled back."""
    conn = session.dry_run
    assert conn
    if not model.kind.stores_rows or rows < MOVED_ROWS or session.store.shared or _has_index(conn, model):
        return conn.stage(f"FROM {model.relation}")[0]
    name = f"_ondatra_before_{model.table}"
    table, kept = (identifier(conn.catalog, model.schema, table) for table in (model.table, name))
    conn.rows(f"ALTER TABLE {table} RENAME TO {identifier(name)}")
    conn.rows(f"CREATE VIEW {table} AS FROM {kept}")
    session.contents.relations[model.key] = session.contents.relations[model.key]._replace(is_view=True)
    return kept


def _has_index(conn: Connection, model: Model) -> bool:
    """DuckDB cannot rename a table that a user has indexed."""
    name = "lower(schema_name || '.' || table_name)"
    return bool(conn.rows(f"FROM duckdb_indexes() WHERE {name} = lower({literal(model.name)})"))
