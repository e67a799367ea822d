"""The Drift tab: columns ranked by drift, shown before and after and over time."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text
from textual.containers import Horizontal

from ondatra_tui.advice.drift import Drift, drifted, shares, up_to_date
from ondatra_tui.presentation.charts.drift import (
    Quantiles,
    bands_chart,
    quantiles_comparison,
    shares_chart,
    shares_comparison,
)
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.results import ColumnProfile, Profile
from ondatra_tui.text import Unit, format_value, safe
from ondatra_tui.ui.formatting import cell, widest, with_key_hints
from ondatra_tui.ui.panes.base import Pane, PaneContext
from ondatra_tui.ui.widgets.charts import Chart, Renderer
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import Paragraphs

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
        cached = controller.history.profiles(entry.key)
        stored, is_new = cached.value, entry.key != self._key or self.columns.chosen is None
        before, self._seen = self._seen, (entry.key, stored, cached.problem, self._base, self.flipped, palette)
        if before == self._seen:
            return
        profiles = (stored.periods if up_to_date(stored.periods, entry.result) else stored.versions) if stored else []
        self._key, self._profiles = entry.key, profiles
        self._base = 0 if is_new else max(0, min(self._base, len(profiles) - 2))
        ranked = drifted(entry.model, profiles[self._base], profiles[-1]) if profiles[1:] else []
        names = [drift.after.name for drift in ranked]
        self.hint = f"`←→` baseline · `v` {'over time' if self.flipped else 'before and after'}" if ranked else ""
        self.heading.show(_heading(profiles[self._base], profiles[-1], palette) if ranked else Text(), wrap=False)
        self.columns.show(ranked, partial(_row, widest(names, 20), palette), keys=names)
        if is_new:
            judged = result.check.rule.metric.columns if result and result.check.rule else ()
            self.columns.go_to(0)
            self.columns.choose(lambda drift: drift.distance >= _NOTABLE and drift.after.name in judged)
        waiting = "Drift shows once the data has changed. b reconstructs it" if stored else safe(cached.problem or "")
        self.beside.show("")
        self.below.show("No column is in both profiles" if profiles[1:] else waiting)
        self._chart()

    def _chart(self) -> None:
        if drift := self.columns.chosen:
            comparison, over_time = _comparison(drift), _over_time(drift, self._profiles[self._base :])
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


def _quantiles(column: ColumnProfile) -> Quantiles:
    return Quantiles(*(column.quantiles[percent // 5] for percent in (5, 25, 50, 75, 95)))


def _shares(column: ColumnProfile) -> dict[str | None, float]:
    """Return a column's shares. Times, ids and nested values have no categories, but their NULL share can drift."""
    return shares(column) if column.categories else {**shares(column), "not NULL": 1 - column.nulls}


def _numeric(drift: Drift) -> bool:
    """Return whether to chart quantiles. They would not show a drift that is mostly in the share of NULLs."""
    nulls = abs(drift.after.nulls - drift.before.nulls)
    return bool(drift.before.quantiles and drift.after.quantiles) and not 0 < drift.distance <= nulls


def _comparison(drift: Drift) -> Renderer:
    if _numeric(drift):
        return partial(quantiles_comparison, _quantiles(drift.before), _quantiles(drift.after))
    return partial(shares_comparison, _shares(drift.before), _shares(drift.after))


def _over_time(drift: Drift, profiles: Sequence[Profile]) -> Renderer:
    name = drift.after.name.lower()
    dated = ((profile.at, column) for profile in profiles for column in profile.columns)
    history = [(at, column) for at, column in dated if column.name.lower() == name]
    if _numeric(drift):
        return partial(bands_chart, [(at, _quantiles(column)) for at, column in history if column.quantiles])
    return partial(shares_chart, [(at, _shares(column)) for at, column in history])
