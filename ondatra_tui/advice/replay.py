"""Replays a threshold over a check's history."""

import statistics
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from itertools import groupby, pairwise, takewhile
from operator import attrgetter
from typing import NamedTuple

from ondatra_tui.advice.record import MIN_SINCE_EDIT, Readiness, Record
from ondatra_tui.checks.check import Rule, Value
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.observation import furthest_out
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
        """The observations that show what is normal: no incident, and nothing that was rolled back."""
        return [point for point in self.observations if not point.incident and not point.rolled_back]

    @cached_property
    def record(self) -> Record:
        return Record(
            len(self.observations) + self.passed.total,
            len(self.fired),
            sum(point.incident for point in self.fired),
            sum(point.reconstructed for point in self.observations) + self.passed.reconstructed,
            self._since_edit(),
            self._firing_since(),
            self._interval() if self.fired else 0,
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

    def _since_edit(self) -> int | None:
        edit = max((point.order for point in self.points if point.edit and not point.rolled_back), default=None)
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
