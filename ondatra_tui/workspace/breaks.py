"""Tells which models downstream break when a model loses or retypes a column."""

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Note, NoteKind, Progress, Status
from ondatra_tui.sources.reader import Delivery
from ondatra_tui.sql.quoting import identifier, typed_nulls
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.workspace.events import ErrorEvent, Listener


class BreakReporter:
    """Passes a run's results on, and gives a note to each model that a change of columns upstream breaks.

    No verdict waits for it. Only blocked models are reported late, once their queries have been bound.
    """

    def __init__(self, project: Project, listener: Listener) -> None:
        self.project = project
        self.listener = listener
        self._changed: dict[str, ModelResult] = {}
        self._downstream: set[str] = set()
        self._blocked: list[ModelResult] = []
        self._noted: dict[str, ModelResult] = {}

    def __call__(self, event: ModelResult | Progress) -> None:
        if isinstance(event, ModelResult):
            key = event.model_key
            if key in self._downstream and event.status is Status.BLOCKED:
                self._blocked.append(event)
                return
            if key in self._downstream and self._failed_on_column(event):
                event = self._with_note(event, event.line)
            if _column_changes(event):
                self._changed[key] = event
                self._downstream |= self.project.downstream(self.project.children[key])
        self.listener(event)

    def finish(self, context: RunContext, results: dict[str, ModelResult], cancelled: Callable[[], bool]) -> None:
        """Report the models that were blocked or outside the run, and add the notes to `results`."""
        outside = self._downstream - results.keys()
        if (self._blocked or outside) and not cancelled():
            breaks = _find_breaks(context, results, self._changed.keys(), cancelled)
            for key, (line, message) in breaks.items():
                if key in outside:
                    model = self.project.models[key]
                    self.listener(ErrorEvent(f"{model.name} was not run. {self._text(key, line, message)}"))
                elif results[key].status is Status.BLOCKED:
                    self._with_note(results[key], line, message)
        results |= self._noted
        for result in self._blocked:
            self.listener(results[result.model_key])

    def _causes(self, key: str) -> list[ModelResult]:
        upstream = self.project.upstream(self.project.parents[key])
        return [result for changed, result in self._changed.items() if changed in upstream]

    def _failed_on_column(self, result: ModelResult) -> bool:
        if result.status is not Status.ERROR:
            return False
        message = result.message or ""
        names = (name for cause in self._causes(result.model_key) for name in _column_changes(cause))
        return "Binder Error" in message or any(name.lower() in message.lower() for name in names)

    def _with_note(self, result: ModelResult, line: int | None, message: str = "") -> ModelResult:
        note = Note(NoteKind.BREAK, self._text(result.model_key, line, message))
        self._noted[result.model_key] = replace(result, notes=(*result.notes, note), line=line)
        return self._noted[result.model_key]

    def _text(self, key: str, line: int | None, message: str) -> str:
        causes = self._causes(key)
        # A model that only passes a change on is no cause of its own.
        changes = {change: cause.model_name for cause in reversed(causes) for change in _column_changes(cause).values()}
        why = ", ".join(f"{name} {change}" for change, name in changes.items())
        text = f"{self.project.models[key].location(line)} breaks after {why}"
        return f"{text}: {message}" if message else text


def _column_changes(result: ModelResult) -> dict[str, str]:
    """Describe each column that a write removed or retyped, by name."""
    return {
        name: f"lost {name}" if after is None else f"retyped {name} to {after}"
        for name, before, after in (result.changes.columns if result.changes else ())
        if before is not None
    }


class Break(NamedTuple):
    """Where and why a model would break."""

    line: int | None
    message: str


def _find_breaks(
    context: RunContext, results: Mapping[str, ModelResult], changed: Set[str], cancelled: Callable[[], bool]
) -> dict[str, Break]:
    """Bind each model downstream of `changed` that was not built, against the columns that its parents would have."""
    project, breaks = context.project, {}
    downstream = project.downstream(changed)
    lost: dict[str, set[str]] = {}
    # An error that aborts the transaction ends the search, and what was found by then still holds.
    with suppress(InputError), context.session.start_dry_run() as trial, trial.conn() as conn:
        for key, model in project.models.items():
            if key not in downstream or cancelled():
                continue
            state, result = context.contents.state(key), results.get(key)
            stored = Columns(state.version.columns if state else ())
            inherited = {name for parent in project.parents[key] for name in lost.get(parent, ())}
            columns = stored
            if result and result.version:
                columns = Columns(result.version.columns)
            elif _can_bind(model):
                try:
                    trial.pool.make_macros(conn, project.macros_for(model.reads))
                    with Delivery(conn, project, model, state, adding=model.kind.is_incremental).read({}) as delivery:
                        columns = Columns(row[:2] for row in conn.rows(f"DESCRIBE {delivery.query}"))
                    if broken := _broken_directive(model, stored, columns):
                        breaks[key] = broken
                except InputError as error:
                    if str(error).startswith("Binder Error"):
                        breaks[key] = Break(error.line, str(error).removeprefix("Binder Error: ").splitlines()[0])
                        # Its own columns are unknown, so assume that it loses those that it only passed on.
                        columns = Columns((name, type_) for name, type_ in stored.items() if name not in inherited)
            lost[key] = {name for name in stored if name not in columns}
            if result and result.changes:  # once it is committed, the state has only the new columns
                lost[key] |= {name for name, _, after in result.changes.columns if after is None}
            if columns and project.children[key]:
                _stand_in(context, conn, model, columns)
    return breaks


def _can_bind(model: Model) -> bool:
    """A pivot takes its columns from the rows, and the stand-ins have none."""
    return not model.problem and not any(token.word in {"PIVOT", "PIVOT_WIDER"} for token in tokenize(model.query))


def _broken_directive(model: Model, stored: Columns, columns: Columns) -> Break | None:
    """Find a key, a cursor, a constraint or an audit that names a column which the model would lose."""
    named = [(check.line, check.rule.metric.columns) for check in model.checks if check.rule and check.blocking]
    lines = model.text.lower().splitlines()
    for directive, names in (model.kind.key_directive, model.keys), ("incremental", (model.cursor_column or "",)):
        named += [(number, names) for number, line in enumerate(lines, 1) if f"@{directive}" in line][:1]
    for line, names in sorted(named):
        for name in names:
            if name in stored and name not in columns:
                return Break(line, f"there is no column {name}")
    return None


def _stand_in(context: RunContext, conn: Connection, model: Model, columns: Columns) -> None:
    """Put an empty view with these columns in the model's place, until the transaction is rolled back."""
    target = identifier(conn.catalog, model.schema, model.table)
    if relation := context.contents.relations.get(model.key):
        conn.rows(f"DROP {'VIEW' if relation.is_view else 'TABLE'} {target}")
    else:
        conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(conn.catalog, model.schema)}")
    cells = typed_nulls(columns)
    conn.rows(f"CREATE VIEW {target} AS SELECT {cells} LIMIT 0")
