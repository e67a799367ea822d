"""Builds the result of a model's run: its checks' verdicts, its status and its notes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import CheckResult, evaluate
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.engine.cache import cache_key, marks_of
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import StoredTable
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.results import ModelResult, Note, NoteKind, Status, TableVersion, WriteSummary
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.state.fingerprint import PARTIAL, Fingerprint
from ondatra_tui.store.state.model_state import CachedMeasurements, Marks
from ondatra_tui.text import one_line, pluralize


def evaluate_checks(
    model: Model,
    cached: Mapping[str, CachedMeasurements],
    now: datetime,
    marks: Marks,
    absent: str,
    accepts: Callable[[Check, Measurement], bool] = lambda *_: False,
) -> tuple[CheckResult, ...]:
    """Evaluates each check. One that has no measurements is skipped, with `absent` as the reason."""

    def result(check: Check) -> CheckResult:
        if check.rule is None:
            verdict = check.verdict if isinstance(check, ImportedCheck) else Verdict.ERROR
            return CheckResult(check, verdict, message=check.problem)
        if (entry := cached.get(cache_key(model, check))) is None:
            return CheckResult(check, Verdict.SKIPPED, message=absent)
        return evaluate(check, entry.measurements, now, marks_of(check, marks), partial(accepts, check))

    return tuple(map(result, model.checks))


def status_of(model: Model, results: tuple[CheckResult, ...]) -> tuple[Status, str | None, int | None]:
    """Return the status, every reason for it, and the line of the first."""
    bad = [result for result in results if result.blocks]
    if not bad:
        return Status.OK, None, None
    status = Status.FAILED if any(result.verdict is Verdict.FAIL for result in bad) else Status.ERROR
    reasons = (f"{model.place_of(result.check)}: {one_line(result.check.text)}: {result.message}" for result in bad)
    return status, "\n".join(reasons), bad[0].check.line


def _result(context: RunContext, model: Model, status: Status, **more: Any) -> ModelResult:
    """A result with the rows that are committed. Another program may have added or deleted some since."""
    contents, key, rows = context.contents, model.key, None
    if (state := contents.state(key)) and model.kind.is_external:
        rows = state.version.rows
    elif state and contents.managed_state(key):
        rows = Fingerprint.parse(contents.fingerprints.get(key, state.version.fingerprint)).rows
    quarantined = state.loads.quarantined if state else 0
    return ModelResult(key, model.name, model.path, status, rows=rows, quarantined=quarantined, **more)


def checked_result(context: RunContext, model: Model, checks: tuple[CheckResult, ...], **more: Any) -> ModelResult:
    """The result of a model whose status follows from its checks."""
    status, message, line = status_of(model, checks)
    remarks = [model.dbt.caveat] if model.dbt and model.dbt.caveat else []
    if status is Status.FAILED and (model.key in context.rolled_back or (model.dbt and model.dbt.in_copy)):
        more["rolled_back"] = True
    elif status is Status.FAILED and model.kind.is_external:
        remarks.append("another program builds this table, so a failed check cannot roll it back")
    more["notes"] = (*more.get("notes", ()), *(Note(NoteKind.MODEL, text) for text in remarks))
    return _result(context, model, status, message=message, line=line, checks=checks, **more)


def unchecked_result(context: RunContext, model: Model, status: Status, message: str | None) -> ModelResult:
    """The result of a model that never got as far as its checks."""
    why = "the model has an error" if status is Status.ERROR else f"the model is {status}"
    checks = evaluate_checks(model, {}, context.clock.now, {}, why)
    return _result(context, model, status, message=message, checks=checks)


def error_result(context: RunContext, model: Model, message: str, line: int | None) -> ModelResult:
    return replace(unchecked_result(context, model, Status.ERROR, f"{model.location(line)}: {message}"), line=line)


def not_run_result(context: RunContext, model: Model, results: Mapping[str, ModelResult]) -> ModelResult | None:
    """The result of a model whose file has an error, or that a parent's result blocks. None if it can run."""
    if model.problem and not model.problem.unused_key_only:
        return error_result(context, model, model.problem.message, model.problem.line)
    for key in context.project.parents[model.key] if not model.dbt or model.dbt.skipped else ():
        if (parent := results.get(key)) and not goes_through(context, parent):
            cause = {Status.FAILED: "failed", Status.ERROR: "has an error", Status.HELD: "is held"}.get(parent.status)
            message = f"blocked by {parent.model_name}, which {cause}" if cause else parent.message  # from further up
            return unchecked_result(context, model, Status.BLOCKED, message)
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
    is_ok = result.is_sound if context.options.restating else result.status is Status.OK
    return is_ok or (context.options.trial and result.version is not None)


def model_notes(context: RunContext, model: Model, stored: StoredTable) -> list[Note]:
    """The notes of a write that are about the model, and not about its rows."""
    notes, contents = [], context.contents
    is_first_load = model.kind.is_incremental and stored.state is None
    for key in sorted(contents.states.keys() - context.project.models.keys()) if is_first_load else ():
        if (orphan := contents.managed_state(key)) and orphan.logic_hash == model.logic_hash:
            text = (
                f"{key} has the same query, and its model file is gone. Its {pluralize(orphan.version.rows, 'row')} "
                "stayed there, and this table starts from what the query gives now"
            )
            notes.append(Note(NoteKind.MODEL, text, orphan.version.rows))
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
