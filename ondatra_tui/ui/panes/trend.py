"""The Trend tab: a check's values over time against its limits, with its groups and the cause of its failure."""

from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from ondatra_tui.advice.replay import MIN_TO_PROMOTE, Replay
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.evaluate import CheckResult, evaluate_one
from ondatra_tui.checks.limits import severity, value_of
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.presentation.charts.canvas import category_name, fitted
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.status import PASSED, UNKNOWN, StatusIcon, check_icon, where_to_look
from ondatra_tui.results import HistoryPoint, ModelResult
from ondatra_tui.text import format_value, safe
from ondatra_tui.ui.formatting import cell, readiness_line, widest
from ondatra_tui.ui.panes.tabs import Pane, PaneContext
from ondatra_tui.ui.widgets.charts import TrendChart
from ondatra_tui.ui.widgets.lines import Paragraphs, VirtualList
from ondatra_tui.workspace.actions.backtest import Member, MemberSeries, by_member

_LONGEST_NAME, _LONGEST_VALUE = 28, 10
_MEASURED_ROWS = 50  # the rows that decide the list's width
_PADDING = 6  # the cursor, the mark and the spaces


class TrendPane(Pane):
    """Shows the selected check's history and readiness, or the past of one of its groups."""

    TITLE = "Trend"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "group(1)", "next group", show=False),
        Binding("k,up", "group(-1)", "previous group", show=False),
    ]

    _past: Replay | None = None
    _topic: tuple[str, str | None] | None = None

    def __init__(self, *, lists_groups: bool = True) -> None:
        self._lists_groups = lists_groups
        self.heading, self.footing = Paragraphs(classes="heading"), Paragraphs(classes="footing")
        self.chart, self.group_list = TrendChart(), GroupList(self._chart_group)
        super().__init__(self.heading, Horizontal(self.group_list, self.chart), self.footing)

    @property
    def point(self) -> HistoryPoint | None:
        """The history's point under the cursor, or else its latest observation."""
        past, point = self._past, self.chart.point
        if past is None or not past.points:
            return None
        if point and self.group_list.display:
            return next((other for other in past.observations if other.at == point.at), None)
        return point or (past.observations or past.points)[-1]

    def show(self, context: PaneContext) -> None:
        entry, result, controller, palette = context
        if self._lists_groups:
            self.group_list.load(context)
        self.flipped &= bool(self.group_list.groups)
        self.group_list.display = bool(self.group_list.groups) and not self.flipped
        self._past = past = controller.reads.replay(entry.key, result.check) if result else None
        self.hint = self._hint()
        if result is None:
            self.heading.show()
            self.footing.show()
            self.chart.plot(None, "No checks to chart: s suggests some")
            return
        if self._topic != (topic := (entry.key, result.check.key)):
            self._topic = topic
            self.chart.move_to(None)
        problem = controller.reads.replays(entry.key).problem
        self.heading.show(*_heading(entry.result, result, palette), wrap=result.verdict is Verdict.ERROR)
        if past and result.check.blocking:  # readiness is about warnings
            self.footing.show(Text(past.record.tally, palette.muted), wrap=False)
        else:
            footing = readiness_line(past.record, palette) if past else Text(safe(problem or " "), palette.warning)
            self.footing.show(footing, wrap=False)
        if self.group_list.display:
            self._chart_group()
        elif past:
            self.chart.plot(past, "No measurements yet: b reconstructs the past")
        elif problem:
            self.chart.plot(None, "No history to chart")
        else:
            self.chart.plot(None, "" if result.check.rule else "This check cannot be read: e edits it")

    def sideways(self, direction: int) -> None:
        self.chart.action_step(direction)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "group" or self.group_list.display

    def action_group(self, by: int) -> None:
        self.group_list.action_move(by)

    def _hint(self) -> str:
        if self.group_list.display:
            return "`3` `↑↓` group · `←→` step · `v` history"
        if (past := self._past) is None:
            return ""
        few = len(past.observations) < MIN_TO_PROMOTE and PATTERNS[past.rule.metric.pattern].reconstructible
        first = "`v` groups · " if self.group_list.groups else "`b` backtest · " if few else ""
        return f"{first}`←→` step · `x` incident"

    def _chart_group(self) -> None:
        groups, member = self.group_list.groups, self.group_list.chosen
        if problem := self.group_list.problem:
            self.chart.plot(None, safe(problem))
        elif groups and member:
            incidents = {point.at for point in self._past.points if point.incident} if self._past else ()
            self.chart.plot(groups.replay(member, incidents), "No past to chart: v shows the history")


def _heading(model_result: ModelResult | None, result: CheckResult, palette: Palette) -> Iterator[Text]:
    mark, rule = check_icon(result), result.check.rule
    why = safe(result.message or "")
    if mark is PASSED:
        due = result.measurements[-1].open_until if result.measurements else None
        verdict = f"passes so far, open until {format_time(due)}" if due else "passes"
        why = f"{verdict} · {why or f'charted: {PATTERNS[rule.metric.pattern].description}'}" if rule else verdict
    yield Text(safe(result.check.text), BOLD)
    yield Text(why, palette.muted if mark is PASSED else mark.style(palette))
    if model_result and (cause := where_to_look(model_result, result)):
        yield Text.assemble(("↳ ", mark.style(palette)), (safe(cause), palette.text))


class RankedGroups:
    """A check's groups, worst first. The last run's values replace the table's, as they may be of rejected rows."""

    def __init__(self, result: CheckResult, committed: MemberSeries, *, rolled_back: bool) -> None:
        assert result.check.rule
        self.rule, self._committed, self._rolled_back = result.check.rule, committed, rolled_back
        self._judged = by_member([*result.measurements, *result.failures])
        self.failing = {member: failures[0] for member, failures in by_member(result.failures).items()}
        latest = {member: series[-1] for member, series in (committed | by_member(result.measurements)).items()}
        self.shown: dict[Member, Measurement] = latest | self.failing
        """Each group's first failure, or else its latest measurement."""
        self._newest = max((one.window for one in self.shown.values() if one.window), default=None)
        self.members = sorted(self.shown, key=self._rank, reverse=True)

    def is_gone(self, member: Member) -> bool:
        """Whether only earlier windows hold the group."""
        return member not in self.failing and self.shown[member].window != self._newest

    def passes(self, member: Member) -> bool:
        return not self.is_gone(member) and evaluate_one(self.rule, self.shown[member]) is Verdict.PASS

    def replay(self, member: Member, incidents: Container[datetime]) -> Replay:
        """One group's past, as if the check were about it alone."""
        committed = {one.window: one for one in self._committed.get(member, ())}
        judged = {one.window: one for one in self._judged.get(member, ())}
        points = []
        for window, one in (committed | judged).items():
            rejected = self._rolled_back and (window not in committed or committed[window].value != one.value)
            if window:
                alone = one._replace(group=(), column=None)
                points.append(HistoryPoint(window.date, alone, rolled_back=rejected, incident=window.date in incidents))
        metric = replace(self.rule.metric, by=(), selects_columns=False)
        return Replay(replace(self.rule, metric=metric), sorted(points, key=lambda point: point.at))

    def _rank(self, member: Member) -> tuple[bool, bool, float]:
        return member in self.failing, not self.is_gone(member), severity(self.rule, self.shown[member])


class GroupList(VirtualList[Member], can_focus=False):
    """Lists the groups, worst first. It stays on the worst until the user picks another."""

    groups: RankedGroups | None = None
    problem: str | None = None
    """Why the groups have no past to chart, if they have none yet."""
    _seen: object = None
    _committed: MemberSeries | None = None

    def load(self, context: PaneContext) -> None:
        entry, result, controller, palette = context
        rule = result and result.check.rule
        if not (result and rule and (rule.metric.by or rule.metric.selects_columns)):
            self.groups = self._seen = None
            return
        measured = controller.reads.groups(entry, result.check)
        before, self._seen = self._seen, (entry.result, result, measured.value, measured.problem, palette)
        if before == self._seen:
            return
        same_check, self._topic = self._topic == (entry.key, rule.metric), (entry.key, rule.metric)
        picked = same_check and self.cursor > 0
        if measured.value is not None or not same_check:  # the last series stay up while new ones are measured
            self._committed = measured.value
        self.problem = (measured.problem or "Measuring…") if self._committed is None else None
        rolled_back = bool(entry.result and entry.result.rolled_back)
        groups = RankedGroups(result, self._committed or {}, rolled_back=rolled_back)
        self.groups = groups if groups.members else None
        first = groups.members[:_MEASURED_ROWS]
        values = widest((_value(groups, member) for member in first), _LONGEST_VALUE)
        self.styles.width = widest(map(_name, first), _LONGEST_NAME) + values + _PADDING
        failed = check_icon(result) if result.verdict in {Verdict.FAIL, Verdict.ACCEPTED} else UNKNOWN
        self.show(groups.members, partial(_row, groups, failed, values, palette))
        if not picked:
            self.go_to(0)


def _name(member: Member) -> str:
    group, column = member
    values = (category_name(None if value is None else str(value), 200) for _, value in group)
    return ", ".join([*([column] if column else []), *values])


def _name_cell(name: str, width: int) -> str:
    """Fit a name by cutting its middle, since groups often differ only at the end."""
    if cell_len(name := safe(name)) > width:
        tail = name[len(name) - width // 3 :]
        name = fitted(name, width - cell_len(tail)) + tail
    return cell(name, width)


def _value(groups: RankedGroups, member: Member) -> str:
    value = value_of(groups.rule, groups.shown[member])
    return "gone" if groups.is_gone(member) else format_value(value, unit_of(groups.rule))


def _row(groups: RankedGroups, failed: StatusIcon, values: int, palette: Palette, member: Member, width: int) -> Text:
    mark = failed if member in groups.failing else PASSED if groups.passes(member) else UNKNOWN
    return Text.assemble(
        mark.drawn(palette),
        f" {_name_cell(_name(member), max(1, width - values - 3))} ",
        (cell(_value(groups, member), values, right=True), palette.muted if mark is PASSED else mark.style(palette)),
    )
