"""The Incidents screen: each incident with its cause, the checks that saw it, and their trends."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from ondatra_tui.advice.record import Readiness
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.history.failures import result_for
from ondatra_tui.history.incidents import Failure, Incident
from ondatra_tui.presentation.charts.history import thresholds_of
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.incidents import failure_icon, incident_icon, reach, state_of
from ondatra_tui.text import day_range, safe
from ondatra_tui.ui.actions import ActionDispatcher
from ondatra_tui.ui.actions.context import Selection
from ondatra_tui.ui.formatting import cell, readiness_line, widest, with_key_hints
from ondatra_tui.ui.screens.base import BaseScreen, action_ids
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.history_cache import CheckHistory
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import Paragraphs, set_border_titles

ON_AN_INCIDENT = [
    Binding("x", "do('real')", "real", tooltip="say that it was real, or take that back"),
    Binding("a", "do('false_alarm')", "false alarm", tooltip="say that it was a false alarm, or take that back"),
    Binding("N", "do('note')", "note", tooltip="write down what happened"),
    Binding("tab", "other_list", "checks", tooltip="from the incidents to the checks that saw it, and back"),
    Binding("enter", "open", "open", key_display="enter", tooltip="show the check on the main screen"),
    Binding("i", "app.pop_screen", "back", tooltip="back to the main screen"),
]


class Incidents(BaseScreen):
    """Lists the incidents, the open ones first. The keys for a check act on the one that is selected below."""

    BINDINGS: ClassVar[list[BindingType]] = [*ON_AN_INCIDENT]

    def __init__(
        self,
        controller: DashboardController,
        actions: ActionDispatcher,
        opened: Callable[[str, CheckResult | None], None],
        model: str | None = None,
    ) -> None:
        """It starts at the newest open incident that `model` saw, if there is one."""
        super().__init__(controller, actions)
        self._opened, self._start_at = opened, model
        self.listing = VirtualList[int | None](self._moved).add_class("panel")
        self.cause, self.failures = Paragraphs(), VirtualList[int](self._moved)
        self.details = Vertical(self.cause, self.failures, classes="panel", id="details")
        self.chart, self.footing = TrendChart(), Paragraphs(classes="footing")
        self.chart.can_focus = False
        self.trend = Vertical(self.chart, self.footing, classes="panel", id="trend")
        self._incidents: dict[int | None, Incident] = {}
        self._failures: list[Failure] = []
        self._shown: int | None = None
        self._drawn_for: object = None

    def body(self) -> ComposeResult:
        yield from (self.listing, self.details, self.trend)

    @property
    def incident(self) -> Incident | None:
        return self._incidents.get(self.listing.chosen)

    @property
    def failure(self) -> Failure | None:
        return None if self.failures.chosen is None else self._failures[self.failures.chosen]

    @property
    def result(self) -> CheckResult | None:
        """The selected check as it stands now."""
        failure = self.failure
        return result_for(failure, self.controller.state.entry(failure.model).checks) if failure else None

    @property
    def selection(self) -> Selection:
        failure, result = self.failure, self.result
        entry = self.controller.state.entry(failure.model) if failure else None
        return Selection(entry, result.check if result else None, incident=self.incident)

    @property
    def main_list(self) -> VirtualList[int | None]:
        return self.listing

    def leave(self) -> None:
        self.app.pop_screen()

    def paint_body(self, palette: Palette) -> None:
        loaded = self.controller.history_cache.incidents()
        still_open, closed = loaded or ([], [])
        # An incident keeps its place when it closes, so that the next key finds it there.
        now = {one.id: one for one in (*still_open, *closed)}
        order = [*(id_ for id_ in now if id_ not in self._incidents), *(id_ for id_ in self._incidents if id_ in now)]
        self._incidents = {id_: now[id_] for id_ in order}
        ids = [id_ for id_, one in self._incidents.items() if self._wanted(one)]
        name_width = widest({self._incidents[id_].name for id_ in ids[:200]}, self.size.width // 4)
        empty = "Nothing matches: `esc` shows all." if now else "There have been no incidents." if loaded else ""
        self.listing.show(ids, partial(self._row, name_width, palette), with_key_hints(empty, palette))
        self.listing.styles.height = 2 + max(1, min(len(now), self.size.height // 7))
        if loaded and self._start_at:
            key, self._start_at = self._start_at, None
            self.listing.choose(next((one.id for one in still_open if one.was_seen_by(key)), None))
        title = f"Incidents · {len(still_open):,} open · {len(closed):,} closed" if loaded else "Incidents"
        set_border_titles(self.listing, title, self.filtered(len(ids), len(now)))
        self._paint_incident(palette)

    def offers(self) -> tuple[list[str], list[str]]:
        incident, past, result = self.incident, self._past(), self.result
        urgent = self.urgent_actions(self.selection.entry)
        if incident is None:
            return [*urgent, "back"], urgent
        verdicts, repair = action_ids("real", "false_alarm"), action_ids("restate")
        is_ready = past and result and not result.check.blocking and past.record.readiness is Readiness.READY
        root = self.controller.state.entry(incident.model).model
        if not incident.verdict:
            due = verdicts
        elif root and root.kind.is_incremental and not incident.accepted and not incident.is_mended:
            due = repair
        else:
            due = action_ids("promote") if is_ready else ["next_day"]
        usual = [*verdicts, *repair, *self.check_actions(result)[::-1], "other_list", *action_ids("note"), "open"]
        return list(dict.fromkeys([*due, "back", *urgent, *usual, "next_day", "filter"])), due

    def action_sideways(self, direction: int) -> None:
        self.chart.action_step(direction)

    def action_other_list(self) -> None:
        self.set_focus(self.failures if self.focused is self.listing else self.listing, scroll_visible=False)

    def action_open(self) -> None:
        if failure := self.failure:
            result = self.result
            self.leave()
            self._opened(failure.model, result)

    def _wanted(self, incident: Incident) -> bool:
        if self.failing_only and not incident.is_open:
            return False
        return not self.search.value or self.matches(
            incident.model,
            *incident.models,
            incident.cause,
            incident.note or "",
            state_of(incident),
            str(incident.first),
        )

    def _moved(self) -> None:
        self._paint_incident(palette_of(self.app))
        self.paint_keys()

    def _past(self) -> CheckHistory | None:
        failure, result = self.failure, self.result
        past = self.controller.history_cache.history(failure.model, result.check) if failure and result else None
        return past if isinstance(past, CheckHistory) else None

    def _paint_incident(self, palette: Palette) -> None:
        incident = self.incident
        self.details.visible = self.trend.visible = incident is not None
        self._failures = incident.latest_failures if incident else []
        name_width = widest((failure.name for failure in self._failures), self.size.width // 4)
        self.failures.show(range(len(self._failures)), partial(self._failure_row, name_width, palette))
        self.failures.styles.height = min(len(self._failures), self.size.height // 7)
        if incident is None:
            return
        if self._shown != incident.id:
            self._shown = incident.id
            self.failures.choose(0)
        cause = Text.assemble(
            ("↳ ", incident_icon(incident).style(palette)), (safe(incident.cause), palette.text + BOLD)
        )
        self.cause.show(cause, *([Text(f"“{safe(incident.note)}”", palette.text)] if incident.note else []))
        title = f"#{incident.id} · {safe(incident.name, 60)} · {day_range(incident.first, incident.last)}"
        set_border_titles(self.details, title, Text(safe(reach(incident)), palette.muted))
        self._paint_trend(palette)

    def _paint_trend(self, palette: Palette) -> None:
        failure, past = self.failure, self._past()
        assert failure
        set_border_titles(self.trend, safe(failure.text or failure.name, self.size.width - 8))
        self.footing.show(
            *([readiness_line(past.record.readiness, past.record.summary, palette)] if past else []), wrap=False
        )
        if past is None or not past.replay.points:
            self._drawn_for = None
            self.chart.clear(" " if self.result else safe(failure.message))
        elif self._drawn_for != (past, failure.id):
            self._drawn_for, points = (past, failure.id), past.replay.points
            self.chart.show(past.series, thresholds_of(past.replay.rule), past.replay.breaches)
            self.chart.cursor = next((at for at, point in enumerate(points) if point.failure == failure.id), None)

    def _row(self, name_width: int, palette: Palette, id_: int | None, width: int) -> Text:
        incident = self._incidents[id_]
        icon, state, more = incident_icon(incident), state_of(incident), (incident.last - incident.first).days
        days = f"{incident.first} {f'+{more}d' if more else '':<4}"
        return Text.assemble(
            icon.drawn(palette),
            (f" {days} ", palette.muted),
            f"{cell(incident.name, name_width)} ",
            (cell(incident.cause, width - name_width - len(days) - len(state) - 5), palette.muted),
            (f" {state}", icon.style(palette)),
        )

    def _failure_row(self, name_width: int, palette: Palette, index: int, width: int) -> Text:
        failure = self._failures[index]
        room = width - name_width - 3
        message = cell(failure.message, min(len(failure.message), room // 2) if failure.text else room)
        text = f"{cell(failure.text, room - len(message) - 1)} " if failure.text else ""
        name = (f" {cell(failure.name, name_width)} ", palette.muted)
        return Text.assemble(failure_icon(failure).drawn(palette), name, text, (message, palette.muted))
