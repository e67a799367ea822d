"""Applies a model's @quarantine checks to one write. Offending rows are set aside in the write's own transaction."""

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.compare.row_diff import names, same, sort_key
from ondatra_tui.compare.row_sets import RowSets
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.text import pluralize
from ondatra_tui.write.incremental import Delta, IncrementalLoad
from ondatra_tui.write.quarantine.misfits import settle_misfits
from ondatra_tui.write.quarantine.settlement import completed_from, settlement_for, union
from ondatra_tui.write.quarantine.sorter import RowSorter
from ondatra_tui.write.quarantine.table import FAILED_CHECKS, QuarantineTable
from ondatra_tui.write.staging import Staged, check_keys, rebuild_impact, with_valid_keys
from ondatra_tui.write.text_columns import any_misfit, as_read, text_readings


class Quarantine:
    """One model's quarantine during one write. Nothing stored changes before `write`."""

    def __init__(self, conn: Connection, model: Model, clock: Clock) -> None:
        self.conn = conn
        self.model = model
        self.table = QuarantineTable(conn, model)
        self.sorter = RowSorter(conn, model, clock)
        self.stored = self._committed = self.table.read()
        self.measurements: dict[Check, Measurement] = {}
        self._next: Staged | None = None  # all the rows in quarantine after the write, if they change
        self._unloadable: Staged | None = None  # offending rows of the result whose key is NULL or repeated
        self._misfits: Staged | None = None  # those with text that does not fit a stored column
        self._stored_misfits: Staged | None = None
        self._set_aside = self._released = self._corrected = self._left = 0

    @property
    def rows(self) -> int:
        """The number of rows in quarantine after the write."""
        after = self._next or self._committed
        return after.rows if after else 0

    @property
    def has_rows(self) -> bool:
        """Whether there is something to settle even if the result has no rows."""
        return bool(self._committed or self._unloadable or self._misfits)

    @property
    def changes(self) -> bool:
        return self._next is not None

    def notes(self) -> tuple[Note, ...]:
        texts = (
            (self._set_aside, f"set aside {{}}, so quarantine holds {self.rows:,}"),
            (self._released, "released {} from quarantine"),
            (self._corrected, "ignored {} failing @quarantine, whose key the result also has in a row that passes"),
            (self._left, "left {} in quarantine that would pass now, as only a @unique_key can rule out a correction"),
        )
        kind = NoteKind.QUARANTINE
        return tuple(Note(kind, text.format(pluralize(rows, "row")), rows) for rows, text in texts if rows)

    def passing_rows(self) -> int:
        """Counts the quarantined rows that no check would set aside now."""
        if not (stored := self.stored):
            return 0
        return stored.rows - self.sorter.extract(self._staged(stored.relation, stored.columns)).rows

    def leaving_rows(self) -> int:
        """Counts the quarantined rows that the write takes out of quarantine."""
        if not (self._committed and self._next):
            return 0
        after = self._next._replace(columns=self.conn.columns(self._next.relation))  # a misfit makes a column text
        return rebuild_impact(self.conn, self._committed, after).rows_lost

    def both_sides(self, table: Staged, result: Staged, *, misfits: bool = False) -> tuple[Staged, Staged]:
        """The stored rows with those in quarantine, and the result with those that were taken out of it."""
        result = self._together(result, self._unloadable)
        if misfits:
            return self._together(table, self._committed), self._together(result, self._misfits)
        return self._together(table, self.stored), result

    def empty_result(self, table: Staged, result: Staged) -> Staged:
        """Stands in for a result without rows, whose columns say nothing unless rows were taken out of it."""
        return result if self._unloadable else Staged(f"(FROM {table.relation} LIMIT 0)", table.columns, 0)

    def read_stored_as(self, typed: Columns) -> None:
        """Gives the quarantined rows the table's types, and puts those apart whose text does not fit."""
        if (stored := self.stored) and (readings := text_readings(self.conn, typed, stored.relation, stored.columns)):
            misfits = self._staged(f"{stored.relation} WHERE {any_misfit(readings)}", stored.columns)
            columns = Columns(
                (name, readings[name].type if name in readings else type_) for name, type_ in stored.columns.items()
            )
            fitting = Staged.of(self.conn, as_read(stored.relation, readings), columns)
            self.stored, self._stored_misfits = (rows if rows.rows else None for rows in (fitting, misfits))

    def without_misfits(self, result: Staged, misfit: str) -> Staged:
        """Takes the offending rows out of the result that have text which does not fit a stored column."""
        offenders = self.sorter.extract(result, misfit, mistyped=True)
        self._misfits = offenders if offenders.rows else None
        return result._replace(rows=result.rows - offenders.rows)

    def with_valid_keys(self, result: Staged) -> Staged:
        """Like `staging.with_valid_keys`, but a row that fails a check may lack its key, or repeat another's."""
        conn, model, key, clock = self.conn, self.model, self.model.unique_key, self.sorter.clock
        try:
            check_keys(conn, model, result, "the result")
        except InputError:
            check_keys(conn, model, result._replace(rows=0), "the result")  # raises if a key column is missing
        else:
            return result
        invalid = [f"{identifier(name)} IS NULL" for name in model.identifying_columns]
        if key:
            versions = f"count(DISTINCT {sort_key(result.columns)})"
            repeated = f"SELECT {names(key)} FROM {result.relation} GROUP BY {names(key)} HAVING {versions} > 1"
            invalid.append(f"({names(key)}) IN ({repeated})")
        offenders = self.sorter.extract(result, " OR ".join(invalid))
        self._unloadable = offenders if offenders.rows else None
        if key and offenders.rows:
            cursor = identifier(model.cursor_column) if model.kind is Kind.MERGE and model.cursor_column else None
            corrects = f"{same(key)} AND {f'coalesce(b.{cursor} >= a.{cursor}, true)' if cursor else 'true'}"
            rows, with_key = f"FROM {offenders.relation} AS a", f"JOIN {result.relation} AS b ON {corrects}"
            self._unloadable = self._staged(f"(SELECT DISTINCT a.* {rows} ANTI {with_key})", result.columns)
            self._corrected = conn.value(f"SELECT count(*) {rows} SEMI {with_key}")
        return with_valid_keys(conn, model, result._replace(rows=result.rows - offenders.rows), clock)

    def start_afresh(self, result: Staged) -> Staged:
        """Takes the offending rows out of a result that replaces the table. They replace the quarantine."""
        offenders = self.sorter.extract(result)
        clean = result._replace(rows=result.rows - offenders.rows)
        if earlier := [rows.relation for rows in (self._unloadable, self._misfits) if rows]:
            offenders = self._staged(union(offenders.relation, *earlier), result.columns)
        self._count(offenders, clean.rows)
        self._next = offenders if offenders.rows or self._committed else None
        return clean

    def settle(self, load: IncrementalLoad, delta: Delta, state: LoadState) -> Delta:
        """Takes the offending rows out of a load's delta, and adds those that leave quarantine."""
        columns, added = load.columns, Staged(delta.added, load.columns, delta.added_rows)
        if self.stored and self.model.unique_key and len(load.brought) < len(columns):
            added = self._staged(completed_from(load, delta.added, load.conformed(self.stored)), columns)
        offenders = self.sorter.extract(added)
        if not (offenders.rows or self.has_rows):
            self._count(offenders, delta.added_rows)
            return delta
        before = self.stored or offenders._replace(relation=f"(FROM {offenders.relation} LIMIT 0)")
        passing = self._staged(load.conformed(before, FAILED_CHECKS), columns)
        failing = self.sorter.extract(passing)
        settlement = settlement_for(load, failing.relation, passing.relation, state)
        outcome = settlement.settle(added.relation, offenders.relation, delta.removed)

        new = [outcome.set_aside]
        if self._unloadable:
            known = union(outcome.kept, load.stored) if self.model.unique_key else outcome.kept
            new.append(settlement.without(load.conformed(self._unloadable, FAILED_CHECKS), known))
        added = self._staged(outcome.added, columns)
        self._keep(load, new, [outcome.kept, *new], added.rows - outcome.released)
        self._released = outcome.released
        self._left = 0 if load.keys else passing.rows - failing.rows
        removed = self.conn.stage(f"FROM {outcome.removed}") if outcome.removed else (None, 0)
        return Delta(added.relation, delta.account._replace(loaded=added.rows), *removed)

    def exchange(self, load: IncrementalLoad, leaving: str, new: Staged, restated: str) -> tuple[Staged, str]:
        """Takes the `leaving` rows and the `restated` misfits out of quarantine, and sorts the `new` rows."""
        offenders = self.sorter.extract(new)
        set_aside = [
            offenders.relation,
            *([load.conformed(self._unloadable, FAILED_CHECKS)] if self._unloadable else []),
        ]
        kept = list(set_aside)
        if self.stored:
            kept.append(
                RowSets(self.conn, load.columns, {}, exact=True).minus(
                    load.conformed(self.stored, FAILED_CHECKS), leaving
                )
            )
        if misfits := self._stored_misfits:
            self._stored_misfits = misfits._replace(relation=f"(FROM {misfits.relation} WHERE NOT {restated})")
        self._keep(load, set_aside, kept, load.delivery.rows - offenders.rows)
        return new._replace(rows=new.rows - offenders.rows), offenders.relation

    def _keep(self, load: IncrementalLoad, new: list[str], kept: list[str], clean: int) -> None:
        """Makes these rows and the misfits the quarantine. The `new` ones are among the `kept`."""
        if self._misfits or self._stored_misfits:
            new_misfits, misfits = settle_misfits(load, self._stored_misfits, self._misfits)
            new, kept = [*new, *filter(None, [new_misfits])], [*kept, misfits]
        after, before = self._staged(union(*kept), load.columns), self._committed
        if (
            Fingerprint.of(self.conn, after.relation) != Fingerprint.of(self.conn, before.relation)
            if before
            else after.rows
        ):
            self._next = after
        self._count(self._staged(union(*new), load.columns), clean)

    def write(self) -> None:
        if self._next:
            self.table.replace(self._next)

    def _staged(self, rows: str, columns: Columns) -> Staged:
        return Staged.of(self.conn, f"FROM {rows}", columns)

    def _together(self, rows: Staged, aside: Staged | None) -> Staged:
        if not aside:
            return rows
        relation = f"(SELECT {names(rows.columns)} FROM {union(rows.relation, aside.relation)})"
        return Staged(relation, self.conn.columns(relation), rows.rows + aside.rows)

    def _count(self, set_aside: Staged, clean: int) -> None:
        self._set_aside, judged = set_aside.rows, set_aside.rows + clean
        self.measurements = {check: self.sorter.measure(check, set_aside, judged) for check in self.model.quarantines}
