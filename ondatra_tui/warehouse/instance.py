"""A pool of connections to an in-memory DuckDB that config/ has set up. The store is attached only during work."""

from datetime import UTC, tzinfo
from threading import Lock
from typing import Self

from ondatra_tui.errors import Invalid, Unusable
from ondatra_tui.project.config import Config, Statement
from ondatra_tui.sql.parser import fresh_database
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed, duckdb

# Global, so that config/ can override them with either SET or SET GLOBAL.
_DEFAULTS = (
    "SET GLOBAL python_enable_replacements = false; SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'"
)
_PROGRESS = {"enable_progress_bar": "true", "enable_progress_bar_print": "false", "progress_bar_time": "0"}
_CURSOR_SETTINGS = "; ".join(f"SET {name} = {value}" for name, value in _PROGRESS.items())
# A mistyped name in one check must not abort the transaction and force a rebuild. DuckDB 1.5 always works this way.
_FORGIVING = "SET GLOBAL default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'"


class Instance:
    """An in-memory DuckDB and its pool of connections."""

    def __init__(self, config: Config, spill_folder: str, zone_name: str = "UTC") -> None:
        self.config = config
        self.zone_name = zone_name
        self.attachments = 0
        self._spill_folder = spill_folder
        self._idle: list[Cursor] = []
        self._cursors: list[Cursor] = []
        self._lock = Lock()

    @property
    def zone(self) -> tzinfo:
        return _zone(self.zone_name)

    def started(self) -> Self:
        self.main = Cursor(fresh_database())
        try:
            self._configure()
        except BaseException:
            self.close()
            raise
        return self

    def _configure(self) -> None:
        self.main.rows(f"SET temp_directory = {literal(self._spill_folder)}; {_DEFAULTS}; {_CURSOR_SETTINGS}")
        if not duckdb().__version__.startswith("1."):
            self.main.rows(_FORGIVING)
        macros = self.config.macros
        early = [macros[name].statement for name in self.config.needed(macros) if not self.config.reads_data(name)]
        statements = [*self.config.statements, *early]
        locks = [statement for statement in statements if statement.setting == "lock_configuration"]
        statements = [statement for statement in statements if statement not in locks]
        for statement in statements:
            _run(self.main, statement)
        self._per_cursor = [statement for statement in statements if statement.per_cursor]
        if self._per_cursor:
            self.zone_name = self.main.value("SELECT current_setting('TimeZone')")
            inherited = self._inherited_settings()
            self._per_cursor = [statement for statement in self._per_cursor if statement.setting not in inherited]
        if locks:
            self._lock_settings(locks)

    def _inherited_settings(self) -> set[str]:
        """Return the settings that a new connection inherits. Some, such as temp_directory, cannot be set twice."""
        query = "SELECT lower(name), value FROM duckdb_settings()"
        with self.main.connection.cursor() as connection:
            fresh = Cursor(connection)
            fresh.rows(_CURSOR_SETTINGS)
            return {name for name, _ in set(fresh.rows(query)) & set(self.main.rows(query))}

    def _lock_settings(self, locks: list[Statement]) -> None:
        """Lock the configuration, except for the settings that each new connection must be given."""
        known = {name for (name,) in self.main.rows("SELECT lower(name) FROM duckdb_settings()")}
        needed = known.intersection([*_PROGRESS, *(statement.setting for statement in self._per_cursor)])
        allowed = {*self.main.value("SELECT current_setting('allowed_configs')"), *needed}
        self.main.rows(f"SET allowed_configs = [{', '.join(map(literal, allowed))}]")
        for statement in locks:
            _run(self.main, statement)

    def take_cursor(self) -> Cursor:
        """Borrow a connection for one thread, set up by config/. The store must be attached."""
        with self._lock:
            if self._idle:
                cursor = self._idle.pop()
                cursor.cancelled = False  # it may have been cancelled just as it was returned
                return cursor if cursor.catalog == self.main.catalog else self._pointed_at_store(cursor)
            cursor = Cursor(self.main.connection.cursor())
            self._cursors.append(cursor)
        cursor.rows(_CURSOR_SETTINGS)
        for statement in self._per_cursor:
            _run(cursor, statement)
        return self._pointed_at_store(cursor)

    def _pointed_at_store(self, cursor: Cursor) -> Cursor:
        cursor.catalog = self.main.catalog
        try:
            cursor.rows(f"SET search_path = {literal(f'{identifier(cursor.catalog)}.main,memory.main')}")
        except QueryFailed as error:
            raise Unusable(f"cannot read the database: {error}") from None
        return cursor

    def give_back(self, cursor: Cursor) -> None:
        if cursor.cancelled:
            # On DuckDB 1.5 a query that was interrupted while it was fetched stays open, and keeps the file locked.
            # And a late interrupt must not hit the next model.
            with self._lock:
                self._cursors.remove(cursor)
            cursor.connection.close()
            return
        cursor.drop_scratch()
        with self._lock:
            self._idle.append(cursor)

    def make_macros(self, cursor: Cursor, names: list[str]) -> None:
        """Create those of these macros that read data, and so could not be created at startup."""
        for name in filter(self.config.reads_data, names):
            macro = self.config.macros[name]
            try:
                cursor.rows(f"CREATE OR REPLACE TEMP MACRO {macro.definition}")
            except QueryFailed as error:
                raise Invalid(macro.statement.complaint(str(error))) from None

    def close(self) -> None:
        for cursor in [*self._cursors, self.main]:
            cursor.connection.close()


def _run(cursor: Cursor, statement: Statement) -> None:
    try:
        cursor.rows(statement.sql)
    except QueryFailed as error:
        raise Unusable(statement.complaint(str(error))) from None


def _zone(name: str) -> tzinfo:
    if name in {"UTC", "Etc/UTC", "GMT"}:
        return UTC
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise Unusable(f"config/ sets the time zone {name}; use a name such as Europe/Oslo") from None
