"""Reading the history: where things stand, and how they came to."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from datetime import date, datetime

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.reading import Verdict
from ondatra_tui.engine.verdicts import identity, judged, slot, status_of
from ondatra_tui.errors import Refused, Unusable
from ondatra_tui.history import incidents, runs
from ondatra_tui.history.points import points
from ondatra_tui.history.profiles import read_profiles
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import Outcome, Profile, RunEntry, Status
from ondatra_tui.text import masked
from ondatra_tui.warehouse.state import Kept
from ondatra_tui.workspace.events import unheard
from ondatra_tui.workspace.workspace import Workspace


def last_outcomes(workspace: Workspace, model: str | None = None) -> dict[str, Outcome]:
    """As recorded. It needs no project, so it is there at once, but may hold models whose files are gone."""
    with workspace.history.reading() as db:
        return runs.latest_outcomes(db, model)


def standing(workspace: Workspace, project: Project) -> dict[str, Outcome]:
    """The last outcome of each model that has run, judged by its file as it is now."""
    recorded, now = last_outcomes(workspace), workspace.clock()
    outcomes = {key: as_of(now, model, recorded[key]) for key, model in project.models.items() if key in recorded}
    if unrecorded := [model for key, model in project.models.items() if key not in recorded]:
        outcomes |= _stored_outcomes(workspace, project, unrecorded)
    return outcomes


def _stored_outcomes(workspace: Workspace, project: Project, models: Iterable[Model]) -> dict[str, Outcome]:
    """Outcomes from the readings that the database keeps with each table, for when the history has none."""
    cached = workspace.database.recall(project.config)
    try:
        with nullcontext(cached) if cached else workspace.session(project, unheard, 1, read_only=True) as session:
            states = [(model, session.state(model.key)) for model in models if session.relation(model.key)]
    except Unusable:  # there is no database yet, or another program holds it
        return {}
    outcomes = {}
    for model, state in states:
        if state:
            checks = judged(model, state.kept, workspace.clock(), set(state.accepted), "not measured yet")
            status, message, line = status_of(model, checks)
            outcome = Outcome(model.key, model.name, model.path, status, rows=state.version.rows, checks=checks)
            outcomes[model.key] = replace(outcome, message=message, line=line)
    return outcomes


def as_of(now: datetime, model: Model, outcome: Outcome) -> Outcome:
    """The same readings against today's clock, and the thresholds that the file has today."""
    # The history holds a check's text with its credentials masked.
    current = {masked(check.text): check for check in model.checks}
    measured = [(current.get(each.check.text, each.check), each) for each in outcome.checks if each.readings]
    kept = {check.key or "": Kept(each.readings) for check, each in measured}
    kept |= {slot(model, check): kept[check.key] for check in model.checks if check.key in kept}
    accepted = {identity(check) for check, each in measured if each.verdict is Verdict.ACCEPTED}
    samples = {check.key: each.sample for check, each in measured}
    checks = tuple(
        replace(each, sample=samples.get(each.check.key, ()))
        if each.verdict in {Verdict.FAIL, Verdict.ACCEPTED}
        else each
        for each in judged(model, kept, now, accepted, "not measured yet")
    )
    if outcome.status not in {Status.OK, Status.FAILED} or outcome.rolled_back:
        return replace(outcome, checks=checks)
    status, message, line = status_of(model, checks)
    return replace(outcome, checks=checks, status=status, message=message, line=line)


def replays(
    workspace: Workspace, checks: Iterable[tuple[str, Check]], *, everything: bool = False
) -> dict[tuple[str, Check], Replay]:
    """The history of each (model key, check) that is readable, against its present thresholds."""
    with workspace.history.reading() as db:
        return {
            (key, check): Replay(check.rule, points(db, key, check.rule.measure.key, everything=everything))
            for key, check in checks
            if check.rule
        }


def replay_of(workspace: Workspace, model: Model, check: Check, *, everything: bool = False) -> Replay:
    if check.rule is None:
        raise Refused(f"{model.place(check.line)}: {check.problem}")
    return replays(workspace, [(model.key, check)], everything=everything)[model.key, check]


def run_log(workspace: Workspace, key: str, limit: int = 200) -> list[RunEntry]:
    """Newest first."""
    with workspace.history.reading() as db:
        return runs.run_log(db, key, limit)


def recent_statuses(workspace: Workspace, keys: Iterable[str], limit: int = 10) -> dict[str, list[tuple[Status, bool]]]:
    """Each model's last statuses, oldest first, with whether a warning fired."""
    with workspace.history.reading() as db:
        return runs.recent_statuses(db, keys, limit)


def profiles(workspace: Workspace, key: str, *, periods: bool, limit: int = 365) -> list[Profile]:
    """Oldest first. Either of whole versions of the table, or of single periods, where a change shows far sooner."""
    with workspace.history.reading() as db:
        return read_profiles(db, key, periods=periods, limit=limit)


def mark_incident(workspace: Workspace, model: Model, day: date, *, marked: bool = True) -> int:
    """Marks or clears that day's observations, and gives their number."""
    with workspace.history.writing() as db:
        count = incidents.mark_incident(db, model.key, day, marked=marked)
    if not count:
        raise Refused(f"{model.name} has no observation on {day}; `ondatra-tui history {model.name}` lists them")
    return count
