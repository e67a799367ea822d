"""The dashboard's actions, each from its dialog to its status message. Their logic is in the workspace package."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from textual.app import App

from ondatra_tui.errors import Cancelled, as_user_error
from ondatra_tui.project.verdicts import IncidentVerdict
from ondatra_tui.ui.actions import on_checks, on_copies, on_incidents, on_models
from ondatra_tui.ui.actions.context import ActionContext, Selection
from ondatra_tui.ui.state.controller import DashboardController

__all__ = ["READ_ONLY_ACTIONS", "ActionDispatcher", "Selection"]

ActionHandler = Callable[[ActionContext, Selection], Awaitable[None]]

READ_ONLY_ACTIONS = ("pause", "cancel")
"""The actions that `watch --read-only` allows."""

_BY_NAME: dict[str, ActionHandler] = {
    "tune": on_checks.tune,
    "promote": on_checks.promote,
    "demote": on_checks.demote,
    "incident": on_incidents.mark_day,
    "real": partial(on_incidents.toggle_verdict, verdict=IncidentVerdict.REAL),
    "false_alarm": partial(on_incidents.toggle_verdict, verdict=IncidentVerdict.FALSE_ALARM),
    "note": on_incidents.note,
    "edit": on_checks.edit,
    "undo": on_checks.undo,
    "run": on_models.run,
    "run_all": on_models.run_all,
    "pause": on_models.pause,
    "publish": on_copies.publish,
    "copy_afresh": on_copies.copy_afresh,
    "cancel": on_models.cancel,
    "backtest": on_models.backtest,
    "backtest_by": partial(on_models.backtest, ask=True),
    "suggest": on_models.suggest,
    "accept": on_models.accept,
    "full_refresh": on_models.full_refresh,
    "forward_only": on_models.forward_only,
    "discard": on_models.discard,
    "restate": on_models.restate,
}


class ActionDispatcher:
    """Starts the action for a key press, and reports its errors."""

    def __init__(self, app: App[Any], controller: DashboardController) -> None:
        self._context = ActionContext(app, controller)

    @property
    def can_undo(self) -> bool:
        return bool(self._context.undo_stack)

    def start(self, name: str, selection: Selection) -> None:
        if self._context.workspace.read_only and name not in READ_ONLY_ACTIONS:
            self._context.controller.set_status("Read-only: nothing is run or edited from here", refusal=True)
        else:
            self.run(partial(_BY_NAME[name], self._context, selection))

    def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run an action. A refusal goes to the status line, never to a dialog."""

        async def guarded() -> None:
            try:
                await work()
            except Cancelled:
                pass
            except Exception as error:  # noqa: BLE001
                self._context.controller.set_status(str(as_user_error(error)), refusal=True)

        self._context.app.run_worker(guarded())
