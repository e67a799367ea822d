"""Converts a check's history into chart data."""

import math
from functools import partial

from rich.text import Text

from ondatra_tui.advice.replay import Recent, Replay
from ondatra_tui.checks.check import Expectation, Rule, Value
from ondatra_tui.checks.limits import deviations, expected_limits, value_of
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.messages import describe_range
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.series import Band, Edges, Limit, Point, Series
from ondatra_tui.presentation.charts.sparklines import sparkline
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import Unit, format_value


def charts_deviations(rule: Rule) -> bool:
    """Whether the history is charted in usual deviations: its points are of groups or columns of different sizes.

    Percentages fit on one axis as they are.
    """
    return bool(rule.expected and (rule.metric.by or rule.metric.selects_columns)) and unit_of(rule) is not Unit.PERCENT


def series_of(replay: Replay) -> Series:
    points = [
        Point(
            point.at,
            value,
            rolled_back=point.rolled_back,
            edit=not point.is_observation,
            incident=point.incident,
            reconstructed=point.reconstructed,
            measurement=judged.measurement,
        )
        for point, judged, value in zip(replay.points, replay.judged, _plotted_values(replay), strict=True)
    ]
    if charts_deviations(replay.rule):
        return Series(points, Unit.NUMBER, partial(_in_own_unit, replay.rule))
    return Series(points, unit_of(replay.rule))


def thresholds_of(rule: Rule) -> list[Limit]:
    if rule.expected:
        edges = _width_edges if charts_deviations(rule) else _range_edges
        return [Band(partial(edges, rule), partial(describe_range, rule))]
    return list(_fixed_limits(rule))


def spark_of(past: Replay | Recent, width: int, palette: Palette) -> Text:
    points = past.points[-width:]
    replay = Replay(past.rule, [point for point in points if isinstance(point, HistoryPoint)])
    judged = zip(_plotted_values(replay), replay.breaches, strict=True)
    bars = [next(judged) if isinstance(point, HistoryPoint) else (point, False) for point in points]
    values, breaches = [value for value, _ in bars], [breach for _, breach in bars]
    return sparkline(values, width, palette, breaches, _fixed_limits(past.rule))


def _fixed_limits(rule: Rule) -> list[float]:
    if rule.expected or rule.tolerates_a_few or PATTERNS[rule.metric.pattern].fixed_minimum is not None:
        return []
    return [float(bound.limit) for bound in rule.thresholds if not isinstance(bound.limit, str)]


def _plotted(value: Value | None) -> float | None:
    return None if value is None or isinstance(value, str) or not math.isfinite(value) else float(value)


def _plotted_values(replay: Replay) -> list[float | None]:
    if charts_deviations(replay.rule):
        return [_plotted(deviations(replay.rule, point.measurement)) for point in replay.judged]
    return list(map(_plotted, replay.values))


def _in_own_unit(rule: Rule, measurement: Measurement) -> str:
    return format_value(value_of(rule, measurement), unit_of(rule))


def _range_edges(rule: Rule, measurement: Measurement) -> Edges:
    low, high = expected_limits(rule, measurement)
    return -math.inf if low is None else low, math.inf if high is None else high


def _width_edges(rule: Rule, _: Measurement) -> Edges:
    return 0 if rule.expected is Expectation.BOTH else -math.inf, float(rule.thresholds[0].limit)
