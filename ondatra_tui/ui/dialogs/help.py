"""The help dialog, generated from the tables that define keys, icons and patterns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.keys import key_to_character

from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.syntax.grammar import usage
from ondatra_tui.presentation.charts.series import Marker
from ondatra_tui.presentation.status import ICONS, NOTED
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.formatting import with_key_hints
from ondatra_tui.ui.widgets.lines import TextView
from ondatra_tui.ui.widgets.text import set_border_titles

_SPELLINGS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc", "plus": "+", "slash": "/"}
_NAMED_KEYS = {"space", "enter", "tab"}  # their characters cannot be seen
_QUALIFIERS = {
    "ALLOW 25, ALLOW 0.5%": "tolerates that many offending rows",
    "OVER LAST 1d OF col": "judges each window of time apart",
    "VERSUS 7d AGO": "what a windowed change compares with",
    "COMPLETE AFTER 6h": "keeps a window open that long after its end",
    "BY store, channel": "judges each group apart, and reports the worst",
    "WHERE expr": "judges only matching rows",
}
_EXPECTED = {
    "AS EXPECTED": "within the range that earlier windows lead one to expect",
    "NOT BELOW EXPECTED": "judges only drops",
    "NOT ABOVE EXPECTED": "judges only rises",
    "AS EXPECTED(5)": f"sets the width in usual deviations, which is {DEFAULT_WIDTH} by default",
}
_COLUMNS = {
    "COLUMNS(*)": "judges every column, and reports the worst",
    "COLUMNS('_id$')": "those whose names match",
    "who.mail": "a field of a struct",
}
_EXAMPLES = (
    "row_count AS EXPECTED OVER LAST 1d OF day BY store",
    "mean(amount) NOT BELOW EXPECTED(5) OVER LAST 1d OF day",
    "COLUMNS(*) NULL_PERCENT AS EXPECTED OVER LAST 1d OF day",
    "(valid_from, valid_to) NO_OVERLAP BY customer_id",
    "email EMAIL ALLOW 2% WHERE country = 'SE'",
)
_LEVELS = {
    "-- @warning: …": "is recorded, and never stops a write",
    "-- @audit: …": "judges the table, and rolls back",
    "-- @constraint: …": "judges the new rows, and rolls back",
    "-- @quarantine: …": "sets offending rows aside, and writes the rest",
}
_READINESS = {
    "collecting, 8/30": "too few observations to judge the warning by",
    "noisy": "it fired on over 1% of them, real incidents aside",
    "review": "it would be ready if up to three incidents were judged real",
    "ready": "it can be promoted",
}

Section = tuple[str, Mapping[str, str]]


def key_names(binding: Binding) -> list[str]:
    def name(key: str) -> str:
        *modifiers, last = key.split("+")
        shown = last if last in _NAMED_KEYS else _SPELLINGS.get(last) or key_to_character(last) or last
        return "+".join([*modifiers, shown])

    return [name(key) for key in binding.key.split(",")]


class HelpDialog(Dialog[None]):
    """Lists every key, status icon and check pattern."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,right_square_bracket,left_square_bracket", "turn", "keys or patterns", priority=True),
        Binding("escape,q,question_mark", "close", "close"),
    ]

    def __init__(self, keys: Mapping[str, Sequence[Binding]]) -> None:
        super().__init__("Help")
        self.keys, self.patterns = keys, False

    def body(self) -> ComposeResult:
        yield TextView()

    def on_resize(self) -> None:
        self.call_after_refresh(self.repaint)

    def paint(self) -> None:
        page = self.query_one(TextView)
        sections = list(self._patterns() if self.patterns else self._keys())
        page.show(self.patterns, list(self._laid_out(sections, max(40, page.size.width - 2))))
        title = "Help   Keys  [Patterns]" if self.patterns else "Help  [Keys]  Patterns "
        set_border_titles(self.frame, title, with_key_hints("`j` `k` scroll", self.palette))
        self.keybar.offer(["turn", "close"])

    def action_turn(self) -> None:
        self.patterns = not self.patterns
        self.repaint()

    def _keys(self) -> Iterator[Section]:
        for title, bindings in self.keys.items():
            yield title, {" ".join(key_names(key)): key.tooltip or key.description for key in bindings}
        yield "Marks", {mark.glyph: mark.meaning for mark in (*ICONS, NOTED)}
        yield "Marks in a chart", {mark.glyph: mark.label for mark in Marker}
        yield "Readiness of a warning", _READINESS

    def _patterns(self) -> Iterator[Section]:
        yield "Levels", _LEVELS
        for title, wanted in (("For any level", True), ("For audits and warnings", False)):
            patterns = (pattern for pattern in PATTERNS.values() if pattern.may_constrain is wanted)
            yield f"{title}, with what each measures", {usage(pattern)[0]: pattern.description for pattern in patterns}
        yield "In place of a limit, in a check with a window", _EXPECTED
        yield "In place of a column", _COLUMNS
        yield "After a pattern, in any order", _QUALIFIERS
        yield "Examples", dict.fromkeys(_EXAMPLES, "")

    def _laid_out(self, sections: Sequence[Section], width: int) -> Iterator[Text]:
        for index, (title, rows) in enumerate(sections):
            indent = 2 + max(9, *map(len, rows))
            if index:
                yield Text()
            yield Text(title, Style(bold=True))
            for name, meaning in rows.items():
                for line in Text(meaning).wrap(self.app.console, max(20, width - indent)):
                    yield Text.assemble((name.ljust(indent), self.palette.accent), line)
                    name = ""
