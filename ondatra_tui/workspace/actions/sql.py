"""Runs a user's query on the committed tables, or on those of a trial."""

import os
import re
from collections.abc import Callable, Set
from pathlib import Path
from typing import TypeVar

from ondatra_tui.compare.pages import RowPages
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import InputError, RefusedError
from ondatra_tui.project.model import Dependencies
from ondatra_tui.project.project import Project
from ondatra_tui.results import Progress
from ondatra_tui.sources.reader import read_query
from ondatra_tui.sources.versions import stamp_files
from ondatra_tui.sql.parser import ONE_QUERY
from ondatra_tui.sql.references import references
from ondatra_tui.sql.tokens import statements
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.query_pool import run_cancellable
from ondatra_tui.store.session import Session
from ondatra_tui.workspace.events import ErrorEvent, Listener
from ondatra_tui.workspace.trial import open_trial
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace

T = TypeVar("T")
Reader = Callable[[Connection, str], T]
"""Runs a query that it is given, and prints, saves or keeps its rows."""
_CHANGES_SOMETHING = re.compile(
    r"nextval|setval|write_log|(force_)?checkpoint|(en|dis)able_(logging|profiling)|truncate_duckdb_logs"
    r"|json_execute_serialized_sql|(postgres|mysql|sqlite)_execute|\w+_(external_resource(_type)?|grammar_extension)"
    r"|ducklake_(add|cleanup|delete|expire|flush|merge|rewrite|set)_\w+"
)


def run_query(
    workspace: Workspace,
    project: Project,
    sql: str,
    read: Reader[T],
    listener: Listener,
    wait: float = WAIT_SECONDS,
    trial: RunOptions | None = None,
) -> T:
    """Have `read` run a query on the committed tables, or on those of a trial with these options."""
    reads, text = project.config.resolve(references(sql)), _one_query(sql)
    if function := next(filter(_CHANGES_SOMETHING.fullmatch, reads.functions), None):
        raise InputError(f"{ONE_QUERY}, but {function}() makes changes")

    def run(session: Session) -> T:
        def job(conn: Connection) -> T:
            conn.drop_scratch()  # a trial's, which SHOW TABLES would list
            session.pool.make_macros(conn, project.macros_for(reads))
            if not trial:  # an attached database may be open for writing, and a view there may call anything
                conn.rows("BEGIN TRANSACTION READ ONLY")
            try:
                with read_query(conn, project, text, reads) as query:
                    return read(conn, query)
            finally:
                if not trial:
                    conn.rollback()

        return run_cancellable(session, job, lambda part: listener(Progress("querying", 0, 1, part)))

    if trial is None:
        with workspace.session(project, listener, wait, read_only=True) as session:
            return run(session)
    with open_trial(workspace, project, _models_read(project, reads), listener, trial, wait) as built:
        for key, result in built.results.items():
            if not built.built(key):
                listener(ErrorEvent(f"the trial could not build {result.model_name}: {result.message}"))
        return run(built.context.session)


def page_query(
    workspace: Workspace, project: Project, sql: str, listener: Listener, limit: int, trial: RunOptions | None
) -> RowPages:
    """Run a query, and keep up to `limit` of its rows for paging."""

    def keep(conn: Connection, query: str) -> RowPages:
        return RowPages(conn, f"FROM ({query}\n) LIMIT {limit}")

    return run_query(workspace, project, sql, keep, listener, trial=trial)


def refuse_input_file(project: Project, path: Path, *, of_checks: bool) -> None:
    """Raise if saving rows to this path would replace a file that a model reads."""
    for model in project.models.values() if path.exists() else ():
        for reads in (model.reads, *(model.check_reads.values() if of_checks else ())):
            names = (
                name for pattern in reads.files for name, _ in stamp_files(project.folder_of(pattern), pattern).stamps
            )
            if any(os.path.samefile(name, path) for name in names):
                raise RefusedError(f"{model.name} reads {path}, so it was left alone; save the rows under another name")


def _one_query(sql: str) -> str:
    """The query without its trailing semicolon. A second statement could commit a trial, so none is let through."""
    parsed = list(statements(sql))
    if len(parsed) != 1:
        raise InputError(f"expected one query, and found {len(parsed)}")
    return sql[: parsed[0][-1].end]


def _models_read(project: Project, reads: Dependencies) -> Set[str]:
    """The models that a query names, or all of them if it could reach others through the catalog."""
    only_models = reads.tables and project.models.keys() >= set(reads.tables)
    hidden = reads.catalog_tables or reads.bare_tables or reads.volatile
    return set(reads.tables) if only_models and not hidden else project.models.keys()
