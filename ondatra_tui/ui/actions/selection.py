"""The selection that an action applies to."""

from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import RefusedError
from ondatra_tui.history.incidents import Incident
from ondatra_tui.project.model import Model
from ondatra_tui.results import HistoryPoint, ModelResult
from ondatra_tui.ui.state.project_state import ModelRow


class Selection(NamedTuple):
    """The model, check, history point and incident that were selected when a key was pressed."""

    entry: ModelRow | None = None
    check: Check | None = None
    point: HistoryPoint | None = None
    incident: Incident | None = None

    @property
    def model_result(self) -> ModelResult | None:
        return self.entry.result if self.entry else None

    def need_model(self) -> Model:
        if self.entry is None:
            raise RefusedError("No model is selected")
        if self.entry.model is None:
            raise RefusedError("The project has not been read yet")
        return self.entry.model

    def need_incident(self) -> Incident:
        if self.incident is None:
            raise RefusedError("No incident is selected")
        return self.incident

    def need_check(self) -> tuple[Model, Check]:
        model = self.need_model()
        if self.check is None:
            raise RefusedError(f"{model.name} has no checks; s suggests some")
        return model, model.declared(self.check) or self.check
