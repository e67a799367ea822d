"""The dashboard's actions, each from its key to its status message. Their logic is in the workspace package."""

from collections.abc import Awaitable, Callable
from functools import partial

from textual.binding import Binding

from ondatra_tui.ui.actions import edits, runs
from ondatra_tui.ui.actions.context import ActionContext

Action = Callable[[ActionContext], Awaitable[None]]

ACTIONS: dict[str, Action] = {}
"""Each action by its name in the key bar."""


def _bind(key: str, name: str, action: Action, tooltip: str) -> Binding:
    ACTIONS[name] = action
    return Binding(key, f"do('{name}')", name, tooltip=tooltip)


ON_A_CHECK = [
    _bind("t", "tune", edits.tune, "tune the check's threshold against its history"),
    _bind("P", "promote", edits.promote, "promote the warning to an audit or a constraint"),
    _bind("D", "demote", edits.demote, "demote the check to a warning"),
    _bind("x", "incident", edits.mark_day, "call the day under the cursor a real incident, or not"),
    _bind("e", "edit", edits.open_editor, "open $EDITOR at the check, or at the error"),
    _bind("z", "undo", edits.undo, "undo the last edit or verdict"),
]
ON_A_MODEL = [
    _bind("r", "run", runs.run, "run the model again"),
    _bind("R", "run all", runs.run_all, "run every model again"),
    _bind("b", "backtest", runs.backtest_model, "backtest: reconstruct the past of the model's checks"),
    _bind("B", "backtest by", partial(runs.backtest_model, ask=True), "backtest with another column, step or length"),
    _bind("s", "suggest", edits.suggest_warnings, "suggest warnings for the model"),
    _bind("A", "accept", runs.accept, "accept: commit this write despite its failing audits"),
    _bind("F", "full refresh", runs.full_refresh, "full refresh: discard the stored rows and rebuild"),
    _bind("O", "forward only", runs.forward_only, "forward only: keep the rows, and use the new logic"),
    _bind("X", "discard", runs.discard, "discard: confirm a held load that loses rows"),
    _bind("T", "restate", runs.restate_selection, "restate the window or incident, here and downstream"),
]
ON_AN_INCIDENT = [
    _bind("x", "real", partial(edits.give_verdict, real=True), "say that it was real, or take that back"),
    _bind("a", "false alarm", partial(edits.give_verdict, real=False), "call it a false alarm, or take that back"),
    _bind("N", "note", edits.note, "write down what happened"),
]
ON_THE_WATCHER = [
    _bind("p", "resume", runs.pause, "pause watching, or go on"),
    _bind("c", "cancel", runs.cancel, "cancel the work under way"),
    _bind("W", "publish", runs.publish, "dbt: build the edits, and publish them if they pass"),
    _bind("C", "copy afresh", runs.copy_afresh, "with --from: copy production afresh"),
]
NOT_WHEN_READ_ONLY = ACTIONS.keys() - {"resume", "cancel"}
