"""The checks pane: the selected model's checks, below the reason why it is not ok."""

from collections import Counter
from collections.abc import Callable, Sequence

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical

from ondatra_tui.advice.record import MIN_TO_PROMOTE, Readiness
from ondatra_tui.checks.check import Level
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.history import spark_of
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import NOTED, PASSED, check_icon, measured, model_icon, what_happened
from ondatra_tui.results import ModelResult, Remedy, Status
from ondatra_tui.text import day_range, safe
from ondatra_tui.ui.formatting import cell, explanation, prose, readiness_style, widest, with_key_hints, worst_check
from ondatra_tui.ui.state.history_cache import CheckHistory, HistoryCache
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import Paragraphs, set_border_titles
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


class Checks(Vertical):
    """Lists the selected model's checks and their verdicts."""

    def __init__(self, moved: Callable[[], None]) -> None:
        super().__init__(classes="panel")
        self.verdict, self.listing = Paragraphs(), VirtualList[CheckId](moved)
        self._results: dict[CheckId, CheckResult] = {}
        self._model: str | None = None
        self._wants_worst = False

    def compose(self) -> ComposeResult:
        yield from (self.verdict, self.listing)

    @property
    def chosen(self) -> CheckResult | None:
        return None if self.listing.chosen is None else self._results[self.listing.chosen]

    def choose(self, result: CheckResult | None) -> None:
        for name, other in self._results.items():
            if result and other.check == result.check:
                self.listing.choose(name)

    def prefer_worst(self) -> None:
        """Select the worst check at the next repaint, as happens when another model is selected."""
        self._wants_worst = True

    def show(self, entry: ModelRow | None, history_cache: HistoryCache, palette: Palette, rows: int) -> None:
        results, key = entry.checks if entry else (), entry and entry.key
        self._results = identified(results)
        longest = widest((result.check.text for result in results), 200)
        values = widest(map(measured, results), 19)

        def row(name: CheckId, width: int) -> Text:
            past = history_cache.history(key or "", self._results[name].check)
            loaded = past if isinstance(past, CheckHistory) else None
            return _row(self._results[name], loaded, longest, values, palette, width)

        empty = "No checks yet: `s` suggests some, `e` opens the file, and `?` lists the patterns." if entry else ""
        verdict = [*_verdict(entry.result, palette), *_roots(entry, history_cache, palette)] if entry else []
        self.verdict.show(*verdict)
        self.listing.styles.height = max(2, min(rows, len(results)) if verdict else rows)
        self.listing.show(list(self._results), row, with_key_hints(empty, palette))
        if key != self._model:
            self.choose(worst_check(results) or next(iter(results), None))
        elif self._wants_worst:
            self.choose(worst_check(results))
        self._model, self._wants_worst = key, False
        set_border_titles(self, f"2 Checks · {safe(entry.name, 80)}" if entry else "2 Checks")


def identified(results: Sequence[CheckResult]) -> dict[CheckId, CheckResult]:
    seen = Counter[str]()
    by_id = {}
    for result in results:
        name = result.check.key or result.check.text
        by_id[name, seen[name]] = result
        seen[name] += 1
    return by_id


def _row(
    result: CheckResult, past: CheckHistory | None, longest: int, value_width: int, palette: Palette, width: int
) -> Text:
    """Draw a check's row. The sparkline gets the width that the text leaves."""
    check, mark, roomy = result.check, check_icon(result), width >= _ROOMY
    level = f"{check.level:<10}" if roomy else f"{_SHORT_LEVELS[check.level]:<5}"
    readiness_width = 10 if roomy else 6
    room = width - len(level) - value_width - readiness_width - 6
    spark_width = max(10 if roomy else 5, min(30, room - longest - 1))
    readiness = Text()
    if past and not check.blocking:
        count, word = len(past.replay.observations), cell(past.record.readiness, readiness_width)
        if not roomy and past.record.readiness is Readiness.COLLECTING and count < MIN_TO_PROMOTE:
            word = f"{count}/{MIN_TO_PROMOTE}"
        readiness = Text(word, readiness_style(past.record.readiness, palette))
    value = cell(measured(result), value_width, right=True)
    return Text.assemble(
        mark.drawn(palette),
        (f" {level} ", palette.muted),
        cell(check.text, room - spark_width),
        " ",
        spark_of(past.replay, spark_width, palette) if past else " " * spark_width,
        (f" {value} ", palette.text if mark is PASSED else mark.style(palette)),
        readiness,
    )


def _roots(entry: ModelRow, history_cache: HistoryCache, palette: Palette) -> list[Text]:
    """Point to the root of the newest open incident that reached this model from upstream."""
    lists = history_cache.incidents() if entry.troubled else None
    for incident in lists.open if lists else ():
        if incident.model != entry.key and incident.was_seen_by(entry.key):
            root = f"↑ starts in {safe(incident.name, 60)}, {day_range(incident.first, incident.last)}"
            return [Text.assemble((root, palette.warning), with_key_hints(" · `i` shows it", palette))]
    return []


def _verdict(result: ModelResult | None, palette: Palette) -> list[Text]:
    """Describe what happened, the remedies and the cause. A model that is simply ok gets no text."""
    if result is None:
        return []
    notes = [Text.assemble(NOTED.drawn(palette), " ", prose(note.text)) for note in result.notes]
    if result.status is Status.OK:
        return notes
    mark = model_icon(result)
    head = Text(f"{mark.glyph} {safe(what_happened(result))}", mark.style(palette) + Style(bold=True))
    ways = [_REMEDIES[remedy] for remedy in result.remedies]
    ways += ["`A` accepts it once"] if acceptable(result) else []
    if list(result.remedies) == [Remedy.FORWARD_ONLY]:  # no stored row is at stake, as when quarantined ones would load
        ways = ["`O` confirms it"]
    if result.status is not Status.BLOCKED:
        head = Text.assemble(head, with_key_hints("".join(f" · {way}" for way in ways or ["`e` edits it"]), palette))
    if result.status in {Status.ERROR, Status.HELD}:
        return [head, *map(Text, explanation(result)), *notes]
    return [head, *notes]
