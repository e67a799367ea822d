"""Chooses a model's writer, and holds the two that load nothing: one replaces a table, and one only observes it."""

from ondatra_tui.checks.clock import Clock
from ondatra_tui.errors import InputError
from ondatra_tui.results import Note, NoteKind, Remedy
from ondatra_tui.store.lookup import table_names
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.transaction import Transaction
from ondatra_tui.text import did_you_mean, pluralize
from ondatra_tui.write.holds import REBUILD_OR_KEEP, lost_rows, rebuild_impact
from ondatra_tui.write.incremental import Delta
from ondatra_tui.write.loader import Loader
from ondatra_tui.write.plan import Action, Plan
from ondatra_tui.write.restate import DaysRestater, DownstreamRestater
from ondatra_tui.write.watermark import with_cursor_variable
from ondatra_tui.write.writer import Write, Writer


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
        self._check_release()
        plan, quarantine, table, result = self.plan, self.quarantine, self._table(), self._result()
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
        table = self._table()
        write = self._replacing(self._result())
        assert write.replacement
        if not (lost := lost_rows(self.conn, self.model, table, write.replacement)):
            return write
        rows = f"{lost:,} of {pluralize(table.rows, 'stored row')}"
        if not self.plan.discard:
            self._hold(f"a rebuild would lose {rows}", {Remedy.FULL_REFRESH: "rebuilds the table, and discards them"})
        return write._replace(notes=(*write.notes, Note(NoteKind.ROWS, f"the full refresh discards {rows}", lost)))


class Observer(Writer):
    """Describes a table that another program builds, and writes nothing."""

    def _stage(self) -> Write:
        contents, key = self.transaction.contents, self.model.relation_key
        if key not in contents.relations:
            self._require_attached_table()
        is_view = key in contents.relations and contents.relations[key].is_view  # counting would run its query
        rows = 0 if is_view else self.conn.count(self.model.relation)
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
    if plan.repair:
        return (DownstreamRestater if plan.repair.before else DaysRestater)(transaction, plan, clock)
    if plan.action in {Action.LOAD, Action.RELEASE}:
        return Loader(transaction, plan, clock)
    return (Observer if transaction.model.kind.is_external else Replacer)(transaction, plan, clock)
