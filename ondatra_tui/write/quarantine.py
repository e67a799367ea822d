"""Sets aside the rows that fail a @quarantine check, in the write's own transaction and beside the model's state."""

from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Analyzer
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.compare import preview
from ondatra_tui.compare.row_diff import difference, minus, names, same, sort_key, union, unmatched
from ondatra_tui.errors import InputError
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.redaction import redact
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier, literal, path_parts
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import QUARANTINE_PREFIX, SCHEMA, LoadState
from ondatra_tui.text import one_line, pluralize
from ondatra_tui.write.column_types import any_misfit, as_converted, text_conversions
from ondatra_tui.write.holds import rebuild_impact
from ondatra_tui.write.kinds import IncrementalLoad
from ondatra_tui.write.staging import Delta, Staged

FAILED_CHECKS = "_ondatra_checks"
_NO_CHECKS = "[]::VARCHAR[]"
Split = tuple[str, str]
"""The rows that pass the checks, and those that fail one."""


class Settlement(NamedTuple):
    """The rows of a load and of the quarantine, as relations. `set_aside` and `kept` have their failed checks."""

    added: str
    removed: str | None
    set_aside: str  # the offending rows that were not in quarantine before
    kept: str  # the quarantined rows that stay
    released: int = 0


class Quarantine:
    """One model's quarantined rows, whose table exists only while there are some. Nothing changes before `write`."""

    def __init__(self, conn: Connection, model: Model, clock: Clock) -> None:
        self.conn = conn
        self.model = model
        self.clock = clock
        self.relation = identifier(conn.catalog, SCHEMA, QUARANTINE_PREFIX + model.key)
        self.stored = self._committed = self._read()  # its `columns` leave out the failed checks
        self.measurements: dict[Check, Measurement] = {}
        self.next: Staged | None = None  # all the rows in quarantine after the write, if they change
        self._unloadable: Staged | None = None  # offending rows of the result whose key is NULL or repeated
        self._misfits: Staged | None = None  # those with text that does not fit a stored column
        self._stored_misfits: Staged | None = None
        self._set_aside = self._released = self._corrected = self._left = 0

    def _read(self) -> Staged | None:
        place = ", ".join(map(literal, (self.conn.catalog, SCHEMA, QUARANTINE_PREFIX + self.model.key)))
        if not self.conn.exists("duckdb_tables()", f"(database_name, schema_name, table_name) = ({place})"):
            return None
        columns = Columns(column for column in self.conn.columns(self.relation).items() if column[0] != FAILED_CHECKS)
        rows = self.conn.count(self.relation)
        return Staged(self.relation, columns, rows) if rows else None

    def rows_of(self, check: Check) -> str:
        """A query for the rows that failed this check, or only checks that have since been edited or removed."""
        if not self._committed:
            return f"FROM {self.model.relation} LIMIT 0"
        current = ", ".join(map(_label, (check, *self.model.quarantines)))
        return (
            f"SELECT * EXCLUDE ({FAILED_CHECKS}) FROM {self.relation} "
            f"WHERE list_contains({FAILED_CHECKS}, {_label(check)}) OR NOT list_has_any({FAILED_CHECKS}, [{current}])"
        )

    @property
    def rows(self) -> int:
        """The number of rows in quarantine after the write."""
        after = self.next or self._committed
        return after.rows if after else 0

    @property
    def has_rows(self) -> bool:
        """Whether there is something to settle even if the result has no rows."""
        return bool(self._committed or self._unloadable or self._misfits)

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
        return self._split(self._staged(self.stored.relation, self.stored.columns))[0].rows if self.stored else 0

    def leaving_rows(self) -> int:
        """Counts the quarantined rows that the write takes out of quarantine."""
        if not (self._committed and self.next):
            return 0
        after = self.next._replace(columns=self.conn.columns(self.next.relation))  # a misfit makes a column text
        return rebuild_impact(self.conn, self._committed, after).rows_lost

    def both_sides(self, table: Staged, result: Staged, *, misfits: bool = False) -> tuple[Staged, Staged]:
        """The stored rows with those in quarantine, and the result with those that were taken out of it."""
        result = self._together(result, self._unloadable)
        if misfits:
            return self._together(table, self._committed), self._together(result, self._misfits)
        return self._together(table, self.stored), result

    def empty_result(self, table: Staged, result: Staged) -> Staged:
        """Stands in for a result without rows, whose columns say nothing unless rows were taken out of it."""
        return result if self._unloadable else table.emptied()

    def read_stored_as(self, typed: Columns) -> None:
        """Gives the quarantined rows the table's types, and puts those apart whose text does not fit."""
        stored = self.stored
        if stored and (conversions := text_conversions(self.conn, typed, stored.relation, stored.columns)):
            misfits = self._staged(f"{stored.relation} WHERE {any_misfit(conversions)}", stored.columns)
            columns = Columns([*stored.columns.items(), *((name, one.type) for name, one in conversions.items())])
            fitting = Staged.of(self.conn, as_converted(stored.relation, conversions), columns)
            self.stored, self._stored_misfits = (rows if rows.rows else None for rows in (fitting, misfits))

    def without_misfits(self, result: Staged, misfit: str) -> Staged:
        """Takes the offending rows out of the result that have text which does not fit a stored column."""
        result, offenders = self._split(result, misfit, mistyped=True)
        self._misfits = offenders if offenders.rows else None
        return result

    def without_unloadable(self, result: Staged) -> Staged:
        """Takes the offending rows out of the result that lack their key, or repeat another's."""
        model, key = self.model, self.model.unique_key
        invalid = [f"{identifier(name)} IS NULL" for name in model.identifying_columns]
        if key:
            versions = f"count(DISTINCT {sort_key(result.columns)})"
            repeated = f"SELECT {names(key)} FROM {result.relation} GROUP BY {names(key)} HAVING {versions} > 1"
            invalid.append(f"({names(key)}) IN ({repeated})")
        result, offenders = self._split(result, " OR ".join(invalid))
        self._unloadable = offenders if offenders.rows else None
        if key and offenders.rows:
            cursor = identifier(model.cursor_column) if model.kind is Kind.MERGE and model.cursor_column else None
            corrects = f"{same(key)} AND {f'coalesce(b.{cursor} >= a.{cursor}, true)' if cursor else 'true'}"
            uncorrected = unmatched(offenders.relation, result.relation, corrects)
            self._unloadable = Staged.of(self.conn, f"SELECT DISTINCT * FROM {uncorrected}", result.columns)
            self._corrected = offenders.rows - self.conn.count(uncorrected)
        return result

    def start_afresh(self, result: Staged) -> Staged:
        """Takes the offending rows out of a result that replaces the table. They replace the quarantine."""
        clean, offenders = self._split(result)
        if earlier := [rows.relation for rows in (self._unloadable, self._misfits) if rows]:
            offenders = self._staged(union(offenders.relation, *earlier), result.columns)
        self._count(offenders, clean.rows)
        self.next = offenders if offenders.rows or self._committed else None
        return clean

    def settle(self, load: IncrementalLoad, delta: Delta, state: LoadState) -> Delta:
        """Takes the offending rows out of a load's delta, and adds those that leave quarantine."""
        clean, offenders = self._split(Staged(delta.added, load.columns, delta.added_rows))
        if not (offenders.rows or self.has_rows):
            self._count(offenders, clean.rows)
            return delta
        before = load.conformed(self.stored or offenders.emptied(), FAILED_CHECKS)
        passing, failing = self._split(self._staged(before, load.columns))
        delivered, quarantined = (clean.relation, offenders.relation), (passing.relation, failing.relation)
        late = {*load.new_columns, *(name for group in state.added_columns for name in group)}
        compared = {  # a row that was set aside before a column came is recognised without it
            name: type_
            for name, type_ in load.brought.items()
            if name not in late or self.conn.exists(before, f"{identifier(name)} IS NOT NULL")
        } or load.columns
        if self.model.unique_key:
            outcome = _settled_by_key(load, delivered, quarantined)
        elif delta.removed:
            outcome = _settled_by_group(load, delivered, quarantined, delta.removed)
        else:  # no correction can be recognised, so a quarantined row stays even if it passes
            added = minus(self.conn, clean.relation, passing.relation, compared)
            set_aside = minus(self.conn, offenders.relation, failing.relation, compared)
            outcome = Settlement(added, None, set_aside, union(failing.relation, passing.relation))
            self._left = passing.rows

        new = [outcome.set_aside]
        if self._unloadable:
            known = union(outcome.kept, load.stored) if self.model.unique_key else outcome.kept
            new.append(minus(self.conn, load.conformed(self._unloadable, FAILED_CHECKS), known, compared))
        added, rows = self.conn.stage(f"FROM {outcome.added}")
        self._keep(load, new, [outcome.kept], rows - outcome.released)
        self._released = outcome.released
        removed, removed_rows = self.conn.stage(f"FROM {outcome.removed}") if outcome.removed else (None, 0)
        return Delta(added, rows, removed, removed_rows)

    def exchange(self, load: IncrementalLoad, leaving: str, new: Staged, restated: str) -> tuple[Staged, str]:
        """Takes the `leaving` rows and the `restated` misfits out of quarantine, and sorts the `new` rows."""
        clean, offenders = self._split(new)
        set_aside, kept = [offenders.relation], []
        if self._unloadable:
            set_aside.append(load.conformed(self._unloadable, FAILED_CHECKS))
        if self.stored:
            kept.append(minus(self.conn, load.conformed(self.stored, FAILED_CHECKS), leaving, load.columns, None))
        if misfits := self._stored_misfits:
            self._stored_misfits = misfits._replace(relation=f"(FROM {misfits.relation} WHERE NOT {restated})")
        self._keep(load, set_aside, kept, load.delivery.rows - offenders.rows)
        return clean, offenders.relation

    def _keep(self, load: IncrementalLoad, new: list[str], kept: list[str], clean: int) -> None:
        """Makes these rows and the misfits the quarantine."""
        new_misfits, misfits = _settled_misfits(load, self._stored_misfits, self._misfits)
        after, before = self._staged(union(*kept, *new, *misfits), load.columns), self._committed
        was = before and Fingerprint.of(self.conn, before.relation)
        if (before or after.rows) and Fingerprint.of(self.conn, after.relation) != was:
            self.next = after
        self._count(self._staged(union(*new, *new_misfits), load.columns), clean)

    def write(self) -> None:
        if self.next and self.next.rows:
            self.conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.conn.catalog, SCHEMA)}")
            self.conn.rows(f"CREATE OR REPLACE TABLE {self.relation} AS FROM {self.next.relation}")
        elif self.next:
            self.conn.rows(f"DROP TABLE IF EXISTS {self.relation}")

    def _staged(self, rows: str, columns: Columns) -> Staged:
        return Staged.of(self.conn, f"FROM {rows}", columns)

    def _together(self, rows: Staged, aside: Staged | None) -> Staged:
        if not aside:
            return rows
        relation = f"(SELECT {names(rows.columns)} FROM {union(rows.relation, aside.relation)})"
        return Staged(relation, self.conn.columns(relation), rows.rows + aside.rows)

    def _count(self, set_aside: Staged, clean: int) -> None:
        self._set_aside, judged = set_aside.rows, set_aside.rows + clean
        for check in self.model.quarantines:
            failed = f"{set_aside.relation} WHERE list_contains({FAILED_CHECKS}, {_label(check)})"
            rows = set_aside.rows and self.conn.count(failed)
            sample = preview.sample(self.conn, set_aside.columns, failed) if rows else ()
            self.measurements[check] = Measurement(rows, judged, sample=sample)

    def _split(self, table: Staged, among: str = "true", *, mistyped: bool = False) -> tuple[Staged, Staged]:
        """Deletes the offending rows from a table. Gives the table, and those rows with the checks that they failed.

        In a `mistyped` table, a check that needs another type finds no offending rows.
        """
        source = f"{table.relation} AS {identifier(self.model.table)}"
        conditions = {}
        for check in self.model.quarantines if table.rows else ():
            try:
                # Counted first, since that reads only the check's own columns, and most deliveries are clean.
                condition = self._condition(check, table)
                if self.conn.value(f"SELECT count_if({condition}) FROM {source}"):
                    conditions[check] = condition
            except InputError as error:
                if not mistyped or self.conn.aborted:
                    raise InputError(f"@quarantine: {one_line(check.text)}: {error}", check.line) from None
        failed = (f"CASE WHEN {sql} THEN [{_label(check)}] ELSE {_NO_CHECKS} END" for check, sql in conditions.items())
        offending = f"{source} WHERE ({among}) AND ({' OR '.join(conditions.values()) or 'false'})"
        relation, rows = self.conn.stage(
            f"SELECT {names(table.columns)}, flatten([{', '.join([_NO_CHECKS, *failed])}]) AS {FAILED_CHECKS} "
            f"FROM {offending}"
        )
        if rows and self.conn.value(f"DELETE FROM {offending}") != rows:
            raise InputError("@quarantine has to judge a row the same each time", next(iter(conditions)).line)
        return table._replace(rows=table.rows - rows), Staged(relation, table.columns, rows)

    def _condition(self, check: Check, table: Staged) -> str:
        assert check.rule
        measured = MeasuredTable(self.conn, table.relation, self.model.table, table.columns, self.clock)
        metric = check.rule.metric
        by_column = (_failing(measured.analyzer(one), measured) for one in measured.expand(metric).values())
        failing = " OR ".join(by_column)
        if fields := [name for name in measured.fields if name not in table.columns]:
            # The condition names a struct's field as a column, which the table itself does not have.
            cells = (f"{identifier(self.model.table, *path_parts(name))} AS {identifier(name)}" for name in fields)
            failing = f"SELECT {failing} FROM (SELECT {', '.join(cells)})"
        return f"(({metric.where or 'true'}) AND ({failing}))"


def _settled_by_key(load: IncrementalLoad, delivered: Split, quarantined: Split) -> Settlement:
    """A later row with its key replaces a quarantined row, which is loaded if it passes first."""
    (clean, offending), (passing, failing) = delivered, quarantined
    outside, differs, newer = load.outside, load.differs, load.is_older("b", "a")
    failing = outside(failing, load.offered, f"{differs} AND NOT {newer}")
    passing = outside(passing, load.offered, f"NOT {newer}")
    # The table may have the key too, as when someone has corrected the row by hand.
    outdated = f"NOT ({differs}) OR {load.is_older('a', 'b')}" if load.updates_rows else "true"
    failing, passing = (outside(rows, load.stored, outdated) for rows in (failing, passing))

    filled = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in load.model.identifying_columns)
    loadable = f"{filled} AND count(*) OVER (PARTITION BY {names(load.keys)}) = 1"
    released, count = load.conn.stage(f"SELECT {names(load.columns)} FROM {passing} QUALIFY {loadable}")
    kept = union(failing, f"(FROM {passing} QUALIFY NOT ({loadable}))")
    added = union(outside(clean, released), released)
    set_aside = outside(outside(offending, released), failing)
    return Settlement(added, load.within(load.stored, added), set_aside, kept, count)


def _settled_by_group(load: IncrementalLoad, delivered: Split, quarantined: Split, removed: str) -> Settlement:
    """A delivered group is sorted afresh, unless it equals its stored and quarantined rows."""
    (clean, offending), (passing, failing), offered = delivered, quarantined, union(*delivered)
    again = load.within(failing, offered)
    changed = difference(load.conn, offered, union(removed, again), load.brought, tolerance=None).table
    kept = union(load.outside(union(failing, passing), load.offered), load.outside(again, changed))
    added, removed, set_aside = (load.within(rows, changed) for rows in (clean, removed, offending))
    return Settlement(added, removed, set_aside, kept)


def _settled_misfits(
    load: IncrementalLoad, stored: Staged | None, delivered: Staged | None
) -> tuple[list[str], list[str]]:
    """Of the rows with text that does not fit a stored column, those that are new in quarantine and those that stay."""

    def outliving(rows: str, others: str, supersedes: str = f"NOT {load.is_older('b', 'a')}") -> str:
        same_key = " AND ".join(f"a.{key}::VARCHAR = b.{key}::VARCHAR" for key in map(identifier, load.keys))
        return unmatched(rows, others, f"{same_key} AND {supersedes}") if load.keys else rows

    if not delivered:
        return [], [outliving(stored.relation, load.offered)] if stored else []
    rows = delivered.relation
    if load.model.unique_key:
        rows = outliving(rows, load.offered)
        rows = outliving(rows, load.stored, load.is_older("a", "b") if load.updates_rows else "true")
    if not stored:
        return [rows], [rows]
    shared = {name: "VARCHAR" for name in delivered.columns if name in stored.columns}
    new = minus(load.conn, rows, stored.relation, shared)
    return [new], [outliving(outliving(stored.relation, load.offered), rows), rows if load.keys else new]


def _failing(analyzer: Analyzer | None, table: MeasuredTable) -> str:
    """The condition for a row to fail a row pattern."""
    assert analyzer
    if analyzer.failing_rows_sql:
        return f"({analyzer.failing_rows_sql.removeprefix('WHERE ')})"
    # The column has the wrong type, which is no error while it has no values.
    values = table.aggregate(analyzer.aggregates)
    if (measurement := analyzer.compute(*map(values.get, analyzer.aggregates))).fixed_verdict:
        raise InputError(measurement.note)
    return "false"


def _label(check: Check) -> str:
    """SQL for the text under which a check is listed with the rows that failed it."""
    return literal(redact(check.text))
