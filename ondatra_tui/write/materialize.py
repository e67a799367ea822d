"""Materializes a model in two steps: `stage` works out what to write, and `apply` writes it."""

from typing import TYPE_CHECKING

from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import Action, StoredTable
from ondatra_tui.errors import InputError
from ondatra_tui.results import Remedy
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.store.transaction import Transaction
from ondatra_tui.text import pluralize
from ondatra_tui.write.account import Account
from ondatra_tui.write.columns import (
    after_delivery,
    constrained_columns,
    may_be_edited,
    schema_notes,
    with_late_columns,
)
from ondatra_tui.write.holds import Holds
from ondatra_tui.write.incremental import Delta
from ondatra_tui.write.keyless import KeylessAppend
from ondatra_tui.write.kinds import LOADS
from ondatra_tui.write.schema_evolution import IncompatibleSchema, has_values
from ondatra_tui.write.staging import Staged, check_keys, rebuild_impact, stage_result, with_valid_keys
from ondatra_tui.write.watermark import Watermark, may_read_watermark, read_watermark, with_cursor_variable
from ondatra_tui.write.write import Held, Write

if TYPE_CHECKING:
    from ondatra_tui.write.quarantine.quarantine import Quarantine


class Materializer:
    """Writes one model's table as its plan says, or raises Held."""

    def __init__(self, context: RunContext, transaction: Transaction, stored: StoredTable, inputs: Inputs) -> None:
        self.transaction = transaction
        self.conn = transaction.conn
        self.model = transaction.model
        self.stored = stored
        self.options = context.options
        self.clock = context.clock
        self.forward = self.model.key in self.options.forward_only
        state = stored.state
        self.edited = state is not None and (self.model.logic_hash != state.logic_hash or inputs.edited_since(state))
        """Whether the model, a setting or a model upstream was edited since the last commit."""
        self.columns_edited = state is not None and may_be_edited(self.model, inputs, state)
        self.quarantine: Quarantine | None = None
        self.quarantine_edited = state is not None and inputs.quarantine_edited_since(state)
        if self.model.quarantines or (state and state.loads.quarantined):
            from ondatra_tui.write.quarantine import quarantine

            self.quarantine = quarantine.Quarantine(self.conn, self.model, self.clock)
        self.confirmed = self.forward
        self.forward &= self.edited or not self.quarantine_edited  # otherwise it confirms only that edit
        self.holds = Holds(self.model, state, self.forward)

    def stage(self, plan: Action) -> Write:
        """Works out the write, and leaves the stored table as it is."""
        name = self.model.name
        if plan in {Action.LOAD, Action.RELEASE, Action.REBUILD_IF_LOSSLESS}:
            self._refuse_unconfirmed_release()
        match plan:
            case Action.UNMANAGED_TABLE:
                raise self.holds.held(f"{name} exists, and ondatra-tui did not build it", "replaces it")
            case Action.DROPPED:
                rows = pluralize(self.stored.state.version.rows if self.stored.state else 0, "accumulated row")
                raise self.holds.held(f"another program dropped {name}, which had {rows}. Restore it", "builds it anew")
            case Action.REBUILD_IF_LOSSLESS | Action.KIND_CHANGED:
                return self._guarded_rebuild(plan)
            case Action.LOAD:
                return self._load()
            case Action.RELEASE if self.stored.state:
                table, loads = self._table(self._stored_fingerprint.rows), self.stored.state.loads
                return self._add(table, table._replace(rows=0), loads)._replace(loads=loads)
        return Write()

    def apply(self, write: Write) -> Write:
        """Changes the table. A write that was not staged learns its rows and notes only here."""
        if write.load and write.delta:
            write.load.write(write.delta)
        elif write.replacement:
            self.transaction.replace(f"FROM {write.replacement.relation}")
        elif write.needed:
            write = self._replace_from_query()
        if not (quarantine := self.quarantine):
            return write
        quarantine.write()
        loads, notes = write.loads._replace(quarantined=quarantine.rows), write.notes + quarantine.notes()
        return write._replace(loads=loads, notes=notes, set_aside=quarantine.measurements)

    def _refuse_unconfirmed_release(self) -> None:
        """Raises Held if an edit that may be half finished would let quarantined rows into the table."""
        unconfirmed = self.options.protect_rows and self.quarantine_edited and not self.confirmed
        if unconfirmed and self.model.keys and self.quarantine and (rows := self.quarantine.passing_rows()):
            why = f"this edit lets {pluralize(rows, 'quarantined row')} into the table, for good."
            raise Held(why, {Remedy.FORWARD_ONLY: "keeps the stored rows, and loads these too"})

    def _result(self, watermark: str | None = None) -> Staged:
        return self._with_valid_keys(stage_result(self.transaction, watermark))

    def _with_valid_keys(self, result: Staged) -> Staged:
        if self.quarantine:
            return self.quarantine.with_valid_keys(result)
        return with_valid_keys(self.conn, self.model, result)

    def _clean(self, result: Staged) -> Staged:
        """A result that replaces the table, less the rows that go into quarantine."""
        return self.quarantine.start_afresh(result) if self.quarantine else result

    def _replace_from_query(self) -> Write:
        model = self.model
        if model.kind.is_external:
            return self._as_found()
        rows = with_cursor_variable(self.conn, model, lambda: self.transaction.replace(model.query))
        result = table = self._table(rows or 0)
        if model.kind.is_incremental:
            result = self._with_valid_keys(result)
        result = self._clean(result)
        if result.repeats:
            self.conn.rows(f"DELETE FROM {model.relation}")
            self.conn.rows(f"INSERT INTO {model.relation} FROM {result.relation}")
        return self._replacing(result)._replace(columns=table.columns)

    def _as_found(self) -> Write:
        """Writes nothing, and describes an external table as if it had just been written."""
        contents, key = self.transaction.contents, self.model.relation_key
        is_view = key in contents.relations and contents.relations[key].is_view  # counting would run its query
        rows = 0 if is_view else self.conn.value(f"SELECT count(*) FROM {self.model.relation}")
        known = None if is_view else contents.fingerprints.get(key)
        return self._replacing(self._table(rows))._replace(fingerprint=Fingerprint.parse(known) if known else None)

    def _replacing(self, result: Staged) -> Write:
        """A write of the whole result, with notes on how its columns changed unless the user asked for that."""
        write = Write(result.rows, replacement=result, notes=_all_loaded(result).notes())
        state = self.stored.state
        if not state or self.columns_edited or self.stored.altered or self.model.key in self.options.full_refresh:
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
        return write._replace(notes=notes, loads=LoadState(lacking=constrained_columns(self.model, lacking)))

    @property
    def _stored_fingerprint(self) -> Fingerprint:
        return Fingerprint.parse(self.stored.fingerprint or "")

    def _table(self, rows: int) -> Staged:
        return Staged(self.model.relation, self.conn.columns(self.model.relation), rows)

    def _guarded_rebuild(self, plan: Action) -> Write:
        table, result = self._table(self._stored_fingerprint.rows), self._result()
        both = self.quarantine.both_sides(table, result) if self.quarantine else (table, result)
        impact = rebuild_impact(self.conn, *both)
        if plan is Action.KIND_CHANGED or impact.rows_lost or (impact.rows_added and self.options.protect_rows):
            raise self.holds.by_edit(plan, both[0], result, impact)
        result = self._clean(result)
        if not self.model.keys and self.quarantine and (rows := self.quarantine.leaving_rows()):
            why = f"a rebuild would load {pluralize(rows, 'quarantined row')}, perhaps beside a correction"
            raise self.holds.held(why, "rebuilds the table", result, forward=True)
        return self._replacing(result)

    def _load(self) -> Write:
        assert self.stored.state
        model, table, loads = self.model, self._table(self._stored_fingerprint.rows), self.stored.state.loads
        self._check_stored_keys(table, values=self.forward)
        by_value, resumes = not model.keys, may_read_watermark(model)  # by value, an edited row passes for a new one
        needed = table.rows and (resumes or (by_value and self.forward))
        watermark = read_watermark(self.conn, model, self.clock) if needed else Watermark()
        if self.forward:
            loads = loads._replace(watermark=watermark.text if by_value else None)
        elif by_value and self.edited and table.rows:
            self._refuse_changed_rows(table)
        result = self._result(watermark.sql)
        if result.rows and not table.rows and not loads.quarantined:  # an empty table takes the result's types
            result = self._clean(result)
            delta = Delta(result.relation, _all_loaded(result))
            return self._replacing(result)._replace(delta=delta, delivered=result.relation)
        try:
            write = self._add(table, result, loads)
        except IncompatibleSchema as error:
            raise self.holds.by_schema(str(error), table, result) from None
        return write._replace(notes=write.notes + watermark.notes) if resumes else write

    def _refuse_changed_rows(self, table: Staged) -> None:
        """Raises Held if the rows that are new since an edit may be stored ones that the edit has changed."""
        result = self._result()
        impact = rebuild_impact(self.conn, table, result)
        if impact.rows_lost and impact.rows_added:
            raise self.holds.by_edit(Action.LOAD, table, result, impact)

    def _add(self, table: Staged, result: Staged, before: LoadState) -> Write:
        loads = after_delivery(before, table.columns, result, edited=self.columns_edited, forward=self.forward)
        quarantine = self.quarantine
        if not result.rows and not (quarantine and quarantine.has_rows):
            return Write(needed=False, loads=loads)
        if quarantine and not result.rows:
            result = quarantine.empty_result(table, result)
        to_fit = quarantine.both_sides(table, result) if quarantine else (table, result)
        load_class = LOADS[self.model.kind] if self.model.keys else KeylessAppend
        load = load_class(self.transaction, table, result, self.clock, to_fit)
        delta = quarantine.settle(load, load.delta(before), before) if quarantine else load.delta(before)
        notes = delta.account._replace(repeated=result.repeats).notes(self.model.cursor_column, loads.watermark)
        notes += () if self.columns_edited else schema_notes(table.columns, result.columns, load.retyped, loads.retired)
        if not (delta.added_rows or delta.removed_rows or load.new_columns or (quarantine and quarantine.changes)):
            return Write(needed=False, notes=notes, loads=loads)
        return Write(
            rows=table.rows + delta.added_rows - delta.removed_rows,
            load=load,
            delta=delta,
            delivered=load.as_delivered(delta),
            fingerprint=self._fingerprint_after(delta),
            notes=notes,
            loads=with_late_columns(loads, load.new_columns),
        )

    def _check_stored_keys(self, table: Staged, *, values: bool) -> None:
        """Raises Held if another program dropped a key or the cursor, without which no stored row is recognised."""
        try:
            if table.rows:
                check_keys(self.conn, self.model, table if values else table._replace(rows=0), "the stored table")
        except InputError as error:
            raise self.holds.held(str(error), "rebuilds the table") from None

    def _fingerprint_after(self, delta: Delta) -> Fingerprint | None:
        added = Fingerprint.of(self.conn, delta.added)
        removed = Fingerprint.of(self.conn, delta.removed) if delta.removed and delta.removed_rows else None
        return self._stored_fingerprint.apply_delta(added, removed)


def _all_loaded(result: Staged) -> Account:
    return Account(loaded=result.rows, repeated=result.repeats)
