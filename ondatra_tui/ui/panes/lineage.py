"""The Lineage tab, and the list of the models that a change of columns breaks."""

from collections.abc import Iterator

from rich.text import Text

from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.status import model_icon, what_happened
from ondatra_tui.project.graph import Edges
from ondatra_tui.results import ModelResult, NoteKind, Status
from ondatra_tui.text import pluralize, safe
from ondatra_tui.ui.panes.base import PaneContext, TextPane
from ondatra_tui.ui.state.project_state import ProjectState

_BREAKS_SHOWN = 4


class LineagePane(TextPane):
    """Shows all that the selected model needs and feeds, as two trees with each model's status."""

    TITLE = "Lineage"

    @property
    def hint(self) -> str:
        return "`←→` scroll · `/` takes +name+"

    def show(self, context: PaneContext) -> None:
        key, palette, state = context.entry.key, context.palette, context.history_cache.project_state
        if state.project is None or key not in state.project.models:
            self.page.show(key, [])
            return
        lines = []
        for title, edges in ("upstream", state.project.parents), ("downstream", state.project.children):
            branches = list(tree(edges, key))
            count = len({other for _, other, _ in branches} - {key})
            lines.append(Text(f"{pluralize(count, 'model')} {title}" if count else f"Nothing {title}", BOLD))
            lines += [_line(state, palette, *branch) for branch in branches]
        self.page.show(key, lines)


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


def _line(state: ProjectState, palette: Palette, guides: str, key: str, repeated: bool) -> Text:
    entry = state.entry(key)
    icon, result = model_icon(entry.result), entry.result
    line = Text.assemble((guides, palette.axis), icon.drawn(palette), f" {safe(entry.name)}  ")
    if repeated:
        line.append("see above", palette.muted)
    elif broken := _break_note(result):
        line.append(safe(broken), palette.bad)
    else:
        line.append(safe(what_happened(result)) if result else "not run yet", palette.muted)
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
