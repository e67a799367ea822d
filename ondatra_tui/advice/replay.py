"""Replays a rule over its history, sums up how it did, and decides whether a warning is ready to become an audit."""

import math
import statistics
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from functools import cached_property
from itertools import groupby, pairwise, takewhile
from operator import attrgetter
from typing import NamedTuple

from ondatra_tui.checks.check import Rule, Value
from ondatra_tui.checks.clock import DAY, days_in
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.observation import furthest_out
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
class Record:
    """The counts of a rule's observations and firings."""

    observations: int
    fired: int
    incidents: int
    """The firings that were real incidents."""
    reconstructed: int
    since_edit: int | None
    """The observations since an edit changed the rows. None if none did, or if enough or a backtest followed it."""
    firing_since: datetime | None
    """The first of the latest observations, if it fired on two or more in a row."""
    interval: float
    """The usual seconds between recent observations, which a long pause does not skew."""
    false_alarms: int = 0
    """The firings that someone has called false alarms."""
    unjudged: tuple[tuple[date, date], ...] = ()
    """The first and the last day of each incident that has no verdict."""
    proven_on_rows: bool = False
    """Whether it is a row pattern that has never fired, on enough rows that it needs no more observations."""

    @property
    def missing_evidence(self) -> str | None:
        """A description of the evidence still needed for promotion, if any."""
        if self.proven_on_rows:
            return None
        if self.observations < MIN_TO_PROMOTE:
            return f"needs {MIN_TO_PROMOTE} observations"
        if self.since_edit is not None and self.since_edit < MIN_SINCE_EDIT:
            return f"has {self.since_edit} of {MIN_SINCE_EDIT} observations since the last edit"
        return None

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


@dataclass(frozen=True)
class Replay:
    """A rule evaluated over a check's history. Results are computed lazily, so one per key press is cheap."""

    rule: Rule
    points: Sequence[HistoryPoint]
    passed: PassedObservations = field(default_factory=PassedObservations)
    """Observations that pass this rule, and count in its record although they are not among the points."""

    @cached_property
    def _outcomes(self) -> list[tuple[HistoryPoint, Verdict]]:
        outcomes = []
        for point in self.points:
            measurement, verdict = furthest_out(self.rule, point.measurements)
            if point.others or verdict is Verdict.SKIPPED:
                others = tuple(one for one in point.measurements if one is not measurement)
                counts = point.is_observation and verdict is not Verdict.SKIPPED
                outcomes.append(
                    (point._replace(measurement=measurement, others=others, is_observation=counts), verdict)
                )
            else:
                outcomes.append((point, verdict))
        return outcomes

    @cached_property
    def judged(self) -> list[HistoryPoint]:
        """The points, each with the measurement that is furthest out. One that was only skipped is no observation."""
        return [point for point, _ in self._outcomes]

    @cached_property
    def values(self) -> list[Value | None]:
        """The value of each point, in the unit of the rule's thresholds."""
        return [value_of(self.rule, point.measurement) for point, _ in self._outcomes]

    @cached_property
    def breaches(self) -> list[bool]:
        """For each point, whether the rule would have fired."""
        return [verdict is Verdict.FAIL for _, verdict in self._outcomes]

    @cached_property
    def observations(self) -> list[HistoryPoint]:
        return [point for point in self.judged if point.is_observation]

    @cached_property
    def fired(self) -> list[HistoryPoint]:
        """The observations on which it would have fired, incidents included."""
        return [point for point, verdict in self._outcomes if verdict is Verdict.FAIL and point.is_observation]

    @cached_property
    def ordinary(self) -> list[HistoryPoint]:
        """The observations that show what is normal: no real incident, and no rollback but a false alarm's."""
        return [one for one in self.observations if not one.incident and (one.false_alarm or not one.rolled_back)]

    @cached_property
    def record(self) -> Record:
        observations, since_edit = len(self.observations) + self.passed.total, self._since_edit()
        interval = self._interval() if self.fired else 0
        return Record(
            observations,
            len(self.fired),
            sum(point.incident for point in self.fired),
            sum(point.reconstructed for point in self.observations) + self.passed.reconstructed,
            since_edit,
            self._firing_since(),
            interval,
            sum(point.false_alarm for point in self.fired),
            self._unjudged(interval),
            (observations < MIN_TO_PROMOTE or since_edit is not None) and self._proven_on_rows(),
        )

    @property
    def readiness(self) -> Readiness:
        return self.record.readiness

    @property
    def noisy(self) -> bool:
        return self.record.noisy

    @property
    def summary(self) -> str:
        return self.record.summary

    @cached_property
    def _last_edit(self) -> int | None:
        return max((point.order for point in self.points if point.edit and not point.rolled_back), default=None)

    def _unjudged(self, interval: float) -> tuple[tuple[date, date], ...]:
        """Group the firings without a verdict into incidents. Those that no run saw are one if they are consecutive."""
        incidents: list[list[HistoryPoint]] = []
        for point in (point for point in self.fired if not (point.incident or point.false_alarm)):
            last = incidents[-1][-1] if incidents else None
            if last and last.incident_id and point.incident_id:
                same = last.incident_id == point.incident_id
            else:
                same = last is not None and (point.at - last.at).total_seconds() <= 1.5 * interval
            if not same:
                incidents.append([])
            incidents[-1].append(point)
        return tuple((points[0].at.date(), points[-1].at.date()) for points in incidents)

    def _proven_on_rows(self) -> bool:
        """Only the rows since the last edit count. They include the edit's own, as a static table gets no others."""
        if self.fired or not PATTERNS[self.rule.metric.pattern].counts_rows:
            return False
        edit = self._last_edit or 0
        counted = [
            (point.measurement.denominator or 0, verdict)
            for point, verdict in self._outcomes
            if point.order >= edit and (point.is_observation or point.order == edit) and not point.rolled_back
        ]
        rows = self.passed.rows_since_edit + sum(rows for rows, verdict in counted if verdict is Verdict.PASS)
        return rows >= MIN_ROWS_TO_PROMOTE and all(verdict is not Verdict.FAIL for _, verdict in counted)

    def _since_edit(self) -> int | None:
        edit = self._last_edit
        since = [point for point in self.observations if edit is not None and point.order >= edit]
        if edit is None or self.passed.reconstructed_since_edit or any(point.reconstructed for point in since):
            return None
        count = len(since) + self.passed.since_edit
        return count if count < MIN_SINCE_EDIT else None

    def _firing_since(self) -> datetime | None:
        last_pass = max(self.passed.latest_times, default=float("-inf"))
        latest = ((point, verdict) for point, verdict in reversed(self._outcomes) if point.is_observation)
        streak = list(takewhile(lambda pair: pair[1] is Verdict.FAIL and pair[0].at.timestamp() > last_pass, latest))
        return streak[-1][0].at if len(streak) > 1 else None

    def _interval(self) -> float:
        timed = TIMED_OBSERVATIONS
        times = sorted([*self.passed.latest_times, *(point.at.timestamp() for point in self.observations[-timed:])])
        return statistics.median([later - earlier for earlier, later in pairwise(times[-timed:])] or [0])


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
