"""A session on the attached store: its connections and transactions, and its conflicts with other writers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.project.model import Model
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import Conflict, QueryFailed, RetryTransaction
from ondatra_tui.store.pool import ConnectionPool
from ondatra_tui.store.state import model_state
from ondatra_tui.store.state.contents import StoreContents
from ondatra_tui.store.transaction import Transaction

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
        self.wrote = False
        self.disturbed = False  # whether another program has written meanwhile
        self.dry_run: Connection | None = None
        self._writes_state = True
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
    def start_dry_run(self, *, may_commit: bool = False) -> Iterator["Session"]:
        """A session whose writes are all rolled back, unless it `may_commit` and is given to `commit_together`."""
        with self.conn() as conn:
            conn.rows("BEGIN")
            try:
                self.catch_up(conn)
                session = Session(self.pool, self.store, self.contents.copy(), self.version)
                session.dry_run, session._writes_state = conn, may_commit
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
    def transaction(self, conn: Connection, model: Model) -> Iterator[Transaction]:
        """Opens a transaction that rolls back unless committed. Raises RetryTransaction if the plan is outdated."""
        transaction = Transaction(self.store, self.contents, conn, model, bool(self.dry_run), self._writes_state)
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
                self.wrote |= transaction.wrote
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
        needed = {model_state.SCHEMA} if model.kind.is_external else {model.schema.lower(), model_state.SCHEMA}
        if not self.contents.schemas >= needed:
            with self._schema_lock:
                if not self.contents.schemas >= needed:
                    yield
                    return
        yield
