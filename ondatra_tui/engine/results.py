"""Builds the result of a model's run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.orphans import predecessor_notes
from ondatra_tui.engine.plan import StoredTable
from ondatra_tui.engine.verdicts import evaluate_checks, status_of
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Note, NoteKind, Status, TableVersion, WriteSummary
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.state.fingerprint import PARTIAL, Fingerprint
from ondatra_tui.write.holds import Held


def model_result(context: RunContext, model: Model, status: Status, **more: Any) -> ModelResult:
    state = context.contents.state(model.key)
    more["quarantined"] = state.loads.quarantined if state else 0
    return ModelResult(model.key, model.name, model.path, status, rows=_committed_rows(context, model), **more)


def checked_result(context: RunContext, model: Model, checks: tuple[CheckResult, ...], **more: Any) -> ModelResult:
    """The result of a model whose status follows from its checks."""
    status, message, line = status_of(model, checks)
    remarks = [model.dbt.caveat] if model.dbt and model.dbt.caveat else []
    if status is Status.FAILED and model.dbt and model.dbt.in_copy:
        more["rolled_back"] = True
    elif status is Status.FAILED and model.kind.is_external:
        remarks.append("another program builds this table, so a failed check cannot roll it back")
    more["notes"] = (*more.get("notes", ()), *(Note(NoteKind.MODEL, text) for text in remarks))
    return model_result(context, model, status, message=message, line=line, checks=checks, **more)


def unchecked_result(context: RunContext, model: Model, status: Status, message: str, **more: Any) -> ModelResult:
    """The result of a model that never got as far as its checks."""
    why = "the model has an error" if status is Status.ERROR else f"the model is {status}"
    checks = evaluate_checks(model, {}, context.clock.now, {}, why)
    return model_result(context, model, status, message=message, checks=checks, **more)


def held_result(
    context: RunContext,
    model: Model,
    stored: StoredTable,
    held: Held,
    checks: tuple[CheckResult, ...],
    notes: tuple[Note, ...],
) -> ModelResult:
    """The result of a model that is held. Its checks are those of the result that was held back, if there is one."""
    result = unchecked_result(context, model, Status.HELD, f"{model.path}: {held}", remedies=held.remedies, notes=notes)
    if not (trial := held.trial):
        return result
    would_change = write_summary(stored, TableVersion("", trial.rows, tuple(trial.columns.items()), "", ""))
    return replace(result, checks=checks, changes=would_change)


def error_result(context: RunContext, model: Model, message: str, line: int | None) -> ModelResult:
    return unchecked_result(context, model, Status.ERROR, f"{model.location(line)}: {message}", line=line)


def not_run_result(context: RunContext, model: Model, results: Mapping[str, ModelResult]) -> ModelResult | None:
    """The result of a model whose file has an error, or that a parent's result blocks. None if it can run."""
    if model.problem and not model.problem.unused_key_only:
        return error_result(context, model, model.problem.message, model.problem.line)
    for key in context.project.parents[model.key] if not model.dbt or model.dbt.skipped else ():
        if (parent := results.get(key)) and not goes_through(context, parent):
            return unchecked_result(context, model, Status.BLOCKED, _blocked_by(parent))
    return None


def as_uncommitted(context: RunContext, result: ModelResult) -> ModelResult:
    """A dry run's result, with the rows that are there once it has been rolled back."""
    state = context.contents.state(result.model_key) if result.rows is not None else None
    rows, quarantined = (state.version.rows, state.loads.quarantined) if state else (None, 0)
    if context.project.models[result.model_key].kind.is_external:  # its rows are there whether or not the run is dry
        rows = result.rows
    return replace(result, rows=rows, quarantined=quarantined)


def goes_through(context: RunContext, result: ModelResult) -> bool:
    """Whether the model's table is up to date for others to read. In a trial it is, if it got as far as its checks."""
    return result.status is Status.OK or (context.options.trial and result.version is not None)


def _blocked_by(parent: ModelResult) -> str:
    """Names the model that is the cause, however far upstream."""
    cause = {Status.FAILED: "failed", Status.ERROR: "has an error", Status.HELD: "is held"}.get(parent.status)
    return f"blocked by {parent.model_name}, which {cause}" if cause else parent.message or ""


def _committed_rows(context: RunContext, model: Model) -> int | None:
    key = model.key
    if model.kind.is_external:
        state = context.contents.state(key)
        return state.version.rows if state else None
    if not (state := context.contents.managed_state(key)):
        return None
    # Another program may have added or deleted rows since our last commit.
    return Fingerprint.parse(context.contents.fingerprints.get(key, state.version.fingerprint)).rows


def model_notes(context: RunContext, model: Model, stored: StoredTable) -> list[Note]:
    """The notes of a write that are about the model, and not about its rows."""
    notes = predecessor_notes(context, model) if stored.state is None else []
    if model.kind.is_view and (macros := context.project.macros_for(model.reads)):
        text = f"other programs cannot read this view, since it needs {', '.join(macros)} from config/"
        notes.append(Note(NoteKind.MODEL, f"{text}; make it a table if they have to"))
    return notes


def write_summary(
    stored: StoredTable, new: TableVersion, added: int | None = None, removed: int | None = None
) -> WriteSummary:
    old = stored.state.version if stored.state and stored.fingerprint else None
    before, after = Columns(old.columns if old else ()), Columns(new.columns)
    names = [*after, *(name for name in before if name not in after)]
    return WriteSummary(
        old.rows if old else None,
        new.rows,
        added,
        removed,
        tuple((name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)),
        same=old is not None and old.fingerprint == new.fingerprint and not new.fingerprint.startswith(PARTIAL),
    )
