"""Incidents: the failures that share a cause, whether they are still open, and what a verdict on them covers."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum

import msgspec

from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.clock import DAY, HOUR, days_in
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.history.database import HistoryConnection
from ondatra_tui.project.verdicts import IncidentVerdict, JudgedDays
from ondatra_tui.results import HistoryPoint

Judged = Mapping[str, Mapping[date, JudgedDays]]
"""For each model, the entry of incidents.toml that covers each day."""

_INSTANT = timedelta(microseconds=1)


class Outcome(StrEnum):
    """How a failure ended."""

    MENDED = "mended"
    ACCEPTED = "accepted"
    UNDONE = "undone"  # a save caused it and a later save mended it, so it was never an incident


class Failure(msgspec.Struct, kw_only=True):
    """One check's failure in one window, or a model's being held or in error. The fields are columns."""

    id: int | None = None
    incident_id: int | None = None
    run_id: int | None = None  # the run that first saw it
    model: str
    name: str  # the model's, as it is shown
    measure: str = ""  # the check's metric, or nothing for the model's status
    position: int = 1  # among the model's checks of that metric
    text: str = ""
    at: datetime  # the date of its window, or else the time of its run
    start: datetime | None = None
    end: datetime | None = None
    parts: str = ""  # a digest for each group and column that has failed
    message: str = ""
    cause: str | None = None  # the segment that explains it, if one does
    blocking: bool = False
    rolled_back: bool = False
    saved: bool = False  # whether a save in `watch` caused it
    outcome: Outcome | None = None

    @property
    def check(self) -> tuple[str, str, int]:
        """Identifies the check, so that a moved line or a new threshold makes no new failure."""
        return self.model, self.measure, self.position

    @property
    def key(self) -> str:
        """Identifies the check and the window."""
        return f"{self.model} {self.measure} {self.position} {self.start.timestamp() if self.start else ''}"

    @property
    def row(self) -> dict[str, object]:
        return dict(msgspec.to_builtins(self))

    @property
    def day(self) -> date:
        return self.at.date()

    @property
    def last_day(self) -> date:
        return (self.end - _INSTANT).date() if self.end else self.day

    @property
    def days(self) -> list[date]:
        """The days on which a verdict covers it."""
        return days_in(self.start, self.end) if self.start and self.end else [self.day]

    @property
    def summary(self) -> str:
        return f"{self.text}: {self.message}" if self.text and self.message else self.text or self.message


@dataclass(eq=False)
class Incident:
    """The failures that share a cause. `model` is the key of its root, the one furthest upstream."""

    id: int | None
    model: str
    failures: list[Failure]
    judged: Judged
    accepted: bool = False

    @property
    def root_failures(self) -> list[Failure]:
        """The failures that date it: the root's in windows, or else all of the root's."""
        own = [failure for failure in self.failures if failure.model == self.model]
        return [failure for failure in own if failure.start] or own

    @property
    def name(self) -> str:
        return self.root_failures[0].name

    @property
    def first(self) -> date:
        return min(failure.day for failure in self.root_failures)

    @property
    def last(self) -> date:
        return max(failure.last_day for failure in self.root_failures)

    @property
    def cause(self) -> str:
        told = min(self.root_failures, key=lambda failure: (not failure.cause, bool(failure.outcome)))
        is_short = told.start and told.end and not _is_a_day(told.end - told.start)
        return (told.cause or told.summary) + (f" · at {told.at:%H:%M}" if is_short else "")

    @property
    def models(self) -> list[str]:
        """The names of the models that saw it, the root first."""
        return list(dict.fromkeys([self.name, *(failure.name for failure in self.failures)]))

    @property
    def checks(self) -> int:
        return len({failure.check for failure in self.failures if failure.measure})

    @property
    def latest_failures(self) -> list[Failure]:
        """The last failure of each check, or its last that stands. The root's come first."""
        latest = {one.check: one for one in self.failures} | {
            one.check: one for one in self.failures if not one.outcome
        }
        return sorted(latest.values(), key=lambda failure: failure.model != self.model)

    @property
    def is_mended(self) -> bool:
        return all(failure.outcome for failure in self.failures) and not self.accepted

    @property
    def entry(self) -> JudgedDays | None:
        """Its entry in incidents.toml, once each failure of the root has one or has ended."""
        latest = None
        for failure in self.root_failures:
            if not (entry := self._entry_for(failure)) and not failure.outcome:
                return None
            latest = entry or latest
        return latest

    @property
    def is_open(self) -> bool:
        """Whether a failure stands that nobody has judged. Accepting one audit does not settle another."""
        standing = (one for one in self.failures if not one.outcome and (one.blocking or not self.accepted))
        return not self.entry and any(not self._entry_for(failure) for failure in standing)

    @property
    def verdict(self) -> IncidentVerdict | None:
        if entry := self.entry:
            return entry.verdict
        return IncidentVerdict.REAL if self.accepted and not self.is_open else None

    @property
    def note(self) -> str | None:
        return entry.note if (entry := self.entry) else None

    def was_seen_by(self, model: str) -> bool:
        return any(failure.model == model for failure in self.failures)

    def _entry_for(self, failure: Failure) -> JudgedDays | None:
        return _covering(judged, failure.days) if (judged := self.judged.get(failure.model)) else None


def _covering(judged: Mapping[date, JudgedDays], days: Sequence[date]) -> JudgedDays | None:
    """A verdict covers each window that holds one of its days."""
    return next((judged[day] for day in reversed(days) if day in judged), None)


def read_failures(db: HistoryConnection, where: str, *values: object) -> list[Failure]:
    rows = db.execute(f"SELECT * FROM failures WHERE {where} ORDER BY id", values)
    names = [column[0] for column in rows.description]
    return msgspec.convert([dict(zip(names, row, strict=True)) for row in rows], list[Failure], strict=False)


def read_incidents(
    db: HistoryConnection, judged: Judged, models: Iterable[str] | None = None, *, undone: bool = False
) -> list[Incident]:
    """Read all incidents, or those that one of these models saw, oldest first."""
    seen = "incident_id IN (SELECT incident_id FROM failures WHERE model IN (SELECT value FROM json_each(?)))"
    failures = defaultdict(list)
    for failure in read_failures(db, "1") if models is None else read_failures(db, seen, json.dumps(list(models))):
        if undone or failure.outcome is not Outcome.UNDONE:
            failures[failure.incident_id].append(failure)
    incidents = []
    for id_, root, accepted in db.execute("SELECT id, model, accepted FROM incidents ORDER BY id"):
        if members := failures.get(id_):
            # If a save undid the root's failures, the next model that saw the incident takes its place.
            model = root if any(failure.model == root for failure in members) else members[0].model
            incidents.append(Incident(id_, model, members, judged, bool(accepted)))
    return incidents


def set_accepted(db: HistoryConnection, incidents: Iterable[Incident], *, accepted: bool) -> None:
    db.executemany("UPDATE incidents SET accepted = ? WHERE id = ?", [(accepted, one.id) for one in incidents])


class PointVerdicts:
    """Tells which points of a check's history belong to an incident, and what was made of it."""

    def __init__(self, db: HistoryConnection, judged: Judged, models: Iterable[str]) -> None:
        self._judged = judged
        self._incidents: dict[int | None, tuple[int | None, IncidentVerdict | None]] = {}
        self._accepted_days = defaultdict[str, set[date]](set)
        for incident in read_incidents(db, judged, models):
            self._incidents |= dict.fromkeys((one.id for one in incident.failures), (incident.id, incident.verdict))
            for one in incident.failures if incident.accepted else ():
                # One accepted hour says too little about its day.
                if one.outcome is Outcome.ACCEPTED and one.start and one.end and _is_a_day(one.end - one.start):
                    self._accepted_days[one.model].add(one.day)

    def real_days(self, model: str) -> set[date]:
        """The days that were accepted on the model, or that incidents.toml calls real."""
        judged = self._judged.get(model, {})
        real = {day for day, entry in judged.items() if entry.verdict is IncidentVerdict.REAL}
        return real | (self._accepted_days[model] - judged.keys())

    def applied(self, model: str, rule: Rule, points: list[HistoryPoint]) -> list[HistoryPoint]:
        """The points, each with its incident and the verdict that covers it."""
        judged, accepted = self._judged.get(model, {}), self._accepted_days[model]
        if not (judged or self._incidents):
            return points
        window = rule.metric.window
        calendar = Calendar.of(window.seconds) if judged and window and window.seconds > DAY else None

        def with_verdict(point: HistoryPoint) -> HistoryPoint:
            incident, verdict = self._incidents.get(point.failure, (None, None))
            days = [point.at.date()]
            if calendar:
                span = calendar.span(calendar.unit_of(calendar.time(point.at.replace(tzinfo=calendar.zone))))
                days = days_in(span.start, span.end)
            if point.is_observation and (entry := _covering(judged, days)):
                verdict = entry.verdict
            elif point.is_observation and not verdict and point.at.date() in accepted:
                verdict = IncidentVerdict.REAL
            if not (incident or verdict):
                return point
            real, false_alarm = verdict is IncidentVerdict.REAL, verdict is IncidentVerdict.FALSE_ALARM
            return point._replace(incident_id=incident, incident=real, false_alarm=false_alarm)

        return list(map(with_verdict, points))


def _is_a_day(length: timedelta) -> bool:
    return length.total_seconds() >= DAY - HOUR  # a clock change can shorten it
