"""Evaluates a model's checks, on a write before it commits or on the table as it is stored."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ondatra_tui.checks.check import Check
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.inputs import SETTINGS, Inputs
from ondatra_tui.engine.materialize import Held, Write
from ondatra_tui.engine.measurement_cache import carried_over, surviving, trimmed
from ondatra_tui.engine.measuring import RuleMeasurer
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import StoredTable, next_state
from ondatra_tui.engine.profiling import profiles_of
from ondatra_tui.engine.results import changes, model_result, unchecked_result
from ondatra_tui.engine.verdicts import cache_key, judges_new_rows, status_of
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import ModelResult, Status, TableVersion
from ondatra_tui.warehouse.db.session import Transaction
from ondatra_tui.warehouse.measure.windows import PreviousTable
from ondatra_tui.warehouse.state import fingerprint
from ondatra_tui.warehouse.state.model_state import CachedMeasurements, ModelState


def audit_and_commit(
    checker: CheckRunner, transaction: Transaction, write: Write, stored: StoredTable, inputs: Inputs
) -> ModelResult:
    context, model = checker.context, checker.model
    measurer = checker.measurer(
        model.relation, PreviousTable(write.baselines, stored.newest, write.touched), write.rows
    )
    cached = _run_checks(checker, measurer, write)
    version = _version(measurer, write)
    accepted_before: tuple[str, ...] = ()
    if stored.state and stored.state.version.fingerprint == version.fingerprint:
        cached |= carried_over(model, context.clock, stored.state.cached, cached)
        accepted_before = stored.state.accepted
    checks, accepted = checker.evaluate(cached, accepted_before, write.loads.lacking)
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
        cached |= checker.measure(measurer, checker.stop_waiting())
        checks, _ = checker.evaluate(cached, accepted, write.loads.lacking)
        if _is_stored_view(context, model, stored):
            return replace(outcome(checks=checks, changes=None), rows=version.rows)
        return outcome(checks=checks, rolled_back=True, profiles=profiles_of(measurer.table, version, checks))
    transaction.commit(
        replace(
            state,
            cached={key: trimmed(entry) for key, entry in cached.items()},
            accepted=accepted,
            baselines=measurer.runner.next_baselines if model.kind is Kind.VIEW else {},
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
    measurer = checker.measurer(trial.relation, PreviousTable(checker.baselines(stored), stored.newest), trial.rows)
    checks, _ = checker.evaluate(checker.measure(measurer, model.checks), ())
    would_change = changes(stored, TableVersion("", trial.rows, tuple(trial.columns.items()), "", ""))
    return model_result(
        context, model, Status.HELD, message=message, checks=checks, remedies=held.remedies, changes=would_change
    )


def _run_checks(checker: CheckRunner, measurer: RuleMeasurer, write: Write) -> dict[str, CachedMeasurements]:
    """A load's row constraints judge the rows that it adds, and every other check the whole table."""
    due = checker.ready_checks()
    of_delta = [check for check in due if write.delta and judges_new_rows(checker.model, check)]
    of_table = [check for check in due if check not in of_delta]
    also = [
        *measurer.table.newest_aggregates(),
        *(() if write.fingerprint else fingerprint.parts(measurer.table.columns)),
    ]
    cached = checker.measure(measurer, of_table, also)
    if of_delta and (added := write.delivered):
        cached |= checker.measure(
            checker.measurer(added, PreviousTable(touched=lambda: added), label="the new rows"), of_delta
        )
    return cached


def _version(measurer: RuleMeasurer, write: Write) -> TableVersion:
    table, parts = measurer.table, fingerprint.parts(measurer.table.columns)
    content = write.fingerprint or fingerprint.spell(table.columns, *(table.aggregate(parts)[part] for part in parts))
    columns = tuple(measurer.table.columns.items())
    return TableVersion(
        content,
        fingerprint.rows_in(content),
        columns,
        source_hash="",
        upstream_hash="",
        newest=measurer.table.newest_times(),
    )


def audit_stored_table(
    checker: CheckRunner, stored: StoredTable, state: ModelState, checks: Iterable[Check]
) -> ModelResult:
    """`state` is what is to be kept from now on. Of `checks`, those whose readings no longer hold are measured."""
    assert stored.state
    context, model = checker.context, checker.model
    if stored.altered:
        state = replace(state, accepted=())
    resettled = state.inputs.get(SETTINGS) != stored.state.inputs.get(SETTINGS)
    state = replace(
        state, cached=surviving(model, context.clock, state.cached, altered=stored.altered, new_settings=resettled)
    )
    due = [
        check
        for check in checks
        if check.rule and not judges_new_rows(model, check)
        if not checker.is_cached(check, state.cached.get(cache_key(model, check)))
    ]
    if due or stored.altered:
        state = _measured_state(checker, stored, state, due)
    results, accepted = checker.evaluate(state.cached, state.accepted, state.loads.lacking)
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


def _measured_state(checker: CheckRunner, stored: StoredTable, state: ModelState, due: list[Check]) -> ModelState:
    model, version = checker.model, state.version
    if model.kind is Kind.VIEW:
        checker.make_macros(model.reads)
    past = PreviousTable(checker.committed_counts(stored), version.newest) if stored.altered else PreviousTable()
    measurer = checker.measurer(model.relation, past, version.rows)
    measured = checker.measure(measurer, due, measurer.table.newest_aggregates() if stored.altered else ())
    version = replace(version, newest={**version.newest, **measurer.table.newest_times(scan=False)})
    if stored.altered and stored.fingerprint:
        columns, rows = tuple(measurer.table.columns.items()), fingerprint.rows_in(stored.fingerprint)
        version = replace(
            version, fingerprint=stored.fingerprint, rows=rows, columns=columns, newest=measurer.table.newest_times()
        )
    slots = {cache_key(model, check) for check in model.checks}
    cached = {key: entry for key, entry in state.cached.items() if key in slots} | measured
    baselines = {**state.baselines, **measurer.runner.next_baselines} if model.kind is Kind.VIEW else {}
    return replace(state, version=version, cached=cached, baselines=baselines)
