"""Caches each model's history, loading it off the UI thread when a pane first asks for it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ondatra_tui.advice.replay import Readiness, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.errors import Cancelled, UserError
from ondatra_tui.results import Profile, Progress, RunEntry, Status, Table
from ondatra_tui.ui.charts import Series
from ondatra_tui.ui.charts.evidence import series_of
from ondatra_tui.ui.state.board import Board
from ondatra_tui.ui.state.shelf import Shelf
from ondatra_tui.workspace import evidence, looking
from ondatra_tui.workspace.events import Event
from ondatra_tui.workspace.workspace import Workspace

RECENT_RUNS = 10
_PROFILED_PERIODS = 120
_SPARK_POINTS = 40
_BLINK_SECONDS = 0.012
_ALL = "*"

Statuses = dict[str, list[tuple[Status, bool]]]


class Past:
    """A check's history, with its chart data computed once."""

    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self.readiness, self.summary = replay.readiness, replay.summary

    @cached_property
    def series(self) -> Series:
        return series_of(self.replay)


class Brief(NamedTuple):
    """A summary of a warning's history, small enough to keep for a whole project."""

    readiness: Readiness
    fired: int
    observations: int
    recent: Replay


class Profiles(NamedTuple):
    """A model's profiles, of whole versions and of single periods."""

    versions: list[Profile]
    periods: list[Profile]


class Library:
    """The caches of histories, profiles, run logs and previews that the panes read."""

    def __init__(self, workspace: Workspace, board: Board, arrived: Callable[[], None]) -> None:
        self._workspace, self._board = workspace, board
        self._previewed: str | None = None
        self.pasts = Shelf(self._read_pasts, arrived, patience=_BLINK_SECONDS)
        self.briefs = Shelf(self._read_briefs, arrived, room=None)
        self.logs: Shelf[list[RunEntry]] = Shelf(
            lambda key: evidence.run_log(workspace, key), arrived, patience=_BLINK_SECONDS
        )
        self.profiles = Shelf(self._read_profiles, arrived, room=8, patience=_BLINK_SECONDS)
        self._previews = Shelf(self._read_preview, arrived, room=8)
        self._statuses = Shelf(lambda _: evidence.recent_statuses(workspace, board.keys, RECENT_RUNS), arrived)
        self.shelves: tuple[Shelf[Any], ...] = (
            self.pasts, self.briefs, self.logs, self.profiles, self._previews, self._statuses
        )  # fmt: skip

    def past(self, key: str, check: Check) -> Past | UserError | None:
        """Return a check's history, or None while it loads or if the check is invalid."""
        pasts = self.pasts.get(key)
        if check.rule is None or not isinstance(pasts, dict):
            return pasts if isinstance(pasts, UserError) else None
        if check.rule not in pasts:  # a new threshold, on the same history
            same = (past.replay.points for rule, past in pasts.items() if rule.measure.key == check.key)
            pasts[check.rule] = Past(Replay(check.rule, next(same, ())))
        return pasts[check.rule]

    def brief(self, key: str, check: Check) -> Brief | None:
        """Return a warning's summary. After a threshold changes, the old summary is used until it is reloaded."""
        briefs = self.briefs.get(key)
        if check.rule is None or not isinstance(briefs, dict):
            return None
        return briefs.get(check.rule) or next((b for rule, b in briefs.items() if rule.measure.key == check.key), None)

    def statuses(self) -> Statuses:
        statuses = self._statuses.get(_ALL)
        return statuses if isinstance(statuses, dict) else {}

    def preview(self, key: str) -> Table | UserError | None:
        self._previewed = key
        return self._previews.get(key)

    def expire(self, keys: Iterable[str] | None = None) -> None:
        for shelf in self.shelves:
            shelf.expire(None if shelf is self._statuses else keys)

    def close(self) -> None:
        self._previewed = None
        for shelf in self.shelves:
            shelf.close()

    def _replays(self, key: str, checks: Iterable[Check]) -> Iterable[Replay]:
        return evidence.replays(self._workspace, [(key, check) for check in checks]).values()

    def _read_pasts(self, key: str) -> dict[Rule, Past]:
        checks = (result.check for result in self._board.entry(key).results)
        return {replay.rule: Past(replay) for replay in self._replays(key, checks)}

    def _read_briefs(self, key: str) -> dict[Rule, Brief]:
        warnings = (result.check for result in self._board.entry(key).results if not result.check.gates)
        return {
            replay.rule: Brief(
                replay.readiness,
                len(replay.fired),
                len(replay.observations),
                Replay(replay.rule, replay.points[-_SPARK_POINTS:]),
            )
            for replay in self._replays(key, warnings)
        }

    def _read_profiles(self, key: str) -> Profiles:
        versions, periods = (
            evidence.profiles(self._workspace, key, periods=by_period, limit=_PROFILED_PERIODS)
            for by_period in (False, True)
        )
        return Profiles(versions, periods)

    def _read_preview(self, key: str) -> Table:
        def give_way(event: Event) -> None:
            """Cancel a slow preview, so that it does not hold the database against a save or the next preview."""
            if self._previewed != key or (isinstance(event, Progress) and self._board.waiting):
                raise Cancelled

        project = self._board.project
        if project is None or key not in project.models or self._previewed != key:
            raise Cancelled
        return looking.preview(self._workspace, project, project.models[key], give_way)
