"""The list of models, and a few facts about the selected one."""

from rich.cells import cell_len
from rich.text import Text

from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import BLOCKED, NOTED, PASSED, model_icon, status_icon
from ondatra_tui.text import name_list, pluralize, safe
from ondatra_tui.ui.formatting import short_name
from ondatra_tui.ui.state.history_cache import RECENT_RUNS, Statuses
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.ui.widgets.bars import spinner

_LEAST_RUNS = 2


def model_row(state: ProjectState, statuses: Statuses, longest: int, palette: Palette, key: str, width: int) -> Text:
    """Draw a model's status icon, its name, an icon if it has notes, and an icon for each of its latest runs."""
    entry, progress = state.entry(key), state.progress
    mark = model_icon(entry.result)
    runs = max(_LEAST_RUNS, min(RECENT_RUNS, width - 3 - longest))
    name = short_name(entry.name, width - 3 - runs)
    noted = NOTED.drawn(palette) if entry.result and entry.result.notes else " "
    recent = [status_icon(*run) for run in statuses.get(key, [])[-runs:]]
    waits = progress is not None and key in state.pending
    return Text.assemble(
        (spinner(), palette.accent) if progress and key in progress.running else mark.drawn(palette),
        (f" {name}", palette.muted if waits or mark is BLOCKED else ""),
        noted,
        " " * (width - 3 - cell_len(name) - len(recent)),
        *(("·", palette.muted) if icon is PASSED else icon.drawn(palette) for icon in recent),
    )


def about(state: ProjectState, entry: ModelRow, palette: Palette) -> list[Text]:
    model, project, rows = entry.model, state.project, entry.result.rows if entry.result else None
    if model is None or project is None:
        return []
    facts = [model.kind, "no table yet" if rows is None else pluralize(rows, "row")]
    lines = [Text(" · ".join(facts), palette.accent)]
    if model.description:
        lines.append(Text(safe(model.description)))
    for label, keys in (("needs", project.parents[model.key]), ("feeds", project.children[model.key])):
        if keys:
            lines.append(Text(f"{label} {name_list([state.entry(key).name for key in keys])}", palette.muted))
    return lines
