"""A cache that loads slow values in the background, so that the screen never waits for one."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from queue import LifoQueue
from threading import Condition
from typing import Generic, TypeVar

from ondatra_tui.errors import Cancelled, UserError, as_user_error

V = TypeVar("V")

_RETRY_SECONDS = 2.0


class BackgroundCache(Generic[V]):
    """A cache whose `get` returns what it has at once. A thread loads missing and stale keys, newest request first."""

    def __init__(
        self, read: Callable[[str], V], arrived: Callable[[], None], max_size: int = 32, first_wait: float = 0.0
    ) -> None:
        """The first `get` of a key waits briefly, so that a quick load does not flicker through an empty frame."""
        self._read, self._arrived, self._max_size, self._first_wait = read, arrived, max_size, first_wait
        self._kept: OrderedDict[str, tuple[V | UserError, float]] = OrderedDict()
        self._asked: set[str] = set()
        self._awaited: set[str] = set()
        self._loading: str | None = None
        self._asked_again = False  # whether the key that is loading was requested after its load began
        self._requests = LifoQueue[str | None]()
        self._lock = Condition()

    def read_ahead(self, key: str) -> None:
        """Prefetch `key` without triggering a repaint."""
        with self._lock:
            self._ask(key)

    def get(self, key: str) -> V | UserError | None:
        """Return the cached value, or None before the first load. An error is cached too, but only briefly."""
        with self._lock:
            if key not in self._asked and key not in self._kept and self._first_wait:
                self._ask(key)
                self._lock.wait_for(lambda: key in self._kept, self._first_wait)
            value, read_at = self._kept.get(key, (None, 0.0))
            if isinstance(value, UserError) and time.monotonic() - read_at > _RETRY_SECONDS:
                self._kept[key] = value, time.monotonic()
                self._asked.discard(key)
            if value is not None:
                self._kept.move_to_end(key)
            self._ask(key)
            self._awaited.add(key)
            return value

    def expire(self, keys: Iterable[str] | None = None) -> None:
        """Mark these keys, or all, to be reloaded when next requested. The old values are served until then."""
        with self._lock:
            self._asked = set() if keys is None else self._asked.difference(keys)

    @property
    def idle(self) -> bool:
        return not self._requests.unfinished_tasks

    def run_loader(self) -> None:
        while (key := self._requests.get()) is not None:
            with self._lock:
                self._loading, self._asked_again = key, False
            try:
                awaited = self._keep(key, self._read(key))
            except Cancelled:
                awaited = False
                self._give_up(key)
            except Exception as error:  # noqa: BLE001
                awaited = self._keep(key, as_user_error(error))
            self._requests.task_done()
            if awaited:
                self._arrived()

    def close(self) -> None:
        self._requests.put(None)

    def _ask(self, key: str) -> None:
        if key not in self._asked:
            self._asked.add(key)
            self._requests.put(key)
        elif key == self._loading:
            self._asked_again = True

    def _give_up(self, key: str) -> None:
        """Leave a cancelled load to the next request, which may have come while the load was ending."""
        with self._lock:
            self._asked.discard(key)
            if self._asked_again:
                self._ask(key)

    def _keep(self, key: str, value: V | UserError) -> bool:
        """Store a value, and return whether the screen is waiting for it."""
        with self._lock:
            self._kept[key] = value, time.monotonic()
            if len(self._kept) > self._max_size:
                oldest, _ = self._kept.popitem(last=False)
                self._asked.discard(oldest)
                self._awaited.discard(oldest)
            self._lock.notify_all()
            return key in self._awaited
