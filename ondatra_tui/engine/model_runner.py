"""Runs one model: plan, write, check, commit. Retries if the transaction aborts or an input file changes mid-read."""

import time
from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.audit import audit_and_commit, audit_held_rebuild, audit_stored_table
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.csv_files import write_guarded
from ondatra_tui.engine.delivery import archived_pattern
from ondatra_tui.engine.inputs import Inputs, input_versions
from ondatra_tui.engine.materialize import Held, Materializer, Write
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.orphans import predecessor_notes
from ondatra_tui.engine.plan import Action, StoredTable, get_stored, next_state, plan_model
from ondatra_tui.engine.results import unchecked_result
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import ModelResult, Note, NoteKind, Status
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.errors import QueryFailed, RetryTransaction
from ondatra_tui.warehouse.db.session import Transaction
from ondatra_tui.warehouse.measure.isolation import KnownFailures
from ondatra_tui.warehouse.state import ownership
from ondatra_tui.warehouse.state.model_state import LoadState

_READS_OF_A_MOVING_FILE = 10


class InputStillChanging(Exception):
    """Raised when an input file of an incremental model is still being written."""

    def __init__(self, until: float) -> None:
        self.until = until


class InputChangedDuringRead(Exception):
    """Raised when an input file changed while it was being read."""


def _no_files_fault(inputs: Inputs) -> str:
    """The name under which a try records that it found no files. It no longer applies once an input changes."""
    return f"no files with {inputs.stamps}"


class ModelRunner:
    """Runs one model. It connects only if there is work, so that a run with none need not open the database."""

    def __init__(
        self,
        context: RunContext,
        model: Model,
        conn: Callable[[], Connection],
        failures: KnownFailures,
        unsettled: Set[str],
    ) -> None:
        self.context = context
        self.model = model
        self.conn = conn
        self.checker = CheckRunner(context, model, conn, failures, unsettled)

    @property
    def waiting(self) -> list[Check]:
        """The warnings that are left for `finish`."""
        return self.checker.waiting

    def run(self) -> ModelResult:
        started = time.perf_counter()
        try:
            outcome = self._with_retries(self._try)
        except InputError as error:
            outcome = self.broken(str(error), error.line)
        return replace(outcome, seconds=time.perf_counter() - started)

    def run_deferred_warnings(self, outcome: ModelResult) -> ModelResult:
        """Adds the warnings that had to wait for other models."""
        waited = self.checker.stop_waiting()
        try:
            late = self._with_retries(partial(self._measure_late, waited)).checks
        except InputError as error:
            late = tuple(CheckResult(check, Verdict.ERROR, message=str(error)) for check in self.model.checks)
        pairs = zip(outcome.checks, late, strict=True)
        return replace(outcome, checks=tuple(new if old.check in waited else old for old, new in pairs))

    def broken(self, message: str, line: int | None = None) -> ModelResult:
        return unchecked_result(
            self.context, self.model, Status.ERROR, f"{self.model.location(line)}: {message}", line=line
        )

    def unchecked_result(self, status: Status, message: str) -> ModelResult:
        return unchecked_result(self.context, self.model, status, message)

    def _with_retries(self, attempt: Callable[[], ModelResult]) -> ModelResult:
        """A rehearsal has one transaction for all models, so there only the whole pass can start over."""
        dry_run = self.context.session.dry_run
        while True:
            try:
                return attempt()
            except RetryTransaction:
                if dry_run:
                    raise
            except InputChangedDuringRead as moved:
                if self._moved_too_often():
                    raise InputError(f"{moved} kept changing while it was read") from None
                if dry_run:
                    raise RetryTransaction from None

    def _moved_too_often(self) -> bool:
        """Counted among the failures, since those outlast a rehearsal's restart."""
        self.checker.failures.rereads += 1
        return self.checker.failures.rereads >= _READS_OF_A_MOVING_FILE

    def _try(self) -> ModelResult:
        context, model = self.context, self.model
        stored = get_stored(context.session, model.key, self.conn)
        self._renew_mark(stored)
        inputs = input_versions(context, model, model.reads, self.conn)
        plan = plan_model(model, stored, inputs, context.options)
        if model.problem and plan is not Action.KIND_CHANGED:  # a stray key, on a table that has no rows to protect
            raise InputError(model.problem.message, model.problem.line)
        if plan is Action.CHECK_ONLY:
            assert stored.state
            return self._check_only(stored, inputs, stored.state.loads)
        if stored.state and (pattern := self.checker.failures.messages.get(_no_files_fault(inputs))):
            note = Note(NoteKind.FILE, f"no file matches {pattern} any more, so there is nothing new")
            return replace(self._check_only(stored, inputs, stored.state.loads), notes=(note,))
        self._wait_for_quiet(inputs)
        with context.session.transaction(self.conn(), model) as transaction:
            try:
                write = self._write(transaction, plan, stored, inputs)
            except Held as held:
                return audit_held_rebuild(self.checker, held, stored)
            if write.happened:
                write = replace(write, notes=(*write.notes, *self._model_notes(stored)))
                return audit_and_commit(self.checker, transaction, write, stored, inputs)
        return replace(self._check_only(stored, inputs, write.loads), notes=write.notes)

    def _renew_mark(self, stored: StoredTable) -> None:
        """Marks a table that was known only by its rows, so that it stays ours when those change."""
        session, relation = self.context.session, stored.relation
        if stored.state and relation and relation.needs_mark and not relation.is_view and not session.dry_run:
            with session.transaction(self.conn(), self.model) as transaction:
                ownership.mark_column(transaction.conn, self.model.schema, self.model.table)
                transaction.commit(stored.state)

    def _model_notes(self, stored: StoredTable) -> list[Note]:
        context, model = self.context, self.model
        notes = predecessor_notes(context, model) if stored.state is None else []
        if model.kind is Kind.VIEW and (macros := context.project.macros_for(model.reads)):
            text = f"other programs cannot read this view, since it needs {', '.join(macros)} from config/"
            notes.append(Note(NoteKind.MODEL, f"{text}; make it a table if they have to"))
        return notes

    def _measure_late(self, warnings: list[Check]) -> ModelResult:
        stored = get_stored(self.context.session, self.model.key, self.conn)
        assert stored.state
        return audit_stored_table(self.checker, stored, stored.state, warnings)

    def _check_only(self, stored: StoredTable, inputs: Inputs, loads: LoadState) -> ModelResult:
        assert stored.state
        state = next_state(self.context, self.model, stored, inputs, stored.state.version)
        return audit_stored_table(self.checker, stored, replace(state, loads=loads), self.checker.ready_checks())

    def _wait_for_quiet(self, inputs: Inputs) -> None:
        project, quiet = self.context.project, self.context.options.quiet_seconds
        if abs(time.time() - inputs.changed_at) < quiet and any(
            project.models[key].kind.is_incremental for key in project.downstream([self.model.key])
        ):
            raise InputStillChanging(inputs.changed_at + quiet)

    def _write(self, transaction: Transaction, plan: Action, stored: StoredTable, inputs: Inputs) -> Write:
        """Whatever came of reading a file that changed meanwhile, an error too, does not count."""
        try:
            self.checker.make_macros(self.model.reads)
            baselines = partial(self.checker.baselines, stored)
            materializer = partial(Materializer, self.context, transaction, stored, inputs, baselines)
            return write_guarded(self.context, transaction, plan, stored, lambda: materializer().apply(plan))
        except QueryFailed as error:
            if plan is Action.LOAD and stored.state and (pattern := archived_pattern(str(error), inputs, stored.state)):
                self.checker.failures.messages[_no_files_fault(inputs)] = pattern
                raise RetryTransaction from None  # the error has spoiled the transaction
            raise
        finally:
            if moved := inputs.files_moved(self.context.project.root):
                raise InputChangedDuringRead(moved[0])
