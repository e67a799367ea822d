"""Replays a threshold over a check's history, and decides whether a warning is ready to become an audit."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise

from ondatra_tui.checks.check import Rule, Value
from ondatra_tui.checks.clock import DAY
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import pluralize

MIN_TO_PROMOTE = 30
MIN_SINCE_EDIT = 5
MAX_FALSE_ALARM_RATE = 0.01


class Readiness(StrEnum):
    """A warning's readiness for promotion to an audit."""

    COLLECTING = "collecting"
    NOISY = "noisy"
    READY = "ready"


@dataclass(frozen=True)
class Replay:
    """A rule evaluated over a check's history. Results are computed lazily, so one per key press is cheap."""

    rule: Rule
    points: Sequence[HistoryPoint]

    @cached_property
    def values(self) -> list[Value | None]:
        """The value of each point, in the unit of the rule's thresholds."""
        return [value_of(self.rule, point.measurement) for point in self.points]

    @cached_property
    def breaches(self) -> list[bool]:
        """For each point, whether the rule would have fired."""
        return [evaluate_one(self.rule, point.measurement) is Verdict.FAIL for point in self.points]

    @cached_property
    def observations(self) -> list[HistoryPoint]:
        return [point for point in self.points if point.is_observation]

    @cached_property
    def fired(self) -> list[HistoryPoint]:
        """The observations on which it would have fired, incidents included."""
        return [
            point for point, breach in zip(self.points, self.breaches, strict=True) if breach and point.is_observation
        ]

    @cached_property
    def missing_evidence(self) -> str | None:
        """A description of the evidence still needed for promotion, if any."""
        if len(self.observations) < MIN_TO_PROMOTE:
            return f"needs {MIN_TO_PROMOTE} observations"
        edit = max((point.order for point in self.points if point.edit and not point.rolled_back), default=None)
        since = [] if edit is None else [point for point in self.observations if point.order >= edit]
        if edit is not None and len(since) < MIN_SINCE_EDIT and not any(point.reconstructed for point in since):
            return f"has {len(since)} of {MIN_SINCE_EDIT} observations since the last edit"
        return None

    @property
    def readiness(self) -> Readiness:
        if self.missing_evidence:
            return Readiness.COLLECTING
        return Readiness.NOISY if self.noisy else Readiness.READY

    @property
    def noisy(self) -> bool:
        """Whether the rule fired too often outside incidents."""
        false_alarms = sum(not point.incident for point in self.fired)
        return bool(false_alarms) and false_alarms / len(self.observations) > MAX_FALSE_ALARM_RATE

    @property
    def summary(self) -> str:
        """A summary such as "fired on 3 of 365, 364 reconstructed: about 3 rollbacks a year"."""
        if not self.observations:
            return "no observations yet"
        text = f"fired on {len(self.fired):,} of {len(self.observations):,}"
        if incidents := sum(point.incident for point in self.fired):
            text += f" ({pluralize(incidents, 'incident')})"
        if reconstructed := sum(point.reconstructed for point in self.observations):
            text += f", {reconstructed:,} reconstructed"
        if self.missing_evidence:
            return f"{text}: {self.missing_evidence}"
        if self.fired and (rate := self._a_year()):
            return f"{text}: about {pluralize(rate, 'rollback')} a year"
        return text

    def _a_year(self) -> int | None:
        """Estimate a yearly rate from the usual time between observations, so that a long pause does not skew it."""
        gaps = [(later.at - earlier.at).total_seconds() for earlier, later in pairwise(self.observations)]
        span = statistics.median(gaps) * len(self.observations)
        return math.ceil(round(len(self.fired) * 365 * DAY / span, 1)) if span >= DAY else None
