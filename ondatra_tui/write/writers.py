"""What all writers share, and the two that load nothing: one replaces a table, and one only observes it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, NoReturn

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.errors import InputError, NullKey
from ondatra_tui.project.model import Model
from ondatra_tui.results import Note, NoteKind, Remedy
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.session import Transaction
from ondatra_tui.store.state.contents import table_names
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState, ModelState
from ondatra_tui.text import did_you_mean, one_line, pluralize
from ondatra_tui.write.column_types import any_misfit, as_converted, guarded_columns, has_values, text_conversions
from ondatra_tui.write.cursor import changed_times, check_text_cursor, may_lack_text, stage_result, with_cursor_variable
from ondatra_tui.write.holds import REBUILD, REBUILD_OR_KEEP, Held, RebuildImpact, lost_rows, rebuild_impact
from ondatra_tui.write.kinds import Account, IncrementalLoad
from ondatra_tui.write.plan import Action, Plan
from ondatra_tui.write.quarantine import Quarantine
from ondatra_tui.write.staging import Delta, RepeatedKey, Staged, check_keys, newest_versions, without_copies


class Write(NamedTuple):
    """A write to a model's table. By default it replaces the table straight from the query, with nothing staged."""

    rows: int = 0  # of the table after the write, where that is known
    needed: bool = True  # false for a load that found nothing to write
    replacement: Staged | None = None
    load: IncrementalLoad | None = None
    delta: Delta | None = None  # without one, every row is new
    gained: Delta | None = None  # the rows that a rebuild adds to the stored ones
    delivered: str | None = None  # the new rows as a load's constraints see them
    fingerprint: Fingerprint | None = None  # of the table after the write, if that is known without a scan
    columns: Columns | None = None  # of the table after the write, if they have been read
    notes: tuple[Note, ...] = ()
    loads: LoadState = LoadState()
    set_aside: Mapping[Check, Measurement] = {}  # for each @quarantine check, the new rows that failed it


class Writer(ABC):
    """Carries out a model's plan in two steps, between which the committed rows can be read for the last time."""

    def __init__(self, transaction: Transaction, plan: Plan, clock: Clock) -> None:
        self.transaction = transaction
        self.conn = transaction.conn
        self.model = transaction.model
        self.plan = plan
        self.clock = clock
        self.account = Account()
        self.notes: list[Note] = []
        self.loads = plan.loads  # as they will be after the write
        self.takes_late = plan.action is not Action.RELEASE  # or else the changes upstream are left to the next load
        has_quarantine = (self.model.quarantines or plan.loads.quarantined) and not self.model.kind.is_external
        self.quarantine = Quarantine(self.conn, self.model, clock) if has_quarantine else None

    def stage(self) -> Write:
        """Works out the write, or raises Held. The stored table stays as it is."""
        name, state = self.model.name, self.plan.state
        if self.plan.action is Action.UNMANAGED_TABLE:
            self._hold(f"{name} exists, and ondatra-tui did not build it", {Remedy.FULL_REFRESH: "replaces it"})
        if self.plan.action is Action.DROPPED and state:
            why = f"another program dropped {name}, which had {pluralize(state.version.rows, 'accumulated row')}"
            self._hold(f"{why}. Restore it", {Remedy.FULL_REFRESH: "builds it anew"})
        return self._stage()

    def apply(self, write: Write) -> Write:
        """Changes the table. A write that was not staged learns its rows only here, and may still be held."""
        plan, quarantine = self.plan, self.quarantine
        write = self._apply(write)
        seen = {key: change.token for key, change in plan.late.items() if self.takes_late}
        changed = changed_times(self.conn, self.model, write.delta or write.gained, plan.followers)
        limit = (self.loads.cursor_limit or self.clock.future_cutoff) if self.model.cursor_column else None
        loads = self.loads._replace(changed=changed, seen={**plan.loads.seen, **seen}, cursor_limit=limit)
        notes = (*self.account.notes(self.model.cursor_column, loads.watermark), *self.notes)
        if not quarantine:
            return write._replace(loads=loads, notes=notes)
        quarantine.write()
        loads = loads._replace(quarantined=quarantine.rows)
        return write._replace(loads=loads, notes=notes + quarantine.notes(), set_aside=quarantine.measurements)

    @abstractmethod
    def _stage(self) -> Write: ...

    def _apply(self, write: Write) -> Write:
        if write.load and write.delta:
            write.load.write(write.delta)
        elif write.replacement:
            self.transaction.replace(f"FROM {write.replacement.relation}")
        return write

    def _hold(self, why: str, remedies: dict[Remedy, str], result: Staged | None = None) -> NoReturn:
        """Refuses the write. The `remedies` say what each option that releases it would do."""
        if self.plan.forward and Remedy.DISCARD not in remedies:
            why = f"--forward-only is refused, as the rows cannot be kept: {why}"
        if result and Remedy.FORWARD_ONLY not in remedies:
            why += ".\n--forward-only cannot keep the rows here"
        raise Held(f"{why}.", remedies, result)

    def _hold_edit(self, impact: RebuildImpact, result: Staged) -> NoReturn:
        model, state = self.model, self.plan.state
        assert state
        edit = "an edit upstream or a setting" if model.logic_hash == state.logic_hash else "this edit"
        if self.plan.action is Action.KIND_CHANGED:
            edit = f"the change from {state.kind} to {model.kind}"
        self._hold(f"{edit} {impact}", REBUILD_OR_KEEP if model.kind.is_incremental else REBUILD, result)

    def _check_release(self) -> None:
        """Holds an edit that may be half finished, if it would let quarantined rows into the table."""
        unconfirmed = self.plan.protect_rows and self.plan.quarantine_edited and not self.plan.forward_only
        if unconfirmed and self.model.keys and self.quarantine and (rows := self.quarantine.passing_rows()):
            why = f"this edit lets {pluralize(rows, 'quarantined row')} into the table, for good"
            self._hold(why, {Remedy.FORWARD_ONLY: "keeps the stored rows, and loads these too"})

    @cached_property
    def _table(self) -> Staged:
        """The model's table as it is stored."""
        return self._with_rows(Fingerprint.parse(self.plan.fingerprint or "").rows)

    def _with_rows(self, rows: int) -> Staged:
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
            with suppress(NullKey, RepeatedKey):
                check_keys(self.conn, self.model, result)
                return result
            result = self.quarantine.without_unloadable(result)
        try:
            check_keys(self.conn, self.model, result)
        except RepeatedKey:
            newest = newest_versions(self.conn, self.model, result, self.clock)
            self.account.older = result.rows - newest.rows
            result = without_copies(self.conn, newest)
            self.account.repeats = newest.rows - result.rows
            check_keys(self.conn, self.model, result)
        return result

    def _in_stored_types(self, result: Staged) -> Staged:
        conversions = text_conversions(self.conn, self._typed, result.relation, result.columns)
        if self.quarantine and conversions:
            result = self.quarantine.without_misfits(result, any_misfit(conversions))
        for name, conversion in list(conversions.items()):
            first = f"min({identifier(name)})::VARCHAR"
            value, rows = self.conn.row(f"SELECT {first}, count(*) FROM {result.relation} WHERE {conversion.misfit}")
            if rows:
                self._check_misfit(name, value, rows)
                del conversions[name]
                self._typed = Columns(column for column in self._typed.items() if fold(column[0]) != fold(name))
        return Staged.of(self.conn, as_converted(result.relation, conversions)) if conversions else result

    def _check_misfit(self, column: str, value: str, rows: int) -> None:
        """Holds a delivery that would turn a column into text, unless the user has asked for that."""
        if self.plan.forward_only or (self.plan.full_refresh and self.plan.discard):
            return
        found = f"{pluralize(rows, 'row')} with text that does not fit, such as {one_line(literal(value), 60)}"
        why = f"{column} is stored as {self._typed[column]}, and the delivery has {found}"
        is_cursor = column.lower() == (self.model.cursor_column or "").lower()
        remedies = {} if is_cursor else {Remedy.FORWARD_ONLY: f"keeps the rows, and turns {column} into text"}
        self._hold(f"{why}.\nCorrect it, or cast it in the query", remedies)

    def _replacing(self, result: Staged) -> Write:
        """A write of the whole result but for the rows that go into quarantine, with notes on its columns."""
        result = self.quarantine.start_afresh(result) if self.quarantine else result
        self.loads = LoadState()
        if self.plan.expects_same_columns and self.plan.state:
            self._note_columns(self.plan.state, result)
        return Write(result.rows, replacement=result)

    def _note_columns(self, state: ModelState, result: Staged) -> None:
        # The new table will not have a lacking column, so the state remembers it while a constraint reads it.
        before = Columns((_constrained(self.model, state.loads.lacking) | dict(state.version.columns)).items())
        lacking = {name: type_ for name, type_ in before.items() if name not in result.columns}
        retyped = [
            name
            for name, type_ in result.columns.items()
            if before.get(name, type_) != type_
            if state.version.rows and has_values(self.conn, name, result.side(name))
        ]
        self.notes += schema_notes(before, result.columns, retyped)
        in_older_files = {name: type_ for name, type_ in result.columns.items() if name in self.plan.lacking}
        self.loads = LoadState(lacking=_constrained(self.model, lacking) | in_older_files)


class Replacer(Writer):
    """Makes a table or a view anew. If that could lose accumulated rows, it compares the result with them first."""

    def _stage(self) -> Write:
        if self.plan.action is not Action.REPLACE:
            return self._after_edit()
        if self.plan.weighs_loss and self.plan.fingerprint:
            return self._refreshed()
        may_be_refused = self._typed or self.model.kind.is_incremental  # read now, while the stored table is there
        if may_be_refused and self.transaction.session.dry_run:  # a dry run cannot roll one model back
            return self._replacing(self._result())
        return Write()

    def _apply(self, write: Write) -> Write:
        if write.replacement:
            return super()._apply(write)
        build = partial(self.transaction.replace, self.model.query)  # in place, which spares a copy
        table = self._with_rows(with_cursor_variable(self.conn, self.model, build) or 0)
        write = self._replacing(self._result() if may_lack_text(self.conn, self.model, table) else self._vetted(table))
        if write.replacement and write.replacement.relation != table.relation:
            return super()._apply(write)
        return write._replace(columns=table.columns)

    def _after_edit(self) -> Write:
        self._check_release()
        plan, quarantine, table, result = self.plan, self.quarantine, self._table, self._result()
        both = quarantine.both_sides(table, result, misfits=True) if quarantine else (table, result)
        impact = rebuild_impact(self.conn, *both)
        if plan.action is Action.KIND_CHANGED or impact.rows_lost or (impact.rows_added and plan.protect_rows):
            self._hold_edit(impact, result)
        write = self._replacing(result)
        if quarantine and not self.model.keys and (rows := quarantine.leaving_rows()):
            why = f"a rebuild would load {pluralize(rows, 'quarantined row')}, perhaps beside a correction"
            self._hold(why, REBUILD_OR_KEEP, write.replacement)
        return write._replace(gained=Delta(impact.added, impact.rows_added) if impact.added else None)

    def _refreshed(self) -> Write:
        table, write = self._table, self._replacing(self._result())
        assert write.replacement
        if lost := lost_rows(self.conn, self.model, table, write.replacement):
            rows = f"{lost:,} of {pluralize(table.rows, 'stored row')}"
            if not self.plan.discard:
                remedies = {Remedy.FULL_REFRESH: "rebuilds the table, and discards them"}
                self._hold(f"a rebuild would lose {rows}", remedies)
            self.notes.append(Note(NoteKind.ROWS, f"the full refresh discards {rows}", lost))
        return write


class Observer(Writer):
    """Describes a table that another program builds, and writes nothing."""

    def _stage(self) -> Write:
        contents, key = self.transaction.session.contents, self.model.relation_key
        if key not in contents.relations:
            self._require_attached_table()
        is_view = key in contents.relations and contents.relations[key].is_view  # counting would run its query
        rows = 0 if is_view else self.conn.count(self.model.relation)
        known, table = None if is_view else contents.fingerprints.get(key), self._with_rows(rows)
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


def _constrained(model: Model, columns: Mapping[str, str]) -> dict[str, str]:
    """Those of the columns that one of the model's constraints names."""
    texts = (check.text for check in model.checks if check.level is Level.CONSTRAINT)
    named = {fold(token.value) for text in texts for token in tokenize(text)}
    return {name: type_ for name, type_ in columns.items() if fold(name) in named}


def schema_notes(
    before: Mapping[str, str], delivered: Mapping[str, str], retyped: Iterable[str], retired: Iterable[str] = ()
) -> list[Note]:
    """Notes on the columns that a delivery adds, lacks or retypes. It is not expected to have the `retired` ones."""
    changes = {
        "adds": [f"{name} ({type_})" for name, type_ in delivered.items() if name not in before],
        "lacks": [name for name in before if name not in delivered and name not in retired],
        "retypes": [f"{name} ({before[name]} to {delivered[name]})" for name in retyped],
    }
    return [
        Note(NoteKind.SCHEMA, f"the delivery {verb} the column{'s' if len(columns) > 1 else ''} {', '.join(columns)}")
        for verb, columns in changes.items()
        if columns
    ]
