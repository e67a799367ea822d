"""Reads rows for the user: a query's, a table's first ones, or those that offend a check, of a rejected write too."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.compare.export import RowPages
from ondatra_tui.compare.golden import missing_and_extra_rows
from ondatra_tui.compare.preview import excerpt
from ondatra_tui.engine.scheduler import Trial
from ondatra_tui.errors import InputError, RefusedError
from ondatra_tui.measure.offending import OffendingRows, RepeatedKeys, select_offending
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.results import RowSet
from ondatra_tui.sources.reader import read_query
from ondatra_tui.sql.parser import ONE_QUERY
from ondatra_tui.sql.references import Dependencies, references
from ondatra_tui.sql.tokens import statements
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.session import Session
from ondatra_tui.workspace.events import ErrorEvent
from ondatra_tui.workspace.task import Task
from ondatra_tui.write.quarantine import Quarantine

T = TypeVar("T")
Reader = Callable[[Connection, str], T]
"""Runs a query that it is given, and prints, saves or keeps its rows."""
_CHANGES_SOMETHING = re.compile(
    r"nextval|setval|write_log|(force_)?checkpoint|(en|dis)able_(logging|profiling)|truncate_duckdb_logs"
    r"|json_execute_serialized_sql|(postgres|mysql|sqlite)_execute|\w+_(external_resource(_type)?|grammar_extension)"
    r"|ducklake_(add|cleanup|delete|expire|flush|merge|rewrite|set)_\w+"
)
_PREVIEW_ROWS = 100


def run_query(task: Task, sql: str, read: Reader[T], *, in_trial: bool) -> T:
    """Have `read` run a query on the committed tables, or on those of a trial."""
    project = task.project
    reads, text = project.config.resolve(references(sql)), _one_query(sql)
    if function := next(filter(_CHANGES_SOMETHING.fullmatch, reads.functions), None):
        raise InputError(f"{ONE_QUERY}, but {function}() makes changes")

    def job(conn: Connection) -> T:
        conn.drop_scratch()  # a trial's, which SHOW TABLES would list
        session.pool.make_macros(conn, project.macros_for(reads))
        with ExitStack() as stack:
            if not in_trial:  # an attached database may be open for writing, and a view there may call anything
                conn.rows("BEGIN TRANSACTION READ ONLY")
                stack.callback(conn.rollback)
            return read(conn, stack.enter_context(read_query(conn, project, text, reads)))

    with _trial_session(task, reads) if in_trial else task.session(read_only=True) as session:
        return task.query(session, job, "querying")


def page_query(task: Task, sql: str, limit: int, *, in_trial: bool) -> RowPages:
    """Run a query, and keep up to `limit` of its rows for paging."""
    return run_query(
        task, sql, lambda conn, query: RowPages(conn, f"FROM ({query}\n) LIMIT {limit}"), in_trial=in_trial
    )


def _one_query(sql: str) -> str:
    """The query without its trailing semicolon. A second statement could commit a trial, so none is let through."""
    parsed = list(statements(sql))
    if len(parsed) != 1:
        raise InputError(f"expected one query, and found {len(parsed)}")
    return sql[: parsed[0][-1].end]


@contextmanager
def _trial_session(task: Task, reads: Dependencies) -> Iterator[Session]:
    """Build the models that a query names, or all of them if it could reach others through the catalog."""
    models = task.project.models.keys()
    hidden = reads.catalog_tables or reads.bare_tables or reads.volatile
    with task.trial(reads.tables if reads.tables and models >= set(reads.tables) and not hidden else models) as trial:
        for key, result in trial.results.items():
            if not trial.built(key):
                task.listener(ErrorEvent(f"the trial could not build {result.model_name}: {result.message}"))
        yield trial.context.session


def read_offending_rows(task: Task, model: Model, check: Check, read: Reader[T]) -> tuple[T, RepeatedKeys | None]:
    """Return what `read` makes of the rows, and how the rows of repeated keys differ if the check is on a key."""
    with task.trial({model.key, *(task.project.models.keys() & model.reads_of(check).tables)}) as trial:

        def job(conn: Connection) -> tuple[T, RepeatedKeys | None]:
            rows = _offending_rows(trial, trial.context.project.models[model.key], model.checks.index(check), conn)
            return read(conn, rows.query), rows.repeats

        return trial.run(job, "finding the offending rows")


def _offending_rows(trial: Trial, model: Model, index: int, conn: Connection) -> OffendingRows:
    """The offending rows among those that the check judged. Raises if it did not get as far as a verdict."""
    check = model.checks[index]  # by position, since the trial may have compiled it again
    if check.level is Level.QUARANTINE and check.rule:
        quarantine = Quarantine(conn, model, trial.context.clock)
        if quarantine.stored or trial.built(model.key):  # its rows are stored, so a broken or held model has them too
            return OffendingRows(quarantine.rows_of(check))
    outcome, place = trial.results[model.key], model.place_of(check)
    result = next(result for result in outcome.checks if result.check == check)
    table = trial.judged.get(model.key, {}).get(check)
    if result.verdict is Verdict.ERROR or not check.rule:
        raise InputError(f"{place}: {result.message}")
    if not (table or trial.built(model.key)):
        raise RefusedError(f"{model.name} has no rows to judge: {outcome.message_with_commands}")
    context, rule = trial.context, check.rule
    context.make_macros(conn, model.reads, model.reads_of(check))
    if isinstance(check, ImportedCheck) and check.rows_query:
        return OffendingRows(check.rows_query)
    table = table or MeasuredTable(conn, model.relation, model.table, conn.columns(model.relation), context.clock)
    if rule.golden and result.reported:
        rows = table.rows_of(rule.metric, result.reported).rows()
        return OffendingRows(missing_and_extra_rows(conn, rule.golden, rows, table.columns))
    counts_rows = PATTERNS[rule.metric.pattern].counts_rows
    tolerated = [measurement for measurement in result.measurements if counts_rows and measurement.value]
    offending = select_offending(table, rule, result.failures or tolerated)
    if result.verdict is Verdict.FAIL and not counts_rows and not conn.value(f"SELECT EXISTS ({offending.query})"):
        raise RefusedError(f"{place}: no single row offends this check: {result.message}")
    return offending


def preview(task: Task, model: Model) -> RowSet:
    """Return the first rows of a model's committed table, with long cells cut. Raises if it has none."""
    with task.session(read_only=True) as session:
        if model.relation_key not in session.contents.relations and not model.source:
            raise RefusedError(f"{model.name} has no table yet")

        def read(conn: Connection) -> RowSet:
            with suppress(InputError):  # only a view needs them, and will say so
                session.pool.make_macros(conn, task.project.macros_for(model.reads))
            return excerpt(conn, conn.columns(model.relation), model.relation, _PREVIEW_ROWS)

        return task.query(session, read, f"reading {model.name}")
