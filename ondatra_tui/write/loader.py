"""The writer that adds a result to the accumulated rows of an incremental model."""

from functools import cached_property

from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.compare.row_diff import same, unmatched
from ondatra_tui.errors import InputError
from ondatra_tui.results import Note, NoteKind, Remedy
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.text import pluralize
from ondatra_tui.write.column_types import IncompatibleSchema
from ondatra_tui.write.cursor import LateChange, Watermark, may_read_watermark, read_watermark
from ondatra_tui.write.holds import REBUILD, rebuild_impact, shrinking, waiting
from ondatra_tui.write.kinds import LOADS, IncrementalLoad, KeylessAppend, Partition
from ondatra_tui.write.plan import Action, Days
from ondatra_tui.write.staging import Delta, Staged, ahead_of_clock, check_keys
from ondatra_tui.write.writers import Write, Writer, schema_notes


class Loader(Writer):
    """Adds a result to the accumulated rows of an incremental model."""

    def _stage(self) -> Write:
        self._check_release()
        model, plan, table = self.model, self.plan, self._table
        if plan.action is Action.RELEASE:
            write, self.loads = self._load(table._replace(rows=0), plan.loads), plan.loads
            return write
        self._check_stored_keys()
        watermark, late = self._watermark, self._late_change
        start = late.stepped_back(plan.loads.watermark) if late and model.keys else watermark.sql
        compares_all = not model.keys and plan.edited and table.rows and not plan.forward
        result = self._result(None if compares_all else start)
        # Without a key, a row that the edit has changed would pass for a new one.
        if compares_all and (impact := rebuild_impact(self.conn, table, result)).rows_lost and impact.rows_added:
            self._hold_edit(impact, result)
        if result.rows and not table.rows and not plan.loads.quarantined:  # an empty table takes the result's types
            write = self._replacing(result)
            return write._replace(delta=Delta(result.relation, write.rows), delivered=result.relation)
        loads = plan.loads._replace(watermark=watermark.text, missed=None) if plan.forward else plan.loads
        try:
            write = self._load(result, loads)
        except IncompatibleSchema as error:
            stake = f"That puts {pluralize(table.rows, 'stored row')} at stake, and {waiting(result.rows)}"
            self._hold(f"{error}. {stake}", REBUILD, result)
        self._note_changes_not_taken(write.load, result, start)
        self.notes += watermark.notes if may_read_watermark(model) else ()
        return write

    @cached_property
    def _watermark(self) -> Watermark:
        is_needed = self._table.rows and (may_read_watermark(self.model) or self.plan.forward)
        return read_watermark(self.conn, self.model, self.clock, self.loads.cursor_limit) if is_needed else Watermark()

    @cached_property
    def _late_change(self) -> LateChange | None:
        """The changes upstream, if the cursor has passed the first of them."""
        if not (self.plan.late and self._watermark.sql):
            return None
        late = LateChange(self.conn, self.model, self._table.columns, self.plan.late.values())
        return late if self.conn.value(f"SELECT {late.first} <= {self._watermark.sql}") else None

    def _note_changes_not_taken(self, load: IncrementalLoad | None, result: Staged, start: str | None) -> None:
        """Says which stored rows a load from the cursor value `start` leaves outdated, and what repairs them."""
        model, late = self.model, self._late_change
        if late and load and model.keys and (days := load.days_of(load.vanished(start))):
            text = f"keeps keys of {days} that its query no longer gives, since a load deletes none"
            self.notes.append(Note(NoteKind.CURSOR, f"{text}; `{days.command(model)} --discard` does"))
        if late and start and late.is_missed(start, result.relation):
            self._note_missed(late.days(start))
        if load and load.ignored_days:
            self._note_missed(load.ignored_days)

    def _note_missed(self, days: Days | None) -> None:
        """Notes that the load cannot take a change to these days, and remembers them for a restatement."""
        text = "may have missed a change to old rows upstream; --full-refresh takes it"
        if days:
            ends = [days.first, days.last, *(self.loads.missed or ())]
            self.loads = self.loads._replace(missed=(min(ends), max(ends)))
            text = f"cannot take a change to {days}; `{days.command(self.model)}` does"
        self.notes.append(Note(NoteKind.CURSOR, text))

    def _load(self, result: Staged, before: LoadState) -> Write:
        quarantine, self.loads = self.quarantine, self._with_lacking(before, result)
        if not result.rows and not (quarantine and quarantine.has_rows):
            return Write(needed=False)
        if quarantine and not result.rows:
            result = quarantine.empty_result(self._table, result)
        load = self._aligned(LOADS[self.model.kind] if self.model.keys else KeylessAppend, result)
        delta = load.delta(before, self.account)
        delta = quarantine.settle(load, delta, before) if quarantine else delta
        set_aside = quarantine.measurements if quarantine else {}
        rolls_back = any(evaluate(check, [one], self.clock.now).stops_write for check, one in set_aside.items())
        may_shrink = delta.removed_rows and not (self.plan.discard or rolls_back)
        if may_shrink and isinstance(load, Partition) and (groups := load.shrunk_groups(delta)):
            why = f"this load would take over half the rows of a group: {shrinking(groups)}"
            why += ", not counting those that fail @quarantine" if quarantine and quarantine.next else ""
            why += ".\nA partition replaces whole groups, so deliver late rows together with the rest of their group"
            self._hold(why, {Remedy.DISCARD: "loads it, and discards the other rows"})
        return self._writing(load, delta)

    def _with_lacking(self, loads: LoadState, result: Staged) -> LoadState:
        """The state with the stored columns that this result lacks, and those of them that nobody expects any more."""
        columns = self._table.columns
        absent = [name for name in columns if name not in result.columns or name in self.plan.lacking]
        forward, edited = self.plan.forward, self.plan.columns_edited
        retired = (
            name for name in absent if forward or name in loads.retired or (edited and name not in loads.lacking)
        )
        # A result without rows brings no NULLs, so it can only show that a column is back.
        lacking = {name: columns[name] for name in absent if result.rows or name in loads.lacking}
        return loads._replace(lacking=lacking, retired=tuple(retired))

    def _aligned(self, kind: type[IncrementalLoad], result: Staged) -> IncrementalLoad:
        if quarantine := self.quarantine:
            quarantine.read_stored_as(self._typed)
        to_fit = quarantine.both_sides(self._table, result) if quarantine else (self._table, result)
        load = kind(self.transaction, self._table, result, self.clock, to_fit)
        if self.model.unique_key:
            load.fill_gaps(self.plan.absent, quarantine.stored if quarantine else None)
        return load

    def _writing(self, load: IncrementalLoad, delta: Delta) -> Write:
        plan, table, loads = self.plan, self._table, self.loads
        if not plan.columns_edited:
            self.notes += schema_notes(table.columns, load.delivery.columns, load.retyped, loads.retired)
        reshaped = load.new_columns or (plan.forward_only and load.retyped)
        if not (delta.added_rows or delta.removed_rows or reshaped or (self.quarantine and self.quarantine.next)):
            return Write(needed=False, load=load)
        # The write leaves some rows without a value in the added and the lacking columns.
        known = {name for group in loads.added_columns for name in group}
        if late := (*load.new_columns, *(name for name in loads.lacking if name not in known)):
            self.loads = loads._replace(added_columns=(*loads.added_columns, late))
        self.loads = self.loads._replace(cursor_limit=self._raised_limit(load, delta))
        added = Fingerprint.of(self.conn, delta.added)
        removed = Fingerprint.of(self.conn, delta.removed) if delta.removed and delta.removed_rows else None
        fingerprint = Fingerprint.parse(plan.fingerprint or "").apply_delta(added, removed)
        rows = table.rows + delta.added_rows - delta.removed_rows
        return Write(rows, load=load, delta=delta, delivered=load.as_delivered(delta), fingerprint=fingerprint)

    def _raised_limit(self, load: IncrementalLoad, delta: Delta) -> int | None:
        """While the watermark ignores stored rows, its limit follows the new values that are on time, not the clock."""
        if not (self._watermark.notes and (limit := self.loads.cursor_limit) and (name := self.model.cursor_column)):
            return None
        column, ahead = identifier(name), ahead_of_clock(identifier(name), load.columns[name], self.clock)
        new = unmatched(delta.added, load.stored, same([name]))
        time = f"epoch_us(TRY_CAST({column} AS TIMESTAMPTZ)::TIMESTAMP) + 1"  # rounded up, for nanoseconds
        return int(self.conn.value(f"SELECT greatest(max({time}), {limit}) FROM {new} WHERE NOT {ahead}"))

    def _check_stored_keys(self) -> None:
        """Holds the load if the table lacks a key or the cursor, without which no stored row is recognised."""
        table = self._table
        to_check = table if self.plan.forward else table._replace(rows=0)  # only a new key can be NULL or repeated
        try:
            if table.rows:
                check_keys(self.conn, self.model, to_check, "the stored table")
        except InputError as error:
            self._hold(str(error), REBUILD)
