"""A thread pool for queries, with one connection per thread, progress reporting and cancellation."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Generic, TypeVar

from ondatra_tui.errors import Cancelled
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.session import Recollection, Session

T = TypeVar("T")
PoolJob = Callable[[Callable[[], Connection]], T]
"""Work that is handed a way to get its cursor, and often needs none."""

TICK_SECONDS = 0.05


class QueryPool(Generic[T]):
    """Runs many small queries in parallel. DuckDB already spreads one large query over all cores."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.size = 1 if session.dry_run or not session.store.parallel else min(4, (os.cpu_count() or 1) + 1)
        self.busy: dict[str, Connection | None] = {}
        self._called_off: set[str] = set()
        self._jobs: SimpleQueue[tuple[str, PoolJob[T]] | None] = SimpleQueue()
        self._results: SimpleQueue[tuple[str, T | BaseException]] = SimpleQueue()
        self._threads: list[Thread] = []

    def __enter__(self) -> "QueryPool[T]":
        return self

    def __exit__(self, *_: object) -> None:
        """Whatever is still running has been rolled back when this returns."""
        while self.busy:
            self.cancel(self.busy)
            self.next()
        for _thread in self._threads:
            self._jobs.put(None)

    @property
    def has_room(self) -> bool:
        return len(self.busy) < self.size

    def start(self, key: str, job: PoolJob[T]) -> None:
        if isinstance(self.session, Recollection):  # with no query to wait for, threads would only cost time
            self._results.put((key, self._do(key, job)))
            self.busy[key] = None
            return
        # The thread comes first: if there is no memory for it, no job is left to be waited for.
        if len(self._threads) < min(len(self.busy) + 1, self.size):
            self._threads.append(Thread(target=self._work, daemon=True, name="ondatra-crew"))
            self._threads[-1].start()
        self.busy[key] = None
        self._jobs.put((key, job))

    def next(self) -> tuple[str, T | BaseException] | None:
        """A job's result or exception, or None after a tick without one."""
        self.cancel(())  # an interrupt that falls between two statements is lost
        try:
            key, result = self._results.get(timeout=TICK_SECONDS)
        except Empty:
            return None
        del self.busy[key]
        return key, result

    def cancel(self, keys: Iterable[str]) -> None:
        """From any thread."""
        self._called_off.update(list(keys))
        for key, conn in list(self.busy.items()):
            if conn and key in self._called_off:
                conn.cancel()

    def progress(self) -> float:
        return sum(conn.progress() or 0.0 for conn in list(self.busy.values()) if conn)

    def _work(self) -> None:
        while task := self._jobs.get():
            try:
                result: T | BaseException = self._do(*task)
            except BaseException as error:  # noqa: BLE001 (the thread that waits raises it)
                result = error
            self._results.put((task[0], result))

    def _do(self, key: str, job: PoolJob[T]) -> T:
        with ExitStack() as stack:

            def conn() -> Connection:
                if taken := self.busy.get(key):
                    return taken
                if key in self._called_off:
                    raise Cancelled
                self.busy[key] = taken = stack.enter_context(self.session.conn())
                stack.callback(self.busy.__setitem__, key, None)
                return taken

            return job(conn)


def run_cancellable(session: Session, job: PoolJob[T], tick: Callable[[float], None]) -> T:
    """Does one job. `tick` hears of its progress, and may raise Cancelled."""
    with QueryPool[T](session) as pool:
        pool.start("", job)
        while (done := pool.next()) is None:
            tick(pool.progress())
    if isinstance(done[1], BaseException):
        raise done[1]
    return done[1]
