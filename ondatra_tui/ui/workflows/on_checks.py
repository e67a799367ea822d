"""Actions on a check: tune, promote, demote, mark an incident, edit and undo."""

from contextlib import nullcontext
from functools import partial

from rich.text import Text

from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.thresholds import why_not_tunable
from ondatra_tui.checks.check import Check
from ondatra_tui.errors import Refused
from ondatra_tui.project.model import Model
from ondatra_tui.results import Point
from ondatra_tui.ui import words
from ondatra_tui.ui.editor import editor_command, run_editor
from ondatra_tui.ui.panes.source import fault_line
from ondatra_tui.ui.screens.dialog import Confirm
from ondatra_tui.ui.screens.promote import Promote
from ondatra_tui.ui.screens.tune import Tune
from ondatra_tui.ui.state.library import Past
from ondatra_tui.ui.workflows.selection import Selection
from ondatra_tui.ui.workflows.stage import Stage, Step
from ondatra_tui.workspace import editing
from ondatra_tui.workspace.evidence import mark_incident, replay_of


async def tune(stage: Stage, selection: Selection) -> None:
    model, check = selection.need_check()
    if why_not := why_not_tunable(check.rule) if check.rule else check.problem:
        raise Refused(f"This check cannot be tuned: {why_not}")
    past = stage.desk.library.past(model.key, check)
    replay = past.replay if isinstance(past, Past) else await _replay(stage, model, check)

    async def mark(point: Point) -> Replay:
        nonlocal replay
        await _toggle_incident(stage, model, point)
        replay = await _replay(stage, model, check)
        return replay

    tried = check
    while answer := await stage.ask(Tune(f"Tune · {words.safe(model.name, 60)}", check, tried, replay, mark)):
        tried = answer.check
        if not answer.promote:
            if tried != check:
                edit = await stage.desk.aside(partial(editing.edit_to, stage.workspace, model, check, tried))
                await stage.write(edit, "Saved the threshold")
            return
        if isinstance(await _promote(stage, model, check, tried), editing.Promotion):
            return


async def promote(stage: Stage, selection: Selection) -> None:
    if await _promote(stage, *selection.need_check(), None) == "tune":
        await tune(stage, selection)


async def _promote(stage: Stage, model: Model, check: Check, retuned: Check | None) -> editing.Promotion | str | None:
    plan_for = partial(editing.promotion, stage.workspace, stage.project, model, check, retuned=retuned)
    plans = await stage.desk.aside(lambda: list(map(plan_for, editing.levels_for(retuned or check))))
    answer = await stage.ask(Promote(f"Promote · {words.safe(model.name, 60)}", plans))
    if isinstance(answer, editing.Promotion):
        await stage.write(answer.edit, f"Promoted to @{answer.check.level}")
    return answer


async def demote(stage: Stage, selection: Selection) -> None:
    edit = await stage.desk.aside(partial(editing.demotion, stage.workspace, *selection.need_check()))
    effect = Text("It keeps its history, and no longer stops a write.")
    if await stage.ask(Confirm("Demote to a warning?", [*words.diff_lines(edit, stage.palette), Text(), effect])):
        await stage.write(edit, "Demoted to @warning")


async def incident(stage: Stage, selection: Selection) -> None:
    model, _ = selection.need_check()
    if selection.point is None:
        raise Refused("An incident is marked in the Trend tab, on a check that has measurements")
    await _toggle_incident(stage, model, selection.point)


async def _toggle_incident(stage: Stage, model: Model, point: Point) -> None:
    if not point.observation:
        raise Refused("That point comes from an edit, and is no evidence as it is")
    day = point.at.date()
    mark = partial(mark_incident, stage.workspace, model, day)
    await stage.desk.aside(partial(mark, marked=not point.incident))
    what = f"Cleared the incident of {day}" if point.incident else f"Marked {day} as an incident"
    stage.trail.append(Step(what, partial(mark, marked=point.incident)))
    stage.desk.library.expire([model.key])
    stage.desk.tell(f"{what} for {model.name} · z undoes it")


async def undo(stage: Stage, _: Selection) -> None:
    if not stage.trail:
        raise Refused("Nothing to undo")
    step = stage.trail.pop()
    stage.desk.tell(f"Undone: {step.what[0].lower()}{step.what[1:]}", edited=True)
    await stage.desk.aside(step.back)
    stage.desk.library.expire()
    stage.desk.wake()


async def edit(stage: Stage, selection: Selection) -> None:
    model = selection.need_model()
    line = (selection.entry and fault_line(selection.entry)) or (selection.check.line if selection.check else 1)
    command = editor_command(stage.workspace.root / model.path, line)
    with nullcontext() if stage.app.is_headless else stage.app.suspend():
        trouble = run_editor(command)
    if trouble:
        raise Refused(trouble)


async def _replay(stage: Stage, model: Model, check: Check) -> Replay:
    return await stage.desk.aside(partial(replay_of, stage.workspace, model, check))
