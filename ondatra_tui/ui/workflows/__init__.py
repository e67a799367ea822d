"""The dashboard's actions, each from its dialog to its status message. Their logic is in the workspace package."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from textual.app import App

from ondatra_tui.errors import Cancelled, UserError
from ondatra_tui.ui.state.desk import Desk
from ondatra_tui.ui.workflows import on_checks, on_models
from ondatra_tui.ui.workflows.selection import Selection
from ondatra_tui.ui.workflows.stage import Stage

__all__ = ["Selection", "Workflows"]

Workflow = Callable[[Stage, Selection], Awaitable[None]]

_BY_NAME: dict[str, Workflow] = {
    "tune": on_checks.tune,
    "promote": on_checks.promote,
    "demote": on_checks.demote,
    "incident": on_checks.incident,
    "edit": on_checks.edit,
    "undo": on_checks.undo,
    "run": on_models.run,
    "run_all": on_models.run_all,
    "pause": on_models.pause,
    "cancel": on_models.cancel,
    "backtest": on_models.backtest,
    "backtest_by": partial(on_models.backtest, ask=True),
    "suggest": on_models.suggest,
    "accept": on_models.accept,
    "full_refresh": on_models.full_refresh,
    "forward_only": on_models.forward_only,
}


class Workflows:
    """Starts the action for a key press, and reports its errors."""

    def __init__(self, app: App[Any], desk: Desk) -> None:
        self._stage = Stage(app, desk)

    @property
    def can_undo(self) -> bool:
        return bool(self._stage.trail)

    def start(self, name: str, selection: Selection) -> None:
        self.run(partial(_BY_NAME[name], self._stage, selection))

    def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run an action. A refusal goes to the status line, never to a dialog."""

        async def guarded() -> None:
            try:
                await work()
            except UserError as error:
                self._stage.desk.tell(str(error), refusal=True)
            except Cancelled:
                pass

        self._stage.app.run_worker(guarded())
