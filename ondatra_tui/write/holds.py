"""Explains why a write is held, and which remedies release it."""

from typing import NamedTuple

from ondatra_tui.engine.plan import Action
from ondatra_tui.project.model import Model
from ondatra_tui.results import Remedy
from ondatra_tui.store.state.model_state import ModelState
from ondatra_tui.text import pluralize
from ondatra_tui.write.staging import RebuildImpact, Staged
from ondatra_tui.write.write import Held


class Holds(NamedTuple):
    """Builds the `Held` errors of one model's write."""

    model: Model
    state: ModelState | None
    forward_asked: bool  # whether the user gave --forward-only

    def held(self, why: str, refresh: str, trial: Staged | None = None, *, forward: bool = False) -> Held:
        """`refresh` says what --full-refresh would do, and `forward` whether --forward-only would help."""
        if self.forward_asked:
            why = f"--forward-only is refused, as the rows cannot be kept: {why}"
        remedies = {Remedy.FULL_REFRESH: refresh}
        if forward:
            remedies[Remedy.FORWARD_ONLY] = "keeps the rows, and applies the new logic from here"
        elif trial:
            why += ".\n--forward-only cannot keep the rows here"
        return Held(f"{why}.", remedies, trial)

    def by_edit(self, plan: Action, table: Staged, result: Staged, impact: RebuildImpact) -> Held:
        model, state = self.model, self.state
        assert state
        edit = "an edit upstream or a setting" if model.logic_hash == state.logic_hash else "this edit"
        what = f"the change from {state.kind} to {model.kind}" if plan is Action.KIND_CHANGED else edit
        why = f"{what} puts {impact.rows_lost:,} of {pluralize(table.rows, 'stored row')} at stake"
        why += f" ({impact.cause})" if impact.cause else ""
        why += f", and {_waiting(impact.rows_added)}"
        return self.held(why, "rebuilds the table", result, forward=model.kind.is_incremental)

    def by_schema(self, clash: str, table: Staged, result: Staged) -> Held:
        why = f"{clash}. That puts {pluralize(table.rows, 'stored row')} at stake, and {_waiting(result.rows)}"
        return self.held(why, "rebuilds the table", result)


def _waiting(rows: int) -> str:
    return f"{pluralize(rows, 'row')} {'is' if rows == 1 else 'are'} waiting"
