"""Actions on a model: run, backtest, suggest, accept, full refresh and forward only."""

from functools import partial

from rich.text import Text

from ondatra_tui.engine.backtest import Span
from ondatra_tui.errors import Refused
from ondatra_tui.project.model import Model
from ondatra_tui.results import Remedy
from ondatra_tui.text import counted
from ondatra_tui.ui import words
from ondatra_tui.ui.screens.backtest import Backtest
from ondatra_tui.ui.screens.dialog import Confirm
from ondatra_tui.ui.screens.suggest import Suggest
from ondatra_tui.ui.workflows.selection import Selection
from ondatra_tui.ui.workflows.stage import Stage
from ondatra_tui.workspace import backtesting, looking


async def run(stage: Stage, selection: Selection) -> None:
    stage.desk.watcher.rerun([selection.need_model().key])


async def run_all(stage: Stage, _: Selection) -> None:
    stage.desk.watcher.rerun(stage.project.models)


async def pause(stage: Stage, _: Selection) -> None:
    watcher = stage.desk.watcher
    watcher.pause(not watcher.paused)
    stage.desk.tell("Paused: saves wait until p is pressed again" if watcher.paused else "Watching again")


async def cancel(stage: Stage, _: Selection) -> None:
    desk = stage.desk
    if not (desk.job or desk.board.pending):
        raise Refused("Nothing is running")
    desk.tell("Cancelled" if desk.job else "Cancelled and rolled back · r runs it again")
    desk.cancel()


async def backtest(stage: Stage, selection: Selection, *, ask: bool = False) -> None:
    model, desk = selection.need_model(), stage.desk
    what, on = f"backtesting {model.name}", (stage.workspace, stage.project, model)
    columns, evident = await desk.at_length(what, partial(looking.time_columns, *on))
    span: Span | None = Span(columns[0])
    if ask or not evident:
        span = await stage.ask(Backtest(f"Backtest · {words.safe(model.name, 60)}", columns))
    if span is None:
        return
    result = await desk.at_length(what, partial(backtesting.backtest, *on, span))
    desk.library.expire([model.key])
    done = [check for check in result.checks if check.readings]
    periods = counted(max((len(check.readings) for check in done), default=len(result.profiles)), "period")
    reasons = dict.fromkeys(check.why_not for check in result.checks if check.why_not)
    summary = f"Backtested {len(done)} of {counted(len(result.checks), 'check')} over {periods} of {span.by}"
    desk.tell(" · ".join([summary, *reasons]))


async def suggest(stage: Stage, selection: Selection) -> None:
    model, desk = selection.need_model(), stage.desk
    work = partial(backtesting.suggest, stage.workspace, stage.project, model)
    if not (proposals := await desk.at_length(f"studying {model.name}", work)):
        desk.tell(f"Nothing to add to {model.name}")
    elif chosen := await stage.ask(Suggest(f"Suggested warnings · {words.safe(model.name, 50)}", proposals)):
        edit = await desk.aside(partial(backtesting.adding, stage.workspace, model, chosen))
        await stage.write(edit, f"Added {counted(len(chosen), 'warning')}", " · b reconstructs the past")


async def accept(stage: Stage, selection: Selection) -> None:
    model = selection.need_model()
    if not (audits := looking.acceptable(selection.entry and selection.entry.outcome)):
        raise Refused("Nothing to accept: A is for a write that only audits rolled back")
    failures = [Text(words.safe(f"✗ {audit.check.text}: {audit.message}", 200), stage.palette.bad) for audit in audits]
    effect = "This one write is committed despite that, and recorded as an incident. The next is judged as usual."
    if await _confirmed(stage, model, "Accept this data", failures, effect):
        stage.desk.watcher.accept(model.key, {audit.check.line for audit in audits})


async def full_refresh(stage: Stage, selection: Selection) -> None:
    model, outcome = selection.need_model(), selection.entry and selection.entry.outcome
    if not (model.kind.accumulates or (outcome and Remedy.FULL_REFRESH in outcome.remedies)):
        raise Refused(f"{model.name} is a {model.kind}, which every run rebuilds; r runs it")
    stored = f"The {counted(outcome.rows, 'stored row')}" if outcome and outcome.rows else "The stored rows"
    effect = (
        f"{stored} will be replaced by what the query gives now, and z cannot bring them back. "
        "Further edits rebuild it too, until its data changes."
    )
    if await _confirmed(stage, model, "Full refresh", _why_held(stage, selection), effect):
        stage.desk.watcher.full_refresh(model.key)


async def forward_only(stage: Stage, selection: Selection) -> None:
    model, outcome = selection.need_model(), selection.entry and selection.entry.outcome
    if not (outcome and Remedy.FORWARD_ONLY in outcome.remedies):
        raise Refused("Forward only is for a held model whose rows can be kept")
    effect = "The stored rows stay as they are, and the new logic applies from here on."
    if await _confirmed(stage, model, "Forward only", _why_held(stage, selection), effect):
        stage.desk.watcher.forward_only(model.key)


def _why_held(stage: Stage, selection: Selection) -> list[Text]:
    outcome = selection.entry and selection.entry.outcome
    lines = words.explanation(outcome) if outcome and outcome.remedies else []
    return [Text(line, stage.palette.muted) for line in lines]


async def _confirmed(stage: Stage, model: Model, title: str, facts: list[Text], effect: str) -> bool:
    paragraphs = [*facts, *[Text()] * bool(facts), Text(effect)]
    if not await stage.ask(Confirm(f"{title} · {words.safe(model.name, 40)}", paragraphs)):
        return False
    now = (await stage.desk.aside(stage.workspace.project)).models.get(model.key)
    if now is None or now.text != model.text:
        raise Refused(f"{model.path} changed in the meantime, so nothing was done")
    return True
