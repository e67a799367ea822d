"""The dialogs that replay a check over its history before it is written to the file: tune, promote and suggest."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from typing import ClassVar, Literal

from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from ondatra_tui.advice.proposals import Proposal
from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.advice.tuning import step_size, suggest_tuning
from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.errors import UserError
from ondatra_tui.presentation.charts.palette import BOLD
from ondatra_tui.presentation.charts.series import spark_of
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import format_value, name_list, pluralize, safe
from ondatra_tui.ui.dialogs.base import Dialog, NumberField
from ondatra_tui.ui.formatting import cell, diff_lines, readiness_line, with_key_hints
from ondatra_tui.ui.widgets.charts import PassiveTrendChart, TrendChart
from ondatra_tui.ui.widgets.lines import Paragraphs, VirtualList
from ondatra_tui.workspace.actions.tune import Promotion, as_suggested, format_limits, nudged, tuned

_OPS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least", "=": "exactly", "<>": "never"}
_LINES_BELOW_THE_LIST = 18
_DATED = 4
_EXTERNAL_MEANING = "judges the table after another program has written it"
_MEANINGS = {
    Level.AUDIT: "judges the whole table after each write, and rolls back on a failure",
    Level.CONSTRAINT: "judges the rows about to be written, and rolls back on a failure",
    Level.QUARANTINE: "sets offending rows aside, and rolls back only if there are many",
}


class TuneDialog(Dialog[tuple[Check, bool]]):
    """Edits a check's thresholds over a chart of its history. It answers with the check, and whether to promote it."""

    # These take priority over the input field's own keys.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "nudge(1)", "move", key_display="↑↓", priority=True, tooltip="raise the threshold"),
        Binding("down,j", "nudge(-1)", "lower the threshold", priority=True),
        Binding("shift+up,K", "nudge(10)", "raise it ten steps", priority=True),
        Binding("shift+down,J", "nudge(-10)", "lower it ten steps", priority=True),
        Binding("tab", "app.focus_next", "other limit", tooltip="the other limit of a BETWEEN"),
        Binding("u", "suggested", "suggestion", priority=True, tooltip="use the suggestion"),
        Binding("enter", "save", "save", key_display="enter", priority=True),
        Binding("P", "save(True)", "promote", priority=True, tooltip="save and promote"),
        Binding("left", "step(-1)", "step", key_display="←→", priority=True, tooltip="an earlier point"),
        Binding("right", "step(1)", "a later point", priority=True),
        Binding("x", "incident", "incident", priority=True, tooltip="mark that day as an incident, or clear it"),
        Binding("escape,q", "close", "cancel", priority=True, tooltip="leave the file as it is"),
    ]

    def __init__(
        self, title: str, saved: Check, tried: Check, replay: Replay, mark: Callable[[HistoryPoint], Awaitable[Replay]]
    ) -> None:
        """`mark` toggles an incident, and returns the updated history."""
        self.saved, self.tried, self._mark = saved, tried, mark
        self.heading, self.chart, self.effect = Paragraphs(id="check"), PassiveTrendChart(), Paragraphs(id="effect")
        self.fields = [NumberField(limit) for limit in format_limits(_rule(tried))]
        self.labels = [Paragraphs(classes="label") for _ in self.fields]
        self.problem: str | None = None
        self._step = step_size(replay)
        self._set_history(replay)
        limits = Horizontal(*chain.from_iterable(zip(self.labels, self.fields, strict=True)))
        super().__init__(title, self.heading, self.chart, limits, self.effect)

    def on_input_changed(self) -> None:
        self._try([field.value for field in self.fields])

    def paint(self) -> None:
        palette, rule = self.palette, _rule(self.tried)
        self.chart.plot(self.replay, "No measurements yet: esc, then b reconstructs the past")
        self.heading.show(self._with_limits_marked())
        allows = PATTERNS[rule.metric.pattern].takes_allow
        for label, field, bound in zip(self.labels, self.fields, rule.thresholds, strict=True):
            name = "width" if rule.expected else "allow" if allows else _OPS[bound.op]
            label.show(Text(f"{'▸' if field.has_focus else ' '} {name}", palette.accent))
        self.effect.show(*self._effect(), self._advice())
        first = ["suggestion"] if self.suggestion not in {None, self.tried} else []
        second = ["other limit"] if len(self.fields) > 1 else []
        actions = ["move", *second, *first, "save", *([] if self.saved.blocking else ["promote"])]
        self.keybar.offer([*actions, "step", "incident"], ["cancel"], highlighted=first)

    def action_nudge(self, steps: int) -> None:
        index = next((index for index, field in enumerate(self.fields) if field.has_focus), 0)
        self._try(nudged(_rule(self.tried), index, steps * self._step), propose=True)

    def action_suggested(self) -> None:
        if self.suggestion and self._new_values:  # another list has no history to try it on
            self.answer((self.suggestion, False))
        elif self.suggestion:
            self._try(format_limits(_rule(self.suggestion)), propose=True)

    def action_step(self, direction: int) -> None:
        self.chart.action_step(direction)

    async def action_incident(self) -> None:
        if points := self.replay.points:
            try:
                self._set_history(await self._mark(self.chart.point or points[-1]))
            except UserError as error:
                self.problem = str(error)
            self.repaint()

    def action_save(self, promote: bool = False) -> None:
        def finish() -> None:
            self.on_input_changed()
            if self.problem is None and not (promote and self.saved.blocking):
                self.answer((self.tried, promote))

        self.after_typing(finish)

    def _set_history(self, replay: Replay) -> None:
        self.replay = replace(replay, rule=_rule(self.tried))
        self._as_saved = len(replace(replay, rule=_rule(self.saved)).fired)
        _, self._why_none, self._new_values = offer = suggest_tuning(self.replay)
        self.suggestion = as_suggested(self.tried, offer)
        self._as_suggested = len(replace(replay, rule=_rule(self.suggestion or self.tried)).fired)

    def _try(self, limits: Sequence[Decimal | str], *, propose: bool = False) -> None:
        try:
            self.tried, self.problem = tuned(self.saved, limits), None
        except UserError as error:
            self.problem = None if propose else str(error)  # a step past the other limit just stops there
        rule, old = _rule(self.tried), self.replay.rule
        if rule.percent != old.percent:  # the values themselves are in another unit now
            self._set_history(self.replay)
            self._step = step_size(self.replay)
        elif rule != old:
            self.replay = replace(self.replay, rule=rule)
        for field, text in zip(self.fields, format_limits(rule), strict=True) if propose else ():
            field.propose(text)
        self.repaint()

    def _with_limits_marked(self) -> Text:
        text, palette = self.tried.text, self.palette
        line = Text(safe(text), palette.text + BOLD)
        for bound in _rule(self.tried).thresholds:
            line.stylize(palette.warning + Style(underline=True), *(len(safe(text[:end])) for end in bound.span))
        return Text.assemble((f"@{self.tried.level}: ", palette.muted), line)

    def _effect(self) -> list[Text]:
        palette, replay = self.palette, self.replay
        if self.problem:
            return [Text(safe(self.problem), palette.bad), Text(), Text()]
        fired = f"would have fired on {len(replay.fired):,} of {len(replay.observations):,}"
        was = f"  (as saved: {self._as_saved:,})" if self.tried != self.saved else ""
        tone = palette.warning if replay.fired else palette.good
        count = Text.assemble((fired, tone + BOLD), (was, palette.muted))
        catches = Text(sensitivity(replay).text, palette.text)
        return [count, catches, readiness_line(replay.record, palette)]

    def _advice(self) -> Text:
        palette = self.palette
        if self.suggestion is None:
            return Text(safe(f"No suggestion: {self._why_none}"), palette.muted)
        if self._new_values:
            values = safe(", ".join(map(repr, self._new_values)))
            return Text.assemble(with_key_hints("`u` adds to the list: ", palette), values)
        limits = " to ".join(format_limits(_rule(self.suggestion)))
        effect = "in use" if self.suggestion == self.tried else f"fires on {self._as_suggested:,} · `u` takes it"
        return Text.assemble(("suggested ", palette.muted), (limits, BOLD), with_key_hints(f" · {effect}", palette))


def _rule(check: Check) -> Rule:
    assert check.rule
    return check.rule


class PromoteDialog(Dialog[Promotion | Literal["tune"]]):
    """Asks the user to confirm a promotion."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "promote", "promote", key_display="enter", tooltip="write the diff"),
        Binding(
            "exclamation_mark", "promote(True)", "promote anyway", tooltip="write it though it is failing or not ready"
        ),
        Binding("t", "close('tune')", "tune it", tooltip="tune it first"),
        Binding("tab", "level", "other level", priority=True, tooltip="constraint, audit or quarantine"),
    ]

    def __init__(self, title: str, plans: Sequence[Promotion]) -> None:
        """`plans` has one promotion for each level that the warning can take, the usual one first."""
        self.plans = list(plans)
        self.diff, self.chart, self.case = Paragraphs(id="diff"), TrendChart(), Paragraphs(id="case")
        super().__init__(title, self.diff, self.chart, self.case)

    def paint(self) -> None:
        plan, palette = self.plans[0], self.palette
        self.chart.plot(plan.replay)
        self.diff.show(Text(safe(f"{plan.edit.path}:{plan.edit.line}"), palette.muted), *diff_lines(plan.edit, palette))
        if plan.objection:
            verdict = Text(f"✗ Not promoted, as {safe(plan.objection, 140)}", palette.bad + BOLD)
        else:
            verdict = Text.assemble("✓ ", readiness_line(plan.replay.record, palette))
        level, catches = plan.check.level, sensitivity(plan.replay).text
        self.case.show(
            verdict,
            Text(f"It {catches}.") if catches else None,
            self._rollbacks(plan.replay),
            Text(f"{plan.blocker} blocks {name_list(plan.blocked) or 'no other model'}."),
            Text(f"@{level} {_MEANINGS[level] if plan.rolls_back else _EXTERNAL_MEANING}.", palette.muted),
        )
        actions = ["tune it", "promote anyway"] if plan.objection else ["promote"]
        actions += ["other level", "cancel"] if len(self.plans) > 1 else ["cancel"]
        self.keybar.offer(actions, highlighted=["promote", "tune it"])

    def action_promote(self, force: bool = False) -> None:
        if force or not self.plans[0].objection:
            self.answer(self.plans[0])

    def action_level(self) -> None:
        self.plans.append(self.plans.pop(0))
        self.repaint()

    def _rollbacks(self, replay: Replay) -> Text:
        if not replay.fired:
            return Text(f"No past run would have {self.plans[0].effect}.")

        def dated(point: HistoryPoint) -> str:
            value = format_value(value_of(replay.rule, point.measurement), unit_of(replay.rule))
            return f"{point.at:%Y-%m-%d} ({value}{', an incident' if point.incident else ''})"

        latest = ", ".join(map(dated, replay.fired[: -_DATED - 1 : -1]))
        latest += ", …" if len(replay.fired) > _DATED else ""
        count = pluralize(len(replay.fired), "past run")
        return Text.assemble((f"{count} would have {self.plans[0].effect}: ", self.palette.warning), latest)


class SuggestDialog(Dialog[list[Proposal]]):
    """Lets the user pick among the warnings suggested for a model."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "add", "add the ticked", key_display="enter", tooltip="add the ticked warnings to the file"),
        Binding("space", "tick", "tick", tooltip="tick or untick"),
        Binding("a", "all", "all or none", tooltip="tick all, or none"),
    ]

    def __init__(self, title: str, proposals: Sequence[Proposal], note: str | None = None) -> None:
        self.proposals, self.note, self.ticked = proposals, note, set(range(len(proposals)))
        self.listing, self.remarks, self.chart = VirtualList[int](self.repaint), Paragraphs(), PassiveTrendChart()
        super().__init__(title, self.listing, self.remarks, self.chart)

    def paint(self) -> None:
        self.listing.styles.height = min(len(self.proposals), max(4, self.app.size.height - _LINES_BELOW_THE_LIST))
        self.listing.show(range(len(self.proposals)), self._row)
        proposal = self.proposals[self.listing.chosen or 0]
        replay = proposal.replay
        past = f" · {replay.record.summary}" if replay.points else ""
        why = Text.assemble(f"Catches {safe(proposal.catches)}", (past, self.palette.muted))
        self.remarks.show(why, Text(safe(self.note), self.palette.muted) if self.note else None)
        self.chart.plot(replay, "It passes today, and has no past to replay")
        self.keybar.offer(
            ["add the ticked", "tick", "all or none", "cancel"], highlighted=["add the ticked"] if self.ticked else []
        )

    def action_tick(self) -> None:
        self.ticked ^= {self.listing.chosen or 0}
        self.repaint()

    def action_all(self) -> None:
        self.ticked = set() if self.ticked else set(range(len(self.proposals)))
        self.repaint()

    def action_add(self) -> None:
        self.answer([self.proposals[index] for index in sorted(self.ticked)])

    def _row(self, index: int, width: int) -> Text:
        proposal, palette, spark = self.proposals[index], self.palette, 14 if width > 80 else 0
        box = ("[x] ", palette.good) if index in self.ticked else ("[ ] ", palette.muted)
        line = Text.assemble(box, cell(proposal.text, width - 5 - spark), " ")
        return line + spark_of(proposal.replay, spark, palette) if spark else line
