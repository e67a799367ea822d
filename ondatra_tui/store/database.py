"""Opens sessions on a project's store: attaches it, waits while it is locked, and keeps its known contents current."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TypeVar

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.catalog import Catalog
from ondatra_tui.project.config import Config
from ondatra_tui.project.native import RESERVED_SCHEMAS
from ondatra_tui.project.project import Project
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.connection import CATALOG, Connection
from ondatra_tui.store.errors import Busy, QueryFailed
from ondatra_tui.store.pool import ConnectionPool
from ondatra_tui.store.session import Session
from ondatra_tui.store.state.contents import CachedContents, ContentsCache, StoreContents

_POLL_SECONDS = 2.0
_STORE_SETUP = {"INSTALL", "LOAD", "SET", "SECRET"}
T = TypeVar("T")
WaitCallback = Callable[[str], None]
"""Called repeatedly with the reason while the store is busy. It may raise Cancelled."""

RETRY_SECONDS = 0.03
_ATTACHMENTS = 100
"""DuckDB keeps a few kilobytes of each until the instance is closed, so after this many a new one takes over."""


class Database:
    """Opens sessions on a project's store."""

    def __init__(self, root: Path, store: Store, cache_stem: Path) -> None:
        """`root` is the working directory of its queries."""
        self.root = root
        self.store = store
        self.last_version: str | None = None
        """The store's version when it was detached after the last run."""
        self.outside_writes = 0
        """How many runs have found external changes, which `last_version` no longer shows."""
        self._cache = ContentsCache(cache_stem)
        self._cached: CachedContents | None = None
        self._catalog: Catalog | None = None
        self._pool: ConnectionPool | None = None
        self._config_outdated = False
        self._project: Project | None = None
        self._last_poll: tuple[float, str | None] = (0.0, None)
        self._turn = Lock()

    @contextmanager
    def open(
        self, project: Project, wait: float, waiting: WaitCallback, *, read_only: bool = False
    ) -> Iterator[Session]:
        with self.turn(waiting):
            self._project = project
            with self._attached(project.config, wait, waiting, read_only) as pool:
                cached = self._current_contents(pool, read_only)
                if pool.main.catalog != self._catalog_name():  # it has turned out to hold a schema of its own name
                    self.store.detach(pool.main)
                    self._attach(pool, wait, waiting, read_only)
                    cached = self._current_contents(pool, read_only)
                session = Session(pool, self.store, cached.contents, cached.version)
                fingerprints = len(cached.contents.fingerprints)
                try:
                    yield session
                finally:
                    self._end(session, cached, fingerprints, read_only)

    @contextmanager
    def turn(self, waiting: WaitCallback) -> Iterator[None]:
        """Keep this process's other threads out of the store."""
        while not self._turn.acquire(timeout=RETRY_SECONDS):
            waiting("another action is using the database")
        try:
            yield
        finally:
            self._turn.release()

    def _current_contents(self, pool: ConnectionPool, read_only: bool) -> CachedContents:
        """Bring the cached contents up to the attached store's version."""
        with _reading(pool.main, self.store):
            version = self.store.version(pool.main)
            if not read_only and self._has_external_changes(pool.main, version):
                self.outside_writes += 1
            old = self._cached
            if not old or old.version != version:  # another process may have saved a newer cache
                old = self._cache.read() or old
            contents = old.contents if old else StoreContents()
            if not old or old.version != version:
                contents.refresh(pool.main, self.store.changes_since(pool.main, old.version if old else None))
            models = self._project.models.values() if self._project else ()
            if pool.config.attaches and any(model.kind.is_external for model in models):
                contents.read_attached_views(pool.main)
        self._cached = CachedContents(version, contents, pool.zone_name)
        self._catalog = contents.catalog(self.store.name)
        if old and old.zone != pool.zone_name:
            self._cache.write(self._cached)
        return self._cached

    def _end(self, session: Session, cached: CachedContents, fingerprints: int, read_only: bool) -> None:
        """Save what a session has learned, given the cache and the number of fingerprints that it began with."""
        conn = session.pool.main
        # A large write touches the file even if it is rolled back. We hold the lock, so nobody else has written.
        session.wrote |= not (read_only or self.store.shared) and self.store.peek_version() != cached.version
        if session.wrote or session.version != cached.version or len(cached.contents.fingerprints) > fingerprints:
            self._cached = None
            with suppress(UnavailableError), _reading(conn, self.store):
                if session.wrote:
                    self.store.checkpoint(conn)
                session.catch_up(conn)  # or the saved version would cover others' changes that the contents lack
                self._cached = cached._replace(version=self.store.version(conn))
                self._cache.write(self._cached)
        if not read_only:
            # What another program wrote during the run may have come too late for it, so it stays unseen.
            self.last_version = (self._cached if self._cached and not session.disturbed else cached).version
            self._last_poll = time.monotonic(), None

    def catalog(self) -> Catalog:
        """Return the objects that other programs had stored in the database when it was last opened."""
        if self._catalog is None:
            self._cached = self._cached or self._cache.read()
            self._catalog = (self._cached.contents if self._cached else StoreContents()).catalog(self.store.name)
        return self._catalog

    @property
    def zone_name(self) -> str:
        """The time zone that config/ had set when the database was last opened."""
        cached = self._cached or self._cache.read()
        return cached.zone if cached else "UTC"

    def reload_config(self) -> None:
        """Run config/ again before the next session, if it loads data."""
        self._config_outdated = True

    def peek_version(self) -> str | None:
        """Return the store's version, or None if it is unknown or needs no run. Cheap enough to poll."""
        if not self.store.shared:
            # While an action of ours holds the file, any change is its own, such as the scratch blocks of a trial.
            return None if self._turn.locked() else self.store.peek_version()
        if time.monotonic() - self._last_poll[0] >= _POLL_SECONDS and self._turn.acquire(blocking=False):
            try:
                self._last_poll = time.monotonic(), self._version_if_changed()
            finally:
                self._turn.release()
        return self._last_poll[1]

    def attached_version(self) -> str | None:
        """Return the version of the other databases that config/ attached when it last ran. Cheap enough to poll."""
        return self._project.config.attached_version(self._project.folder_of) if self._project else None

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = None

    @contextmanager
    def _attached(
        self, config: Config, wait: float, waiting: WaitCallback, read_only: bool
    ) -> Iterator[ConnectionPool]:
        """Attach the store to a DuckDB instance that config/ has set up. That is kept until config/ changes."""
        # DuckDB takes relative paths from the working directory, whatever file_search_path says.
        os.chdir(self.root)
        if self._pool and (self._pool.config is not config or (self._config_outdated and config.loads_data)):
            self.close()
        self._config_outdated = False
        pool = when_free(partial(self._started, config), wait, waiting, self._cache.claimed_by)
        try:
            self._attach(pool, wait, waiting, read_only)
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
        self._pool = self._pool or ConnectionPool(config, self._cache.spill_folder)
        return self._pool

    def _attach(self, pool: ConnectionPool, wait: float, waiting: WaitCallback, read_only: bool) -> None:
        pool.main.catalog = pool.main.state_catalog = self._catalog_name()
        when_free(partial(self.store.attach, pool.main, read_only=read_only), wait, waiting, self._cache.claimed_by)
        pool.attachments += 1
        self._cache.claim()

    def _catalog_name(self) -> str:
        """The store's own name, unless something else has it: `shop.orders` would then be ambiguous."""
        name, project = self.store.name.lower(), self._project
        if not project or name in {"", "main", *RESERVED_SCHEMAS}:
            return CATALOG
        stored = self._cached.contents.schemas if self._cached else ()
        taken = name in stored or name in project.schemas or project.config.may_use_name(name)
        return CATALOG if taken and not self.store.keeps_name else self.store.name

    def _version_if_changed(self) -> str | None:
        if not self._project:
            return None
        config = self._project.config
        if config.attaches:  # polling must not lock those files
            config = Config(tuple(statement for statement in config.statements if statement.opens_with(_STORE_SETUP)))
            config = self._pool.config if self._pool and self._pool.config == config else config
        with (
            suppress(UnavailableError),
            self._attached(config, 0, lambda _why: None, read_only=True) as pool,
            _reading(pool.main, self.store),
        ):
            version = self.store.version(pool.main)
            return version if self._has_external_changes(pool.main, version) else None
        return None

    def _has_external_changes(self, conn: Connection, version: str) -> bool:
        """Whether anything since our last run calls for another. A run of our own models from another copy of the
        project does not: its files differ from ours, and two watchers would answer each other for ever."""
        if self.last_version in {None, version} or not self._project:
            return False
        writes = self.store.changes_since(conn, self.last_version)
        if writes is None or writes.outside or not writes.models <= self._project.models.keys():
            return True
        cached = self._cache.read()
        return cached is not None and cached.version == version


@contextmanager
def _reading(conn: Connection, store: Store) -> Iterator[None]:
    """Read everything inside from one snapshot."""
    try:
        if store.shared:
            conn.rows("BEGIN")
        yield
    except QueryFailed as error:
        raise UnavailableError(f"cannot read the database: {error}") from None
    finally:
        if store.shared:
            conn.rollback()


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
