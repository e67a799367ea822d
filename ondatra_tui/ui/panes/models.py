"""The list of models, and a few facts about the selected one."""

from rich.cells import cell_len
from rich.text import Text

from ondatra_tui.presentation.charts import Palette
from ondatra_tui.text import pluralize
from ondatra_tui.ui import formatting
from ondatra_tui.ui.state.history_cache import RECENT_RUNS, Statuses
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.ui.widgets.bars import spinner

_LEAST_RUNS = 2


def model_row(state: ProjectState, statuses: Statuses, longest: int, palette: Palette, key: str, width: int) -> Text:
    """Draw a model's status icon, its name, an icon if it has notes, and an icon for each of its latest runs."""
    entry, progress = state.entry(key), state.progress
    mark = formatting.model_mark(entry.outcome)
    runs = max(_LEAST_RUNS, min(RECENT_RUNS, width - 3 - longest))
    name = formatting.short_name(entry.name, width - 3 - runs)
    noted = formatting.NOTED.drawn(palette) if entry.outcome and entry.outcome.notes else " "
    recent = [formatting.status_mark(*run) for run in statuses.get(key, [])[-runs:]]
    waits = progress is not None and key in state.pending
    return Text.assemble(
        (spinner(), palette.accent) if progress and key in progress.running else mark.drawn(palette),
        (f" {name}", palette.muted if waits or mark is formatting.BLOCKED else ""),
        noted,
        " " * (width - 3 - cell_len(name) - len(recent)),
        *(("·", palette.muted) if icon is formatting.PASSED else icon.drawn(palette) for icon in recent),
    )


def about(state: ProjectState, entry: ModelRow, palette: Palette) -> list[Text]:
    model, project, rows = entry.model, state.project, entry.outcome.rows if entry.outcome else None
    if model is None or project is None:
        return []
    facts = [model.kind, "no table yet" if rows is None else pluralize(rows, "row")]
    lines = [Text(" · ".join(facts), palette.accent)]
    if model.description:
        lines.append(Text(formatting.safe(model.description)))
    for label, keys in (("needs", project.parents[model.key]), ("feeds", project.children[model.key])):
        if keys:
            lines.append(Text(f"{label} {formatting.names([state.entry(key).name for key in keys])}", palette.muted))
    return lines
