"""Ties a project to its database and its history."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, date, datetime, tzinfo
from functools import partial
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING

from ondatra_tui.checks.clock import Clock
from ondatra_tui.errors import UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import History
from ondatra_tui.project.files import DBT_PROJECT_FILE, PRIVATE_FOLDER, Latest, file_stamp, find_root, is_project
from ondatra_tui.project.project import Loader, Project
from ondatra_tui.project.selection import relative_path
from ondatra_tui.project.settings import SETTINGS_FILE, Settings, read_settings
from ondatra_tui.project.verdicts import VERDICTS_FILE, JudgedDays, Verdicts, read_verdicts
from ondatra_tui.sql.references import PARSE_CACHE
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.backends.file import FileStore, ReadOnlyStore
from ondatra_tui.store.database import Database
from ondatra_tui.store.errors import Busy
from ondatra_tui.store.session import Session
from ondatra_tui.workspace.events import ErrorEvent, Listener, Waiting, null_listener, report_waits

if TYPE_CHECKING:
    from ondatra_tui.project.dbt.loader import DbtLoader
    from ondatra_tui.workspace.dbt.target import Target
    from ondatra_tui.workspace.production import Production

DATABASE_FILE = "ondatra.duckdb"
WAIT_SECONDS = 10.0


class Workspace:
    """A project with its database and history. It is thread-safe, and paths are relative to the starting directory."""

    def __init__(
        self,
        folder: Path | None = None,
        database: str | None = None,
        history: Path | None = None,
        *,
        production: Path | None = None,
        variables: str = "",
        listener: Listener = null_listener,
    ) -> None:
        """With `production`, the database and the history are that project's, and are copied. `variables` are dbt's."""
        self.cwd = Path.cwd()
        self.root = folder.resolve() if folder else find_root(self.cwd)
        if not is_project(self.root):
            raise UnavailableError(f"{self.root} has no models/ folder; start a project with `ondatra-tui init`")
        self._parses: Path | None = _private_folder(self.root) / "parses.json"
        self._settings, self._completed = Latest[Settings](), Latest[Project]()
        self._verdicts = Latest[Verdicts]()
        self._project: Project | None = None  # as it was last loaded
        self._loading = RLock()
        self.listener = listener
        """Hears what the workspace waits for outside a run, such as dbt's parse."""
        self.production: Production | None = None
        if production:
            from ondatra_tui.workspace import production as copying

            self.production = copying.Production(production, self.root)
        self.dbt: Target | None = None
        self.loader: Loader | DbtLoader = Loader(self.root)
        with ExitStack() as on_error:
            on_error.callback(lambda: self.loader.close())
            self._open(database, history, variables)
            on_error.pop_all()
        self.history.refuse_if_newer()
        self.clock: Callable[[], datetime] = partial(datetime.now, UTC)  # the checks' clock; the demo's runs ahead
        self.read_only = False  # whether to stay out of the database, where even a reader makes a run wait

    def _open(self, address: str | None, history: Path | None, variables: str) -> None:
        """Find the database and the history, which belong to production if there is one."""
        production, dbt = self.production, None
        owner, own = (production.root, production.copy_of) if production else (self.root, Path)
        settings = read_settings(owner) if production else self.settings()
        if (self.root / DBT_PROJECT_FILE).is_file():
            from ondatra_tui.project.dbt.loader import dbt_loader
            from ondatra_tui.project.dbt.process import DbtProcess

            process = DbtProcess(self.root, self.root, variables, owner if production else None)
            self.loader = dbt = dbt_loader(process, lambda what: self.listener(Waiting(what, routine=True)))
        elif variables:
            raise UnavailableError("--vars is for dbt projects")
        store, suffix = _store(owner, address or settings.database or (str(owner / dbt.database()) if dbt else None))
        private = owner / PRIVATE_FOLDER
        if dbt or production:
            if not isinstance(store, FileStore):
                what = "the database of a dbt project" if dbt else "a database that --from copies"
                raise UnavailableError(f"{what} has to be a DuckDB file, and not a DuckLake")
            path = own(store.path)
            store = ReadOnlyStore(path, own(private / f"state{suffix}.duckdb")) if dbt else FileStore(path)
        self.history = History(own((history or settings.history or private / f"history{suffix}.sqlite").resolve()))
        cwd, folder = (production.files.working_folder, production.folder) if production else (self.root, private)
        self.database = Database(cwd, store, folder / f"database{suffix}")
        if dbt:
            from ondatra_tui.project.dbt.builds import BuildLog
            from ondatra_tui.workspace.dbt.target import Target

            log = BuildLog(self.root, owner, own(private / f"built{suffix}.json"))
            self.dbt = Target(dbt, self.database, folder / f"copies{suffix}", log, self._loading)
        if production:
            self._copy_production(production)

    def _copy_production(self, production: "Production") -> None:
        try:
            production.refresh(WAIT_SECONDS, report_waits(self.listener))
        except Busy as busy:
            if production.database.made_at is None:
                raise
            self.listener(ErrorEvent(f"production's {busy}, so this is the earlier copy"))

    def set_clock(self, now: datetime | None) -> None:
        """Stop the checks' clock at `now`, if given. A time without a zone is in the project's, as for `run`."""
        if now:
            self.clock = lambda: Clock.at(now, time_zone(self.database.zone_name)).now

    def settings(self) -> Settings:
        """Read ondatra.toml. The same object is returned while the file is unchanged."""
        return self._settings.get(file_stamp(self.root / SETTINGS_FILE), partial(read_settings, self.root))

    def project(self) -> Project:
        """Load the project from its current files. The same object is returned while they are unchanged."""
        with self._loading, PARSE_CACHE.persisted_to(self._parses) if self._parses else nullcontext():
            project = self.loader.load(self.database.catalog())
            self._parses = None  # later loads follow a save, and must be fast
            verdicts = self._read_verdicts()
            locate = self.production.files.folder_of if self.production else None
            complete = partial(replace, project, typed_verdicts=verdicts, locate=locate)
            self._project = self._completed.get((project, verdicts), complete)
            return self._project

    def judged_days(self) -> Mapping[str, Mapping[date, JudgedDays]]:
        """The verdicts that incidents.toml has now, by model and day. It waits for no load of the project."""
        project, verdicts = self._project, self._read_verdicts()
        if project and verdicts != project.typed_verdicts:
            project = replace(project, typed_verdicts=verdicts)
        return project.judged_days if project else {}

    def _read_verdicts(self) -> Verdicts:
        return self._verdicts.get(file_stamp(self.root / VERDICTS_FILE), partial(read_verdicts, self.root))

    def session(
        self, project: Project, listener: Listener, wait: float = WAIT_SECONDS, *, read_only: bool = False
    ) -> AbstractContextManager[Session]:
        if self.read_only:
            raise UnavailableError("--read-only leaves the database to the runs, so its tables cannot be read here")
        _private_folder(self.root)  # it may have been deleted while a watcher was running
        waiting = report_waits(listener)
        if self.production:
            with self.database.turn(waiting):
                self.production.files.include(project)
                self.production.files.link()
            if not self.dbt:
                self.production.restore_undone(project, self.database, wait, waiting)
        return self.database.open(project, wait, waiting, read_only=read_only)

    @property
    def copy_remark(self) -> str:
        """Ends the report of a write, which under --from could be taken for a write to production."""
        return ", in your copy and not in production" if self.production else ""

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


def _store(root: Path, address: str | None) -> tuple[Store, str]:
    """Return the store, and the tag that separates its files in the private folder from other stores' files."""
    if address and address.lower().startswith("ducklake:"):
        from ondatra_tui.store.backends.lake import LakeStore

        lake = LakeStore(address)
        return lake, f"-lake-{digest(lake.address)[:8]}"
    if address and re.search(r"(?i)://|password\s*=", address):  # as a file's name, its password would be shown
        raise UnavailableError("the database is a DuckDB file, or an address that starts with ducklake:")
    path = Path(address).expanduser().resolve() if address else root / DATABASE_FILE
    if path.resolve() == (root / DATABASE_FILE).resolve():
        return FileStore(path), ""
    name = re.sub(r"\W+", "-", path.stem)[:40]
    return FileStore(path), f"-{name}-{digest(relative_path(path, root))[:8]}"
