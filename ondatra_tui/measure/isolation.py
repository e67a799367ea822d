"""Keeps one check whose query throws from taking down the others, or the write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from ondatra_tui.errors import InputError
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed, RetryTransaction

K = TypeVar("K")
T = TypeVar("T")


@dataclass
class KnownFailures:
    """The steps of one model's run that have thrown. DuckDB has no savepoints, so this outlives the transaction."""

    messages: dict[str, str] = field(default_factory=dict)
    rereads: int = 0
    """The number of times that an input file changed while it was read."""

    def attempt(self, conn: Connection, name: str, step: Callable[[], T]) -> T | None:
        """Gives None if the step throws, now or in an earlier try. Raises RetryTransaction if that aborted it."""
        if name in self.messages:
            return None
        try:
            return step()
        except InputError as error:
            self.messages[name] = str(error)
            if isinstance(error, QueryFailed) and conn.aborted:
                raise RetryTransaction from None
            return None

    def attempt_all(
        self, conn: Connection, names: Mapping[K, str], step: Callable[[list[K]], Mapping[K, T]], what: str = "checks"
    ) -> dict[K, T]:
        """Runs the step on all items at once, or on each alone if that throws. Those that throw are left out."""
        together = self.attempt(conn, f"all {what} at once", lambda: step(list(names)))
        if together is not None:
            return dict(together)
        alone = (self.attempt(conn, name, partial(step, [item])) for item, name in names.items())
        return {item: value for values in alone for item, value in (values or {}).items()}
