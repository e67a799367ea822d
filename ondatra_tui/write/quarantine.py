"""Sets aside the rows that fail a @quarantine check, in the write's own transaction and beside the model's state."""

from ondatra_tui.checks.analyzers.base import Analyzer
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.compare import preview
from ondatra_tui.compare.row_diff import minus, names, same, sort_key, union, unmatched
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
from ondatra_tui.write.incremental import Delta, IncrementalLoad
from ondatra_tui.write.settlement import Settlement, settle_misfits
from ondatra_tui.write.staging import Staged

FAILED_CHECKS = "_ondatra_checks"
_NO_CHECKS = "[]::VARCHAR[]"


class QuarantineTable:
    """Reads and replaces a model's quarantined rows. The table exists only while there are some."""

    def __init__(self, conn: Connection, model: Model) -> None:
        self.conn = conn
        self.model = model
        self.name = QUARANTINE_PREFIX + model.key
        self.relation = identifier(conn.catalog, SCHEMA, self.name)

    def read(self) -> Staged | None:
        """The stored rows, if there are any. Their `columns` leave out the failed checks."""
        place = f"({literal(self.conn.catalog)}, {literal(SCHEMA)}, {literal(self.name)})"
        if not self.conn.exists("duckdb_tables()", f"(database_name, schema_name, table_name) = {place}"):
            return None
        columns = Columns(column for column in self.conn.columns(self.relation).items() if column[0] != FAILED_CHECKS)
        rows = self.conn.count(self.relation)
        return Staged(self.relation, columns, rows) if rows else None

    def rows_of(self, check: Check) -> str:
        """A query for the rows that failed this check, or only checks that have since been edited or removed."""
        if not self.read():
            return f"FROM {self.model.relation} LIMIT 0"
        current = ", ".join(map(_label, (check, *self.model.quarantines)))
        return (
            f"SELECT * EXCLUDE ({FAILED_CHECKS}) FROM {self.relation} "
            f"WHERE list_contains({FAILED_CHECKS}, {_label(check)}) OR NOT list_has_any({FAILED_CHECKS}, [{current}])"
        )

    def replace(self, rows: Staged) -> None:
        if rows.rows:
            self.conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.conn.catalog, SCHEMA)}")
            self.conn.rows(f"CREATE OR REPLACE TABLE {self.relation} AS FROM {rows.relation}")
        else:
            self.conn.rows(f"DROP TABLE IF EXISTS {self.relation}")


class Quarantine:
    """One model's quarantine during one write. Nothing stored changes before `write`."""

    def __init__(self, conn: Connection, model: Model, clock: Clock) -> None:
        self.conn = conn
        self.model = model
        self.clock = clock
        self.table = QuarantineTable(conn, model)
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
        return self._split(self._staged(self.stored.relation, self.stored.columns))[0].rows if self.stored else 0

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
        return result if self._unloadable else table.emptied()

    def read_stored_as(self, typed: Columns) -> None:
        """Gives the quarantined rows the table's types, and puts those apart whose text does not fit."""
        if (stored := self.stored) and (
            conversions := text_conversions(self.conn, typed, stored.relation, stored.columns)
        ):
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
        self._next = offenders if offenders.rows or self._committed else None
        return clean

    def settle(self, load: IncrementalLoad, delta: Delta, state: LoadState) -> Delta:
        """Takes the offending rows out of a load's delta, and adds those that leave quarantine."""
        clean, offenders = self._split(Staged(delta.added, load.columns, delta.added_rows))
        if not (offenders.rows or self.has_rows):
            self._count(offenders, clean.rows)
            return delta
        before = load.conformed(self.stored or offenders.emptied(), FAILED_CHECKS)
        passing, failing = self._split(self._staged(before, load.columns))
        settlement = Settlement(load, failing.relation, passing.relation, state)
        outcome = settlement.settle(clean.relation, offenders.relation, delta.removed)

        new = [outcome.set_aside]
        if self._unloadable:
            known = union(outcome.kept, load.stored) if self.model.unique_key else outcome.kept
            new.append(settlement.without(load.conformed(self._unloadable, FAILED_CHECKS), known))
        added, rows = self.conn.stage(f"FROM {outcome.added}")
        self._keep(load, new, [outcome.kept], rows - outcome.released)
        self._released, self._left = outcome.released, 0 if load.keys else passing.rows
        removed, removed_rows = self.conn.stage(f"FROM {outcome.removed}") if outcome.removed else (None, 0)
        return Delta(added, rows, removed, removed_rows, delta.account)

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
        new_misfits, misfits = settle_misfits(load, self._stored_misfits, self._misfits)
        after, before = self._staged(union(*kept, *new, *misfits), load.columns), self._committed
        was = before and Fingerprint.of(self.conn, before.relation)
        if (before or after.rows) and Fingerprint.of(self.conn, after.relation) != was:
            self._next = after
        self._count(self._staged(union(*new, *new_misfits), load.columns), clean)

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
