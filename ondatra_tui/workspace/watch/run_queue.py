"""The watcher's queue of models to run and of user requests."""

import math
import time
from collections.abc import Collection, Iterable, Set
from datetime import datetime
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.windows.marks import TOLERANCE
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Remedy, Status

QUIET_SECONDS = 1.0


class RunRequest(NamedTuple):
    """A user's request to run one model."""

    key: str
    force: bool = False
    remedy: Remedy | None = None
    accepted: Set[Check] = frozenset()
    seen: ModelResult | None = None  # the result that the user has confirmed it for

    def holds_for(self, result: ModelResult | None) -> bool:
        return self.seen is None or (result is not None and _facts(result) == _facts(self.seen))


def _facts(result: ModelResult) -> list[object]:
    """What a user who confirms a write is told of it."""
    return [result.rows, result.message, *(ran.message for ran in result.checks if ran.stops_write)]


class RunQueue:
    """Tracks which models are due to run, when, and with which options."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}  # when each model is next due
        self._postponed: set[str] = set()  # the models that wait for a data file to stop changing
        self._volatile: set[str] = set()  # the models to rerun if their inputs cannot be tracked
        self._requests: list[RunRequest] = []
        self._refreshed_at: dict[str, str] = {}  # the source data hash at which each full refresh was confirmed
        self._fingerprints: dict[str, str] = {}

    def add(self, keys: Iterable[str]) -> None:
        self._due |= dict.fromkeys(keys, 0.0)

    def postpone(self, keys: Collection[str], until: float) -> None:
        self._postponed.update(keys)
        self._due |= dict.fromkeys(keys, until)

    def is_postponed(self, key: str) -> bool:
        return key in self._postponed

    def refresh_volatile(self, keys: Collection[str]) -> None:
        """Queue these models, and force a rerun of those whose inputs cannot be tracked."""
        self._volatile.update(keys)
        self.add(keys)

    def submit(self, request: RunRequest) -> None:
        self._requests.append(request)
        if request.force:
            self._volatile.add(request.key)
        self.add([request.key])

    def drop_requests(self, keys: Set[str]) -> None:
        self._requests = [request for request in self._requests if request.key not in keys]

    def due(self, project: Project) -> set[str]:
        """The models to run now. One that waits for two data files runs when both have stopped changing."""
        now = time.time()
        self._due = {key: moment for key, moment in self._due.items() if key in project.models}
        keys = {key for key, moment in self._due.items() if moment <= now}
        return project.affected_by(keys) - (self._postponed - keys) if keys else set()

    def seconds_to_next(self) -> float:
        return max(0.0, min(self._due.values(), default=math.inf) - time.time())

    def options(self) -> RunOptions:
        return RunOptions(
            force={request.key for request in self._requests if request.force},
            full_refresh=self._confirmed(Remedy.FULL_REFRESH),
            forward_only=self._confirmed(Remedy.FORWARD_ONLY),
            discard=self._confirmed(Remedy.DISCARD),
            accept={request.key: request.accepted for request in self._requests if request.accepted},
            volatile=frozenset(self._volatile),
            protect_rows=True,
            quiet_seconds=QUIET_SECONDS,
            refreshed_at=dict(self._refreshed_at),
        )

    def _confirmed(self, remedy: Remedy) -> set[str]:
        return {request.key for request in self._requests if request.remedy is remedy}

    def settled(self, results: Collection[ModelResult], now: datetime) -> None:
        """Update the queue from a run's results. `now` is the checks' clock."""
        refreshed = self._confirmed(Remedy.FULL_REFRESH)
        # A rerun that did not commit stays pending. Otherwise the next run would find the old table and call it ok.
        owed = {ran.model_key for ran in results if ran.status is not Status.OK} & self._volatile
        self.drop({ran.model_key for ran in results})
        self._volatile |= owed
        for result in results:
            self._follow_refresh(result, confirmed=result.model_key in refreshed)
            if seconds := _valid_for(result, now):
                self._due[result.model_key] = time.time() + seconds

    def _follow_refresh(self, result: ModelResult, *, confirmed: bool) -> None:
        """Drop a confirmed full refresh once more rows are loaded, by us or another process: it did not cover them."""
        if result.version is None:
            return
        key, changes = result.model_key, result.changes
        before = self._fingerprints.get(key)
        if not result.rolled_back:
            self._fingerprints[key] = result.version.fingerprint
        if confirmed:
            self._refreshed_at[key] = result.version.source_hash
        elif self._fingerprints.get(key) != before and (changes is None or changes.added is not None):
            self._refreshed_at.pop(key, None)

    def drop(self, keys: Set[str]) -> None:
        self._due = {key: moment for key, moment in self._due.items() if key not in keys}
        self.drop_requests(keys)
        self._postponed -= keys
        self._volatile -= keys


def _valid_for(result: ModelResult, now: datetime) -> float | None:
    """Return the seconds until the clock alone can change a verdict: a window closes, or the data gets too old."""
    moments = [result.valid_until.timestamp()] if result.valid_until else []
    for ran in result.checks:
        arrivals = [one.newest_at for one in ran.measurements if one.newest_at is not None]
        if ran.check.rule and arrivals and ran.verdict is Verdict.PASS:
            moments.append(min(arrivals) + float(ran.check.rule.thresholds[0].limit))
        elif arrivals and ran.verdict is Verdict.ACCEPTED:
            moments += [min(arrivals) + (1 + TOLERANCE) * float(mark.value or 0) for mark in ran.marks]
    return max(0.0, min(moments) - now.timestamp()) + 0.05 if moments else None
