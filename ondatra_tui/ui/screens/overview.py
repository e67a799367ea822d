"""The main screen: the model list, the check list and the detail tabs."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.timer import Timer

from ondatra_tui.results import CheckResult, Status
from ondatra_tui.ui import words
from ondatra_tui.ui.charts import Palette
from ondatra_tui.ui.charts.theme import palette_of
from ondatra_tui.ui.panes.checks import Checks
from ondatra_tui.ui.panes.evidence import Evidence
from ondatra_tui.ui.panes.models import about, model_row
from ondatra_tui.ui.panes.subject import Subject
from ondatra_tui.ui.screens.workbench import Workbench, doing
from ondatra_tui.ui.state.board import Entry, News, Weight
from ondatra_tui.ui.state.desk import Desk
from ondatra_tui.ui.widgets.lines import Listing
from ondatra_tui.ui.widgets.text import Caption, entitle
from ondatra_tui.ui.workflows import Selection, Workflows

_READ_AHEAD_SECONDS = 0.05

PANES = [
    Binding("1", "panel(0)", "models", tooltip="go to the models"),
    Binding("2", "panel(1)", "checks", tooltip="go to the checks"),
    Binding("3", "panel(2)", "evidence", tooltip="go to the evidence"),
    Binding("tab", "cycle(1)", "pane", tooltip="next pane"),
    Binding("shift+tab", "cycle(-1)", "previous pane"),
    Binding("enter", "deeper", "open", tooltip="from a model to its checks, and on to the evidence"),
    Binding("right_square_bracket", "turn(1)", "tabs", key_display="[ ]", tooltip="next tab of the evidence"),
    Binding("left_square_bracket", "turn(-1)", "previous tab"),
    Binding("v", "flip", "other view", tooltip="the other view, in Drift and Rows"),
    Binding("plus", "zoom", "zoom", tooltip="give the evidence the whole screen, or undo that"),
    Binding("space", "follow", "show it", tooltip="go to the model in the status line, and follow saves"),
    Binding("w", "app.warnings", "warnings", tooltip="Warnings: the promotion queue"),
]


class Overview(Workbench):
    """The main screen. Its selection follows saves and failures until the user presses a key."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *PANES,
        # Charts and the filter do not use these keys, so they move the nearest list.
        Binding("j,down", "nearest_list(1)", show=False),
        Binding("k,up", "nearest_list(-1)", show=False),
    ]

    def __init__(self, desk: Desk, workflows: Workflows) -> None:
        super().__init__(desk, workflows)
        self.models = Listing[str](self._moved, id="models").add_class("panel")
        self.about = Caption(id="about", classes="panel")
        self.checks, self.evidence = Checks(self._other_check), Evidence()
        self.following = True
        self._placed = False
        self._most_checks = 0
        self._followed: News | None = None
        self._read_ahead: Timer | None = None

    def body(self) -> ComposeResult:
        yield Horizontal(Vertical(self.models, self.about, id="left"), Vertical(self.checks, self.evidence), id="body")

    @property
    def entry(self) -> Entry | None:
        return None if self.models.chosen is None else self.desk.board.entry(self.models.chosen)

    @property
    def selection(self) -> Selection:
        entry, result = self.entry, self.checks.chosen
        point = self.evidence.trend.point if self.evidence.pane is self.evidence.trend else None
        return Selection(entry, result.check if result else None, point)

    @property
    def main_list(self) -> Listing[str]:
        return self.models

    def focus_list(self) -> None:
        self.action_panel(0)

    def paint_body(self, palette: Palette) -> None:
        board = self.desk.board
        self._most_checks = board.most_checks
        self._paint_models(palette)
        if self.following and board.news and board.news is not self._followed:
            self._follow(board.news)
        if self.following and not self._placed:  # the order changes once the project has been read
            self.models.choose(next(iter(board.keys), ""))
        self._paint_model(palette)

    def _paint_model(self, palette: Palette) -> None:
        board, library, entry = self.desk.board, self.desk.library, self.entry
        self.about.show(*(about(board, entry, palette) if entry else ()))
        self.checks.show(entry, library, palette, rows=min(self._most_checks, max(3, self.size.height // 4 - 1)))
        self._paint_evidence(palette)

    def _paint_evidence(self, palette: Palette) -> None:
        board, entry = self.desk.board, self.entry
        subject = entry and Subject(entry, self.checks.chosen, self.desk.library, palette)
        self.evidence.show(subject, palette, empty_project=board.project is not None and not board.project.models)

    def offers(self) -> tuple[list[str], list[str]]:
        news, entry = self.desk.board.news, self.entry
        unseen = news and news.weight >= Weight.NEWLY_WARNED and news.outcome.key != self.models.chosen
        loud = [*self.pressing(entry), *["follow"] * bool(unseen), "next_day"]
        usual = ["turn(1)", "app.warnings", "cycle(1)", *doing("run", "edit", "backtest"), "filter", *doing("suggest")]
        actions = dict.fromkeys(
            [*loud, *(self.fitting(self.checks.chosen) if entry else ()), *usual, "failing", "zoom"]
        )
        return list(actions), loud

    def go_to(self, key: str, result: CheckResult | None = None) -> None:
        self.following, self._placed = False, True
        if key not in self._listed():
            self.search.value, self.failing_only = "", False
        self.repaint()
        self.models.choose(key)
        self.repaint()
        self.checks.choose(result)
        self.repaint()

    @on(events.Key)
    @on(events.MouseDown)
    def _take_over(self) -> None:
        if self.following:
            self.following, self._placed = False, True
            self._paint_models(palette_of(self.app))

    def on_evidence_turned(self) -> None:
        self.repaint()

    def action_filter(self) -> None:
        self._take_over()
        super().action_filter()

    def action_panel(self, index: int) -> None:
        self.set_class(self.has_class("-zoomed") and index == 2, "-zoomed")
        self.set_focus((self.models, self.checks.listing, self.evidence.focusable_part)[index], scroll_visible=False)

    def action_cycle(self, by: int) -> None:
        self.action_panel((self._panel + by) % 3)

    def action_deeper(self) -> None:
        self.action_panel(min(2, self._panel + 1))

    def leave(self) -> None:
        self.action_panel(max(0, self._panel - 1))

    def action_turn(self, by: int) -> None:
        self.evidence.turn(by)
        self.repaint()

    def action_sideways(self, direction: int) -> None:
        self.evidence.pane.sideways(direction)

    def action_nearest_list(self, by: int) -> None:
        (self.models if self.focused is self.search else self.checks.listing).action_move(by)

    def action_flip(self) -> None:
        self.evidence.pane.flip()
        self.repaint()

    def action_zoom(self) -> None:
        self.action_panel(2)
        self.toggle_class("-zoomed")
        self.call_after_refresh(self.repaint)

    def action_follow(self) -> None:
        if news := self.desk.board.news:
            self.go_to(news.outcome.key)
            self._follow(news, asked=True)
        self.following = True
        self.repaint()

    @property
    def _panel(self) -> int:
        chain = self.focused.ancestors_with_self if self.focused else []
        return 2 if self.evidence in chain else 1 if self.checks in chain else 0

    def _listed(self) -> list[str]:
        board = self.desk.board
        if not (self.search.value or self.failing_only):
            return board.keys
        entries = map(board.entry, board.keys)
        return [
            entry.key for entry in entries if self.matches(entry.name) and (entry.troubled or not self.failing_only)
        ]

    def _paint_models(self, palette: Palette) -> None:
        board, keys = self.desk.board, self._listed()
        if board.keys:
            empty = "Nothing matches: `esc` shows all." if self.search.value else "Nothing fails: `esc` shows all."
        else:
            empty = "No models yet: save a .sql file under models/." if board.project else ""
        row = partial(model_row, board, self.desk.library.statuses(), max(map(len, keys), default=0), palette)
        self.models.show(keys, row, words.keyed(empty, palette))
        remark = self.filtered(len(keys), len(board.keys)) or ("follows saves" if self.following else "")
        entitle(self.models, "1 Models", Text(remark, palette.muted))

    def _follow(self, news: News, *, asked: bool = False) -> None:
        """Select the headline's model. An old warning is followed only at startup, to open on what matters most."""
        self._followed = news
        if asked or news.weight >= (Weight.EDITED if self._placed else Weight.STILL_WARNED):
            self._placed = True
            self.models.choose(news.outcome.key)
            entry = self.desk.board.entry(news.outcome.key)
            self.checks.prefer_gravest()
            self.evidence.show_error(news.outcome.status is Status.ERROR and not words.gravest(entry.results))

    def _other_check(self) -> None:
        self._paint_evidence(palette_of(self.app))
        self.paint_keys()

    def _moved(self) -> None:
        self._paint_model(palette_of(self.app))
        self.paint_keys()
        if self._read_ahead:
            self._read_ahead.stop()
        self._read_ahead = self.set_timer(_READ_AHEAD_SECONDS, self._read_neighbours)

    def _read_neighbours(self) -> None:
        for key in self.models.neighbours:
            self.desk.library.pasts.read_ahead(key)
