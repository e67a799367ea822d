"""What an action works with: the selection, the controller, and ways to ask the user and to write an edit."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from rich.text import Text
from textual.app import App
from textual.screen import ModalScreen

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.history.incidents import Incident
from ondatra_tui.project.edit import Edit
from ondatra_tui.project.model import Model
from ondatra_tui.results import HistoryPoint
from ondatra_tui.ui.dialogs.base import ConfirmDialog, Dialog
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


class ActionContext:
    """The context of one key press. Its properties refuse the action if what it needs is not there."""

    def __init__(self, app: App[Any], controller: DashboardController, selection: Selection) -> None:
        self.app, self.controller, self.selection = app, controller, selection
        self.workspace, self.watcher, self.palette = controller.workspace, controller.watcher, palette_of(app)
        self.result = selection.entry.result if selection.entry else None

    @property
    def model(self) -> Model:
        """The model as it was when it was selected, unless it has been deleted since."""
        if self.selection.entry is None:
            raise RefusedError("No model is selected")
        project, model = self.controller.project, self.selection.entry.model
        if model is None or model.key not in project.models:
            raise RefusedError(f"{model.path if model else self.selection.entry.name} is gone")
        return model

    @property
    def check(self) -> Check:
        model, check = self.model, self.selection.check
        if check is None:
            raise RefusedError(f"{model.name} has no checks; s suggests some")
        return model.declared(check) or check

    @property
    def incident(self) -> tuple[Incident, Model]:
        """The selected incident and its root."""
        if (incident := self.selection.incident) is None:
            raise RefusedError("No incident is selected")
        if (root := self.controller.project.models.get(incident.model)) is None:
            raise RefusedError(f"There is no model {incident.model} any more")
        return incident, root

    async def ask(self, dialog: Dialog[R]) -> R | None:
        if isinstance(self.app.screen, ModalScreen):  # another was opened while this one was being prepared
            raise Cancelled
        return await self.app.push_screen_wait(dialog)

    async def confirm(self, title: str, facts: Sequence[Text], effect: str) -> None:
        """Cancel the action unless the user says yes."""
        if not await self.ask(ConfirmDialog(title, [*facts, Text(), Text(effect)] if facts else [Text(effect)])):
            raise Cancelled

    async def write(self, edit: Edit, what: str) -> None:
        # Set the message first, since the run that the edit causes can finish before this task resumes.
        self.controller.set_status(f"{what} in {edit.path}:{edit.line} · z undoes it", edited=True)
        async with self.controller.writing:
            await self.controller.in_thread(edit.apply)
            self.controller.undo_stack.append((what, edit.inverse().apply))
        self.controller.wake()
