"""The Trend tab: a check's values over time against its limits, with its groups and the cause of its failure."""

from collections.abc import Iterator
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from ondatra_tui.advice.record import MIN_TO_PROMOTE
from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.errors import UserError
from ondatra_tui.presentation.charts.history import series_of, thresholds_of
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import PASSED, check_icon, where_to_look
from ondatra_tui.results import HistoryPoint, ModelResult
from ondatra_tui.text import safe
from ondatra_tui.ui.formatting import readiness_line
from ondatra_tui.ui.panes.base import Pane, PaneContext
from ondatra_tui.ui.panes.groups import GroupList
from ondatra_tui.ui.state.history_cache import CheckHistory
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.text import Paragraphs


class TrendPane(Pane):
    """Shows the selected check's history and readiness, or the past of one of its groups."""

    TITLE = "Trend"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "group(1)", "next group", show=False),
        Binding("k,up", "group(-1)", "previous group", show=False),
    ]

    _past: CheckHistory | None = None
    _charted: Replay | None = None
    _drawn_for: object = None
    _topic: tuple[str, str | None] | None = None
    _flipped = False

    def __init__(self, *, lists_groups: bool = True) -> None:
        super().__init__()
        self._lists_groups = lists_groups
        self.heading, self.footing = Paragraphs(classes="heading"), Paragraphs(classes="footing")
        self.chart, self.group_list = TrendChart(), GroupList(self._chart_group)

    def compose(self) -> ComposeResult:
        yield from (self.heading, Horizontal(self.group_list, self.chart), self.footing)

    @property
    def hint(self) -> str:
        if self.group_list.display:
            return "`3` `↑↓` group · `←→` step · `v` history"
        if self._past is None:
            return ""
        replay = self._past.replay
        few = len(replay.observations) < MIN_TO_PROMOTE and PATTERNS[replay.rule.metric.pattern].reconstructible
        first = "`v` groups · " if self.group_list.groups else "`b` backtest · " if few else ""
        return f"{first}`←→` step · `x` incident"

    @property
    def point(self) -> HistoryPoint | None:
        """The history's point under the cursor, or else its latest observation."""
        if self._past is None or not self._past.replay.points:
            return None
        replay, cursor = self._past.replay, self.chart.cursor
        if cursor is None or self._charted is None:
            return (replay.observations or replay.points)[-1]
        if self._charted is replay:
            return replay.points[cursor]
        return next((point for point in replay.observations if point.at == self._charted.points[cursor].at), None)

    def show(self, context: PaneContext) -> None:
        entry, result, history_cache, palette = context
        if self._lists_groups:
            self.group_list.load(context)
        self.group_list.display = bool(self.group_list.groups) and not self._flipped
        self._past = None
        if result is None:
            self.heading.show()
            self.footing.show()
            return self._clear("No checks to chart: s suggests some")
        if self._topic != (topic := (entry.key, result.check.key)):
            self._topic, self.chart.cursor = topic, None
        past = history_cache.history(entry.key, result.check)
        self._past = past if isinstance(past, CheckHistory) else None
        self.heading.show(*_heading(entry.result, result, palette), wrap=result.verdict is Verdict.ERROR)
        self.footing.show(_footing(result, past, palette), wrap=False)
        if self.group_list.display:
            return self._chart_group()
        if isinstance(past, UserError):
            return self._clear("No history to chart")
        if result.check.rule is None:
            return self._clear("This check cannot be read: e edits it")
        if past is None or not past.replay.points:
            return self._clear("No measurements yet: b reconstructs the past" if past else " ")
        if past is not self._drawn_for:
            self._drawn_for, self._charted = past, past.replay
            self.chart.show(past.series, thresholds_of(past.replay.rule), past.replay.breaches)
        return None

    def sideways(self, direction: int) -> None:
        self.chart.action_step(direction)

    def flip(self) -> None:
        self._flipped = bool(self.group_list.groups) and not self._flipped

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "group" or self.group_list.display

    def action_group(self, by: int) -> None:
        self.group_list.action_move(by)

    def _chart_group(self) -> None:
        groups, member = self.group_list.groups, self.group_list.chosen
        if groups is None or member is None or self._drawn_for == (groups, member, self._past):
            return
        history = self._past.replay.points if self._past else ()
        replay = groups.replay(member, incidents={point.at for point in history if point.incident})
        if self.group_list.problem or not replay.points:
            self._clear(safe(self.group_list.problem or "No past to chart: v shows the history"))
        else:
            self._drawn_for, self._charted = (groups, member, self._past), replay
            self.chart.show(series_of(replay), thresholds_of(replay.rule), replay.breaches)

    def _clear(self, message: str) -> None:
        self._drawn_for = self._charted = None
        self.chart.clear(message)


def _heading(model_result: ModelResult | None, result: CheckResult, palette: Palette) -> Iterator[Text]:
    mark, rule = check_icon(result), result.check.rule
    why = safe(result.message or "")
    if mark is PASSED:
        due = result.measurements[-1].open_until if result.measurements else None
        verdict = f"passes so far, open until {format_time(due)}" if due else "passes"
        why = f"{verdict} · {why or f'charted: {PATTERNS[rule.metric.pattern].description}'}" if rule else verdict
    yield Text(safe(result.check.text), Style(bold=True))
    yield Text(why, palette.muted if mark is PASSED else mark.style(palette))
    if model_result and (cause := where_to_look(model_result, result)):
        yield Text.assemble(("↳ ", mark.style(palette)), (safe(cause), palette.text))


def _footing(result: CheckResult, past: CheckHistory | UserError | None, palette: Palette) -> Text:
    if not isinstance(past, CheckHistory):
        return Text(safe(str(past or " ")), palette.warning)
    if result.check.blocking:  # readiness is about warnings
        return Text(past.record.tally, palette.muted)
    return readiness_line(past.record.readiness, past.record.summary, palette)
