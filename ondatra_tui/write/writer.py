"""What all writers share: the two steps of a write, and what a result has to be like before it is written."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

from ondatra_tui.checks.clock import Clock
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.store.transaction import Transaction
from ondatra_tui.write.account import Account
from ondatra_tui.write.columns import constrained_columns, schema_notes
from ondatra_tui.write.holds import Misfit, Release, Risk, hold
from ondatra_tui.write.late import changed_times
from ondatra_tui.write.plan import Action, Plan
from ondatra_tui.write.quarantine.quarantine import Quarantine
from ondatra_tui.write.schema_evolution import has_values
from ondatra_tui.write.staging import Staged, stage_result, with_valid_keys
from ondatra_tui.write.text_columns import any_misfit, as_read, check_text_cursor, guarded_columns, text_readings
from ondatra_tui.write.write import Write


class Writer(ABC):
    """Carries out a model's plan in two steps, between which the committed rows can be read for the last time."""

    writes: ClassVar[bool] = True

    def __init__(self, transaction: Transaction, plan: Plan, clock: Clock) -> None:
        self.transaction = transaction
        self.conn = transaction.conn
        self.model = transaction.model
        self.plan = plan
        self.clock = clock
        has_quarantine = plan.action is not Action.CHECK_ONLY and (self.model.quarantines or plan.loads.quarantined)
        self.quarantine = Quarantine(self.conn, self.model, clock) if has_quarantine and self.writes else None

    def stage(self) -> Write:
        """Works out the write, or raises Held. The stored table stays as it is."""
        if self.plan.action is Action.CHECK_ONLY:
            return Write(needed=False, loads=self.plan.loads)
        self._weigh()
        return self._stage()

    def apply(self, write: Write) -> Write:
        """Changes the table. A write that was not staged learns its rows only here, and may still be held."""
        if write.needed:
            write = self._apply(write)
        write = write._replace(loads=self._with_changes(write))
        if not (quarantine := self.quarantine):
            return write
        quarantine.write()
        loads, notes = write.loads._replace(quarantined=quarantine.rows), write.notes + quarantine.notes()
        return write._replace(loads=loads, notes=notes, set_aside=quarantine.measurements)

    @abstractmethod
    def _stage(self) -> Write: ...

    def _apply(self, write: Write) -> Write:
        if write.load and write.delta:
            write.load.write(write.delta)
        elif write.replacement:
            self.transaction.replace(f"FROM {write.replacement.relation}")
        return write

    def _with_changes(self, write: Write) -> LoadState:
        """The state with the changes that models downstream have yet to see, and those that this one has seen."""
        plan = self.plan
        if plan.action is Action.CHECK_ONLY or plan.repair:  # a restatement carries its changes downstream itself
            return write.loads
        seen = {key: change.token for key, change in plan.late.items() if plan.action is not Action.RELEASE}
        changed = changed_times(self.conn, self.model, write.delta, plan.followers)
        return write.loads._replace(changed=changed, seen={**plan.loads.seen, **seen})

    def _weigh(self, risk: Risk | None = None, result: Staged | None = None) -> None:
        if held := hold(self.model, self.plan, risk, result):
            raise held

    def _weigh_release(self) -> None:
        """Holds an edit that may be half finished, if it would let quarantined rows into the table."""
        unconfirmed = self.plan.protect_rows and self.plan.quarantine_edited and not self.plan.forward_only
        if unconfirmed and self.model.keys and self.quarantine:
            self._weigh(Release(self.quarantine.passing_rows()))

    def _table(self, rows: int | None = None) -> Staged:
        """The model's table, which has its stored rows unless `rows` says otherwise."""
        rows = Fingerprint.parse(self.plan.fingerprint or "").rows if rows is None else rows
        return Staged(self.model.relation, self.conn.columns(self.model.relation), rows)

    @cached_property
    def _typed(self) -> Columns:
        """The stored columns that must not turn into text."""
        guarded = self.plan.keeps_types and self.plan.fingerprint
        return guarded_columns(self.conn, self.model.relation) if guarded else Columns()

    def _result(self, watermark: str | None = None) -> Staged:
        return self._vetted(stage_result(self.transaction, watermark))

    def _vetted(self, result: Staged) -> Staged:
        """The result in the stored types and with valid keys. Raises Held or InputError if it cannot have those."""
        result, cursor = self._in_stored_types(result), self.model.cursor_column
        if not self.model.kind.is_incremental:
            return result
        if cursor and result.rows and result.columns.get(cursor) == "VARCHAR":
            loaded = self.plan.action is Action.LOAD and cursor in self.conn.columns(self.model.relation)
            lowest = f"(SELECT min({identifier(cursor)}) AS {identifier(cursor)} FROM {self.model.relation})"
            check_text_cursor(self.conn, cursor, result.relation, *([lowest] if loaded else []))
        if self.quarantine:
            return self.quarantine.with_valid_keys(result)
        return with_valid_keys(self.conn, self.model, result, self.clock)

    def _in_stored_types(self, result: Staged) -> Staged:
        readings = text_readings(self.conn, self._typed, result.relation, result.columns)
        if self.quarantine and readings:
            result = self.quarantine.without_misfits(result, any_misfit(readings))
        for name, reading in list(readings.items()):
            first = f"min({identifier(name)})::VARCHAR"
            value, rows = self.conn.row(f"SELECT {first}, count(*) FROM {result.relation} WHERE {reading.misfit}")
            if rows:
                self._weigh(Misfit(name, self._typed[name], value, rows))
                del readings[name]
                self._typed = Columns(column for column in self._typed.items() if fold(column[0]) != fold(name))
        return Staged.of(self.conn, as_read(result.relation, readings)) if readings else result

    def _replacing(self, result: Staged) -> Write:
        """A write of the whole result but for the rows that go into quarantine, with notes on its columns."""
        result = self.quarantine.start_afresh(result) if self.quarantine else result
        write = Write(
            result.rows, replacement=result, notes=Account().with_dropped(result).notes(self.model.cursor_column)
        )
        if not (self.plan.expects_same_columns and (state := self.plan.state)):
            return write
        # The new table will not have a lacking column, so the state remembers it while a constraint reads it.
        before = Columns((constrained_columns(self.model, state.loads.lacking) | dict(state.version.columns)).items())
        lacking = {name: type_ for name, type_ in before.items() if name not in result.columns}
        retyped = [
            name
            for name, type_ in result.columns.items()
            if before.get(name, type_) != type_
            if state.version.rows and has_values(self.conn, name, result.side(name))
        ]
        notes = write.notes + schema_notes(before, result.columns, retyped)
        in_older_files = {name: type_ for name, type_ in result.columns.items() if name in self.plan.lacking}
        loads = LoadState(lacking=constrained_columns(self.model, lacking) | in_older_files)
        return write._replace(notes=notes, loads=loads)
