"""The Drift tab: columns ranked by drift, shown before and after and over time."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text
from textual.containers import Horizontal

from ondatra_tui.advice.drift import Drift, drifted, shares
from ondatra_tui.presentation.charts.axes import drawable
from ondatra_tui.presentation.charts.drift import bands_chart, quantiles_comparison, shares_chart, shares_comparison
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.results import ColumnProfile, Profile
from ondatra_tui.text import Unit, format_value, safe
from ondatra_tui.ui.formatting import cell, widest, with_key_hints
from ondatra_tui.ui.panes.tabs import Pane, PaneContext
from ondatra_tui.ui.widgets.charts import Chart, Renderer
from ondatra_tui.ui.widgets.lines import Paragraphs, VirtualList

_BAR = 4
_NOTABLE = 0.1


class DriftPane(Pane):
    """Shows the drift of the selected model's columns."""

    TITLE = "Drift"
    _key: str | None = None
    _seen: object = None
    _profiles: Sequence[Profile] = ()
    _base = 0  # the index of the profile that the latest is compared with

    def __init__(self) -> None:
        self.heading, self.columns = Paragraphs(classes="footing"), VirtualList[Drift](self._chart)
        self.beside, self.below = Chart(id="beside"), Chart(id="below")
        super().__init__(self.heading, Horizontal(self.columns, self.beside), self.below)

    def sideways(self, direction: int) -> None:
        self._base = max(0, min(self._base + direction, len(self._profiles) - 2))

    def show(self, context: PaneContext) -> None:
        entry, result, controller, palette = context
        cached = controller.reads.profiles(entry.key)
        before, self._seen = self._seen, (entry.key, cached.value, cached.problem, self._base, self.flipped, palette)
        if before == self._seen:
            return
        self._base = self._base if entry.key == self._key else 0
        self._key = entry.key
        self._profiles = profiles = cached.value or []
        self.sideways(0)  # which keeps the baseline among the profiles
        ranked = drifted(entry.model, profiles[self._base], profiles[-1]) if profiles[1:] else []
        names = [drift.after.name for drift in ranked]
        self.hint = f"`←→` baseline · `v` {'over time' if self.flipped else 'before and after'}" if ranked else ""
        self.heading.show(_heading(profiles[self._base], profiles[-1], palette) if ranked else Text(), wrap=False)
        self.columns.show(ranked, partial(_row, widest(names, 20), palette), keys=names)
        judged = result.check.rule.metric.columns if result and result.check.rule else ()
        self.columns.begin((entry.key, not ranked), lambda one: one.distance >= _NOTABLE and one.after.name in judged)
        waiting = "" if cached.value is None else "Drift shows once the data has changed. b reconstructs it"
        self.beside.show("")
        self.below.show("No column is in both profiles" if profiles[1:] else safe(cached.problem or waiting))
        self._chart()

    def _chart(self) -> None:
        if drift := self.columns.chosen:
            comparison, over_time = _charts(drift, self._profiles[self._base :])
            self.beside.show(over_time if self.flipped else comparison)
            self.below.show(comparison if self.flipped else over_time)


def _row(longest: int, palette: Palette, drift: Drift, width: int) -> Text:
    style = palette.warning if drift.distance >= _NOTABLE else palette.muted
    bar = "▪" * min(_BAR, round(drift.distance * 5 * _BAR))
    note = cell(drift.note, max(0, width - longest - _BAR - 2))
    return Text.assemble(cell(drift.after.name, longest), (f" {bar:<{_BAR}} {note}", style))


def _heading(before: Profile, after: Profile, palette: Palette) -> Text:
    by_day = before.at.date() != after.at.date()
    was, now = (f"{profile.at:%Y-%m-%d}" if by_day else f"{profile.at:%H:%M:%S}" for profile in (before, after))
    scope = f"rows of each {_period(after.period)}" if after.period else "whole table · `b` by day"
    warning = (" · rolled back" if after.rolled_back else "", palette.bad)
    return Text.assemble(f"{was} → {now}", warning, with_key_hints(f" · {scope}", palette))


def _period(seconds: int) -> str:
    return {3_600: "hour", 86_400: "day", 604_800: "week"}.get(seconds) or format_value(seconds, Unit.SECONDS)


def _quantiles(column: ColumnProfile) -> list[float]:
    """The five quantiles that are charted, or none if one of them cannot be placed on an axis."""
    chosen = [column.quantiles[percent // 5] for percent in (5, 25, 50, 75, 95) if column.quantiles]
    return chosen if all(drawable(value) == value for value in chosen) else []


def _shares(column: ColumnProfile) -> dict[str | None, float]:
    """Return a column's shares. Times, ids and nested values have no categories, but their NULL share can drift."""
    return shares(column) if column.categories else {**shares(column), "not NULL": 1 - column.nulls}


def _charts(drift: Drift, profiles: Sequence[Profile]) -> tuple[Renderer, Renderer]:
    """A column before and after, and over time. Quantiles would not show a drift that is mostly in the NULLs."""
    before, after, distance, _ = drift
    dated = ((profile.at, column) for profile in profiles for column in profile.columns)
    history = [(at, column) for at, column in dated if column.name.lower() == after.name.lower()]
    if _quantiles(before) and _quantiles(after) and not 0 < distance <= abs(after.nulls - before.nulls):
        bands = [(at, quantiles) for at, column in history if (quantiles := _quantiles(column))]
        return partial(quantiles_comparison, _quantiles(before), _quantiles(after)), partial(bands_chart, bands)
    stacks = [(at, _shares(column)) for at, column in history]
    return partial(shares_comparison, _shares(before), _shares(after)), partial(shares_chart, stacks)
