"""Takes the rows that fail a model's @quarantine checks out of a table."""

from collections.abc import Iterator
from contextlib import contextmanager

from ondatra_tui.checks.analyzers.base import Analyzer
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.compare import preview
from ondatra_tui.compare.row_diff import names
from ondatra_tui.errors import InputError
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, path_parts
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import one_line
from ondatra_tui.write.quarantine.table import FAILED_CHECKS, label
from ondatra_tui.write.staging import Staged

_NO_CHECKS = "[]::VARCHAR[]"


class RowSorter:
    """Judges rows one by one. A check that cannot be worked out raises InputError, with its line."""

    def __init__(self, conn: Connection, model: Model, clock: Clock) -> None:
        self.conn = conn
        self.model = model
        self.clock = clock

    def extract(self, table: Staged, among: str = "true", *, mistyped: bool = False) -> Staged:
        """Deletes the offending rows from a table, and stages them with the checks that they failed.

        In a `mistyped` table, a check that needs another type finds no offending rows.
        """
        source = f"{table.relation} AS {identifier(self.model.table)}"
        conditions = {}
        for check in self.model.quarantines if table.rows else ():
            with self._errors_naming(check, ignore=mistyped):
                # Counted first, since that reads only the check's own columns, and most deliveries are clean.
                condition = self._condition(check, table)
                if self.conn.value(f"SELECT count_if({condition}) FROM {source}"):
                    conditions[check] = condition
        failed = (f"CASE WHEN {sql} THEN [{label(check)}] ELSE {_NO_CHECKS} END" for check, sql in conditions.items())
        offending = f"{source} WHERE ({among}) AND ({' OR '.join(conditions.values()) or 'false'})"
        relation, rows = self.conn.stage(
            f"SELECT {names(table.columns)}, flatten([{', '.join([_NO_CHECKS, *failed])}]) AS {FAILED_CHECKS} "
            f"FROM {offending}"
        )
        if rows and self.conn.value(f"DELETE FROM {offending}") != rows:
            raise InputError("@quarantine has to judge a row the same each time", next(iter(conditions)).line)
        return Staged(relation, table.columns, rows)

    def measure(self, check: Check, offenders: Staged, judged: int) -> Measurement:
        """How many of the `judged` rows failed this check, with a sample of them."""
        failed = f"{offenders.relation} WHERE list_contains({FAILED_CHECKS}, {label(check)})"
        if not (offenders.rows and (rows := self.conn.value(f"SELECT count(*) FROM {failed}"))):
            return Measurement(0, judged)
        return Measurement(rows, judged, sample=preview.sample(self.conn, offenders.columns, failed))

    @contextmanager
    def _errors_naming(self, check: Check, *, ignore: bool) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not ignore or self.conn.aborted:
                raise InputError(f"@quarantine: {one_line(check.text)}: {error}", check.line) from None

    def _condition(self, check: Check, table: Staged) -> str:
        assert check.rule
        measured = MeasuredTable(self.conn, table.relation, self.model.table, table.columns, self.clock)
        runner, metric = MetricRunner(measured), check.rule.metric
        by_column = (_failing(runner.scanner.analyzer(one), measured) for one in runner.expand(metric).values())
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
