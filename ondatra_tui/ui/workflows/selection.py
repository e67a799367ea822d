"""The selection that an action applies to."""

from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import Refused
from ondatra_tui.project.model import Model
from ondatra_tui.results import Point
from ondatra_tui.text import masked
from ondatra_tui.ui.state.board import Entry


class Selection(NamedTuple):
    """The model, check and history point that were selected when a key was pressed."""

    entry: Entry | None = None
    check: Check | None = None
    point: Point | None = None

    def need_model(self) -> Model:
        if self.entry is None:
            raise Refused("No model is selected")
        if self.entry.model is None:
            raise Refused("The project has not been read yet")
        return self.entry.model

    def need_check(self) -> tuple[Model, Check]:
        model = self.need_model()
        if self.check is None:
            raise Refused(f"{model.name} has no checks; s suggests some")
        # A check loaded from the history has its credentials redacted, so prefer the one in the file.
        same = (
            check for check in model.checks if check.line == self.check.line and masked(check.text) == self.check.text
        )
        return model, next(same, self.check)
