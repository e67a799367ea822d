"""The base class of the detail tabs, and the context that they draw."""

from typing import NamedTuple

from textual.containers import Vertical

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.widgets.lines import TextView


class PaneContext(NamedTuple):
    """The selected model and check, with the controller and the palette that a pane needs to draw them."""

    entry: ModelRow
    result: CheckResult | None  # the selected check
    controller: DashboardController
    palette: Palette


class Pane(Vertical):
    """One detail tab. `show` is called on every repaint while the tab is visible."""

    TITLE = ""
    hint = ""
    flipped = False  # whether the user has asked for the other view, if there is one

    def show(self, context: PaneContext) -> None:
        raise NotImplementedError

    def sideways(self, direction: int) -> None:
        """Handle the left and right keys. The lists do not use these keys, and forward them here."""
        self.query_one(TextView).pan(direction)
