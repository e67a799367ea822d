"""The tabs that are one page of text: Changes, Runs, SQL and Lineage."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text
from textual.geometry import Region, Size

from ondatra_tui.presentation import status
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.diff import example_rows, findings, row_counts, summary
from ondatra_tui.project.graph import Edges
from ondatra_tui.results import ModelResult, NoteKind, RowSet, RunEntry, Status
from ondatra_tui.text import format_value, pluralize, safe, sanitized
from ondatra_tui.ui.formatting import cell, prose, widest, with_key_hints
from ondatra_tui.ui.panes.tabs import Pane, PaneContext
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.ui.state.reads import Changes, ChangesCache
from ondatra_tui.ui.widgets.bars import duration
from ondatra_tui.ui.widgets.lines import TextView

_CELL_WIDTH = 24
_LONGEST_RESULT = 2000
_RUNS_HEADER = f"  {'run':>4}  {'when':<12} {'rows':>7} {'took':>7}  "
_COLOURED_CHARACTERS = 20_000
_SHOWN_CHARACTERS = 300_000
_WIDEST = 1000
_BREAKS_SHOWN = 4


class TextPane(Pane):
    """A pane that is one page of lines."""

    def __init__(self) -> None:
        self.page = TextView()
        super().__init__(self.page)


class ChangesPane(TextPane):
    """Shows the exact diff of the selected model, and a line for each other model that is affected."""

    TITLE = "Changes"
    _changes: ChangesCache | None = None

    def leave(self) -> None:
        if self._changes:
            self._changes.cancel()

    def show(self, context: PaneContext) -> None:
        entry, _, controller, palette = context
        self.hint = "`m` makes now the baseline" if controller.changes.can_mark else ""
        self._changes = controller.changes
        changes = self._changes.get()
        if changes.value:
            lines = list(_change_lines(entry.key, changes.value, palette))
        elif changes.problem:
            lines = [Text(line, palette.warning) for line in prose(changes.problem).splitlines()]
        else:
            lines = [Text("Comparing…", palette.muted)]
        self.page.show_page(entry.key, lines)


def _change_lines(key: str, changes: Changes, palette: Palette) -> Iterator[Text]:
    against, (models, notes) = changes
    own = next((diff for diff in models if diff.key == key), None)
    yield Text(f"Against {against}", palette.muted)
    yield from (Text(safe(note), palette.warning) for note in notes)
    if own:
        yield Text.assemble((row_counts(own.table), BOLD), (f" · {safe(summary(own))}", palette.muted))
        for label, subject, text, bad in findings(own):
            parts = [Text(safe(subject), palette.accent), Text(safe(text), palette.bad if bad else palette.text)]
            yield Text.assemble((f"{label:<8}", palette.muted), Text("  ").join(filter(None, parts)))
    else:
        yield Text("No edit to this model, or upstream of it." if models else "No model has been edited.")
    others = [diff for diff in models if diff is not own]
    width = widest((diff.name for diff in others), 30)
    for index, diff in enumerate(others):
        name = Text(cell(diff.name, width), palette.accent if diff.ok else palette.bad)
        yield Text.assemble((f"{'' if index else 'also':<8}", palette.muted), name, f"  {row_counts(diff.table)}")
    if own and own.table and (examples := example_rows(own.table, most_columns=40)).rows:
        yield Text()
        yield from _grid(examples, palette)


def _grid(examples: RowSet, palette: Palette) -> Iterator[Text]:
    rows = [["NULL" if value is None else str(value) for value in row] for row in (examples.columns, *examples.rows)]
    widths = [widest(column, _CELL_WIDTH) for column in zip(*rows, strict=True)]
    styles = {"": palette.muted, "was": palette.muted, "now": palette.text, "+": palette.good, "−": palette.bad}
    for row in rows:
        yield Text("  ".join(map(cell, row, widths)), styles[row[0]])


class RunsPane(TextPane):
    """Shows the selected model's run log."""

    TITLE = "Runs"

    def show(self, context: PaneContext) -> None:
        key, palette, cached = context.entry.key, context.palette, context.controller.reads.log(context.entry.key)
        if log := cached.value:
            size = Size(len(_RUNS_HEADER) + widest(map(_result, log), _LONGEST_RESULT), len(log))
            header = Text(f"{_RUNS_HEADER}result", BOLD)
            self.page.show_lazily(key, size, lambda index: _run_line(log[index], palette), header)
        elif log is None:
            self.page.show_page(key, [Text(safe(cached.problem or ""), palette.warning)])
        else:
            self.page.show_page(key, [with_key_hints("No runs yet: `r` runs it.", palette)])


def _result(run: RunEntry) -> str:
    result = run.result
    if result.status is Status.OK:
        did = status.row_change(result.changes) if result.written and result.changes else "no write"
        did += ", warned" if run.warned else ""
    elif result.status is Status.BLOCKED:
        did = status.what_happened(result)
    else:
        state = "rolled back" if result.status is Status.FAILED and result.changes else result.status
        did = f"{state}: {result.message}"
    return " · ".join([did, *(note.text for note in result.notes)])


def _run_line(run: RunEntry, palette: Palette) -> Text:
    mark = status.status_icon(run.result.status, run.warned)
    return Text.assemble(
        mark.drawn(palette),
        (f" {run.run:>4}  {run.at.astimezone():%b %d %H:%M} ", palette.muted),
        f"{format_value(run.result.rows):>7} ",
        (f"{duration(run.result.seconds):>7}  ", palette.muted),
        (safe(_result(run), _LONGEST_RESULT), palette.text if run.result.status is Status.OK else mark.style(palette)),
    )


class SourcePane(TextPane):
    """Shows the selected model's SQL."""

    TITLE = "SQL"
    hint = "`←→` scroll · `e` edit"
    _revealed: tuple[str, int | None] | None = None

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
        wanted = fault_line(entry.result) or (result.check.line if result else None)
        if self._revealed != (entry.key, wanted):
            self._revealed = entry.key, wanted
            top = next((index for index, (number, _) in enumerate(rows) if number == wanted), 0)
            self.call_after_refresh(self.page.scroll_to_region, Region(0, max(0, top - 1), 1, 5), animate=False)


def fault_line(result: ModelResult | None) -> int | None:
    return result.line if result and result.status is Status.ERROR else None


def _faults(entry: ModelRow) -> dict[int, tuple[status.StatusIcon, str]]:
    bad = (ran for ran in entry.checks if ran.is_bad)
    faults = {ran.check.line: (status.check_icon(ran), ran.message or "") for ran in bad if ran.check.line}
    if entry.result and (line := fault_line(entry.result)):
        cause = (entry.result.message or "").removeprefix(f"{entry.result.path}:{line}: ")
        faults.setdefault(line, (status.FAILED, cause))
    return faults


@lru_cache(maxsize=16)
def _highlighted(text: str, dark: bool) -> list[Text]:
    lines = [sanitized(line)[:_WIDEST] for line in re.split(r"\r\n?|\n", text[:_SHOWN_CHARACTERS].rstrip())]
    if len(text) > _COLOURED_CHARACTERS:
        return [Text(line) for line in ([*lines, "…"] if len(text) > _SHOWN_CHARACTERS else lines)]
    syntax = Syntax("", "sql", theme="ansi_dark" if dark else "ansi_light")
    return list(syntax.highlight("\n".join(lines)).split("\n", allow_blank=True))[: len(lines)]


class LineagePane(TextPane):
    """Shows all that the selected model needs and feeds, as two trees with each model's status."""

    TITLE = "Lineage"
    hint = "`←→` scroll · `/` takes +name+"

    def show(self, context: PaneContext) -> None:
        key, palette, state = context.entry.key, context.palette, context.controller.state
        if state.project is None or key not in state.project.models:
            self.page.show_page(key, [])
            return
        lines = []
        for title, edges in ("upstream", state.project.parents), ("downstream", state.project.children):
            branches = list(tree(edges, key))
            count = len({other for _, other, _ in branches} - {key})
            lines.append(Text(f"{pluralize(count, 'model')} {title}" if count else f"Nothing {title}", BOLD))
            lines += [_branch_line(state, palette, *branch) for branch in branches]
        self.page.show_page(key, lines)


def tree(edges: Edges, root: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each branch's guide lines, its key, and whether it was drawn before. Each model is expanded once."""

    def below(key: str, indent: str) -> list[tuple[str, str, bool]]:
        return [(indent, other, index == 0) for index, other in enumerate(sorted(edges[key], reverse=True))]

    seen, pending = {root}, below(root, "")
    while pending:
        indent, key, is_last = pending.pop()
        yield indent + ("└ " if is_last else "├ "), key, key in seen
        if key not in seen:
            seen.add(key)
            pending += below(key, indent + ("  " if is_last else "│ "))


def _branch_line(state: ProjectState, palette: Palette, guides: str, key: str, repeated: bool) -> Text:
    entry = state.entry(key)
    icon, result = status.model_icon(entry.result), entry.result
    line = Text.assemble((guides, palette.axis), icon.drawn(palette), f" {safe(entry.name)}  ")
    if repeated:
        line.append("see above", palette.muted)
    elif broken := _break_note(result):
        line.append(safe(broken), palette.bad)
    else:
        line.append(safe(status.what_happened(result)) if result else "not run yet", palette.muted)
    return line


def _break_note(result: ModelResult | None) -> str | None:
    notes = result.notes if result and result.status is not Status.OK else ()
    return next((note.text for note in notes if note.kind is NoteKind.BREAK), None)


def break_lines(state: ProjectState, palette: Palette) -> list[Text]:
    """List the models that a change of columns breaks, by file and line, for the top of the screen."""
    notes = [note for result in state.results.values() if result.notes and (note := _break_note(result))]
    shown = notes if len(notes) <= _BREAKS_SHOWN else notes[: _BREAKS_SHOWN - 1]
    lines = [Text(f"✗ {safe(note)}", palette.bad) for note in shown]
    if more := len(notes) - len(shown):
        lines.append(Text(f"  and {more:,} more, in the Lineage tab", palette.bad))
    return lines
