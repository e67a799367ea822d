"""Lists incidents, gives verdicts on them, and gathers a period's report. None of it opens the database."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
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
from ondatra_tui.results import RunEntry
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


class Report:
    """The facts of the `days` up to `now`. A time without a zone is in the project's."""

    def __init__(self, workspace: Workspace, project: Project, days: int, now: datetime) -> None:
        self.project = project.root.name
        with workspace.history.reading() as db:
            zone = runs.latest_zone(db)
            self.end = now.astimezone(zone) if now.tzinfo else now.replace(tzinfo=zone)
            self.start = self.end - timedelta(min(days, self.end.toordinal() - 2))
            self._results = runs.latest_results(db)
            logs = {key: runs.log_between(db, key, self.start, self.end) for key in project.models}
        self._runs = {entry.run for _, entries in logs.values() for entry in entries}
        self.incidents = sorted(filter(self._tells_of, incidents(workspace)), key=lambda one: not one.is_open)
        counts = count_by_model(self.incidents)
        self.models = [ModelRecord(model.name, *logs[key], counts[key]) for key, model in project.models.items()]
        self.trends = self._trends(workspace)
        self.ready = _ready(workspace, project)

    def _tells_of(self, incident: Incident) -> bool:
        """Whether it is about the period, was found in it, or is older and still open."""
        found_then = any(failure.run_id in self._runs for failure in incident.root_failures)
        is_current = incident.last >= self.start.date() or found_then or incident.is_open
        return is_current and incident.first <= self.end.date()

    def _trends(self, workspace: Workspace) -> dict[int | None, Replay]:
        """The trend of each check that fired, by the id of its failure in the first of the incidents."""
        fired: dict[tuple[str, Check], Failure] = {}
        for failure in (failure for incident in self.incidents for failure in incident.latest_failures):
            result = self._results.get(failure.model)
            if result and len(fired) < MAX_TRENDS and (ran := result_for(failure, result.checks)):
                fired.setdefault((failure.model, ran.check), failure)
        trends = {}
        for key, replay in replays(workspace, fired).items():
            points = [point for point in replay.points if point.is_observation and point.at <= self.end]
            since = min(self.start, fired[key].at)
            shown = max(_LEAST_POINTS, sum(point.at >= since for point in points))
            trends[fired[key].id] = replace(replay, points=points[-shown:])
        return trends


def _ready(workspace: Workspace, project: Project) -> list[tuple[str, Check, Record]]:
    checks = ((model, check) for model in project.models.values() for check in model.checks)
    warnings = [(model, check, check.rule) for model, check in checks if check.rule and not check.blocking]
    found = records(workspace, [(model.key, rule) for model, _, rule in warnings])
    listed = ((model.name, check, found[model.key, rule]) for model, check, rule in warnings)
    return [(name, check, record) for name, check, record in listed if record.readiness is Readiness.READY]
