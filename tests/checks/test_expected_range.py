"""The range of `AS EXPECTED`, on series alone."""

import math
import random
from decimal import Decimal
from itertools import accumulate

import numpy as np
import pytest

from ondatra_tui.checks.expected.ranges import SeriesKind, expected_ranges
from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH, ExpectedRange, Scale
from ondatra_tui.checks.expected.timeline import Season, Timeline
from ondatra_tui.checks.measurement import from_plain

SIZES = [SeriesKind.COUNT, SeriesKind.MEAN]


def ranges_of(values, kind, positions, seasons=(), rows=None):
    timeline = Timeline(range(len(values)), [True] * len(values), seasons)
    ranges = expected_ranges(np.array([values], float), kind, timeline, positions, rows and np.array([rows], float))
    return [only for (only,) in ranges]


def daily(values, kind=SeriesKind.COUNT, positions=None, rows=None):
    """The ranges of a daily series that starts on a Monday."""
    days = range(len(values))
    week = Season(7, [day % 7 for day in days])
    return ranges_of(values, kind, positions or days, seasons=[week], rows=rows)


def hourly(values, hours):
    seasons = [Season(168, [hour % 168 for hour in hours]), Season(24, [hour % 24 for hour in hours])]
    return ranges_of(values, SeriesKind.COUNT, range(len(values)), seasons=seasons)


def next_limits(past, kind=SeriesKind.COUNT, rows=None):
    (record,) = daily([*past, None], kind, [len(past)], rows)
    return record.limits()


def outside(values, records):
    pairs = enumerate(zip(values, records, strict=True))
    return [n for n, (value, record) in pairs if record and abs(record.score(value)) > DEFAULT_WIDTH]


def alarms(values, kind=SeriesKind.COUNT):
    return outside(values, daily(values, kind))


def weeks(days, weekend=400, growth=1.0):
    rng = random.Random(0)
    return [round((1000 if n % 7 < 5 else weekend) * growth**n * rng.uniform(0.97, 1.03)) for n in range(days)]


def poisson(rng, mean):
    count, elapsed = 0, rng.expovariate(1)
    while elapsed < mean:
        count, elapsed = count + 1, elapsed + rng.expovariate(1)
    return count


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize("day", [58, 61], ids=["Wednesday", "Saturday"])
def test_the_range_follows_the_week_and_growth(kind, day):
    *past, today = weeks(day + 1, growth=1.01)
    past[20], past[44] = 9000, 10
    low, high = next_limits(past, kind)
    assert 0.75 * today < low < today < high < 1.33 * today


def test_there_is_no_range_under_14_earlier_values():
    assert [record is not None for record in daily([5] * 16)] == [False] * 14 + [True] * 2
    assert daily([None] * 20 + [5.0] * 14, SeriesKind.NUMBER)[-1] is None


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize("days", [[69], [63], [67, 68, 69], [49, 56], [45, 52, 58, 66]])
@pytest.mark.parametrize("factor", [0, 0.5, 50])
def test_outliers_neither_move_nor_widen_the_range(kind, days, factor):
    clean = weeks(70)
    spoiled = [value * factor if day in days else value for day, value in enumerate(clean)]
    assert next_limits(spoiled, kind) == pytest.approx(next_limits(clean, kind), rel=0.05)


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize("start", range(56, 63))
@pytest.mark.parametrize("weekend", [0, 400])
@pytest.mark.parametrize("factor", [0, 0.3, 3])
def test_a_new_level_is_expected_within_a_week(kind, start, weekend, factor):
    fired = alarms([value * (factor if day >= start else 1) for day, value in enumerate(weeks(140, weekend))], kind)
    assert start <= fired[0] <= fired[-1] < start + 7


@pytest.mark.parametrize("mean", [0.1, 0.5, 2, 5, 12, 40])
def test_small_counts_get_room_for_chance(mean):
    rng = random.Random(mean)
    assert len(alarms([poisson(rng, mean) for _ in range(1000)])) <= 3


def test_a_small_steady_count_may_move_by_a_few_but_not_vanish():
    low, high = next_limits([3] * 40)
    assert low == 0 and 8 < high < 20
    assert 0 < next_limits([25] * 40)[0] < 18


@pytest.mark.parametrize("kind", list(SeriesKind))
@pytest.mark.parametrize("value", [0, 1, 33.3, 100])
def test_a_constant_stays_expected(kind, value):
    for record in daily([value] * 100, kind)[14:]:
        low, high = record.limits(1)
        assert low <= record.expected == value <= high


@pytest.mark.parametrize("kind", SIZES)
def test_a_saturday_is_expected_to_be_empty_if_saturdays_are(kind):
    values = weeks(120, weekend=0, growth=1.01)
    assert alarms(values, kind) == []
    values[96], values[100] = 500, 0
    assert alarms(values, kind) == [96, 100]


def test_a_feed_that_comes_only_on_mondays_is_missed_on_a_monday():
    values = [0 if day % 7 else 1000 + day for day in range(120)]
    values[98] = 0
    assert alarms(values) == [98]


def test_a_new_group_of_more_than_a_few_rows_is_unexpected_for_under_a_week():
    assert alarms([0] * 40 + [3]) == []
    assert alarms([0] * 40 + [10]) == [40]
    fired = alarms([0] * 42 + weeks(70))
    assert fired[0] == 42 and fired[-1] < 49


def test_a_negative_series_mirrors_a_positive_one():
    low, high = next_limits(weeks(60), SeriesKind.NUMBER)
    assert next_limits([-value for value in weeks(60)], SeriesKind.NUMBER) == pytest.approx((-high, -low), rel=0.02)


def test_a_number_around_zero_gets_a_range_on_both_sides():
    rng = random.Random(0)
    values = [rng.gauss(1, 10) for _ in range(400)]
    low, high = next_limits(values, SeriesKind.NUMBER)
    assert -70 < low < -20 and 20 < high < 70
    assert len(alarms(values, SeriesKind.NUMBER)) <= 3


def test_a_mean_of_few_rows_gets_room_for_chance():
    rng = random.Random(0)
    means = [rng.gauss(50, 1) for _ in range(60)]
    assert next_limits(means, SeriesKind.NUMBER, [400] * 61)[1] < 65
    assert next_limits(means, SeriesKind.NUMBER, [400] * 60 + [4])[1] > 65


def test_a_share_of_few_rows_gets_room_for_chance():
    assert next_limits([0] * 30, SeriesKind.PERCENT, [10_000] * 31)[1] < 1
    assert 20 < next_limits([0] * 30, SeriesKind.PERCENT, [10] * 31)[1] < 50


def test_short_windows_follow_the_hour_and_the_day_across_a_clock_change():
    rng = random.Random(0)
    hours = [hour for hour in range(168 * 6) if hour != 168 * 4 + 2]
    usual = [(300 if hour % 168 < 120 else 100) if 8 <= hour % 24 < 18 else 0 for hour in hours]
    values = [round(count * rng.uniform(0.9, 1.1)) for count in usual]
    values[hours.index(82)] = values[-12] = 0
    fired = outside(values, hourly(values, hours))
    assert hours.index(82) in fired and not set(fired) & set(range(48, 82))
    assert [position for position in fired if position >= 2 * 168] == [len(values) - 12]


def test_a_series_without_a_season_follows_its_level():
    values = [round(1000 * 1.02**month) for month in range(40)]
    values[30] //= 2
    assert outside(values, ranges_of(values, SeriesKind.COUNT, range(40))) == [30]


@pytest.mark.parametrize("kind", list(SeriesKind))
@pytest.mark.parametrize("gaps", [0, 0.3, 0.8])
@pytest.mark.parametrize("seed", range(2))
def test_a_run_on_the_lookback_alone_draws_the_range_of_a_backtest(kind, gaps, seed):
    rng = random.Random(seed)
    lowest = -3 if kind is SeriesKind.NUMBER else 0
    values = [None if rng.random() < gaps else rng.choice([0, *[rng.uniform(lowest, 100)] * 3]) for _ in range(300)]
    rows = [rng.randrange(1, 50) for _ in values]
    backtest = daily(values, kind, rows=rows)
    for position in range(0, 300, 13):
        start = max(position - 197, 0)
        week = Season(7, [day % 7 for day in range(start, position + 1)])
        past = [*values[start:position], None]
        run = ranges_of(past, kind, [position - start], seasons=[week], rows=rows[start : position + 1])
        assert run == [backtest[position]]


@pytest.mark.parametrize("kind, sign", [*((kind, 1) for kind in SeriesKind), (SeriesKind.NUMBER, -1)])
def test_a_limit_scores_its_width(kind, sign):
    record = daily([sign * value / 20 for value in weeks(60)], kind)[-1]
    assert [record.score(limit) for limit in record.limits(2.5)] == pytest.approx([-2.5, 2.5])


def test_extreme_values_and_widths_give_finite_limits():
    rng = random.Random(0)
    odd = [math.nan, math.inf, 1e300, 1e59, 1e-59, 1e-300, 0, Decimal("1.5"), None, 10**30]
    for kind in SeriesKind:
        records = [record for record in daily([rng.choice(odd) for _ in range(300)], kind) if record]
        assert records and all(math.isfinite(limit) for record in records for limit in record.limits(1e6))


def grouped(values, wanted, kind=SeriesKind.SUM, teaches=None):
    days = range(values.shape[1])
    timeline = Timeline(days, teaches or [True] * len(days), [Season(7, [day % 7 for day in days])])
    return list(expected_ranges(values.astype(float), kind, timeline, wanted))


@pytest.mark.parametrize("kind", [SeriesKind.SUM, SeriesKind.NUMBER])
@pytest.mark.parametrize("earlier", [(), (9, 25)])
def test_a_whole_number_may_be_one_where_zero_is_expected(kind, earlier):
    low, high = next_limits([int(day in earlier) for day in range(59)], kind)
    assert low <= 0 and 1 < high < 10


def test_a_sum_that_is_mostly_zero_has_room_for_its_usual_bursts():
    rng = random.Random(0)
    values = [rng.uniform(10, 30) if rng.random() < 0.2 else 0 for _ in range(400)]
    assert len(alarms(values, SeriesKind.SUM)) < 12


def test_a_steady_mean_gets_no_room_for_being_whole():
    assert next_limits([1] * 40, SeriesKind.MEAN)[1] < 1.2


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize("dip", [0, 0.05, 0.5])
def test_frequent_dips_do_not_loosen_the_upper_limit(kind, dip):
    values = [value * (dip if day % 3 == 0 else 1) for day, value in enumerate(weeks(100, weekend=1000))]
    assert 1030 < next_limits(values, kind)[1] < 1500


def total(days):
    return list(accumulate(weeks(days), initial=10**7))


@pytest.mark.parametrize("kind", [SeriesKind.COUNT, SeriesKind.SUM, SeriesKind.NUMBER])
@pytest.mark.parametrize(("days", "step"), [(58, 1000), (61, 400)], ids=["Wednesday", "Saturday"])
def test_a_running_total_is_judged_by_its_step(kind, days, step):
    low, high = (limit - total(days)[-1] for limit in next_limits(total(days), kind))
    assert 0 < low < step < high < 2 * step


@pytest.mark.parametrize("change", [-(10**7), -20_000, 20_000])
@pytest.mark.parametrize("lasts", [False, True])
def test_a_jump_in_a_running_total_fires_once_unless_it_is_gross_and_lasts(change, lasts):
    values = [value + change * (day == 60 or (lasts and day > 60)) for day, value in enumerate(total(70))]
    fired = alarms(values, SeriesKind.SUM)
    assert fired[0] == 60 and (len(fired) == 1 or (lasts and change == -(10**7)))


@pytest.mark.parametrize("groups", [3, 50, 500])
@pytest.mark.parametrize("whole", [True, False])
def test_the_default_width_is_quiet_over_any_number_of_groups_and_still_catches(groups, whole):
    rng = np.random.default_rng(0)
    values = rng.poisson(100, (groups, 200)) if whole else rng.lognormal(5, 0.1, (groups, 200))
    days = range(40, 200, 2)
    judged = [
        list(zip(ranges, values[:, day], strict=True)) for day, ranges in zip(days, grouped(values, days), strict=False)
    ]
    assert sum(any(abs(one.default_score(value)) > DEFAULT_WIDTH for one, value in day) for day in judged) <= 2
    assert all(one.default_score(value / 5) < -DEFAULT_WIDTH for one, value in judged[-1])


def test_a_width_in_brackets_means_the_same_with_groups_as_without():
    values = np.random.default_rng(0).lognormal(5, 0.2, (50, 100))
    ((among, *_),), ((alone,),) = grouped(values, [99]), grouped(values[:1], [99])
    assert among.limits(3.5) == alone.limits(3.5) == alone.limits() != among.limits()


def test_small_groups_that_come_and_go_do_not_widen_a_large_one():
    rng = np.random.default_rng(0)
    values = np.vstack([rng.normal(10_000, 100, (1, 100)), (rng.random((200, 100)) < 0.01) * 9.99])
    assert grouped(values, [99])[0][0].limits()[1] < 12_000


def test_nothing_from_a_window_on_shapes_its_range_and_nothing_before_the_lookback():
    rng = np.random.default_rng(0)
    values, others = rng.poisson(rng.uniform(0, 50, (20, 1)), (2, 20, 300))
    others[:, 53:250] = values[:, 53:250]
    assert grouped(values, [100, 250, 299])[1] == grouped(others, [250])[0]


@pytest.mark.parametrize("days", [7, 30, 250])
def test_windows_that_do_not_teach_leave_the_range_as_it_was(days):
    values = np.array([weeks(70 + days + 1)])
    values[0, 70:] = 30
    teaches = [not 70 <= day < 70 + days for day in range(values.shape[1])]
    ((after,),) = grouped(values, [70 + days], teaches=teaches)
    assert after.expected == pytest.approx(weeks(70 + days + 1)[-1], rel=0.08) and after.limits()[0] > 300


def test_a_range_that_was_stored_with_one_deviation_keeps_its_limits():
    stored = from_plain({"value": 3, "expected": [100.0, 2.0, "linear"]}).expected
    assert stored == ExpectedRange(100, 2, Scale.LINEAR) and stored.limits() == (93, 107)
