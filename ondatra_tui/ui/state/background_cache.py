"""A cache that loads slow values in the background, so that the screen never waits for one."""

import math
import threading
import time
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field
from queue import LifoQueue
from typing import Generic, TypeVar

from ondatra_tui.errors import Cancelled, InputError, RefusedError, as_user_error

V = TypeVar("V")

_RETRY_SECONDS = 2.0


@dataclass
class Cached(Generic[V]):
    """A value, or the reason why it cannot be had. It has neither until its first load ends."""

    value: V | None = None
    problem: str | None = None
    read: Callable[[], V] | None = None
    expires: float = 0.0
    is_awaited: bool = False  # whether the screen has asked for it, and so has to be repainted
    loaded: threading.Event = field(default_factory=threading.Event)


class BackgroundCache(Generic[V]):
    """A cache for the UI thread. Another thread loads what is missing or stale, the newest request first."""

    def __init__(
        self, arrived: Callable[[], None], max_size: int = 32, first_wait: float = 0.0, max_age: float = math.inf
    ) -> None:
        """The first `get` of a key waits briefly, so that a quick load does not flicker through an empty frame."""
        self._arrived, self._max_size, self._first_wait, self._max_age = arrived, max_size, first_wait, max_age
        self._kept: dict[Hashable, Cached[V]] = {}  # the most recently used last
        self._requests = LifoQueue[Cached[V] | None]()

    def get(self, key: Hashable, read: Callable[[], V], *, ahead: bool = False) -> Cached[V]:
        """Return what is there now. What is only read `ahead` is not waited for, and causes no repaint."""
        known = self._kept.pop(key, None)
        cached = self._kept[key] = known or Cached()
        if len(self._kept) > self._max_size:
            del self._kept[next(iter(self._kept))]
        if cached.expires <= time.monotonic():
            cached.read, cached.expires = read, time.monotonic() + self._max_age
            self._requests.put(cached)
        if not (known or ahead):
            cached.loaded.wait(self._first_wait)
        cached.is_awaited |= not ahead
        return cached

    def expire(self, keys: Container[Hashable] | None = None) -> None:
        """Have these keys and the key None, or else all, reloaded when next requested. Old values serve until then."""
        for key, cached in self._kept.items():
            if keys is None or key is None or key in keys:
                cached.expires = 0

    @property
    def idle(self) -> bool:
        return not self._requests.unfinished_tasks

    def run_loader(self) -> None:
        while (cached := self._requests.get()) and cached.read:
            try:
                cached.value, cached.problem = cached.read(), None
            except Cancelled:
                cached.expires = 0  # the repaint asks again, if it is still wanted
            except Exception as error:  # noqa: BLE001
                cached.value, cached.problem = None, str(as_user_error(error))
                if not isinstance(error, InputError | RefusedError):  # unlike a busy database, those would recur
                    cached.expires = min(cached.expires, time.monotonic() + _RETRY_SECONDS)
            is_awaited = cached.is_awaited
            cached.loaded.set()
            self._requests.task_done()
            if is_awaited:
                self._arrived()

    def close(self) -> None:
        self._requests.put(None)
