"""Actions on a model: run, backtest, suggest, accept, restate, and the remedies for one that is held."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from rich.text import Text

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.presentation.diff import row_counts
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Remedy, Status
from ondatra_tui.text import and_more, pluralize, safe
from ondatra_tui.ui.actions.context import ActionContext, Selection
from ondatra_tui.ui.dialogs.backtest import BacktestDialog
from ondatra_tui.ui.dialogs.base import ConfirmDialog
from ondatra_tui.ui.dialogs.suggest import SuggestDialog
from ondatra_tui.ui.formatting import explanation
from ondatra_tui.workspace.actions import backtest as backtest_actions
from ondatra_tui.workspace.actions import restate as restate_actions
from ondatra_tui.workspace.actions import suggest as suggest_actions
from ondatra_tui.workspace.actions.history import acceptable
from ondatra_tui.workspace.actions.restate import Restatement
from ondatra_tui.workspace.actions.rows import time_columns
from ondatra_tui.write.plan import Days

_LISTED_MODELS = 8


async def run(context: ActionContext, selection: Selection) -> None:
    context.controller.watcher.rerun([selection.need_model().key])


async def run_all(context: ActionContext, _: Selection) -> None:
    context.controller.watcher.rerun(context.project.models)


async def pause(context: ActionContext, _: Selection) -> None:
    watcher = context.controller.watcher
    watcher.pause(not watcher.paused)
    context.controller.set_status("Paused: saves wait until p is pressed again" if watcher.paused else "Watching again")


async def cancel(context: ActionContext, _: Selection) -> None:
    controller = context.controller
    if not (controller.job or controller.state.pending):
        raise RefusedError("Nothing is running")
    controller.set_status("Cancelled" if controller.job else "Cancelled and rolled back · r runs it again")
    controller.cancel()


async def backtest(context: ActionContext, selection: Selection, *, ask: bool = False) -> None:
    model, controller = selection.need_model(), context.controller
    what, on = f"backtesting {model.name}", (context.workspace, context.project_with(model), model)
    columns, evident = await controller.with_progress(what, partial(time_columns, *on))
    span: BacktestRange | None = BacktestRange(columns[0])
    if ask or not evident:
        span = await context.ask(BacktestDialog(f"Backtest · {safe(model.name, 60)}", columns))
    if span is None:
        return
    result = await controller.with_progress(what, partial(backtest_actions.backtest, *on, span))
    controller.history_cache.expire([model.key])
    done = [check for check in result.checks if check.measurements]
    periods = pluralize(max((len(check.measurements) for check in done), default=len(result.profiles)), "period")
    reasons = dict.fromkeys(check.why_not for check in result.checks if check.why_not)
    summary = f"Backtested {len(done)} of {pluralize(len(result.checks), 'check')} over {periods} of {span.by}"
    controller.set_status(" · ".join([summary, *reasons]))


async def suggest(context: ActionContext, selection: Selection) -> None:
    model, controller = selection.need_model(), context.controller
    work = partial(suggest_actions.suggest, context.workspace, context.project_with(model), model)
    suggestions = await controller.with_progress(f"studying {model.name}", work)
    title = f"Suggested warnings · {safe(model.name, 50)}"
    if not suggestions.proposals:
        controller.set_status(" · ".join(filter(None, [f"Nothing to add to {model.name}", suggestions.note])))
    elif chosen := await context.ask(SuggestDialog(title, suggestions.proposals, suggestions.note)):
        edit = await controller.in_thread(partial(suggest_actions.add_suggestions, context.workspace, model, chosen))
        await controller.in_thread(partial(suggest_actions.keep_backtest, context.workspace, suggestions, chosen))
        controller.history_cache.expire([model.key])
        await context.write(edit, f"Added {pluralize(len(chosen), 'warning')}")


async def accept(context: ActionContext, selection: Selection) -> None:
    model = selection.need_model()
    if not (audits := acceptable(selection.model_result)):
        raise RefusedError("Nothing to accept: A is for a write that only audits rolled back")
    failures = [Text(safe(f"✗ {audit.check.text}: {audit.message}", 200), context.palette.bad) for audit in audits]
    effect = "This one write is committed despite that, and recorded as an incident. The next is judged as usual."
    if await _confirmed(context, model, "Accept this data", failures, effect):
        context.controller.watcher.accept(model.key, {model.declared(audit.check) or audit.check for audit in audits})


async def full_refresh(context: ActionContext, selection: Selection) -> None:
    model, result = selection.need_model(), selection.model_result
    if model.kind.is_external:
        raise RefusedError(f"another program builds {model.name}; r checks it again")
    if not (model.kind.is_incremental or (result and Remedy.FULL_REFRESH in result.remedies)):
        raise RefusedError(f"{model.name} is a {model.kind}, which every run rebuilds; r runs it")
    stored = f"The {pluralize(result.rows, 'stored row')}" if result and result.rows else "The stored rows"
    effect = (
        f"{stored} will be replaced by what the query gives now, and z cannot bring them back. "
        "Further edits rebuild it too, until its data changes."
    )
    if await _confirmed(context, model, "Full refresh", _why_held(context, result), effect):
        context.controller.watcher.apply_remedy(model.key, Remedy.FULL_REFRESH)


async def forward_only(context: ActionContext, selection: Selection) -> None:
    model, result = selection.need_model(), selection.model_result
    if not (result and Remedy.FORWARD_ONLY in result.remedies):
        raise RefusedError("Forward only is for a held model whose rows can be kept")
    effect = f"This {result.remedies[Remedy.FORWARD_ONLY]}."
    if await _confirmed(context, model, "Forward only", _why_held(context, result), effect):
        context.controller.watcher.apply_remedy(model.key, Remedy.FORWARD_ONLY)


async def discard(context: ActionContext, selection: Selection) -> None:
    model, result = selection.need_model(), selection.model_result
    if not (result and Remedy.DISCARD in result.remedies):
        raise RefusedError("Discard is for a load that is held because it would lose rows")
    effect = f"This {result.remedies[Remedy.DISCARD]}. z cannot bring them back."
    if await _confirmed(context, model, "Discard", _why_held(context, result), effect):
        context.controller.watcher.apply_remedy(model.key, Remedy.DISCARD)


async def restate(context: ActionContext, selection: Selection) -> None:
    if incident := selection.incident:
        await _restate(context, context.model(incident.model), Days(incident.first, incident.last))
    elif point := selection.point:
        span, rule = point.measurement.window, selection.check and selection.check.rule
        first, last = (span.start, span.end - timedelta(microseconds=1)) if span else (point.at, point.at)
        by = rule.metric.window.column if rule and rule.metric.window else None
        await _restate(context, selection.need_model(), Days(first.date(), last.date(), by))
    else:
        raise RefusedError("T restates the window under the cursor in the Trend tab, or an incident")


async def _restate(context: ActionContext, model: Model, days: Days) -> None:
    """Shows a dry run's counts, and restates if the user agrees. They also confirm a loss of rows that way."""
    controller, project, options = context.controller, context.project_with(model), RunOptions()

    async def run(options: RunOptions) -> Restatement:
        work = partial(restate_actions.restate, context.workspace, project, model, days, options)
        return await controller.with_progress(f"restating {model.name}", work)

    trial = await run(replace(options, dry_run=True))
    losses = [
        Text(line, context.palette.bad)
        for held in trial.stopped
        if held.status is Status.HELD
        for line in explanation(held)[:1]
    ]
    if losses:
        options = RunOptions(discard=project.downstream([model.key]))
        trial = await run(replace(options, dry_run=True))
    if not trial.stopped:
        lines = [f"{ran.model_name}: {row_counts(trial.diffs.get(key))}" for key, ran in trial.results.items()]
        lines[_LISTED_MODELS:] = filter(None, [and_more(len(lines), _LISTED_MODELS).strip()])
        counts = [Text(safe(line)) for line in lines]
        effect = "All these models commit together, and z cannot undo it."
        if not await _confirmed(context, model, f"Restate {days}", [*losses, *counts], effect):
            return
        trial = await run(options)
    if trial.stopped:
        raise RefusedError(
            f"Nothing was written, since {trial.stopped[0].model_name} stops it: {trial.stopped[0].message}"
        )
    controller.history_cache.expire()
    controller.set_status(f"Restated {days} in {pluralize(len(trial.results), 'model')}", edited=True)
    controller.watcher.rerun([model.key])


def _why_held(context: ActionContext, held: ModelResult | None) -> list[Text]:
    lines = explanation(held) if held and held.remedies else []
    return [Text(line, context.palette.muted) for line in lines]


async def _confirmed(context: ActionContext, model: Model, title: str, facts: list[Text], effect: str) -> bool:
    paragraphs = [*facts, Text(), Text(effect)] if facts else [Text(effect)]
    if not await context.ask(ConfirmDialog(f"{title} · {safe(model.name, 40)}", paragraphs)):
        return False
    now = (await context.controller.in_thread(context.workspace.project)).models.get(model.key)
    if now is None or now.text != model.text:
        raise RefusedError(f"{model.path} changed in the meantime, so nothing was done")
    return True
