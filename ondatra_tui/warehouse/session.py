"""A session on the attached store: its connections, transactions and commits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import Lock, Thread
from typing import NoReturn

from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import table_key
from ondatra_tui.warehouse import fingerprint, ownership, state
from ondatra_tui.warehouse.contents import IN_ORDER, Relation
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed
from ondatra_tui.warehouse.instance import Instance
from ondatra_tui.warehouse.ledger import Ledger
from ondatra_tui.warehouse.state import State


class Session:
    """Gives each thread its own connection to the store. A dry run has one, in a transaction that never commits."""

    def __init__(self, instance: Instance, ledger: Ledger, rehearsal: Cursor | None = None) -> None:
        self.instance = instance
        self.ledger = ledger
        self.store = ledger.store
        self.contents = ledger.contents
        self.wrote = False
        self.rehearsal = rehearsal
        self._founding = Lock()
        self._turn: AbstractContextManager[object] = nullcontext() if self.store.parallel else Lock()

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Finishes our writes beside work that only reads. That is one core's job, and letting go would wait for it."""

        def flush() -> None:
            with suppress(QueryFailed):  # it is tried again when the store is let go
                self.store.flush(self.instance.main)

        thread = Thread(target=flush, name="ondatra-flush")
        thread.start()
        try:
            yield
        finally:
            thread.join()

    @contextmanager
    def rehearse(self) -> Iterator["Session"]:
        with self.cursor() as cursor:
            cursor.rows("BEGIN")
            try:
                yield Session(self.instance, Ledger(self.store, self.contents.copy(), self.ledger.mark), cursor)
            finally:
                self.store.rollback(cursor)

    @contextmanager
    def cursor(self) -> Iterator[Cursor]:
        """The work that it did counts only if the store is still there: else its errors were not the model's."""
        if self.rehearsal:
            yield self.rehearsal
            return
        with self._turn:
            cursor = self.instance.take_cursor()
            try:
                yield cursor
            finally:
                try:
                    if not cursor.cancelled:
                        self.store.check(cursor)
                finally:
                    self.instance.give_back(cursor)

    def relation(self, key: str) -> Relation | None:
        return self.contents.relations.get(key)

    def state(self, key: str) -> State | None:
        return self.contents.state(key)

    def fingerprint(self, cursor: Callable[[], Cursor], key: str) -> str:
        """Of a table as it stands. It is read only if someone else may have written it since we last knew."""
        if known := self.contents.fingerprints.get(key):
            return known
        taken, relation = cursor(), self.relation(key)  # in this order: there may be news while a cursor is waited for
        if relation is None:
            raise Invalid(f"another program has just dropped {key}")
        committed = last.version.content if (last := self.state(key)) else ""
        self.contents.fingerprints[key] = known = fingerprint.take(taken, relation.sql, committed)
        return known

    def ordered_fingerprint(self, cursor: Callable[[], Cursor], key: str, relation: Relation) -> str:
        """Of a source, with each row's position."""
        if not (known := self.contents.fingerprints.get(key + IN_ORDER)):
            numbered = f"(SELECT row_number() OVER () AS _ondatra_row, * FROM {relation.sql})"
            self.contents.fingerprints[key + IN_ORDER] = known = fingerprint.take(cursor(), numbered)
        return known

    @contextmanager
    def transaction(self, cursor: Cursor, model: Model) -> Iterator["Transaction"]:
        """Rolled back unless it is committed. Raises Restart if another writer has outdated the model's plan."""
        with self._alone_if_first(model):
            transaction = Transaction(self, cursor, model)
            if self.rehearsal:
                yield transaction
                return
            try:
                with self.ledger.transaction(cursor, model):
                    yield transaction
            finally:
                if not transaction.committed:
                    self.store.rollback(cursor)

    @contextmanager
    def _alone_if_first(self, model: Model) -> Iterator[None]:
        """Two transactions that create one schema would conflict."""
        if not self.contents.schemas >= {model.schema.lower(), state.SCHEMA}:
            with self._founding:
                if not self.contents.schemas >= {model.schema.lower(), state.SCHEMA}:
                    yield
                    return
        yield


class NotAttached(Exception):
    """Raised when the work needs the store itself, and the catalog cache is not enough."""


class Recollection(Session):
    """A session backed by the catalog cache, which is enough to find that there is nothing to do."""

    def cursor(self) -> NoReturn:
        raise NotAttached


class Transaction:
    """The transaction that writes one model's table and state."""

    def __init__(self, session: Session, cursor: Cursor, model: Model) -> None:
        self.session = session
        self.cursor = cursor
        self.model = model
        self.committed = False

    def storable(self, query: str) -> str:
        """Cast the query to types that the store keeps exactly, without changing its line numbers."""
        return self.session.store.storable(self.cursor, query)

    def replace(self, query: str) -> int | None:
        """Makes the model's table or view anew, and gives a table's rows. The query's lines stay the file's."""
        model, contents = self.model, self.session.contents
        what = "VIEW" if model.kind is Kind.VIEW else "TABLE"
        source = f"FROM ({query}\n) AS {ownership.VIEW_ALIAS}" if what == "VIEW" else self.storable(query)
        if model.schema.lower() not in contents.schemas:
            self.cursor.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.cursor.catalog, model.schema)}")
        target = identifier(self.cursor.catalog, model.schema, model.table)
        if (old := contents.relations.get(model.key)) and old.is_view != (what == "VIEW"):
            self.cursor.rows(f"DROP {'VIEW' if old.is_view else 'TABLE'} {target}")
        elif old and model.kind.accumulates and self.session.store.shared:
            # Rows that another program inserts meanwhile conflict with a DELETE, and would vanish with a mere DROP.
            source = f"FROM {self.cursor.stage(source)[0]}" if model.key in model.reads.tables else source
            self.cursor.rows(f"DELETE FROM {target}")
        created = self.cursor.rows(f"CREATE OR REPLACE {what} {target} AS {source}")
        comment = self._comment()
        self.cursor.rows(f"COMMENT ON {what} {target} IS {literal(comment or ownership.MARK)}")
        if comment and what == "TABLE" and not ownership.has_mark(comment, None):
            ownership.mark_column(self.cursor, model.schema, model.table)
        return created[0][0] if created else None

    def _comment(self) -> str | None:
        """A user's description of our table, which outlasts a rebuild."""
        old = self.session.relation(self.model.key)
        return old.comment if old and old.marked else None

    def reshape(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Gives the model's table these columns, which are its own and perhaps more, and keeps its rows."""
        table = self.model.relation
        changed = {name: type_ for name, type_ in after.items() if before.get(name) != type_}
        if not self.session.store.alters_types and any(name in before for name in changed):
            cells = (
                f"{identifier(name) if name in before else 'NULL'}::{type_} AS {identifier(name)}"
                for name, type_ in after.items()
            )
            rows, _ = self.cursor.stage(f"SELECT {', '.join(cells)} FROM {table}")
            self.replace(f"FROM {rows}")
            return
        for name, type_ in changed.items():
            change = f"ALTER COLUMN {identifier(name)} TYPE" if name in before else f"ADD COLUMN {identifier(name)}"
            self.cursor.rows(f"ALTER TABLE {table} {change} {type_}")

    def commit(self, new: State) -> None:
        """Writing the state last also proves that the transaction is still whole."""
        session, model, contents = self.session, self.model, self.session.contents
        encoded, table = state.encode(new), session.store.state_table(model.key)
        state_key = table_key(state.SCHEMA, table)
        if not session.rehearsal:
            if is_first := state_key not in contents.relations:
                state.create(self.cursor, table)
            state.write(self.cursor, table, model.key, encoded, exists=not is_first and model.key in contents.states)
            session.wrote = True
            session.store.commit(self.cursor, model)
        self.committed = True
        contents.states[model.key] = encoded
        contents.fingerprints[model.key] = new.version.content
        contents.relations[model.key] = Relation(model.relation, new.kind is Kind.VIEW, True, self._comment())
        contents.relations[state_key] = Relation(identifier(state.SCHEMA, table), is_view=False, marked=False)
        contents.schemas |= {model.schema.lower(), state.SCHEMA}
