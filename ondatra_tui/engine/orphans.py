"""Finds orphans: managed tables whose model file is gone."""

import shlex

from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.text import pluralize


def refuse_orphan(context: RunContext, reader: Model, key: str) -> None:
    """Raise an InputError if this table is an orphan, since nothing keeps it up to date."""
    if key in context.project.models or not context.contents.managed_state(key):
        return
    if context.session.store.shared and not _was_our_model(context, reader, key):
        return
    raise InputError(
        f"{key} is an orphan: its model file is gone, so nothing updates it.\n"
        "Restore the file, or read the model by its new name.\n"
        f"To keep reading the table as it is: ondatra-tui adopt {shlex.quote(key)}"
    )


def predecessor_notes(context: RunContext, model: Model) -> list[Note]:
    """For a new incremental model: the orphans with the same query, which hold the rows that it loaded before."""
    if not model.kind.is_incremental:
        return []
    notes = []
    for key in sorted(context.contents.states.keys() - context.project.models.keys()):
        if (state := context.contents.managed_state(key)) and state.logic_hash == model.logic_hash:
            rows = state.version.rows
            text = (
                f"{key} has the same query, and its model file is gone. Its {pluralize(rows, 'row')} stayed there, "
                "and this table starts from what the query gives now"
            )
            notes.append(Note(NoteKind.MODEL, text, rows))
    return notes


def _was_our_model(context: RunContext, reader: Model, key: str) -> bool:
    """In a lake, another project may be building the table. Only this project's models have an upstream hash."""
    state = context.contents.state(reader.key)
    stamp = state.inputs.get(f"table {key}") if state else None
    return bool(stamp and stamp.upstream_hash)
