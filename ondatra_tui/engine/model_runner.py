"""Plans one model and carries the plan out. Retries if the transaction aborts or an input file changes mid-read."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.audit import audit_stored_table, audit_unchanged_table
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.delivery import InputChangedDuringRead, no_files_failure
from ondatra_tui.engine.inputs import Inputs, InputStillChanging, input_versions
from ondatra_tui.engine.plan import Action, StoredTable, get_stored, next_state, plan_model
from ondatra_tui.engine.results import error_result
from ondatra_tui.engine.write_and_commit import write_and_commit
from ondatra_tui.errors import InputError
from ondatra_tui.results import ModelResult, Note, NoteKind
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.state import ownership
from ondatra_tui.store.state.model_state import ModelState

_READS_OF_A_MOVING_FILE = 10


class ModelRunner:
    """Runs the model of a CheckRunner, on that runner's connection."""

    def __init__(self, checker: CheckRunner) -> None:
        self.checker = checker
        self.context, self.model, self.conn = checker.context, checker.model, checker.conn

    def run(self) -> ModelResult:
        started = time.perf_counter()
        try:
            result = self._with_retries(self._try)
        except InputError as error:
            result = error_result(self.context, self.model, str(error), error.line)
        return replace(result, seconds=time.perf_counter() - started)

    def run_deferred_warnings(self, result: ModelResult) -> ModelResult:
        """Adds the warnings that had to wait for other models."""
        waited = self.checker.stop_waiting()
        try:
            late = self._with_retries(partial(self._measure_late, waited)).checks
        except InputError as error:
            late = tuple(CheckResult(check, Verdict.ERROR, message=str(error)) for check in self.model.checks)
        pairs = zip(result.checks, late, strict=True)
        return replace(result, checks=tuple(new if old.check in waited else old for old, new in pairs))

    def _with_retries(self, attempt: Callable[[], ModelResult]) -> ModelResult:
        """Repeats the attempt until it counts. A dry run has one transaction, so there the whole run starts over."""
        dry_run = self.context.session.dry_run
        while True:
            try:
                return attempt()
            except RetryTransaction:
                if dry_run:
                    raise
            except InputChangedDuringRead as moved:
                self.checker.failures.rereads += 1  # counted there, since the failures outlast a dry run's restart
                if self.checker.failures.rereads >= _READS_OF_A_MOVING_FILE:
                    raise InputError(f"{moved} kept changing while it was read") from None
                if dry_run:
                    raise RetryTransaction from None

    def _try(self) -> ModelResult:
        context, model = self.context, self.model
        stored = get_stored(context.contents, model.key, self.conn)
        self._renew_ownership(stored)
        inputs = input_versions(context, model, model.reads, self.conn)
        plan = plan_model(model, stored, inputs, context.options)
        if model.problem and plan is not Action.KIND_CHANGED:  # an unused key, on a table that has no rows to protect
            raise InputError(model.problem.message, model.problem.line)
        if stored.state and plan is Action.CHECK_ONLY:
            return audit_unchanged_table(self.checker, stored, inputs, stored.state.loads)
        if stored.state and (pattern := self.checker.failures.messages.get(no_files_failure(inputs))):
            note = Note(NoteKind.FILE, f"no file matches {pattern} any more, so there is nothing new")
            if stored.state.loads.quarantined:
                result = write_and_commit(self.checker, Action.RELEASE, stored, inputs)
            else:
                result = audit_unchanged_table(self.checker, stored, inputs, stored.state.loads)
            return replace(result, notes=(note, *result.notes))
        if not model.kind.is_external:
            self._wait_for_quiet(inputs)
        result = write_and_commit(self.checker, plan, stored, inputs)
        if context.options.trial and result.rolled_back and result.version:
            self._keep_rejected(next_state(context, model, stored, inputs, result.version))
        return result

    def _keep_rejected(self, state: ModelState) -> None:
        """Lets the models downstream see a rejected write, whose rows are still in the trial's one transaction."""
        with self.context.session.transaction(self.conn, self.model) as transaction:
            transaction.commit(replace(state, cached={}))

    def _renew_ownership(self, stored: StoredTable) -> None:
        """Marks a table that was known only by its rows, so that it stays ours when those change."""
        session, relation = self.context.session, stored.relation
        if self.model.kind.is_external:
            return
        if stored.state and relation and relation.needs_mark and not relation.is_view and not session.dry_run:
            with session.transaction(self.conn, self.model) as transaction:
                ownership.mark_column(transaction.conn, self.model.schema, self.model.table)
                transaction.commit(stored.state)

    def _measure_late(self, warnings: list[Check]) -> ModelResult:
        stored = get_stored(self.context.contents, self.model.key, self.conn)
        assert stored.state
        return audit_stored_table(self.checker, stored, stored.state, warnings)

    def _wait_for_quiet(self, inputs: Inputs) -> None:
        project, quiet = self.context.project, self.context.options.quiet_seconds
        if abs(time.time() - inputs.changed_at) < quiet and any(
            project.models[key].kind.is_incremental for key in project.downstream([self.model.key])
        ):
            raise InputStillChanging(inputs.changed_at + quiet)
