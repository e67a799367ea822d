"""A session on the attached store: its connections and transactions, and its conflicts with other writers."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from threading import Lock

from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import table_key
from ondatra_tui.sql.types import cast
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import Conflict, QueryFailed, RetryTransaction
from ondatra_tui.store.pool import ConnectionPool
from ondatra_tui.store.state.contents import OWNER_COMMENT, VIEW_ALIAS, Relation, StoreContents
from ondatra_tui.store.state.ledger import Ledger
from ondatra_tui.store.state.model_state import FORMAT, LEDGER_PREFIX, REJECTED, SCHEMA, ModelState, encode

MOST_PLANS = 20
_PLANS_FOR_INPUTS = 2
"""A limit on replanning: a busy source changes constantly, and a stale input version costs only one extra run."""


class Session:
    """Gives each thread its own connection to the store. A dry run has one, in one transaction for all models.

    Only a shared store has other writers, and there only one thread at a time has a connection.
    """

    def __init__(self, pool: ConnectionPool, store: Store, contents: StoreContents, version: str) -> None:
        self.pool = pool
        self.store = store
        self.contents = contents
        self.version = version  # of the store, as far as `contents` has followed other writers
        self.wrote = False  # true also if a commit then fails, since it may have reached the store
        self.disturbed = False  # whether another program has written meanwhile
        self.dry_run: Connection | None = None
        self._schema_lock = Lock()
        self._changed_keys: list[str] = []  # the keys that others changed, in the order detected
        self._planned_at: dict[str, int] = {}
        self._plans = Counter[str]()

    def catch_up(self, conn: Connection) -> None:
        """Apply external changes up to the snapshot that the connection's transaction reads."""
        if not self.store.shared:
            return
        try:
            writes = self.store.changes_since(conn, self.version)
            if writes is None or writes.models or writes.outside:
                self._changed_keys += self.contents.refresh(conn, writes)
                self.disturbed |= writes is None or writes.outside
                self.version = self.store.version(conn)
        except QueryFailed as error:
            raise UnavailableError(f"cannot read the database: {error}") from None

    @contextmanager
    def start_dry_run(self) -> Iterator["Session"]:
        """A session whose writes are all rolled back, unless it is given to `commit_together`."""
        with self.conn() as conn:
            conn.rows("BEGIN")
            try:
                self.catch_up(conn)
                session = Session(self.pool, self.store, self.contents.copy(), self.version)
                session.dry_run = conn
                yield session
            finally:
                self.store.rollback(conn)

    def commit_together(self, inner: "Session", models: Sequence[Model]) -> None:
        """Commits the models that a dry run has written. Raises Conflict if another writer came first."""
        assert inner.dry_run
        inner.dry_run.rows("SELECT 1")  # fails if the transaction was aborted, which COMMIT would not
        self.wrote = True
        self.store.commit(inner.dry_run, *models)
        self.contents.adopt(inner.contents)

    @contextmanager
    def conn(self) -> Iterator[Connection]:
        """Borrow a connection. On return, ping the store, so that an outage is not reported as a model error."""
        if self.dry_run:
            yield self.dry_run
            return
        conn = self.pool.acquire()
        try:
            yield conn
        finally:
            try:
                if not conn.cancelled:
                    self.store.ping(conn)
            finally:
                self.pool.release(conn)

    @contextmanager
    def transaction(self, conn: Connection, model: Model) -> Iterator["Transaction"]:
        """Opens a transaction that rolls back unless committed. Raises RetryTransaction if the plan is outdated."""
        transaction = Transaction(self, conn, model)
        if self.dry_run:
            yield transaction
            return
        with self._lock_schema_creation(model):
            try:
                conn.rows("BEGIN")
                self._check_plan(conn, model)
                yield transaction
            except Conflict:
                self._plans[model.key] += 1
                if self._plans[model.key] >= MOST_PLANS:
                    raise InputError(
                        f"another writer came first {MOST_PLANS} times in a row, and nothing was written"
                    ) from None
                raise RetryTransaction from None
            finally:
                if not transaction.committed:
                    self.store.rollback(conn)

    def _check_plan(self, conn: Connection, model: Model) -> None:
        """Raise Conflict if others have changed what the model's plan rests on. Later ones are detected at COMMIT."""
        self.catch_up(conn)
        changed = set(self._changed_keys[self._planned_at.get(model.key, 0) :])
        self._planned_at[model.key] = len(self._changed_keys)
        inputs = model.reads.tables if self._plans[model.key] < _PLANS_FOR_INPUTS else ()
        if changed.intersection([model.key, *inputs]):
            raise Conflict

    @contextmanager
    def _lock_schema_creation(self, model: Model) -> Iterator[None]:
        """Let one transaction at a time create schemas, since two that create the same one would conflict."""
        needed = {SCHEMA} if model.kind.is_external else {model.schema.lower(), SCHEMA}
        if not self.contents.schemas >= needed:
            with self._schema_lock:
                if not self.contents.schemas >= needed:
                    yield
                    return
        yield


class Transaction:
    """Writes one model's table, and commits it with the model's state. A dry run's leaves out only the COMMIT."""

    def __init__(self, session: Session, conn: Connection, model: Model) -> None:
        self.session = session
        self.conn = conn
        self.model = model
        self.committed = False

    def replace(self, query: str) -> int | None:
        """Makes the model's table or view anew, and gives a table's rows. The query's lines stay the file's."""
        model, is_view = self.model, self.model.kind.is_view
        store, contents = self.session.store, self.session.contents
        what = "VIEW" if is_view else "TABLE"
        source = f"FROM ({query}\n) AS {VIEW_ALIAS}" if is_view else store.storable(self.conn, query)
        if model.schema.lower() not in contents.schemas:
            self.conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.conn.catalog, model.schema)}")
        target = identifier(self.conn.catalog, model.schema, model.table)
        if (old := contents.relations.get(model.key)) and old.is_view != is_view:
            self.conn.rows(f"DROP {'VIEW' if old.is_view else 'TABLE'} IF EXISTS {target}")  # this may be a second try
        elif old and model.kind.is_incremental and store.shared:
            # Rows that another program inserts meanwhile conflict with a DELETE, and would vanish with a mere DROP.
            source = f"FROM {self.conn.stage(source)[0]}" if model.key in model.reads.tables else source
            self.conn.rows(f"DELETE FROM {target}")
        created = self.conn.rows(f"CREATE OR REPLACE {what} {target} AS {source}")
        comment = self._comment()
        self.conn.rows(f"COMMENT ON {what} {target} IS {literal(comment or OWNER_COMMENT)}")
        if comment and not is_view and not comment.startswith(OWNER_COMMENT):
            self.mark_column()
        return created[0][0] if created else None

    def mark_column(self) -> None:
        """Puts our mark on the first column without a comment, since a user's description has taken its place."""
        place = self.conn.catalog, self.model.schema, self.model.table
        catalog, schema, table = map(literal, place)
        for (column,) in self.conn.rows(
            f"SELECT column_name FROM duckdb_columns() WHERE database_name = {catalog} AND comment IS NULL "
            f"AND lower(schema_name) = lower({schema}) AND lower(table_name) = lower({table}) "
            "ORDER BY column_index ASC LIMIT 1"
        ):
            self.conn.rows(f"COMMENT ON COLUMN {identifier(*place, column)} IS {literal(OWNER_COMMENT)}")

    def _comment(self) -> str | None:
        """A user's description of our table, which outlasts a rebuild."""
        old = self.session.contents.relations.get(self.model.key)
        return old.comment if old and old.is_managed else None

    def reshape(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Gives the model's table these columns, which are its own and perhaps more, and keeps its rows."""
        table = self.model.relation
        changed = {name: type_ for name, type_ in after.items() if before.get(name) != type_}
        if not self.session.store.alters_types and any(name in before for name in changed):
            rows, _ = self.conn.stage(f"SELECT {converted(before, after)} FROM {table}")
            self.replace(f"FROM {rows}")
            return
        for name, type_ in changed.items():
            column = identifier(name)
            change = f"ADD COLUMN {column} {type_}"
            if name in before:
                change = f"ALTER COLUMN {column} TYPE {type_} USING {cast(column, before[name], type_)}"
            self.conn.rows(f"ALTER TABLE {table} {change}")

    def commit(self, new: ModelState, ledger: Ledger | None = None) -> None:
        """Writes the state and commits. The state goes last, as that write fails if the transaction was aborted."""
        model, contents = self.model, self.session.contents
        self._commit_state(model.key, encode(new), ledger)
        if not new.kind.is_external:
            contents.fingerprints[model.key] = new.version.fingerprint
            contents.relations[model.key] = Relation(model.relation, new.kind.is_view, True, self._comment())
            contents.schemas.add(model.schema.lower())

    def commit_rejected(self, since: datetime) -> None:
        """Records from when on windows have stopped a write, so that no edit can let them in."""
        record = self.session.contents.last_commit(self.model.key), since.isoformat()
        self._commit_state(self.model.key + REJECTED, json.dumps(record))

    def _commit_state(self, key: str, encoded: str, ledger: Ledger | None = None) -> None:
        conn, session, contents = self.conn, self.session, self.session.contents
        tables = [session.store.state_table(self.model.key)]
        place, model, state = identifier(conn.state_catalog, SCHEMA, tables[0]), literal(key), literal(encoded)
        if is_first := table_key(SCHEMA, tables[0]) not in contents.relations:
            conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(conn.state_catalog, SCHEMA)}")
            conn.rows(f"CREATE TABLE {place} (model VARCHAR, format INTEGER, state VARCHAR)")
        if ledger and (ledger.table or ledger.coverage):
            tables.append(LEDGER_PREFIX + key)
            ledger.write(identifier(conn.state_catalog, SCHEMA, tables[1]))
        if is_first or key not in contents.states:
            conn.rows(f"INSERT INTO {place} SELECT {model}, {FORMAT}, {state}")
        else:  # compared as bytes, since default_collation may call two models' names equal
            conn.rows(f"UPDATE {place} SET format = {FORMAT}, state = {state} WHERE encode(model) = encode({model})")
        if not session.dry_run:
            session.wrote = True
            session.store.commit(conn, self.model)
        self.committed = True
        contents.states[key] = encoded
        for table in tables:
            contents.relations[table_key(SCHEMA, table)] = Relation(identifier(SCHEMA, table), False, is_managed=False)
        contents.schemas.add(SCHEMA)


def converted(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """A select list that gives rows other columns. Those that they lack are NULL."""

    def value(name: str, type_: str) -> str:
        if name not in before:
            return f"NULL::{type_}"
        return identifier(name) if before[name] == type_ else cast(identifier(name), before[name], type_)

    return ", ".join(f"{value(name, type_)} AS {identifier(name)}" for name, type_ in after.items())
