"""Ties a project to its database and its history."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path
from threading import Lock

from ondatra_tui.checks.clock import Clock
from ondatra_tui.errors import UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import History
from ondatra_tui.project.files import DBT_PROJECT_FILE, PRIVATE_FOLDER, FileStamp, file_stamp, find_root, is_project
from ondatra_tui.project.project import Loader, Project, ProjectLoader
from ondatra_tui.project.selection import relative_path
from ondatra_tui.project.settings import SETTINGS_FILE, Settings, read_settings
from ondatra_tui.project.verdicts import VERDICTS_FILE, Verdicts, read_verdicts
from ondatra_tui.sql.parse_cache import PARSE_CACHE
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.backends.file import FileStore
from ondatra_tui.store.database import Database
from ondatra_tui.store.session import Session
from ondatra_tui.store.state.contents import StoreContents
from ondatra_tui.workspace.events import Listener, Waiting, null_listener

DATABASE_FILE = "ondatra.duckdb"
WAIT_SECONDS = 10.0


class Workspace:
    """A project with its database and history. It is thread-safe, and paths are relative to the starting directory."""

    def __init__(self, folder: Path | None = None, database: str | None = None, history: Path | None = None) -> None:
        self.cwd = Path.cwd()
        self.root = folder.resolve() if folder else find_root(self.cwd)
        if not is_project(self.root):
            raise UnavailableError(f"{self.root} has no models/ folder; start a project with `ondatra-tui init`")
        private = _private_folder(self.root)
        self._settings: tuple[FileStamp | None, Settings] = None, Settings()
        history = history or self.settings().history
        self.loader, store, suffix = _open_project(self.root, database or self.settings().database)
        self.database = Database(self.root, store, private / f"database{suffix}")
        self.history = History(history.resolve() if history else private / f"history{suffix}.sqlite")
        self.history.refuse_if_newer()
        self.clock: Callable[[], datetime] = partial(datetime.now, UTC)  # the checks' clock; the demo's runs ahead
        self.read_only = False  # whether to stay out of the database, where even a reader makes a run wait
        self._loading = Lock()
        self._verdicts: tuple[FileStamp | None, Verdicts] = None, Verdicts()
        self._judged: tuple[Project, Project] | None = None  # the loader's project, and the same with its verdicts
        self._parses: Path | None = private / "parses.json"

    @property
    def is_native(self) -> bool:
        """Whether the files in models/ are ours, and not another tool's."""
        return isinstance(self.loader, Loader)

    def set_clock(self, now: datetime | None) -> None:
        """Stop the checks' clock at `now`, if given. A time without a zone is in the project's, as for `run`."""
        if now:
            self.clock = lambda: Clock.at(now, time_zone(self.database.zone_name)).now

    def settings(self) -> Settings:
        """Read ondatra.toml. The same object is returned while the file is unchanged."""
        if (stamp := file_stamp(self.root / SETTINGS_FILE)) != self._settings[0]:
            self._settings = stamp, read_settings(self.root)
        return self._settings[1]

    def project(self) -> Project:
        """Load the project from its current files. The same object is returned while they are unchanged."""
        with self._loading, PARSE_CACHE.persisted_to(self._parses) if self._parses else nullcontext():
            project = self.loader.load(self.database.catalog())
            self._parses = None  # later loads follow a save, and must be fast
            return self._with_verdicts(project)

    def _with_verdicts(self, project: Project) -> Project:
        if (stamp := file_stamp(self.root / VERDICTS_FILE)) != self._verdicts[0]:
            self._verdicts, self._judged = (stamp, read_verdicts(self.root)), None
        if not self._judged or self._judged[0] is not project:
            self._judged = project, replace(project, typed_verdicts=self._verdicts[1]) if stamp else project
        return self._judged[1]

    def build_edits(self, listener: Listener) -> bool:
        """Have the program that owns the tables, if there is one, build what was edited. Return whether it ran."""
        with self._loading:
            return self.loader.build_edits(lambda what: listener(Waiting(what, routine=True)))

    def session(
        self, project: Project, listener: Listener, wait: float = WAIT_SECONDS, *, read_only: bool = False
    ) -> AbstractContextManager[Session]:
        if self.read_only:
            raise UnavailableError("--read-only leaves the database to the runs, so its tables cannot be read here")
        _private_folder(self.root)  # it may have been deleted while a watcher was running
        return self.database.open(project, wait, lambda why: listener(Waiting(why)), read_only=read_only)

    def contents(self, project: Project) -> StoreContents:
        """Return the store's tables and model states, without opening it if the cache is current."""
        if cached := self.database.cached_contents(project.config):
            return cached.contents
        with self.session(project, null_listener, wait=1, read_only=True) as session:
            return session.contents

    def close(self) -> None:
        self.loader.close()
        self.database.close()


def time_zone(name: str) -> tzinfo:
    if name in {"UTC", "Etc/UTC", "GMT"}:
        return UTC
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise UnavailableError(f"config/ sets the time zone {name}; use a name such as Europe/Oslo") from None


def _private_folder(root: Path) -> Path:
    folder = root / PRIVATE_FOLDER
    with suppress(OSError):  # a project that cannot be written to can still be read
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n")
    return folder


def _open_project(root: Path, address: str | None) -> tuple[ProjectLoader, Store, str]:
    """Return the reader for this type of project, with the store and its tag."""
    if not (root / DBT_PROJECT_FILE).is_file():
        return Loader(root), *_store(root, address)
    from ondatra_tui.project.dbt.loader import DbtLoader
    from ondatra_tui.store.backends.read_only import ReadOnlyStore

    with ExitStack() as on_error:
        loader = on_error.enter_context(closing(DbtLoader(root)))
        store, suffix = _store(root, address or str(loader.database()))
        if not isinstance(store, FileStore):
            raise UnavailableError("the database of a dbt project has to be a DuckDB file")
        on_error.pop_all()
    return loader, ReadOnlyStore(store.path, root / PRIVATE_FOLDER / f"state{suffix}", "dbt build"), suffix


def _store(root: Path, address: str | None) -> tuple[Store, str]:
    """Return the store, and the tag that separates its files in the private folder from other stores' files."""
    if address and address.lower().startswith("ducklake:"):
        from ondatra_tui.store.backends.lake.address import read_address
        from ondatra_tui.store.backends.lake.store import LakeStore

        lake = read_address(address)
        return LakeStore(lake), f"-lake-{digest(str(lake))[:8]}"
    if address and re.search(r"(?i)://|password\s*=", address):  # as a file's name, its password would be shown
        raise UnavailableError("the database is a DuckDB file, or an address that starts with ducklake:")
    path = Path(address).expanduser().resolve() if address else root / DATABASE_FILE
    if path.resolve() == (root / DATABASE_FILE).resolve():
        return FileStore(path), ""
    name = re.sub(r"\W+", "-", path.stem)[:40]
    return FileStore(path), f"-{name}-{digest(relative_path(path, root))[:8]}"
