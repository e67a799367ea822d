"""Makes a private copy of a database file, takes single tables from the original again, and publishes the copy."""

import errno
import os
import shutil
import struct
import sys
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.project.files import PRIVATE_FOLDER, file_stamp
from ondatra_tui.sql.parser import fresh_database
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.backends.base import COMMON_STATE_TABLE
from ondatra_tui.store.backends.file import LOGS, FileStore, version_of
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.database import WaitCallback, when_free
from ondatra_tui.store.errors import Busy, QueryFailed
from ondatra_tui.store.state.contents import TABLES_AND_VIEWS
from ondatra_tui.store.state.model_state import SCHEMA

if sys.platform != "win32":  # there, a file that one program has open cannot be opened for writing by another
    import fcntl

_COPY = "_ondatra_copy"
_HANDOVER_SECONDS = 0.05
"""A program that opened the old file just before it was replaced must find it locked, or its write would be lost."""


class Copy:
    """A copy of a DuckDB or SQLite file in `folder`. It keeps the file's name, by which views name their database.

    Closing a file drops all of this process's locks on it, so neither file may be attached during these methods.
    """

    def __init__(self, original: Path, folder: Path) -> None:
        self.original = original
        self.path = folder / original.name
        self._record = folder / f"{original.name}.origin"  # it is written last, so a copy without it is not whole

    @property
    def made_at(self) -> float | None:
        stamp = file_stamp(self._record)
        return stamp[1] / 1e9 if stamp else None

    def is_current(self) -> bool:
        """Whether the original is as it was when the copy was made."""
        try:
            return self._record.read_text() == version_of(self.original)
        except OSError:
            return False

    def make(self, wait: float, waiting: WaitCallback) -> None:
        """Copy the original, once no program is writing it. If there is no original, there is no copy either."""
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.original.exists():
                self.discard()
                self._record.write_text(version_of(self.original))
                return
            self.path.touch(0o600)
            with when_free(lambda: _locked(self.path, "r+b"), wait, waiting) as copy:
                # The first attempt keeps no writer waiting. If one comes, it has to wait for the second.
                keep_locked = False
                while not self._fill(copy, wait, waiting, keep_locked=keep_locked):
                    keep_locked = True
        except BaseException as error:
            if self.made_at is None:
                self.discard()
            if isinstance(error, OSError):
                raise UnavailableError(f"cannot copy {self.original} to {self.path}: {error.strerror}") from None
            raise

    def _fill(self, copy: BinaryIO, wait: float, waiting: WaitCallback, *, keep_locked: bool) -> bool:
        """Overwrite the copy, and return whether the original stayed the same meanwhile."""
        with when_free(lambda: _locked(self.original, "rb"), wait, waiting) as original:
            version = version_of(self.original)
            if sys.platform != "win32" and not keep_locked:
                fcntl.lockf(original, fcntl.LOCK_UN)
            self._record.unlink(missing_ok=True)
            copy.seek(0)
            copy.truncate()
            shutil.copyfileobj(original, copy, 2**20)
            copy.flush()
            for log in LOGS:
                Path(f"{self.path}{log}").unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{self.original}{log}", f"{self.path}{log}")
            if version != version_of(self.original):
                return False
        self._record.write_text(version)
        return True

    def discard(self) -> None:
        for path in (self._record, self.path, *(Path(f"{self.path}{log}") for log in LOGS)):
            with suppress(OSError):
                path.unlink()

    def restore(
        self, tables: Iterable[tuple[str, str]], wait: float, waiting: WaitCallback, states: Collection[str] = ()
    ) -> bool:
        """Take some tables or views, by schema and name, and some models' states from the original again.

        Returns False if the whole copy has to be made afresh, as when the original has changed.
        """
        with closing(fresh_database()) as raw, suppress(QueryFailed):
            conn, original = Connection(raw), FileStore(self.original)
            if original.name not in {"memory", "main", "temp", "system"}:
                conn.catalog = original.name  # a view is bound when it is created, and may name its database
            when_free(lambda: FileStore(self.path).attach(conn, read_only=False, catalog=_COPY), wait, waiting)
            when_free(lambda: original.attach(conn, read_only=True), wait, waiting)
            if not self.is_current():
                return False
            conn.rows(f"USE {_COPY}; BEGIN")
            for schema, name in tables:
                _restore(conn, schema, name)
            if states:
                ours, theirs = (identifier(catalog, SCHEMA, COMMON_STATE_TABLE) for catalog in (_COPY, conn.catalog))
                chosen = f"WHERE model IN ({', '.join(map(literal, states))})"
                conn.rows(f"DELETE FROM {ours} {chosen}; INSERT INTO {ours} FROM {theirs} {chosen}")
            conn.rows(f"COMMIT; CHECKPOINT {_COPY}")
            return True
        return False

    def publish(self, wait: float, waiting: WaitCallback) -> None:
        """Put the copy in the original's place in one step, unless another program has written the original."""
        try:
            _checkpoint(self.path, wait, waiting)
            if self.is_current() and (version := _checkpoint(self.original, wait, waiting, self._record.read_text())):
                self._record.write_text(version)
            with _beside(self.path, self.original) as ready, ExitStack() as lock:
                if self.original.exists():
                    lock.enter_context(when_free(lambda: _locked(self.original, "r+b"), wait, waiting))
                if not self.is_current():
                    raise RefusedError(f"another program wrote to {self.original.name} meanwhile, and its write stands")
                if sys.platform == "win32":
                    lock.close()
                os.replace(ready, self.original)
                time.sleep(_HANDOVER_SECONDS)
        except (OSError, QueryFailed) as error:
            raise UnavailableError(f"cannot replace {self.original}: {getattr(error, 'strerror', error)}") from None


def _restore(conn: Connection, schema: str, name: str) -> None:
    named = f"lower(schema_name) = lower({literal(schema)}) AND lower(table_name) = lower({literal(name)})"
    listing = f"SELECT schema_name, table_name, view_sql, comment FROM {TABLES_AND_VIEWS} WHERE {named}"
    for _, _, view, _ in conn.rows(f"{listing} AND database_name = {literal(_COPY)}"):
        conn.rows(f"DROP {'VIEW' if view else 'TABLE'} {identifier(_COPY, schema, name)}")
    for *spelled, view, comment in conn.rows(f"{listing} AND database_name = {literal(conn.catalog)}"):
        target = identifier(_COPY, *spelled)
        conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(_COPY, spelled[0])}")
        conn.rows(view or f"CREATE TABLE {target} AS FROM {identifier(conn.catalog, *spelled)}")
        if comment:
            conn.rows(f"COMMENT ON {'VIEW' if view else 'TABLE'} {target} IS {literal(comment)}")


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a folder for copies, and remove it afterwards. Those that killed processes left are removed first."""
    for claim in parent.glob("*.claim"):  # a process keeps such a file locked while it uses the folder of that name
        with suppress(OSError):
            with claim.open("rb") as file:
                _claim(file)
            claim.replace(claim)  # on Windows, this is what fails if it is in use
            shutil.rmtree(claim.with_suffix(""), ignore_errors=True)
            claim.unlink()
    with ExitStack() as cleanup:
        try:
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            own = cleanup.enter_context(tempfile.NamedTemporaryFile(suffix=".claim", dir=parent))
            _claim(own)
            (folder := Path(own.name).with_suffix("")).mkdir()
        except OSError as error:
            raise UnavailableError(f"cannot make a copy in {parent}: {error.strerror}") from None
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _claim(file: IO[bytes]) -> None:
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _beside(path: Path, original: Path) -> Iterator[Path]:
    """Yield the file safely on the original's disk, where a rename is atomic, and with the original's permissions."""
    original.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        if path.stat().st_dev != original.parent.stat().st_dev:
            folder = cleanup.enter_context(scratch_folder(original.parent / PRIVATE_FOLDER))
            path = Path(shutil.copy(path, folder))
        with suppress(OSError, AttributeError):  # only root may give a file away, and Windows has no chown
            shutil.copymode(original, path)
            shutil.chown(path, group=original.stat().st_gid)
            shutil.chown(path, user=original.stat().st_uid)
        with path.open("r+b") as file:
            os.fsync(file.fileno())
        yield path


def _checkpoint(path: Path, wait: float, waiting: WaitCallback, expected: str | None = None) -> str | None:
    """Move a log that a killed writer left into its file. Return the new version, if the old one was as expected."""
    if not (log := file_stamp(f"{path}.wal")) or not log[0]:
        return None
    with closing(fresh_database()) as raw:
        conn = Connection(raw)
        when_free(lambda: FileStore(path).attach(conn, read_only=False), wait, waiting)
        as_expected = version_of(path) == expected
        conn.rows(f"CHECKPOINT {conn.catalog}")
        return version_of(path) if as_expected else None


def _locked(path: Path, mode: str) -> BinaryIO:
    """Open a file with the lock that DuckDB would take, which is shared for reading. Raises Busy if it is held."""
    file = open(path, "rb" if mode == "rb" else "r+b")  # noqa: SIM115 (the caller closes it)
    if sys.platform == "win32":
        return file
    try:
        fcntl.lockf(file, (fcntl.LOCK_SH if mode == "rb" else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise BlockingIOError(errno.EAGAIN, "it was replaced meanwhile")
    except (BlockingIOError, PermissionError):
        with file:
            raise Busy(f"{path.name} is held by another program{_holder(file)}") from None
    return file


def _holder(file: BinaryIO) -> str:
    if sys.platform != "linux":
        return ""
    layout = "hhqqi4x"  # struct flock
    answer = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack(layout, fcntl.F_WRLCK, 0, 0, 0, 0))
    return f" (PID {pid})" if (pid := struct.unpack(layout, answer)[-1]) > 0 else ""
