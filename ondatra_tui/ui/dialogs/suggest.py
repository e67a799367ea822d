"""The suggest dialog."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ondatra_tui.advice.proposals import Proposal
from ondatra_tui.presentation.charts.history import series_of, spark_of, thresholds_of
from ondatra_tui.text import safe
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.formatting import cell
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import Paragraphs

_LINES_BELOW_THE_LIST = 18


class SuggestDialog(Dialog[list[Proposal]]):
    """Lets the user pick among the warnings suggested for a model."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "add", "add the ticked", key_display="enter", tooltip="add the ticked warnings to the file"),
        Binding("space", "tick", "tick", tooltip="tick or untick"),
        Binding("a", "all", "all or none", tooltip="tick all, or none"),
    ]

    def __init__(self, title: str, proposals: Sequence[Proposal], note: str | None = None) -> None:
        super().__init__(title)
        self.note = note
        self.proposals = proposals
        self.ticked = set(range(len(proposals)))
        self.listing = VirtualList[int](self.repaint)
        self.chart = TrendChart("It passes today, and has no past to replay")
        self.chart.can_focus = False

    def body(self) -> ComposeResult:
        self.listing.styles.height = min(len(self.proposals), max(4, self.app.size.height - _LINES_BELOW_THE_LIST))
        yield from (self.listing, Paragraphs(), self.chart)

    def paint(self) -> None:
        self.listing.show(range(len(self.proposals)), self._row)
        proposal = self.proposals[self.listing.chosen or 0]
        replay = proposal.replay
        past = f" · {replay.summary}" if replay.points else ""
        why = Text.assemble(f"Catches {safe(proposal.catches)}", (past, self.palette.muted))
        self.query_one(Paragraphs).show(why, *([Text(safe(self.note), self.palette.muted)] if self.note else []))
        self.chart.show(series_of(replay), thresholds_of(replay.rule), replay.breaches)
        self.keybar.offer(["add", "tick", "all", "close"], highlighted=["add"] if self.ticked else [])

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
        line = Text.assemble(box, cell(proposal.text, width - 4 - spark))
        return line + spark_of(proposal.replay, spark, palette) if spark else line
