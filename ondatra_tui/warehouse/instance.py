"""An in-memory DuckDB that config/ has set up. The store is attached to it while there is work."""

from datetime import UTC, tzinfo
from threading import Lock
from typing import Self

from ondatra_tui.errors import Invalid, Unusable
from ondatra_tui.project.config import Config, Statement
from ondatra_tui.sql.parser import fresh_database
from ondatra_tui.sql.quoting import literal
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed, duckdb
from ondatra_tui.warehouse.stores import CATALOG

_CURSOR_SETTINGS = (
    "SET python_enable_replacements = false; SET TimeZone = 'UTC'; SET Calendar = 'gregorian';"
    "SET enable_progress_bar = true; SET enable_progress_bar_print = false; SET progress_bar_time = 0"
)
# DuckDB 1.5 behaves like this anyway: a mistyped name in one check costs no rebuild.
_FORGIVING = "SET GLOBAL default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'"


class Instance:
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
        self.main.rows(f"SET temp_directory = {literal(self._spill_folder)}; {_CURSOR_SETTINGS}")
        if not duckdb().__version__.startswith("1."):
            self.main.rows(_FORGIVING)
        macros = self.config.macros
        early = [macros[name].statement for name in self.config.needed(macros) if not self.config.reads_data(name)]
        for statement in [*self.config.statements, *early]:
            _run(self.main, statement)
        self._per_cursor = [each for each in [*self.config.statements, *early] if each.per_cursor]
        if self._per_cursor:
            self.zone_name = self.main.value("SELECT current_setting('TimeZone')")

    def take_cursor(self) -> Cursor:
        """A cursor for one thread, set up as config/ says. The store has to be attached."""
        with self._lock:
            if self._idle:
                cursor = self._idle.pop()
                cursor.cancelled = False  # it may have been called off just as it was given back
                return cursor
            cursor = Cursor(self.main.connection.cursor())
            self._cursors.append(cursor)
        cursor.rows(_CURSOR_SETTINGS)
        for statement in self._per_cursor:
            _run(cursor, statement)
        try:
            cursor.rows(f"SET search_path = '{CATALOG}.main,memory.main'")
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
        """Makes those of these macros that read data, and so could not be made at the start."""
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
