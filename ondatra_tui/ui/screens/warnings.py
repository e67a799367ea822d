"""The Warnings screen: every warning with its trend and readiness, those ready for promotion first."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from ondatra_tui.advice.replay import Readiness, Record, format_day
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.series import spark_of
from ondatra_tui.presentation.status import WARNED, check_icon
from ondatra_tui.text import safe
from ondatra_tui.ui.actions import Selection
from ondatra_tui.ui.formatting import cell, readiness_style, widest, with_key_hints
from ondatra_tui.ui.panes.lists import CheckId, check_ids
from ondatra_tui.ui.panes.tabs import PaneContext
from ondatra_tui.ui.panes.trend import TrendPane
from ondatra_tui.ui.screens.base import NOTHING_MATCHES, BaseScreen
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.ui.state.reads import Records
from ondatra_tui.ui.widgets.lines import set_border_titles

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

    @property
    def texts(self) -> tuple[str, ...]:
        """What the filter searches."""
        return self.entry.name, self.result.check.text, self.readiness or ""


class Warnings(BaseScreen[Queued]):
    """Lists all of a project's warnings."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "app.open", "open", key_display="enter", tooltip="show the warning on the main screen"),
    ]

    def __init__(self, controller: DashboardController) -> None:
        super().__init__(controller)
        self.trend = TrendPane(lists_groups=False)
        self.panel = Vertical(self.trend, classes="panel", id="trend")
        self.body = [self.listing, self.panel]
        self._reading = True

    @property
    def selection(self) -> Selection:
        chosen = self.listing.chosen
        return Selection(chosen.entry, chosen.result.check, self.trend.point) if chosen else Selection()

    def paint_list(self) -> None:
        matches, records = self.matcher(), self.controller.reads.records()
        queue = list(self._gather(records.value or {}))
        wanted = (item for item in queue if not self.failing_only or check_icon(item.result) is WARNED)
        shown = [one for one in wanted if matches(one.entry.key, *one.texts)]
        shown.sort(key=lambda item: _ORDER.index(item.readiness))
        stays_on_top = self._reading and self.listing.cursor == 0  # the order changes once the records are read
        self._reading = not records.problem and any(item.result.check.rule and not item.record for item in queue)
        name_width = widest({item.entry.key for item in shown[:200]}, self.size.width // 5)
        empty = NOTHING_MATCHES if queue else "No warnings yet: `esc`, then `s` suggests some."
        keys = [(item.entry.key, item.id) for item in shown]
        self.listing.show(shown, partial(self._row, name_width), empty, keys)
        self.listing.styles.height = 2 + max(2, min(len(queue), self.size.height // 2 - 5))
        if stays_on_top:
            self.listing.go_to(0)
        counts = Counter(item.readiness for item in queue)
        tally = "".join(f" · {counts[state]:,} {state}" for state in _ORDER if state and counts[state])
        tally += " · reading…" if self._reading else ""
        set_border_titles(self.listing, f"Warnings{tally}", self.filtered(len(shown), len(queue)))

    def paint_details(self) -> None:
        self.trend.visible = (chosen := self.listing.chosen) is not None
        if chosen:
            self.trend.show(PaneContext(chosen.entry, chosen.result, self.controller, self.palette))
            title = f"Trend · {safe(chosen.entry.name, 60)}"
            set_border_titles(self.panel, title, with_key_hints(self.trend.hint, self.palette))

    def offers(self) -> tuple[list[str], list[str]]:
        chosen = self.listing.chosen
        on_check = [*self.check_actions(chosen.result.check), "backtest", "open"] if chosen else []
        urgent, ready = self.urgent_actions(None), chosen and chosen.readiness is Readiness.READY
        return [*urgent, *on_check, "back", "filter", "failing only", "edit"], [*urgent, "promote"] if ready else urgent

    def action_sideways(self, direction: int) -> None:
        self.trend.sideways(direction)

    def _gather(self, records: Records) -> Iterator[Queued]:
        for entry in map(self.controller.state.entry, self.controller.state.keys):
            for id_, result in zip(check_ids(entry.checks), entry.checks, strict=True):
                if not (check := result.check).blocking:
                    record = records.get((entry.key, check.rule)) or records.get((entry.key, check.key))
                    yield Queued(id_, entry, result, record)

    def _row(self, name_width: int, item: Queued, width: int) -> Text:
        _, entry, result, record = item
        spark = max(6, min(40, (width - 60) // 3))
        recent = self.controller.reads.recent(entry.key, result.check)
        readiness = Text(record.readiness, readiness_style(record.readiness, self.palette)) if record else Text()
        since = record.firing_since if record and width >= _ROOMY else None
        streak = f"firing since {format_day(since)} " if since else ""
        fired = f"{record.fired:,} of {record.observations:,}" if record else ""
        return Text.assemble(
            check_icon(result).drawn(self.palette),
            (f" {cell(entry.name, name_width)} ", self.palette.muted),
            cell(result.check.text, width - name_width - spark - len(streak) - 27),
            (f" {streak}", self.palette.warning),
            spark_of(recent, spark, self.palette) if recent else " " * spark,
            (f" {fired:>10}  ", self.palette.muted),
            readiness,
        )
