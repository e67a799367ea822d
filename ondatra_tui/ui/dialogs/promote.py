"""The promote dialog: the diff, the past runs that would have rolled back, and the models that they would block."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.checks.check import Level
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.presentation.charts.history import series_of, thresholds_of
from ondatra_tui.presentation.charts.palette import BOLD
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import format_value, name_list, pluralize, safe
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.formatting import diff_lines, readiness_line
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.text import Paragraphs
from ondatra_tui.workspace.actions.tune import Promotion

_DATED = 4
_EXTERNAL_MEANING = "judges the table after another program has written it"
_MEANINGS = {
    Level.AUDIT: "judges the whole table after each write, and rolls back on a failure",
    Level.CONSTRAINT: "judges the rows about to be written, and rolls back on a failure",
    Level.QUARANTINE: "sets offending rows aside, and rolls back only if there are many",
}


class PromoteDialog(Dialog[Promotion | Literal["tune"]]):
    """Asks the user to confirm a promotion."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "promote", "promote", key_display="enter", tooltip="write the diff"),
        Binding("exclamation_mark", "force", "promote anyway", tooltip="write it though it is failing or not ready"),
        Binding("t", "tune", "tune it", tooltip="tune it first"),
        Binding("tab", "level", "other level", priority=True, tooltip="constraint, audit or quarantine"),
    ]

    def __init__(self, title: str, plans: Sequence[Promotion]) -> None:
        """`plans` has one promotion for each level that the warning can take, the usual one first."""
        super().__init__(title)
        self.plans = list(plans)

    def body(self) -> ComposeResult:
        yield Paragraphs(id="diff")
        yield TrendChart("No measurements yet")
        yield Paragraphs(id="case")

    def paint(self) -> None:
        plan, palette = self.plans[0], self.palette
        replay = plan.replay
        self.query_one(TrendChart).show(series_of(replay), thresholds_of(replay.rule), replay.breaches)
        place = Text(safe(f"{plan.edit.path}:{plan.edit.line}"), palette.muted)
        self.query_one("#diff", Paragraphs).show(place, *diff_lines(plan.edit, palette))
        if plan.objection:
            verdict = Text(f"✗ Not promoted, as {safe(plan.objection, 140)}", palette.bad + BOLD)
        else:
            verdict = Text.assemble("✓ ", readiness_line(plan.replay.readiness, plan.replay.summary, palette))
        level, catches = plan.check.level, sensitivity(plan.replay).text
        self.query_one("#case", Paragraphs).show(
            verdict,
            *([Text(f"It {catches}.")] if catches else []),
            self._rollbacks(plan.replay),
            Text(f"{plan.blocker} blocks {name_list(plan.blocked) or 'no other model'}."),
            Text(f"@{level} {_MEANINGS[level] if plan.rolls_back else _EXTERNAL_MEANING}.", palette.muted),
        )
        actions = ["tune", "force"] if plan.objection else ["promote"]
        actions += ["level", "close"] if len(self.plans) > 1 else ["close"]
        self.keybar.offer(actions, highlighted=["promote", "tune"])

    def action_promote(self) -> None:
        if not self.plans[0].objection:
            self.answer(self.plans[0])

    def action_force(self) -> None:
        self.answer(self.plans[0])

    def action_tune(self) -> None:
        self.answer("tune")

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
