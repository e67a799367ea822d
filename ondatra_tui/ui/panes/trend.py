"""The Trend tab: a check's values over time, against its threshold."""

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult

from ondatra_tui.advice.record import MIN_TO_PROMOTE
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.errors import UserError
from ondatra_tui.presentation.charts.history import thresholds_of
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import PASSED, check_icon
from ondatra_tui.results import HistoryPoint
from ondatra_tui.ui.formatting import readiness_line, reason, safe
from ondatra_tui.ui.panes.base import Pane, PaneContext
from ondatra_tui.ui.state.history_cache import CheckHistory
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.text import Paragraphs


class TrendPane(Pane):
    """Shows the selected check's history and readiness."""

    TITLE = "Trend"

    _past: CheckHistory | None = None
    _topic: tuple[str, str | None] | None = None

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.footing = Paragraphs(classes="heading"), Paragraphs(classes="footing")
        self.chart = TrendChart()

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.chart, self.footing)

    @property
    def hint(self) -> str:
        if self._past is None:
            return ""
        replay = self._past.replay
        few = len(replay.observations) < MIN_TO_PROMOTE and PATTERNS[replay.rule.metric.pattern].reconstructible
        return ("`b` backtest · " if few else "") + "`←→` step · `x` incident"

    @property
    def point(self) -> HistoryPoint | None:
        """The point under the cursor, or else the latest observation."""
        if self._past is None:
            return None
        replay, cursor = self._past.replay, self.chart.cursor
        return replay.points[cursor] if cursor is not None else (replay.observations or replay.points)[-1]

    def show(self, context: PaneContext) -> None:
        entry, result, history_cache, palette = context
        if result is None:
            self.heading.show()
            self.footing.show()
            return self._clear("No checks to chart: s suggests some")
        if self._topic != (topic := (entry.key, result.check.key)):
            self._topic, self.chart.cursor = topic, None
        past = history_cache.history(entry.key, result.check)
        self.heading.show(*_heading(result, palette), wrap=result.verdict is Verdict.ERROR)
        self.footing.show(_footing(result, past, palette), wrap=False)
        if isinstance(past, UserError):
            return self._clear("No history to chart")
        if result.check.rule is None:
            return self._clear("This check cannot be read: e edits it")
        if past is None or not past.replay.points:
            return self._clear("No measurements yet: b reconstructs the past" if past else " ")
        if past is not self._past:
            self._past = past
            self.chart.show(past.series, thresholds_of(past.replay.rule), past.replay.breaches)
        return None

    def sideways(self, direction: int) -> None:
        self.chart.action_step(direction)

    def _clear(self, message: str) -> None:
        self._past = None
        self.chart.clear(message)


def _heading(result: CheckResult, palette: Palette) -> list[Text]:
    mark, rule = check_icon(result), result.check.rule
    meaning = PATTERNS[rule.metric.pattern].description if rule else ""
    why = reason(result)
    if mark is PASSED:
        why = f"passes · {why or f'charted: {meaning}'}"
    return [
        Text(safe(result.check.text), Style(bold=True)),
        Text(why, palette.muted if mark is PASSED else mark.style(palette)),
    ]


def _footing(result: CheckResult, past: CheckHistory | UserError | None, palette: Palette) -> Text:
    if not isinstance(past, CheckHistory):
        return Text(safe(str(past or " ")), palette.warning)
    if result.check.blocking:  # readiness is about warnings
        return Text(past.record.tally, palette.muted)
    return readiness_line(past.record.readiness, past.record.summary, palette)
