"""The detail panel, whose tabs' names form its title, and the base class of those tabs."""

from collections.abc import Callable
from typing import NamedTuple

from rich.style import Style
from rich.text import Text
from textual import events
from textual.containers import Vertical
from textual.widget import Widget

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.ui.formatting import with_key_hints
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.widgets.lines import Paragraphs, TextView, set_border_titles

_WELCOME = (
    "A model is one query in a file: models/mart/orders.sql builds mart.orders.",
    "",
    "Save one, and it runs at once. A comment such as",
    "  `-- @warning: row_count > 0`",
    "gives it a check, and `?` lists every pattern.",
)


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

    def leave(self) -> None:
        """Stop any work that only this tab needs."""

    def sideways(self, direction: int) -> None:
        """Handle the left and right keys. The lists do not use these keys, and forward them here."""
        self.query_one(TextView).pan(direction)


class DetailTabs(Vertical):
    """Holds the detail tabs and switches between them."""

    def __init__(self, changed: Callable[[], None], *panes: Pane) -> None:
        """`changed` is called when a click turns to another tab."""
        self.panes, self.pane, self.welcome, self._changed = panes, panes[0], Paragraphs(), changed
        super().__init__(self.welcome, *panes, id="evidence", classes="panel")
        self._before: Pane | None = None
        for pane in self.panes:
            pane.display = pane is self.pane

    @property
    def focusable_part(self) -> Widget:
        return next(widget for widget in self.pane.query(Widget) if widget.can_focus)

    def turn(self, by: int) -> None:
        self.turn_to(self.panes[(self.panes.index(self.pane) + by) % len(self.panes)])

    def turn_to(self, pane: Pane) -> None:
        focused = self.has_focus_within
        if pane is not self.pane:
            self.pane.leave()
        self.pane.display, self.pane, self._before = False, pane, None
        pane.display = True
        if focused:
            self.screen.set_focus(self.focusable_part)

    def divert(self, pane: Pane | None) -> None:
        """Turn to a tab for the time being. With None, turn back, unless the user has chosen a tab since."""
        if pane and pane is not (before := self.pane):
            self.turn_to(pane)
            self._before = before
        elif not pane and self._before:
            self.turn_to(self._before)

    def show(self, context: PaneContext | None, palette: Palette, *, empty_project: bool) -> None:
        self.welcome.show(*(with_key_hints(line, palette) for line in _WELCOME if empty_project))
        self.pane.visible = context is not None
        if context:
            self.pane.show(context)
        tabs = (self._tab(index, pane, palette) for index, pane in enumerate(self.panes))
        set_border_titles(self, Text.assemble("3 ", *tabs), with_key_hints(self.pane.hint if context else "", palette))

    def on_click(self, event: events.Click) -> None:
        if (index := event.style.meta.get("tab")) is not None:
            self.turn_to(self.panes[index])
            self._changed()

    def _tab(self, index: int, pane: Pane, palette: Palette) -> Text:
        meta = Style.from_meta({"tab": index})
        if pane is self.pane:
            return Text(f"[{pane.TITLE}]", palette.accent + meta)
        # In a narrow panel, the names fit only with one space between them.
        roomy = self.screen.has_class("-wide") or self.screen.has_class("-zoomed")
        after = " " if roomy or self.panes[index + 1 : index + 2] == (self.pane,) else ""
        return Text(f" {pane.TITLE}{after}", palette.muted + Style(bold=False) + meta)
