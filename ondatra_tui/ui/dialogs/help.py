"""The help and the command palette, which are generated from the tables of keys, icons and patterns."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.keys import key_to_character
from textual.widget import Widget

from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.syntax.grammar import usage
from ondatra_tui.presentation.charts.palette import BOLD
from ondatra_tui.presentation.charts.series import Marker
from ondatra_tui.presentation.status import ICONS, NOTED
from ondatra_tui.text import safe
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.dialogs.checks import PromoteDialog, SuggestDialog, TuneDialog
from ondatra_tui.ui.dialogs.sql import QueryField, SqlDialog
from ondatra_tui.ui.formatting import labelled, with_key_hints
from ondatra_tui.ui.panes.trend import TrendPane
from ondatra_tui.ui.screens.base import ANYWHERE, GETTING_ABOUT, ON_A_CHECK, ON_A_MODEL, ON_THE_WATCHER
from ondatra_tui.ui.screens.incidents import Incidents
from ondatra_tui.ui.screens.overview import PANES, Overview
from ondatra_tui.ui.screens.warnings import Warnings
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.grid import RecordDialog, RowGrid
from ondatra_tui.ui.widgets.lines import TextView, set_border_titles

_SPELLINGS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc", "plus": "+", "slash": "/"}
_NAMED_KEYS = {"space", "enter", "tab"}  # their characters cannot be seen
_COMMANDS = {"zoom", "show it", "warnings", "incidents", "SQL", "help", "quit"}  # of the keys for getting about

Page = Mapping[str, Mapping[str, str]]  # sections by their titles, each with its terms and their meanings


def _bindings_of(*classes: type[Widget]) -> list[Binding]:
    return [binding for cls in classes for binding in cls.BINDINGS if isinstance(binding, Binding)]


KEYS = {
    "On a check": ON_A_CHECK,
    "On a model": ON_A_MODEL,
    "Getting about": [*PANES, *GETTING_ABOUT],
    "In a list or a page": _bindings_of(TextView),
    "In rows": _bindings_of(RowGrid, RecordDialog),
    "In the SQL prompt": _bindings_of(QueryField, SqlDialog),
    "In a trend": _bindings_of(TrendChart, TrendPane),
    "In Warnings": _bindings_of(Warnings),
    "In Incidents": _bindings_of(Incidents),
    "Tuning": _bindings_of(TuneDialog),
    "Promoting": _bindings_of(PromoteDialog),
    "Suggestions": _bindings_of(SuggestDialog),
    "The watcher and the program": [*ON_THE_WATCHER, *ANYWHERE],
}


def key_names(binding: Binding) -> list[str]:
    def name(key: str) -> str:
        *modifiers, last = key.split("+")
        shown = last if last in _NAMED_KEYS else _SPELLINGS.get(last) or key_to_character(last) or last
        return "+".join([*modifiers, shown])

    return [name(key) for key in binding.key.split(",")]


def _patterns(*, may_constrain: bool) -> dict[str, str]:
    return {usage(one)[0]: one.description for one in PATTERNS.values() if one.may_constrain is may_constrain}


_KEYS_PAGE: Page = {
    **{title: {" ".join(key_names(key)): key.tooltip or key.description for key in KEYS[title]} for title in KEYS},
    "Marks": {mark.glyph: mark.meaning for mark in (*ICONS, NOTED)},
    "Marks in a chart": {mark.glyph: mark.label for mark in Marker},
    "Readiness of a warning": {
        "collecting, 8/30": "too few observations to judge the warning by",
        "noisy": "it fired on over 1% of them, real incidents aside",
        "review": "it would be ready if up to three incidents were judged real",
        "ready": "it can be promoted",
    },
}
_PATTERNS_PAGE: Page = {
    "Levels": {
        "-- @warning: …": "is recorded, and never stops a write",
        "-- @audit: …": "judges the table, and rolls back",
        "-- @constraint: …": "judges the new rows, and rolls back",
        "-- @quarantine: …": "sets offending rows aside, and writes the rest",
    },
    "For any level, with what each measures": _patterns(may_constrain=True),
    "For audits and warnings, with what each measures": _patterns(may_constrain=False),
    "In place of a limit, in a check with a window": {
        "AS EXPECTED": "within the range that earlier windows lead one to expect",
        "NOT BELOW EXPECTED": "judges only drops",
        "NOT ABOVE EXPECTED": "judges only rises",
        "AS EXPECTED(5)": f"sets the width in usual deviations, which is {DEFAULT_WIDTH} by default",
    },
    "In place of a column": {
        "COLUMNS(*)": "judges every column, and reports the worst",
        "COLUMNS('_id$')": "those whose names match",
        "who.mail": "a field of a struct",
    },
    "After a pattern, in any order": {
        "ALLOW 25, ALLOW 0.5%": "tolerates that many offending rows",
        "OVER LAST 1d OF col": "judges each window of time apart",
        "VERSUS 7d AGO": "what a windowed change compares with",
        "COMPLETE AFTER 6h": "keeps a window open that long after its end",
        "BY store, channel": "judges each group apart, and reports the worst",
        "WHERE expr": "judges only matching rows",
    },
    "Examples": {
        "row_count AS EXPECTED OVER LAST 1d OF day BY store": "",
        "mean(amount) NOT BELOW EXPECTED(5) OVER LAST 1d OF day": "",
        "COLUMNS(*) NULL_PERCENT AS EXPECTED OVER LAST 1d OF day": "",
        "(valid_from, valid_to) NO_OVERLAP BY customer_id": "",
        "email EMAIL ALLOW 2% WHERE country = 'SE'": "",
    },
}


class HelpDialog(Dialog[None]):
    """Lists every key, status icon and check pattern."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,right_square_bracket,left_square_bracket", "turn", "keys or patterns", priority=True),
        Binding("escape,q,question_mark", "close", "close"),
    ]

    def __init__(self) -> None:
        self.page, self.patterns = TextView(), False
        super().__init__("Help", self.page)

    def paint(self) -> None:
        _blank, *lines = self._lines(_PATTERNS_PAGE if self.patterns else _KEYS_PAGE)
        self.page.show_page(self.patterns, lines)
        title = "Help   Keys  [Patterns]" if self.patterns else "Help  [Keys]  Patterns "
        set_border_titles(self.frame, title, with_key_hints("`j` `k` scroll", self.palette))
        self.keybar.offer(["keys or patterns", "close"])

    def action_turn(self) -> None:
        self.patterns = not self.patterns
        self.repaint()

    def _lines(self, page: Page) -> Iterator[Text]:
        for title, rows in page.items():
            yield from (Text(), Text(title, BOLD))
            for name, meaning in rows.items():
                label = Text(name.ljust(2 + max(9, *map(len, rows))), self.palette.accent)
                yield from labelled(label, Text(meaning), self.app.console, max(40, self.page.size.width - 2))


class CommandProvider(Provider):
    """Provides actions and models to the command palette."""

    async def discover(self) -> Hits:
        for name, command in self._actions():
            yield DiscoveryHit(Content(name), command, text=name)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        commands = dict(self._actions())
        if isinstance(screen := self.screen, Overview):
            entries = map(screen.controller.state.entry, screen.controller.state.keys)
            commands |= {f"Go to {safe(entry.name, 80)}": partial(screen.go_to, entry.key) for entry in entries}
        for name, command in commands.items():
            if score := matcher.match(name):
                yield Hit(score, Content(name), command, text=name)  # the matcher's own highlight reads markup

    def _actions(self) -> Iterator[tuple[str, Callable[[], object]]]:
        panes = PANES if isinstance(self.screen, Overview) else []
        others = [binding for binding in (*panes, *GETTING_ABOUT) if binding.description in _COMMANDS]
        for binding in [*ON_A_CHECK, *ON_A_MODEL, *ON_THE_WATCHER, *others]:
            what = binding.tooltip or binding.description
            command = partial(self.app.run_action, binding.action, self.screen)
            yield f"{what[0].upper()}{what[1:]}  ({key_names(binding)[0]})", command
        yield "Theme: change the colours", self.app.search_themes
