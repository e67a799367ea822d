"""The base of the main, Warnings and Incidents screens: the bars, the filter, and the keys that act on a selection."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import RefusedError
from ondatra_tui.project.selection import select_as_typed
from ondatra_tui.results import Remedy
from ondatra_tui.text import safe
from ondatra_tui.ui.actions import Actions, Selection
from ondatra_tui.ui.dialogs.base import Field, View
from ondatra_tui.ui.formatting import prose
from ondatra_tui.ui.panes.pages import break_lines
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.widgets.bars import TopBar, status_line
from ondatra_tui.ui.widgets.lines import Paragraphs, VirtualList
from ondatra_tui.workspace.actions.history import acceptable

T = TypeVar("T")
Action = Callable[[Actions], Awaitable[None]]

_COPY_AGE_SECONDS = 30
NOTHING_MATCHES = "Nothing matches: `esc` shows all."
_ACTIONS: dict[str, Action] = {}  # by their names in the key bar


def _bind(key: str, name: str, action: Action, tooltip: str) -> Binding:
    _ACTIONS[name] = action
    return Binding(key, f"do('{name}')", name, tooltip=tooltip)


ON_A_CHECK = [
    _bind("t", "tune", Actions.tune, "tune the check's threshold against its history"),
    _bind("P", "promote", Actions.promote, "promote the warning to an audit or a constraint"),
    _bind("D", "demote", Actions.demote, "demote the check to a warning"),
    _bind("x", "incident", Actions.mark_day, "call the day under the cursor a real incident, or not"),
    _bind("e", "edit", Actions.open_editor, "open $EDITOR at the check, or at the error"),
    _bind("z", "undo", Actions.undo, "undo the last edit or verdict"),
]
ON_A_MODEL = [
    _bind("r", "run", Actions.run, "run the model again"),
    _bind("R", "run all", Actions.run_all, "run every model again"),
    _bind("b", "backtest", Actions.backtest, "backtest: reconstruct the past of the model's checks"),
    _bind("B", "backtest by", partial(Actions.backtest, ask=True), "backtest with another column, step or length"),
    _bind("s", "suggest", Actions.suggest, "suggest warnings for the model"),
    _bind("A", "accept", Actions.accept, "accept: commit this write despite its failing audits"),
    _bind("F", "full refresh", Actions.full_refresh, "full refresh: discard the stored rows and rebuild"),
    _bind("O", "forward only", Actions.forward_only, "forward only: keep the rows, and use the new logic"),
    _bind("X", "discard", Actions.discard, "discard: confirm a held load that loses rows"),
    _bind("T", "restate", Actions.restate, "restate the window or incident, here and downstream"),
]
ON_AN_INCIDENT = [
    _bind("x", "real", partial(Actions.give_verdict, real=True), "say that it was real, or take that back"),
    _bind("a", "false alarm", partial(Actions.give_verdict, real=False), "call it a false alarm, or take that back"),
    _bind("N", "note", Actions.note, "write down what happened"),
]
ON_THE_WATCHER = [
    _bind("p", "resume", Actions.pause, "pause watching, or go on"),
    _bind("c", "cancel", Actions.cancel, "cancel the work under way"),
    _bind("W", "publish", Actions.publish, "dbt: build the edits, and publish them if they pass"),
    _bind("C", "copy afresh", Actions.copy_afresh, "with --from: copy production afresh"),
]
_NOT_WHEN_READ_ONLY = _ACTIONS.keys() - {"resume", "cancel"}
ANYWHERE = [
    Binding("ctrl+p", "command_palette", "commands", priority=True, tooltip="command palette: actions, models, themes"),
    Binding("ctrl+c,ctrl+q", "quit", "quit, from a dialog too", priority=True),
    Binding("ctrl+z", "suspend_process", "suspend", tooltip="suspend to the shell"),
    Binding("n", "next_day", "next day", tooltip="in the demo: the next day's data arrives"),
]
GETTING_ABOUT = [
    Binding("h,left", "sideways(-1)", "left", tooltip="an earlier point or baseline, or scroll left"),
    Binding("l,right", "sideways(1)", "right", tooltip="a later point or baseline, or scroll right"),
    # Priority focuses the field before the next letter is dispatched, however fast it is typed.
    Binding(
        "slash", "filter", "filter", priority=True, tooltip="filter by name; +name adds upstream, name+ downstream"
    ),
    # Priority opens the prompt before the next letter is dispatched, which here could be a command.
    Binding("colon", "app.sql", "SQL", priority=True, tooltip="SQL prompt, which sees a rejected write too"),
    Binding("w", "app.warnings", "warnings", tooltip="Warnings: the promotion queue"),
    Binding("i", "app.incidents", "incidents", tooltip="Incidents: their causes and verdicts"),
    Binding("f", "failing", "failing only", tooltip="show only what fails or warns, or all again"),
    Binding("escape", "back", "back", tooltip="clear the filter, or go back"),
    Binding("question_mark", "app.help", "help", tooltip="help: keys, marks and patterns"),
    Binding("q", "app.quit", "quit"),
]


class FilterField(Field):
    """The input that filters a list."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "submit", "keep the filter", key_display="enter")]

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return key == "slash" or super().check_consume_key(key, character)


class BaseScreen(View[None], Generic[T]):
    """A screen with a top bar, a filterable list, details of the selected item, a status line and a key bar."""

    BINDINGS: ClassVar[list[BindingType]] = [*ON_A_CHECK, *ON_A_MODEL, *ON_THE_WATCHER, *GETTING_ABOUT]

    def __init__(self, controller: DashboardController) -> None:
        super().__init__()
        self.controller = controller
        self.top = TopBar(controller)
        self.fatal, self.breaks, self.status = Paragraphs(id="fatal"), Paragraphs(id="breaks"), Paragraphs(id="status")
        self.listing = VirtualList[T](self.moved, classes="panel")
        self.search, self.failing_only = FilterField(placeholder="type to filter"), False
        self.search.display = False
        self.body: list[Widget] = []
        self.HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (116, "-wide")]
        self.VERTICAL_BREAKPOINTS = [(0, "-cramped"), (22, "-short"), (32, "-tall")]

    def compose(self) -> ComposeResult:
        yield from (self.top, self.fatal, self.breaks, *self.body, self.search, self.status, self.keybar)

    @property
    def selection(self) -> Selection:
        raise NotImplementedError

    def paint_list(self) -> None:
        raise NotImplementedError

    def paint_details(self) -> None:
        raise NotImplementedError

    def offers(self) -> tuple[list[str], list[str]]:
        """The hints for the key bar, the most useful first, and those of them to highlight."""
        raise NotImplementedError

    def focus_list(self) -> None:
        self.set_focus(self.listing, scroll_visible=False)

    def moved(self) -> None:
        """Repaint only what depends on the selection."""
        self.paint_details()
        self.paint_keys()

    def paint(self) -> None:
        palette, fatal = self.palette, self.controller.state.fatal
        self.fatal.show(Text(f"✗ {prose(fatal)}", palette.bad) if fatal else None)
        self.breaks.show(*break_lines(self.controller.state, palette), wrap=False)
        self.paint_list()
        self.paint_details()
        self.top.refresh()
        self._paint_foot()

    def paint_keys(self) -> None:
        names, highlighted = (["keep the filter", "back"], []) if self.focused is self.search else self.offers()
        if self.controller.workspace.read_only:
            names = [name for name in names if name not in _NOT_WHEN_READ_ONLY]
        self.keybar.offer(names, ["help", "quit"], highlighted)

    def matcher(self) -> Callable[..., bool]:
        """A test of a model's key and some texts: each word of the filter is in them, or is a `+` selector of it."""
        project, words = self.controller.state.project, self.search.value.lower().split()
        selected = {word: select_as_typed(project, word) for word in words if project and word != word.strip("+")}

        def matches(key: str, *texts: str) -> bool:
            return all(word in " ".join(texts).lower() or key in selected.get(word, ()) for word in words)

        return matches

    def filtered(self, shown: int, total: int) -> str:
        parts = [f"/{safe(self.search.value, 20)}"] if self.search.value else []
        parts += ["failing"] if self.failing_only else []
        return " ".join([*parts, f"{shown:,} of {total:,}"]) if parts else ""

    def urgent_actions(self, entry: ModelRow | None) -> list[str]:
        controller, workspace, result = self.controller, self.controller.workspace, entry and entry.result
        remedies, unpublished = result.remedies if result else (), controller.unpublished
        applies = {
            "cancel": controller.job or controller.state.progress,
            "resume": controller.watcher.paused,
            "publish": unpublished and all(model.is_ok for model in unpublished),
            "copy afresh": workspace.production and not workspace.production.database.is_current(),
            "accept": acceptable(result),
            "full refresh": Remedy.FULL_REFRESH in remedies,
            "forward only": Remedy.FORWARD_ONLY in remedies,
            "discard": Remedy.DISCARD in remedies,
        }
        return [name for name, wanted in applies.items() if wanted]

    def check_actions(self, check: Check | None) -> list[str]:
        on_check = ["tune", "demote" if check.blocking else "promote"] if check else ["suggest"]
        return [*on_check, "undo"] if self.controller.undo_stack else on_check

    def on_mount(self) -> None:
        self.focus_list()
        if self.controller.workspace.production:  # no event says that the copy has aged, or is out of date
            self.set_interval(_COPY_AGE_SECONDS, self.repaint)

    def on_screen_resume(self) -> None:
        self.repaint()

    def on_descendant_focus(self) -> None:
        self.search.display = self.search.has_focus

    def on_key(self, event: events.Key) -> None:
        if self.controller.status_message:
            self.controller.status_message = None
            self._paint_foot()

    def on_input_changed(self) -> None:
        chosen = self.listing.chosen
        self.repaint()
        if self.listing.chosen != chosen:  # it was filtered out
            self.listing.action_edge(-1)

    def on_input_submitted(self) -> None:
        self.focus_list()

    def action_do(self, name: str) -> None:
        if self.controller.workspace.read_only and name in _NOT_WHEN_READ_ONLY:
            raise RefusedError("Read-only: nothing is run or edited from here")
        actions = Actions(self.app, self.controller, self.selection)
        self.app.run_worker(self.controller.attempt(_ACTIONS[name](actions)))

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
        self.app.pop_screen()

    def _paint_foot(self) -> None:
        # A status message is read once and may take more lines. The headline is always shown.
        self.status.show(status_line(self.controller, self.palette), wrap=self.controller.status_message is not None)
        self.paint_keys()
