"""Keeps a model's marks up to date: those of accepted failures, and those of windows that were failing all along."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.marks import ANY_FAILURE
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.project.model import Model
from ondatra_tui.store.state.model_state import Marks, ModelState

_KEPT_MARKS = 2000


def acceptance_key(check: Check) -> str:
    """Identify an audit by its metric and thresholds. With other thresholds it is another audit."""
    assert check.rule
    limits = (
        f"{op} {limit if isinstance(limit, str) else limit.normalize()}" for op, limit, _ in check.rule.thresholds
    )
    return f"{check.key} {' '.join(limits)}{'%' if check.rule.percent else ''}{check.rule.expected or ''}"


def marks_after_change(model: Model, marks: Marks) -> Marks:
    """The marks that outlast a change of the table: those on windows, of audits that the model still has."""
    keys = {acceptance_key(check) for check in model.checks if check.rule and check.rule.metric.window}
    return _without_empty({key: [mark for mark in marks[key] if mark.window] for key in keys & marks.keys()})


def next_marks(marks: Marks, results: Iterable[CheckResult], now: datetime) -> Marks:
    """Adds the marks that the results give, and drops those of windows that pass."""
    updated = dict(marks)
    for result in results:
        rule, measured = result.check.rule, result.measurements and result.verdict is not Verdict.ERROR
        if rule and measured and (marks or result.marks) and result.check.level is Level.AUDIT:
            key = acceptance_key(result.check)
            if earlier := [mark for mark in marks.get(key, ()) if mark != ANY_FAILURE]:
                passed = {one.slice for one in result.measurements if evaluate_one(rule, one, now) is Verdict.PASS}
                earlier = [mark for mark in earlier if mark.slice not in passed]
            updated[key] = (*earlier, *result.marks)
    return _without_empty(updated)


def committed_marks(model: Model, state: ModelState) -> dict[str, tuple[Measurement, ...]]:
    """By metric key, the fixed values of old windows. Where one was accepted, that value comes last and counts."""
    marks = dict(state.committed_marks)
    for check in model.checks:
        if check.key and (accepted := state.marks and state.marks.get(acceptance_key(check))):
            marks[check.key] = (*marks.get(check.key, ()), *accepted)
    return marks


def next_committed_marks(marks: Marks, results: Iterable[CheckResult], now: datetime) -> Marks:
    """Keeps the committed value of each old window that only this value excused, so that it cannot creep."""
    excused: dict[str, list[Measurement]] = {}
    for result in results:
        if (rule := result.check.rule) and rule.metric.window:
            judged = {one.slice for one in result.measurements}
            kept = excused.setdefault(rule.metric.key, [])
            kept += (mark for mark in marks.get(rule.metric.key, ()) if mark.slice not in judged)
            kept += (
                one.committed
                for one in result.measurements
                if one.committed and evaluate_one(rule, one, now) is Verdict.SKIPPED
            )
    return _without_empty(excused)


def _without_empty(marks: Mapping[str, Iterable[Measurement]]) -> Marks:
    """One mark for each window, group and column, the last one given."""
    distinct = {key: tuple({mark.slice: mark for mark in ones}.values()) for key, ones in marks.items()}
    return {key: ones[-_KEPT_MARKS:] for key, ones in distinct.items() if ones}
