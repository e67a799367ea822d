"""Tracks and reports the columns that a model's deliveries add, lack and retype."""

from collections.abc import Iterable, Mapping

from ondatra_tui.checks.check import Level
from ondatra_tui.project.model import Model
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import fold
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.write.plan import Plan
from ondatra_tui.write.staging import Staged


def constrained_columns(model: Model, columns: Mapping[str, str]) -> dict[str, str]:
    """Those of the columns that one of the model's constraints names."""
    texts = (check.text for check in model.checks if check.level is Level.CONSTRAINT)
    named = {fold(token.value) for text in texts for token in tokenize(text)}
    return {name: type_ for name, type_ in columns.items() if fold(name) in named}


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


def after_delivery(loads: LoadState, stored: Mapping[str, str], result: Staged, plan: Plan) -> LoadState:
    """The state with the stored columns that this result lacks, and those of them that nobody expects any more."""
    absent = [name for name in stored if name not in result.columns or name in plan.lacking]
    forward, edited = plan.forward, plan.columns_edited
    retired = (name for name in absent if forward or name in loads.retired or (edited and name not in loads.lacking))
    # A result without rows brings no NULLs, so it can only show that a column is back.
    lacking = {name: stored[name] for name in absent if result.rows or name in loads.lacking}
    return loads._replace(lacking=lacking, retired=tuple(retired))


def with_late_columns(loads: LoadState, added: Iterable[str]) -> LoadState:
    """The state after a write, which leaves some rows without a value in the added and the lacking columns."""
    known = {name for group in loads.added_columns for name in group}
    late = (*added, *(name for name in loads.lacking if name not in known))
    return loads._replace(added_columns=(*loads.added_columns, late)) if late else loads
