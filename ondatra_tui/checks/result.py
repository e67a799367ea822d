"""The result of evaluating one check."""

from dataclasses import dataclass

from ondatra_tui.checks.check import Check, Value
from ondatra_tui.checks.marks import Mark
from ondatra_tui.checks.measurement import Cause, Measurement, Row, Verdict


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
    reported: Measurement | None = None
    failures: tuple[Measurement, ...] = ()
    """The measurements that fail, oldest first. If the verdict is `accepted`, those that were let through."""
    marks: tuple[Mark, ...] = ()
    """The marks that it rests on, to keep for later runs."""
    accepted_now: tuple[Measurement, ...] = ()
    """The failures that this very run was told to accept. They become incidents."""
    recorded_metric: str | None = None
    """The history's name for the metric, if the result was read from there. A check's text may not determine it."""

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Where to look for the reported failure, the likeliest first."""
        return self.reported.causes if self.reported and self.failures else ()
