"""The SQL tab: the model's file, with each error and failing check marked at its line."""

import re
from functools import lru_cache

from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text
from textual.geometry import Region, Size

from ondatra_tui.presentation.status import FAILED, WARNED, StatusIcon, check_icon
from ondatra_tui.redaction import redact
from ondatra_tui.results import Status
from ondatra_tui.text import printable
from ondatra_tui.ui.formatting import prose
from ondatra_tui.ui.panes.base import PaneContext, TextPane
from ondatra_tui.ui.state.project_state import ModelRow

_COLOURED_CHARACTERS = 20_000
_SHOWN_CHARACTERS = 300_000
_WIDEST = 1000


class SourcePane(TextPane):
    """Shows the selected model's SQL."""

    TITLE = "SQL"
    _revealed: tuple[str, int | None] | None = None

    @property
    def hint(self) -> str:
        return "`←→` scroll · `e` edit"

    def show(self, context: PaneContext) -> None:
        entry, result, _, palette = context
        source = _highlighted(entry.model.text if entry.model else "", self.app.current_theme.dark)
        faults, digits = _faults(entry), len(str(len(source)))
        rows: list[tuple[int, Text | None]] = []
        for number in range(1, len(source) + 1):
            rows.append((number, None))
            if fault := faults.get(number):
                message = Text(prose(fault[1]), fault[0].style(palette))
                room = max(20, self.screen.query_one("#evidence").size.width - digits - 7)
                rows += [(number, piece) for piece in message.wrap(self.app.console, room)]

        def line(index: int) -> Text:
            number, remark = rows[index]
            if remark is not None:
                return Text.assemble(" " * (digits + 3), ("┃ ", faults[number][0].style(palette)), remark)
            mark = faults[number][0].drawn(palette) if number in faults else " "
            chosen = result is not None and result.check.line == number
            gutter = (f" {number:>{digits}} ", palette.accent if chosen else palette.axis)
            code = source[number - 1].copy()
            code.stylize(Style(bold=number in faults or None))
            return Text.assemble(mark, gutter, code)

        width = digits + 3 + max((row.cell_len for row in source), default=0)
        self.page.show_lazily(entry.key, Size(width, len(rows)), line)
        wanted = fault_line(entry) or (result.check.line if result else None)
        if self._revealed != (entry.key, wanted):
            self._revealed = entry.key, wanted
            top = next((index for index, (number, _) in enumerate(rows) if number == wanted), 0)
            self.call_after_refresh(self.page.scroll_to_region, Region(0, max(0, top - 1), 1, 5), animate=False)


def fault_line(entry: ModelRow) -> int | None:
    return entry.result.line if entry.result and entry.result.status is Status.ERROR else None


def _faults(entry: ModelRow) -> dict[int, tuple[StatusIcon, str]]:
    icons = ((check, check_icon(check)) for check in entry.checks)
    troubled = ((ran, icon) for ran, icon in icons if icon in {FAILED, WARNED})
    faults = {ran.check.line: (icon, ran.message or "") for ran, icon in troubled if ran.check.line}
    if entry.result and (line := fault_line(entry)):
        cause = (entry.result.message or "").removeprefix(f"{entry.result.path}:{line}: ")
        faults.setdefault(line, (FAILED, cause))
    return faults


@lru_cache(maxsize=16)
def _highlighted(text: str, dark: bool) -> list[Text]:
    lines = [printable(redact(line[:_WIDEST])) for line in re.split(r"\r\n?|\n", text[:_SHOWN_CHARACTERS].rstrip())]
    if len(text) > _COLOURED_CHARACTERS:
        return [Text(line) for line in ([*lines, "…"] if len(text) > _SHOWN_CHARACTERS else lines)]
    syntax = Syntax("", "sql", theme="ansi_dark" if dark else "ansi_light")
    return list(syntax.highlight("\n".join(lines)).split("\n", allow_blank=True))[: len(lines)]
