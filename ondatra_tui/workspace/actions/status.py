"""Each model's last result, evaluated again with its current thresholds and the current time."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from ondatra_tui.checks.check import Level
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.engine.verdicts import cache_key, evaluate_checks, status_of
from ondatra_tui.errors import UnavailableError
from ondatra_tui.history import runs
from ondatra_tui.history.encoding import metric_name
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.store.state.model_state import CachedMeasurements
from ondatra_tui.workspace.events import null_listener
from ondatra_tui.workspace.workspace import Workspace


def acceptable(result: ModelResult | None) -> list[CheckResult]:
    """Return the failing audits, if accepting them would make the model ok."""
    checks = result.checks if result and result.status is Status.FAILED else ()
    stops = [check for check in checks if check.check.blocking and check.verdict in {Verdict.FAIL, Verdict.ERROR}]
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
