"""The dashboard's actions, each from its dialogs to its status message. Their logic is in the workspace package."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple, TypeVar

from rich.text import Text
from textual.app import App
from textual.screen import ModalScreen

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import why_not_tunable
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.history.incidents import Incident
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.presentation.diff import row_counts
from ondatra_tui.project.edit import Edit, add_warnings
from ondatra_tui.project.model import Model, Place, place_of
from ondatra_tui.project.verdicts import IncidentVerdict
from ondatra_tui.results import HistoryPoint, Remedy, Status
from ondatra_tui.text import and_more, name_list, pluralize, safe
from ondatra_tui.ui.dialogs.base import BacktestDialog, ConfirmDialog, Dialog, NoteDialog
from ondatra_tui.ui.dialogs.checks import PromoteDialog, SuggestDialog, TuneDialog
from ondatra_tui.ui.editor import editor_command, run_editor
from ondatra_tui.ui.formatting import diff_lines, explanation
from ondatra_tui.ui.panes.pages import fault_line
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.workspace.actions.backtest import backtest, time_columns
from ondatra_tui.workspace.actions.history import acceptable, replay_of
from ondatra_tui.workspace.actions.incidents import judge
from ondatra_tui.workspace.actions.restate import Restatement, restate
from ondatra_tui.workspace.actions.suggest import keep_backtest, suggest
from ondatra_tui.workspace.actions.tune import Promotion, demotion, edit_to, levels_for, promotion
from ondatra_tui.workspace.dbt.publish import Publication, build_and_publish
from ondatra_tui.workspace.events import report_waits
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.watch.run_queue import RunRequest
from ondatra_tui.workspace.workspace import WAIT_SECONDS
from ondatra_tui.write.plan import Days

R = TypeVar("R")

_LISTED_MODELS = 8


class Selection(NamedTuple):
    """The model, check, history point and incident that were selected when a key was pressed."""

    entry: ModelRow | None = None
    check: Check | None = None
    point: HistoryPoint | None = None
    incident: Incident | None = None


class Actions:
    """What can be done to one selection. The properties refuse an action if what it needs is not there."""

    def __init__(self, app: App[Any], controller: DashboardController, selection: Selection) -> None:
        self.app, self.controller, self.selection = app, controller, selection
        self.workspace, self.watcher, self.palette = controller.workspace, controller.watcher, palette_of(app)
        self.in_thread, self.perform, self.set_status = controller.in_thread, controller.perform, controller.set_status
        self.result = selection.entry.result if selection.entry else None

    @property
    def model(self) -> Model:
        """The model as it was when it was selected, unless it has been deleted since."""
        if self.selection.entry is None:
            raise RefusedError("No model is selected")
        project, model = self.controller.project, self.selection.entry.model
        if model is None or model.key not in project.models:
            raise RefusedError(f"{model.path if model else self.selection.entry.name} is gone")
        return model

    @property
    def check(self) -> Check:
        model, check = self.model, self.selection.check
        if check is None:
            raise RefusedError(f"{model.name} has no checks; s suggests some")
        return model.declared(check) or check

    @property
    def incident(self) -> tuple[Incident, Model]:
        """The selected incident and its root."""
        if (incident := self.selection.incident) is None:
            raise RefusedError("No incident is selected")
        if (root := self.controller.project.models.get(incident.model)) is None:
            raise RefusedError(f"There is no model {incident.model} any more")
        return incident, root

    async def tune(self) -> None:
        model, check = self.model, self.check
        if why_not := why_not_tunable(check.rule) if check.rule else check.problem:
            raise RefusedError(f"This check cannot be tuned: {why_not}")

        async def read() -> Replay:
            return await self.in_thread(replay_of, self.workspace, model, check)

        async def mark(point: HistoryPoint) -> Replay:
            await self._toggle_day(point)
            return await read()

        await self.controller.recorded(model.key)
        tried = check
        while answer := await self._ask(TuneDialog(f"Tune · {safe(model.name, 60)}", check, tried, await read(), mark)):
            tried, also_promote = answer
            if not also_promote:
                if tried != check:
                    edit = await self.in_thread(edit_to, self.workspace, model, check, tried)
                    await self._write(edit, "Saved the threshold")
                return
            if isinstance(await self._promote(tried), Promotion):
                return

    async def promote(self) -> None:
        if await self._promote(None) == "tune":
            await self.tune()

    async def _promote(self, retuned: Check | None) -> Promotion | str | None:
        await self.controller.recorded(self.model.key)
        model, check = self.model, self.check
        plan_for = partial(promotion, self.workspace, self.controller.project, model, check, retuned=retuned)
        plans = await self.in_thread(lambda: list(map(plan_for, levels_for(model, retuned or check))))
        answer = await self._ask(PromoteDialog(f"Promote · {safe(model.name, 60)}", plans))
        if isinstance(answer, Promotion):
            await self._write(answer.edit, f"Promoted to @{answer.check.level}")
        return answer

    async def demote(self) -> None:
        edit = await self.in_thread(demotion, self.workspace, self.model, self.check)
        effect = "It keeps its history, and no longer stops a write."
        await self._confirm("Demote to a warning?", diff_lines(edit, self.palette), effect)
        await self._write(edit, "Demoted to @warning")

    async def suggest(self) -> None:
        model = self.model
        suggestions = await self.perform(f"studying {model.name}", partial(suggest, model=model))
        title = f"Suggested warnings · {safe(model.name, 50)}"
        if not suggestions.proposals:
            self.set_status(" · ".join(filter(None, [f"Nothing to add to {model.name}", suggestions.note])))
        elif chosen := await self._ask(SuggestDialog(title, suggestions.proposals, suggestions.note)):
            edit = await self.in_thread(add_warnings, self.workspace.root, model.path, [one.text for one in chosen])
            await self.in_thread(keep_backtest, self.workspace, suggestions, chosen)
            self.controller.expire([model.key])
            await self._write(edit, f"Added {pluralize(len(chosen), 'warning')}")

    async def open_editor(self) -> None:
        model, check = self.model, self.selection.check
        place = place_of(check, model.path) if check else Place(model.path, 1)
        if (line := fault_line(self.result)) and line > 0:
            place = Place(model.path, line)
        command = editor_command(self.workspace.root / place.path, place.line or 1)
        with nullcontext() if self.app.is_headless else self.app.suspend():
            trouble = run_editor(command)
        if trouble:
            raise RefusedError(trouble)

    async def undo(self) -> None:
        async with self.controller.writing:
            if not self.controller.undo_stack:
                raise RefusedError("Nothing to undo")
            what, reverse = self.controller.undo_stack.pop()
            self.set_status(f"Undone: {what[0].lower()}{what[1:]}", edited=True)
            await self.in_thread(reverse)
        self.controller.expire(self.controller.state.keys)
        self.controller.wake()

    async def give_verdict(self, *, real: bool) -> None:
        verdict = IncidentVerdict.REAL if real else IncidentVerdict.FALSE_ALARM
        incident, root = self.incident
        await self._judge(root, Days(incident.first, incident.last), None if incident.verdict is verdict else verdict)

    async def note(self) -> None:
        incident, root = self.incident
        if not incident.verdict:
            raise RefusedError("A note goes with a verdict: x calls it real, and a calls it a false alarm")
        if (text := await self._ask(NoteDialog(f"Note · #{incident.id}", incident.note or ""))) is not None:
            await self._judge(root, Days(incident.first, incident.last), incident.verdict, text)

    async def mark_day(self) -> None:
        if not (self.check and self.selection.point):
            raise RefusedError("An incident is marked in the Trend tab, on a check that has measurements")
        await self._toggle_day(self.selection.point)

    async def _toggle_day(self, point: HistoryPoint) -> None:
        """Call a point's day a real incident, or take that back."""
        if not point.is_observation:
            raise RefusedError("That point comes from an edit, and is no evidence as it is")
        day = point.at.date()
        await self._judge(self.model, Days(day, day), None if point.incident else IncidentVerdict.REAL)

    async def _judge(self, model: Model, days: Days, verdict: IncidentVerdict | None, text: str | None = None) -> None:
        what = f"Marked {days} as {'a false alarm' if verdict is IncidentVerdict.FALSE_ALARM else 'an incident'}"
        what = what if verdict else f"Cleared the verdict on {days}"
        async with self.controller.writing:
            judged = await self.in_thread(judge, self.workspace, model, days.first, days.last, verdict, text)
            self.controller.undo_stack.append((what, judged.undo))
        self.controller.expire(self.controller.state.keys)
        self.set_status(f"{what} for {model.name} · z undoes it", edited=True)

    async def run(self) -> None:
        self.watcher.rerun([self.model.key])

    async def run_all(self) -> None:
        self.watcher.rerun(self.controller.project.models)

    async def pause(self) -> None:
        self.watcher.pause(not self.watcher.paused)
        self.set_status("Paused: saves wait until p is pressed again" if self.watcher.paused else "Watching again")

    async def cancel(self) -> None:
        if not (self.controller.job or self.controller.state.pending):
            raise RefusedError("There is no run or command to cancel")
        self.set_status("Cancelled" if self.controller.job else "Cancelled and rolled back · r runs it again")
        self.controller.cancel()

    async def backtest(self, *, ask: bool = False) -> None:
        model, what = self.model, f"backtesting {self.model.name}"
        columns, evident = await self.perform(what, partial(time_columns, model=model))
        span: BacktestRange | None = BacktestRange(columns[0])
        if ask or not evident:
            span = await self._ask(BacktestDialog(f"Backtest · {safe(model.name, 60)}", columns))
        if span is None:
            return
        result = await self.perform(what, partial(backtest, model=model, span=span))
        self.controller.expire([model.key])
        done = [check for check in result.checks if check.measurements]
        periods = pluralize(max((len(check.measurements) for check in done), default=len(result.profiles)), "period")
        reasons = dict.fromkeys(check.why_not for check in result.checks if check.why_not)
        summary = f"Backtested {len(done)} of {pluralize(len(result.checks), 'check')} over {periods} of {span.by}"
        self.set_status(" · ".join([summary, *reasons]))

    async def accept(self) -> None:
        model = self.model
        if not (audits := acceptable(self.result)):
            raise RefusedError("Nothing to accept: A is for a write that only audits rolled back")
        failures = [Text(safe(f"✗ {audit.check.text}: {audit.message}", 200), self.palette.bad) for audit in audits]
        effect = "This one write is committed despite that, and recorded as an incident. The next is judged as usual."
        await self._confirm_for(model, "Accept this data", failures, effect)
        accepted = {model.declared(audit.check) or audit.check for audit in audits}
        self.controller.request(RunRequest(model.key, accepted=accepted, seen=self.result))

    async def full_refresh(self) -> None:
        model, result = self.model, self.result
        if model.kind.is_external:
            raise RefusedError(f"another program builds {model.name}; r checks it again")
        if not (model.kind.is_incremental or (result and Remedy.FULL_REFRESH in result.remedies)):
            raise RefusedError(f"{model.name} is a {model.kind}, which every run rebuilds; r runs it")
        stored = f"The {pluralize(result.rows, 'stored row')}" if result and result.rows else "The stored rows"
        effect = (
            f"{stored} will be replaced by what the query gives now, and z cannot bring them back. "
            "Further edits rebuild it too, until its data changes."
        )
        await self._apply(Remedy.FULL_REFRESH, "Full refresh", effect)

    async def forward_only(self) -> None:
        if not (effect := self.result and self.result.remedies.get(Remedy.FORWARD_ONLY)):
            raise RefusedError("Forward only is for a held model whose rows can be kept")
        await self._apply(Remedy.FORWARD_ONLY, "Forward only", f"This {effect}.")

    async def discard(self) -> None:
        if not (effect := self.result and self.result.remedies.get(Remedy.DISCARD)):
            raise RefusedError("Discard is for a load that is held because it would lose rows")
        await self._apply(Remedy.DISCARD, "Discard", f"This {effect}. z cannot bring them back.")

    async def _apply(self, remedy: Remedy, title: str, effect: str) -> None:
        why_held = explanation(self.result) if self.result and self.result.remedies else []
        await self._confirm_for(self.model, title, [Text(line, self.palette.muted) for line in why_held], effect)
        self.controller.request(RunRequest(self.model.key, remedy=remedy, seen=self.result))

    async def restate(self) -> None:
        _, check, point, incident = self.selection
        if incident:
            await self._restate(self.incident[1], Days(incident.first, incident.last))
        elif point:
            span, rule = point.measurement.window, check and check.rule
            first, last = (span.start, span.end - timedelta(microseconds=1)) if span else (point.at, point.at)
            by = rule.metric.window.column if rule and rule.metric.window else None
            await self._restate(self.model, Days(first.date(), last.date(), by))
        else:
            raise RefusedError("T restates the window under the cursor in the Trend tab, or an incident")

    async def _restate(self, model: Model, days: Days) -> None:
        """Show a dry run's counts, and restate if the user agrees. They also confirm a loss of rows that way."""
        project, options = self.controller.project, RunOptions(dry_run=True)

        def work(task: Task) -> Restatement:
            return restate(replace(task, project=project), model, days)  # as it was when the counts were shown

        attempt = partial(self.perform, f"restating {model.name}", work)
        losses: list[Text] = []
        trial = await attempt(options)
        # A model may discard only once it has stopped a dry run, or a loss downstream would never be shown.
        while stops := [result for result in trial.stopped if result.model_key not in options.discard]:
            held = (result for result in stops if result.status is Status.HELD)
            losses += [Text(line, self.palette.bad) for result in held for line in explanation(result)[:1]]
            if not losses:
                break
            options = replace(options, discard={*options.discard, *(result.model_key for result in stops)})
            trial = await attempt(options)
        if not trial.stopped:
            lines = [f"{ran.model_name}: {row_counts(trial.diffs.get(key))}" for key, ran in trial.results.items()]
            lines[_LISTED_MODELS:] = filter(None, [and_more(len(lines), _LISTED_MODELS).strip()])
            effect = "Those stored rows are given up. " if losses else ""
            effect += "All these models commit together, and z cannot undo it."
            await self._confirm_for(model, f"Restate {days}", [*losses, *(Text(safe(line)) for line in lines)], effect)
            trial = await attempt(replace(options, dry_run=False))
        if stopped := trial.stopped:
            lost = f"{losses[0].plain} " if losses else ""
            name, why = stopped[0].model_name, stopped[0].message
            raise RefusedError(f"{lost}Nothing was written, since {name} stops it: {why}")
        self.controller.expire()
        where = pluralize(len(trial.results), "model") + self.workspace.copy_remark
        self.set_status(f"Restated {days} in {where}", edited=True)
        self.watcher.rerun([model.key])

    async def publish(self) -> None:
        workspace, project = self.workspace, self.controller.project
        if not workspace.dbt:
            raise RefusedError("W is for dbt projects, whose edits are tried in a copy")
        if not (models := {entry.key: entry for entry in self.controller.unpublished}):
            raise RefusedError(f"Nothing to publish: {workspace.dbt.path.name} has every edit")
        # An incremental model may pass a build that gives it no new row, so the rebuild in full has to pass first.
        for model in models.values():
            if not model.is_ok:
                raise RefusedError(f"{model.name} is not ok in the copy, so nothing is published")
        names = Text(name_list([model.name for model in models.values()], _LISTED_MODELS))
        effect = (
            "dbt builds them in a fresh copy, which replaces the target if every check passes. "
            "An incremental model keeps its stored rows; `run --build --full-refresh` rebuilds it."
        )
        await self._confirm(f"Publish to {safe(workspace.dbt.path.name, 40)}", [names], effect)
        accept = {key: {ran.check for ran in models[key].checks if ran.verdict is Verdict.ACCEPTED} for key in models}

        def work(task: Task) -> Publication:
            with self.watcher.held():
                if workspace.project().edited_since(project):
                    raise RefusedError("The files changed in the meantime, so nothing was published")
                return build_and_publish(replace(task, options=RunOptions(accept=accept)), models.keys())

        published, summary = await self.perform("publishing", work)
        reasons = [result.message for result in published.values() if result.status is not Status.OK and result.message]
        self.set_status(" · ".join([summary, *reasons[:1]]), refusal=bool(reasons), edited=True)

    async def copy_afresh(self) -> None:
        if not (production := self.workspace.production):
            raise RefusedError("C is for a copy of production, which --from makes")

        def work(task: Task) -> None:
            waiting = report_waits(task.listener)
            with self.watcher.held(), self.workspace.database.turn(waiting):
                production.refresh(WAIT_SECONDS, waiting, force=True)

        await self.perform("copying production", work)
        self.controller.expire()
        self.set_status(f"Copied {production.root} afresh", edited=True)

    async def _confirm_for(self, model: Model, title: str, facts: list[Text], effect: str) -> None:
        """Ask, and then make sure that the answer is still about the model's file as it is."""
        await self._confirm(f"{title} · {safe(model.name, 40)}", facts, effect)
        now = (await self.in_thread(self.workspace.project)).models.get(model.key)
        if now is None or now.text != model.text:
            raise RefusedError(f"{model.path} changed in the meantime, so nothing was done")

    async def _ask(self, dialog: Dialog[R]) -> R | None:
        if isinstance(self.app.screen, ModalScreen):  # another was opened while this one was being prepared
            raise Cancelled
        return await self.app.push_screen_wait(dialog)

    async def _confirm(self, title: str, facts: Sequence[Text], effect: str) -> None:
        """Cancel the action unless the user says yes."""
        if not await self._ask(ConfirmDialog(title, [*facts, Text(), Text(effect)] if facts else [Text(effect)])):
            raise Cancelled

    async def _write(self, edit: Edit, what: str) -> None:
        # Set the message first, since the run that the edit causes can finish before this task resumes.
        self.set_status(f"{what} in {edit.path}:{edit.line} · z undoes it", edited=True)
        async with self.controller.writing:
            await self.in_thread(edit.apply)
            self.controller.undo_stack.append((what, edit.inverse().apply))
        self.controller.wake()
