"""Converts a check's history into chart data."""

import math

from rich.text import Text

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Rule, Value
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.series import Point, Series, ThresholdLine
from ondatra_tui.presentation.charts.sparklines import sparkline


def _plotted(value: Value | None) -> float | None:
    return None if value is None or isinstance(value, str) or not math.isfinite(value) else float(value)


def series_of(replay: Replay) -> Series:
    points = [
        Point(
            point.at,
            _plotted(value),
            rolled_back=point.rolled_back,
            edit=not point.is_observation,
            incident=point.incident,
            reconstructed=point.reconstructed,
        )
        for point, value in zip(replay.points, replay.values, strict=True)
    ]
    return Series(points, unit_of(replay.rule))


def thresholds_of(rule: Rule) -> list[ThresholdLine]:
    limits = (bound.limit for bound in rule.thresholds if PATTERNS[rule.metric.pattern].fixed_minimum is None)
    return [ThresholdLine(float(limit)) for limit in limits if not isinstance(limit, str)]


def spark_of(replay: Replay, width: int, palette: Palette) -> Text:
    recent = Replay(replay.rule, replay.points[-width:])
    limits = [limit.value for limit in thresholds_of(replay.rule)]
    return sparkline([_plotted(value) for value in recent.values], width, palette, recent.breaches, limits)
