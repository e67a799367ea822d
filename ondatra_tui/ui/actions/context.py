"""What an action works with: the selection, the controller, a way to ask the user, and the undo stack."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from textual.app import App
from textual.screen import ModalScreen

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.history.incidents import Incident
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.project.edit import Edit
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import HistoryPoint, ModelResult
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.themes import palette_of

R = TypeVar("R")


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


class UndoEntry(NamedTuple):
    """An entry on the undo stack: a finished action and the way to reverse it."""

    what: str
    back: Callable[[], object]


class ActionContext:
    """Lets an action open dialogs, write edits and record how to undo them."""

    def __init__(self, app: App[Any], controller: DashboardController) -> None:
        self.app, self.controller = app, controller
        self.workspace = controller.workspace
        self.undo_stack: list[UndoEntry] = []
        self.writing = asyncio.Lock()  # an undo has to wait for the edit that the status line already reports

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    @property
    def project(self) -> Project:
        if self.controller.state.project is None:
            raise RefusedError("The project has not been read yet")
        return self.controller.state.project

    def model(self, key: str) -> Model:
        if key not in self.project.models:
            raise RefusedError(f"There is no model {key} any more")
        return self.project.models[key]

    def project_with(self, model: Model) -> Project:
        """The project, unless the model has been deleted since it was selected."""
        if model.key not in self.project.models:
            raise RefusedError(f"{model.path} is gone")
        return self.project

    async def ask(self, dialog: Dialog[R]) -> R | None:
        if isinstance(self.app.screen, ModalScreen):  # another was opened while this one was being prepared
            raise Cancelled
        return await self.app.push_screen_wait(dialog)

    async def write(self, edit: Edit, what: str, then: str = "") -> None:
        # Set the message first, since the run that the edit causes can finish before this task resumes.
        self.controller.set_status(f"{what} in {edit.path}:{edit.line} · z undoes it{then}", edited=True)
        async with self.writing:
            await self.controller.in_thread(edit.apply)
            self.undo_stack.append(UndoEntry(what, edit.inverse().apply))
        self.controller.wake()
