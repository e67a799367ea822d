"""A thread pool for queries, with one connection per job, progress reporting and cancellation."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Generic, Self, TypeVar

from ondatra_tui.errors import Cancelled
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.session import Session

T = TypeVar("T")

TICK_SECONDS = 0.05


class QueryPool(Generic[T]):
    """Runs many small queries in parallel. DuckDB already spreads one large query over all cores."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.size = 1 if session.dry_run or not session.store.parallel else min(4, (os.cpu_count() or 1) + 1)
        self.busy: dict[str, Future[T]] = {}
        self._connections: dict[str, Connection] = {}
        self._lock = Lock()  # a late interrupt must not hit a connection that is closing, or its next user
        self._cancelled: set[str] = set()
        self._finished: SimpleQueue[str] = SimpleQueue()
        self._executor = ThreadPoolExecutor(self.size, "ondatra-query")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Cancel the remaining jobs, and wait until they have rolled back."""
        while not all(job.done() for job in self.busy.values()):
            self.cancel(self.busy)
            self.next()
        self._executor.shutdown()

    def start(self, key: str, job: Callable[[Connection], T]) -> None:
        self.busy[key] = self._executor.submit(self._run, key, job)
        self.busy[key].add_done_callback(lambda _: self._finished.put(key))

    def next(self) -> Future[T] | None:
        """Return the next job to finish, or None after a tick without one."""
        self.cancel(())  # an interrupt that falls between two statements is lost, so it is repeated
        try:
            return self.busy.pop(self._finished.get(timeout=TICK_SECONDS))
        except Empty:
            return None

    def cancel(self, keys: Iterable[str]) -> None:
        """Cancel these jobs, whether or not they have started. Safe to call from any thread."""
        self._cancelled.update(list(keys))
        with self._lock:
            for key, conn in self._connections.items():
                if key in self._cancelled:
                    conn.cancel()

    def progress(self) -> float:
        with self._lock:
            return sum(conn.progress() for conn in self._connections.values())

    def _run(self, key: str, job: Callable[[Connection], T]) -> T:
        if key in self._cancelled:
            raise Cancelled
        with self.session.conn() as conn:
            with self._lock:
                self._connections[key] = conn
            try:
                return job(conn)
            finally:
                with self._lock:
                    del self._connections[key]


def run_cancellable(session: Session, job: Callable[[Connection], T], tick: Callable[[float], None]) -> T:
    """Run one job. `tick` is called with its progress, and may raise Cancelled."""
    with QueryPool[T](session) as pool:
        pool.start("", job)
        while (done := pool.next()) is None:
            tick(pool.progress())
    return done.result()
