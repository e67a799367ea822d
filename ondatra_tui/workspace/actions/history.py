"""Reads check histories, run logs and profiles, and marks incidents."""

from collections.abc import Iterable
from datetime import date

from ondatra_tui.advice.record import Record
from ondatra_tui.advice.replay import Recent, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.errors import RefusedError
from ondatra_tui.history import incidents, runs
from ondatra_tui.history.points import doubtful_points, latest_points, points
from ondatra_tui.history.profiles import read_profiles
from ondatra_tui.project.model import Model
from ondatra_tui.results import Profile, RunEntry, Status
from ondatra_tui.workspace.workspace import Workspace


def replays(
    workspace: Workspace, checks: Iterable[tuple[str, Check]], *, everything: bool = False
) -> dict[tuple[str, Check], Replay]:
    """Replay the history of each valid (model key, check) against its current thresholds."""
    with workspace.history.reading() as db:
        return {
            (key, check): Replay(check.rule, points(db, key, check.rule.metric.key, everything=everything))
            for key, check in checks
            if check.rule
        }


def records(workspace: Workspace, rules: Iterable[tuple[str, Rule]]) -> dict[tuple[str, Rule], Record]:
    """The record of each (model key, rule). It equals a whole replay's, but reads only what may have fired."""
    with workspace.history.reading() as db:
        return {(key, rule): Replay(rule, *doubtful_points(db, key, rule)).record for key, rule in rules}


def recent_points(
    workspace: Workspace, rules: Iterable[tuple[str, Rule]], limit: int
) -> dict[tuple[str, Rule], Recent]:
    """The latest points of each (model key, rule), for a sparkline."""
    with workspace.history.reading() as db:
        return {(key, rule): Recent(rule, latest_points(db, key, rule, limit)) for key, rule in rules}


def replay_of(workspace: Workspace, model: Model, check: Check, *, everything: bool = False) -> Replay:
    if check.rule is None:
        raise RefusedError(f"{model.place_of(check)}: {check.problem}")
    return replays(workspace, [(model.key, check)], everything=everything)[model.key, check]


def run_log(workspace: Workspace, key: str, limit: int = 200) -> list[RunEntry]:
    with workspace.history.reading() as db:
        return runs.run_log(db, key, limit)


def recent_statuses(workspace: Workspace, keys: Iterable[str], limit: int = 10) -> dict[str, list[tuple[Status, bool]]]:
    """Each model's last statuses, oldest first, with whether a warning fired."""
    with workspace.history.reading() as db:
        return runs.recent_statuses(db, keys, limit)


def profiles(workspace: Workspace, key: str, *, periods: bool, limit: int = 365) -> list[Profile]:
    """Read profiles, oldest first: of whole table versions, or of single periods, which show a change far sooner."""
    with workspace.history.reading() as db:
        return read_profiles(db, key, periods=periods, limit=limit)


def mark_incident(workspace: Workspace, model: Model, day: date, *, marked: bool = True) -> int:
    """Mark or clear that day's observations as incidents, and return their number."""
    with workspace.history.writing() as db:
        count = incidents.mark_incident(db, model.key, day, marked=marked)
    if not count:
        raise RefusedError(f"{model.name} has no observation on {day}; `ondatra-tui history {model.name}` lists them")
    return count
