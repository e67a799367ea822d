"""Runs one model: plan, write, check, commit. Retries if the transaction aborts or an input file changes mid-read."""

import time
from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.reading import Verdict
from ondatra_tui.engine.attempt import judge_trial, judge_write
from ondatra_tui.engine.csv_files import write_guarded
from ondatra_tui.engine.delivery import archived_pattern
from ondatra_tui.engine.examiner import Examiner
from ondatra_tui.engine.inputs import Inputs, gather
from ondatra_tui.engine.keeping import keep
from ondatra_tui.engine.options import Context
from ondatra_tui.engine.orphans import predecessor_notes
from ondatra_tui.engine.outcomes import unjudged
from ondatra_tui.engine.plan import Plan, Stored, decide, look_up, restamped
from ondatra_tui.engine.writing import Held, Write, Writer
from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import CheckResult, Note, NoteKind, Outcome, Status
from ondatra_tui.warehouse import ownership
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed
from ondatra_tui.warehouse.session import Transaction
from ondatra_tui.warehouse.state import LoadState
from ondatra_tui.warehouse.survey import Faults, Restart

_READS_OF_A_MOVING_FILE = 10


class NotYet(Exception):
    """Raised when an input file of an incremental model is still being written."""

    def __init__(self, until: float) -> None:
        self.until = until


class _FileMoved(Exception):
    """Raised when an input file changed while it was being read."""


def _no_files_fault(inputs: Inputs) -> str:
    """The name under which a try records that it found no files. It no longer applies once an input changes."""
    return f"no files with {inputs.stamps}"


class Step:
    """Runs one model. It connects only if there is work, so that a run with none need not open the database."""

    def __init__(
        self, context: Context, model: Model, cursor: Callable[[], Cursor], faults: Faults, unsettled: Set[str]
    ) -> None:
        self.context = context
        self.model = model
        self.cursor = cursor
        self.examiner = Examiner(context, model, cursor, faults, unsettled)

    @property
    def waiting(self) -> list[Check]:
        """The warnings that are left for `finish`."""
        return self.examiner.waiting

    def settle(self) -> Outcome:
        started = time.perf_counter()
        try:
            outcome = self._until_it_counts(self._try)
        except Invalid as error:
            outcome = self.broken(str(error), error.line)
        return replace(outcome, seconds=time.perf_counter() - started)

    def finish(self, outcome: Outcome) -> Outcome:
        """Adds the warnings that had to wait for other models."""
        waited = self.examiner.stop_waiting()
        try:
            late = self._until_it_counts(partial(self._measure_late, waited)).checks
        except Invalid as error:
            late = tuple(CheckResult(check, Verdict.ERROR, message=str(error)) for check in self.model.checks)
        pairs = zip(outcome.checks, late, strict=True)
        return replace(outcome, checks=tuple(new if old.check in waited else old for old, new in pairs))

    def broken(self, message: str, line: int | None = None) -> Outcome:
        return unjudged(self.context, self.model, Status.ERROR, f"{self.model.place(line)}: {message}", line=line)

    def unjudged(self, status: Status, message: str) -> Outcome:
        return unjudged(self.context, self.model, status, message)

    def _until_it_counts(self, attempt: Callable[[], Outcome]) -> Outcome:
        """A rehearsal has one transaction for all models, so there only the whole pass can start over."""
        rehearsal = self.context.session.rehearsal
        while True:
            try:
                return attempt()
            except Restart:
                if rehearsal:
                    raise
            except _FileMoved as moved:
                if self._moved_too_often():
                    raise Invalid(f"{moved} kept changing while it was read") from None
                if rehearsal:
                    raise Restart from None

    def _moved_too_often(self) -> bool:
        """Counted among the faults, since those outlast a rehearsal's restart."""
        self.examiner.faults.rereads += 1
        return self.examiner.faults.rereads >= _READS_OF_A_MOVING_FILE

    def _try(self) -> Outcome:
        context, model = self.context, self.model
        stored = look_up(context.session, model.key, self.cursor)
        self._renew_mark(stored)
        inputs = gather(context, model, model.reads, self.cursor)
        plan = decide(model, stored, inputs, context.options)
        if model.problem and plan is not Plan.LEFT_KIND:  # a stray key, on a table that has no rows to protect
            raise Invalid(model.problem.message, model.problem.line)
        if plan is Plan.KEEP:
            assert stored.state
            return self._keep(stored, inputs, stored.state.loads)
        if stored.state and (pattern := self.examiner.faults.known.get(_no_files_fault(inputs))):
            note = Note(NoteKind.FILE, f"no file matches {pattern} any more, so there is nothing new")
            return replace(self._keep(stored, inputs, stored.state.loads), notes=(note,))
        self._wait_for_quiet(inputs)
        with context.session.transaction(self.cursor(), model) as transaction:
            try:
                write = self._write(transaction, plan, stored, inputs)
            except Held as held:
                return judge_trial(self.examiner, held, stored)
            if write.happened:
                write = replace(write, notes=(*write.notes, *self._model_notes(stored)))
                return judge_write(self.examiner, transaction, write, stored, inputs)
        return replace(self._keep(stored, inputs, write.loads), notes=write.notes)

    def _renew_mark(self, stored: Stored) -> None:
        """Marks a table that was known only by its rows, so that it stays ours when those change."""
        session, relation = self.context.session, stored.relation
        if stored.state and relation and relation.needs_mark and not relation.is_view and not session.rehearsal:
            with session.transaction(self.cursor(), self.model) as transaction:
                ownership.mark_column(transaction.cursor, self.model.schema, self.model.table)
                transaction.commit(stored.state)

    def _model_notes(self, stored: Stored) -> list[Note]:
        context, model = self.context, self.model
        notes = predecessor_notes(context, model) if stored.state is None else []
        if model.kind is Kind.VIEW and (macros := context.project.macros_for(model.reads)):
            text = f"other programs cannot read this view, since it needs {', '.join(macros)} from config/"
            notes.append(Note(NoteKind.MODEL, f"{text}; make it a table if they have to"))
        return notes

    def _measure_late(self, warnings: list[Check]) -> Outcome:
        stored = look_up(self.context.session, self.model.key, self.cursor)
        assert stored.state
        return keep(self.examiner, stored, stored.state, warnings)

    def _keep(self, stored: Stored, inputs: Inputs, loads: LoadState) -> Outcome:
        assert stored.state
        state = restamped(self.context, self.model, stored, inputs, stored.state.version)
        return keep(self.examiner, stored, replace(state, loads=loads), self.examiner.ready_checks())

    def _wait_for_quiet(self, inputs: Inputs) -> None:
        project, quiet = self.context.project, self.context.options.quiet_seconds
        if abs(time.time() - inputs.changed_at) < quiet and any(
            project.models[key].kind.accumulates for key in project.downstream([self.model.key])
        ):
            raise NotYet(inputs.changed_at + quiet)

    def _write(self, transaction: Transaction, plan: Plan, stored: Stored, inputs: Inputs) -> Write:
        """Whatever came of reading a file that changed meanwhile, an error too, does not count."""
        try:
            self.examiner.make_macros(self.model.reads)
            baselines = partial(self.examiner.baselines, stored)
            writer = partial(Writer, self.context, transaction, stored, inputs, baselines)
            return write_guarded(self.context, transaction, plan, stored, lambda: writer().carry_out(plan))
        except QueryFailed as error:
            if plan is Plan.LOAD and stored.state and (pattern := archived_pattern(str(error), inputs, stored.state)):
                self.examiner.faults.known[_no_files_fault(inputs)] = pattern
                raise Restart from None  # the error has spoiled the transaction
            raise
        finally:
            if moved := inputs.files_moved(self.context.project.root):
                raise _FileMoved(moved[0])
