"""Attaches the store for one piece of work, waits if it is locked, and detaches it afterwards."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

from ondatra_tui.errors import Unusable
from ondatra_tui.project.catalog import Catalog
from ondatra_tui.project.config import Config
from ondatra_tui.project.project import Project
from ondatra_tui.project.reader import RESERVED_SCHEMAS
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.tokens import digest
from ondatra_tui.warehouse.contents import Contents
from ondatra_tui.warehouse.cursor import CATALOG, Cursor, QueryFailed
from ondatra_tui.warehouse.instance import Instance
from ondatra_tui.warehouse.ledger import Ledger
from ondatra_tui.warehouse.notes import Note, Notes
from ondatra_tui.warehouse.session import Recollection, Session
from ondatra_tui.warehouse.stores import Busy, Store

Waiting = Callable[[str], None]
"""Told why, again and again, while the store is waited for. It may raise Cancelled."""

_RETRY_SECONDS = 0.03
_VISIT_SECONDS = 2.0
_ATTACHMENTS = 100
"""DuckDB keeps a few kilobytes of each until the instance is closed, so after this many a new one takes over."""
_REACHES_A_STORE = {"INSTALL", "LOAD", "SET", "SECRET"}


class Database:
    """Opens sessions on a project's store."""

    def __init__(self, root: Path, store: Store, notes: Path) -> None:
        self.root = root
        self.store = store
        self.last_mark: str | None = None
        """The store's mark when we last let go of it after a run."""
        self.outside_writes = 0
        """How often a run has met writes by others, which `last_mark` has since moved past."""
        self._notes = Notes(notes)
        self._note: Note | None = None
        self._catalog: Catalog | None = None
        self._config_outdated = False
        self._instance: Instance | None = None
        self._project: Project | None = None
        self._visit: tuple[float, str | None] = (0.0, None)
        self._turn = Lock()

    @contextmanager
    def open(self, project: Project, wait: float, waiting: Waiting, *, read_only: bool = False) -> Iterator[Session]:
        with self._taking_turns(waiting):
            self._project = project
            with self._attached(project.config, wait, waiting, read_only) as instance:
                note = self._current_note(instance, read_only)
                if instance.main.catalog != self._catalog_name():  # it has turned out to hold a schema of its own name
                    _detach(instance)
                    self._attach(instance, wait, waiting, read_only)
                    note = self._current_note(instance, read_only)
                yield from self._session(instance, note, read_only)

    def _current_note(self, instance: Instance, read_only: bool) -> Note:
        with _reading(instance.main, self.store):
            mark = self.store.mark(instance.main)
            if not read_only and self._is_news(instance.main, mark):
                self.outside_writes += 1
            return self._bring_note_up_to_date(instance, mark)

    def _session(self, instance: Instance, note: Note, read_only: bool) -> Iterator[Session]:
        mark = note.mark
        session = Session(instance, Ledger(self.store, note.contents, mark))
        fingerprints = len(note.contents.fingerprints)
        try:
            yield session
        finally:
            if session.wrote or session.ledger.mark != mark or len(note.contents.fingerprints) > fingerprints:
                self._leave_note(session, note)
            if not read_only:
                # What another program wrote during the run may have come too late for it, and so stays news.
                self.last_mark = self._note.mark if self._note and not session.ledger.disturbed else mark
                self._visit = time.monotonic(), None

    def catalog(self) -> Catalog:
        """What other programs had stored in the database when it was last seen."""
        if self._catalog is None:
            self._note = self._note or self._notes.read()
            self._catalog = (self._note.contents if self._note else Contents({}, {}, {}, {})).catalog(self.store.name)
        return self._catalog

    def reload_config(self) -> None:
        """Has config/ run again before the next piece of work, if it loads data."""
        self._config_outdated = True

    def recall(self, config: Config) -> Recollection | None:
        """The store as it was last noted, if it is free and nothing has changed since. DuckDB is not even imported."""
        with self._turn:
            note = self._note if self._note and self._note.mark == self.store.glimpse() else self._notes.read()
            if note and note.config == _digest(config) and note.mark == self.store.glimpse() and self.store.is_free():
                instance = Instance(config, self._notes.spill_folder, note.zone)
                return Recollection(instance, Ledger(self.store, note.contents, note.mark))
        return None

    def glimpse(self) -> str | None:
        """The store's mark now, or None if there is no telling or nothing to tell. It may be asked often."""
        if not self.store.shared:
            return self.store.glimpse()
        if time.monotonic() - self._visit[0] >= _VISIT_SECONDS and self._turn.acquire(blocking=False):
            try:
                self._visit = time.monotonic(), self._mark_if_news()
            finally:
                self._turn.release()
        return self._visit[1]

    def close(self) -> None:
        if self._instance:
            self._instance.close()
        self._instance = None

    @contextmanager
    def _taking_turns(self, waiting: Waiting) -> Iterator[None]:
        while not self._turn.acquire(timeout=_RETRY_SECONDS):
            waiting("another action is using the database")
        try:
            yield
        finally:
            self._turn.release()

    @contextmanager
    def _attached(self, config: Config, wait: float, waiting: Waiting, read_only: bool) -> Iterator[Instance]:
        # DuckDB takes relative paths from the working directory, whatever file_search_path says.
        os.chdir(self.root)
        if self._instance and (self._instance.config is not config or (self._config_outdated and config.loads_data)):
            self.close()
        self._config_outdated = False
        instance = self._started(config)
        try:
            self._attach(instance, wait, waiting, read_only)
            try:
                yield instance
            finally:
                try:
                    _detach(instance)
                except QueryFailed:  # after a fatal error, such as a full disk, only a new instance will do
                    self.close()
        finally:
            if config.attaches:  # those files have to be free in between too
                self.close()
            elif instance.attachments >= _ATTACHMENTS and not config.loads_data:
                self.close()
                with suppress(Unusable):  # started now, so that the next save need not wait for it
                    self._started(config)

    def _started(self, config: Config) -> Instance:
        self._instance = self._instance or Instance(config, self._notes.spill_folder).started()
        return self._instance

    def _attach(self, instance: Instance, wait: float, waiting: Waiting, read_only: bool) -> None:
        instance.main.catalog = self._catalog_name()
        deadline = time.monotonic() + wait
        while True:
            try:
                self.store.attach(instance.main, read_only=read_only)
                break
            except Busy as busy:
                if wait and busy.holder and self._notes.claimed_by(busy.holder):  # runs take turns, however long
                    deadline = time.monotonic() + wait
                elif time.monotonic() >= deadline:
                    raise
                waiting(str(busy))
                time.sleep(_RETRY_SECONDS)
        instance.attachments += 1
        self._notes.claim()

    def _catalog_name(self) -> str:
        """The store's own name, unless something else has it: `shop.orders` would then be ambiguous."""
        name, project = self.store.name.lower(), self._project
        taken = {"", "main", *RESERVED_SCHEMAS, *(self._note.contents.schemas if self._note else ())}
        if not project or name in taken or name in project.schemas or project.config.may_use_name(name):
            return CATALOG
        return self.store.name

    def _mark_if_news(self) -> str | None:
        if not self._project:
            return None
        config = self._project.config
        if config.attaches:  # a visit must not take those files
            needed = (
                statement
                for statement in config.statements
                if _REACHES_A_STORE & {word.word for word in statement.tokens[:5]}
            )
            config = Config(tuple(needed))
            config = self._instance.config if self._instance and self._instance.config == config else config
        with (
            suppress(Unusable),
            self._attached(config, 0, lambda _why: None, read_only=True) as instance,
            _reading(instance.main, self.store),
        ):
            mark = self.store.mark(instance.main)
            return mark if self._is_news(instance.main, mark) else None
        return None

    def _is_news(self, cursor: Cursor, mark: str) -> bool:
        """Whether anything since our last run calls for another. A run of our own models from another copy of the
        project does not: its files differ from ours, and two watchers would answer each other for ever."""
        if self.last_mark in {None, mark} or not self._project:
            return False
        writes = self.store.writes(cursor, self.last_mark)
        if writes is None or writes.outside or not writes.models <= self._project.models.keys():
            return True
        note = self._notes.read()
        return note is not None and note.mark == mark

    def _bring_note_up_to_date(self, instance: Instance, mark: str) -> Note:
        settings = _digest(instance.config), instance.zone_name
        note = self._note if self._note and self._note.mark == mark else self._notes.read() or self._note
        contents = note.contents if note else Contents({}, {}, {}, {})
        if not note or note.mark != mark:
            contents.refresh(instance.main, self.store.writes(instance.main, note.mark if note else None))
        self._note, self._catalog = Note(mark, contents, *settings), contents.catalog(self.store.name)
        if note and (note.config, note.zone) != settings:
            self._notes.write(self._note)
        return self._note

    def _leave_note(self, session: Session, note: Note) -> None:
        """No write by anyone else may hide behind the mark: either the store is still held, or we catch up first."""
        self._note, cursor = None, session.instance.main
        with suppress(Unusable), _reading(cursor, self.store):
            if session.wrote:
                self.store.flush(cursor)
            session.ledger.catch_up(cursor)
            self._note = note._replace(mark=self.store.mark(cursor))
            self._notes.write(self._note)


def _detach(instance: Instance) -> None:
    instance.main.rows(f"DETACH {identifier(instance.main.catalog)}")


@contextmanager
def _reading(cursor: Cursor, store: Store) -> Iterator[None]:
    """All that is read inside is of one moment."""
    try:
        if store.shared:
            cursor.rows("BEGIN")
        yield
    except QueryFailed as error:
        raise Unusable(f"cannot read the database: {error}") from None
    finally:
        if store.shared:
            cursor.rollback()


def _digest(config: Config) -> str:
    statements = [*config.statements, *(macro.statement for macro in config.macros.values())]
    return digest(*(statement.sql for statement in statements))
