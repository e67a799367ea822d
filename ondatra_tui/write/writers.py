"""The three ways to bring a model's table up to date: replace it, load into it, or observe another program's."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

from ondatra_tui.checks.clock import Clock
from ondatra_tui.errors import InputError
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.lookup import table_names
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.store.transaction import Transaction
from ondatra_tui.text import did_you_mean, pluralize
from ondatra_tui.write.account import Account
from ondatra_tui.write.columns import after_delivery, constrained_columns, schema_notes, with_late_columns
from ondatra_tui.write.holds import Clash, Loss, Misfit, Release, Risk, hold, waiting
from ondatra_tui.write.incremental import Delta
from ondatra_tui.write.keyless import KeylessAppend
from ondatra_tui.write.kinds import LOADS, Partition
from ondatra_tui.write.plan import Action, Plan
from ondatra_tui.write.quarantine.quarantine import Quarantine
from ondatra_tui.write.schema_evolution import IncompatibleSchema, has_values
from ondatra_tui.write.staging import Staged, check_keys, lost_rows, rebuild_impact, stage_result, with_valid_keys
from ondatra_tui.write.text_columns import any_misfit, as_read, check_text_cursor, guarded_columns, text_readings
from ondatra_tui.write.watermark import Watermark, may_read_watermark, read_watermark, with_cursor_variable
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
        return write._replace(notes=notes, loads=LoadState(lacking=constrained_columns(self.model, lacking)))


class Replacer(Writer):
    """Makes a table or a view anew. If that could lose accumulated rows, it compares the result with them first."""

    def _stage(self) -> Write:
        if self.plan.action is not Action.REPLACE:
            return self._after_edit()
        if self.plan.weighs_loss and self.plan.fingerprint:
            return self._refreshed()
        may_be_refused = self._typed or self.model.kind.is_incremental  # read now, while the stored table is there
        if may_be_refused and self.transaction.dry_run:  # a dry run cannot roll one model back
            return self._replacing(self._result())
        return Write()

    def _apply(self, write: Write) -> Write:
        if write.replacement:
            return super()._apply(write)
        model = self.model  # built in place, which spares a copy
        table = self._table(with_cursor_variable(self.conn, model, lambda: self.transaction.replace(model.query)) or 0)
        write = self._replacing(self._vetted(table))
        if write.replacement and write.replacement.relation != table.relation:
            return super()._apply(write)
        return write._replace(columns=table.columns)

    def _after_edit(self) -> Write:
        self._weigh_release()
        table, result = self._table(), self._result()
        both = self.quarantine.both_sides(table, result, misfits=True) if self.quarantine else (table, result)
        self._weigh(rebuild_impact(self.conn, *both), result)
        write = self._replacing(result)
        if self.quarantine and not self.model.keys:
            self._weigh(Release(self.quarantine.leaving_rows()), write.replacement)
        return write

    def _refreshed(self) -> Write:
        table = self._table()
        write = self._replacing(self._result())
        assert write.replacement
        lost = lost_rows(self.conn, self.model, table, write.replacement)
        self._weigh(Loss(lost, table.rows))
        text = f"the full refresh discards {lost:,} of {pluralize(table.rows, 'stored row')}"
        return write._replace(notes=(*write.notes, Note(NoteKind.ROWS, text, lost))) if lost else write


class Loader(Writer):
    """Adds a result to the accumulated rows of an incremental model."""

    def _stage(self) -> Write:
        self._weigh_release()
        model, plan, table, loads = self.model, self.plan, self._table(), self.plan.loads
        if plan.action is Action.RELEASE:
            return self._load(table, table._replace(rows=0), loads)._replace(loads=loads)
        self._check_stored_keys(table)
        by_value, resumes = not model.keys, may_read_watermark(model)  # by value, an edited row passes for a new one
        needed = table.rows and (resumes or (by_value and plan.forward))
        watermark = read_watermark(self.conn, model, self.clock) if needed else Watermark()
        if plan.forward:
            loads = loads._replace(watermark=watermark.text if by_value else None)
        compares_all = by_value and plan.edited and table.rows and not plan.forward
        result = self._result(None if compares_all else watermark.sql)
        if compares_all:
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
        return write._replace(notes=write.notes + watermark.notes) if resumes else write

    def _load(self, table: Staged, result: Staged, before: LoadState) -> Write:
        plan, quarantine = self.plan, self.quarantine
        loads = after_delivery(before, table.columns, result, edited=plan.columns_edited, forward=plan.forward)
        if not result.rows and not (quarantine and quarantine.has_rows):
            return Write(needed=False, loads=loads)
        if quarantine:
            quarantine.read_stored_as(self._typed)
            result = result if result.rows else quarantine.empty_result(table, result)
        to_fit = quarantine.both_sides(table, result) if quarantine else (table, result)
        load_class = LOADS[self.model.kind] if self.model.keys else KeylessAppend
        load = load_class(self.transaction, table, result, self.clock, to_fit)
        delta = load.delta(before)
        if isinstance(load, Partition) and delta.removed_rows:
            self._weigh(load.shrunk_groups(delta))
        delta = quarantine.settle(load, delta, before) if quarantine else delta
        notes = delta.account.with_dropped(result).notes(self.model.cursor_column, loads.watermark)
        notes += () if plan.columns_edited else schema_notes(table.columns, result.columns, load.retyped, loads.retired)
        reshaped = load.new_columns or (plan.forward_only and load.retyped)
        if not (delta.added_rows or delta.removed_rows or reshaped or (quarantine and quarantine.changes)):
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


class Observer(Writer):
    """Describes a table that another program builds, and writes nothing."""

    writes = False

    def _stage(self) -> Write:
        contents, key = self.transaction.contents, self.model.relation_key
        if key not in contents.relations:
            self._require_attached_table()
        is_view = key in contents.relations and contents.relations[key].is_view  # counting would run its query
        rows = 0 if is_view else self.conn.value(f"SELECT count(*) FROM {self.model.relation}")
        known, table = None if is_view else contents.fingerprints.get(key), self._table(rows)
        fingerprint = Fingerprint.parse(known) if known else None
        return self._replacing(table)._replace(replacement=None, columns=table.columns, fingerprint=fingerprint)

    def _require_attached_table(self) -> None:
        """Raises InputError unless the table is in a database that config/ attaches."""
        model, conn = self.model, self.conn
        parts, tables = model.source or (model.schema, model.table), table_names(conn)
        if any(table.answers_to(parts) for table in tables):
            return
        name = ".".join(parts)
        if model.dbt:
            raise InputError(f"{name} does not exist yet. {model.dbt.build_hint}")
        if len(parts) == 3:
            catalogs = {catalog.lower() for (catalog,) in conn.rows("SELECT database_name FROM duckdb_databases()")}
            if parts[0].lower() not in catalogs:
                raise InputError(f"there is no database {parts[0]}; attach it in config/, with READ_ONLY")
        near = did_you_mean(name, (".".join(table.shortest(conn)) for table in tables))
        hint = "Another program has to build it, as the model is external."
        raise InputError(f"{name} does not exist yet{near or '.'} {hint}")


def writer_for(transaction: Transaction, plan: Plan, clock: Clock) -> Writer:
    if plan.action in {Action.LOAD, Action.RELEASE}:
        return Loader(transaction, plan, clock)
    return (Observer if transaction.model.kind.is_external else Replacer)(transaction, plan, clock)
