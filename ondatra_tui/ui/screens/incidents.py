"""The Incidents screen: each incident with its cause, the checks that saw it, and their trends."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from ondatra_tui.advice.replay import Readiness, Replay
from ondatra_tui.history.failures import result_for
from ondatra_tui.history.incidents import Failure, Incident
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.incidents import failure_icon, incident_icon, reach, state_of
from ondatra_tui.text import day_range, safe
from ondatra_tui.ui.actions import Selection
from ondatra_tui.ui.formatting import cell, readiness_line, widest
from ondatra_tui.ui.screens.base import NOTHING_MATCHES, ON_AN_INCIDENT, BaseScreen
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.widgets.charts import PassiveTrendChart
from ondatra_tui.ui.widgets.lines import Paragraphs, VirtualList, set_border_titles


class Incidents(BaseScreen[Incident]):
    """Lists the incidents, the open ones first. The keys for a check act on the one that is selected below."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *ON_AN_INCIDENT,
        Binding("tab", "app.focus_next", "checks", tooltip="from the incidents to the checks that saw it, and back"),
        Binding("enter", "app.open", "open", key_display="enter", tooltip="show the check on the main screen"),
    ]

    def __init__(self, controller: DashboardController, model: str | None) -> None:
        """It starts at the newest open incident that `model` saw, if there is one."""
        super().__init__(controller)
        self.cause, self.failures = Paragraphs(), VirtualList[Failure](self.moved)
        self.details = Vertical(self.cause, self.failures, classes="panel", id="details")
        self.chart, self.footing = PassiveTrendChart(), Paragraphs(classes="footing")
        self.trend = Vertical(self.chart, self.footing, classes="panel", id="trend")
        self.body = [self.listing, self.details, self.trend]
        self._start_at = model or ""
        self._order: list[int | None] = []
        self._charted: tuple[Replay | None, Failure | None] = None, None

    @property
    def selection(self) -> Selection:
        """The failure's model and check as they stand now."""
        if (failure := self.failures.chosen) is None:
            return Selection(incident=self.listing.chosen)
        entry = self.controller.state.entry(failure.model)
        result = result_for(failure, entry.checks)
        return Selection(entry, result.check if result else None, incident=self.listing.chosen)

    def paint_list(self) -> None:
        loaded, matches = self.controller.reads.incidents(), self.matcher()
        still_open, closed = loaded or ([], [])
        # An incident keeps its place when it closes, so that the next key finds it there.
        now, known = {one.id: one for one in (*still_open, *closed)}, set(self._order)
        self._order = [*(id_ for id_ in now if id_ not in known), *(id_ for id_ in self._order if id_ in now)]
        shown = [now[id_] for id_ in self._order if not self.failing_only or now[id_].is_open]
        if self.search.value:
            shown = [one for one in shown if matches(one.model, *_searched_texts(one))]
        name_width = widest({one.name for one in shown[:200]}, self.size.width // 4)
        empty = NOTHING_MATCHES if now else "There have been no incidents." if loaded else ""
        self.listing.show(shown, partial(_incident_row, name_width, self.palette), empty, [one.id for one in shown])
        self.listing.styles.height = 2 + max(1, min(len(now), self.size.height // 7))
        self.listing.begin(bool(loaded), lambda one: one.is_open and one.was_seen_by(self._start_at))
        tally = f" · {len(still_open):,} open · {len(closed):,} closed" if loaded else ""
        set_border_titles(self.listing, f"Incidents{tally}", self.filtered(len(shown), len(now)))

    def paint_details(self) -> None:
        incident, palette = self.listing.chosen, self.palette
        self.details.visible = self.trend.visible = incident is not None
        failures = incident.latest_failures if incident else []
        name_width = widest((failure.name for failure in failures), self.size.width // 4)
        self.failures.show(failures, partial(_failure_row, name_width, palette), keys=range(len(failures)))
        self.failures.styles.height = min(len(failures), self.size.height // 7)
        self.failures.begin(incident and incident.id)
        if incident is None or (failure := self.failures.chosen) is None:
            return
        arrow, cause = ("↳ ", incident_icon(incident).style(palette)), (safe(incident.cause), palette.text + BOLD)
        note = Text(f"“{safe(incident.note)}”", palette.text) if incident.note else None
        self.cause.show(Text.assemble(arrow, cause), note)
        title = f"#{incident.id} · {safe(incident.name, 60)} · {day_range(incident.first, incident.last)}"
        set_border_titles(self.details, title, Text(reach(incident), palette.muted))
        self._paint_trend(failure)

    def _paint_trend(self, failure: Failure) -> None:
        check = self.selection.check
        past = self.controller.reads.replay(failure.model, check) if check else None
        set_border_titles(self.trend, safe(failure.text or failure.name, self.size.width - 8))
        self.footing.show(readiness_line(past.record, self.palette) if past else None, wrap=False)
        self.chart.plot(past, "" if check else safe(failure.message))
        if past and (past, failure) != self._charted:
            self.chart.move_to(next((at for at, point in enumerate(past.points) if point.failure == failure.id), None))
        self._charted = past, failure

    def offers(self) -> tuple[list[str], list[str]]:
        entry, check, _, incident = self.selection
        urgent, verdicts = self.urgent_actions(entry), ["real", "false alarm"]
        if incident is None:
            return [*urgent, "back"], urgent
        past, _ = self._charted
        is_ready = check and not check.blocking and past and past.record.readiness is Readiness.READY
        _, _, root, latest = self.controller.state.entry(incident.model)
        is_loaded = root and root.kind.is_incremental and not (latest and latest.rolled_back)
        if not incident.verdict:
            due = verdicts
        elif is_loaded and not incident.accepted and not incident.is_mended:
            due = ["restate"]
        else:
            due = ["promote" if is_ready else "next day"]
        usual = [*verdicts, "restate", *self.check_actions(check)[::-1], "checks", "note", "open", "next day", "filter"]
        return [*due, "back", *urgent, *usual], due

    def action_sideways(self, direction: int) -> None:
        self.chart.action_step(direction)


def _searched_texts(incident: Incident) -> list[str]:
    return [*incident.models, incident.cause, incident.note or "", state_of(incident), str(incident.first)]


def _incident_row(name_width: int, palette: Palette, incident: Incident, width: int) -> Text:
    icon, state, more = incident_icon(incident), state_of(incident), (incident.last - incident.first).days
    days = f"{incident.first} {f'+{more}d' if more else '':<4}"
    return Text.assemble(
        icon.drawn(palette),
        (f" {days} ", palette.muted),
        f"{cell(incident.name, name_width)} ",
        (cell(incident.cause, width - name_width - len(days) - len(state) - 5), palette.muted),
        (f" {state}", icon.style(palette)),
    )


def _failure_row(name_width: int, palette: Palette, failure: Failure, width: int) -> Text:
    room = width - name_width - 3
    message = cell(failure.message, min(len(failure.message), room // 2) if failure.text else room)
    text = f"{cell(failure.text, room - len(message) - 1)} " if failure.text else ""
    name = (f" {cell(failure.name, name_width)} ", palette.muted)
    return Text.assemble(failure_icon(failure).drawn(palette), name, text, (message, palette.muted))
