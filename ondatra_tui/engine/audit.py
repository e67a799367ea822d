"""Runs a model's checks on each thing that they can be about: a write, a held rebuild, or the stored table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.check import Check, Level
from ondatra_tui.engine.acceptance import marks_after_change
from ondatra_tui.engine.before_write import before_write, committed_counts, due_windows
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.inputs import SETTINGS, Inputs
from ondatra_tui.engine.measurement_cache import surviving, trimmed
from ondatra_tui.engine.plan import StoredTable, next_state
from ondatra_tui.engine.results import checked_result, model_result, unchecked_result, write_summary
from ondatra_tui.engine.unchanged import is_measured
from ondatra_tui.engine.verdicts import cache_key, evaluate_model
from ondatra_tui.measure.measurer import RuleMeasurer
from ondatra_tui.measure.previous import PreviousTable
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Status, TableVersion
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import CachedMeasurements, LoadState, ModelState
from ondatra_tui.write.write import Held, Write


def measure_write(
    checker: CheckRunner, measurer: RuleMeasurer, write: Write
) -> tuple[dict[str, CachedMeasurements], TableVersion]:
    """Measures a load's row constraints on its new rows, and the rest in a scan that also gives the version."""
    table, due, added = measurer.table, checker.ready_checks(), write.delivered
    of_delta = [check for check in due if added and checker.model.judges_new_rows(check)]
    parts = () if write.fingerprint else Fingerprint.aggregates(table.columns)
    of_table = [check for check in due if check not in of_delta]
    cached = _measure(checker, measurer, of_table, write.loads, [*table.newest_aggregates(), *parts])
    if added and of_delta:
        new_rows = checker.measurer(added, PreviousTable(added=added, written=True), label="the new rows")
        cached |= checker.measure(new_rows, of_delta)
    content = write.fingerprint or Fingerprint.from_aggregates(
        table.columns, *(table.aggregate(parts)[part] for part in parts)
    )
    columns = tuple(table.columns.items())
    return cached, TableVersion(str(content), content.rows, columns, "", "", table.newest_times())


def _measure(
    checker: CheckRunner, measurer: RuleMeasurer, checks: list[Check], loads: LoadState, also: Sequence[Aggregate]
) -> dict[str, CachedMeasurements]:
    """Measures checks on a table. Its constraints read NULL in the columns that it lost with its latest delivery."""
    table = measurer.table
    nulls = [
        f"NULL::{type_} AS {identifier(name)}" for name, type_ in loads.lacking.items() if name not in table.columns
    ]
    constraints = [check for check in checks if nulls and check.level is Level.CONSTRAINT]
    cached = checker.measure(measurer, [check for check in checks if check not in constraints], also)
    if constraints:
        padded = f"(SELECT *, {', '.join(nulls)} FROM {checker.model.relation})"
        cached |= checker.measure(checker.measurer(padded, measurer.previous, label="the delivery"), constraints)
    return cached


def audit_held_rebuild(checker: CheckRunner, held: Held, stored: StoredTable) -> ModelResult:
    """Evaluates a held model's checks on the result that was held back, if there is one."""
    context, model, trial = checker.context, checker.model, held.trial
    message = f"{model.path}: {held}"
    checker.stop_waiting()
    if trial is None:
        return unchecked_result(context, model, Status.HELD, message, remedies=held.remedies)
    measurer = checker.measurer(trial.relation, before_write(checker, stored, None, by_edit=True), trial.rows)
    checks, _ = evaluate_model(context, model, checker.measure(measurer, model.checks), {})
    would_change = write_summary(stored, TableVersion("", trial.rows, tuple(trial.columns.items()), "", ""))
    return model_result(
        context, model, Status.HELD, message=message, checks=checks, remedies=held.remedies, changes=would_change
    )


def audit_unchanged_table(checker: CheckRunner, stored: StoredTable, inputs: Inputs, loads: LoadState) -> ModelResult:
    """Evaluates the checks of a model that has nothing to write, and records that it has seen its inputs."""
    assert stored.state
    state = next_state(checker.context, checker.model, stored, inputs, stored.state.version)
    return audit_stored_table(checker, stored, replace(state, loads=loads), checker.ready_checks())


def audit_stored_table(
    checker: CheckRunner, stored: StoredTable, state: ModelState, checks: Iterable[Check]
) -> ModelResult:
    """Measures those of `checks` whose measurements are stale, evaluates all, and stores `state` if it changed."""
    assert stored.state
    context, model = checker.context, checker.model
    if stored.altered:
        state = replace(state, marks=marks_after_change(model, state.marks))
    new_settings = state.inputs.get(SETTINGS) != stored.state.inputs.get(SETTINGS)
    state = replace(
        state, cached=surviving(model, context.clock, state.cached, altered=stored.altered, new_settings=new_settings)
    )
    due = [check for check in checks if not is_measured(context, model, check, state, checker.conn)]
    if due or stored.altered:
        state = _measured_state(checker, stored, state, due)
    results, marks = evaluate_model(context, model, state.cached, state.marks, state.loads.lacking)
    if due:
        state = replace(state, cached=trimmed(model, context.clock.now, state.cached))
    state, newly_accepted = replace(state, marks=marks), any(result.accepted_now for result in results)
    if state != stored.state:
        with context.session.transaction(checker.conn, model) as transaction:
            transaction.commit(state)
    return checked_result(context, model, results, version=state.version, incident=newly_accepted)


def _measured_state(checker: CheckRunner, stored: StoredTable, state: ModelState, due: list[Check]) -> ModelState:
    assert stored.state
    model, version = checker.model, state.version
    if model.kind.is_view:
        checker.context.make_macros(checker.conn, model.reads)
    windows = due_windows(model, stored.state, checker.context.clock.now, unchanged=not stored.altered)
    previous = PreviousTable(due=windows)
    if stored.altered:
        previous = previous._replace(baselines=committed_counts(model, stored.state), newest=version.newest)
    measurer = checker.measurer(model.relation, previous, version.rows)
    also = measurer.table.newest_aggregates() if stored.altered else ()
    measured = _measure(checker, measurer, due, state.loads, also)
    version = replace(version, newest={**version.newest, **measurer.table.newest_times(scan=False)})
    if stored.altered and stored.fingerprint:
        columns, rows = tuple(measurer.table.columns.items()), Fingerprint.parse(stored.fingerprint).rows
        version = replace(
            version, fingerprint=stored.fingerprint, rows=rows, columns=columns, newest=measurer.table.newest_times()
        )
    keys = {cache_key(model, check) for check in model.checks}
    cached = {key: entry for key, entry in state.cached.items() if key in keys} | measured
    return with_view_memory(model, replace(state, version=version, cached=cached), measurer)


def with_view_memory(model: Model, state: ModelState, measurer: RuleMeasurer) -> ModelState:
    """The state with what later checks will need to know of a view's present rows, which cannot be read again."""
    if model.kind.stores_rows:
        return replace(state, baselines={}, periods={})
    baselines = {**state.baselines, **measurer.runner.scanner.next_baselines}
    marks = measurer.windows.marks_to_keep(state.committed_marks)
    return replace(state, baselines=baselines, periods=measurer.windows.periods_to_keep(), committed_marks=marks)
