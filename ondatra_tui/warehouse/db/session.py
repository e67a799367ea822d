"""A session on the attached store: its connections, transactions and commits."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import Lock, Thread
from typing import NoReturn

from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.warehouse.db.conflicts import ConflictTracker
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.errors import QueryFailed
from ondatra_tui.warehouse.db.pool import ConnectionPool
from ondatra_tui.warehouse.db.transaction import Transaction
from ondatra_tui.warehouse.state import model_state
from ondatra_tui.warehouse.state.contents import IN_ORDER, Relation
from ondatra_tui.warehouse.state.fingerprint import Fingerprint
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
        self.contents.fingerprints[key] = known = str(Fingerprint.of(taken, relation.sql))
        return known

    def ordered_fingerprint(self, conn: Callable[[], Connection], key: str, relation: Relation) -> str:
        """Of a source, with each row's position."""
        if not (known := self.contents.fingerprints.get(key + IN_ORDER)):
            numbered = f"(SELECT row_number() OVER () AS _ondatra_row, * FROM {relation.sql})"
            self.contents.fingerprints[key + IN_ORDER] = known = str(Fingerprint.of(conn(), numbered))
        return known

    @contextmanager
    def transaction(self, conn: Connection, model: Model) -> Iterator[Transaction]:
        """Opens a transaction that rolls back unless committed. Raises RetryTransaction if the plan is outdated."""
        with self._lock_schema_creation(model):
            transaction = Transaction(self.store, self.contents, conn, model, dry_run=bool(self.dry_run))
            if self.dry_run:
                yield transaction
                return
            try:
                with self.conflicts.transaction(conn, model):
                    yield transaction
            finally:
                self.wrote |= transaction.wrote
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
