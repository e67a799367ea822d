"""Evaluates a model's measurements into check results and a model status, and keeps its marks up to date."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from datetime import datetime

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.evaluate import CheckResult, evaluate, evaluate_one
from ondatra_tui.checks.measurement import Measurement, Span, Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.windows.marks import Mark
from ondatra_tui.engine.options import RunContext
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.results import Status
from ondatra_tui.sql.types import fold
from ondatra_tui.store.state.model_state import CachedMeasurements, Marks, ModelState
from ondatra_tui.text import one_line

_KEPT_MARKS = 2000  # for each check. In an older window, the ledger's value takes the place of a mark


def cache_key(model: Model, check: Check) -> str:
    """Return the key of a check's measurements in the model's state."""
    identity = check.rule.metric.identity if check.rule else ""
    if check.level is Level.QUARANTINE:
        return f"quarantined {identity}"
    return f"written {identity}" if model.judges_new_rows(check) else identity


def evaluate_checks(
    model: Model,
    cached: Mapping[str, CachedMeasurements],
    now: datetime,
    marks: Marks,
    absent: str,
    accept: Collection[Check] = (),
    emptied: Container[object] = (),
) -> tuple[CheckResult, ...]:
    """Evaluate each check. The audits in `accept` may fail, and so may any audit in the slices that were `emptied`.

    A check that has no measurements is skipped, with `absent` as the reason.
    """

    def result(check: Check) -> CheckResult:
        if check.rule is None:
            verdict = check.verdict if isinstance(check, ImportedCheck) else Verdict.ERROR
            return CheckResult(check, verdict, message=check.problem)
        if (entry := cached.get(cache_key(model, check))) is None:
            return CheckResult(check, Verdict.SKIPPED, message=absent)

        def accepts(failure: Measurement) -> bool:
            return check.level is Level.AUDIT and (check in accept or failure.slice in emptied)

        return evaluate(check, entry.measurements, now, _marks_of(check, marks), accepts)

    return tuple(map(result, model.checks))


def evaluate_model(
    context: RunContext,
    model: Model,
    cached: Mapping[str, CachedMeasurements],
    marks: Marks,
    lacking: Iterable[str] = (),
    emptied: Container[object] = (),
) -> tuple[CheckResult, ...]:
    """Evaluate each check in a run. A column that the delivery was `lacking` fails `column_exists`."""
    missing = {
        metric.key: CachedMeasurements((Measurement(0, note=f"the delivery lacks the column {name}"),))
        for name in lacking
        for metric in (check.rule.metric for check in model.checks if check.rule)
        if PATTERNS[metric.pattern].column_may_be_missing and fold(metric.columns[0]) == fold(name)
    }
    now, accept = context.clock.now, context.options.accept.get(model.key, ())
    return evaluate_checks(model, {**cached, **missing}, now, marks, "there were no rows to write", accept, emptied)


def stops_write(result: CheckResult) -> bool:
    """Whether a result rolls a write back. A window that is overdue does not, since no write is to blame for it."""
    fails = result.verdict is Verdict.FAIL and not all(failure.overdue for failure in result.failures)
    return result.check.blocking and (fails or result.verdict is Verdict.ERROR)


def earliest_rejected(results: Iterable[CheckResult]) -> datetime | None:
    """The start of the earliest window that stops a write."""
    failures = (failure for result in filter(stops_write, results) for failure in result.failures)
    return min((failure.window.start for failure in failures if failure.window), default=None)


def due_windows(model: Model, state: ModelState, now: datetime, *, unchanged: bool) -> dict[str, set[Span]]:
    """By metric key, the windows that were open, and those that stop a write until they pass or are accepted.

    While the table is `unchanged`, every failure stands.
    """
    due = defaultdict[str, set[Span]](set)
    for check in model.checks:
        if check.rule and check.rule.metric.window and (entry := state.cached.get(cache_key(model, check))):
            result = evaluate(check, entry.measurements, now, _marks_of(check, state.marks))
            failing = result.failures if unchanged or (check.blocking and result.verdict is Verdict.FAIL) else ()
            pending = (*failing, *(one for one in entry.measurements if one.open_until))
            due[check.rule.metric.key] |= {one.window for one in pending if one.window and not one.overdue}
    return due


def status_of(model: Model, results: tuple[CheckResult, ...]) -> tuple[Status, str | None, int | None]:
    """Return the status, every reason for it, and the line of the first."""
    bad = [result for result in results if result.check.blocking and result.verdict in {Verdict.FAIL, Verdict.ERROR}]
    if not bad:
        return Status.OK, None, None
    status = Status.FAILED if any(result.verdict is Verdict.FAIL for result in bad) else Status.ERROR
    reasons = (f"{model.place_of(result.check)}: {one_line(result.check.text)}: {result.message}" for result in bad)
    return status, "\n".join(reasons), bad[0].check.line


def marks_after_change(model: Model, marks: Marks) -> dict[str, tuple[Mark, ...]]:
    """The marks that outlast a change of the table: those on windows, of checks that the model still has."""
    keys = {key for check in model.checks if check.rule for key in (check.rule.metric.key, check.key_with_limits)}
    return {key: tuple(mark for mark in marks[key] if mark.window) for key in keys & marks.keys()}


def next_marks(marks: Marks, results: Sequence[CheckResult], now: datetime) -> Marks:
    """Drops the marks of windows that pass, and adds those that the results rest on."""
    kept = {key: {mark.slice: mark for mark in own if mark.accepted or not mark.ended} for key, own in marks.items()}
    for result in results if marks else ():
        if (rule := result.check.rule) and result.verdict is not Verdict.ERROR:
            passed = [one.slice for one in result.measurements if evaluate_one(rule, one, now) is Verdict.PASS]
            for key in kept.keys() & {rule.metric.key, result.check.key_with_limits}:
                kept[key] = {slice_: kept[key][slice_] for slice_ in kept[key].keys() - passed}
    in_use = [(mark_key(result.check, mark), mark) for result in results for mark in result.marks]
    for key, mark in in_use:
        kept.setdefault(key, {})[mark.slice] = mark
    ordered = {key: sorted(own.values(), key=lambda mark: (mark.window or (), str(mark))) for key, own in kept.items()}
    needed = set(in_use)  # their failures are cached, and would count as new without them
    return {
        key: (*(mark for mark in own[:-_KEPT_MARKS] if (key, mark) in needed), *own[-_KEPT_MARKS:])
        for key, own in ordered.items()
        if own
    }


def mark_key(check: Check, mark: Mark) -> str:
    """An acceptance ends when a limit changes. A committed value is the same for every check of its metric."""
    return check.key_with_limits if mark.accepted else check.key or ""


def _marks_of(check: Check, marks: Marks) -> tuple[Mark, ...]:
    return (*marks.get(check.key or "", ()), *marks.get(check.key_with_limits, ())) if marks else ()
