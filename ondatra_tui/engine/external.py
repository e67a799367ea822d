"""Checks an external model's table. It takes the path of a view whose data changed, except that nothing is created."""

from dataclasses import replace

from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import Action, StoredTable
from ondatra_tui.engine.write_and_commit import write_and_commit
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.lookup import table_names
from ondatra_tui.text import did_you_mean


def check_external_table(checker: CheckRunner, stored: StoredTable, inputs: Inputs) -> ModelResult:
    """Measure the table as it is now. Only the model's state is committed, and nothing can be rolled back."""
    _require_table(checker.context, checker.model, checker.conn)
    result = write_and_commit(checker, Action.REPLACE, stored, inputs)
    rows = result.version.rows if result.version else result.rows
    return replace(result, written=False, measured=True, rolled_back=False, changes=None, profiles=(), rows=rows)


def _require_table(context: RunContext, model: Model, conn: Connection) -> None:
    """Raise an InputError if the table is neither in the store nor in a database that config/ attaches."""
    if model.relation_key in context.contents.relations:
        return
    parts, tables = model.source or (model.schema, model.table), table_names(conn)
    if any(table.answers_to(parts) for table in tables):
        return
    name = ".".join(parts)
    if len(parts) == 3 and not model.dbt:
        catalogs = {catalog.lower() for (catalog,) in conn.rows("SELECT database_name FROM duckdb_databases()")}
        if parts[0].lower() not in catalogs:
            raise InputError(f"there is no database {parts[0]}; attach it in config/, with READ_ONLY")
    if model.dbt:
        raise InputError(f"{name} does not exist yet. {model.dbt.build_hint}")
    near = did_you_mean(name, (".".join(table.shortest(conn)) for table in tables))
    raise InputError(
        f"{name} does not exist yet{near or '.'} Another program has to build it, as the model is external."
    )
