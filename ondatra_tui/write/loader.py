"""The writer that adds a result to the accumulated rows of an incremental model."""

from typing import TypeVar

from ondatra_tui.errors import InputError
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.text import pluralize
from ondatra_tui.write.account import Account
from ondatra_tui.write.columns import after_delivery, schema_notes, with_late_columns
from ondatra_tui.write.holds import Clash, waiting
from ondatra_tui.write.incremental import Delta, IncrementalLoad
from ondatra_tui.write.keyless import KeylessAppend
from ondatra_tui.write.kinds import LOADS, Partition
from ondatra_tui.write.late import LateChange, missed
from ondatra_tui.write.plan import Action, Days
from ondatra_tui.write.schema_evolution import IncompatibleSchema
from ondatra_tui.write.staging import Staged, check_keys, rebuild_impact
from ondatra_tui.write.watermark import Watermark, may_read_watermark, read_watermark
from ondatra_tui.write.write import Write
from ondatra_tui.write.writer import Writer

L = TypeVar("L", bound=IncrementalLoad)


class Loader(Writer):
    """Adds a result to the accumulated rows of an incremental model."""

    def _stage(self) -> Write:
        self._weigh_release()
        model, plan, table, loads = self.model, self.plan, self._table(), self.plan.loads
        if plan.action is Action.RELEASE:
            return self._load(table, table._replace(rows=0), loads)._replace(loads=loads)
        self._check_stored_keys(table)
        resumes = may_read_watermark(model)
        watermark = (
            read_watermark(self.conn, model, self.clock) if table.rows and (resumes or plan.forward) else Watermark()
        )
        late = self._late_change(table, watermark)
        start = late.stepped_back(watermark, loads.watermark) if late and model.keys else watermark
        if plan.forward:
            loads = loads._replace(watermark=watermark.text, missed=None)
        compares_all = not model.keys and plan.edited and table.rows and not plan.forward
        result = self._result(None if compares_all else start.sql)
        if compares_all:  # without a key, a row that the edit has changed would pass for a new one
            self._weigh(rebuild_impact(self.conn, table, result), result)
        if result.rows and not table.rows and not loads.quarantined:  # an empty table takes the result's types
            write = self._replacing(result)
            return write._replace(delta=Delta(result.relation, Account(write.rows)), delivered=result.relation)
        try:
            write = self._load(table, result, loads)
        except IncompatibleSchema as error:
            stake = f"That puts {pluralize(table.rows, 'stored row')} at stake, and {waiting(result.rows)}"
            self._weigh(Clash(f"{error}. {stake}"), result)
            raise
        unread = (
            loads.watermark if model.keys else watermark.text
        )  # the cursor value up to which nothing was read again
        if late and unread and late.is_behind(unread) and not late.is_within(result.relation):
            write = self._having_missed(write, late.days(unread))
        if write.load and (days := write.load.ignored_days):
            write = self._having_missed(write, days)
        return write._replace(notes=write.notes + watermark.notes) if resumes else write

    def _late_change(self, table: Staged, watermark: Watermark) -> LateChange | None:
        """The changes upstream, if the cursor has passed any of them."""
        if not (self.plan.late and watermark.text):
            return None
        late = LateChange(self.conn, self.model, table.columns, self.plan.late)
        return late if late.is_behind(watermark.text) else None

    def _having_missed(self, write: Write, days: Days | None) -> Write:
        loads, note = missed(self.model, write.loads, days)
        return write._replace(loads=loads, notes=(*write.notes, note))

    def _load(self, table: Staged, result: Staged, before: LoadState) -> Write:
        plan, quarantine = self.plan, self.quarantine
        loads = after_delivery(before, table.columns, result, plan)
        if not result.rows and not (quarantine and quarantine.has_rows):
            return Write(needed=False, loads=loads)
        if quarantine and not result.rows:
            result = quarantine.empty_result(table, result)
        load = self._aligned(LOADS[self.model.kind] if self.model.keys else KeylessAppend, table, result)
        if self.model.unique_key and quarantine and quarantine.stored:
            load.fill_from(load.one_for_each_key(load.conformed(quarantine.stored)), plan.absent)
        if load.updates_rows:
            load.fill_from(load.stored, plan.absent)
        delta = load.delta(before)
        if isinstance(load, Partition) and delta.removed_rows:
            self._weigh(load.shrunk_groups(delta))
        return self._writing(load, quarantine.settle(load, delta, before) if quarantine else delta, table, loads)

    def _aligned(self, kind: type[L], table: Staged, result: Staged) -> L:
        if self.quarantine:
            self.quarantine.read_stored_as(self._typed)
        to_fit = self.quarantine.both_sides(table, result) if self.quarantine else (table, result)
        return kind(self.transaction, table, result, self.clock, to_fit)

    def _writing(self, load: IncrementalLoad, delta: Delta, table: Staged, loads: LoadState) -> Write:
        plan, result = self.plan, load.delivery
        notes = delta.account.with_dropped(result).notes(self.model.cursor_column, loads.watermark)
        notes += () if plan.columns_edited else schema_notes(table.columns, result.columns, load.retyped, loads.retired)
        reshaped = load.new_columns or (plan.forward_only and load.retyped)
        if not (delta.added_rows or delta.removed_rows or reshaped or (self.quarantine and self.quarantine.changes)):
            return Write(needed=False, load=load, notes=notes, loads=loads)
        return Write(
            rows=table.rows + delta.added_rows - delta.removed_rows,
            load=load,
            delta=delta,
            delivered=load.as_delivered(delta),
            fingerprint=self._fingerprint_after(delta),
            notes=notes,
            loads=with_late_columns(loads, load.new_columns),
        )

    def _check_stored_keys(self, table: Staged) -> None:
        """Holds the load if the table lacks a key or the cursor, without which no stored row is recognised."""
        to_check = table if self.plan.forward else table._replace(rows=0)  # only a new key can be NULL or repeated
        try:
            if table.rows:
                check_keys(self.conn, self.model, to_check, "the stored table")
        except InputError as error:
            self._weigh(Clash(str(error)))

    def _fingerprint_after(self, delta: Delta) -> Fingerprint | None:
        added = Fingerprint.of(self.conn, delta.added)
        removed = Fingerprint.of(self.conn, delta.removed) if delta.removed and delta.removed_rows else None
        return Fingerprint.parse(self.plan.fingerprint or "").apply_delta(added, removed)
