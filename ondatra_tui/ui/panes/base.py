"""The base classes of the detail tabs, and the context that they draw."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.ui.state.history_cache import HistoryCache
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.widgets.lines import TextView


class PaneContext(NamedTuple):
    """The selected model and check, with the history cache and palette that a pane needs to draw them."""

    entry: ModelRow
    result: CheckResult | None  # the selected check
    history_cache: HistoryCache
    palette: Palette


class Pane(Vertical):
    """One detail tab. `show` is called on every repaint while the tab is visible."""

    TITLE = ""

    def show(self, context: PaneContext) -> None:
        raise NotImplementedError

    def sideways(self, direction: int) -> None:
        """Handle the left and right keys. The lists do not use these keys, and forward them here."""
        for page in self.query(TextView):
            page.pan(direction)

    def flip(self) -> None:
        """Switch to the pane's other view, if it has one."""

    @property
    def hint(self) -> str:
        return ""


class TextPane(Pane):
    """A pane that is one page of lines."""

    def __init__(self) -> None:
        super().__init__()
        self.page = TextView()

    def compose(self) -> ComposeResult:
        yield self.page
