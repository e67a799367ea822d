"""What the panes are asked to show."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from ondatra_tui.results import CheckResult
from ondatra_tui.ui.charts import Palette
from ondatra_tui.ui.state.board import Entry
from ondatra_tui.ui.state.library import Library
from ondatra_tui.ui.widgets.lines import Page


class Subject(NamedTuple):
    entry: Entry
    result: CheckResult | None
    """The selected check."""
    library: Library
    palette: Palette


class Pane(Vertical):
    """One tab of evidence. `show` is called on every repaint while the tab is in view."""

    TITLE = ""

    def show(self, subject: Subject) -> None:
        raise NotImplementedError

    def sideways(self, direction: int) -> None:
        """What left and right mean here. They work from the lists too, which have no use for them."""
        for page in self.query(Page):
            page.pan(direction)

    def flip(self) -> None:
        """Turns to the pane's other view, if it has one."""

    @property
    def hint(self) -> str:
        """The keys that work here, for the pane's lower border."""
        return ""


class PagePane(Pane):
    """A pane that is one page of lines."""

    def __init__(self) -> None:
        super().__init__()
        self.page = Page()

    def compose(self) -> ComposeResult:
        yield self.page
