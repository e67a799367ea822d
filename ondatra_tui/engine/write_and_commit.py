"""Writes one model in one transaction: stage, read the committed table, apply, measure, evaluate, commit."""

from contextlib import ExitStack
from dataclasses import replace

from ondatra_tui.engine.acceptance import marks_after_change, next_committed_marks
from ondatra_tui.engine.aggregate_states import state_keeper, states_to_commit
from ondatra_tui.engine.audit import audit_held_rebuild, audit_unchanged_table, measure_write, with_view_memory
from ondatra_tui.engine.before_write import before_write, failing_since, has_new_data
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.delivery import guarded_csv, reading_files
from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.measurement_cache import carried_over, trimmed
from ondatra_tui.engine.plan import Action, StoredTable, next_state, plan_write
from ondatra_tui.engine.results import checked_result, model_notes, write_summary
from ondatra_tui.engine.verdicts import cache_key, evaluate_model
from ondatra_tui.measure.profiles import profiles_of
from ondatra_tui.results import ModelResult, NoteKind, Status
from ondatra_tui.store.state.model_state import CachedMeasurements
from ondatra_tui.write.write import Held
from ondatra_tui.write.writers import writer_for


def write_and_commit(checker: CheckRunner, plan: Action, stored: StoredTable, inputs: Inputs) -> ModelResult:
    """Carries out a model's plan. The write is committed if its checks let it through, and else rolled back."""
    context, model, old = checker.context, checker.model, stored.state
    by_edit = not has_new_data(checker, stored, inputs)
    with ExitStack() as scope:
        transaction = scope.enter_context(context.session.transaction(checker.conn, model))
        context.make_macros(checker.conn, model.reads)
        checker.prepare_quarantines()
        try:
            with (
                reading_files(checker, plan, stored, inputs),
                guarded_csv(context, transaction, plan, stored) as (csv_notes, csv_reads),
            ):
                writer = writer_for(transaction, plan_write(context, model, stored, inputs, plan), context.clock)
                write = writer.stage()
                # The committed rows can be read for the last time here, since the write hides them.
                previous = before_write(checker, stored, write.delta, by_edit=by_edit) if write.needed else None
                write = writer.apply(write)
        except Held as held:
            return replace(audit_held_rebuild(checker, held, stored), notes=tuple(csv_notes))
        notes, loads = (*csv_notes, *write.notes), write.loads._replace(csv_reads=csv_reads)
        if previous is None:
            scope.close()
            return replace(audit_unchanged_table(checker, stored, inputs, loads), notes=notes)

        measurer = checker.measurer(model.relation, previous, write.rows, columns=write.columns)
        measurer.table.keeper = keeper = state_keeper(checker, stored, write)
        cached, version = measure_write(checker, measurer, write)
        cached |= {cache_key(model, check): CachedMeasurements((one,)) for check, one in write.set_aside.items()}

        marks_before = marks_after_change(model, old.marks) if old else {}
        if old and old.version.fingerprint == version.fingerprint:
            cached |= carried_over(model, context.clock, old.cached, cached)
            marks_before = old.marks
        checks, marks = evaluate_model(context, model, cached, marks_before, loads.lacking)
        state = next_state(context, model, stored, inputs, version)
        notes += (*measurer.windows.notes, *model_notes(context, model, stored))
        loaded = (write.delta.added_rows, write.delta.removed_rows) if write.delta else ()
        summary = write_summary(stored, version, *loaded) if writer.writes else None
        result = checked_result(context, model, checks, notes=notes, version=state.version, changes=summary)
        result = replace(result, measured=not writer.writes)

        if any(check.failures for check in checks):
            result = replace(result, new_files=inputs.new_files(old, context.project.root))
        if result.status is not Status.OK:  # the rows are about to go, so no warning can wait any longer
            cached |= checker.measure(measurer, checker.stop_waiting())
            checks, _ = evaluate_model(context, model, cached, marks, loads.lacking)
            unedited = old and stored.fingerprint and old.logic_hash == model.logic_hash
            if unedited and not model.kind.stores_rows and not context.options.dry_run:  # readers see these rows now
                return replace(result, checks=checks, changes=None, rows=version.rows)
            profiles = profiles_of(measurer.table, version, checks) if writer.writes else ()
            scope.close()
            if old is None and (since := failing_since(checks, previous.rejected_since)) != previous.rejected_since:
                with context.session.transaction(checker.conn, model) as transaction:
                    transaction.commit_rejected(since)
            notes = tuple(note for note in result.notes if note.kind is not NoteKind.QUARANTINE)  # none of it happened
            rows = result.rows if writer.writes else version.rows
            return replace(result, checks=checks, notes=notes, rows=rows, rolled_back=writer.writes, profiles=profiles)

        now = context.clock.now
        state = replace(
            state,
            cached=trimmed(model, now, cached),
            marks=marks,
            committed_marks=next_committed_marks(state.committed_marks, checks, now),
            loads=loads,
            baselines={},
            aggregates=states_to_commit(checker, keeper, version.fingerprint),
        )
        transaction.commit(with_view_memory(model, state, measurer))
        written, incident = writer.writes and not context.options.dry_run, any(check.accepted_now for check in checks)
        return replace(result, rows=version.rows, quarantined=loads.quarantined, written=written, incident=incident)
