"""Replays a threshold over a check's history."""

import statistics
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from itertools import groupby, pairwise, takewhile
from operator import attrgetter
from typing import NamedTuple

from ondatra_tui.advice.record import MIN_ROWS_TO_PROMOTE, MIN_SINCE_EDIT, MIN_TO_PROMOTE, Readiness, Record
from ondatra_tui.checks.check import Rule, Value
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.observation import furthest_out
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.results import TIMED_OBSERVATIONS, HistoryPoint, PassedObservations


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


def backtest_points(measurements: Iterable[Measurement], incidents: Container[date] = ()) -> list[HistoryPoint]:
    """The points that a backtest would add to the history: one for each window, whatever the number of its groups."""
    points = []
    for window, (*others, last) in groupby(measurements, attrgetter("window")):
        incident = window.date.date() in incidents
        points.append(HistoryPoint(window.date, last, reconstructed=True, incident=incident, others=tuple(others)))
    return points
