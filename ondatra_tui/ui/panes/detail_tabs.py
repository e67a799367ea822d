"""The detail panel: seven tabs, whose names form its title."""

from collections.abc import Callable

from rich.style import Style
from rich.text import Text
from textual import events
from textual.containers import Vertical
from textual.widget import Widget

from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.ui.formatting import with_key_hints
from ondatra_tui.ui.panes.base import Pane, PaneContext
from ondatra_tui.ui.panes.drift import DriftPane
from ondatra_tui.ui.panes.pages import ChangesPane, LineagePane, RunsPane, SourcePane
from ondatra_tui.ui.panes.rows import RowsPane
from ondatra_tui.ui.panes.trend import TrendPane
from ondatra_tui.ui.widgets.text import Paragraphs, set_border_titles

_WELCOME = (
    "A model is one query in a file: models/mart/orders.sql builds mart.orders.",
    "",
    "Save one, and it runs at once. A comment such as",
    "  `-- @warning: row_count > 0`",
    "gives it a check, and `?` lists every pattern.",
)


class DetailTabs(Vertical):
    """Holds the detail tabs and switches between them."""

    def __init__(self, changed: Callable[[], None]) -> None:
        """`changed` is called when a click turns to another tab, or the cursor moves in Rows."""
        self.trend, self.source, self.welcome = TrendPane(), SourcePane(), Paragraphs()
        self.panes = [self.trend, DriftPane(), RowsPane(changed), ChangesPane(), RunsPane(), self.source, LineagePane()]
        super().__init__(self.welcome, *self.panes, id="evidence", classes="panel")
        self.pane: Pane = self.trend
        self._changed = changed
        self._before_error: Pane | None = None
        for pane in self.panes:
            pane.display = pane is self.pane

    @property
    def focusable_part(self) -> Widget:
        return next(widget for widget in self.pane.query(Widget) if widget.can_focus)

    def turn(self, by: int) -> None:
        self.turn_to(self.panes[(self.panes.index(self.pane) + by) % len(self.panes)])

    def turn_to(self, pane: Pane) -> None:
        focused = self.has_focus_within
        self.pane.display, self.pane, self._before_error = False, pane, None
        pane.display = True
        if focused:
            self.screen.set_focus(self.focusable_part)

    def show_error(self, broken: bool) -> None:
        """Switch to the SQL tab while the model has an error, and back once it is fixed."""
        if broken and self.pane is not self.source:
            before = self.pane
            self.turn_to(self.source)
            self._before_error = before
        elif not broken and self._before_error:
            self.turn_to(self._before_error)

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
        after = " " if roomy or self.panes[index + 1 : index + 2] == [self.pane] else ""
        return Text(f" {pane.TITLE}{after}", palette.muted + Style(bold=False) + meta)
