"""The tune dialog: move a threshold, and see at once which runs would have fired."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import ClassVar, NamedTuple

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.advice.thresholds import step_size
from ondatra_tui.advice.tuning import suggest_tuning
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.errors import UserError
from ondatra_tui.presentation.charts.history import series_of, thresholds_of
from ondatra_tui.presentation.charts.palette import BOLD
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import safe
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.formatting import readiness_line, with_key_hints
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.field import NumberField
from ondatra_tui.ui.widgets.text import Paragraphs
from ondatra_tui.workspace.actions.tune import as_suggested, format_limits, nudged, tuned

_OPS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least", "=": "exactly", "<>": "never"}


class Tuning(NamedTuple):
    """The tune dialog's answer: the retuned check, and whether to promote it."""

    check: Check
    promote: bool


class TuneDialog(Dialog[Tuning]):
    """Edits a check's thresholds over a chart of its history."""

    # These take priority over the input field's own keys.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "nudge(1)", "move", key_display="↑↓", priority=True, tooltip="raise the threshold"),
        Binding("down,j", "nudge(-1)", "lower the threshold", priority=True),
        Binding("shift+up,K", "nudge(10)", "raise it ten steps", priority=True),
        Binding("shift+down,J", "nudge(-10)", "lower it ten steps", priority=True),
        Binding("tab", "app.focus_next", "other limit", tooltip="the other limit of a BETWEEN"),
        Binding("u", "suggested", "suggestion", priority=True, tooltip="use the suggestion"),
        Binding("enter", "save", "save", key_display="enter", priority=True),
        Binding("P", "promote", "promote", priority=True, tooltip="save and promote"),
        Binding("left", "step(-1)", "step", key_display="←→", priority=True, tooltip="an earlier point"),
        Binding("right", "step(1)", "a later point", priority=True),
        Binding("x", "incident", "incident", priority=True, tooltip="mark that day as an incident, or clear it"),
        Binding("escape,q", "close", "cancel", priority=True, tooltip="leave the file as it is"),
    ]

    def __init__(
        self, title: str, saved: Check, tried: Check, replay: Replay, mark: Callable[[HistoryPoint], Awaitable[Replay]]
    ) -> None:
        """`mark` toggles an incident, and returns the updated history."""
        super().__init__(title)
        self.saved, self.tried, self._mark = saved, tried, mark
        self.chart = TrendChart("No measurements yet: esc, then b reconstructs the past")
        self.chart.can_focus = False
        self.fields = [NumberField(limit) for limit in format_limits(_rule(tried))]
        self.labels = [Paragraphs(classes="label") for _ in self.fields]
        self.problem: str | None = None
        self._step = step_size(replay)
        self._set_history(replay)

    def body(self) -> ComposeResult:
        yield Paragraphs(id="check")
        yield self.chart
        with Horizontal():
            for label, field in zip(self.labels, self.fields, strict=True):
                yield from (label, field)
        yield Paragraphs(id="effect")

    def on_descendant_focus(self) -> None:
        self.repaint()

    def on_input_changed(self) -> None:
        self._try([field.value for field in self.fields])

    def paint(self) -> None:
        palette, rule = self.palette, _rule(self.tried)
        self.chart.tune(thresholds_of(rule), self.replay.breaches)
        self.query_one("#check", Paragraphs).show(self._with_limits_marked())
        allows = PATTERNS[rule.metric.pattern].takes_allow
        for label, field, bound in zip(self.labels, self.fields, rule.thresholds, strict=True):
            name = "width" if rule.expected else "allow" if allows else _OPS[bound.op]
            label.show(Text(f"{'▸' if field.has_focus else ' '} {name}", palette.accent))
        self.query_one("#effect", Paragraphs).show(*self._effect(), self._advice())
        first = ["suggested"] if self.suggestion not in {None, self.tried} else []
        second = ["app.focus_next"] if len(self.fields) > 1 else []
        actions = ["nudge(1)", *second, *first, "save", *([] if self.saved.blocking else ["promote"])]
        self.keybar.offer([*actions, "step(-1)", "incident"], ["close"], highlighted=first)

    def action_nudge(self, steps: int) -> None:
        index = next((index for index, field in enumerate(self.fields) if field.has_focus), 0)
        self._try(nudged(_rule(self.tried), index, steps * self._step), propose=True)

    def action_suggested(self) -> None:
        if self.suggestion and self._new_values:  # another list has no history to try it on
            self.answer(Tuning(self.suggestion, promote=False))
        elif self.suggestion:
            self._try(format_limits(_rule(self.suggestion)), propose=True)

    def action_step(self, direction: int) -> None:
        self.chart.action_step(direction)

    async def action_incident(self) -> None:
        if points := self.replay.points:
            try:
                self._set_history(await self._mark(points[-1 if self.chart.cursor is None else self.chart.cursor]))
            except UserError as error:
                self.problem = str(error)
            self.repaint()

    def action_save(self) -> None:
        self.after_typing(partial(self._finish, promote=False))

    def action_promote(self) -> None:
        if not self.saved.blocking:
            self.after_typing(partial(self._finish, promote=True))

    def _finish(self, *, promote: bool) -> None:
        self.on_input_changed()
        if self.problem is None:
            self.answer(Tuning(self.tried, promote))

    def _set_history(self, replay: Replay) -> None:
        self.replay = replace(replay, rule=_rule(self.tried))
        self._as_saved = len(replace(replay, rule=_rule(self.saved)).fired)
        self.chart.show(series_of(self.replay))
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
            values, self.replay = self.replay.values, replace(self.replay, rule=rule)
            if self.replay.values != values or rule.expected:  # another load or group is furthest out now
                self.chart.show(series_of(self.replay))
        for field, text in zip(self.fields, format_limits(rule), strict=True) if propose else ():
            field.propose(text)
        self.repaint()

    def _with_limits_marked(self) -> Text:
        text, line, done = self.tried.text, Text.assemble((f"@{self.tried.level}: ", self.palette.muted)), 0
        for start, end in sorted(bound.span for bound in _rule(self.tried).thresholds):
            line.append(safe(text[done:start]), self.palette.text + BOLD)
            line.append(safe(text[start:end]), self.palette.threshold + Style(bold=True, underline=True))
            done = max(done, end)
        return line.append(safe(text[done:]), self.palette.text + BOLD)

    def _effect(self) -> list[Text]:
        palette, replay = self.palette, self.replay
        if self.problem:
            return [Text(safe(self.problem), palette.bad), Text(), Text()]
        fired = f"would have fired on {len(replay.fired):,} of {len(replay.observations):,}"
        was = f"  (as saved: {self._as_saved:,})" if self.tried != self.saved else ""
        tone = palette.warning if replay.fired else palette.good
        count = Text.assemble((fired, tone + BOLD), (was, palette.muted))
        catches = Text(sensitivity(replay).text, palette.text)
        return [count, catches, readiness_line(replay.readiness, replay.summary, palette)]

    def _advice(self) -> Text:
        palette = self.palette
        if self.suggestion is None:
            return Text(safe(f"No suggestion: {self._why_none}"), palette.muted)
        if self._new_values:
            return with_key_hints("`u` adds to the list: ", palette) + Text(
                safe(", ".join(map(repr, self._new_values)))
            )
        limits = " to ".join(format_limits(_rule(self.suggestion)))
        effect = "in use" if self.suggestion == self.tried else f"fires on {self._as_suggested:,} · `u` takes it"
        return Text.assemble(("suggested ", palette.muted), (limits, BOLD), with_key_hints(f" · {effect}", palette))


def _rule(check: Check) -> Rule:
    assert check.rule
    return check.rule
