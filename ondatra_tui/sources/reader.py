"""The entry points for reading files: they rewrite SQL so that its files are read right, or raise InputError."""

import glob
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import InputError, NullKey
from ondatra_tui.project.config import macro_queries
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.sources.delivery import Delivery
from ondatra_tui.sources.versions import MISSING, Files, stamp_files
from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.references import Dependencies
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.state.model_state import InputVersion, ModelState

_TAKE_NO_FILES = {"glob", "read_blob", "read_text"}  # these give no rows, and no error, if nothing matches


class InputChangedDuringRead(Exception):
    """Raised when an input file changed while it was being read."""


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
    delivery = Delivery(conn, project, model, state, adding=adding)
    delivery.files = files
    shadowed = []  # the macros that get options which suit only this model's files
    try:
        for macro in (project.config.macros[name] for name in model.reads.macros):
            try:
                fixed = macro.qualified or model.kind.is_view
                definition = delivery.rewritten(macro.definition, macro_queries, fixed=fixed)
            except InputError as error:
                raise InputError(f"{error} ({macro.statement.path}:{macro.statement.line})") from None
            if definition != macro.definition:
                conn.rows(f"CREATE OR REPLACE TEMP MACRO {definition}")
                shadowed.append(macro)
        delivery.query = model.query if model.kind.is_external else delivery.rewritten(model.query)
        yield delivery
    except NullKey as error:
        if paths := delivery.files_with_null(error.column):
            raise InputError(f"{error}. {error.column} is empty in {paths}") from None
        raise
    finally:
        for macro in shadowed:
            with suppress(QueryFailed):  # the transaction is aborted, and its rollback restores the macro
                conn.rows(f"CREATE OR REPLACE TEMP MACRO {macro.definition}")
        for pattern, before in files.items():
            if stamp_files(project.folder_of(pattern), pattern).stamp != before.stamp:
                raise InputChangedDuringRead(pattern)


@contextmanager
def read_query(conn: Connection, project: Project, sql: str, reads: Dependencies) -> Iterator[str]:
    """Examine the files of a query that is no model's, and give the SQL to run inside this block."""
    with read_files(conn, project, Model("", "", "", "", query=sql, reads=reads), None, {}, adding=False) as delivery:
        yield delivery.query


def verify_check(conn: Connection, project: Project, model: Model, check: Check) -> None:
    """Raise if DuckDB would misread a file that the check names, since a check's SQL runs as it is written."""
    delivery = Delivery(conn, project, Model("", "", "", "", query=check.text, reads=model.reads_of(check)), None)
    for expression in check.rule.expressions if check.rule else ():
        delivery.rewritten(f"SELECT ({expression}\n)", fixed=True)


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
    for pattern in () if _TAKE_NO_FILES.intersection(model.reads.functions) else model.reads.files:
        name = f"file {pattern}"
        if stamps[name].fingerprint != MISSING or name not in state.inputs:  # or else an edit has just named it
            continue
        blocking = list(filter(glob.has_magic, changed)) if glob.has_magic(pattern) else changed
        if not blocking and not conn.rows(f"FROM glob({literal(pattern)}) LIMIT 1"):
            return pattern
    return None
