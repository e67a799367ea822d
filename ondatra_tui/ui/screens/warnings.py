"""The Warnings screen: every warning with its trend and readiness, those ready for promotion first."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from ondatra_tui.advice.record import Readiness, Record, format_day
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.history import spark_of
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import WARNED, check_icon
from ondatra_tui.text import safe
from ondatra_tui.ui.actions import ActionDispatcher
from ondatra_tui.ui.actions.context import Selection
from ondatra_tui.ui.formatting import cell, readiness_style, widest, with_key_hints
from ondatra_tui.ui.panes.base import PaneContext
from ondatra_tui.ui.panes.checks import CheckId, identified
from ondatra_tui.ui.panes.trend import TrendPane
from ondatra_tui.ui.screens.base import BaseScreen, action_ids
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import set_border_titles

_ORDER = (Readiness.READY, Readiness.REVIEW, Readiness.NOISY, Readiness.COLLECTING, None)
_ROOMY = 110

QUEUE = [
    Binding("enter", "open", "open", key_display="enter", tooltip="show the warning on the main screen"),
    Binding("w", "app.pop_screen", "back", tooltip="back to the main screen"),
]


class Queued(NamedTuple):
    """One row of the Warnings screen."""

    entry: ModelRow
    result: CheckResult
    summary: Record | None

    @property
    def readiness(self) -> Readiness | None:
        return self.summary.readiness if self.summary else None


class Warnings(BaseScreen):
    """Lists all of a project's warnings."""

    BINDINGS: ClassVar[list[BindingType]] = [*QUEUE]

    def __init__(
        self, controller: DashboardController, actions: ActionDispatcher, opened: Callable[[str, CheckResult], None]
    ) -> None:
        """`opened` is called directly, not posted, so that the next key finds this screen gone."""
        super().__init__(controller, actions)
        self._opened = opened
        self.listing = VirtualList[tuple[str, CheckId]](self._moved).add_class("panel")
        self.trend = TrendPane(lists_groups=False)
        self.panel = Vertical(self.trend, classes="panel", id="trend")
        self._queue: dict[tuple[str, CheckId], Queued] = {}
        self._settling = True

    def body(self) -> ComposeResult:
        yield from (self.listing, self.panel)

    @property
    def chosen(self) -> Queued | None:
        return None if self.listing.chosen is None else self._queue[self.listing.chosen]

    @property
    def selection(self) -> Selection:
        chosen = self.chosen
        return Selection(chosen.entry, chosen.result.check, self.trend.point) if chosen else Selection()

    @property
    def main_list(self) -> VirtualList[tuple[str, CheckId]]:
        return self.listing

    def leave(self) -> None:
        self.app.pop_screen()

    def paint_body(self, palette: Palette) -> None:
        summaries = self.controller.history_cache.summaries
        was_idle, self._queue = summaries.idle, self._gather()
        reading = not (was_idle and summaries.idle)  # a load may end during the gathering, or begin with it
        keys = sorted(filter(self._wanted, self._queue), key=lambda key: _ORDER.index(self._queue[key].readiness))
        widths = widest({key for key, _ in keys[:200]}, self.size.width // 5)
        no_warnings = "No warnings yet: `esc`, then `s` suggests some."
        empty = "Nothing matches: `esc` shows all." if self._queue else no_warnings
        self.listing.show(keys, partial(self._row, widths, palette), with_key_hints(empty, palette))
        self.listing.styles.height = 2 + max(2, min(len(self._queue), self.size.height // 2 - 5))
        counts = Counter(item.readiness for item in self._queue.values())
        if self._settling and keys:  # the order changes while the histories are being read
            self.listing.choose(keys[0])
            self._settling = reading or not any(counts)
        tally = "".join(f" · {counts[state]:,} {state}" for state in _ORDER if state and counts[state])
        tally += " · reading…" if counts[None] > 0 and reading else ""
        set_border_titles(self.listing, f"Warnings{tally}", self.filtered(len(keys), len(self._queue)))
        self._paint_trend(palette)

    def offers(self) -> tuple[list[str], list[str]]:
        chosen = self.chosen
        on_check = [*self.check_actions(chosen.result), *action_ids("backtest"), "open"] if chosen else []
        urgent, ready = self.urgent_actions(None), chosen and chosen.readiness is Readiness.READY
        actions = [*urgent, *on_check, "back", "filter", "failing", *action_ids("edit")]
        return actions, [*urgent, *action_ids("promote")] if ready else urgent

    def action_sideways(self, direction: int) -> None:
        self.trend.sideways(direction)

    def action_open(self) -> None:
        if chosen := self.chosen:
            self.leave()
            self._opened(chosen.entry.key, chosen.result)

    def _moved(self) -> None:
        self._settling = False
        self._paint_trend(palette_of(self.app))
        self.paint_keys()

    def _paint_trend(self, palette: Palette) -> None:
        self.trend.visible = (chosen := self.chosen) is not None
        if chosen:
            self.trend.show(PaneContext(chosen.entry, chosen.result, self.controller.history_cache, palette))
            title = f"Trend · {safe(chosen.entry.name, 60)}"
            set_border_titles(self.panel, title, with_key_hints(self.trend.hint, palette))

    def _gather(self) -> dict[tuple[str, CheckId], Queued]:
        queue = {}
        for entry in map(self.controller.state.entry, self.controller.state.keys):
            for name, result in identified(entry.checks).items():
                if not result.check.blocking:
                    summary = self.controller.history_cache.summary(entry.key, result.check)
                    queue[entry.key, name] = Queued(entry, result, summary)
        return queue

    def _wanted(self, key: tuple[str, CheckId]) -> bool:
        entry, result, _ = queued = self._queue[key]
        if self.failing_only and check_icon(result) is not WARNED:
            return False
        return not self.search.value or self.matches(entry.key, entry.name, result.check.text, queued.readiness or "")

    def _row(self, name_width: int, palette: Palette, key: tuple[str, CheckId], width: int) -> Text:
        entry, result, summary = self._queue[key]
        spark = max(6, min(40, (width - 60) // 3))
        recent = self.controller.history_cache.recent(entry.key, result.check)
        readiness = Text(summary.readiness, readiness_style(summary.readiness, palette)) if summary else Text()
        since = summary.firing_since if summary and width >= _ROOMY else None
        streak = f"firing since {format_day(since)} " if since else ""
        fired = f"{summary.fired:,} of {summary.observations:,}" if summary else ""
        return Text.assemble(
            check_icon(result).drawn(palette),
            (f" {cell(entry.name, name_width)} ", palette.muted),
            cell(result.check.text, width - name_width - spark - len(streak) - 27),
            (f" {streak}", palette.warning),
            spark_of(recent, spark, palette) if recent else " " * spark,
            (f" {fired:>10}  ", palette.muted),
            readiness,
        )
