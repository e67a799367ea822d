"""The base of the main, Warnings and Incidents screens: the bars, the filter, and the keys that act on a selection."""

from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import select_as_typed
from ondatra_tui.results import Remedy
from ondatra_tui.text import safe
from ondatra_tui.ui.actions import READ_ONLY_ACTIONS, ActionDispatcher
from ondatra_tui.ui.actions.context import Selection
from ondatra_tui.ui.dialogs.base import is_open
from ondatra_tui.ui.formatting import prose
from ondatra_tui.ui.panes.lineage import break_lines
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.bars import KeyBar, TopBar, status_line
from ondatra_tui.ui.widgets.field import FilterField
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import Paragraphs
from ondatra_tui.workspace.actions.history import acceptable

ON_A_CHECK = [
    Binding("t", "do('tune')", "tune", tooltip="tune the check's threshold against its history"),
    Binding("P", "do('promote')", "promote", tooltip="promote the warning to an audit or a constraint"),
    Binding("D", "do('demote')", "demote", tooltip="demote the check to a warning"),
    Binding("x", "do('incident')", "incident", tooltip="call the day under the cursor a real incident, or not"),
    Binding("e", "do('edit')", "edit", tooltip="open $EDITOR at the check, or at the error"),
    Binding("z", "do('undo')", "undo", tooltip="undo the last edit or verdict"),
]
ON_A_MODEL = [
    Binding("r", "do('run')", "run", tooltip="run the model again"),
    Binding("R", "do('run_all')", "run all", tooltip="run every model again"),
    Binding("b", "do('backtest')", "backtest", tooltip="backtest: reconstruct the past of the model's checks"),
    Binding("B", "do('backtest_by')", "backtest by", tooltip="backtest with another column, step or length"),
    Binding("s", "do('suggest')", "suggest", tooltip="suggest warnings for the model"),
    Binding("A", "do('accept')", "accept", tooltip="accept: commit this write despite its failing audits"),
    Binding("F", "do('full_refresh')", "full refresh", tooltip="full refresh: discard the stored rows and rebuild"),
    Binding("O", "do('forward_only')", "forward only", tooltip="forward only: keep the rows, and use the new logic"),
    Binding("X", "do('discard')", "discard", tooltip="discard: confirm a held load that loses rows"),
    Binding("T", "do('restate')", "restate", tooltip="restate the window or incident, here and downstream"),
]
ON_THE_WATCHER = [
    Binding("p", "do('pause')", "resume", tooltip="pause watching, or go on"),
    Binding("c", "do('cancel')", "cancel", tooltip="cancel the work under way"),
    Binding("W", "do('publish')", "publish", tooltip="dbt: build the edits, and publish them if they pass"),
    Binding("C", "do('copy_afresh')", "copy afresh", tooltip="with --from: copy production afresh"),
]
# Priority opens the prompt before the next letter is dispatched, which here could be a command.
SQL_PROMPT = Binding("colon", "app.sql", "SQL", priority=True, tooltip="SQL prompt, which sees a rejected write too")
GETTING_ABOUT = [
    Binding("h,left", "sideways(-1)", "left", tooltip="an earlier point or baseline, or scroll left"),
    Binding("l,right", "sideways(1)", "right", tooltip="a later point or baseline, or scroll right"),
    # Priority focuses the field before the next letter is dispatched, however fast it is typed.
    Binding(
        "slash", "filter", "filter", priority=True, tooltip="filter by name; +name adds upstream, name+ downstream"
    ),
    SQL_PROMPT,
    Binding("f", "failing", "failing only", tooltip="show only what fails or warns, or all again"),
    Binding("escape", "back", "back", tooltip="clear the filter, or go back"),
    Binding("question_mark", "app.help", "help", tooltip="help: keys, marks and patterns"),
    Binding("q", "app.quit", "quit"),
]


class BaseScreen(Screen[None]):
    """A screen with a top bar, a filterable list, a status line and a key bar."""

    BINDINGS: ClassVar[list[BindingType]] = [*ON_A_CHECK, *ON_A_MODEL, *ON_THE_WATCHER, *GETTING_ABOUT]

    def __init__(self, controller: DashboardController, actions: ActionDispatcher) -> None:
        super().__init__()
        self.controller, self.actions = controller, actions
        self.top, self.keybar = TopBar(controller), KeyBar()
        self.fatal, self.status = Paragraphs(id="fatal"), Paragraphs(id="status")
        self.breaks = Paragraphs(id="breaks")
        self.search = FilterField()
        self.failing_only = False
        self._selected_in: Project | None = None
        self._selections: dict[str, set[str]] = {}
        self.HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (116, "-wide")]
        self.VERTICAL_BREAKPOINTS = [(0, "-cramped"), (22, "-short"), (32, "-tall")]

    def compose(self) -> ComposeResult:
        yield from (self.top, self.fatal, self.breaks, *self.body(), self.search, self.status, self.keybar)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    @property
    def selection(self) -> Selection:
        raise NotImplementedError

    def paint_body(self, palette: Palette) -> None:
        raise NotImplementedError

    def offers(self) -> tuple[list[str], list[str]]:
        """The actions for the key bar, the most useful first, and those of them to highlight."""
        raise NotImplementedError

    def action_sideways(self, direction: int) -> None:
        raise NotImplementedError

    @property
    def main_list(self) -> VirtualList[Any]:
        raise NotImplementedError

    def focus_list(self) -> None:
        self.set_focus(self.main_list, scroll_visible=False)

    def repaint(self) -> None:
        if not is_open(self):
            return
        palette, fatal = palette_of(self.app), self.controller.state.fatal
        self.fatal.show(*([Text(f"✗ {prose(fatal)}", palette.bad)] if fatal else []))
        self.breaks.show(*break_lines(self.controller.state, palette), wrap=False)
        self.paint_body(palette)
        self.top.refresh()
        self._paint_foot(palette)

    def paint_keys(self) -> None:
        actions, highlighted = (["submit", "back"], []) if self.focused is self.search else self.offers()
        if self.controller.workspace.read_only:
            actions = [
                action for action in actions if not action.startswith("do(") or action in action_ids(*READ_ONLY_ACTIONS)
            ]
        self.keybar.offer(actions, ["app.help", "app.quit"], highlighted)

    def matches(self, key: str, *texts: str) -> bool:
        """Return whether each word of the filter occurs in one of these texts, or is a `+` selector of this model."""
        whole, project = " ".join(texts).lower(), self.controller.state.project
        return all(
            word in whole or (project and word != word.strip("+") and key in self._selected(project, word))
            for word in self.search.value.lower().split()
        )

    def _selected(self, project: Project, selector: str) -> set[str]:
        """The models that a `+` selector gives. It is asked for every row, so the answers are kept."""
        if project is not self._selected_in:
            self._selected_in, self._selections = project, {}
        if selector not in self._selections:
            self._selections[selector] = select_as_typed(project, selector)
        return self._selections[selector]

    def filtered(self, shown: int, total: int) -> str:
        parts = [f"/{safe(self.search.value, 20)}"] if self.search.value else []
        parts += ["failing"] if self.failing_only else []
        return " ".join([*parts, f"{shown:,} of {total:,}"]) if parts else ""

    def urgent_actions(self, entry: ModelRow | None) -> list[str]:
        controller, result = self.controller, entry and entry.result
        remedies = result.remedies if result else ()
        applies = {
            "cancel": controller.job or controller.state.progress,
            "pause": controller.watcher.paused,
            "publish": controller.workspace.dbt and controller.workspace.dbt.tried_nodes,
            "copy_afresh": controller.workspace.production
            and not controller.workspace.production.database.is_current(),
            "accept": acceptable(result),
            "full_refresh": Remedy.FULL_REFRESH in remedies,
            "forward_only": Remedy.FORWARD_ONLY in remedies,
            "discard": Remedy.DISCARD in remedies,
        }
        return action_ids(*(name for name, wanted in applies.items() if wanted))

    def check_actions(self, result: CheckResult | None) -> list[str]:
        on_check = ["tune", "demote" if result.check.blocking else "promote"] if result else ["suggest"]
        return action_ids(*on_check, "undo") if self.actions.can_undo else action_ids(*on_check)

    def on_mount(self) -> None:
        self.focus_list()

    def on_screen_resume(self) -> None:
        self.repaint()

    def on_resize(self) -> None:
        self.call_after_refresh(self.repaint)

    def on_row_grid_moved(self) -> None:
        self.repaint()

    def on_descendant_focus(self) -> None:
        self.search.display = self.search.has_focus
        self.repaint()

    def on_key(self, event: events.Key) -> None:
        if self.controller.status_message:
            self.controller.status_message = None
            self._paint_foot(palette_of(self.app))

    def on_input_changed(self) -> None:
        chosen = self.main_list.chosen
        self.repaint()
        if self.main_list.chosen != chosen:  # it was filtered out
            self.main_list.action_edge(-1)

    def on_input_submitted(self) -> None:
        self.focus_list()

    def action_do(self, name: str) -> None:
        self.actions.start(name, self.selection)

    def action_filter(self) -> None:
        self.search.display = True
        self.set_focus(self.search)

    def action_failing(self) -> None:
        self.failing_only = not self.failing_only
        self.repaint()

    def action_back(self) -> None:
        if self.focused is self.search or self.search.value or self.failing_only:
            self.search.value, self.failing_only = "", False
            self.focus_list()
            self.repaint()
        else:
            self.leave()

    def leave(self) -> None:
        raise NotImplementedError

    def _paint_foot(self, palette: Palette) -> None:
        # A status message is read once and may take more lines. The headline is always shown.
        self.status.show(status_line(self.controller, palette), wrap=self.controller.status_message is not None)
        self.paint_keys()


def action_ids(*names: str) -> list[str]:
    return [f"do('{name}')" for name in names]
