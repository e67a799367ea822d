"""Reads check histories, run logs and profiles."""

from collections.abc import Collection, Iterable
from datetime import date

from ondatra_tui.advice.record import Record
from ondatra_tui.advice.replay import Recent, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.errors import RefusedError
from ondatra_tui.history import runs
from ondatra_tui.history.database import HistoryConnection
from ondatra_tui.history.incidents import PointVerdicts
from ondatra_tui.history.points import RecordReader, points
from ondatra_tui.history.profiles import read_profiles
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import Profile, RunEntry, Status
from ondatra_tui.workspace.workspace import Workspace


def replays(
    workspace: Workspace, project: Project | None, checks: Collection[tuple[str, Check]], *, everything: bool = False
) -> dict[tuple[str, Check], Replay]:
    """Replay the history of each valid (model key, check) against its current thresholds."""
    with workspace.history.reading() as db:
        verdicts = _verdicts(db, project, {key for key, _ in checks})
        return {
            (key, check): Replay(rule, verdicts.applied(key, rule, points(db, key, rule.metric.key, everything)))
            for key, check in checks
            if (rule := check.rule)
        }


def replay_of(workspace: Workspace, model: Model, check: Check, *, everything: bool = False) -> Replay:
    if check.rule is None:
        raise RefusedError(f"{model.place_of(check)}: {check.problem}")
    return replays(workspace, workspace.project(), [(model.key, check)], everything=everything)[model.key, check]


def records(
    workspace: Workspace, project: Project | None, rules: Collection[tuple[str, Rule]]
) -> dict[tuple[str, Rule], Record]:
    """The record of each (model key, rule). It equals a whole replay's, but reads only what did not pass."""
    with workspace.history.reading() as db:
        reader = RecordReader(db)
        read = {(key, rule): reader.doubtful_points(key, rule) for key, rule in rules}
        verdicts = _verdicts(db, project, {key for (key, _), (doubtful, _) in read.items() if doubtful})
        reader.keep()
    return {
        (key, rule): Replay(rule, verdicts.applied(key, rule, doubtful), passed).record
        for (key, rule), (doubtful, passed) in read.items()
    }


def recent_points(
    workspace: Workspace, rules: Iterable[tuple[str, Rule]], limit: int
) -> dict[tuple[str, Rule], Recent]:
    """The latest points of each (model key, rule), for a sparkline."""
    with workspace.history.reading() as db:
        return {(key, rule): Recent(rule, RecordReader(db).latest_points(key, rule, limit)) for key, rule in rules}


def real_days(workspace: Workspace, project: Project, key: str) -> set[date]:
    """The days of a model's real incidents, which teach no suggestion: those in incidents.toml, and accepted ones."""
    with workspace.history.reading() as db:
        return _verdicts(db, project, [key]).real_days(key)


def _verdicts(db: HistoryConnection, project: Project | None, keys: Iterable[str]) -> PointVerdicts:
    return PointVerdicts(db, project.judged_days if project else {}, keys)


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
