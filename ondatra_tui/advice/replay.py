"""Replays a rule over its history, sums up how it did, and decides whether a warning is ready to become an audit."""

import math
import statistics
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from functools import cached_property
from itertools import groupby, pairwise, takewhile
from operator import attrgetter
from typing import NamedTuple

from ondatra_tui.checks.check import Rule, Value
from ondatra_tui.checks.clock import DAY, days_in
from ondatra_tui.checks.limits import value_of, with_named_width
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.observation import furthest_out, value_span
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.results import TIMED_OBSERVATIONS, HistoryPoint, PassedObservations
from ondatra_tui.text import day_range, pluralize

MIN_TO_PROMOTE = 30
MIN_SINCE_EDIT = 5
MIN_ROWS_TO_PROMOTE = 1_000
MAX_FALSE_ALARM_RATE = 0.01
MAX_RATE_TO_REVIEW = 0.1
MAX_INCIDENTS_TO_REVIEW = 3


def format_day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b}"


class Readiness(StrEnum):
    """A warning's readiness for promotion to an audit."""

    COLLECTING = "collecting"
    NOISY = "noisy"
    REVIEW = "review"
    READY = "ready"


@dataclass(frozen=True)
class Replay:
    """A rule evaluated over a check's history. Results are computed lazily, so one per key press is cheap."""

    rule: Rule
    points: Sequence[HistoryPoint]

    @cached_property
    def outcomes(self) -> list[tuple[HistoryPoint, Verdict]]:
        outcomes = []
        for point in self.points:
            measurement, verdict = furthest_out(self.rule, point.measurements)
            if point.others or verdict is Verdict.SKIPPED:
                others = tuple(one for one in point.measurements if one is not measurement)
                counts = point.is_observation and verdict is not Verdict.SKIPPED
                point = point._replace(measurement=measurement, others=others, is_observation=counts)
            outcomes.append((point, verdict))
        return outcomes

    @cached_property
    def judged(self) -> list[HistoryPoint]:
        """The points, each with the measurement that is furthest out. One that was only skipped is no observation."""
        return [point for point, _ in self.outcomes]

    @cached_property
    def values(self) -> list[Value | None]:
        """The value of each point, in the unit of the rule's thresholds."""
        return [value_of(self.rule, point.measurement) for point, _ in self.outcomes]

    @cached_property
    def breaches(self) -> list[bool]:
        """For each point, whether the rule would have fired."""
        return [verdict is Verdict.FAIL for _, verdict in self.outcomes]

    @cached_property
    def observations(self) -> list[HistoryPoint]:
        return [point for point in self.judged if point.is_observation]

    @cached_property
    def fired(self) -> list[HistoryPoint]:
        """The observations on which it would have fired, incidents included."""
        return [point for point, verdict in self.outcomes if verdict is Verdict.FAIL and point.is_observation]

    @cached_property
    def ordinary(self) -> list[HistoryPoint]:
        """The observations that show what is normal: no real incident, and no rollback but a false alarm's."""
        return [one for one in self.observations if not one.incident and (one.false_alarm or not one.rolled_back)]

    @cached_property
    def ordinary_spans(self) -> tuple[list[float], list[float]]:
        """The lowest and the highest figure of each ordinary observation whose window has closed, oldest first."""
        rule = with_named_width(self.rule)
        spans = (value_span(rule, point.measurements) for point in self.ordinary)
        finite = [span for span in spans if span and all(map(math.isfinite, span))]
        return [low for low, _ in finite], [high for _, high in finite]

    @cached_property
    def record(self) -> "Record":
        return Record(self, PassedObservations())


class Record:
    """The counts of a rule's observations and firings, and the readiness that follows from them."""

    def __init__(self, replay: Replay, passed: PassedObservations) -> None:
        """The `passed` observations count too, although they are not among the replay's points."""
        self.observations = len(replay.observations) + passed.total
        self.reconstructed = sum(point.reconstructed for point in replay.observations) + passed.reconstructed
        self.fired = len(replay.fired)
        self.incidents = sum(point.incident for point in replay.fired)
        self.false_alarms = sum(point.false_alarm for point in replay.fired)
        self.firing_since = _firing_since(replay, passed)
        self.interval = _interval(replay, passed) if replay.fired else 0
        self.unjudged = _unjudged(replay.fired, self.interval)
        self.missing_evidence = _missing_evidence(replay, passed)

    @property
    def noisy(self) -> bool:
        """Whether the rule fired too often outside real incidents."""
        return self.fired - self.incidents > MAX_FALSE_ALARM_RATE * self.observations

    @property
    def readiness(self) -> Readiness:
        if self.missing_evidence:
            return Readiness.COLLECTING
        if not self.noisy:
            return Readiness.READY
        could_be_real = (
            self.false_alarms <= MAX_FALSE_ALARM_RATE * self.observations
            and self.fired - self.incidents <= MAX_RATE_TO_REVIEW * self.observations
            and len(self.unjudged) <= MAX_INCIDENTS_TO_REVIEW
        )
        return Readiness.REVIEW if could_be_real else Readiness.NOISY

    @property
    def tally(self) -> str:
        """The counts, as in "firing since 26 Dec · fired on 3 of 365 (1 incident), 364 reconstructed"."""
        if not self.observations:
            return "no observations yet"
        since = self.firing_since
        text = f"firing since {format_day(since)} · " if since else ""
        text += f"fired on {self.fired:,} of {self.observations:,}"
        judged = {"incident": self.incidents, "false alarm": self.false_alarms}
        if counts := [pluralize(count, noun) for noun, count in judged.items() if count]:
            text += f" ({', '.join(counts)})"
        return f"{text}, {self.reconstructed:,} reconstructed" if self.reconstructed else text

    @property
    def summary(self) -> str:
        """The tally, and the evidence that is missing or else how often an audit would fail."""
        if self.observations and self.missing_evidence:
            return f"{self.tally}: {self.missing_evidence}"
        if self.readiness is Readiness.REVIEW:
            return f"{self.tally}: needs a verdict on {', '.join(day_range(*days) for days in self.unjudged)}"
        if self.fired and (span := self.interval * self.observations) >= DAY:
            rate = math.ceil(round(self.fired * 365 * DAY / span, 1))
            return f"{self.tally}: about {pluralize(rate, 'failure')} a year"
        return self.tally


def _firing_since(replay: Replay, passed: PassedObservations) -> datetime | None:
    """The first of the latest observations, if the rule fired on two or more in a row."""
    last_pass = max(passed.latest_times, default=-math.inf)
    latest = ((point, verdict) for point, verdict in reversed(replay.outcomes) if point.is_observation)
    streak = list(takewhile(lambda pair: pair[1] is Verdict.FAIL and pair[0].at.timestamp() > last_pass, latest))
    return streak[-1][0].at if len(streak) > 1 else None


def _interval(replay: Replay, passed: PassedObservations) -> float:
    """The usual seconds between recent observations, which a long pause does not skew."""
    read = (point.at.timestamp() for point in replay.observations[-TIMED_OBSERVATIONS:])
    times = sorted([*passed.latest_times, *read])[-TIMED_OBSERVATIONS:]
    return statistics.median([later - earlier for earlier, later in pairwise(times)] or [0])


def _unjudged(fired: Iterable[HistoryPoint], interval: float) -> list[tuple[date, date]]:
    """The first and the last day of each incident without a verdict. Consecutive firings that no run saw are one."""

    def belong_together(earlier: HistoryPoint, later: HistoryPoint) -> bool:
        if earlier.incident_id and later.incident_id:
            return earlier.incident_id == later.incident_id
        return (later.at - earlier.at).total_seconds() <= 1.5 * interval

    incidents: list[tuple[HistoryPoint, HistoryPoint]] = []
    for point in (point for point in fired if not (point.incident or point.false_alarm)):
        first = incidents.pop()[0] if incidents and belong_together(incidents[-1][1], point) else point
        incidents.append((first, point))
    return [(first.at.date(), last.at.date()) for first, last in incidents]


def _missing_evidence(replay: Replay, passed: PassedObservations) -> str | None:
    """Describes the evidence that a promotion still needs, if any."""
    edit = max((point.order for point in replay.points if point.edit and not point.rolled_back), default=None)
    if _proven_on_rows(replay, passed, edit or 0):
        return None
    if len(replay.observations) + passed.total < MIN_TO_PROMOTE:
        return f"needs {MIN_TO_PROMOTE} observations"
    if edit is None:
        return None
    since = [point for point in replay.observations if point.order >= edit]
    backtested = passed.reconstructed_since_edit or any(point.reconstructed for point in since)
    if backtested or (count := len(since) + passed.since_edit) >= MIN_SINCE_EDIT:
        return None
    return f"has {count} of {MIN_SINCE_EDIT} observations since the last edit"


def _proven_on_rows(replay: Replay, passed: PassedObservations, edit: int) -> bool:
    """Whether a row pattern has never fired, on enough rows since the last edit that it needs no more observations."""
    if replay.fired or not PATTERNS[replay.rule.metric.pattern].counts_rows:
        return False
    counted = [  # the edit's own rows count too, as a static table gets no others
        (point.measurement.denominator or 0, verdict)
        for point, verdict in replay.outcomes
        if point.order >= edit and (point.is_observation or point.order == edit) and not point.rolled_back
    ]
    rows = passed.rows_since_edit + sum(rows for rows, verdict in counted if verdict is Verdict.PASS)
    return rows >= MIN_ROWS_TO_PROMOTE and all(verdict is not Verdict.FAIL for _, verdict in counted)


class Recent(NamedTuple):
    """A rule's latest points, for a sparkline. One that is known to pass may be given as just its value."""

    rule: Rule
    points: Sequence[HistoryPoint | float]


def backtest_points(measurements: Iterable[Measurement], incidents: Set[date] = frozenset()) -> list[HistoryPoint]:
    """The points that a backtest would add to the history: one for each window, whatever the number of its groups."""
    points = []
    for window, (*others, last) in groupby(measurements, attrgetter("window")):
        incident = bool(incidents) and not incidents.isdisjoint(days_in(window.start, window.end))
        points.append(HistoryPoint(window.date, last, reconstructed=True, incident=incident, others=tuple(others)))
    return points
