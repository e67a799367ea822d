"""The entry points for reading files: they rewrite SQL so that its files are read right, or raise InputError."""

import glob
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, field

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import InputError
from ondatra_tui.project.files import PRIVATE_FOLDER
from ondatra_tui.project.model import Dependencies, Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import Note
from ondatra_tui.sources.csv.guard import CsvGuard
from ondatra_tui.sources.csv.notes import some_files
from ondatra_tui.sources.versions import MISSING, Files, stamp_files
from ondatra_tui.sql.quoting import literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import CsvRead, InputVersion, ModelState


class InputChangedDuringRead(Exception):
    """Raised when an input file changed while it was being read."""


@dataclass
class Delivery:
    """What a model's files hold now."""

    query: str
    """The model's query, with the options that read its files right."""
    notes: list[Note] = field(default_factory=list)
    reads: dict[str, CsvRead] = field(default_factory=dict)
    """What the next delivery needs to know of this one. It is committed with the rows."""
    absent: Set[str] = frozenset()
    """Columns that are NULL in just the rows of the files that lack them. Such a NULL replaces no stored value."""
    lacking: Set[str] = frozenset()
    """Those of them that a new file lacks, although the files before it had them."""


@contextmanager
def read_files(
    conn: Connection,
    project: Project,
    model: Model,
    state: ModelState | None,
    files: Mapping[str, Files],
    *,
    adding: bool,
) -> Iterator[Delivery]:
    """Examine a model's files, for a query that runs inside this block. `adding` says that stored rows will stay.

    Raises InputChangedDuringRead if one of the `files` changed meanwhile. An error from such a read is void.
    """
    guard = CsvGuard(conn, model, state, project.root / PRIVATE_FOLDER / "csv", adding=adding)
    try:
        with guard.macros_guarded(project.config.macros[name] for name in model.reads.macros):
            yield Delivery(guard.rewritten(model.query), guard.notes, guard.reads)
    except InputError as error:
        if (column := getattr(error, "column", None)) and (paths := guard.files_lacking(column)):
            raise InputError(f"{error}. {column} is empty in {some_files(paths)}") from None
        raise
    finally:
        for pattern, before in files.items():
            if stamp_files(project.root, pattern).stamp != before.stamp:
                raise InputChangedDuringRead(pattern)


@contextmanager
def read_query(conn: Connection, project: Project, sql: str, reads: Dependencies) -> Iterator[str]:
    """Examine the files of a query that is no model's, and give the SQL to run inside this block."""
    with read_files(conn, project, Model("", "", "", "", query=sql, reads=reads), None, {}, adding=False) as delivery:
        yield delivery.query


def verify_check(conn: Connection, project: Project, model: Model, check: Check) -> None:
    """Raise if DuckDB would misread a file that the check names, since a check's SQL runs as it is written."""
    if check.rule and model.reads_of(check).files:
        guard = CsvGuard(conn, model, None, project.root / PRIVATE_FOLDER / "csv", adding=False)
        for expression in check.rule.expressions:
            guard.rewritten(expression, fixed=True)


def archived_pattern(
    conn: Connection, model: Model, state: ModelState, stamps: Mapping[str, InputVersion]
) -> str | None:
    """The pattern that matches no file, if that is only because an incremental model's loaded files were taken away.

    The missing file may instead be a lookup table, without which new rows cannot be loaded. That stays an error. So no
    other file may have changed if a single file is missing, nor any table, and no other glob if a glob is empty.
    """
    changed = [
        name
        for name, stamp in stamps.items()
        if stamp.fingerprint not in {MISSING, state.inputs.get(name, stamp).fingerprint}
        if not name.startswith("quarantine")
    ]
    for pattern in model.reads.files:
        name = f"file {pattern}"
        if stamps[name].fingerprint != MISSING or name not in state.inputs:  # or else an edit has just named it
            continue
        blocking = list(filter(glob.has_magic, changed)) if glob.has_magic(pattern) else changed
        if not blocking and not conn.rows(f"FROM glob({literal(pattern)}) LIMIT 1"):
            return pattern
    return None
