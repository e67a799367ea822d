"""Words what a suggested threshold catches, from its backtest."""

import math
from collections import defaultdict

from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.sensitivity import Sensitivity, sensitivity
from ondatra_tui.checks.causes import segment_name
from ondatra_tui.checks.measurement import Group
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import Unit, format_value

_NEVER = ", and can never fire"


def claim(replay: Replay, subject: str) -> str | None:
    """Such as "a drop of 22%, or a rise of 31% in a day's rows". None if the rule can never fire.

    Groups and columns each have a range of their own, so it speaks of the tightest, and names it.
    """
    by_series = defaultdict[tuple[Group, str | None], list[HistoryPoint]](list)
    for point in replay.ordinary:
        for measurement in point.measurements:
            by_series[measurement.group, measurement.column].append(point._replace(measurement=measurement, others=()))
    caught = {series: sensitivity(Replay(replay.rule, points)) for series, points in by_series.items()}
    if not (live := [series for series, sides in caught.items() if sides.drop or sides.rise]):
        return None
    group, column = tightest = min(live, key=lambda series: _smallest_change(caught[series]))
    moves, never, side = caught[tightest].text.removeprefix("catches ").partition(_NEVER)
    if unit_of(replay.rule) is Unit.PERCENT and (rise := caught[tightest].rise):  # a percentage of one would puzzle
        moves = f"a rise past {format_value(round(rise.limit, 1), Unit.PERCENT)}"
    names = [*filter(None, [column]), *(segment_name(name, value) for name, value in group)]
    where = f" (for {', '.join(names)}, the tightest)" if names else ""
    return f"{moves} in {subject}{where}{never}{side}"


def _smallest_change(sides: Sensitivity) -> float:
    percents = (sides.smallest_drop, sides.smallest_rise)
    return next((percent for percent in percents if percent is not None), math.inf)
