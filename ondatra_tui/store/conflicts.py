"""Detects other writers' commits to a DuckLake, and replans a model whose table or inputs they changed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.project.model import Model
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import Conflict, QueryFailed, RetryTransaction
from ondatra_tui.store.state.contents import StoreContents

MOST_PLANS = 20
_PLANS_FOR_INPUTS = 2
"""A limit on replanning: a busy source changes constantly, and a stale input version costs only one extra run."""


class ConflictTracker:
    """Keeps the catalog current with other writers' commits, and detects conflicts with a model's plan.
    Only a shared store has external changes, and there only one thread at a time has a connection."""

    def __init__(self, store: Store, contents: StoreContents, version: str) -> None:
        self.store = store
        self.contents = contents
        self.version = version
        self.disturbed = False  # whether another program has written meanwhile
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
    def transaction(self, conn: Connection, model: Model) -> Iterator[None]:
        """Begin a transaction in which the model's plan is still valid. Later conflicts are detected at COMMIT."""
        conn.rows("BEGIN")
        self.catch_up(conn)
        changed = set(self._changed_keys[self._planned_at.get(model.key, 0) :])
        self._planned_at[model.key] = len(self._changed_keys)
        inputs = model.reads.tables if self._plans[model.key] < _PLANS_FOR_INPUTS else ()
        if changed.intersection([model.key, *inputs]):
            self._plan_again(model)
        try:
            yield
        except Conflict:
            self._plan_again(model)

    def _plan_again(self, model: Model) -> NoReturn:
        self._plans[model.key] += 1
        if self._plans[model.key] >= MOST_PLANS:
            raise InputError(f"another writer came first {MOST_PLANS} times in a row, and nothing was written")
        raise RetryTransaction from None
