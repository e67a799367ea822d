"""Decides which failures are one incident: an incident absorbs another whose root's failures it explains."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import product
from operator import attrgetter
from typing import NamedTuple

from ondatra_tui.history.database import HistoryConnection, insert
from ondatra_tui.history.incidents import Failure, Incident, read_incidents
from ondatra_tui.project.project import Project


class _Stretch(NamedTuple):
    """A run of windows in which one model failed, in epoch seconds."""

    model: str
    start: float
    end: float


def group_failures(db: HistoryConnection, project: Project | None, seen: Sequence[Failure]) -> None:
    """Store a run's new failures in their incidents. `seen` has all that fails in the run, upstream models first."""
    judged = project.judged_days if project else {}
    stored = {one.id: one for one in read_incidents(db, judged)}
    for failure in seen:
        if failure.incident_id and failure.outcome:
            stored[failure.incident_id].accepted = True
    live = [one for one in stored.values() if not one.is_mended]
    changed = dict.fromkeys(stored[one.incident_id] for one in seen if one.incident_id)
    upstream = cache(lambda key: project.upstream([key]) if project and key in project.models else {key})
    grouper = _Grouper(db, upstream, {failure.key for failure in seen})
    new = (Incident(None, one.model, [one], judged, accepted=bool(one.outcome)) for one in seen if not one.id)
    for streak in _streaks(new):
        homes = [one for one in reversed(live) if grouper.explains(one, streak)]
        if len(homes) > 1:
            homes.sort(key=partial(_preference, streak.failures[0]))
        if homes:
            grouper.absorb(homes[0], streak)
        else:
            live.append(streak)
        changed[homes[0] if homes else streak] = None
    # A failure may have closed the gap between two incidents, or be the cause of one downstream.
    for incident, other in product(list(changed), live):
        for home, guest in ((other, incident), (incident, other)):
            if home is not guest and grouper.explains(home, guest):
                grouper.absorb(home, guest)
                changed[home] = None
    for incident in changed:
        if incident.failures:
            _store(db, incident)


def _streaks(singles: Iterable[Incident]) -> list[Incident]:
    """Join a check's failures in consecutive windows at once, since one run may bring thousands."""
    streaks: list[Incident] = []
    entry = None
    for single in singles:
        if streaks and single.entry == entry and _goes_on(streaks[-1].failures[-1], single.failures[0]):
            streaks[-1].failures += single.failures
        else:
            streaks.append(single)
            entry = single.entry
    return streaks


def _goes_on(a: Failure, b: Failure) -> bool:
    """Whether one check failed in two windows that meet."""
    return a.check == b.check and bool(
        a.start and a.end and b.start and b.end and a.start <= b.end and b.start <= a.end
    )


def _preference(failure: Failure, incident: Incident) -> tuple[bool, bool]:
    """A check that goes on failing stays in its incident. Otherwise a cause upstream is the likelier one."""
    return not any(_goes_on(one, failure) for one in reversed(incident.failures)), incident.model == failure.model


class _Grouper:
    """Compares and merges incidents. `failing` has the keys of the run's failures."""

    def __init__(self, db: HistoryConnection, upstream: Callable[[str], set[str]], failing: set[str]) -> None:
        self._db, self._upstream, self._failing = db, upstream, failing
        # One run may compare hundreds of incidents with thousands of failures, so each is summed up only once.
        self._stretches: dict[Incident, list[_Stretch]] = {}
        self._is_open = cache(attrgetter("is_open"))

    def explains(self, cause: Incident, other: Incident) -> bool:
        """Whether the failures of `other`'s root belong to `cause`."""
        upstream = self._upstream(other.model)
        if cause.model not in upstream or not other.failures:
            return False
        ours = [one for one in self._stretches_of(cause) if one.model in upstream]
        theirs = [one for one in self._stretches_of(other) if one.model == other.model]
        if not (ours and theirs):
            pairs = product((one for one in cause.failures if one.model in upstream), other.root_failures[:1])
            coincide = follows = any(self._in_one_run(a, b) for a, b in pairs)
        elif cause.model == other.model:
            coincide = any(a.start < b.end and b.start < a.end for a, b in product(ours, theirs))
            follows = any(a.start <= b.end and b.start <= a.end for a, b in product(ours, theirs))
        else:
            # Only the first window counts, since what had begun before has another cause.
            (first,) = _stretches([min(other.root_failures, key=lambda failure: failure.at)])
            coincide = any(a.start < first.end and first.start < a.end for a in ours)
            follows = any(a.model == first.model and a.start <= first.end and first.start <= a.end for a in ours)
        if not (coincide or follows):
            return False
        # What began after the accepted windows was not accepted with them.
        if self._is_open(cause) and (other.is_open or (other.accepted and (coincide or cause.first < other.first))):
            return True
        if not (self._is_open(cause) or other.is_open) and cause.entry == other.entry:
            return True
        # A closed incident takes in what it explains, but neither a new day nor a model that is stopped.
        return coincide and not (other.is_open and any(failure.blocking for failure in other.failures))

    def absorb(self, home: Incident, guest: Incident) -> None:
        """Move an incident's failures to another, which takes the older of their numbers."""
        if home.id and guest.id:
            home.id, spare = sorted((home.id, guest.id))
            self._db.execute("UPDATE failures SET incident_id = ? WHERE incident_id = ?", (home.id, spare))
            self._db.execute("DELETE FROM incidents WHERE id = ?", (spare,))
        home.id, home.accepted = home.id or guest.id, home.accepted or guest.accepted
        home.failures += guest.failures
        self._stretches[home] = _merged([*self._stretches[home], *self._stretches[guest]])
        guest.failures, self._stretches[guest] = [], []

    def _stretches_of(self, incident: Incident) -> list[_Stretch]:
        if incident not in self._stretches:
            self._stretches[incident] = _stretches(incident.failures)
        return self._stretches[incident]

    def _in_one_run(self, a: Failure, b: Failure) -> bool:
        """Whether two failures began in one run, or `b` began while the run still saw `a`, which is recent.

        A failure that has stood for days explains no new one, and data does not explain a save or an error.
        """
        if a.run_id == b.run_id:
            return True
        recent = a.day >= b.last_day if b.start else (b.day - a.last_day).days <= (1 if a.start else 0)
        return recent and bool(a.measure and b.measure) and not b.saved and {a.key, b.key} <= self._failing


def _stretches(failures: Iterable[Failure]) -> list[_Stretch]:
    windows = (
        _Stretch(one.model, one.start.timestamp(), one.end.timestamp()) for one in failures if one.start and one.end
    )
    return _merged(windows)


def _merged(windows: Iterable[_Stretch]) -> list[_Stretch]:
    merged: list[_Stretch] = []
    for window in sorted(windows):
        if merged and merged[-1].model == window.model and window.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, window.end))
        else:
            merged.append(window)
    return merged


def _store(db: HistoryConnection, incident: Incident) -> None:
    row = {"id": incident.id, "model": incident.model, "accepted": incident.accepted}
    incident.id = insert(db, "incidents", row, replace=True)
    for failure in incident.failures:
        if not failure.id:
            failure.incident_id = incident.id
            failure.id = insert(db, "failures", failure.row)
