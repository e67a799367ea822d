"""The Drift tab: columns ranked by drift, shown before and after and over time."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text
from textual.app import ComposeResult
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
from ondatra_tui.ui.state.history_cache import Profiles
from ondatra_tui.ui.widgets.charts import Chart, Renderer
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import Paragraphs

_BAR = 4
_NOTABLE = 0.1


class DriftPane(Pane):
    """Shows the drift of the selected model's columns."""

    TITLE = "Drift"

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.columns = Paragraphs(classes="footing"), VirtualList[str](self._chart)
        self.beside, self.below = Chart(id="beside"), Chart(id="below")
        self._pane_context: PaneContext | None = None
        self._seen: object = None
        self._profiles: Sequence[Profile] = ()
        self._drifts: dict[str, Drift] = {}
        self._base = 0
        self._flipped = False

    def compose(self) -> ComposeResult:
        yield self.heading
        yield Horizontal(self.columns, self.beside)
        yield self.below

    @property
    def hint(self) -> str:
        return f"`←→` baseline · `v` {'over time' if self._flipped else 'before and after'}" if self._drifts else ""

    def flip(self) -> None:
        self._flipped = not self._flipped
        self._chart()

    def show(self, context: PaneContext) -> None:
        stored = context.history_cache.profiles.get(context.entry.key)
        last, self._pane_context = self._pane_context, context
        another = last is None or last.entry.key != context.entry.key
        if stored is self._seen and not another and last and last.palette is context.palette:
            return
        fresh = another or not self._drifts
        self._seen, self._base = stored, 0 if another else self._base
        if isinstance(stored, Profiles):
            self._profiles = stored.periods if up_to_date(stored.periods, context.entry.result) else stored.versions
            self._rank("Drift shows once the data has changed. b reconstructs it", top=fresh)
        else:
            self._profiles = ()
            self._rank(safe(str(stored or " ")))

    def sideways(self, direction: int) -> None:
        if self._drifts:
            self._base += direction
            self._rank()

    def _rank(self, why_empty: str = "", *, top: bool = False) -> None:
        assert self._pane_context
        profiles, palette = self._profiles, self._pane_context.palette
        self._base = max(0, min(self._base, len(profiles) - 2))
        ranked = drifted(self._pane_context.entry.model, profiles[self._base], profiles[-1]) if profiles[1:] else []
        self._drifts = {drift.after.name: drift for drift in ranked}
        self.heading.show(_heading(profiles[self._base], profiles[-1], palette) if ranked else Text(), wrap=False)
        self.columns.show(list(self._drifts), partial(self._row, widest(self._drifts, 20), palette))
        if not ranked:
            self.beside.clear("")
            self.below.clear(why_empty or "No column is in both profiles")
        elif top:
            result = self._pane_context.result
            judged = result.check.rule.metric.columns if result and result.check.rule else ()
            moved = (name for name, drift in self._drifts.items() if drift.distance >= _NOTABLE)
            self.columns.choose(next((name for name in moved if name in judged), ranked[0].after.name))
        self._chart()

    def _row(self, longest: int, palette: Palette, name: str, width: int) -> Text:
        drift = self._drifts[name]
        style = palette.warning if drift.distance >= _NOTABLE else palette.muted
        bar = "▪" * min(_BAR, round(drift.distance * 5 * _BAR))
        note = cell(drift.note, max(0, width - longest - _BAR - 2))
        return Text.assemble(cell(name, longest), (f" {bar:<{_BAR}} ", style), (note, style))

    def _chart(self) -> None:
        if (name := self.columns.chosen) is not None:
            charts = _comparison(self._drifts[name]), _over_time(self._drifts[name], self._profiles[self._base :])
            for widget, chart in zip((self.beside, self.below), charts[:: -1 if self._flipped else 1], strict=True):
                widget.show(chart)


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
