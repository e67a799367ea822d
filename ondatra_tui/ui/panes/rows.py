"""The Rows tab: every row that offends the selected check, or a preview of the table."""

from collections.abc import Callable

from rich.text import Text

from ondatra_tui.checks.check import Level
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.compare.export import RowPages
from ondatra_tui.presentation.charts.palette import BOLD
from ondatra_tui.presentation.status import check_icon
from ondatra_tui.project.model import ImportedCheck
from ondatra_tui.results import ModelResult, RowSet
from ondatra_tui.text import pluralize, safe
from ondatra_tui.ui.formatting import with_key_hints
from ondatra_tui.ui.panes.tabs import Pane, PaneContext
from ondatra_tui.ui.widgets.grid import NO_ROWS, RowGrid
from ondatra_tui.ui.widgets.lines import Paragraphs


class RowsPane(Pane):
    """Shows offending rows or a table preview."""

    TITLE = "Rows"

    def __init__(self, moved: Callable[[], None]) -> None:
        self.heading, self.remark, self.grid = Paragraphs(), Paragraphs(classes="heading"), RowGrid(moved)
        super().__init__(self.heading, self.remark, self.grid)

    def show(self, context: PaneContext) -> None:
        has_offenders = _has_offenders(context.result, context.entry.result)
        self.flipped &= has_offenders
        if context.result and has_offenders and not self.flipped:
            self._show_offenders(context, context.result)
        else:
            self._show_table(context)
        if self.grid.has_focus and self.grid.position:
            self.hint = f"{self.grid.position} · `enter` record · `←→`"
        else:
            other = "offending rows" if self.flipped else "the stored table"
            self.hint = f"`←→` scroll · `:` SQL · `v` {other}" if has_offenders else "`←→` scroll · `:` SQL"

    def _show_offenders(self, context: PaneContext, result: CheckResult) -> None:
        """The check's own sample stands in until all the rows have been read."""
        palette, loaded = context.palette, context.controller.reads.offenders(context.entry, result)
        rows: RowSet | RowPages
        rows, repeats = loaded.value or (_sample(result), None)
        set_aside = result.check.level is Level.QUARANTINE and result.verdict is not Verdict.FAIL
        # All rows of a repeated key are shown, which are more than the check counts as offending.
        noun = "quarantined row" if set_aside else "row" if repeats else "offending row"
        title = pluralize(rows.count, noun) if isinstance(rows, RowPages) else f"A few {noun}s"
        self.heading.show(Text.assemble((title, BOLD), f" · {safe(result.check.text)}"), wrap=False)
        repeats = repeats if repeats and repeats.total else None
        remarks = [Text(safe(repeats.summary if repeats else result.message or ""), check_icon(result).style(palette))]
        if isinstance(rows, RowSet):
            remarks.append(Text(safe(loaded.problem or "Reading them all…"), palette.muted))
        self.remark.show(*remarks, wrap=repeats is not None)
        named = {name.lower() for name in result.check.rule.metric.columns} if result.check.rule else set()
        marked = [*(name for name in rows.columns if name.lower() in named), *(repeats.differing if repeats else ())]
        self.grid.fill((context.entry.key, result.check.key), rows, marked, palette)

    def _show_table(self, context: PaneContext) -> None:
        entry, palette = context.entry, context.palette
        loaded = context.controller.reads.preview(entry)
        if table := loaded.value:
            total = max(len(table.rows), (entry.result and entry.result.rows) or 0)
            size = (f"first {len(table.rows):,} of " if total > len(table.rows) else "") + pluralize(total, "row")
            self.heading.show(Text.assemble(("The stored table", BOLD), (f" · {size}", palette.muted)), wrap=False)
            self.remark.show(*(with_key_hints(aside, palette) for aside in _asides(context)), wrap=False)
            self.grid.fill(entry.key, table, (), palette)
        else:
            self.heading.show(Text(safe(loaded.problem or "Reading the table…"), palette.muted))
            self.remark.show(with_key_hints("`r` runs it again" if loaded.problem else "", palette))
            self.grid.fill(entry.key, NO_ROWS, (), palette)


def _has_offenders(result: CheckResult | None, model_result: ModelResult | None) -> bool:
    """Whether a check has rows to show. One that passes can have them too, within its ALLOW."""
    if not result or not result.check.rule:
        return False
    if result.check.level is Level.QUARANTINE and model_result and result.verdict is not Verdict.FAIL:
        return model_result.quarantined > 0
    if isinstance(result.check, ImportedCheck) and result.check.rows_query:
        return result.verdict is Verdict.FAIL
    return bool(result.sample or (PATTERNS[result.check.rule.metric.pattern].counts_rows and result.value))


def _sample(result: CheckResult) -> RowSet:
    columns = tuple(result.sample[0]) if result.sample else ()
    return RowSet(columns, tuple(tuple(row.get(name) for name in columns) for row in result.sample))


def _asides(context: PaneContext) -> list[str]:
    result = context.entry.result
    if result and result.rolled_back:
        return ["as it was before the attempt that was rolled back"]
    if not _has_offenders(context.result, result) and any(_has_offenders(one, result) for one in context.entry.checks):
        return ["another check has offending rows: select it in pane `2`"]
    return []
