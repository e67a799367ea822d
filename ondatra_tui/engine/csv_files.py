"""Runs a write with the model's CSV files guarded."""

from collections.abc import Callable
from dataclasses import replace

from ondatra_tui.engine.options import Context
from ondatra_tui.engine.plan import Plan, Stored
from ondatra_tui.engine.writing import Write
from ondatra_tui.project.source import PRIVATE_FOLDER
from ondatra_tui.warehouse.session import Transaction


def write_guarded(
    context: Context, transaction: Transaction, plan: Plan, stored: Stored, write: Callable[[], Write]
) -> Write:
    """Gives the transaction a query that reads its CSV files right, and adds what they settled to the write."""
    model, project = transaction.model, context.project
    macros = [project.config.macros[name] for name in model.reads.macros]
    text = " ".join([model.query, *(macro.definition for macro in macros)]).lower()
    if plan in {Plan.FOREIGN, Plan.DROPPED} or ("csv" not in text and ".tsv" not in text):
        return write()
    from ondatra_tui.warehouse.csv.guard import CsvGuard

    folder = project.root / PRIVATE_FOLDER / "csv"
    guard = CsvGuard(transaction.cursor, model, stored.state, folder, adding=plan is not Plan.REPLACE)
    with guard.macros_guarded(macros):
        transaction.model = replace(model, query=guard.rewritten(model.query))
        written = write()
    return replace(written, notes=(*guard.notes, *written.notes), loads=written.loads._replace(csv_reads=guard.reads))
