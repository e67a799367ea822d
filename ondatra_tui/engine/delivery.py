"""Guards a write against its input files: those that are misread as CSV, change meanwhile, or were archived."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.inputs import QUARANTINE, Inputs
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import Action, StoredTable
from ondatra_tui.results import Note
from ondatra_tui.sources.reader import read_files
from ondatra_tui.sources.versions import MISSING
from ondatra_tui.store.errors import QueryFailed, RetryTransaction
from ondatra_tui.store.state.model_state import CsvRead, ModelState
from ondatra_tui.store.transaction import Transaction

_NO_FILES = re.compile(r'No files found that match the pattern "(.*)"')


class InputChangedDuringRead(Exception):
    """Raised when an input file changed while it was being read."""


def no_files_failure(inputs: Inputs) -> str:
    """The name under which a try records that it found no files. It no longer applies once an input changes."""
    return f"no files with {inputs.stamps}"


@contextmanager
def reading_files(checker: CheckRunner, plan: Action, stored: StoredTable, inputs: Inputs) -> Iterator[None]:
    """Has the model tried again if its files were archived or changed meanwhile. An error from such a read is void."""
    try:
        yield
    except QueryFailed as error:
        if plan is Action.LOAD and stored.state and (pattern := _archived_pattern(str(error), inputs, stored.state)):
            checker.failures.messages[no_files_failure(inputs)] = pattern
            raise RetryTransaction from None  # the error has aborted the transaction
        raise
    finally:
        if moved := inputs.files_moved(checker.context.project.root):
            raise InputChangedDuringRead(moved[0])


@contextmanager
def guarded_csv(
    context: RunContext, transaction: Transaction, plan: Action, stored: StoredTable
) -> Iterator[tuple[list[Note], dict[str, CsvRead]]]:
    """Gives the transaction a query and macros that read CSV files right. Yields the notes and the settled types."""
    model, project = transaction.model, context.project
    if plan in {Action.RELEASE, Action.UNMANAGED_TABLE, Action.DROPPED}:  # no file is read
        yield [], dict(stored.state.loads.csv_reads) if stored.state else {}
        return
    with read_files(transaction.conn, project, model, stored.state, {}, adding=plan is not Action.REPLACE) as delivery:
        transaction.model = replace(model, query=delivery.query)
        yield delivery.notes, delivery.reads


def _archived_pattern(error: str, inputs: Inputs, state: ModelState) -> str | None:
    """The file pattern that matches nothing, if a load failed only because its loaded files were taken away.

    The missing file may instead be a lookup table, without which new rows cannot be loaded. That stays an error. So no
    other file may have changed if a single file is missing, nor any table, and no other glob if a glob is empty.
    """
    if not (match := _NO_FILES.search(error)):
        return None
    pattern = match[1]
    if any(name not in state.inputs for name in inputs.stamps if name.endswith(pattern)):
        return None  # an edit has just named it
    changed = [
        name
        for name, stamp in inputs.stamps.items()
        if stamp.fingerprint != MISSING and not name.endswith(pattern) and not name.startswith(QUARANTINE)
        if stamp.fingerprint != state.inputs.get(name, stamp).fingerprint
    ]
    if glob.has_magic(pattern):
        changed = list(filter(glob.has_magic, changed))
    return None if changed else pattern
