"""The rules for windows, without a database: edges, whether one is open, and which ones a run judges."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from ondatra_tui.checks.clock import MICROS
from ondatra_tui.checks.syntax.grammar import parse_duration
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.checks.windows.rules import Extent, Reason, TimeChange, closes_at, windows_to_check

OSLO, DELHI = ZoneInfo("Europe/Oslo"), ZoneInfo("Asia/Kolkata")
DAYS, WEEKS = Calendar.of(parse_duration("1d")), Calendar.of(parse_duration("7d"))
HOUR = 3600 * MICROS


def window_of(newest, length, zone=UTC, zoned=True):
    calendar = Calendar.of(parse_duration(length), zone, zoned=zoned)
    span = calendar.span(calendar.unit_of(calendar.time(datetime.fromisoformat(newest))))
    return tuple(moment.isoformat(timespec="minutes").removeprefix("2026-") for moment in span)


@pytest.mark.parametrize(
    ("length", "start", "end", "date"),
    [
        ("1d", "03-04T00:00", "03-05T00:00", "03-04T00:00"),
        ("1w", "02-26T00:00", "03-05T00:00", "03-04T00:00"),
        ("6h", "03-04T09:00", "03-04T15:00", "03-04T14:00"),
        ("15m", "03-04T14:15", "03-04T14:30", "03-04T14:15"),
        ("1mo", "03-01T00:00", "04-01T00:00", "03-01T00:00"),
        ("3mo", "01-01T00:00", "04-01T00:00", "03-01T00:00"),
    ],
)
def test_a_window_ends_on_the_calendar_after_the_newest_value(length, start, end, date):
    assert window_of("2026-03-04T14:20Z", length) == tuple(f"{edge}+00:00" for edge in (start, end, date))


def test_a_value_at_midnight_starts_a_day():
    assert window_of("2026-03-04T00:00Z", "1d")[0] == "03-04T00:00+00:00"


def test_a_day_before_1970_has_its_own_edges():
    assert window_of("1969-12-31T23:00Z", "1d")[:2] == ("1969-12-31T00:00+00:00", "1970-01-01T00:00+00:00")


def test_a_day_is_23_hours_long_when_the_clocks_go_forward():
    assert window_of("2026-03-29T12:00Z", "1d", OSLO)[:2] == ("03-29T00:00+01:00", "03-30T00:00+02:00")


def test_the_hour_that_repeats_in_autumn_is_two_windows():
    first, second = (window_of(f"2026-10-25T0{hour}:30Z", "1h", OSLO) for hour in (0, 1))
    assert (first[0], second[0]) == ("10-25T02:00+02:00", "10-25T02:00+01:00")


def test_hours_start_on_the_local_hour():
    assert window_of("2026-03-04T14:20Z", "1h", DELHI)[:2] == ("03-04T19:00+05:30", "03-04T20:00+05:30")


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
def test_only_the_changed_hour_of_wall_clock_times_is_irregular(day):
    hours = Calendar.of(3600, OSLO)
    midnight = hours.unit_of(hours.time(datetime.fromisoformat(day).replace(tzinfo=OSLO)))
    assert [hour for hour in range(24) if hours.has_clock_change(midnight + hour)] == [2]


def closing_hour(*days):
    """Each day is the hours of its first and last row. Gives the hour at which the last day closes."""
    extents = {n: Extent(9, *(DAYS.start(n) + int(hour * HOUR) for hour in day)) for n, day in enumerate(days) if day}
    closes = closes_at(DAYS, len(days) - 1, extents)
    return closes and (closes - DAYS.start(len(days) - 1)) / HOUR


@pytest.mark.parametrize(
    ("days", "hour"),
    [
        pytest.param([(2, 2.5)] * 7, None, id="a nightly batch is complete as it arrives"),
        pytest.param([(0, 23.9)] * 7 + [(0, 0.1)], 24, id="a steady feed is open until midnight"),
        pytest.param([(8, 18)] * 7 + [(8, 9)], 19, id="a shop is open until an hour after it shuts"),
        pytest.param([(8, 18)] * 7 + [(8, 21)], 22, id="a late evening moves the close"),
        pytest.param([(2, 2)] * 4 + [(2, 14)] + [(2, 2)] * 2, None, id="one odd day changes nothing"),
        pytest.param([(0, 23.9)] + [(8, 18)] * 7, 19, id="only seven days count"),
        pytest.param([(8, 18), None, None, (8, 8)], 19, id="days without rows are passed over"),
    ],
)
def test_a_window_is_open_while_its_rows_are_due(days, hour):
    assert closing_hour(*days) == hour


def test_a_first_build_judges_only_the_newest_window():
    assert windows_to_check(DAYS, TimeChange(10)) == {10: Reason.NEW}


def test_every_window_past_the_last_commit_is_judged_even_if_empty():
    assert list(windows_to_check(DAYS, TimeChange(10, committed=7, judged={10}))) == [8, 9, 10]


def test_an_older_window_is_judged_if_new_data_changed_it():
    assert windows_to_check(DAYS, TimeChange(10, 10, {3})) == {3: Reason.CHANGED, 10: Reason.NEW}


def test_an_edit_judges_no_older_window():
    assert windows_to_check(DAYS, TimeChange(10, 10, recorded={3}))[3] is Reason.RECORDED


def test_an_edit_judges_the_windows_that_were_rejected():
    reasons = windows_to_check(DAYS, TimeChange(10, 10, {7}, {3, 7}))
    assert reasons == {3: Reason.RECORDED, 7: Reason.CHANGED, 10: Reason.NEW}


def test_long_windows_step_back_from_the_newest():
    assert windows_to_check(WEEKS, TimeChange(100, 99, {80, 100})) == {86: Reason.CHANGED, 100: Reason.NEW}


def test_a_window_that_is_due_is_judged_where_it_lies():
    assert windows_to_check(WEEKS, TimeChange(100, 99), due=[99]) == {99: Reason.DUE, 100: Reason.NEW}


def test_a_window_that_vanished_from_the_new_end_is_judged():
    assert windows_to_check(DAYS, TimeChange(9, 10, {10})) == {9: Reason.NEW, 10: Reason.CHANGED}


def test_of_overlapping_windows_one_whose_committed_value_is_known_is_judged():
    assert windows_to_check(WEEKS, TimeChange(100, 99, {80}), in_ledger={85}) == {85: Reason.CHANGED, 100: Reason.NEW}


def test_windows_past_the_newest_row_are_overdue_once_their_deadline_has_passed():
    assert windows_to_check(DAYS, TimeChange(9, 9, completed=10)) == {9: Reason.NEW, 10: Reason.OVERDUE}


def test_windows_cut_off_at_the_old_end_are_not_judged():
    change = TimeChange(10, 9, {5, 6, 7, 10}, cut_before=DAYS.start(6) + 12 * HOUR)
    assert list(windows_to_check(DAYS, change, due=[5])) == [7, 10]


def test_a_new_window_that_is_already_cut_is_partial():
    change = TimeChange(10, 5, cut_before=DAYS.start(9) + HOUR)
    assert windows_to_check(DAYS, change) == {9: Reason.PARTIAL, 10: Reason.NEW}


def test_after_a_long_gap_every_window_with_rows_is_still_judged():
    reasons = windows_to_check(DAYS, TimeChange(9000, 0, {1, 9000}))
    assert (len(reasons), reasons[1]) == (5001, Reason.NEW)
