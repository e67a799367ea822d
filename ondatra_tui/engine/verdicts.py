"""Evaluates a model's measurements into check results and a model status."""

from collections.abc import Mapping, Set
from datetime import datetime

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.judge import judge
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.reading import Verdict
from ondatra_tui.project.model import Model
from ondatra_tui.results import CheckResult, Status
from ondatra_tui.text import one_line
from ondatra_tui.warehouse.state import Kept


def judges_new_rows(model: Model, check: Check) -> bool:
    """It looks only at the rows being written, and those are not the whole table."""
    if check.level is not Level.CONSTRAINT or not model.kind.accumulates or check.rule is None:
        return False
    return PATTERNS[check.rule.measure.pattern].family is Family.ROW


def slot(model: Model, check: Check) -> str:
    """Where the check's readings are kept."""
    return f"written {check.key}" if judges_new_rows(model, check) else check.key or ""


def identity(check: Check) -> str:
    """What was accepted: a measure against these limits. With other limits it is another audit."""
    assert check.rule
    limits = (f"{op} {limit if isinstance(limit, str) else limit.normalize()}" for op, limit, _ in check.rule.bounds)
    return f"{check.key} {' '.join(limits)}{'%' if check.rule.percent else ''}"


def judged(
    model: Model, kept: Mapping[str, Kept], now: datetime, accepted: Set[str], absent: str
) -> tuple[CheckResult, ...]:
    """`absent` says why a check that has no readings was skipped."""
    results = []
    for check in model.checks:
        if check.rule is None:
            results.append(CheckResult(check, Verdict.ERROR, message=check.problem))
        elif (entry := kept.get(slot(model, check))) is None:
            results.append(CheckResult(check, Verdict.SKIPPED, message=absent))
        else:
            verdict, value, message, sample = judge(check.rule, entry.readings, now)
            if verdict is Verdict.FAIL and check.level is Level.AUDIT and identity(check) in accepted:
                verdict = Verdict.ACCEPTED
            results.append(CheckResult(check, verdict, value, message, sample, entry.readings))
    return tuple(results)


def status_of(model: Model, results: tuple[CheckResult, ...]) -> tuple[Status, str | None, int | None]:
    """The status, every reason for it, and the line of the first."""
    bad = [result for result in results if result.check.gates and result.verdict in {Verdict.FAIL, Verdict.ERROR}]
    if not bad:
        return Status.OK, None, None
    status = Status.FAILED if any(result.verdict is Verdict.FAIL for result in bad) else Status.ERROR
    reasons = (f"{model.place(result.check.line)}: {one_line(result.check.text)}: {result.message}" for result in bad)
    return status, "\n".join(reasons), bad[0].check.line
