"""Decides verdicts: a rule and its measurements in, pass or fail out. Runs, replays and backtests all evaluate here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.limits import breach, judged, more_rows_could_meet, value_of
from ondatra_tui.checks.marks import ANY_FAILURE, as_mark, covering_mark, marks_past, within_mark
from ondatra_tui.checks.measurement import Measurement, Row, Span, Verdict
from ondatra_tui.checks.messages import describe, describe_failures
from ondatra_tui.checks.ranking import severity
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.errors import InputError


def evaluate_one(rule: Rule, measurement: Measurement, now: datetime | None = None, *, strict: bool = False) -> Verdict:
    """The verdict on one measurement. With `strict`, as for a constraint, a committed failure may not get worse."""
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
    if measurement.holiday:
        return Verdict.SKIPPED
    if (committed := measurement.committed) and committed.fixed_verdict is not Verdict.SKIPPED:
        unchanged = value_of(rule, committed) == value_of(rule, measurement, now)
        if unchanged or (not strict and breach(rule, committed) and within_mark(rule, measurement, committed, now)):
            return Verdict.SKIPPED
    return Verdict.FAIL


def evaluate(
    check: Check,
    measurements: Sequence[Measurement],
    now: datetime,
    marks: Sequence[Measurement] = (),
    *,
    accept: bool = False,
) -> CheckResult:
    """A check's verdict. It reports the earliest window that fails, or else the newest.

    `marks` are the audit's earlier acceptances, and `accept` lets through whatever else fails.
    """
    rule = check.rule
    assert rule
    verdicts = [evaluate_one(rule, one, now, strict=check.level is Level.CONSTRAINT) for one in measurements]
    failures = [one for one, verdict in zip(measurements, verdicts, strict=True) if verdict is Verdict.FAIL]
    kept: list[Measurement] = []
    uncovered = failures
    if marks and check.level is Level.AUDIT and Verdict.ERROR not in verdicts:
        kept, uncovered = _covered(rule, zip(measurements, verdicts, strict=True), marks, now)
    if Verdict.ERROR in verdicts or not failures:
        at = verdicts.index(Verdict.ERROR) if Verdict.ERROR in verdicts else _worst_of_newest(rule, measurements, now)
        value, message = value_of(rule, measurements[at], now), describe(rule, measurements[at], verdicts[at], now)
        return CheckResult(
            check, verdicts[at], value, message, (), tuple(measurements), measurements[at], marks=tuple(kept)
        )
    shown = uncovered or failures
    if len(shown) > 1:
        shown.sort(key=lambda one: (one.window or (), -severity(rule, one, now)))
    result = CheckResult(
        check,
        Verdict.FAIL if uncovered else Verdict.ACCEPTED,
        value_of(rule, shown[0], now),
        describe_failures(rule, shown, measurements[-1], now),
        _failing_rows(rule, shown[0]),
        tuple(measurements),
        shown[0],
        tuple(shown),
        tuple(kept),
    )
    if not (accept and uncovered):
        return result
    new_marks = (as_mark(rule, failure, now) for failure in uncovered)
    return replace(result, verdict=Verdict.ACCEPTED, marks=(*kept, *new_marks), accepted_now=tuple(uncovered))


def _worst_of_newest(rule: Rule, measurements: Sequence[Measurement], now: datetime) -> int:
    """The position of the measurement to report when none fails: the newest window's worst group and column."""
    if len(measurements) == 1:
        return 0
    newest = [at for at, one in enumerate(measurements) if one.window == measurements[-1].window]
    return max(newest, key=lambda at: severity(rule, measurements[at], now))


def _covered(
    rule: Rule, verdicts: Iterable[tuple[Measurement, Verdict]], marks: Sequence[Measurement], now: datetime
) -> tuple[list[Measurement], list[Measurement]]:
    """The marks to keep for these windows, which come oldest first, and the failures that no acceptance covers."""
    by_series = defaultdict[object, dict[Span | None, Measurement]](dict)
    for mark in marks:
        by_series[mark.slice[1:]][mark.window] = mark
    kept, uncovered = {}, []
    for one, verdict in verdicts:
        own = by_series.get(one.slice[1:], {})
        if verdict is not Verdict.FAIL:
            # A window that is skipped as a whole lists no groups or columns.
            reached = by_series.values() if one.slice[1:] == ((), None) else [own]
            changed = [mark for series in reached for mark in marks_past(rule, one, verdict, series.values())]
        elif covering := covering_mark(rule, one, marks if ANY_FAILURE in marks[:1] else own.values(), now):
            changed = [covering]
        else:
            uncovered.append(one)
            continue
        for mark in changed:
            kept[mark.slice] = by_series[mark.slice[1:]][mark.window] = mark
    return list(kept.values()), uncovered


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
