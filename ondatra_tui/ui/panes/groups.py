"""The list of a check's groups or selected columns, beside the Trend's chart."""

from collections.abc import Callable
from functools import partial

from rich.cells import cell_len
from rich.text import Text

from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.presentation.charts.labels import category_name, fitted
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import PASSED, UNKNOWN, StatusIcon, check_icon
from ondatra_tui.text import format_value, safe
from ondatra_tui.ui.formatting import cell, widest
from ondatra_tui.ui.panes.base import PaneContext
from ondatra_tui.ui.state.tables import RankedGroups
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.workspace.actions.backtest import Member, MemberSeries

_LONGEST_NAME, _LONGEST_VALUE = 28, 10
_MEASURED_ROWS = 50  # the rows that decide the list's width
_PADDING = 6  # the cursor, the mark and the spaces


class GroupList(VirtualList[Member], can_focus=False):
    """Lists the groups, worst first. It stays on the worst until the user picks another."""

    groups: RankedGroups | None = None
    problem: str | None = None
    """Why the groups have no past to chart, if they have none yet."""

    def __init__(self, moved: Callable[[], None]) -> None:
        super().__init__(moved)
        self._topic: object = None
        self._seen: tuple[object, ...] = ()
        self._committed: MemberSeries = {}

    def load(self, context: PaneContext) -> None:
        entry, result, history_cache, palette = context
        rule = result and result.check.rule
        if not (result and rule and (rule.metric.by or rule.metric.selects_columns)):
            self.groups, self._seen = None, ()
            return
        measured = history_cache.tables.groups(entry, result.check)
        seen = (result, measured, palette)
        if self._seen and all(now is before for now, before in zip(seen, self._seen, strict=True)):
            return
        same_check = self._topic == (entry.key, rule.metric)
        picked = same_check and self.groups and self.chosen not in self.groups.members[:1]
        self._topic, self._seen = (entry.key, rule.metric), seen
        # The last series stay up while new ones are measured.
        self._committed = measured if isinstance(measured, dict) else self._committed if same_check else {}
        self.problem = None if isinstance(measured, dict) or self._committed else str(measured or "Measuring…")
        groups = RankedGroups(result, self._committed, rolled_back=bool(entry.result and entry.result.rolled_back))
        self.groups = groups if groups.members else None
        first = groups.members[:_MEASURED_ROWS]
        values = widest((_value(groups, member) for member in first), _LONGEST_VALUE)
        self.styles.width = widest(map(_name, first), _LONGEST_NAME) + values + _PADDING
        failed = check_icon(result) if result.verdict in {Verdict.FAIL, Verdict.ACCEPTED} else UNKNOWN
        self.show(groups.members, partial(_row, groups, failed, values, palette))
        if not picked:
            self._go(0)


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
