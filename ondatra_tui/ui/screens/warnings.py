"""The Warnings screen: every warning with its trend and readiness, those ready for promotion first."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from ondatra_tui.advice.replay import Readiness, Record, format_day
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.series import spark_of
from ondatra_tui.presentation.status import WARNED, check_icon
from ondatra_tui.text import safe
from ondatra_tui.ui.actions.context import Selection
from ondatra_tui.ui.formatting import cell, readiness_style, widest, with_key_hints
from ondatra_tui.ui.panes.base import PaneContext
from ondatra_tui.ui.panes.lists import CheckId, check_ids
from ondatra_tui.ui.panes.trend import TrendPane
from ondatra_tui.ui.screens.base import NOTHING_MATCHES, BaseScreen
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.widgets.text import set_border_titles

_ORDER = (Readiness.READY, Readiness.REVIEW, Readiness.NOISY, Readiness.COLLECTING, None)
_ROOMY = 110


class Queued(NamedTuple):
    """One row of the Warnings screen."""

    id: CheckId
    entry: ModelRow
    result: CheckResult
    record: Record | None

    @property
    def readiness(self) -> Readiness | None:
        return self.record.readiness if self.record else None


class Warnings(BaseScreen[Queued]):
    """Lists all of a project's warnings."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "app.open", "open", key_display="enter", tooltip="show the warning on the main screen"),
        Binding("w", "app.pop_screen", "back to the main screen"),
    ]

    def __init__(self, controller: DashboardController) -> None:
        super().__init__(controller)
        self.trend = TrendPane(lists_groups=False)
        self.panel = Vertical(self.trend, classes="panel", id="trend")
        self.body = [self.listing, self.panel]
        self._settling = True

    @property
    def selection(self) -> Selection:
        chosen = self.listing.chosen
        return Selection(chosen.entry, chosen.result.check, self.trend.point) if chosen else Selection()

    def paint_list(self, palette: Palette) -> None:
        records = self.controller.history.records
        was_idle, queue = records.idle, list(self._gather())
        reading = not (was_idle and records.idle)  # a load may end during the gathering, or begin with it
        shown = sorted(self._wanted(queue), key=lambda item: _ORDER.index(item.readiness))
        name_width = widest({item.entry.key for item in shown[:200]}, self.size.width // 5)
        empty = NOTHING_MATCHES if queue else "No warnings yet: `esc`, then `s` suggests some."
        keys = [(item.entry.key, item.id) for item in shown]
        self.listing.show(shown, partial(self._row, name_width, palette), empty, keys)
        self.listing.styles.height = 2 + max(2, min(len(queue), self.size.height // 2 - 5))
        counts = Counter(item.readiness for item in queue)
        if self._settling and shown:  # the order changes while the histories are being read
            self.listing.go_to(0)
            self._settling = reading or not any(counts)
        tally = "".join(f" · {counts[state]:,} {state}" for state in _ORDER if state and counts[state])
        tally += " · reading…" if counts[None] > 0 and reading else ""
        set_border_titles(self.listing, f"Warnings{tally}", self.filtered(len(shown), len(queue)))

    def paint_details(self, palette: Palette) -> None:
        self.trend.visible = (chosen := self.listing.chosen) is not None
        if chosen:
            self.trend.show(PaneContext(chosen.entry, chosen.result, self.controller, palette))
            title = f"Trend · {safe(chosen.entry.name, 60)}"
            set_border_titles(self.panel, title, with_key_hints(self.trend.hint, palette))

    def offers(self) -> tuple[list[str], list[str]]:
        chosen = self.listing.chosen
        on_check = [*self.check_actions(chosen.result.check), "backtest", "open"] if chosen else []
        urgent, ready = self.urgent_actions(None), chosen and chosen.readiness is Readiness.READY
        return [*urgent, *on_check, "back", "filter", "failing only", "edit"], [*urgent, "promote"] if ready else urgent

    def moved(self) -> None:
        self._settling = False
        super().moved()

    def action_sideways(self, direction: int) -> None:
        self.trend.sideways(direction)

    def _gather(self) -> Iterator[Queued]:
        for entry in map(self.controller.state.entry, self.controller.state.keys):
            for id_, result in zip(check_ids(entry.checks), entry.checks, strict=True):
                if not result.check.blocking:
                    yield Queued(id_, entry, result, self.controller.history.record(entry.key, result.check))

    def _wanted(self, queue: Iterable[Queued]) -> Iterator[Queued]:
        matches = self.matcher()
        for item in (item for item in queue if not self.failing_only or check_icon(item.result) is WARNED):
            if matches(item.entry.key, item.entry.name, item.result.check.text, item.readiness or ""):
                yield item

    def _row(self, name_width: int, palette: Palette, item: Queued, width: int) -> Text:
        _, entry, result, record = item
        spark = max(6, min(40, (width - 60) // 3))
        recent = self.controller.history.recent(entry.key, result.check)
        readiness = Text(record.readiness, readiness_style(record.readiness, palette)) if record else Text()
        since = record.firing_since if record and width >= _ROOMY else None
        streak = f"firing since {format_day(since)} " if since else ""
        fired = f"{record.fired:,} of {record.observations:,}" if record else ""
        return Text.assemble(
            check_icon(result).drawn(palette),
            (f" {cell(entry.name, name_width)} ", palette.muted),
            cell(result.check.text, width - name_width - spark - len(streak) - 27),
            (f" {streak}", palette.warning),
            spark_of(recent, spark, palette) if recent else " " * spark,
            (f" {fired:>10}  ", palette.muted),
            readiness,
        )
