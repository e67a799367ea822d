"""The actions that edit the project's files: a check's line, suggested warnings, and verdicts on incidents."""

from contextlib import nullcontext
from functools import partial

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.patterns import why_not_tunable
from ondatra_tui.errors import RefusedError
from ondatra_tui.project.model import Model, Place, place_of
from ondatra_tui.project.verdicts import IncidentVerdict
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import pluralize, safe
from ondatra_tui.ui.actions.context import ActionContext
from ondatra_tui.ui.dialogs.base import NoteDialog
from ondatra_tui.ui.dialogs.checks import PromoteDialog, SuggestDialog, TuneDialog
from ondatra_tui.ui.editor import editor_command, run_editor
from ondatra_tui.ui.formatting import diff_lines
from ondatra_tui.ui.panes.pages import fault_line
from ondatra_tui.workspace.actions.history import replay_of
from ondatra_tui.workspace.actions.incidents import judge
from ondatra_tui.workspace.actions.suggest import add_suggestions, keep_backtest, suggest
from ondatra_tui.workspace.actions.tune import Promotion, demotion, edit_to, levels_for, promotion
from ondatra_tui.write.plan import Days


async def tune(context: ActionContext) -> None:
    model, check, controller = context.model, context.check, context.controller
    if why_not := why_not_tunable(check.rule) if check.rule else check.problem:
        raise RefusedError(f"This check cannot be tuned: {why_not}")

    async def read() -> Replay:
        return await controller.in_thread(replay_of, context.workspace, model, check)

    async def mark(point: HistoryPoint) -> Replay:
        await _toggle_day(context, point)
        return await read()

    await controller.recorded(model.key)
    tried = check
    while answer := await context.ask(TuneDialog(f"Tune · {safe(model.name, 60)}", check, tried, await read(), mark)):
        tried = answer.check
        if not answer.promote:
            if tried != check:
                edit = await controller.in_thread(edit_to, context.workspace, model, check, tried)
                await context.write(edit, "Saved the threshold")
            return
        if isinstance(await _promote(context, tried), Promotion):
            return


async def promote(context: ActionContext) -> None:
    if await _promote(context, None) == "tune":
        await tune(context)


async def _promote(context: ActionContext, retuned: Check | None) -> Promotion | str | None:
    await context.controller.recorded(context.model.key)
    model, check = context.model, context.check
    plan_for = partial(promotion, context.workspace, context.controller.project, model, check, retuned=retuned)
    plans = await context.controller.in_thread(lambda: list(map(plan_for, levels_for(model, retuned or check))))
    answer = await context.ask(PromoteDialog(f"Promote · {safe(model.name, 60)}", plans))
    if isinstance(answer, Promotion):
        await context.write(answer.edit, f"Promoted to @{answer.check.level}")
    return answer


async def demote(context: ActionContext) -> None:
    edit = await context.controller.in_thread(demotion, context.workspace, context.model, context.check)
    effect = "It keeps its history, and no longer stops a write."
    await context.confirm("Demote to a warning?", diff_lines(edit, context.palette), effect)
    await context.write(edit, "Demoted to @warning")


async def suggest_warnings(context: ActionContext) -> None:
    model, controller = context.model, context.controller
    suggestions = await controller.perform(f"studying {model.name}", partial(suggest, model=model))
    title = f"Suggested warnings · {safe(model.name, 50)}"
    if not suggestions.proposals:
        controller.set_status(" · ".join(filter(None, [f"Nothing to add to {model.name}", suggestions.note])))
    elif chosen := await context.ask(SuggestDialog(title, suggestions.proposals, suggestions.note)):
        edit = await controller.in_thread(add_suggestions, context.workspace, model, chosen)
        await controller.in_thread(keep_backtest, context.workspace, suggestions, chosen)
        controller.expire([model.key])
        await context.write(edit, f"Added {pluralize(len(chosen), 'warning')}")


async def open_editor(context: ActionContext) -> None:
    model, check = context.model, context.selection.check
    place = place_of(check, model.path) if check else Place(model.path, 1)
    if (line := fault_line(context.result)) and line > 0:
        place = Place(model.path, line)
    command = editor_command(context.workspace.root / place.path, place.line or 1)
    with nullcontext() if context.app.is_headless else context.app.suspend():
        trouble = run_editor(command)
    if trouble:
        raise RefusedError(trouble)


async def undo(context: ActionContext) -> None:
    controller = context.controller
    async with controller.writing:
        if not controller.undo_stack:
            raise RefusedError("Nothing to undo")
        what, reverse = controller.undo_stack.pop()
        controller.set_status(f"Undone: {what[0].lower()}{what[1:]}", edited=True)
        await controller.in_thread(reverse)
    controller.expire(controller.state.keys)
    controller.wake()


async def give_verdict(context: ActionContext, *, real: bool) -> None:
    verdict = IncidentVerdict.REAL if real else IncidentVerdict.FALSE_ALARM
    incident, root = context.incident
    await _judge(context, root, Days(incident.first, incident.last), None if incident.verdict is verdict else verdict)


async def note(context: ActionContext) -> None:
    incident, root = context.incident
    if not incident.verdict:
        raise RefusedError("A note goes with a verdict: x calls it real, and a calls it a false alarm")
    if (text := await context.ask(NoteDialog(f"Note · #{incident.id}", incident.note or ""))) is not None:
        await _judge(context, root, Days(incident.first, incident.last), incident.verdict, text)


async def mark_day(context: ActionContext) -> None:
    if not (context.check and context.selection.point):
        raise RefusedError("An incident is marked in the Trend tab, on a check that has measurements")
    await _toggle_day(context, context.selection.point)


async def _toggle_day(context: ActionContext, point: HistoryPoint) -> None:
    """Call a point's day a real incident, or take that back."""
    if not point.is_observation:
        raise RefusedError("That point comes from an edit, and is no evidence as it is")
    day = point.at.date()
    await _judge(context, context.model, Days(day, day), None if point.incident else IncidentVerdict.REAL)


async def _judge(
    context: ActionContext, model: Model, days: Days, verdict: IncidentVerdict | None, text: str | None = None
) -> None:
    controller = context.controller
    what = f"Marked {days} as {'a false alarm' if verdict is IncidentVerdict.FALSE_ALARM else 'an incident'}"
    what = what if verdict else f"Cleared the verdict on {days}"
    async with controller.writing:
        judged = await controller.in_thread(judge, context.workspace, model, days.first, days.last, verdict, text)
        controller.undo_stack.append((what, judged.undo))
    controller.expire(controller.state.keys)
    controller.set_status(f"{what} for {model.name} · z undoes it", edited=True)
