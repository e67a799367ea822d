"""The main screen: the model list, the check list and the detail tabs."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.timer import Timer

from ondatra_tui.checks.check import Check
from ondatra_tui.results import Status
from ondatra_tui.ui.actions import Selection
from ondatra_tui.ui.formatting import worst_check
from ondatra_tui.ui.panes.drift import DriftPane
from ondatra_tui.ui.panes.lists import Checks, about, model_row
from ondatra_tui.ui.panes.pages import ChangesPane, LineagePane, RunsPane, SourcePane
from ondatra_tui.ui.panes.rows import RowsPane
from ondatra_tui.ui.panes.tabs import DetailTabs, PaneContext
from ondatra_tui.ui.panes.trend import TrendPane
from ondatra_tui.ui.screens.base import NOTHING_MATCHES, BaseScreen
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import Headline, ModelRow, Priority
from ondatra_tui.ui.widgets.lines import Paragraphs, set_border_titles

_READ_AHEAD_SECONDS = 0.05
_USUAL_HINTS = ["tabs", "warnings", "pane", "run", "edit", "backtest", "filter", "suggest", "SQL", "incidents"]

PANES = [
    Binding("1", "panel(0)", "models", tooltip="go to the models"),
    Binding("2", "panel(1)", "checks", tooltip="go to the checks"),
    Binding("3", "panel(2)", "evidence", tooltip="go to the evidence"),
    Binding("tab", "cycle(1)", "pane", tooltip="next pane"),
    Binding("shift+tab", "cycle(-1)", "previous pane"),
    Binding("enter", "deeper", "open", tooltip="from a model to its checks, and on to the evidence"),
    Binding("right_square_bracket", "turn(1)", "tabs", key_display="[ ]", tooltip="next tab of the evidence"),
    Binding("left_square_bracket", "turn(-1)", "previous tab"),
    Binding("v", "flip", "other view", tooltip="the other view, in Trend, Drift and Rows"),
    Binding("m", "mark_baseline", "baseline", tooltip="make now the baseline of Changes, or undo that"),
    Binding("plus", "zoom", "zoom", tooltip="give the evidence the whole screen, or undo that"),
    Binding("space", "follow", "show it", tooltip="go to the model in the status line, and follow saves"),
]


class Overview(BaseScreen[str]):
    """The main screen. Its selection follows saves and failures until the user presses a key."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *PANES,
        # Charts and the filter do not use these keys, so they move the nearest list.
        Binding("j,down", "nearest_list(1)", show=False),
        Binding("k,up", "nearest_list(-1)", show=False),
    ]

    def __init__(self, controller: DashboardController) -> None:
        super().__init__(controller)
        self.about = Paragraphs(id="about", classes="panel")
        self.checks, self.trend, self.source = Checks(self._paint_tabs), TrendPane(), SourcePane()
        others = DriftPane(), RowsPane(self._paint_tabs), ChangesPane(), RunsPane(), self.source, LineagePane()
        self.tabs = DetailTabs(self._paint_tabs, self.trend, *others)
        left = Vertical(self.listing, self.about, id="left")
        self.body = [Horizontal(left, Vertical(self.checks, self.tabs), id="body")]
        self.following = True
        self._placed = False
        self._followed: Headline | None = None
        self._read_ahead: Timer | None = None

    @property
    def entry(self) -> ModelRow | None:
        return None if self.listing.chosen is None else self.controller.state.entry(self.listing.chosen)

    @property
    def selection(self) -> Selection:
        result, point = self.checks.listing.chosen, self.trend.point if self.tabs.pane is self.trend else None
        return Selection(self.entry, result.check if result else None, point)

    def focus_list(self) -> None:
        self.action_panel(0)

    def paint_list(self) -> None:
        state, keys = self.controller.state, self._listed()
        if state.keys:
            empty = NOTHING_MATCHES if self.search.value else "Nothing fails: `esc` shows all."
        else:
            empty = "No models yet: save a .sql file under models/." if state.project else ""
        row = partial(model_row, state, self.controller.reads.statuses(), max(map(len, keys), default=0))
        self.listing.show(keys, partial(row, self.palette), empty)
        remark = self.filtered(len(keys), len(state.keys)) or ("follows saves" if self.following else "")
        set_border_titles(self.listing, "1 Models", Text(remark, self.palette.muted))
        if self.following and state.headline and state.headline is not self._followed:
            self._follow(state.headline)
        if self.following and not self._placed:  # the order changes once the project has been read
            self.listing.go_to(0)

    def paint_details(self) -> None:
        entry, rows = self.entry, min(self.controller.state.most_checks, max(3, self.size.height // 4 - 1))
        self.about.show(*(about(self.controller.state, entry, self.palette) if entry else ()))
        self.checks.show(entry, self.controller.reads, self.palette, rows)
        self._paint_tabs()

    def _paint_tabs(self) -> None:
        project, entry, palette = self.controller.state.project, self.entry, self.palette
        context = entry and PaneContext(entry, self.checks.listing.chosen, self.controller, palette)
        self.tabs.show(context, palette, empty_project=project is not None and not project.models)
        self.paint_keys()

    def offers(self) -> tuple[list[str], list[str]]:
        news, (entry, check, _, _) = self.controller.state.headline, self.selection
        unseen = news and news.priority >= Priority.NEWLY_WARNED and news.result.model_key != self.listing.chosen
        highlighted = [*self.urgent_actions(entry), *(["show it"] if unseen else []), "next day"]
        look_into = ["tabs", "SQL"] if entry and entry.result and entry.result.rolled_back else []
        on_check = self.check_actions(check) if entry else []
        on_check += ["incidents"] if self.controller.reads.open_incidents() else []
        return [*highlighted, *look_into, *on_check, *_USUAL_HINTS, "failing only", "zoom"], highlighted

    def go_to(self, key: str, check: Check | None = None) -> None:
        self.following, self._placed = False, True
        if key not in self._listed():
            self.search.value, self.failing_only = "", False
        self.repaint()
        self.listing.choose(lambda other: other == key)
        self.repaint()
        self.checks.listing.choose(lambda result: result.check == check)
        self.repaint()

    @on(events.Key)
    @on(events.MouseDown)
    def _take_over(self) -> None:
        if self.following:
            self.following, self._placed = False, True
            self.paint_list()

    def action_filter(self) -> None:
        self._take_over()
        super().action_filter()

    def action_panel(self, index: int) -> None:
        self.set_class(self.has_class("-zoomed") and index == 2, "-zoomed")
        self.set_focus((self.listing, self.checks.listing, self.tabs.focusable_part)[index], scroll_visible=False)

    def action_cycle(self, by: int) -> None:
        self.action_panel((self._panel + by) % 3)

    def action_deeper(self) -> None:
        self.action_panel(min(2, self._panel + 1))

    def leave(self) -> None:
        self.action_panel(max(0, self._panel - 1))

    def action_turn(self, by: int) -> None:
        self.tabs.turn(by)
        self.repaint()

    def action_sideways(self, direction: int) -> None:
        self.tabs.pane.sideways(direction)
        self._paint_tabs()

    def action_nearest_list(self, by: int) -> None:
        (self.listing if self.focused is self.search else self.checks.listing).action_move(by)

    def action_flip(self) -> None:
        self.tabs.pane.flipped ^= True
        self.repaint()

    def action_mark_baseline(self) -> None:
        marked = self.controller.changes.toggle_mark()
        baseline = "the files as they are now · m again undoes it" if marked else "its usual baseline"
        self.controller.set_status(f"Changes compares with {baseline}")

    def action_zoom(self) -> None:
        self.action_panel(2)
        self.toggle_class("-zoomed")
        self.call_after_refresh(self.repaint)

    def action_follow(self) -> None:
        if headline := self.controller.state.headline:
            self.go_to(headline.result.model_key)
            self._follow(headline, asked=True)
        self.following = True
        self.repaint()

    @property
    def _panel(self) -> int:
        chain = self.focused.ancestors_with_self if self.focused else []
        return 2 if self.tabs in chain else 1 if self.checks in chain else 0

    def _listed(self) -> list[str]:
        state = self.controller.state
        if not (self.search.value or self.failing_only):
            return state.keys
        matches = self.matcher()
        entries = (entry for entry in map(state.entry, state.keys) if entry.troubled or not self.failing_only)
        return [entry.key for entry in entries if matches(entry.key, entry.name)]

    def _follow(self, headline: Headline, *, asked: bool = False) -> None:
        """Select the headline's model. An old warning is followed only at startup, to open on what matters most."""
        self._followed = headline
        if asked or headline.priority >= (Priority.EDITED if self._placed else Priority.STILL_WARNED):
            self._placed = True
            self.listing.choose(lambda key: key == headline.result.model_key)
            worst = worst_check(self.controller.state.entry(headline.result.model_key).checks)
            self.tabs.divert(self.source if headline.result.status is Status.ERROR and not worst else None)
            if worst:
                self.checks.listing.begin(None)  # so that it begins anew, at the worst check

    def moved(self) -> None:
        super().moved()
        if self._read_ahead:
            self._read_ahead.stop()
        self._read_ahead = self.set_timer(_READ_AHEAD_SECONDS, self._read_neighbours)

    def _read_neighbours(self) -> None:
        for key in self.listing.neighbours:
            self.controller.reads.replays(key, ahead=True)
