import random

from hypothesis import given
from hypothesis import strategies as st

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.presentation.charts.palette import ANSI, MONO
from ondatra_tui.presentation.charts.series import spark_of
from tests.presentation.charts.test_trend import daily


def sparkline(values, width, palette=MONO, below=10**9):
    return spark_of(Replay(parse_rule(f"max(x) < {below}"), daily(values)), width, palette)


def levels(values, **kwargs):
    return ["▁▂▃▄▅▆▇█".index(bar) for bar in sparkline(values, len(values), **kwargs).plain]


def test_noise_stays_nearly_flat():
    noise = random.Random(1)
    bars = levels([noise.gauss(0, 1) for _ in range(20)])
    assert max(bars) - min(bars) <= 2


def test_drift_uses_the_whole_height():
    assert levels([10, 20, 30, 40, 50, 60, 70, 80]) == list(range(8))


def test_a_threshold_sets_the_height_that_counts():
    assert max(levels([1, 2, 3, 4], below=12)) <= 2


def test_the_newest_values_are_on_the_right_with_breaches_readable_without_colour():
    assert sparkline([0, 0, 9], 5, below=5).plain == "  ▁▁!"
    assert sparkline([9, 0, 0], 2, below=5).plain == "▁▁"


def test_in_colour_a_breach_keeps_its_height():
    line = sparkline([0, 0, 0, 0, 9], 5, ANSI, below=5)
    assert (line.plain[-1], line.spans[-1].style) == ("█", ANSI.breach)


@given(st.lists(st.none() | st.floats(), max_size=20), st.integers(0, 12), st.integers())
def test_any_values_fill_the_width(values, width, below):
    assert sparkline(values, width, ANSI, below).cell_len == width
