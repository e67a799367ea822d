"""The result of evaluating one check."""

from dataclasses import dataclass

from ondatra_tui.checks.check import Check, Value
from ondatra_tui.checks.measurement import Measurement, Row, Verdict


@dataclass(frozen=True)
class CheckResult:
    """A check's verdict, with the value, message and sample rows of the measurement that it reports."""

    check: Check
    verdict: Verdict
    value: Value | None = None
    message: str | None = None
    sample: tuple[Row, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    """One for each window judged, oldest first."""
