"""Reads the history: each model's last result, each check's past, run logs and profiles."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime
from itertools import islice

from ondatra_tui.advice.replay import Recent, Record, Replay
from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.engine.cache import cache_key
from ondatra_tui.engine.results import evaluate_checks, status_of
from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.history import runs
from ondatra_tui.history.encoding import metric_name
from ondatra_tui.history.incidents import PointVerdicts
from ondatra_tui.history.points import RecordReader, latest_points, points
from ondatra_tui.history.profiles import read_profiles
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Profile, RunEntry, Status
from ondatra_tui.store.state.model_state import CachedMeasurements
from ondatra_tui.workspace.events import null_listener
from ondatra_tui.workspace.workspace import Workspace


def replays(
    workspace: Workspace, checks: Collection[tuple[str, Check]], *, everything: bool = False
) -> dict[tuple[str, Check], Replay]:
    """Replay the history of each valid (model key, check) against its current thresholds."""
    with workspace.history.reading() as db:
        verdicts = PointVerdicts(db, workspace.judged_days(), {key for key, _ in checks})
        return {
            (key, check): Replay(rule, verdicts.applied(key, rule, points(db, key, rule.metric.key, everything)))
            for key, check in checks
            if (rule := check.rule)
        }


def replay_of(workspace: Workspace, model: Model, check: Check, *, everything: bool = False) -> Replay:
    if check.rule is None:
        raise RefusedError(f"{model.place_of(check)}: {check.problem}")
    return replays(workspace, [(model.key, check)], everything=everything)[model.key, check]


def records(workspace: Workspace, rules: Collection[tuple[str, Rule]]) -> dict[tuple[str, Rule], Record]:
    """The record of each (model key, rule). It equals a whole replay's, but reads only what did not pass."""
    with workspace.history.reading() as db:
        reader = RecordReader(db)
        read = {(key, rule): reader.doubtful_points(key, rule) for key, rule in rules}
        fired = {key for (key, _), (doubtful, _) in read.items() if doubtful}
        verdicts = PointVerdicts(db, workspace.judged_days(), fired)
        reader.keep()
    return {
        (key, rule): Record(Replay(rule, verdicts.applied(key, rule, doubtful)), passed)
        for (key, rule), (doubtful, passed) in read.items()
    }


def recent_points(
    workspace: Workspace, rules: Iterable[tuple[str, Rule]], limit: int
) -> dict[tuple[str, Rule], Recent]:
    """The latest points of each (model key, rule), for a sparkline."""
    with workspace.history.reading() as db:
        return {(key, rule): Recent(rule, latest_points(db, key, rule, limit)) for key, rule in rules}


def real_days(workspace: Workspace, key: str) -> set[date]:
    """The days of a model's real incidents, which teach no suggestion: those in incidents.toml, and accepted ones."""
    with workspace.history.reading() as db:
        return PointVerdicts(db, workspace.judged_days(), [key]).real_days(key)


def run_log(workspace: Workspace, key: str, limit: int = 200) -> list[RunEntry]:
    with workspace.history.reading() as db:
        return list(islice(runs.run_log(db, key), limit))


def recent_statuses(workspace: Workspace, keys: Iterable[str], limit: int = 10) -> dict[str, list[tuple[Status, bool]]]:
    """Each model's last statuses, oldest first, with whether a warning fired."""
    with workspace.history.reading() as db:
        return runs.recent_statuses(db, keys, limit)


def profiles(workspace: Workspace, key: str, *, periods: bool, limit: int = 365) -> list[Profile]:
    """Read profiles, oldest first: of whole table versions, or of single periods, which show a change far sooner."""
    with workspace.history.reading() as db:
        return read_profiles(db, key, periods=periods, limit=limit)


def acceptable(result: ModelResult | None) -> list[CheckResult]:
    """Return the failing audits, if accepting them would make the model ok."""
    checks = result.checks if result and result.status is Status.FAILED else ()
    stops = [check for check in checks if check.blocks]
    return stops if all(stop.check.level is Level.AUDIT and stop.verdict is Verdict.FAIL for stop in stops) else []


def last_results(workspace: Workspace, model: str | None = None) -> dict[str, ModelResult]:
    """Read the last recorded results. This is quick as it needs no project, but may include deleted models."""
    with workspace.history.reading() as db:
        return runs.latest_results(db, model)


def current_status(workspace: Workspace, project: Project) -> dict[str, ModelResult]:
    """Return the last result of each model that has run, evaluated against its current file."""
    recorded, now = last_results(workspace), workspace.clock()
    results = {key: reevaluate(now, model, recorded[key]) for key, model in project.models.items() if key in recorded}
    if unrecorded := [model for key, model in project.models.items() if key not in recorded]:
        results |= _stored_results(workspace, project, unrecorded)
    return results


def _stored_results(workspace: Workspace, project: Project, models: Iterable[Model]) -> dict[str, ModelResult]:
    """Rebuild results from the measurements cached with each table, for when the history has none."""
    try:
        with workspace.session(project, null_listener, wait=1, read_only=True) as session:
            contents = session.contents
    except UnavailableError:  # there is no database yet, or another program holds it
        return {}
    results = {}
    for model in models:
        if (model.key in contents.relations or model.source) and (state := contents.state(model.key)):
            checks = evaluate_checks(model, state.cached, workspace.clock(), state.marks, "not measured yet")
            status, message, line = status_of(model, checks)
            result = ModelResult(model.key, model.name, model.path, status, rows=state.version.rows, checks=checks)
            results[model.key] = replace(result, message=message, line=line, quarantined=state.loads.quarantined)
    return results


def reevaluate(now: datetime, model: Model, result: ModelResult) -> ModelResult:
    """Evaluate stored measurements again, against the current clock and the file's current thresholds."""
    # The history redacts credentials, and the text of an imported check may be only a name.
    current = {(redact(check.text), check.key and metric_name(check.key)): check for check in model.checks}
    recorded = (ran for ran in result.checks if ran.measurements)
    measured = [(current.get((ran.check.text, ran.recorded_metric), ran.check), ran) for ran in recorded]
    by_key = {check.key: CachedMeasurements(ran.measurements) for check, ran in measured}
    kept = {cache_key(model, check): by_key[check.key] for check in model.checks if check.key in by_key}
    # A check that judges new rows has other measurements than one of the whole table with the same metric.
    for check, ran in measured:
        as_run = check if check.level is ran.check.level else replace(check, level=ran.check.level)
        kept[cache_key(model, as_run)] = CachedMeasurements(ran.measurements)
    marks = {check.key_with_limits: ran.marks for check, ran in measured if check.rule and ran.marks}
    samples = {check.key: ran.sample for check, ran in measured}
    checks = tuple(
        replace(ran, sample=samples.get(ran.check.key, ())) if ran.verdict in {Verdict.FAIL, Verdict.ACCEPTED} else ran
        for ran in evaluate_checks(model, kept, now, marks, "not measured yet")
    )
    if result.status not in {Status.OK, Status.FAILED} or result.rolled_back:
        return replace(result, checks=checks)
    status, message, line = status_of(model, checks)
    return replace(result, checks=checks, status=status, message=message, line=line)
