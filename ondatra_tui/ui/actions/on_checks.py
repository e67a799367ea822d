"""Actions on a check: tune, promote, demote, edit and undo."""

from contextlib import nullcontext
from functools import partial

from rich.text import Text

from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.thresholds import why_not_tunable
from ondatra_tui.checks.check import Check
from ondatra_tui.errors import RefusedError
from ondatra_tui.project.model import Model, Place, place_of
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import safe
from ondatra_tui.ui.actions.context import ActionContext, Selection
from ondatra_tui.ui.actions.on_incidents import toggle_day
from ondatra_tui.ui.dialogs.base import ConfirmDialog
from ondatra_tui.ui.dialogs.promote import PromoteDialog
from ondatra_tui.ui.dialogs.tune import TuneDialog
from ondatra_tui.ui.editor import editor_command, run_editor
from ondatra_tui.ui.formatting import diff_lines
from ondatra_tui.ui.panes.source import fault_line
from ondatra_tui.workspace.actions.history import replay_of
from ondatra_tui.workspace.actions.tune import Promotion, demotion, edit_to, levels_for, promotion


async def tune(context: ActionContext, selection: Selection) -> None:
    model, check = selection.need_check()
    if why_not := why_not_tunable(check.rule) if check.rule else check.problem:
        raise RefusedError(f"This check cannot be tuned: {why_not}")
    await context.controller.recorded(model.key)
    replay = await _replay(context, model, check)

    async def mark(point: HistoryPoint) -> Replay:
        nonlocal replay
        await toggle_day(context, model, point)
        replay = await _replay(context, model, check)
        return replay

    tried, title = check, f"Tune · {safe(model.name, 60)}"
    while answer := await context.ask(TuneDialog(title, check, tried, replay, mark)):
        tried = answer.check
        if not answer.promote:
            if tried != check:
                edit = await context.controller.in_thread(partial(edit_to, context.workspace, model, check, tried))
                await context.write(edit, "Saved the threshold")
            return
        if isinstance(await _promote(context, model, check, tried), Promotion):
            return


async def promote(context: ActionContext, selection: Selection) -> None:
    if await _promote(context, *selection.need_check(), None) == "tune":
        await tune(context, selection)


async def _promote(context: ActionContext, model: Model, check: Check, retuned: Check | None) -> Promotion | str | None:
    await context.controller.recorded(model.key)
    plan_for = partial(promotion, context.workspace, context.project_with(model), model, check, retuned=retuned)
    plans = await context.controller.in_thread(lambda: list(map(plan_for, levels_for(model, retuned or check))))
    answer = await context.ask(PromoteDialog(f"Promote · {safe(model.name, 60)}", plans))
    if isinstance(answer, Promotion):
        await context.write(answer.edit, f"Promoted to @{answer.check.level}")
    return answer


async def demote(context: ActionContext, selection: Selection) -> None:
    edit = await context.controller.in_thread(partial(demotion, context.workspace, *selection.need_check()))
    effect = Text("It keeps its history, and no longer stops a write.")
    paragraphs = [*diff_lines(edit, context.palette), Text(), effect]
    if await context.ask(ConfirmDialog("Demote to a warning?", paragraphs)):
        await context.write(edit, "Demoted to @warning")


async def undo(context: ActionContext, _: Selection) -> None:
    async with context.writing:
        if not context.undo_stack:
            raise RefusedError("Nothing to undo")
        step = context.undo_stack.pop()
        context.controller.set_status(f"Undone: {step.what[0].lower()}{step.what[1:]}", edited=True)
        await context.controller.in_thread(step.back)
    context.controller.history_cache.expire()
    context.controller.wake()


async def edit(context: ActionContext, selection: Selection) -> None:
    model = selection.need_model()
    place = place_of(selection.check, model.path) if selection.check else Place(model.path, 1)
    if (line := selection.entry and fault_line(selection.entry)) and line > 0:
        place = Place(model.path, line)
    command = editor_command(context.workspace.root / place.path, place.line or 1)
    with nullcontext() if context.app.is_headless else context.app.suspend():
        trouble = run_editor(command)
    if trouble:
        raise RefusedError(trouble)


async def _replay(context: ActionContext, model: Model, check: Check) -> Replay:
    return await context.controller.in_thread(partial(replay_of, context.workspace, model, check))
