"""The list of models, and a few facts about the selected one."""

from rich.cells import cell_len
from rich.text import Text

from ondatra_tui.text import counted
from ondatra_tui.ui import words
from ondatra_tui.ui.charts import Palette
from ondatra_tui.ui.state.board import Board, Entry
from ondatra_tui.ui.state.library import RECENT_RUNS, Statuses
from ondatra_tui.ui.widgets.bars import spinner

_LEAST_RUNS = 2


def model_row(board: Board, statuses: Statuses, longest: int, palette: Palette, key: str, width: int) -> Text:
    """Draw a model's status icon, its name, an icon if it has notes, and an icon for each of its latest runs."""
    entry, progress = board.entry(key), board.progress
    mark = words.model_mark(entry.outcome)
    runs = max(_LEAST_RUNS, min(RECENT_RUNS, width - 3 - longest))
    name = words.short_name(entry.name, width - 3 - runs)
    noted = words.NOTED.drawn(palette) if entry.outcome and entry.outcome.notes else " "
    recent = [words.status_mark(*run) for run in statuses.get(key, [])[-runs:]]
    waits = progress is not None and key in board.pending
    return Text.assemble(
        (spinner(), palette.accent) if progress and key in progress.running else mark.drawn(palette),
        (f" {name}", palette.muted if waits or mark is words.BLOCKED else ""),
        noted,
        " " * (width - 3 - cell_len(name) - len(recent)),
        *(("·", palette.muted) if icon is words.PASSED else icon.drawn(palette) for icon in recent),
    )


def about(board: Board, entry: Entry, palette: Palette) -> list[Text]:
    model, project, rows = entry.model, board.project, entry.outcome.rows if entry.outcome else None
    if model is None or project is None:
        return []
    facts = [model.kind, "no table yet" if rows is None else counted(rows, "row")]
    lines = [Text(" · ".join(facts), palette.accent)]
    if model.description:
        lines.append(Text(words.safe(model.description)))
    for label, keys in (("needs", project.needs[model.key]), ("feeds", project.needed_by[model.key])):
        if keys:
            lines.append(Text(f"{label} {words.names([board.entry(key).name for key in keys])}", palette.muted))
    return lines
