"""The two lists of the main screen: the models, and the selected one's checks below the reason why it is not ok."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

from rich.cells import cell_len
from rich.text import Text
from textual.containers import Vertical

from ondatra_tui.advice.replay import MIN_TO_PROMOTE, Readiness
from ondatra_tui.checks.check import Level
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation import status
from ondatra_tui.presentation.charts.canvas import fitted
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.charts.series import spark_of
from ondatra_tui.results import ModelResult, Remedy, Status
from ondatra_tui.text import day_range, name_list, pluralize, safe
from ondatra_tui.ui.formatting import cell, explanation, prose, readiness_style, widest, with_key_hints, worst_check
from ondatra_tui.ui.state.project_state import ModelRow, ProjectState
from ondatra_tui.ui.state.reads import RECENT_RUNS, Reads, Statuses
from ondatra_tui.ui.widgets.bars import spinner
from ondatra_tui.ui.widgets.lines import Paragraphs, VirtualList, set_border_titles
from ondatra_tui.workspace.actions.history import acceptable

CheckId = tuple[str, int]
"""A check's metric, and its position among checks of that metric. It survives a new threshold, level or line."""

_SHORT_LEVELS = {Level.CONSTRAINT: "const", Level.QUARANTINE: "quar", Level.AUDIT: "audit", Level.WARNING: "warn"}
_REMEDIES = {
    Remedy.FULL_REFRESH: "`F` rebuilds it",
    Remedy.FORWARD_ONLY: "`O` keeps the rows",
    Remedy.DISCARD: "`X` discards them",
}
_ROOMY = 76
_LEAST_RUNS = 2


def model_row(state: ProjectState, statuses: Statuses, longest: int, palette: Palette, key: str, width: int) -> Text:
    """Draw a model's status icon, its name, an icon if it has notes, and an icon for each of its latest runs."""
    entry, progress = state.entry(key), state.progress
    mark = status.model_icon(entry.result)
    runs = max(_LEAST_RUNS, min(RECENT_RUNS, width - 3 - longest))
    name = _short_name(entry.name, width - 3 - runs)
    noted = status.NOTED.drawn(palette) if entry.result and entry.result.notes else " "
    recent = [status.status_icon(*run) for run in statuses.get(key, [])[-runs:]]
    waits = progress is not None and key in state.pending
    return Text.assemble(
        (spinner(), palette.accent) if progress and key in progress.running else mark.drawn(palette),
        (f" {name}", palette.muted if waits or mark is status.BLOCKED else ""),
        noted,
        " " * (width - 3 - cell_len(name) - len(recent)),
        *(("·", palette.muted) if icon is status.PASSED else icon.drawn(palette) for icon in recent),
    )


def _short_name(name: str, width: int) -> str:
    """Fit a model's name in `width` cells, shortening the schema first since the table name tells models apart."""
    name = safe(name)
    schema, dot, table = name.partition(".")
    if not dot or cell_len(name) <= width:
        return fitted(name, width)
    room = width - cell_len(table) - 1
    return f"{fitted(schema, room)}.{table}" if room >= 2 else fitted(table, width)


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


class Checks(Vertical):
    """Lists the selected model's checks and their verdicts."""

    def __init__(self, moved: Callable[[], None]) -> None:
        self.verdict, self.listing = Paragraphs(), VirtualList[CheckResult](moved)
        super().__init__(self.verdict, self.listing, classes="panel")

    def show(self, entry: ModelRow | None, reads: Reads, palette: Palette, rows: int) -> None:
        results, key = (entry.checks, entry.key) if entry else ((), "")
        empty = "No checks yet: `s` suggests some, `e` opens the file, and `?` lists the patterns." if entry else ""
        verdict = [*_verdict(entry.result, palette), *_roots(entry, reads, palette)] if entry else []
        self.verdict.show(*verdict)
        # The list gives way to a long verdict, so that the evidence keeps its room.
        spare = self.screen.size.height // 3 - self.verdict.height_at(self.size.width - 2)
        self.listing.styles.height = max(2, min(rows, len(results), spare) if verdict else rows)
        widths = widest((result.check.text for result in results), 200), widest(map(status.measured, results), 19)
        self.listing.show(results, partial(_check_row, reads, key, *widths, palette), empty, check_ids(results))
        worst = worst_check(results)
        self.listing.begin(key, lambda result: result is worst)
        set_border_titles(self, f"2 Checks · {safe(entry.name, 80)}" if entry else "2 Checks")


def check_ids(results: Sequence[CheckResult]) -> list[CheckId]:
    counters = defaultdict[str, Iterator[int]](count)
    return [(name := result.check.key or result.check.text, next(counters[name])) for result in results]


def _check_row(
    reads: Reads, key: str, longest: int, value_width: int, palette: Palette, result: CheckResult, width: int
) -> Text:
    """Draw a check's row. The sparkline gets the width that the text leaves."""
    check, mark, roomy = result.check, status.check_icon(result), width >= _ROOMY
    level = f"{check.level:<10}" if roomy else f"{_SHORT_LEVELS[check.level]:<5}"
    readiness_width = 10 if roomy else 6
    room = width - len(level) - value_width - readiness_width - 6
    spark_width = max(10 if roomy else 5, min(30, room - longest - 1))
    past, readiness = reads.replay(key, check), Text()
    if past and not check.blocking:
        observed, word = len(past.observations), cell(past.record.readiness, readiness_width)
        if not roomy and past.record.readiness is Readiness.COLLECTING and observed < MIN_TO_PROMOTE:
            word = f"{observed}/{MIN_TO_PROMOTE}"
        readiness = Text(word, readiness_style(past.record.readiness, palette))
    value = cell(status.measured(result), value_width, right=True)
    return Text.assemble(
        mark.drawn(palette),
        (f" {level} ", palette.muted),
        cell(check.text, room - spark_width),
        " ",
        spark_of(past, spark_width, palette) if past else " " * spark_width,
        (f" {value} ", palette.text if mark is status.PASSED else mark.style(palette)),
        readiness,
    )


def _roots(entry: ModelRow, reads: Reads, palette: Palette) -> list[Text]:
    """Point to the root of the newest open incident that reached this model from upstream."""
    for incident in reads.open_incidents() if entry.troubled else ():
        if incident.model != entry.key and incident.was_seen_by(entry.key):
            root = f"↑ starts in {safe(incident.name, 60)}, {day_range(incident.first, incident.last)}"
            return [Text.assemble((root, palette.warning), with_key_hints(" · `i` shows it", palette))]
    return []


def _verdict(result: ModelResult | None, palette: Palette) -> list[Text]:
    """Describe what happened, the remedies and the cause. A model that is simply ok gets no text."""
    if result is None:
        return []
    notes = [Text.assemble(status.NOTED.drawn(palette), " ", prose(note.text)) for note in result.notes]
    if result.status is Status.OK:
        return notes
    mark = status.model_icon(result)
    head = Text(f"{mark.glyph} {safe(status.what_happened(result))}", mark.style(palette) + BOLD)
    ways = [_REMEDIES[remedy] for remedy in result.remedies]
    ways += ["`A` accepts it once"] if acceptable(result) else []
    if list(result.remedies) == [Remedy.FORWARD_ONLY]:  # no stored row is at stake, as when quarantined ones would load
        ways = ["`O` confirms it"]
    if result.status is not Status.BLOCKED:
        head = Text.assemble(head, with_key_hints("".join(f" · {way}" for way in ways or ["`e` edits it"]), palette))
    if result.status in {Status.ERROR, Status.HELD}:
        return [head, *map(Text, explanation(result)), *notes]
    return [head, *notes]
