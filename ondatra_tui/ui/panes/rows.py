"""The Rows tab: the rows that fail the selected check, or a preview of the table."""

from collections.abc import Collection
from typing import NamedTuple

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.geometry import Size

from ondatra_tui.checks.result import CheckResult
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import check_icon
from ondatra_tui.results import RowSet
from ondatra_tui.text import pluralize
from ondatra_tui.ui.formatting import cell, reason, safe, widest, with_key_hints
from ondatra_tui.ui.panes.base import Pane, PaneContext
from ondatra_tui.ui.widgets.lines import TextView
from ondatra_tui.ui.widgets.text import Paragraphs

_WIDEST = 40
_ALIGNED_DECIMALS = 6
_GAP = "  "


class RowsPane(Pane):
    """Shows failing rows or a table preview."""

    TITLE = "Rows"

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.page = Paragraphs(classes="heading"), TextView()
        self._flipped = self._has_offenders = False
        self._seen: object = None

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.page)

    @property
    def hint(self) -> str:
        other = "offending rows" if self._flipped else "the stored table"
        return f"`←→` scroll · `v` {other}" if self._has_offenders else "`←→` scroll"

    def flip(self) -> None:
        self._flipped = self._has_offenders and not self._flipped

    def show(self, context: PaneContext) -> None:
        entry, result, history_cache, palette = context
        self._has_offenders = bool(result and result.sample)
        self._flipped &= self._has_offenders
        if result and result.sample and not self._flipped:
            title = Text.assemble(("Offending rows", Style(bold=True)), f" · {safe(result.check.text)}")
            why = Text(reason(result), check_icon(result).style(palette))
            self.heading.show(title, why, wrap=False)
            self._fill((entry.key, result.check.key), *_offenders(result), palette)
        elif isinstance(table := history_cache.preview(entry.key), RowSet):
            total = max(len(table.rows), (entry.result and entry.result.rows) or 0)
            size = (f"first {len(table.rows):,} of " if total > len(table.rows) else "") + pluralize(total, "row")
            title = Text.assemble(("The stored table", Style(bold=True)), (f" · {size}", palette.muted))
            self.heading.show(title, *(with_key_hints(aside, palette) for aside in _asides(context)), wrap=False)
            self._fill(entry.key, table, (), palette)
        else:
            why = Text(safe(str(table or "Reading the table…")), palette.muted)
            self.heading.show(why, with_key_hints("`r` runs it again" if table else "", palette))
            self._fill(entry.key, RowSet((), ()), (), palette)

    def _fill(self, topic: object, table: RowSet, judged: Collection[str], palette: Palette) -> None:
        if self._seen == (seen := (topic, table, id(palette))):
            return
        self._seen = seen
        columns = [_column(name, [row[index] for row in table.rows]) for index, name in enumerate(table.columns)]

        def line(values: tuple[object, ...], emphasis: Style | None = None) -> Text:
            styles = ((palette.warning if name in judged else palette.text) + emphasis for name in table.columns)
            return Text(_GAP).join(
                Text(column.cell(value), palette.muted if value is None else style)
                for column, value, style in zip(columns, values, styles, strict=True)
            )

        size = Size(sum(column.width + len(_GAP) for column in columns) - len(_GAP) * bool(columns), len(table.rows))
        header = line(table.columns, Style(bold=True, underline=True))
        self.page.show_lazily(topic, size, lambda index: line(table.rows[index]), header)


class _Column(NamedTuple):
    """The layout of one column of rows."""

    width: int
    numeric: bool
    decimals: int

    def cell(self, value: object) -> str:
        return cell(_spelled(value, self.decimals), self.width, right=self.numeric)


def _column(name: str, values: list[object]) -> _Column:
    """Lay out a column. Numbers align on their decimal points, unless that would need too many trailing zeros."""
    most = max((len(repr(value).partition(".")[2]) for value in values if isinstance(value, float)), default=0)
    decimals = most if most <= _ALIGNED_DECIMALS else 0
    width = widest([name, *(_spelled(value, decimals) for value in values)], _WIDEST)
    return _Column(width, any(type(value) in {int, float} for value in values), decimals)


def _spelled(value: object, decimals: int) -> str:
    if isinstance(value, float) and "e" not in repr(value):
        whole, _, fraction = repr(value).partition(".")
        return f"{whole}.{fraction:0<{decimals}}"
    return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _offenders(result: CheckResult) -> tuple[RowSet, list[str]]:
    """Return the failing rows with the checked columns first, so that the fault is visible without scrolling."""
    named = {name.lower() for name in result.check.rule.metric.columns} if result.check.rule else set()
    judged = [name for name in result.sample[0] if name.lower() in named]
    columns = (*judged, *(name for name in result.sample[0] if name not in judged))
    return RowSet(columns, tuple(tuple(row.get(name) for name in columns) for row in result.sample)), judged


def _asides(context: PaneContext) -> list[str]:
    result = context.entry.result
    if result and result.rolled_back:
        return ["as it was before the attempt that was rolled back"]
    if not (context.result and context.result.sample) and any(check.sample for check in context.entry.checks):
        return ["another check has offending rows: select it in pane `2`"]
    return []
