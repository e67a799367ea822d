"""The catalog of the store: its tables and views, their fingerprints and the models' state."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from ondatra_tui import __version__
from ondatra_tui.project.catalog import Catalog
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import table_key
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.store.backends.base import ExternalChanges
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.ledger import Ledger
from ondatra_tui.store.state.model_state import (
    FORMAT,
    LEDGER_PREFIX,
    QUARANTINE_PREFIX,
    REJECTED,
    SCHEMA,
    ModelState,
    decode,
    read_states,
)

IN_ORDER = " in order"
"""A suffix to a table's key that names the fingerprint which also covers the order of its rows."""
UNHASHED = " unhashed"
"""Another, for a token that stands in for a fingerprint until the table may have been written again."""
OWNER_COMMENT = "Built by ondatra-tui"
"""Marks our tables. A comment survives UPDATE and ALTER, but not another program's CREATE OR REPLACE."""
VIEW_ALIAS = "_ondatra_model"
"""A view carries its mark in its query."""
TABLES_AND_VIEWS = """(
    SELECT database_name, schema_name, table_name, internal, comment, NULL AS view_sql FROM duckdb_tables()
    UNION ALL SELECT database_name, schema_name, view_name, internal, comment, sql FROM duckdb_views())"""

_STATE_PREFIX = f"{SCHEMA}."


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


class Relation(NamedTuple):
    """A table or a view in the store."""

    sql: str
    is_view: bool
    is_managed: bool  # whether we built it
    comment: str | None = None  # a user's own comment, if any
    needs_mark: bool = False  # whether it was recognized only by its rows, since a user's comment replaced ours
    query: str = ""  # the query of an unmanaged view

    def full_name(self, conn: Connection) -> str:
        """Its name with the store's, which is unambiguous even if a database has its schema's name."""
        return f"{identifier(conn.catalog)}.{self.sql}"


@dataclass
class StoreContents:
    """The known tables, fingerprints and model states of the store, kept from one session to the next."""

    relations: dict[str, Relation] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    macros: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.schemas = _schemas(self.relations)
        self.attached_views: dict[str, str] = {}  # read anew for each session, and so not cached
        self._decoded: dict[str, tuple[str, ModelState]] = {}

    def state(self, key: str) -> ModelState | None:
        """Return a model's state. Only the latest is kept decoded, so that a watcher does not grow with every save."""
        if not (encoded := self.states.get(key)):
            return None
        known = self._decoded.get(key)
        if known is None or known[0] != encoded:
            self._decoded[key] = known = encoded, decode(encoded)
        return known[1]

    def rejected_since(self, key: str) -> datetime | None:
        """Return the start of the earliest window that has stopped a write since the model's last commit."""
        commit, since = json.loads(self.states.get(key + REJECTED, "[null, null]"))
        return datetime.fromisoformat(since) if commit == self.last_commit(key) else None

    def last_commit(self, key: str) -> str:
        """Identify the rows that a model last committed, and the data that they came from."""
        state = self.state(key)
        return f"{state.version.fingerprint} {state.version.source_hash}" if state else ""

    def ledger(self, key: str, conn: Connection) -> Ledger:
        """Return a model's ledger, which its caller may change."""
        state, name = self.state(key), LEDGER_PREFIX + key
        if table_key(SCHEMA, name) not in self.relations:
            return Ledger(conn)
        return Ledger(conn, identifier(conn.state_catalog, SCHEMA, name), state.ledger if state else {})

    def managed_state(self, key: str) -> ModelState | None:
        """Return a model's state, if the table or view under its name is still the one that we built."""
        relation = self.relations.get(key)
        state = self.state(key) if relation and relation.is_managed else None
        return None if state and state.kind.is_external else state

    def fingerprint(self, key: str, conn: Connection) -> str:
        """Return a table's fingerprint. It is scanned only if another program may have written it."""
        relation = self.relations[key]
        if relation.is_view and (state := self.managed_state(key)):
            return state.version.fingerprint
        if key not in self.fingerprints:
            self.fingerprints.setdefault(key, str(Fingerprint.of(conn, relation.full_name(conn))))  # a commit may win
        return self.fingerprints[key]

    def ordered_fingerprint(self, key: str, conn: Connection) -> str:
        """Return a source's fingerprint that also covers each row's position."""
        if key + IN_ORDER not in self.fingerprints:
            numbered = f"(SELECT row_number() OVER () AS _ondatra_row, * FROM {self.relations[key].full_name(conn)})"
            self.fingerprints[key + IN_ORDER] = str(Fingerprint.of(conn, numbered))
        return self.fingerprints[key + IN_ORDER]

    def copy(self) -> "StoreContents":
        copy = StoreContents(dict(self.relations), dict(self.states), dict(self.fingerprints), self.macros)
        copy.attached_views = self.attached_views
        return copy

    def read_attached_views(self, conn: Connection) -> None:
        listing = conn.rows(
            "SELECT database_name, schema_name, view_name, sql FROM duckdb_views() "
            f"WHERE NOT internal AND NOT temporary AND database_name <> {literal(conn.catalog)}"
        )
        self.attached_views = {table_key(*name): _view_query(definition or "") for *name, definition in listing}

    def adopt(self, copy: "StoreContents") -> None:
        """Takes over a copy's contents, once its transaction has committed."""
        self.relations, self.states, self.fingerprints = copy.relations, copy.states, copy.fingerprints
        self.schemas = copy.schemas

    def catalog(self, name: str) -> Catalog:
        """Return the objects that other programs have stored, for a database of this name."""
        sources = {
            key: relation.query
            for key, relation in list(self.relations.items())  # another thread may be committing
            if not relation.is_managed and not key.startswith(_STATE_PREFIX)
        }
        return Catalog(name.lower(), sources, self.macros, self.attached_views)

    def refresh(self, conn: Connection, writes: ExternalChanges | None) -> set[str]:
        """Apply external changes to the catalog, and return the keys that may have changed."""
        relations = _relations(conn)
        tables = _state_tables(relations)
        if writes is None or _state_tables(writes.tables) or not tables >= _state_tables(self.relations):
            states = read_states(conn, tables)
        else:
            states = self.states | read_states(conn, tables & writes.models)
        _recognise_described(conn, relations, states)
        self.macros = _macros(conn) if relations else {}  # listing them is slow, and a new store has none
        if writes is None:
            changed, fingerprints = {*relations, *self.relations, *states, *self.states}, {}
        else:
            # An unmanaged view's rows change with whatever it reads.
            views = (key for key, old in self.relations.items() if old.is_view and not old.is_managed)
            differing = (relations.items() ^ self.relations.items()) | (states.items() ^ self.states.items())
            changed = {*writes.models, *writes.tables, *views, *(key for key, _ in differing)}
            fingerprints = {
                key: content
                for key, content in self.fingerprints.items()
                if key.removesuffix(IN_ORDER).removesuffix(UNHASHED) not in changed
            }
            for key in (writes.models - writes.tables) & states.keys() & relations.keys():
                old = self.state(key)
                was_as_committed = old and self.fingerprints.get(key) == old.version.fingerprint
                if was_as_committed or key not in self.relations:  # then only ondatra-tui wrote it, with its state
                    fingerprints[key] = decode(states[key]).version.fingerprint
        self.relations, self.states, self.fingerprints = relations, states, fingerprints
        self.schemas = _schemas(relations)
        return changed


def table_names(conn: Connection) -> list[TableName]:
    rows = conn.rows(f"SELECT database_name, schema_name, table_name FROM {TABLES_AND_VIEWS} WHERE NOT internal")
    return sorted(TableName(*row) for row in rows if row[1] != SCHEMA)


def _schemas(keys: Iterable[str]) -> set[str]:
    return {key.split(".")[0] for key in keys}


def _state_tables(keys: Iterable[str]) -> set[str]:
    return {key.removeprefix(_STATE_PREFIX) for key in keys if key.startswith(_STATE_PREFIX) and "/" not in key}


def _relations(conn: Connection) -> dict[str, Relation]:
    catalog = f"if(schema_name = '{SCHEMA}', {literal(conn.state_catalog)}, {literal(conn.catalog)})"
    listing = conn.rows(
        f"SELECT schema_name, table_name, comment, view_sql FROM {TABLES_AND_VIEWS} WHERE database_name = {catalog}"
    )
    relations = {}
    for schema, name, comment, definition in listing:
        if schema == SCHEMA and name.startswith(QUARANTINE_PREFIX):
            continue  # it has no version, so a model that reads it always runs
        has_alias = (definition or "").rstrip(";").endswith(f") AS {VIEW_ALIAS}")
        marked = has_alias or (comment or "").startswith(OWNER_COMMENT)
        relations[table_key(schema, name)] = Relation(
            identifier(schema, name),
            definition is not None,
            marked,
            None if comment == OWNER_COMMENT else comment,
            query=_view_query(definition) if definition and not marked else "",
        )
    return relations


def _view_query(definition: str) -> str:
    return next((definition[token.end :] for token in tokenize(definition) if token.word == "AS"), "")


def _recognise_described(conn: Connection, relations: dict[str, Relation], states: dict[str, str]) -> None:
    """Mark as managed the relations that we built, and whose comment a user has since overwritten.

    Such a table has our mark on a column. Until it gets that, it is recognised by having the rows that we committed.
    """
    described = [key for key in states if key in relations and relations[key].comment and not relations[key].is_managed]
    if not described:
        return
    is_marked = f"database_name = {literal(conn.catalog)} AND comment = {literal(OWNER_COMMENT)}"
    listing = conn.rows(f"SELECT schema_name, table_name FROM duckdb_columns() WHERE {is_marked}")
    marked = {table_key(*name) for name in listing}
    for key in described:
        relation, known = relations[key], decode(states[key])
        if known.kind.is_external:
            continue
        if key in marked:
            relations[key] = relation._replace(is_managed=True, query="")
        elif relation.is_view == known.kind.is_view:
            with suppress(QueryFailed):
                if str(Fingerprint.of(conn, relation.full_name(conn))) == known.version.fingerprint:
                    relations[key] = relation._replace(is_managed=True, needs_mark=True, query="")


def _macros(conn: Connection) -> dict[str, list[str]]:
    macros: dict[str, list[str]] = {}
    for name, kind, body in conn.rows(
        "SELECT lower(function_name), function_type, macro_definition FROM duckdb_functions() "
        f"WHERE database_name = {literal(conn.catalog)} AND macro_definition IS NOT NULL"
    ):
        macros.setdefault(name, []).append(body if kind == "table_macro" else f"SELECT ({body})")
    return macros


_RELEASE = f"{__version__}, format {FORMAT}"


class CachedContents(NamedTuple):
    """The cached catalog at one version of the store, and the time zone that config/ had set."""

    version: str
    contents: StoreContents
    zone: str


class ContentsCache:
    """Reads and writes the catalog cache, and records which process holds the store."""

    def __init__(self, stem: Path) -> None:
        self._file = Path(f"{stem}.seen.json")
        self._holder = Path(f"{stem}.pid")
        self.spill_folder = f"{stem}.spill-{os.getpid()}"

    def read(self) -> CachedContents | None:
        try:
            release, cached = msgspec.json.decode(self._file.read_bytes(), type=tuple[str, CachedContents])
        except (OSError, ValueError, msgspec.DecodeError):
            return None
        return cached if release == _RELEASE else None

    def write(self, cached: CachedContents) -> None:
        """Save the cache. A partly written file is invalid JSON, and so is treated as missing."""
        with suppress(OSError):
            self._file.write_bytes(msgspec.json.encode((_RELEASE, cached)))

    def claim(self) -> None:
        """Record that this ondatra-tui process holds the store."""
        if not self.claimed_by(os.getpid()):
            with suppress(OSError):
                self._holder.write_text(str(os.getpid()))

    def claimed_by(self, pid: int) -> bool:
        try:
            return self._holder.read_text() == str(pid)
        except OSError:
            return False
