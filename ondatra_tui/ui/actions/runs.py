"""The actions that run models: again, in a backtest, past a failure or a hold, to restate days, or to publish."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from rich.text import Text

from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.presentation.diff import row_counts
from ondatra_tui.project.model import Model
from ondatra_tui.results import Remedy, Status
from ondatra_tui.text import and_more, name_list, pluralize, safe
from ondatra_tui.ui.actions.context import ActionContext
from ondatra_tui.ui.dialogs.base import BacktestDialog
from ondatra_tui.ui.formatting import explanation
from ondatra_tui.workspace.actions.backtest import backtest, time_columns
from ondatra_tui.workspace.actions.history import acceptable
from ondatra_tui.workspace.actions.restate import Restatement, restate
from ondatra_tui.workspace.dbt.publish import Publication, build_and_publish
from ondatra_tui.workspace.events import report_waits
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.watch.run_queue import RunRequest
from ondatra_tui.workspace.workspace import WAIT_SECONDS
from ondatra_tui.write.plan import Days

_LISTED_MODELS = 8


async def run(context: ActionContext) -> None:
    context.watcher.rerun([context.model.key])


async def run_all(context: ActionContext) -> None:
    context.watcher.rerun(context.controller.project.models)


async def pause(context: ActionContext) -> None:
    watcher = context.watcher
    watcher.pause(not watcher.paused)
    context.controller.set_status("Paused: saves wait until p is pressed again" if watcher.paused else "Watching again")


async def cancel(context: ActionContext) -> None:
    controller = context.controller
    if not (controller.job or controller.state.pending):
        raise RefusedError("Nothing is running")
    controller.set_status("Cancelled" if controller.job else "Cancelled and rolled back · r runs it again")
    controller.cancel()


async def backtest_model(context: ActionContext, *, ask: bool = False) -> None:
    model, controller = context.model, context.controller
    what = f"backtesting {model.name}"
    columns, evident = await controller.perform(what, partial(time_columns, model=model))
    span: BacktestRange | None = BacktestRange(columns[0])
    if ask or not evident:
        span = await context.ask(BacktestDialog(f"Backtest · {safe(model.name, 60)}", columns))
    if span is None:
        return
    result = await controller.perform(what, partial(backtest, model=model, span=span))
    controller.expire([model.key])
    done = [check for check in result.checks if check.measurements]
    periods = pluralize(max((len(check.measurements) for check in done), default=len(result.profiles)), "period")
    reasons = dict.fromkeys(check.why_not for check in result.checks if check.why_not)
    summary = f"Backtested {len(done)} of {pluralize(len(result.checks), 'check')} over {periods} of {span.by}"
    controller.set_status(" · ".join([summary, *reasons]))


async def accept(context: ActionContext) -> None:
    model = context.model
    if not (audits := acceptable(context.result)):
        raise RefusedError("Nothing to accept: A is for a write that only audits rolled back")
    failures = [Text(safe(f"✗ {audit.check.text}: {audit.message}", 200), context.palette.bad) for audit in audits]
    effect = "This one write is committed despite that, and recorded as an incident. The next is judged as usual."
    await _confirm(context, model, "Accept this data", failures, effect)
    context.watcher.request(
        RunRequest(model.key, accepted={model.declared(audit.check) or audit.check for audit in audits})
    )


async def full_refresh(context: ActionContext) -> None:
    model, result = context.model, context.result
    if model.kind.is_external:
        raise RefusedError(f"another program builds {model.name}; r checks it again")
    if not (model.kind.is_incremental or (result and Remedy.FULL_REFRESH in result.remedies)):
        raise RefusedError(f"{model.name} is a {model.kind}, which every run rebuilds; r runs it")
    stored = f"The {pluralize(result.rows, 'stored row')}" if result and result.rows else "The stored rows"
    effect = (
        f"{stored} will be replaced by what the query gives now, and z cannot bring them back. "
        "Further edits rebuild it too, until its data changes."
    )
    await _apply(context, Remedy.FULL_REFRESH, "Full refresh", effect)


async def forward_only(context: ActionContext) -> None:
    if not (effect := context.result and context.result.remedies.get(Remedy.FORWARD_ONLY)):
        raise RefusedError("Forward only is for a held model whose rows can be kept")
    await _apply(context, Remedy.FORWARD_ONLY, "Forward only", f"This {effect}.")


async def discard(context: ActionContext) -> None:
    if not (effect := context.result and context.result.remedies.get(Remedy.DISCARD)):
        raise RefusedError("Discard is for a load that is held because it would lose rows")
    await _apply(context, Remedy.DISCARD, "Discard", f"This {effect}. z cannot bring them back.")


async def _apply(context: ActionContext, remedy: Remedy, title: str, effect: str) -> None:
    why_held = explanation(context.result) if context.result and context.result.remedies else []
    await _confirm(context, context.model, title, [Text(line, context.palette.muted) for line in why_held], effect)
    context.watcher.request(RunRequest(context.model.key, remedy=remedy))


async def restate_selection(context: ActionContext) -> None:
    _, check, point, incident = context.selection
    if incident:
        await _restate(context, context.incident[1], Days(incident.first, incident.last))
    elif point:
        span, rule = point.measurement.window, check and check.rule
        first, last = (span.start, span.end - timedelta(microseconds=1)) if span else (point.at, point.at)
        by = rule.metric.window.column if rule and rule.metric.window else None
        await _restate(context, context.model, Days(first.date(), last.date(), by))
    else:
        raise RefusedError("T restates the window under the cursor in the Trend tab, or an incident")


async def _restate(context: ActionContext, model: Model, days: Days) -> None:
    """Show a dry run's counts, and restate if the user agrees. They also confirm a loss of rows that way."""
    controller, project, options = context.controller, context.controller.project, RunOptions(dry_run=True)

    def work(task: Task) -> Restatement:
        return restate(replace(task, project=project), model, days)  # as it was when the counts were shown

    attempt = partial(controller.perform, f"restating {model.name}", work)
    losses: list[Text] = []
    trial = await attempt(options)
    # A model may discard only once it has stopped a dry run, or a loss downstream would never be shown.
    while stops := [result for result in trial.stopped if result.model_key not in options.discard]:
        held = (result for result in stops if result.status is Status.HELD)
        losses += [Text(line, context.palette.bad) for result in held for line in explanation(result)[:1]]
        if not losses:
            break
        options = replace(options, discard={*options.discard, *(result.model_key for result in stops)})
        trial = await attempt(options)
    if not trial.stopped:
        lines = [f"{ran.model_name}: {row_counts(trial.diffs.get(key))}" for key, ran in trial.results.items()]
        lines[_LISTED_MODELS:] = filter(None, [and_more(len(lines), _LISTED_MODELS).strip()])
        effect = "Those stored rows are given up. " if losses else ""
        effect += "All these models commit together, and z cannot undo it."
        await _confirm(context, model, f"Restate {days}", [*losses, *(Text(safe(line)) for line in lines)], effect)
        trial = await attempt(replace(options, dry_run=False))
    if stopped := trial.stopped:
        lost = f"{losses[0].plain} " if losses else ""
        raise RefusedError(f"{lost}Nothing was written, since {stopped[0].model_name} stops it: {stopped[0].message}")
    controller.expire()
    where = pluralize(len(trial.results), "model") + context.workspace.copy_remark
    controller.set_status(f"Restated {days} in {where}", edited=True)
    context.watcher.rerun([model.key])


async def publish(context: ActionContext) -> None:
    workspace, controller, project = context.workspace, context.controller, context.controller.project
    if not workspace.dbt:
        raise RefusedError("W is for dbt projects, whose edits are tried in a copy")
    tried = workspace.dbt.tried_nodes
    models = {key: model for key, model in project.models.items() if model.dbt and model.dbt.unique_id in tried}
    if not models:
        raise RefusedError(f"Nothing to publish: {workspace.dbt.path.name} has every edit")
    results = controller.state.results
    # An incremental model may pass a build that gives it no new row, so the rebuild in full has to pass first.
    for key, model in models.items():
        if key not in results or results[key].status is not Status.OK:
            raise RefusedError(f"{model.name} is not ok in the copy, so nothing is published")
    names = Text(name_list([model.name for model in models.values()], _LISTED_MODELS))
    effect = (
        "dbt builds them in a fresh copy, which replaces the target if every check passes. "
        "An incremental model keeps its stored rows; `run --build --full-refresh` rebuilds it."
    )
    await context.confirm(f"Publish to {safe(workspace.dbt.path.name, 40)}", [names], effect)
    accepted = {key: {ran.check for ran in results[key].checks if ran.verdict is Verdict.ACCEPTED} for key in models}

    def work(task: Task) -> Publication:
        with context.watcher.held():
            if workspace.project().edited_since(project):
                raise RefusedError("The files changed in the meantime, so nothing was published")
            return build_and_publish(workspace, models.keys(), RunOptions(accept=accepted), task.listener)

    published, summary = await controller.perform("publishing", work)
    reasons = [result.message for result in published.values() if result.status is not Status.OK and result.message]
    controller.set_status(" · ".join([summary, *reasons[:1]]), refusal=bool(reasons), edited=True)


async def copy_afresh(context: ActionContext) -> None:
    workspace, controller = context.workspace, context.controller
    if not (production := workspace.production):
        raise RefusedError("C is for a copy of production, which --from makes")

    def work(task: Task) -> None:
        waiting = report_waits(task.listener)
        with context.watcher.held(), workspace.database.turn(waiting):
            production.refresh(WAIT_SECONDS, waiting, force=True)

    await controller.perform("copying production", work)
    controller.expire()
    controller.set_status(f"Copied {production.root} afresh", edited=True)


async def _confirm(context: ActionContext, model: Model, title: str, facts: list[Text], effect: str) -> None:
    """Ask, and then make sure that the answer is still about the model's file as it is."""
    await context.confirm(f"{title} · {safe(model.name, 40)}", facts, effect)
    now = (await context.controller.in_thread(context.workspace.project)).models.get(model.key)
    if now is None or now.text != model.text:
        raise RefusedError(f"{model.path} changed in the meantime, so nothing was done")
