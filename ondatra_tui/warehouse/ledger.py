"""Detects other writers' commits to a DuckLake, and replans a model whose table or inputs they changed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ondatra_tui.errors import Invalid, Unusable
from ondatra_tui.project.model import Model
from ondatra_tui.warehouse.contents import Contents
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed
from ondatra_tui.warehouse.stores import Conflict, Store
from ondatra_tui.warehouse.survey import Restart

MOST_PLANS = 20
_PLANS_FOR_INPUTS = 2
"""A limit on replanning: a busy source changes constantly, and a stale input version costs only one extra run."""


class Ledger:
    """Keeps the catalog current with other writers' commits, and detects conflicts with a model's plan.
    Only a shared store has external changes, and there only one thread at a time has a connection."""

    def __init__(self, store: Store, contents: Contents, mark: str) -> None:
        self.store = store
        self.contents = contents
        self.mark = mark
        self.disturbed = False  # whether another program has written meanwhile
        self._news: list[str] = []  # the keys that others changed, in the order detected
        self._planned_at: dict[str, int] = {}
        self._plans = Counter[str]()

    def catch_up(self, cursor: Cursor) -> None:
        """Apply external changes up to the snapshot that the connection's transaction reads."""
        try:
            if self.store.shared and (mark := self.store.mark(cursor)) != self.mark:
                writes = self.store.writes(cursor, self.mark)
                if writes is None or writes.models or writes.outside:
                    self._news += self.contents.refresh(cursor, writes)
                self.disturbed |= writes is None or writes.outside
                self.mark = mark
        except QueryFailed as error:
            raise Unusable(f"cannot read the database: {error}") from None

    @contextmanager
    def transaction(self, cursor: Cursor, model: Model) -> Iterator[None]:
        """Begin a transaction in which the model's plan is still valid. Later conflicts are detected at COMMIT."""
        cursor.rows("BEGIN")
        self.catch_up(cursor)
        news = set(self._news[self._planned_at.get(model.key, 0) :])
        self._planned_at[model.key] = len(self._news)
        if model.key in news or (news.intersection(model.reads.tables) and self._plans[model.key] < _PLANS_FOR_INPUTS):
            self._plan_again(model)
        try:
            yield
        except Conflict:
            self._plan_again(model)

    def _plan_again(self, model: Model) -> NoReturn:
        self._plans[model.key] += 1
        if self._plans[model.key] >= MOST_PLANS:
            raise Invalid(f"another writer came first {MOST_PLANS} times in a row, and nothing was written")
        raise Restart from None
