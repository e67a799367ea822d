"""Actions on a copy of the database: publish dbt's, and make production's afresh."""

from rich.text import Text

from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError
from ondatra_tui.results import Status
from ondatra_tui.text import and_more, safe
from ondatra_tui.ui.actions.context import ActionContext, Selection
from ondatra_tui.ui.dialogs.base import ConfirmDialog
from ondatra_tui.workspace.dbt.publish import Publication, build_and_publish
from ondatra_tui.workspace.events import Listener, Waiting
from ondatra_tui.workspace.workspace import WAIT_SECONDS


async def publish(context: ActionContext, _: Selection) -> None:
    workspace, controller, project = context.workspace, context.controller, context.project
    if not workspace.dbt:
        raise RefusedError("W is for dbt projects, whose edits are tried in a copy")
    tried = workspace.dbt.tried_nodes
    models = {key: model for key, model in project.models.items() if model.dbt and model.dbt.unique_id in tried}
    if not models:
        raise RefusedError(f"Nothing to publish: {workspace.dbt.path.name} has every edit")
    results = controller.state.results
    # An incremental model may pass a build that gives it no new row, so the rebuild in full has to pass first.
    if bad := [
        model.name for key, model in models.items() if key not in results or results[key].status is not Status.OK
    ]:
        raise RefusedError(f"{bad[0]} is not ok in the copy, so nothing is published")
    names = [model.name for model in models.values()]
    effect = (
        "dbt builds them in a fresh copy, which replaces the target if every check passes. "
        "An incremental model keeps its stored rows; `run --build --full-refresh` rebuilds it."
    )
    paragraphs = [Text(safe(", ".join(names[:8]) + and_more(len(names), 8), 400)), Text(), Text(effect)]
    if not await context.ask(ConfirmDialog(f"Publish to {safe(workspace.dbt.path.name, 40)}", paragraphs)):
        return
    accepted = {key: {ran.check for ran in results[key].checks if ran.verdict is Verdict.ACCEPTED} for key in models}

    def work(listener: Listener) -> Publication:
        with controller.watcher.held():
            if workspace.project().edited_since(project):
                raise RefusedError("The files changed in the meantime, so nothing was published")
            return build_and_publish(workspace, models.keys(), RunOptions(accept=accepted), listener)

    published, summary = await controller.with_progress("publishing", work)
    reasons = [result.message for result in published.values() if result.status is not Status.OK and result.message]
    controller.set_status(" · ".join([summary, *reasons[:1]]), refusal=bool(reasons), edited=True)


async def copy_afresh(context: ActionContext, _: Selection) -> None:
    workspace, controller = context.workspace, context.controller
    if not (production := workspace.production):
        raise RefusedError("C is for a copy of production, which --from makes")

    def work(listener: Listener) -> None:
        def waiting(why: str) -> None:
            listener(Waiting(why))

        with controller.watcher.held(), workspace.database.turn(waiting):
            production.refresh(WAIT_SECONDS, waiting, force=True)

    await controller.with_progress("copying production", work)
    controller.history_cache.expire()
    controller.set_status(f"Copied {production.root} afresh", edited=True)
