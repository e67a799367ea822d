"""Runs one model, in five steps: plan, stage, measure, judge and settle.

The table, the model's state and its ledger change in one transaction, which only `_commit` commits.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.engine.auditor import Auditor
from ondatra_tui.engine.inputs import Inputs, InputStillChanging, input_versions
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import StoredTable, get_stored, has_new_data, next_state, plan_model, plan_write
from ondatra_tui.engine.results import (
    checked_result,
    error_result,
    model_notes,
    unchecked_result,
    write_summary,
)
from ondatra_tui.errors import InputError
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.periods import Change
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Note, NoteKind, Status, TableVersion
from ondatra_tui.sources.reader import Delivery, InputChangedDuringRead, archived_pattern
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.session import Transaction
from ondatra_tui.store.state.model_state import Cache, ModelState
from ondatra_tui.text import name_list
from ondatra_tui.write.holds import Held
from ondatra_tui.write.loader import Loader
from ondatra_tui.write.plan import Action
from ondatra_tui.write.writers import Observer, Replacer, Write

_READS_OF_A_MOVING_FILE = 10


class Pipeline:
    """One model's run on one connection."""

    def __init__(self, context: RunContext, model: Model, conn: Connection, failures: KnownFailures) -> None:
        self.context = context
        self.model = model
        self.conn = conn
        self.failures = failures
        self.auditor: Auditor | None = None
        self._notes: list[Note] = []
        self._scope = ExitStack()
        self._open: Transaction | None = None

    def run(self) -> ModelResult:
        started = time.perf_counter()
        try:
            result = self._with_retries(self._run_once)
        except InputError as error:
            result = replace(error_result(self.context, self.model, str(error), error.line), notes=tuple(self._notes))
        return replace(result, seconds=time.perf_counter() - started)

    def _run_once(self) -> ModelResult:
        stored, inputs, action = self._plan()
        self.auditor = auditor = Auditor(self.context, self.model, self.conn, self.failures, stored)
        try:
            write = self._stage(stored, inputs, action, auditor)
        except Held as held:
            return self._hold(held, inputs, auditor)
        auditor.measure(write, self.model.checks)
        checks = auditor.judge()
        return self._settle(inputs, write, auditor, checks)

    def _plan(self) -> tuple[StoredTable, Inputs, Action]:
        """Compares the model and its inputs with what was last committed, and chooses what to write."""
        context, model = self.context, self.model
        stored = get_stored(context.contents, model.key, self.conn)
        self._renew_ownership(stored)
        inputs = input_versions(context, model, model.reads, self.conn)
        action = plan_model(model, stored, inputs, context.options)
        if model.problem and action is not Action.KIND_CHANGED:  # an unused key, on a table with no rows to protect
            raise InputError(model.problem.message, model.problem.line)
        state = stored.state
        if state and action is Action.LOAD and (pattern := archived_pattern(self.conn, model, state, inputs.stamps)):
            self._notes.append(Note(NoteKind.FILE, f"no file matches {pattern} any more, so there is nothing new"))
            has_other_work = state.loads.quarantined or model.key in context.options.repairs
            action = Action.RELEASE if has_other_work else Action.CHECK_ONLY
        elif action is not Action.CHECK_ONLY and not model.kind.is_external:
            self._wait_for_quiet(inputs)
        return stored, inputs, action

    def _stage(self, stored: StoredTable, inputs: Inputs, action: Action, auditor: Auditor) -> Write:
        """Runs the query and changes the table, uncommitted. With nothing to write, the stage is empty."""
        context, model = self.context, self.model
        plan = plan_write(context, model, stored, inputs, action)
        if action is Action.CHECK_ONLY:
            return Write(needed=False, loads=plan.loads)
        transaction = self._transaction()
        context.make_macros(self.conn, model.reads)
        auditor.prepare_quarantines()
        reads = plan.loads.file_reads
        with ExitStack() as reading:
            if action not in {Action.RELEASE, Action.UNMANAGED_TABLE, Action.DROPPED}:
                adding = action is not Action.REPLACE
                files = Delivery(self.conn, context.project, model, stored.state, adding=adding)
                delivery = reading.enter_context(files.read(inputs.files, context.contents.state))
                transaction.model, reads = replace(model, query=delivery.query), delivery.reads
                absent, lacking = delivery.gaps()
                plan = plan._replace(absent=absent, lacking=lacking)
                self._notes += delivery.notes
            is_load = action in {Action.LOAD, Action.RELEASE}
            kind = Observer if model.kind.is_external else Loader if is_load else Replacer
            writer = (plan.repair.writer if plan.repair else kind)(transaction, plan, context.clock)
            write = writer.stage()
            if write.needed:  # the committed rows can be read for the last time here, since the write hides them
                new_data = has_new_data(context, model, stored, inputs)
                auditor.read_committed(write.delta, Change.DATA if new_data else Change.EDIT)
            write = writer.apply(write)
        if not write.needed:
            self._close()
        self._notes += write.notes
        return write._replace(loads=write.loads._replace(file_reads=reads))

    def _hold(self, held: Held, inputs: Inputs, auditor: Auditor) -> ModelResult:
        """The result of a model that is held. Its checks judge the rows that were held back, if there are any."""
        stored, message = auditor.stored, f"{self.model.path}: {held}"
        if new_files := inputs.new_files(stored.state, self.context.project.root):
            message += f"\nNew since the last write: {name_list(new_files)}."
        result = unchecked_result(self.context, self.model, Status.HELD, message)
        if trial := held.trial:
            changes = write_summary(stored, TableVersion("", trial.rows, tuple(trial.columns.items()), "", ""))
            result = replace(result, checks=auditor.try_held(trial), changes=changes)
        return replace(result, remedies=held.remedies, notes=tuple(self._notes), new_files=new_files)

    def _settle(self, inputs: Inputs, write: Write, auditor: Auditor, checks: tuple[CheckResult, ...]) -> ModelResult:
        """Commits the table with its state and ledger, unless a check stops the write."""
        context, model, stored = self.context, self.model, auditor.stored
        state = next_state(context, model, stored, inputs, auditor.version)
        changed, writes = write.needed or stored.altered, write.needed and not model.kind.is_external
        notes = (*self._notes, *auditor.notes, *(model_notes(context, model, stored) if write.needed else ()))
        loaded = (write.delta.added_rows, write.delta.removed_rows) if write.delta else ()
        result = replace(
            checked_result(context, model, checks, notes=notes, version=state.version),
            changes=write_summary(stored, state.version, *loaded) if writes else None,
            measured=changed and not writes,
            valid_until=auditor.valid_until,
        )
        if write.needed and any(check.failures for check in checks):
            result = replace(result, new_files=inputs.new_files(stored.state, context.project.root))
        if changed and any(check.stops_write for check in checks):
            return self._reject(stored, state, auditor, result)
        self._commit(replace(state, loads=write.loads), auditor, checks, written=write.needed)
        written = writes and not context.options.dry_run
        return replace(result, rows=state.version.rows, quarantined=write.loads.quarantined, written=written)

    def _commit(self, state: ModelState, auditor: Auditor, checks: Sequence[CheckResult], *, written: bool) -> None:
        state = auditor.state_to_commit(state, checks)
        if written or state != auditor.stored.state or auditor.ledger.has_changes:
            self._transaction().commit(state, auditor.ledger)

    def _reject(self, stored: StoredTable, state: ModelState, auditor: Auditor, result: ModelResult) -> ModelResult:
        """Rolls the write back, and remembers which windows stopped it. The ledger stays as it was, whoever wrote."""
        context, model, old = self.context, self.model, stored.state
        same_view = old and stored.fingerprint and old.logic_hash == model.logic_hash and model.kind.is_view
        if result.measured or (same_view and not context.options.dry_run):  # readers see these rows already
            result = replace(result, changes=None, rows=state.version.rows)
        else:
            notes = tuple(note for note in result.notes if note.kind is not NoteKind.QUARANTINE)  # none of it happened
            result = replace(result, notes=notes, rolled_back=True, profiles=auditor.profiles(result.checks))
        self._close()
        windows = (failure.window for check in result.checks if check.stops_write for failure in check.failures)
        since, known = min((span.start for span in windows if span), default=None), auditor.previous.rejected_since
        if context.options.trial and result.rolled_back:  # its rows are still there, for the models downstream
            self._transaction().commit(replace(state, cached=Cache()))
        elif since and auditor.previous.change is not Change.EDIT and not (known and known <= since):
            self._transaction().commit_rejected(since)
        return result

    def recheck(self, result: ModelResult, warnings: Sequence[Check]) -> ModelResult:
        """Judges again the warnings that name a model which has run since this result."""

        def measure() -> ModelResult:
            stored = get_stored(self.context.contents, self.model.key, self.conn)
            assert stored.state
            auditor = Auditor(self.context, self.model, self.conn, self.failures, stored)
            auditor.measure(Write(needed=False, loads=stored.state.loads), warnings)
            checks = auditor.judge()
            self._commit(replace(stored.state, version=auditor.version), auditor, checks, written=False)
            return replace(result, checks=checks)

        try:
            late = self._with_retries(measure).checks
        except InputError as error:
            late = tuple(CheckResult(check, Verdict.ERROR, message=str(error)) for check in self.model.checks)
        pairs = zip(result.checks, late, strict=True)
        return replace(result, checks=tuple(new if old.check in warnings else old for old, new in pairs))

    def _with_retries(self, attempt: Callable[[], ModelResult]) -> ModelResult:
        """Repeats an attempt that a changing file, another writer or an aborted transaction has made void.

        A dry run has one transaction, so there the whole run starts over.
        """
        while True:
            self._notes, self._open = [], None
            try:
                with self._scope:
                    return attempt()
            except InputChangedDuringRead as moved:
                self.failures.rereads += 1  # counted there, since the failures outlast a dry run's restart
                if self.failures.rereads >= _READS_OF_A_MOVING_FILE:
                    raise InputError(f"{moved} kept changing while it was read") from None
            except RetryTransaction:
                pass
            if self.context.session.dry_run:
                raise RetryTransaction

    def _transaction(self) -> Transaction:
        """The model's transaction, which begins when it is first needed."""
        self._open = self._open or self._scope.enter_context(self.context.session.transaction(self.conn, self.model))
        return self._open

    def _close(self) -> None:
        """Ends the transaction. What was not committed is rolled back."""
        self._open = None
        self._scope.close()

    def _renew_ownership(self, stored: StoredTable) -> None:
        """Marks a table that was known only by its rows, so that it stays ours when those change."""
        relation, session = stored.relation, self.context.session
        if stored.state and relation and relation.needs_mark and self.model.kind.stores_rows and not session.dry_run:
            with session.transaction(self.conn, self.model) as transaction:
                transaction.mark_column()
                transaction.commit(stored.state)

    def _wait_for_quiet(self, inputs: Inputs) -> None:
        project, quiet = self.context.project, self.context.options.quiet_seconds
        changed_at = max((files.changed_at for files in inputs.files.values()), default=0.0)
        if abs(time.time() - changed_at) < quiet and any(
            project.models[key].kind.is_incremental for key in project.downstream([self.model.key])
        ):
            raise InputStillChanging(changed_at + quiet)
