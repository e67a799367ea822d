"""The expected range is a band behind the trend's line."""

from datetime import UTC, datetime, timedelta

import pytest

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.expected.scales import ExpectedRange, Scale
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.presentation.charts.palette import MONO
from ondatra_tui.presentation.charts.series import Series
from ondatra_tui.presentation.charts.trend import Trend
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import Unit

START = datetime(2024, 1, 1, tzinfo=UTC)
POINTS = [
    HistoryPoint(START + timedelta(day), Measurement(level, expected=ExpectedRange(level, 10, Scale.LINEAR)))
    for day, level in enumerate([100] * 20 + [200] * 20)
]


def drawn(limit):
    replay = Replay(parse_rule(f"mean(x) {limit} OVER LAST 1d OF day"), POINTS)
    return Trend(Series(replay), (60, 30), MONO)


def shaded(drawing, column):
    """The lowest and the highest shaded cell of a column, counted from the bottom."""
    rows = drawing.lines[drawing.scale.cells : 0 : -1]
    cells = [cell for cell, line in enumerate(rows) if line.plain[column] == "░"]
    return cells[0], cells[-1]


@pytest.mark.parametrize("width", [2, 5])
def test_the_band_follows_each_windows_range_at_the_rules_width(width):
    drawing = drawn(f"AS EXPECTED({width})")
    for column, level in ((10, 100), (-5, 200)):
        edges = [drawing.scale.position(level + sign * 10 * width) for sign in (-1, 1)]
        assert shaded(drawing, column) == pytest.approx(edges, abs=1)
    assert f"expected {200 - 10 * width} to {200 + 10 * width}" in drawing.lines[0].plain


def test_a_side_that_is_not_judged_is_shaded_to_the_edge():
    drawing = drawn("NOT BELOW EXPECTED(2)")
    assert shaded(drawing, 10)[1] == drawing.scale.cells - 1
    assert shaded(drawing, -5)[0] > drawing.scale.cell(150)


@pytest.mark.parametrize(
    ("metric", "unit"), [("COLUMNS(*) NULL_PERCENT", Unit.PERCENT), ("mean(COLUMNS(*))", Unit.NUMBER)]
)
def test_the_shares_of_several_columns_are_drawn_in_percent_and_their_means_in_deviations(metric, unit):
    series = Series(Replay(parse_rule(f"{metric} AS EXPECTED OVER LAST 1d OF d"), POINTS))
    assert series.unit is unit and series.values[-1] == (200 if unit is Unit.PERCENT else 0)
