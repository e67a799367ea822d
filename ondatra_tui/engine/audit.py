"""Evaluates a model's checks, on a write before it commits or on the table as it is stored."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.inputs import SETTINGS, Inputs
from ondatra_tui.engine.materialize import Held, Write
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import StoredTable, next_state
from ondatra_tui.engine.profiling import profiles_of
from ondatra_tui.engine.results import changes, model_result, unchecked_result
from ondatra_tui.engine.verdicts import cache_key, judges_new_rows, status_of
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import ModelResult, Status, TableVersion
from ondatra_tui.warehouse.db.session import Transaction
from ondatra_tui.warehouse.measure.survey import PreviousTable, Survey, is_change
from ondatra_tui.warehouse.state import fingerprint
from ondatra_tui.warehouse.state.model_state import CachedMeasurements, ModelState

_KEPT_WINDOWS = 400


def audit_and_commit(
    checker: CheckRunner, transaction: Transaction, write: Write, stored: StoredTable, inputs: Inputs
) -> ModelResult:
    context, model = checker.context, checker.model
    survey = checker.survey(model.relation, PreviousTable(write.baselines, stored.newest, write.touched), write.rows)
    cached = _run_checks(checker, survey, write)
    version = _version(survey, write)
    accepted_before: tuple[str, ...] = ()
    if stored.state and stored.state.version.fingerprint == version.fingerprint:
        cached |= checker.carried_over(stored.state.cached, cached)
        accepted_before = stored.state.accepted
    checks, accepted = checker.verdicts(cached, accepted_before, write.loads.lacking)
    status, message, line = status_of(model, checks)
    state = next_state(context, model, stored, inputs, version)
    outcome = partial(
        model_result,
        context,
        model,
        status,
        message=message,
        line=line,
        notes=write.notes,
        version=state.version,
        changes=changes(stored, version, write.delta),
    )
    if status is not Status.OK:  # the rows are about to go, so no warning can wait any longer
        cached |= checker.measure(survey, checker.stop_waiting())
        checks, _ = checker.verdicts(cached, accepted, write.loads.lacking)
        if _is_stored_view(context, model, stored):
            return replace(outcome(checks=checks, changes=None), rows=version.rows)
        return outcome(checks=checks, rolled_back=True, profiles=profiles_of(survey.gauge, version, checks))
    transaction.commit(
        replace(
            state,
            cached={key: _trimmed(entry) for key, entry in cached.items()},
            accepted=accepted,
            baselines=survey.levels if model.kind is Kind.VIEW else {},
            loads=write.loads,
        )
    )
    return outcome(checks=checks, written=not context.options.dry_run, incident=accepted != accepted_before)


def _is_stored_view(context: RunContext, model: Model, stored: StoredTable) -> bool:
    """Whether readers already see the rows that were judged, because the same view is stored over the same data."""
    if model.kind is not Kind.VIEW or context.options.dry_run or not (stored.state and stored.fingerprint):
        return False
    return stored.state.logic_hash == model.logic_hash


def audit_held_rebuild(checker: CheckRunner, held: Held, stored: StoredTable) -> ModelResult:
    """A held model's checks are shown for the rebuild that did not happen."""
    context, model, trial = checker.context, checker.model, held.trial
    message = f"{model.path}: {held}"
    checker.stop_waiting()
    if trial is None:
        return unchecked_result(context, model, Status.HELD, message, remedies=held.remedies)
    survey = checker.survey(
        trial.relation, PreviousTable(checker.baselines(stored), stored.newest), trial.rows, trial.columns
    )
    checks, _ = checker.verdicts(checker.measure(survey, model.checks), ())
    would_change = changes(stored, TableVersion("", trial.rows, tuple(trial.columns.items()), "", ""))
    return model_result(
        context, model, Status.HELD, message=message, checks=checks, remedies=held.remedies, changes=would_change
    )


def _run_checks(checker: CheckRunner, survey: Survey, write: Write) -> dict[str, CachedMeasurements]:
    """A load's row constraints judge the rows that it adds, and every other check the whole table."""
    due = checker.ready_checks()
    of_delta = [check for check in due if write.delta and judges_new_rows(checker.model, check)]
    of_table = [check for check in due if check not in of_delta]
    cached = checker.measure(survey, of_table, overview=True, content=not write.fingerprint)
    if of_delta and (added := write.delivered):
        cached |= checker.measure(checker.survey(added, PreviousTable(touched=lambda: added)), of_delta)
    return cached


def _version(survey: Survey, write: Write) -> TableVersion:
    content = write.fingerprint or survey.content()
    columns = tuple(survey.gauge.columns.items())
    return TableVersion(
        content, fingerprint.rows_in(content), columns, source_hash="", upstream_hash="", newest=survey.overview()
    )


def _trimmed(cached: CachedMeasurements) -> CachedMeasurements:
    """Of a long catch-up, the latest windows and any earlier one that showed its offenders."""
    early, late = cached.measurements[:-_KEPT_WINDOWS], cached.measurements[-_KEPT_WINDOWS:]
    return cached._replace(measurements=(*(window for window in early if window.sample), *late)) if early else cached


def audit_stored_table(
    checker: CheckRunner, stored: StoredTable, state: ModelState, checks: Iterable[Check]
) -> ModelResult:
    """`state` is what is to be kept from now on. Of `checks`, those whose readings no longer hold are measured."""
    assert stored.state
    context, model = checker.context, checker.model
    if stored.altered:
        state = replace(state, accepted=())
    resettled = state.inputs.get(SETTINGS) != stored.state.inputs.get(SETTINGS)
    state = replace(state, cached=_valid_cached(checker, state, altered=stored.altered, resettled=resettled))
    due = [
        check
        for check in checks
        if check.rule and not judges_new_rows(model, check)
        if not checker.still_holds(check, state.cached.get(cache_key(model, check)))
    ]
    if due or stored.altered:
        state = _measured_state(checker, stored, state, due)
    results, accepted = checker.verdicts(state.cached, state.accepted, state.loads.lacking)
    if newly_accepted := not set(accepted) <= set(state.accepted):
        state = replace(state, accepted=accepted)
    if state != stored.state:
        with context.session.transaction(checker.conn(), model) as transaction:
            transaction.commit(state)
    status, message, line = status_of(model, results)
    return model_result(
        context,
        model,
        status,
        message=message,
        line=line,
        checks=results,
        version=state.version,
        incident=newly_accepted,
    )


def _valid_cached(
    checker: CheckRunner, state: ModelState, *, altered: bool, resettled: bool
) -> dict[str, CachedMeasurements]:
    """The readings that another program's write, or new settings such as a time zone, have not made void."""
    model = checker.model
    standing = {} if altered or resettled else dict(state.cached)
    for check in model.checks:
        key = cache_key(model, check)
        if not check.rule or key not in state.cached:
            continue
        if judges_new_rows(model, check):
            # The last load passed the constraint as it was then. A stricter one is new, and has no rows to judge.
            standing[key] = state.cached[key]
            if evaluate(check.rule, standing[key].measurements, checker.context.clock.now).verdict is Verdict.FAIL:
                del standing[key]
        elif is_change(check.rule.metric) and not altered:
            standing[key] = state.cached[key]
    return standing


def _measured_state(checker: CheckRunner, stored: StoredTable, state: ModelState, due: list[Check]) -> ModelState:
    model, version = checker.model, state.version
    if model.kind is Kind.VIEW:
        checker.make_macros(model.reads)
    past = PreviousTable(checker.committed_counts(stored), version.newest) if stored.altered else PreviousTable()
    survey = checker.survey(model.relation, past, version.rows)
    measured = checker.measure(survey, due, overview=stored.altered)
    version = replace(version, newest={**version.newest, **survey.known_newest()})
    if stored.altered and stored.fingerprint:
        columns, rows = tuple(survey.gauge.columns.items()), fingerprint.rows_in(stored.fingerprint)
        version = replace(version, fingerprint=stored.fingerprint, rows=rows, columns=columns, newest=survey.overview())
    slots = {cache_key(model, check) for check in model.checks}
    cached = {key: entry for key, entry in state.cached.items() if key in slots} | measured
    baselines = {**state.baselines, **survey.levels} if model.kind is Kind.VIEW else {}
    return replace(state, version=version, cached=cached, baselines=baselines)
