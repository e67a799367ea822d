"""The JSON form of a check's result."""

import math

from ondatra_tui.checks.check import Rule, Value
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.limits import expected_limits, value_of
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.project.model import ImportedCheck

_LISTED_FAILURES = 100


def check_record(result: CheckResult) -> dict[str, object]:
    check, reported = result.check, result.reported or Measurement()
    return {
        "level": check.level,
        "text": check.text,
        "line": check.line,
        **({"name": check.name, "path": check.path} if isinstance(check, ImportedCheck) else {}),
        "status": result.verdict,
        "value": finite(result.value),
        "message": result.message,
        "sample": result.sample,
        **_place(reported),
        **expectation_record(check.rule, reported),
        "causes": [cause._asdict() for cause in result.causes],
        "failures": [
            _place(failure) | {"value": finite(result.value if failure is reported else value_of(check.rule, failure))}
            for failure in result.failures[:_LISTED_FAILURES]
            if check.rule
        ],
    }


def expectation_record(rule: Rule | None, measurement: Measurement) -> dict[str, object]:
    """The expected value and its range. A side that the rule does not judge is null."""
    if not (rule and rule.expected and measurement.expected):
        return dict.fromkeys(("expected", "low", "high"))
    low, high = map(finite, expected_limits(rule, measurement))
    return {"expected": measurement.expected.expected, "low": low, "high": high}


def _place(measurement: Measurement) -> dict[str, object]:
    window, group, column = measurement.slice
    return {"window": window and window.date, "group": dict(group) or None, "column": column}


def finite(value: Value | None) -> Value | None:
    return None if isinstance(value, float) and not math.isfinite(value) else value
