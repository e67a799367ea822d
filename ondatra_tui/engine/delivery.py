"""Reports what a delivery means for a model besides its rows: columns that changed, and files that are gone."""

import glob
import re
from collections.abc import Iterable, Mapping

from ondatra_tui.engine.files import MISSING
from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.warehouse.state.model_state import ModelState

_NO_FILES = re.compile(r'No files found that match the pattern "(.*)"')


def schema_notes(
    before: Mapping[str, str], delivered: Mapping[str, str], retyped: Iterable[str], retired: Iterable[str] = ()
) -> tuple[Note, ...]:
    """Notes on the columns that a delivery adds, lacks or retypes. It is not expected to have the `retired` ones."""
    changes = {
        "adds": [f"{name} ({type_})" for name, type_ in delivered.items() if name not in before],
        "lacks": [name for name in before if name not in delivered and name not in retired],
        "retypes": [f"{name} ({before[name]} to {delivered[name]})" for name in retyped],
    }
    return tuple(
        Note(NoteKind.SCHEMA, f"the delivery {verb} the column{'s' if len(columns) > 1 else ''} {', '.join(columns)}")
        for verb, columns in changes.items()
        if columns
    )


def archived_pattern(error: str, inputs: Inputs, state: ModelState) -> str | None:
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
        if stamp.fingerprint != MISSING and not name.endswith(pattern)
        if stamp.fingerprint != state.inputs.get(name, stamp).fingerprint
    ]
    if glob.has_magic(pattern):
        changed = list(filter(glob.has_magic, changed))
    return None if changed else pattern
