"""The writer that adds a result to the accumulated rows of an incremental model."""

from typing import TypeVar

from ondatra_tui.errors import InputError
from ondatra_tui.results import Note, NoteKind, Remedy
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.text import pluralize
from ondatra_tui.write.column_types import IncompatibleSchema
from ondatra_tui.write.holds import REBUILD, rebuild_impact, shrinking, waiting
from ondatra_tui.write.incremental import Delta, IncrementalLoad
from ondatra_tui.write.kinds import LOADS, KeylessAppend, Partition
from ondatra_tui.write.late import LateChange
from ondatra_tui.write.plan import Action, Days
from ondatra_tui.write.staging import Staged, check_keys
from ondatra_tui.write.watermark import Watermark, may_read_watermark, read_watermark
from ondatra_tui.write.writer import Write, Writer, schema_notes

L = TypeVar("L", bound=IncrementalLoad)


class Loader(Writer):
    """Adds a result to the accumulated rows of an incremental model."""

    def _stage(self) -> Write:
        self._check_release()
        model, plan, table, loads = self.model, self.plan, self._table(), self.plan.loads
        if plan.action is Action.RELEASE:
            return self._load(table, table._replace(rows=0), loads)._replace(loads=loads)
        self._check_stored_keys(table)
        resumes, watermark = may_read_watermark(model), Watermark()
        if table.rows and (resumes or plan.forward):
            watermark = read_watermark(self.conn, model, self.clock)
        late = LateChange(self.conn, model, table.columns, plan.late) if plan.late and watermark.text else None
        late = late if late and late.is_behind(watermark.sql) else None
        start = late.stepped_back(loads.watermark) if late and model.keys else watermark.sql
        if plan.forward:
            loads = loads._replace(watermark=watermark.text, missed=None)
        compares_all = not model.keys and plan.edited and table.rows and not plan.forward
        result = self._result(None if compares_all else start)
        # Without a key, a row that the edit has changed would pass for a new one.
        if compares_all and (impact := rebuild_impact(self.conn, table, result)).rows_lost and impact.rows_added:
            self._hold_edit(impact, result)
        if result.rows and not table.rows and not loads.quarantined:  # an empty table takes the result's types
            write = self._replacing(result)
            return write._replace(delta=Delta(result.relation, write.rows), delivered=result.relation)
        try:
            write = self._load(table, result, loads)
        except IncompatibleSchema as error:
            stake = f"That puts {pluralize(table.rows, 'stored row')} at stake, and {waiting(result.rows)}"
            self._hold(f"{error}. {stake}", REBUILD, result)
        if late and start and late.is_missed(start, result.relation):
            write = self._having_missed(write, late.days(start))
        if write.load and (days := write.load.ignored_days):
            write = self._having_missed(write, days)
        return write._replace(notes=write.notes + watermark.notes) if resumes else write

    def _having_missed(self, write: Write, days: Days | None) -> Write:
        """Notes that the load cannot take a change to these days, and remembers them for a restatement."""
        loads, text = write.loads, "cannot take a change to old rows upstream; --full-refresh does"
        if days:
            ends = [days.first, days.last, *(loads.missed or ())]
            loads = loads._replace(missed=(min(ends), max(ends)))
            text = f"cannot take a change to {days}; `{days.command(self.model)}` does"
        return write._replace(loads=loads, notes=(*write.notes, Note(NoteKind.CURSOR, text)))

    def _load(self, table: Staged, result: Staged, before: LoadState) -> Write:
        quarantine, loads = self.quarantine, self._with_lacking(before, table, result)
        if not result.rows and not (quarantine and quarantine.has_rows):
            return Write(needed=False, loads=loads)
        if quarantine and not result.rows:
            result = quarantine.empty_result(table, result)
        load = self._aligned(LOADS[self.model.kind] if self.model.keys else KeylessAppend, table, result)
        delta = load.delta(before)
        may_shrink = delta.removed_rows and not self.plan.discard
        if may_shrink and isinstance(load, Partition) and (groups := load.shrunk_groups(delta)):
            why = f"this load would take over half the rows of a group: {shrinking(groups)}"
            why += ".\nA partition replaces whole groups, so deliver late rows together with the rest of their group"
            self._hold(why, {Remedy.DISCARD: "loads it, and discards the other rows"})
        return self._writing(load, quarantine.settle(load, delta, before) if quarantine else delta, table, loads)

    def _with_lacking(self, loads: LoadState, table: Staged, result: Staged) -> LoadState:
        """The state with the stored columns that this result lacks, and those of them that nobody expects any more."""
        absent = [name for name in table.columns if name not in result.columns or name in self.plan.lacking]
        forward, edited = self.plan.forward, self.plan.columns_edited
        retired = (
            name for name in absent if forward or name in loads.retired or (edited and name not in loads.lacking)
        )
        # A result without rows brings no NULLs, so it can only show that a column is back.
        lacking = {name: table.columns[name] for name in absent if result.rows or name in loads.lacking}
        return loads._replace(lacking=lacking, retired=tuple(retired))

    def _aligned(self, kind: type[L], table: Staged, result: Staged) -> L:
        if quarantine := self.quarantine:
            quarantine.read_stored_as(self._typed)
        to_fit = quarantine.both_sides(table, result) if quarantine else (table, result)
        load = kind(self.transaction, table, result, self.clock, to_fit)
        if self.model.unique_key:
            load.fill_gaps(self.plan.absent, quarantine.stored if quarantine else None)
        return load

    def _writing(self, load: IncrementalLoad, delta: Delta, table: Staged, loads: LoadState) -> Write:
        plan, result = self.plan, load.delivery
        notes = delta.account.notes(result, self.model.cursor_column, loads.watermark)
        notes += () if plan.columns_edited else schema_notes(table.columns, result.columns, load.retyped, loads.retired)
        reshaped = load.new_columns or (plan.forward_only and load.retyped)
        if not (delta.added_rows or delta.removed_rows or reshaped or (self.quarantine and self.quarantine.changes)):
            return Write(needed=False, load=load, notes=notes, loads=loads)
        # The write leaves some rows without a value in the added and the lacking columns.
        known = {name for group in loads.added_columns for name in group}
        late = (*load.new_columns, *(name for name in loads.lacking if name not in known))
        return Write(
            rows=table.rows + delta.added_rows - delta.removed_rows,
            load=load,
            delta=delta,
            delivered=load.as_delivered(delta),
            fingerprint=self._fingerprint_after(delta),
            notes=notes,
            loads=loads._replace(added_columns=(*loads.added_columns, late)) if late else loads,
        )

    def _check_stored_keys(self, table: Staged) -> None:
        """Holds the load if the table lacks a key or the cursor, without which no stored row is recognised."""
        to_check = table if self.plan.forward else table._replace(rows=0)  # only a new key can be NULL or repeated
        try:
            if table.rows:
                check_keys(self.conn, self.model, to_check, "the stored table")
        except InputError as error:
            self._hold(str(error), REBUILD)

    def _fingerprint_after(self, delta: Delta) -> Fingerprint | None:
        added = Fingerprint.of(self.conn, delta.added)
        removed = Fingerprint.of(self.conn, delta.removed) if delta.removed and delta.removed_rows else None
        return Fingerprint.parse(self.plan.fingerprint or "").apply_delta(added, removed)
