"""Which earlier windows an expected range learns from."""

from datetime import UTC, date, datetime, timedelta

import pytest

from ondatra_tui.checks.clock import DAY, MONTH, Clock
from ondatra_tui.checks.expected.timeline import lookback, timeline_for
from ondatra_tui.checks.windows.calendar import Calendar

DAYS, CLOCK, TODAY = Calendar.of(DAY), Clock(datetime(2026, 1, 1, tzinfo=UTC)), 20_000


def days_ago(*numbers):
    return {date(1970, 1, 1) + timedelta(TODAY - number) for number in numbers}


def test_holidays_and_real_incidents_stretch_the_lookback():
    clock = CLOCK._replace(holiday=dict.fromkeys(days_ago(*range(1, 301)), "closed").get)
    timeline = timeline_for(DAYS, [TODAY], range(TODAY - 1000, TODAY), clock._replace(incidents=days_ago(400, 401)))
    assert sum(timeline.teaches[:-1]) == lookback(DAYS) == len(timeline.numbers) - 303


@pytest.mark.parametrize("seconds", [7 * DAY, MONTH])
def test_a_real_incident_on_any_day_of_a_long_window_keeps_it_from_teaching(seconds):
    calendar = Calendar.of(seconds)
    newest = calendar.unit_of(calendar.time(CLOCK.now))
    numbers = range(newest - 20 * calendar.units, newest + 1, calendar.units)
    clock = CLOCK._replace(incidents={calendar.span(numbers[5]).start.date() + timedelta(3)})
    assert timeline_for(calendar, [newest], numbers, clock).teaches == [number != numbers[5] for number in numbers]


@pytest.mark.parametrize(
    ("ages", "first"),
    [
        ([20_000, 2, 1, 0], 2),
        ([45_000, 20_000, 0], 0),
        ([60, 59, *range(5)], 4),
        ([60, 30, 0], 60),
        (range(0, 100, 7), 98),
        ([*range(80, 100), *range(5)], 99),
    ],
    ids=["1970", "1900 and 1970", "two months ago", "a monthly feed", "a weekly feed", "an outage"],
)
def test_it_begins_after_stray_dates_but_not_after_an_ordinary_gap(ages, first):
    assert timeline_for(DAYS, [TODAY], [TODAY - age for age in ages], CLOCK).numbers[0] == TODAY - first
