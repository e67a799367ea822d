"""Writes one model in one transaction: stage, measure the baselines, apply, measure, evaluate, commit."""

from contextlib import ExitStack
from dataclasses import replace

from ondatra_tui.engine.audit import audit_held_rebuild, audit_unchanged_table, measure_write
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.delivery import guarded_csv, reading_files
from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.materialize import Held, Materializer
from ondatra_tui.engine.measurement_cache import carried_over, trimmed
from ondatra_tui.engine.plan import Action, StoredTable, next_state
from ondatra_tui.engine.profiling import profiles_of
from ondatra_tui.engine.results import checked_result, model_notes, write_summary
from ondatra_tui.engine.verdicts import evaluate_model
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.warehouse.measure.windows import PreviousTable


def write_and_commit(checker: CheckRunner, plan: Action, stored: StoredTable, inputs: Inputs) -> ModelResult:
    """Carries out a model's plan. The write is committed if its checks let it through, and else rolled back."""
    context, model, old = checker.context, checker.model, stored.state
    with ExitStack() as scope:
        transaction = scope.enter_context(context.session.transaction(checker.conn, model))
        checker.make_macros(model.reads)
        try:
            with (
                reading_files(checker, plan, stored, inputs),
                guarded_csv(context, transaction, plan, stored) as (csv_notes, csv_reads),
            ):
                materializer = Materializer(context, transaction, stored, inputs)
                write = materializer.stage(plan)
                # The committed rows can be read for the last time here, since the write hides them.
                baselines = checker.baselines(stored) if write.needed else {}
                write = materializer.apply(write)
        except Held as held:
            return audit_held_rebuild(checker, held, stored)
        notes, loads = (*csv_notes, *write.notes), write.loads._replace(csv_reads=csv_reads)
        if not write.needed:
            scope.close()
            return replace(audit_unchanged_table(checker, stored, inputs, loads), notes=notes)

        measurer = checker.measurer(model.relation, PreviousTable(baselines, stored.newest, write.touched), write.rows)
        cached, version = measure_write(checker, measurer, write)

        accepted_before: tuple[str, ...] = ()
        if old and old.version.fingerprint == version.fingerprint:
            cached |= carried_over(model, context.clock, old.cached, cached)
            accepted_before = old.accepted
        checks, accepted = evaluate_model(context, model, cached, accepted_before, loads.lacking)
        state = next_state(context, model, stored, inputs, version)
        notes += tuple(model_notes(context, model, stored))
        loaded = (write.delta.added_rows, write.delta.removed_rows) if write.delta else ()
        summary = write_summary(stored, version, *loaded)
        result = checked_result(context, model, checks, notes=notes, version=state.version, changes=summary)

        if result.status is not Status.OK:  # the rows are about to go, so no warning can wait any longer
            cached |= checker.measure(measurer, checker.stop_waiting())
            checks, _ = evaluate_model(context, model, cached, accepted, loads.lacking)
            unedited = old and stored.fingerprint and old.logic_hash == model.logic_hash
            if unedited and not model.kind.stores_rows and not context.options.dry_run:  # readers see these rows now
                return replace(result, checks=checks, changes=None, rows=version.rows)
            profiles = profiles_of(measurer.table, version, checks)
            return replace(result, checks=checks, rolled_back=True, profiles=profiles)

        cached = {key: trimmed(entry) for key, entry in cached.items()}
        baselines = {} if model.kind.stores_rows else measurer.runner.next_baselines
        transaction.commit(replace(state, cached=cached, accepted=accepted, baselines=baselines, loads=loads))
        return replace(
            result, rows=version.rows, written=not context.options.dry_run, incident=accepted != accepted_before
        )
