"""Evaluates a model's measurements into check results and a model status."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.acceptance import acceptance_key, next_marks
from ondatra_tui.engine.options import PlanContext
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.results import Status
from ondatra_tui.sql.types import fold
from ondatra_tui.store.state.model_state import CachedMeasurements, Marks
from ondatra_tui.text import one_line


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
) -> tuple[CheckResult, ...]:
    """Evaluate each check, and accept the audits in `accept`.

    A check that has no measurements is skipped, with `absent` as the reason.
    """
    results = []
    for check in model.checks:
        if check.rule is None:
            verdict = check.verdict if isinstance(check, ImportedCheck) else Verdict.ERROR
            results.append(CheckResult(check, verdict, message=check.problem))
        elif (entry := cached.get(cache_key(model, check))) is None:
            results.append(CheckResult(check, Verdict.SKIPPED, message=absent))
        else:
            own = marks.get(acceptance_key(check), ()) if marks else ()
            accepting = check.level is Level.AUDIT and check in accept
            results.append(evaluate(check, entry.measurements, now, own, accept=accepting))
    return tuple(results)


def evaluate_model(
    context: PlanContext,
    model: Model,
    cached: Mapping[str, CachedMeasurements],
    marks: Marks,
    lacking: Iterable[str] = (),
) -> tuple[tuple[CheckResult, ...], Marks]:
    """Return each check's result, and the marks to keep, which include those that this run accepts.

    The table keeps the columns that its latest delivery was `lacking`, but they fail `column_exists`.
    """
    missing = {
        metric.key: CachedMeasurements((Measurement(0, note=f"the delivery lacks the column {name}"),))
        for name in lacking
        for metric in (check.rule.metric for check in model.checks if check.rule)
        if PATTERNS[metric.pattern].column_may_be_missing and fold(metric.columns[0]) == fold(name)
    }
    now, accept = context.clock.now, context.options.accept.get(model.key, ())
    results = evaluate_checks(model, {**cached, **missing}, now, marks, "there were no rows to write", accept)
    return results, next_marks(marks, results, now)


def status_of(model: Model, results: tuple[CheckResult, ...]) -> tuple[Status, str | None, int | None]:
    """Return the status, every reason for it, and the line of the first."""
    bad = [result for result in results if result.check.blocking and result.verdict in {Verdict.FAIL, Verdict.ERROR}]
    if not bad:
        return Status.OK, None, None
    status = Status.FAILED if any(result.verdict is Verdict.FAIL for result in bad) else Status.ERROR
    reasons = (f"{model.place_of(result.check)}: {one_line(result.check.text)}: {result.message}" for result in bad)
    return status, "\n".join(reasons), bad[0].check.line
