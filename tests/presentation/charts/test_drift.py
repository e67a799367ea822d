from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ondatra_tui.presentation.charts.drift import bands_chart, quantiles_comparison, shares_chart, shares_comparison
from ondatra_tui.presentation.charts.palette import ANSI, MONO

START = datetime(2026, 1, 1, tzinfo=UTC)
BEFORE, AFTER = {"paid": 0.5, "shipped": 0.46, "refunded": 0.04}, {"paid": 0.33, "shipped": 0.63, "refunded": 0.04}
USUAL = [10, 30, 50, 70, 90]


def daily(snapshots):
    return [(START + timedelta(days=day), snapshot) for day, snapshot in enumerate(snapshots)]


def plain(lines):
    return "\n".join(line.plain for line in lines)


def fill_of(name, legend):
    return legend[legend.index(name) - 2]


def test_the_legend_shows_first_and_last_shares_and_the_rest():
    text = plain(shares_chart(daily([{"paid": 0.5, None: 0.3}, {"paid": 0.33, None: 0.3}]), 80, 12, ANSI))
    assert "█ paid 50→33%" in text and "█ NULL 30→30%" in text and "█ other 20→37%" in text


def test_the_shortest_chart_still_names_three_categories():
    assert "refunded 4→4%" in plain(shares_chart(daily([BEFORE, AFTER]), 40, 5, ANSI))


@pytest.mark.parametrize("size", [(44, 7), (80, 12), (160, 35)])
def test_a_steady_small_category_is_in_every_column(size):
    lines = [line.plain for line in shares_chart(daily([BEFORE] * 30 + [AFTER] * 30), *size, MONO)]
    fill = fill_of("refunded", "".join(lines))
    plot = [line[6:] for line in lines if line[5] in "│┤"]
    assert all(fill in column for column in zip(*plot, strict=True))


def test_one_odd_day_survives_among_thousands():
    lines = [
        line.plain for line in shares_chart(daily([BEFORE] * 999 + [{"void": 1.0}] + [BEFORE] * 999), 80, 12, MONO)
    ]
    assert lines[0][6:].count(fill_of("void", "".join(lines))) == 1


def test_categories_differ_within_a_chart_and_keep_their_ink_in_the_next():
    names = [*"abcdefg", None]
    slots = dict(zip(names, MONO.inks(names), strict=True))
    assert len(set(slots.values())) == 8
    assert MONO.inks(["new", "g", None, "c"])[1:] == [slots["g"], slots[None], slots["c"]]


def test_a_small_category_that_moved_outranks_larger_steady_ones():
    steady = {f"c{index}": 0.07 for index in range(12)}
    assert "refunded" in plain(shares_comparison(steady, {**steady, "refunded": 0.05}, 60, 6, MONO))


def test_a_comparison_gives_both_shares_and_the_change():
    row = next(line.plain.split() for line in shares_comparison(BEFORE, AFTER, 60, 7, MONO) if "paid" in line.plain)
    assert (row[1], row[3], row[5]) == ("50%", "33%", "-17")
    assert len(row[2]) > len(row[4])


def test_bands_pin_a_wild_profile_and_keep_their_scale():
    wild = [value * 1e6 for value in USUAL]
    text = plain(bands_chart(daily([USUAL] * 30 + [wild] + [USUAL] * 30), 80, 14, MONO))
    assert "▲" in text and "90,000,000" in text and "median 50→50" in text
    assert text.count("░") > 100 and text.count("▒") > 100


def test_boxes_share_an_axis():
    before, after, *_ = quantiles_comparison(USUAL, [30, 50, 70, 90, 110], 80, 7, MONO)
    assert before.plain.index("█") == after.plain.index("▒")


NAMES = (
    st.none() | st.text(max_size=6) | st.sampled_from(["[/red]", "\x1b[31m", "漢字" * 30, "👩‍👩‍👧" * 9, "x" * 10_000])
)
SHARES = st.dictionaries(NAMES, st.floats(0, 1), max_size=12).map(
    lambda raw: {name: share / max(sum(raw.values()), 1) for name, share in raw.items()}
)
QUANTILES = st.lists(st.floats(-1e300, 1e300), min_size=5, max_size=5).map(sorted)
SIZES = st.tuples(st.integers(24, 160), st.integers(5, 35), st.sampled_from([MONO, ANSI]))


def assert_fits(lines, _width, height, _):
    assert len(lines) <= height
    assert not any(control in line.plain for line in lines for control in "\x1b\n")


@settings(deadline=None, max_examples=50)
@given(st.lists(SHARES, min_size=1, max_size=4), SHARES, SHARES, SIZES)
def test_any_categories_fit_their_height(history, before, after, size):
    assert_fits(shares_chart(daily(history), *size), *size)
    assert_fits(shares_comparison(before, after, *size), *size)


@settings(deadline=None, max_examples=50)
@given(st.lists(QUANTILES, min_size=1, max_size=4), QUANTILES, QUANTILES, SIZES)
def test_any_quantiles_fit_their_height(history, before, after, size):
    assert_fits(bands_chart(daily(history), *size), *size)
    assert_fits(quantiles_comparison(before, after, *size), *size)
