"""A session on the attached store: its connections, transactions and commits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import Lock, Thread
from typing import NoReturn

from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import table_key
from ondatra_tui.warehouse.db.conflicts import ConflictTracker
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.errors import QueryFailed
from ondatra_tui.warehouse.db.pool import ConnectionPool
from ondatra_tui.warehouse.state import fingerprint, model_state, ownership
from ondatra_tui.warehouse.state.contents import IN_ORDER, Relation
from ondatra_tui.warehouse.state.model_state import ModelState


class Session:
    """Gives each thread its own connection to the store. A dry run has one, in a transaction that never commits."""

    def __init__(self, pool: ConnectionPool, conflicts: ConflictTracker, dry_run: Connection | None = None) -> None:
        self.pool = pool
        self.conflicts = conflicts
        self.store = conflicts.store
        self.contents = conflicts.contents
        self.wrote = False
        self.dry_run = dry_run
        self._schema_lock = Lock()
        self._turn: AbstractContextManager[object] = nullcontext() if self.store.parallel else Lock()

    @contextmanager
    def checkpointing(self) -> Iterator[None]:
        """Finishes our writes beside work that only reads. That is one core's job, and letting go would wait for it."""

        def flush() -> None:
            with suppress(QueryFailed):  # it is tried again when the store is let go
                self.store.checkpoint(self.pool.main)

        thread = Thread(target=flush, name="ondatra-flush")
        thread.start()
        try:
            yield
        finally:
            thread.join()

    @contextmanager
    def start_dry_run(self) -> Iterator["Session"]:
        with self.conn() as conn:
            conn.rows("BEGIN")
            try:
                yield Session(
                    self.pool, ConflictTracker(self.store, self.contents.copy(), self.conflicts.version), conn
                )
            finally:
                self.store.rollback(conn)

    @contextmanager
    def conn(self) -> Iterator[Connection]:
        """The work that it did counts only if the store is still there: else its errors were not the model's."""
        if self.dry_run:
            yield self.dry_run
            return
        with self._turn:
            conn = self.pool.acquire()
            try:
                yield conn
            finally:
                try:
                    if not conn.cancelled:
                        self.store.ping(conn)
                finally:
                    self.pool.release(conn)

    def relation(self, key: str) -> Relation | None:
        return self.contents.relations.get(key)

    def state(self, key: str) -> ModelState | None:
        return self.contents.state(key)

    def fingerprint(self, conn: Callable[[], Connection], key: str) -> str:
        """Of a table as it stands. It is read only if someone else may have written it since we last knew."""
        if known := self.contents.fingerprints.get(key):
            return known
        taken, relation = conn(), self.relation(key)  # in this order: there may be news while a cursor is waited for
        if relation is None:
            raise InputError(f"another program has just dropped {key}")
        committed = last.version.fingerprint if (last := self.state(key)) else ""
        self.contents.fingerprints[key] = known = fingerprint.take(taken, relation.sql, committed)
        return known

    def ordered_fingerprint(self, conn: Callable[[], Connection], key: str, relation: Relation) -> str:
        """Of a source, with each row's position."""
        if not (known := self.contents.fingerprints.get(key + IN_ORDER)):
            numbered = f"(SELECT row_number() OVER () AS _ondatra_row, * FROM {relation.sql})"
            self.contents.fingerprints[key + IN_ORDER] = known = fingerprint.take(conn(), numbered)
        return known

    @contextmanager
    def transaction(self, conn: Connection, model: Model) -> Iterator["Transaction"]:
        """Rolled back unless it is committed. Raises Restart if another writer has outdated the model's plan."""
        with self._lock_schema_creation(model):
            transaction = Transaction(self, conn, model)
            if self.dry_run:
                yield transaction
                return
            try:
                with self.conflicts.transaction(conn, model):
                    yield transaction
            finally:
                if not transaction.committed:
                    self.store.rollback(conn)

    @contextmanager
    def _lock_schema_creation(self, model: Model) -> Iterator[None]:
        """Two transactions that create one schema would conflict."""
        if not self.contents.schemas >= {model.schema.lower(), model_state.SCHEMA}:
            with self._schema_lock:
                if not self.contents.schemas >= {model.schema.lower(), model_state.SCHEMA}:
                    yield
                    return
        yield


class NotAttached(Exception):
    """Raised when the work needs the store itself, and the catalog cache is not enough."""


class Recollection(Session):
    """A session backed by the catalog cache, which is enough to find that there is nothing to do."""

    def conn(self) -> NoReturn:
        raise NotAttached


class Transaction:
    """The transaction that writes one model's table and state."""

    def __init__(self, session: Session, conn: Connection, model: Model) -> None:
        self.session = session
        self.conn = conn
        self.model = model
        self.committed = False

    def storable(self, query: str) -> str:
        """Cast the query to types that the store keeps exactly, without changing its line numbers."""
        return self.session.store.storable(self.conn, query)

    def replace(self, query: str) -> int | None:
        """Makes the model's table or view anew, and gives a table's rows. The query's lines stay the file's."""
        model, contents = self.model, self.session.contents
        what = "VIEW" if model.kind.is_view else "TABLE"
        source = f"FROM ({query}\n) AS {ownership.VIEW_ALIAS}" if what == "VIEW" else self.storable(query)
        if model.schema.lower() not in contents.schemas:
            self.conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.conn.catalog, model.schema)}")
        target = identifier(self.conn.catalog, model.schema, model.table)
        if (old := contents.relations.get(model.key)) and old.is_view != (what == "VIEW"):
            self.conn.rows(f"DROP {'VIEW' if old.is_view else 'TABLE'} {target}")
        elif old and model.kind.is_incremental and self.session.store.shared:
            # Rows that another program inserts meanwhile conflict with a DELETE, and would vanish with a mere DROP.
            source = f"FROM {self.conn.stage(source)[0]}" if model.key in model.reads.tables else source
            self.conn.rows(f"DELETE FROM {target}")
        created = self.conn.rows(f"CREATE OR REPLACE {what} {target} AS {source}")
        comment = self._comment()
        self.conn.rows(f"COMMENT ON {what} {target} IS {literal(comment or ownership.OWNER_COMMENT)}")
        if comment and what == "TABLE" and not ownership.has_mark(comment, None):
            ownership.mark_column(self.conn, model.schema, model.table)
        return created[0][0] if created else None

    def _comment(self) -> str | None:
        """A user's description of our table, which outlasts a rebuild."""
        old = self.session.relation(self.model.key)
        return old.comment if old and old.is_managed else None

    def reshape(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Gives the model's table these columns, which are its own and perhaps more, and keeps its rows."""
        table = self.model.relation
        changed = {name: type_ for name, type_ in after.items() if before.get(name) != type_}
        if not self.session.store.alters_types and any(name in before for name in changed):
            cells = (
                f"{identifier(name) if name in before else 'NULL'}::{type_} AS {identifier(name)}"
                for name, type_ in after.items()
            )
            rows, _ = self.conn.stage(f"SELECT {', '.join(cells)} FROM {table}")
            self.replace(f"FROM {rows}")
            return
        for name, type_ in changed.items():
            change = f"ALTER COLUMN {identifier(name)} TYPE" if name in before else f"ADD COLUMN {identifier(name)}"
            self.conn.rows(f"ALTER TABLE {table} {change} {type_}")

    def commit(self, new: ModelState) -> None:
        """Writing the state last also proves that the transaction is still whole."""
        session, model, contents = self.session, self.model, self.session.contents
        encoded, table = model_state.encode(new), session.store.state_table(model.key)
        state_key = table_key(model_state.SCHEMA, table)
        if not session.dry_run:
            if is_first := state_key not in contents.relations:
                model_state.create(self.conn, table)
            model_state.write(
                self.conn, table, model.key, encoded, exists=not is_first and model.key in contents.states
            )
            session.wrote = True
            session.store.commit(self.conn, model)
        self.committed = True
        contents.states[model.key] = encoded
        contents.fingerprints[model.key] = new.version.fingerprint
        contents.relations[model.key] = Relation(model.relation, new.kind.is_view, True, self._comment())
        contents.relations[state_key] = Relation(identifier(model_state.SCHEMA, table), is_view=False, is_managed=False)
        contents.schemas |= {model.schema.lower(), model_state.SCHEMA}
