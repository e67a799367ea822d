"""The Changes tab: what the edits since the baseline do to the selected model, and to the others."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from ondatra_tui.diff_results import ModelDiff
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.diff import example_rows, findings, row_counts, summary
from ondatra_tui.results import RowSet
from ondatra_tui.text import safe
from ondatra_tui.ui.formatting import cell, prose, widest
from ondatra_tui.ui.panes.base import PaneContext, TextPane
from ondatra_tui.ui.state.changes import Changes

_CELL_WIDTH = 24


class ChangesPane(TextPane):
    """Shows the exact diff of the selected model, and a line for each other model that is affected."""

    TITLE = "Changes"
    _can_mark = True

    @property
    def hint(self) -> str:
        return "`m` makes now the baseline" if self._can_mark else ""

    def show(self, context: PaneContext) -> None:
        entry, palette, changes = context.entry, context.palette, context.history_cache.changes.get()
        self._can_mark = context.history_cache.changes.can_mark
        if isinstance(changes, Changes):
            lines = list(_lines(entry.key, changes, palette))
        elif changes is None:
            lines = [Text("Comparing…", palette.muted)]
        else:
            lines = [Text(line, palette.warning) for line in prose(str(changes)).splitlines()]
        self.page.show(entry.key, lines)


def _lines(key: str, changes: Changes, palette: Palette) -> Iterator[Text]:
    models, notes = changes.diff
    own = next((diff for diff in models if diff.key == key), None)
    yield Text(f"Against {changes.against}", palette.muted)
    yield from (Text(safe(note), palette.warning) for note in notes)
    if own:
        yield Text.assemble((row_counts(own.table), BOLD), (f" · {safe(summary(own))}", palette.muted))
        for label, subject, text, bad in findings(own):
            parts = [Text(safe(subject), palette.accent), Text(safe(text), palette.bad if bad else palette.text)]
            yield Text.assemble((f"{label:<8}", palette.muted), Text("  ").join(filter(None, parts)))
    else:
        yield Text("No edit to this model, or upstream of it." if models else "No model has been edited.")
    yield from _others([diff for diff in models if diff is not own], palette)
    if own and own.table and (examples := example_rows(own.table, most_columns=40)).rows:
        yield Text()
        yield from _grid(examples, palette)


def _others(diffs: Sequence[ModelDiff], palette: Palette) -> Iterator[Text]:
    width = widest((diff.name for diff in diffs), 30)
    for index, diff in enumerate(diffs):
        name = Text(cell(diff.name, width), palette.accent if diff.ok else palette.bad)
        yield Text.assemble((f"{'' if index else 'also':<8}", palette.muted), name, f"  {row_counts(diff.table)}")


def _grid(examples: RowSet, palette: Palette) -> Iterator[Text]:
    rows = [["NULL" if value is None else str(value) for value in row] for row in (examples.columns, *examples.rows)]
    widths = [widest(column, _CELL_WIDTH) for column in zip(*rows, strict=True)]
    styles = {"": palette.muted, "was": palette.muted, "now": palette.text, "+": palette.good, "−": palette.bad}
    for row in rows:
        yield Text("  ".join(map(cell, row, widths)), styles[row[0]])
