"""The Trend tab: a check's values over time, against its threshold."""

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult

from ondatra_tui.advice.replay import ENOUGH
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.reading import Verdict
from ondatra_tui.errors import UserError
from ondatra_tui.results import CheckResult, Point
from ondatra_tui.text import counted
from ondatra_tui.ui import words
from ondatra_tui.ui.charts import Palette
from ondatra_tui.ui.charts.evidence import thresholds_of
from ondatra_tui.ui.charts.widgets import TrendChart
from ondatra_tui.ui.panes.subject import Pane, Subject
from ondatra_tui.ui.state.library import Past
from ondatra_tui.ui.widgets.text import Caption


class TrendPane(Pane):
    """Shows the selected check's history and readiness."""

    TITLE = "Trend"

    _past: Past | None = None
    _topic: tuple[str, str | None] | None = None

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.chart, self.footing = Caption(classes="heading"), TrendChart(), Caption(classes="footing")

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.chart, self.footing)

    @property
    def hint(self) -> str:
        if self._past is None:
            return ""
        replay = self._past.replay
        few = len(replay.observations) < ENOUGH and PATTERNS[replay.rule.measure.pattern].reconstructible
        return ("`b` backtest · " if few else "") + "`←→` step · `x` incident"

    @property
    def point(self) -> Point | None:
        """The point under the cursor, or else the latest observation."""
        if self._past is None:
            return None
        replay, cursor = self._past.replay, self.chart.cursor
        return replay.points[cursor] if cursor is not None else (replay.observations or replay.points)[-1]

    def show(self, subject: Subject) -> None:
        entry, result, library, palette = subject
        if result is None:
            self.heading.show()
            self.footing.show()
            return self._clear("No checks to chart: s suggests some")
        if self._topic != (topic := (entry.key, result.check.key)):
            self._topic, self.chart.cursor = topic, None
        past = library.past(entry.key, result.check)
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
    mark, rule = words.check_mark(result), result.check.rule
    meaning = PATTERNS[rule.measure.pattern].value if rule else ""
    why = words.reason(result)
    if mark is words.PASSED:
        why = f"passes · {why or f'charted: {meaning}'}"
    return [
        Text(words.safe(result.check.text), Style(bold=True)),
        Text(why, palette.muted if mark is words.PASSED else mark.style(palette)),
    ]


def _footing(result: CheckResult, past: Past | UserError | None, palette: Palette) -> Text:
    if not isinstance(past, Past):
        return Text(words.safe(str(past or " ")), palette.warning)
    if result.check.gates:  # readiness is about warnings
        replay = past.replay
        return Text(
            f"fired on {len(replay.fired):,} of {counted(len(replay.observations), 'observation')}", palette.muted
        )
    return words.readiness_line(past.readiness, past.summary, palette)
