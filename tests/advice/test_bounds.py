import random
from decimal import Decimal
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ondatra_tui.advice.bounds import suggest_bounds

STEADY = [100 + day % 5 for day in range(60)]


def with_incidents(values, incidents):
    return [incidents.get(day, value) for day, value in enumerate(values)]


def share_outside(values, bounds):
    low, high = map(float, bounds)
    return sum(not low < value < high for value in values) / len(values)


def test_bounds_are_written_as_a_person_would_type_them():
    assert [str(bound) for bound in suggest_bounds(STEADY)] == ["85", "120"]
    assert [str(bound) for bound in suggest_bounds([value / 1000 for value in STEADY])] == ["0.085", "0.12"]


@pytest.mark.parametrize(
    "incidents",
    [{10: 900}, {0: 0, 59: 1e12}, {20: 140, 41: 50}, dict.fromkeys(range(55, 60), 900), dict.fromkeys(range(5), 0)],
)
def test_incidents_do_not_widen_it(incidents):
    assert suggest_bounds(with_incidents(STEADY, incidents)) == suggest_bounds(STEADY)


@pytest.mark.parametrize("day", range(10))
def test_ten_values_withstand_one_incident(day):
    low, high = suggest_bounds(with_incidents(STEADY[:10], {day: 900}))
    assert 80 <= low < 100 and 104 < high <= 125


@pytest.mark.parametrize(
    ("value", "options", "bounds"),
    [
        (1000, {}, (950, 1050)),
        (-1000, {}, (-1050, -950)),
        (3, {"whole": True}, (2, 4)),
        (0, {}, (-1, 1)),
        (0, {"floor": 0, "whole": True}, (0, 0)),
        (0, {"floor": 0, "ceiling": 1}, (0, Decimal("0.01"))),
        (1, {"floor": 0, "ceiling": 1}, (Decimal("0.95"), 1)),
    ],
)
def test_a_constant_gets_a_little_room_within_its_range(value, options, bounds):
    assert suggest_bounds([value] * 30, **options) == bounds


def test_rare_offending_rows_are_not_allowed():
    assert suggest_bounds(with_incidents([0] * 60, {7: 500, 30: 2, 31: 40}), floor=0, whole=True) == (0, 0)


def test_habitual_offending_rows_are_allowed_but_a_flood_is_not():
    low, high = suggest_bounds(
        with_incidents([0] * 60, {3: 1, 14: 2, 22: 1, 37: 3, 45: 2, 50: 500}), floor=0, whole=True
    )
    assert low == 0 and 3 < high <= 10


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 1e15, 1e300])
def test_magnitude_does_not_matter(scale):
    low, high = suggest_bounds([value * scale for value in STEADY])
    assert 80 < float(low) / scale < 100 and 104 < float(high) / scale < 126


@pytest.mark.parametrize("days", [14, 20, 30, 60, 365])
def test_a_quiet_day_each_week_passes(days):
    values = [(200 if day % 7 == 6 else 1000) + day % 5 for day in range(days)]
    assert share_outside(values, suggest_bounds(values)) == 0


def test_quiet_weekends_do_not_hide_an_empty_day_or_a_double_load():
    rng = random.Random(0)
    low, high = suggest_bounds([rng.gauss(1, 0.03) * (300 if day % 7 > 4 else 1000) for day in range(60)], floor=0)
    assert 100 <= low < 270 and 1100 < high <= 1300


def test_a_skewed_metric_gets_more_room_on_its_long_side():
    rng = random.Random(0)
    values = [rng.lognormvariate(0, 0.7) for _ in range(100_000)]
    low, high = suggest_bounds(values)
    assert share_outside(values, (low, high)) < 0.01
    assert high - 1 > 1.5 * float(1 - low)


@pytest.mark.parametrize("slope", [10, -10])
def test_a_trend_passes_from_its_first_day_to_next_month(slope):
    rng = random.Random(0)
    values = [1000 + slope * day + rng.gauss(0, 15) for day in range(90)]
    assert share_outside(values, suggest_bounds(values[:60])) == 0


@pytest.mark.parametrize("days", [10, 60, 365])
@pytest.mark.parametrize("added", [lambda _: 900, lambda day: 1.2**day, lambda day: 500 * (day % 7 < 5)])
def test_a_running_total_passes_from_its_first_day_to_tomorrow(days, added):
    totals = list(accumulate(added(day) for day in range(days + 1)))
    assert share_outside(totals, suggest_bounds(totals[:-1])) == 0


def test_a_running_total_that_doubles_today_is_an_incident():
    totals = [50_000 + 100 * day for day in range(60)]
    _, high = suggest_bounds([*totals, 2 * totals[-1]])
    assert totals[-1] < high < 1.25 * totals[-1]


def test_a_running_total_that_stays_up_after_a_backfill_passes():
    totals = [50_000 + 100 * day + 200_000 * (day >= 58) for day in range(60)]
    assert suggest_bounds(totals)[1] > totals[-1]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=10, max_size=40), st.booleans())
def test_any_finite_values_mostly_lie_strictly_inside(values, whole):
    low, high = suggest_bounds(values, whole=whole)
    assert low.is_finite() and high.is_finite()
    assert sum(low < value < high for value in values) >= 0.8 * len(values)
    assert not whole or (low == int(low) and high == int(high))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 100), min_size=10, max_size=40), st.booleans())
def test_bounds_stay_within_the_range_of_the_metric(values, whole):
    low, high = suggest_bounds(values, floor=0, ceiling=100, whole=whole)
    assert 0 <= low <= high <= 100
