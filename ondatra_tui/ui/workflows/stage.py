"""The context of an action: the controller, a way to ask the user, and the undo stack."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from textual.app import App
from textual.screen import ModalScreen

from ondatra_tui.errors import Cancelled, Refused
from ondatra_tui.project.project import Project
from ondatra_tui.project.rewrite import Edit
from ondatra_tui.ui.charts import Palette
from ondatra_tui.ui.charts.theme import palette_of
from ondatra_tui.ui.screens.dialog import Dialog
from ondatra_tui.ui.state.desk import Desk

R = TypeVar("R")


class Step(NamedTuple):
    """An entry on the undo stack: a finished action and the way to reverse it."""

    what: str
    back: Callable[[], object]


class Stage:
    """Lets an action open dialogs, write edits and record how to undo them."""

    def __init__(self, app: App[Any], desk: Desk) -> None:
        self.app, self.desk = app, desk
        self.workspace = desk.workspace
        self.trail: list[Step] = []

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    @property
    def project(self) -> Project:
        if self.desk.board.project is None:
            raise Refused("The project has not been read yet")
        return self.desk.board.project

    async def ask(self, dialog: Dialog[R]) -> R | None:
        if isinstance(self.app.screen, ModalScreen):  # another was opened while this one was being prepared
            raise Cancelled
        return await self.app.push_screen_wait(dialog)

    async def write(self, edit: Edit, what: str, then: str = "") -> None:
        # Set the message first, since the run that the edit causes can finish before this task resumes.
        self.desk.tell(f"{what} in {edit.path}:{edit.line} · z undoes it{then}", edited=True)
        await self.desk.aside(edit.apply)
        self.trail.append(Step(what, edit.inverse().apply))
        self.desk.wake()
