"""Reads models' current status and past results from the history."""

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
    """Read the last recorded results. This is quick as it needs no project, but may include deleted models."""
    with workspace.history.reading() as db:
        return runs.latest_outcomes(db, model)


def standing(workspace: Workspace, project: Project) -> dict[str, Outcome]:
    """Return the last result of each model that has run, evaluated against its current file."""
    recorded, now = last_outcomes(workspace), workspace.clock()
    outcomes = {key: as_of(now, model, recorded[key]) for key, model in project.models.items() if key in recorded}
    if unrecorded := [model for key, model in project.models.items() if key not in recorded]:
        outcomes |= _stored_outcomes(workspace, project, unrecorded)
    return outcomes


def _stored_outcomes(workspace: Workspace, project: Project, models: Iterable[Model]) -> dict[str, Outcome]:
    """Rebuild results from the measurements cached with each table, for when the history has none."""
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
    """Evaluate stored measurements again, against the current clock and the file's current thresholds."""
    # The history stores a check's text with its credentials redacted.
    current = {masked(check.text): check for check in model.checks}
    measured = [(current.get(ran.check.text, ran.check), ran) for ran in outcome.checks if ran.readings]
    kept = {check.key or "": Kept(ran.readings) for check, ran in measured}
    kept |= {slot(model, check): kept[check.key] for check in model.checks if check.key in kept}
    accepted = {identity(check) for check, ran in measured if ran.verdict is Verdict.ACCEPTED}
    samples = {check.key: ran.sample for check, ran in measured}
    checks = tuple(
        replace(ran, sample=samples.get(ran.check.key, ())) if ran.verdict in {Verdict.FAIL, Verdict.ACCEPTED} else ran
        for ran in judged(model, kept, now, accepted, "not measured yet")
    )
    if outcome.status not in {Status.OK, Status.FAILED} or outcome.rolled_back:
        return replace(outcome, checks=checks)
    status, message, line = status_of(model, checks)
    return replace(outcome, checks=checks, status=status, message=message, line=line)


def replays(
    workspace: Workspace, checks: Iterable[tuple[str, Check]], *, everything: bool = False
) -> dict[tuple[str, Check], Replay]:
    """Replay the history of each valid (model key, check) against its current thresholds."""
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
        raise Refused(f"{model.name} has no observation on {day}; `ondatra-tui history {model.name}` lists them")
    return count
