"""The table of one model's quarantined rows. It has the model's columns, and the checks that each row failed."""

from ondatra_tui.checks.check import Check
from ondatra_tui.project.model import Model
from ondatra_tui.redaction import redact
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import QUARANTINE_PREFIX, SCHEMA
from ondatra_tui.write.staging import Staged

FAILED_CHECKS = "_ondatra_checks"


def label(check: Check) -> str:
    """SQL for the text under which a check is listed with the rows that failed it."""
    return literal(redact(check.text))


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
        if not self.conn.rows(
            f"SELECT 1 FROM duckdb_tables() WHERE (database_name, schema_name, table_name) = {place}"
        ):
            return None
        columns = Columns(column for column in self.conn.columns(self.relation).items() if column[0] != FAILED_CHECKS)
        rows = self.conn.value(f"SELECT count(*) FROM {self.relation}")
        return Staged(self.relation, columns, rows) if rows else None

    def rows_of(self, check: Check) -> str:
        """A query for the rows that failed this check, or only checks that have since been edited or removed."""
        if not self.read():
            return f"FROM {self.model.relation} LIMIT 0"
        current = ", ".join(map(label, (check, *self.model.quarantines)))
        return (
            f"SELECT * EXCLUDE ({FAILED_CHECKS}) FROM {self.relation} "
            f"WHERE list_contains({FAILED_CHECKS}, {label(check)}) OR NOT list_has_any({FAILED_CHECKS}, [{current}])"
        )

    def replace(self, rows: Staged) -> None:
        if rows.rows:
            self.conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.conn.catalog, SCHEMA)}")
            self.conn.rows(f"CREATE OR REPLACE TABLE {self.relation} AS FROM {rows.relation}")
        else:
            self.drop()

    def drop(self) -> None:
        self.conn.rows(f"DROP TABLE IF EXISTS {self.relation}")
