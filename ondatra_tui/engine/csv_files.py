"""Runs a write with the model's CSV files guarded."""

from collections.abc import Callable
from dataclasses import replace

from ondatra_tui.engine.materialize import Write
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import Action, StoredTable
from ondatra_tui.project.files import PRIVATE_FOLDER
from ondatra_tui.warehouse.db.session import Transaction


def write_guarded(
    context: RunContext, transaction: Transaction, plan: Action, stored: StoredTable, write: Callable[[], Write]
) -> Write:
    """Gives the transaction a query that reads its CSV files right, and adds what they settled to the write."""
    model, project = transaction.model, context.project
    macros = [project.config.macros[name] for name in model.reads.macros]
    text = " ".join([model.query, *(macro.definition for macro in macros)]).lower()
    if plan in {Action.UNMANAGED_TABLE, Action.DROPPED} or ("csv" not in text and ".tsv" not in text):
        return write()
    from ondatra_tui.warehouse.csv.guard import CsvGuard

    folder = project.root / PRIVATE_FOLDER / "csv"
    guard = CsvGuard(transaction.conn, model, stored.state, folder, adding=plan is not Action.REPLACE)
    with guard.macros_guarded(macros):
        transaction.model = replace(model, query=guard.rewritten(model.query))
        written = write()
    return replace(written, notes=(*guard.notes, *written.notes), loads=written.loads._replace(csv_reads=guard.reads))
