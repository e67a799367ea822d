"""Sums up how a rule did on its history, and decides whether a warning is ready to become an audit."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from ondatra_tui.checks.clock import DAY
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
