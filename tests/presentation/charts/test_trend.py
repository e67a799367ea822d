import math
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.presentation.charts.axes import drawable
from ondatra_tui.presentation.charts.palette import ANSI, MONO
from ondatra_tui.presentation.charts.series import Series
from ondatra_tui.presentation.charts.trend import Trend
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import Unit

START, DAY = datetime(2026, 1, 1, tzinfo=UTC), timedelta(days=1)


def point(at, value, edit=False, **flags):
    return HistoryPoint(at, Measurement(value), is_observation=not edit, **flags)


def series_of(points, limits=(), breaches=(), unit=Unit.NUMBER):
    """A series with any limits, breaches and unit, whether or not a rule could give them."""
    series = Series(Replay(parse_rule("max(x) > 0"), points))
    series.limits, series.breaches, series.unit = list(limits), breaches or [False] * len(points), unit
    return series


def daily(values):
    return [point(START + day * DAY, value) for day, value in enumerate(values)]


def wave(count):
    return [100 + 10 * math.sin(day / 3) for day in range(count)]


def drawn(points, *args, size=(100, 16), unit=Unit.NUMBER, cursor=None):
    return [line.plain for line in Trend(series_of(points, *args, unit=unit), size, MONO, cursor).lines]


def plotted(lines):
    """The plot and its axis, without the readout, the dates and the legend."""
    return "\n".join(lines[1:-2])


def ticks(lines):
    return [match[1] for line in lines if (match := re.match(r" *(\S+) [┤┝]", line))]


def test_one_point_is_drawn_with_its_value_and_date():
    lines = drawn(daily([42.5]))
    assert "42.5  2026-01-01" in lines[0]
    assert plotted(lines).count("•") == 1


def test_constant_values_are_one_flat_line():
    assert sum(bool(re.search("[⠁-⣿]", line)) for line in drawn(daily([7] * 50))) == 1


def test_ticks_are_round_and_carry_the_unit():
    assert ticks(drawn(daily([0, 47_000, 86_000]), unit=Unit.SECONDS))[-5:] == ["24h", "18h", "12h", "6h", "0s"]
    assert all(re.fullmatch(r"\d*[05]%", tick) for tick in ticks(drawn(daily([3, 21, 48]), unit=Unit.PERCENT)))


def test_an_outlier_is_pinned_and_leaves_the_rest_readable():
    lines = drawn(daily([*wave(40), 9e9, *wave(40)]), [120])
    assert "▲" in lines[1] and "9,000,000,000" in lines[1]
    assert " 120 " in plotted(lines)
    assert max(map(float, ticks(lines))) < 150


def test_an_outlier_among_mostly_zeros_is_pinned_too():
    assert "▲" in plotted(drawn(daily([0] * 90 + [1, 3, 2, 1e9]), [0]))


def test_a_far_threshold_is_pointed_at():
    lines = drawn(daily(wave(40)), [1e6])
    assert "↑ 1,000,000" in plotted(lines)
    assert max(map(float, ticks(lines))) < 150


def test_each_kind_of_mark_survives_among_ten_thousand_points():
    points = daily(wave(10_000))
    for index, flag in ((2001, "rolled_back"), (4001, "incident"), (6001, "edit")):
        points[index] = point(points[index].at, 100, **{flag: True})
    plot = plotted(drawn(points, [], [index == 8001 for index in range(10_000)]))
    assert [plot.count(glyph) for glyph in "✗◆○●"] == [1, 1, 1, 1]


def test_a_mark_that_loses_its_cell_drops_to_the_axis():
    lines = drawn([*daily(wave(9)), point(START + 9 * DAY, 100, rolled_back=True, incident=True)])
    assert "✗" in "".join(lines[1:-3]) and "◆" in lines[-3]


def test_edits_are_not_joined_into_the_line():
    points = daily([1] * 40)
    points[20] = point(points[20].at, 2, edit=True)
    assert sum(bool(re.search("[⠁-⣿]", line)) for line in drawn(points)) == 1


def test_a_missing_value_is_marked_on_the_axis():
    lines = drawn(daily([1, 2, None, 3, math.nan, 2]), cursor=2)
    assert lines[-3].count("?") == 2
    assert "no value" in lines[0]


def test_a_burst_of_saves_after_a_year_has_a_column_for_each():
    saves = [point(START + 365 * DAY + timedelta(seconds=2 * save), 100, edit=True) for save in range(30)]
    assert plotted(drawn([*daily(wave(365)), *saves])).count("○") == 30


def test_many_saves_do_not_turn_the_days_before_them_into_pauses():
    saves = [point(START + 4 * DAY + timedelta(seconds=save), 100, edit=True) for save in range(60)]
    assert "≈" not in plotted(drawn([*daily(wave(4)), *saves]))


def test_a_pause_of_years_is_cut_out():
    series = series_of([*daily(wave(60)), point(START.replace(year=2040), 100)])
    drawing = Trend(series, (100, 16), MONO)
    assert drawing.timeline.column(59) > 80
    assert "≈" in drawing.lines[-3].plain


def test_both_sides_of_a_pause_are_dated_at_every_width():
    points = [*daily(wave(50)), point(START.replace(year=2040), 100)]
    assert all(re.search("2026.*2040", drawn(points, size=(width, 10))[-2]) for width in range(44, 161))


def test_the_axis_holds_still_while_a_threshold_moves_within_it():
    points = daily(wave(60))
    scale = Trend(series_of(points, [130]), (100, 16), MONO).scale
    for limit in range(130, 95, -1):
        assert Trend(series_of(points, [limit]), (100, 16), MONO, keep=scale).scale == scale
    assert Trend(series_of(points, [200]), (100, 16), MONO, keep=scale).scale != scale


@pytest.mark.parametrize("label", ["[/red]", "\x1b[31m", "漢字" * 40, "👩‍👩‍👧" * 40, "a\u200d", "a\nb", "x" * 10_000])
def test_a_groups_name_is_only_text(label):
    grouped = daily([1])[0]._replace(measurement=Measurement(1, group=(("g", label),)))
    lines = Trend(series_of([grouped], [95, 96]), (44, 7), ANSI).lines
    assert max(line.cell_len for line in lines) == 44
    assert not re.search("[\x1b\n]", "".join(line.plain for line in lines))


@settings(deadline=None)
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 10**9), st.none() | st.floats(), st.booleans(), st.booleans()), min_size=1, max_size=40
    ),
    limits=st.lists(st.floats(), max_size=2),
    unit=st.sampled_from(Unit),
    width=st.integers(24, 160),
    height=st.integers(5, 35),
)
def test_any_history_fills_its_height(rows, limits, unit, width, height):
    rows.sort(key=lambda row: row[0])
    points = [point(START + timedelta(seconds=at), value, edit=edit) for at, value, edit, _ in rows]
    series = series_of(points, filter(None, map(drawable, limits)), [row[3] for row in rows], unit)
    assert height - 1 <= len(Trend(series, (width, height), ANSI, 0).lines) <= height


def test_the_renderers_do_not_import_textual():
    code = "import sys, ondatra_tui.presentation.charts.trend; sys.exit('textual' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
