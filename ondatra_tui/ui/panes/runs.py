"""The Runs tab: the model's run log, newest first."""

from rich.style import Style
from rich.text import Text
from textual.geometry import Size

from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import row_change, status_icon
from ondatra_tui.results import RunEntry, Status
from ondatra_tui.text import format_value, safe
from ondatra_tui.ui.formatting import widest, with_key_hints
from ondatra_tui.ui.panes.base import PaneContext, TextPane
from ondatra_tui.ui.widgets.bars import duration

_LONGEST = 2000
_HEADER = f"  {'run':>4}  {'when':<12} {'rows':>7} {'took':>7}  "


class RunsPane(TextPane):
    """Shows the selected model's run log."""

    TITLE = "Runs"

    def show(self, context: PaneContext) -> None:
        key, palette = context.entry.key, context.palette
        log = context.history_cache.logs.get(key)
        if isinstance(log, list) and log:
            width = len(_HEADER) + widest(map(_result, log), _LONGEST)
            header = Text(f"{_HEADER}result", Style(bold=True))
            self.page.show_lazily(key, Size(width, len(log)), lambda index: _line(log[index], palette), header)
        elif isinstance(log, list):
            self.page.show(key, [with_key_hints("No runs yet: `r` runs it.", palette)])
        else:
            self.page.show(key, [Text(safe(str(log or "")), palette.warning)])


def _result(run: RunEntry) -> str:
    return " · ".join([_what_happened(run), *(note.text for note in run.notes)])


def _what_happened(run: RunEntry) -> str:
    if run.status is Status.OK:
        did = row_change(run.changes) if run.written and run.changes else "no write"
        return f"{did}, warned" if run.warned else did
    if run.status is Status.BLOCKED:
        return run.message or run.status
    return f"{'rolled back' if run.status is Status.FAILED and run.changes else run.status}: {run.message}"


def _line(run: RunEntry, palette: Palette) -> Text:
    mark = status_icon(run.status, run.warned)
    return Text.assemble(
        mark.drawn(palette),
        (f" {run.run:>4}  {run.at.astimezone():%b %d %H:%M} ", palette.muted),
        f"{format_value(run.rows):>7} ",
        (f"{duration(run.seconds):>7}  ", palette.muted),
        (safe(_result(run), _LONGEST), palette.text if run.status is Status.OK else mark.style(palette)),
    )
