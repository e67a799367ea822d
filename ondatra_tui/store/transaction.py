"""The transaction that writes one model's table, and commits it together with the model's state."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import table_key
from ondatra_tui.sql.types import cast
from ondatra_tui.store.backends.base import Store
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.contents import OWNER_COMMENT, VIEW_ALIAS, Relation, StoreContents
from ondatra_tui.store.state.ledger import Ledger
from ondatra_tui.store.state.model_state import FORMAT, LEDGER_PREFIX, REJECTED, SCHEMA, ModelState, encode


@dataclass
class Transaction:
    """One model's transaction. In a dry run, its commit changes the known contents, and commits nothing."""

    store: Store
    contents: StoreContents
    conn: Connection
    model: Model
    dry_run: bool
    writes_state: bool
    committed: bool = False
    wrote: bool = False  # true also if the commit then fails, since it may have reached the store

    def replace(self, query: str) -> int | None:
        """Makes the model's table or view anew, and gives a table's rows. The query's lines stay the file's."""
        model, contents, is_view = self.model, self.contents, self.model.kind.is_view
        what = "VIEW" if is_view else "TABLE"
        source = f"FROM ({query}\n) AS {VIEW_ALIAS}" if is_view else self.store.storable(self.conn, query)
        if model.schema.lower() not in contents.schemas:
            self.conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.conn.catalog, model.schema)}")
        target = identifier(self.conn.catalog, model.schema, model.table)
        if (old := contents.relations.get(model.key)) and old.is_view != is_view:
            self.conn.rows(f"DROP {'VIEW' if old.is_view else 'TABLE'} IF EXISTS {target}")  # this may be a second try
        elif old and model.kind.is_incremental and self.store.shared:
            # Rows that another program inserts meanwhile conflict with a DELETE, and would vanish with a mere DROP.
            source = f"FROM {self.conn.stage(source)[0]}" if model.key in model.reads.tables else source
            self.conn.rows(f"DELETE FROM {target}")
        created = self.conn.rows(f"CREATE OR REPLACE {what} {target} AS {source}")
        comment = self._comment()
        self.conn.rows(f"COMMENT ON {what} {target} IS {literal(comment or OWNER_COMMENT)}")
        if comment and not is_view and not comment.startswith(OWNER_COMMENT):
            self.mark_column()
        return created[0][0] if created else None

    def mark_column(self) -> None:
        """Puts our mark on the first column without a comment, since a user's description has taken its place."""
        conn, schema, table = self.conn, self.model.schema, self.model.table
        for (column,) in conn.rows(
            f"SELECT column_name FROM duckdb_columns() WHERE database_name = {literal(conn.catalog)} "
            f"AND lower(schema_name) = lower({literal(schema)}) AND lower(table_name) = lower({literal(table)}) "
            "AND comment IS NULL ORDER BY column_index ASC LIMIT 1"
        ):
            conn.rows(
                f"COMMENT ON COLUMN {identifier(conn.catalog, schema, table, column)} IS {literal(OWNER_COMMENT)}"
            )

    def _comment(self) -> str | None:
        """A user's description of our table, which outlasts a rebuild."""
        old = self.contents.relations.get(self.model.key)
        return old.comment if old and old.is_managed else None

    def reshape(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Gives the model's table these columns, which are its own and perhaps more, and keeps its rows."""
        table = self.model.relation
        changed = {name: type_ for name, type_ in after.items() if before.get(name) != type_}
        if not self.store.alters_types and any(name in before for name in changed):
            rows, _ = self.conn.stage(f"SELECT {converted(before, after)} FROM {table}")
            self.replace(f"FROM {rows}")
            return
        for name, type_ in changed.items():
            column = identifier(name)
            change = f"ADD COLUMN {column} {type_}"
            if name in before:
                change = f"ALTER COLUMN {column} TYPE {type_} USING {cast(column, before[name], type_)}"
            self.conn.rows(f"ALTER TABLE {table} {change}")

    def commit(self, new: ModelState, ledger: Ledger | None = None) -> None:
        """Writes the state and commits. The state goes last, as that write fails if the transaction was aborted."""
        model, contents = self.model, self.contents
        self._commit_state(model.key, encode(new), ledger if ledger and (ledger.table or ledger.coverage) else None)
        if not new.kind.is_external:
            contents.fingerprints[model.key] = new.version.fingerprint
            contents.relations[model.key] = Relation(model.relation, new.kind.is_view, True, self._comment())
            contents.schemas.add(model.schema.lower())

    def commit_rejected(self, since: datetime) -> None:
        """Records from when on windows have stopped a write, so that no edit can let them in."""
        record = self.contents.last_commit(self.model.key), since.isoformat()
        self._commit_state(self.model.key + REJECTED, json.dumps(record))

    def _commit_state(self, key: str, encoded: str, ledger: Ledger | None = None) -> None:
        conn, contents, tables = self.conn, self.contents, [self.store.state_table(self.model.key)]
        if ledger and not self.writes_state:
            contents.unwritten_ledgers[key] = ledger
        if self.writes_state:
            place, model, state = identifier(conn.state_catalog, SCHEMA, tables[0]), literal(key), literal(encoded)
            if is_first := table_key(SCHEMA, tables[0]) not in contents.relations:
                conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(conn.state_catalog, SCHEMA)}")
                conn.rows(f"CREATE TABLE {place} (model VARCHAR, format INTEGER, state VARCHAR)")
            if ledger:
                tables.append(LEDGER_PREFIX + key)
                ledger.write(conn.state_catalog, SCHEMA, tables[1])
            if is_first or key not in contents.states:
                conn.rows(f"INSERT INTO {place} SELECT {model}, {FORMAT}, {state}")
            else:  # compared as bytes, since default_collation may call two models' names equal
                conn.rows(
                    f"UPDATE {place} SET format = {FORMAT}, state = {state} WHERE encode(model) = encode({model})"
                )
        if not self.dry_run:
            self.wrote = True
            self.store.commit(self.conn, self.model)
        self.committed = True
        contents.states[key] = encoded
        for table in tables:
            relation = Relation(identifier(SCHEMA, table), is_view=False, is_managed=False)
            contents.relations[table_key(SCHEMA, table)] = relation
        contents.schemas.add(SCHEMA)


def converted(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """A select list that gives rows other columns. Those that they lack are NULL."""

    def value(name: str, type_: str) -> str:
        if name not in before:
            return f"NULL::{type_}"
        return identifier(name) if before[name] == type_ else cast(identifier(name), before[name], type_)

    return ", ".join(f"{value(name, type_)} AS {identifier(name)}" for name, type_ in after.items())
