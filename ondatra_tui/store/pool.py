"""A pool of connections to an in-memory DuckDB that config/ has set up. The store is attached only during work."""

from concurrent.futures import ThreadPoolExecutor, wait
from threading import Lock

from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.project.config import Config, Statement
from ondatra_tui.sql.parser import fresh_database
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.backends.base import refuse_if_held
from ondatra_tui.store.connection import Connection, duckdb
from ondatra_tui.store.errors import QueryFailed

# Global, so that config/ can override them with either SET or SET GLOBAL.
_DEFAULTS = (
    "SET GLOBAL python_enable_replacements = false; SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'"
)
_PROGRESS = {"enable_progress_bar": "true", "enable_progress_bar_print": "false", "progress_bar_time": "0"}
_CONNECTION_SETTINGS = "; ".join(f"SET {name} = {value}" for name, value in _PROGRESS.items())
# A mistyped name in one check must not abort the transaction and force a rebuild. DuckDB 1.5 always works this way.
_FORGIVING = "SET GLOBAL default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'"
# It moves a cast into the reader of a file, where `t::DATE` ignores an offset and `try_cast` raises.
_NO_TYPE_PUSHDOWN = "SET GLOBAL disabled_optimizers = 'type_pushdown'"


class ConnectionPool:
    """An in-memory DuckDB and its pool of connections."""

    def __init__(self, config: Config, spill_folder: str) -> None:
        self.config = config
        self.zone_name = "UTC"
        self.attachments = 0
        self._idle: list[Connection] = []
        self._lock = Lock()
        self.main = Connection(fresh_database())
        try:
            self._configure(spill_folder)
        except BaseException:
            self.close()
            raise

    def _configure(self, spill_folder: str) -> None:
        self.main.rows(f"SET temp_directory = {literal(spill_folder)}; {_DEFAULTS}; {_CONNECTION_SETTINGS}")
        if not duckdb().__version__.startswith("1."):
            self.main.rows(f"{_FORGIVING}; {_NO_TYPE_PUSHDOWN}")
        macros = self.config.macros
        early = [macros[name].statement for name in self.config.needed(macros) if not self.config.reads_data(name)]
        statements = [*self.config.statements, *early]
        locks = [statement for statement in statements if statement.setting == "lock_configuration"]
        statements = [statement for statement in statements if statement not in locks]
        if statements:
            _run_interruptibly(self.main, statements)
        local = [statement for statement in statements if statement.per_connection]
        if local:
            self.zone_name = self.main.value("SELECT current_setting('TimeZone')")
        inherited = self._inherited_settings() if local else set()
        self._per_connection = [statement for statement in local if statement.setting not in inherited]
        if locks:
            self._lock_settings(locks)

    def _inherited_settings(self) -> set[str]:
        """Return the settings that a new connection inherits. Some, such as temp_directory, cannot be set twice."""
        query = "SELECT lower(name), value FROM duckdb_settings()"
        with self.main.raw.cursor() as connection:
            fresh = Connection(connection)
            fresh.rows(_CONNECTION_SETTINGS)
            return {name for name, _ in set(fresh.rows(query)) & set(self.main.rows(query))}

    def _lock_settings(self, locks: list[Statement]) -> None:
        """Lock the configuration, except for the settings that each new connection must be given."""
        known = {name for (name,) in self.main.rows("SELECT lower(name) FROM duckdb_settings()")}
        needed = known.intersection([*_PROGRESS, *(statement.setting for statement in self._per_connection)])
        allowed = {*self.main.value("SELECT current_setting('allowed_configs')"), *needed}
        self.main.rows(f"SET allowed_configs = [{', '.join(map(literal, allowed))}]")
        _run(self.main, locks)

    def acquire(self) -> Connection:
        """Borrow a connection for one thread, set up by config/. The store must be attached."""
        with self._lock:
            if self._idle:
                conn = self._idle.pop()
                conn.cancelled = False  # it may have been cancelled just as it was returned
                return conn if conn.catalog == self.main.catalog else self._pointed_at_store(conn)
            conn = Connection(self.main.raw.cursor())
        conn.rows(_CONNECTION_SETTINGS)
        _run(conn, self._per_connection)
        return self._pointed_at_store(conn)

    def _pointed_at_store(self, conn: Connection) -> Connection:
        conn.catalog, conn.state_catalog = self.main.catalog, self.main.state_catalog
        try:
            conn.rows(f"SET search_path = {literal(f'{identifier(conn.catalog)}.main,memory.main')}")
        except QueryFailed as error:
            raise UnavailableError(f"cannot read the database: {error}") from None
        return conn

    def release(self, conn: Connection) -> None:
        if conn.cancelled:
            # On DuckDB 1.5 a query that was interrupted while it was fetched stays open, and keeps the file locked.
            # And a late interrupt must not hit the next model.
            conn.raw.close()
            return
        conn.drop_scratch()
        with self._lock:
            self._idle.append(conn)

    def make_macros(self, conn: Connection, names: list[str]) -> None:
        """Create those of these macros that read data, and so could not be created at startup."""
        for name in filter(self.config.reads_data, names):
            macro = self.config.macros[name]
            try:
                conn.rows(f"CREATE OR REPLACE TEMP MACRO {macro.definition}")
            except QueryFailed as error:
                raise InputError(macro.statement.redacted_error(str(error))) from None

    def close(self) -> None:
        self.main.raw.close()  # and with it those that were made from it


def _run_interruptibly(conn: Connection, statements: list[Statement]) -> None:
    """Run them on another thread, since DuckDB often misses a Ctrl+C while it works on the main one."""
    with ThreadPoolExecutor(1) as executor:
        job = executor.submit(_run, conn, statements)
        try:
            job.result()
        finally:
            while not job.done():
                conn.cancel()
                wait([job], 0.05)


def _run(conn: Connection, statements: list[Statement]) -> None:
    for statement in statements:
        try:
            conn.rows(statement.sql)
        except QueryFailed as error:
            refuse_if_held(f"the database that {statement.path}:{statement.line} attaches", error)
            raise UnavailableError(statement.redacted_error(str(error))) from None
