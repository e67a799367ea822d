"""Lets one dry run build two revisions: with the macros and settings of the earlier, and keeping its rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.config import Config, Statement
from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.pool import ConnectionPool
from ondatra_tui.store.session import Session

MOVED_ROWS = 50_000
"""From this size a table is renamed, which takes no time, and not copied."""


@contextmanager
def earlier_config(pool: ConnectionPool, conn: Connection, current: Config, earlier: Config) -> Iterator[None]:
    """After an exception the pool keeps the earlier config, so the next session replaces it with a clean one."""
    if _macros(current) == _macros(earlier) and current.settings_digest == earlier.settings_digest:
        yield
        return
    pool.config = earlier
    _switch_settings(conn, current, earlier)
    shadows = {name: earlier.macros[name] for name in earlier.needed(earlier.macros)}
    shadows = {name: macro for name, macro in shadows.items() if not macro.qualified}
    for name, macro in shadows.items():
        if not earlier.reads_data(name):  # the others are made when their tables exist
            _run(conn, f"CREATE OR REPLACE TEMP MACRO {macro.definition}", macro.statement)
    yield
    temporary = "SELECT DISTINCT function_name, function_type FROM duckdb_functions() WHERE database_name = 'temp'"
    for name, kind in conn.rows(temporary):
        if name.lower() in shadows:
            conn.rows(f"DROP MACRO {'TABLE' if kind == 'table_macro' else ''} temp.main.{identifier(name)}")
    _switch_settings(conn, earlier, current)
    pool.config = current


def not_switched(current: Config, earlier: Config) -> bool:
    """Whether the two differ in what cannot be switched: types, tables, views, or macros in a named schema."""
    qualified = {name for config in (current, earlier) for name, macro in config.macros.items() if macro.qualified}
    return current.definitions_digest != earlier.definitions_digest or any(
        _macros(current).get(name) != _macros(earlier).get(name) for name in qualified
    )


def _macros(config: Config) -> dict[str, str]:
    return {name: macro.definition for name, macro in config.macros.items()}


def _row_settings(config: Config) -> list[Statement]:
    return [statement for statement in config.statements if Config((statement,)).settings_digest]


def _switch_settings(conn: Connection, old: Config, new: Config) -> None:
    if old.settings_digest == new.settings_digest:
        return
    for statement in _row_settings(old):
        if statement.setting and statement.tokens[0].word == "SET":
            _run(conn, f"RESET {'GLOBAL' if statement.is_global else ''} {identifier(statement.setting)}", statement)
            if statement.setting == "timezone":  # DuckDB resets it to the machine's zone
                _run(conn, f"SET {'GLOBAL' if statement.is_global else ''} TimeZone = 'UTC'", statement)
        elif [token.word for token in statement.tokens[:2]] == ["SET", "VARIABLE"]:
            _run(conn, f"RESET VARIABLE {statement.tokens[2].text}", statement)
    for statement in _row_settings(new):
        if statement.tokens[0].word != "CREATE":
            _run(conn, statement.sql, statement)


def _run(conn: Connection, sql: str, statement: Statement) -> None:
    try:
        conn.rows(sql)
    except QueryFailed as error:
        raise UnavailableError(f"cannot switch config/ for the diff: {statement.redacted_error(str(error))}") from None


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
