"""Decides verdicts: a rule and its measurements in, pass or fail out. Runs, replays and backtests all evaluate here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from ondatra_tui.checks.check import Check, Rule, Value
from ondatra_tui.checks.limits import breach, judged, more_rows_could_meet, severity, value_of
from ondatra_tui.checks.measurement import Cause, Measurement, Row, Verdict
from ondatra_tui.checks.messages import describe, describe_failures
from ondatra_tui.checks.windows.marks import Mark, Tolerance, accepted_mark
from ondatra_tui.errors import InputError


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
    def is_bad(self) -> bool:
        """Whether it failed, or could not be measured."""
        return self.verdict in {Verdict.FAIL, Verdict.ERROR}

    @property
    def blocks(self) -> bool:
        """Whether it keeps its model from being ok."""
        return self.check.blocking and self.is_bad

    @property
    def stops_write(self) -> bool:
        """Whether it rolls a write back. A window that is overdue does not, since no write is to blame for it."""
        return self.blocks and (self.verdict is Verdict.ERROR or not all(one.overdue for one in self.failures))

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Where to look for the reported failure, the likeliest first."""
        return self.reported.causes if self.reported and self.failures else ()


def evaluate_one(rule: Rule, measurement: Measurement, now: datetime | None = None) -> Verdict:
    """The verdict on one measurement, whatever marks there are."""
    fixed = (judged(rule, measurement) if measurement.pooled else measurement).fixed_verdict
    if fixed and fixed is not Verdict.FAIL:
        return fixed
    try:
        if not (broken := breach(rule, measurement, now)):
            return Verdict.PASS
    except InputError:
        return Verdict.ERROR
    if measurement.open_until and more_rows_could_meet(rule, measurement, broken):
        return Verdict.SKIPPED
    return Verdict.SKIPPED if measurement.holiday else Verdict.FAIL


def evaluate(
    check: Check,
    measurements: Sequence[Measurement],
    now: datetime,
    marks: Sequence[Mark] = (),
    accept: Callable[[Measurement], bool] = lambda _: False,
) -> CheckResult:
    """A check's verdict. It reports the earliest window that fails, or else the newest.

    The failures that one of the `marks` covers are let through, and so are those that `accept` picks now.
    """
    rule, measurements = check.rule, tuple(measurements)
    assert rule
    verdicts = [evaluate_one(rule, one, now) for one in measurements]
    if Verdict.ERROR in verdicts:
        return _without_failure(check, measurements, measurements[verdicts.index(Verdict.ERROR)], now)
    tolerance, accepted, failing = Tolerance(check, marks, now), [], []
    for one, verdict in zip(measurements, verdicts, strict=True):
        if verdict is not Verdict.FAIL:
            if marks:
                tolerance.pass_over(one, verdict)
        elif (mark := tolerance.covering(one)) is None:
            failing.append(one)
        elif mark.accepted:
            accepted.append(one)
    kept = tuple(tolerance.used.values())
    if not (shown := failing or accepted):
        newest = [one for one in measurements if one.window == measurements[-1].window]
        reported = newest[0] if len(newest) == 1 else max(newest, key=lambda one: severity(rule, one, now))
        return replace(_without_failure(check, measurements, reported, now), marks=kept)
    accepted_now = tuple(filter(accept, failing))
    if len(accepted_now) < len(failing):
        shown, accepted_now = [one for one in failing if not accept(one)], ()
    if len(shown) > 1:
        shown.sort(key=lambda one: (one.window or (), -severity(rule, one, now)))
    return CheckResult(
        check,
        Verdict.FAIL if failing and not accepted_now else Verdict.ACCEPTED,
        value_of(rule, shown[0], now),
        describe_failures(rule, shown, now),
        _failing_rows(rule, shown[0]),
        measurements,
        shown[0],
        tuple(shown),
        (*kept, *(accepted_mark(rule, failure, now) for failure in accepted_now)),
        accepted_now,
    )


def _without_failure(
    check: Check, measurements: tuple[Measurement, ...], reported: Measurement, now: datetime
) -> CheckResult:
    assert check.rule
    verdict = evaluate_one(check.rule, reported, now)
    verdict = Verdict.SKIPPED if verdict is Verdict.FAIL else verdict  # its value was there before the check
    message = describe(check.rule, reported, verdict, now)
    return CheckResult(check, verdict, value_of(check.rule, reported, now), message, (), measurements, reported)


def _failing_rows(rule: Rule, measurement: Measurement) -> tuple[Row, ...]:
    """min and max keep their most extreme rows, of which only some may break today's limit."""
    if rule.metric.pattern not in {"min", "max"}:
        return measurement.sample
    name = (measurement.column or rule.metric.columns[0]).lower()

    def offends(row: Row) -> bool:
        value = next((value for column, value in row.items() if column.lower() == name), None)
        if not isinstance(value, int | float | Decimal | str) or (rule.expected and isinstance(value, str)):
            return True
        return (
            evaluate_one(rule, Measurement(value, temporal=measurement.temporal, expected=measurement.expected))
            is not Verdict.PASS
        )

    return tuple(filter(offends, measurement.sample))
