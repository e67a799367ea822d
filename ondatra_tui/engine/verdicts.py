"""Evaluates a model's measurements into check results and a model status."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from datetime import datetime

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.options import PlanContext
from ondatra_tui.project.model import Model
from ondatra_tui.results import Status
from ondatra_tui.sql.types import fold
from ondatra_tui.text import one_line
from ondatra_tui.warehouse.state.model_state import CachedMeasurements


def judges_new_rows(model: Model, check: Check) -> bool:
    """Return whether a check looks only at the rows being written, and those are not the whole table."""
    if check.level is not Level.CONSTRAINT or not model.kind.is_incremental or check.rule is None:
        return False
    return PATTERNS[check.rule.metric.pattern].family is Family.ROW


def cache_key(model: Model, check: Check) -> str:
    """Return the key of a check's measurements in the model's state."""
    return f"written {check.key}" if judges_new_rows(model, check) else check.key or ""


def acceptance_key(check: Check) -> str:
    """Identify an accepted audit by its metric and thresholds. With other thresholds it is another audit."""
    assert check.rule
    limits = (
        f"{op} {limit if isinstance(limit, str) else limit.normalize()}" for op, limit, _ in check.rule.thresholds
    )
    return f"{check.key} {' '.join(limits)}{'%' if check.rule.percent else ''}"


def evaluate_checks(
    model: Model, cached: Mapping[str, CachedMeasurements], now: datetime, accepted: Set[str], absent: str
) -> tuple[CheckResult, ...]:
    """Evaluate each check. One that has no measurements is skipped, with `absent` as the reason."""
    results = []
    for check in model.checks:
        if check.rule is None:
            results.append(CheckResult(check, Verdict.ERROR, message=check.problem))
        elif (entry := cached.get(cache_key(model, check))) is None:
            results.append(CheckResult(check, Verdict.SKIPPED, message=absent))
        else:
            result = evaluate(check, entry.measurements, now)
            covered = (
                result.verdict is Verdict.FAIL and check.level is Level.AUDIT and acceptance_key(check) in accepted
            )
            results.append(replace(result, verdict=Verdict.ACCEPTED) if covered else result)
    return tuple(results)


def evaluate_model(
    context: PlanContext,
    model: Model,
    cached: Mapping[str, CachedMeasurements],
    accepted: tuple[str, ...] = (),
    lacking: Iterable[str] = (),
) -> tuple[tuple[CheckResult, ...], tuple[str, ...]]:
    """Return each check's result, and the accepted audits: the earlier ones, and those that this run accepts.

    The table keeps the columns that its latest delivery was `lacking`, but they fail `column_exists`.
    """
    missing = {
        metric.key: CachedMeasurements((Measurement(0, note=f"the delivery lacks the column {name}"),))
        for name in lacking
        for metric in (check.rule.metric for check in model.checks if check.rule)
        if PATTERNS[metric.pattern].column_may_be_missing and fold(metric.columns[0]) == fold(name)
    }
    lines = context.options.accept.get(model.key, ())
    wanted = {*accepted, *(acceptance_key(check) for check in model.checks if check.line in lines and check.rule)}
    results = evaluate_checks(model, {**cached, **missing}, context.clock.now, wanted, "there were no rows to write")
    used = {acceptance_key(result.check) for result in results if result.verdict is Verdict.ACCEPTED}
    return results, tuple(sorted({*accepted, *used}))


def status_of(model: Model, results: tuple[CheckResult, ...]) -> tuple[Status, str | None, int | None]:
    """Return the status, every reason for it, and the line of the first."""
    bad = [result for result in results if result.check.blocking and result.verdict in {Verdict.FAIL, Verdict.ERROR}]
    if not bad:
        return Status.OK, None, None
    status = Status.FAILED if any(result.verdict is Verdict.FAIL for result in bad) else Status.ERROR
    reasons = (
        f"{model.location(result.check.line)}: {one_line(result.check.text)}: {result.message}" for result in bad
    )
    return status, "\n".join(reasons), bad[0].check.line
