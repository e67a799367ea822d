"""Lists incidents, gives verdicts on them, and gathers a period's report. None of it opens the database."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from ondatra_tui.advice.replay import Readiness, Record, Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.history import runs
from ondatra_tui.history.failures import result_for
from ondatra_tui.history.incidents import Failure, Incident, read_incidents, set_accepted
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.verdicts import VERDICTS_FILE, IncidentVerdict, JudgedDays, why_not_days, with_verdict
from ondatra_tui.results import ModelResult, RunEntry
from ondatra_tui.text import day_range
from ondatra_tui.workspace.actions.history import records, replays
from ondatra_tui.workspace.workspace import Workspace

MAX_TRENDS = 60
_LEAST_POINTS = 45  # so that a short period is seen against what is usual


class Judgement(NamedTuple):
    """What a verdict, or its clearing, came to."""

    incidents: list[Incident]  # those of the model on these days, as they now stand
    undo: Callable[[], None]


def incidents(workspace: Workspace, keys: Iterable[str] | None = None) -> list[Incident]:
    """All incidents, or those that one of these models saw, newest first."""
    with workspace.history.reading() as db:
        found = read_incidents(db, workspace.judged_days(), keys)
    return sorted(found, key=lambda incident: (incident.last, incident.id), reverse=True)


def count_by_model(found: Iterable[Incident]) -> Counter[str]:
    return Counter(key for incident in found for key in {failure.model for failure in incident.failures})


def judge(
    workspace: Workspace,
    model: Model,
    first: date,
    last: date,
    verdict: IncidentVerdict | None,
    note: str | None = None,
) -> Judgement:
    """Write a verdict on a model's days to incidents.toml. With None, clear those days, accepted ones included."""
    from ondatra_tui.project.edit import rewrite_file  # `status` need not wait for its imports

    if why_not := why_not_days(first, last):
        raise UnavailableError(why_not)
    project = workspace.project()
    days = JudgedDays(model.key, first, last, note=note)
    edit = rewrite_file(project.root, VERDICTS_FILE, lambda text: with_verdict(text, project.models, days, verdict))
    accepted = [] if verdict else [one for one in _on_days(workspace, model, first, last) if one.accepted]
    if not (verdict or accepted or edit):
        entry = workspace.judged_days()[model.key].get(first)
        elsewhere = f"; the one that covers it is on {project.models[entry.model].name}" if entry else ""
        raise RefusedError(f"{model.name} has no verdict on {day_range(first, last)}{elsewhere}")

    def apply(*, undoing: bool = False) -> None:
        if edit:
            (edit.inverse() if undoing else edit).apply()
        if accepted:
            with workspace.history.writing() as db:
                set_accepted(db, accepted, accepted=undoing)

    apply()
    return Judgement(_on_days(workspace, model, first, last), lambda: apply(undoing=True))


def _on_days(workspace: Workspace, model: Model, first: date, last: date) -> list[Incident]:
    return [
        incident
        for incident in incidents(workspace, [model.key])
        if any(first <= day <= last for one in incident.failures if one.model == model.key for day in one.days)
    ]


class ModelRecord(NamedTuple):
    """A model's results in the period, oldest first, with the last one before it."""

    name: str
    before: RunEntry | None
    entries: list[RunEntry]
    incidents: int


@dataclass(frozen=True)
class Report:
    """The facts of a period."""

    project: str
    start: datetime
    end: datetime
    incidents: list[Incident]
    """Those of the period and any that are still open, with the open ones first."""
    trends: dict[int | None, Replay]
    """The trend of each check that fired, by the id of its failure in the first of those incidents."""
    models: list[ModelRecord]
    ready: list[tuple[str, Check, Record]]


def report(workspace: Workspace, project: Project, days: int, now: datetime) -> Report:
    with workspace.history.reading() as db:
        zone = runs.latest_zone(db)
        end = now.astimezone(zone) if now.tzinfo else now.replace(tzinfo=zone)
        start = end - timedelta(min(days, end.toordinal() - 2))
        results, logs = runs.latest_results(db), {key: runs.log_between(db, key, start, end) for key in project.models}
    period_runs = {entry.run for _, entries in logs.values() for entry in entries}
    told = [one for one in incidents(workspace) if _is_told(one, start.date(), end.date(), period_runs)]
    told.sort(key=lambda incident: not incident.is_open)
    counts = count_by_model(told)
    models = [ModelRecord(model.name, *logs[key], counts[key]) for key, model in project.models.items()]
    trends = _trends(workspace, told, results, (start, end))
    return Report(project.root.name, start, end, told, trends, models, _ready(workspace, project))


def _is_told(incident: Incident, first: date, last: date, period_runs: set[int]) -> bool:
    found_then = any(failure.run_id in period_runs for failure in incident.root_failures)
    return incident.first <= last and (incident.last >= first or found_then or incident.is_open)


def _trends(
    workspace: Workspace, told: list[Incident], results: dict[str, ModelResult], period: tuple[datetime, datetime]
) -> dict[int | None, Replay]:
    fired: dict[tuple[str, Check], Failure] = {}
    for failure in (failure for incident in told for failure in incident.latest_failures):
        if len(fired) == MAX_TRENDS:
            break
        if failure.model in results and (ran := result_for(failure, results[failure.model].checks)):
            fired.setdefault((failure.model, ran.check), failure)
    trends = {}
    for key, replay in replays(workspace, fired).items():
        points = [point for point in replay.points if point.is_observation and point.at <= period[1]]
        since = min(period[0], fired[key].at)
        shown = max(_LEAST_POINTS, sum(point.at >= since for point in points))
        trends[fired[key].id] = replace(replay, points=points[-shown:])
    return trends


def _ready(workspace: Workspace, project: Project) -> list[tuple[str, Check, Record]]:
    models = project.models.values()
    warnings = [
        (model, check, check.rule) for model in models for check in model.checks if check.rule and not check.blocking
    ]
    found = records(workspace, [(model.key, rule) for model, _, rule in warnings])
    listed = ((model.name, check, found[model.key, rule]) for model, check, rule in warnings)
    return [(name, check, record) for name, check, record in listed if record.readiness is Readiness.READY]
