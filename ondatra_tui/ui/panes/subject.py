"""The base classes of the detail tabs, and the context that they draw."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from ondatra_tui.results import CheckResult
from ondatra_tui.ui.charts import Palette
from ondatra_tui.ui.state.board import Entry
from ondatra_tui.ui.state.library import Library
from ondatra_tui.ui.widgets.lines import Page


class Subject(NamedTuple):
    """The selected model and check, with the history cache and palette that a pane needs to draw them."""

    entry: Entry
    result: CheckResult | None  # the selected check
    library: Library
    palette: Palette


class Pane(Vertical):
    """One detail tab. `show` is called on every repaint while the tab is visible."""

    TITLE = ""

    def show(self, subject: Subject) -> None:
        raise NotImplementedError

    def sideways(self, direction: int) -> None:
        """Handle the left and right keys. The lists do not use these keys, and forward them here."""
        for page in self.query(Page):
            page.pan(direction)

    def flip(self) -> None:
        """Switch to the pane's other view, if it has one."""

    @property
    def hint(self) -> str:
        return ""


class PagePane(Pane):
    """A pane that is one page of lines."""

    def __init__(self) -> None:
        super().__init__()
        self.page = Page()

    def compose(self) -> ComposeResult:
        yield self.page
