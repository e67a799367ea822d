"""Attaches the store for one piece of work, waits if it is locked, and detaches it afterwards."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.config import Config
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.errors import Busy, QueryFailed
from ondatra_tui.store.pool import ConnectionPool
from ondatra_tui.store.state.contents_cache import ContentsCache

T = TypeVar("T")
WaitCallback = Callable[[str], None]
"""Called repeatedly with the reason while the store is busy. It may raise Cancelled."""

RETRY_SECONDS = 0.03
_ATTACHMENTS = 100
"""DuckDB keeps a few kilobytes of each until the instance is closed, so after this many a new one takes over."""


class Attacher:
    """Owns the DuckDB instance to which a store is attached, and renews it when config/ changes."""

    def __init__(self, root: Path, store: Store, cache: ContentsCache) -> None:
        self.root = root
        self.store = store
        self.pool: ConnectionPool | None = None
        self.config_outdated = False
        self._cache = cache

    def close(self) -> None:
        if self.pool:
            self.pool.close()
        self.pool = None

    @contextmanager
    def attached(
        self, config: Config, catalog: str, wait: float, waiting: WaitCallback, read_only: bool
    ) -> Iterator[ConnectionPool]:
        # DuckDB takes relative paths from the working directory, whatever file_search_path says.
        os.chdir(self.root)
        if self.pool and (self.pool.config is not config or (self.config_outdated and config.loads_data)):
            self.close()
        self.config_outdated = False
        pool = when_free(partial(self._started, config), wait, waiting, self._cache.claimed_by)
        try:
            self.attach(pool, catalog, wait, waiting, read_only)
            try:
                yield pool
            finally:
                try:
                    self.store.detach(pool.main)
                except QueryFailed:  # after a fatal error, such as a full disk, only a new instance will do
                    self.close()
        finally:
            if config.attaches:  # those files have to be free in between too
                self.close()
            elif pool.attachments >= _ATTACHMENTS and not config.loads_data:
                self.close()
                with suppress(UnavailableError):  # started now, so that the next save need not wait for it
                    self._started(config)

    def _started(self, config: Config) -> ConnectionPool:
        self.pool = self.pool or ConnectionPool(config, self._cache.spill_folder)
        return self.pool

    def attach(self, pool: ConnectionPool, catalog: str, wait: float, waiting: WaitCallback, read_only: bool) -> None:
        pool.main.catalog = catalog
        when_free(partial(self.store.attach, pool.main, read_only=read_only), wait, waiting, self._cache.claimed_by)
        pool.attachments += 1
        self._cache.claim()


def when_free(
    attempt: Callable[[], T], wait: float, waiting: WaitCallback, is_ours: Callable[[int], bool] = lambda _: False
) -> T:
    """Try again for as long as another process holds the database, up to `wait` seconds."""
    deadline = time.monotonic() + wait
    while True:
        try:
            return attempt()
        except Busy as busy:
            if wait and busy.holder and is_ours(busy.holder):  # runs take turns, however long
                deadline = time.monotonic() + wait
            elif time.monotonic() >= deadline:
                raise
            waiting(str(busy))
            time.sleep(RETRY_SECONDS)
