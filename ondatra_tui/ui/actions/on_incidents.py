"""Actions on an incident: give or take back a verdict, and write a note."""

from dataclasses import replace
from datetime import date
from functools import partial

from ondatra_tui.errors import RefusedError
from ondatra_tui.project.model import Model
from ondatra_tui.project.verdicts import IncidentVerdict
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import day_range
from ondatra_tui.ui.actions.context import ActionContext, Selection, UndoEntry
from ondatra_tui.ui.dialogs.base import NoteDialog
from ondatra_tui.workspace.actions.incidents import judge


async def toggle_verdict(context: ActionContext, selection: Selection, verdict: IncidentVerdict) -> None:
    incident = selection.need_incident()
    wanted = None if incident.verdict is verdict else verdict
    await _judge(context, context.model(incident.model), incident.first, incident.last, wanted)


async def note(context: ActionContext, selection: Selection) -> None:
    incident = selection.need_incident()
    if not (verdict := incident.verdict):
        raise RefusedError("A note goes with a verdict: x calls it real, and a calls it a false alarm")
    if (text := await context.ask(NoteDialog(f"Note · #{incident.id}", incident.note or ""))) is not None:
        await _judge(context, context.model(incident.model), incident.first, incident.last, verdict, text)


async def mark_day(context: ActionContext, selection: Selection) -> None:
    model, _ = selection.need_check()
    if selection.point is None:
        raise RefusedError("An incident is marked in the Trend tab, on a check that has measurements")
    await toggle_day(context, model, selection.point)


async def toggle_day(context: ActionContext, model: Model, point: HistoryPoint) -> None:
    """Call a point's day a real incident, or take that back."""
    if not point.is_observation:
        raise RefusedError("That point comes from an edit, and is no evidence as it is")
    await _judge(context, model, point.at.date(), point.at.date(), None if point.incident else IncidentVerdict.REAL)


async def _judge(
    context: ActionContext,
    model: Model,
    first: date,
    last: date,
    verdict: IncidentVerdict | None,
    text: str | None = None,
) -> None:
    days = day_range(first, last)
    what = f"Marked {days} as {'a false alarm' if verdict is IncidentVerdict.FALSE_ALARM else 'an incident'}"
    what = what if verdict else f"Cleared the verdict on {days}"
    async with context.writing:
        judged = await context.controller.in_thread(
            partial(judge, context.workspace, model, first, last, verdict, text)
        )
        context.undo_stack.append(UndoEntry(what, judged.undo))
    # The watcher would bring the verdict too, but only after a run, and not while it is paused.
    context.controller.state.project = replace(context.project, typed_verdicts=judged.verdicts)
    context.controller.history_cache.expire()
    context.controller.set_status(f"{what} for {model.name} · z undoes it", edited=True)
