"""What waits while a window is open, and what an acceptance covers, without a database."""

from datetime import UTC, datetime, timedelta

import pytest

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Measurement, no_values
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.checks.windows.marks import Mark

NOW = datetime(2026, 3, 1, tzinfo=UTC)
LATER = NOW + timedelta(hours=9)


def check(text, level=Level.AUDIT):
    return Check(level, text, 1, parse_rule(text))


def day(number, value, days=1, **more):
    return Measurement(value, window=Calendar.of(days * 86_400).span(number), **more)


def everything(_failure):
    return True


def after_accepting(text, accepted, *later, now=NOW):
    marks = evaluate(check(text), [accepted], NOW, accept=everything).marks
    return evaluate(check(text), later, now, marks).verdict


VOLUME = "row_count BETWEEN 80 AND 120 OVER LAST 1d OF d"


@pytest.mark.parametrize(
    ("text", "value", "verdict"),
    [
        ("row_count BETWEEN 80 AND 120", 10, "skipped"),
        ("row_count BETWEEN 80 AND 120", 200, "fail"),
        ("row_count = 100", 10, "skipped"),
        ("row_count = 100", 200, "fail"),
        ("sum(x) > 50", 10, "skipped"),
        ("max(x) > 50", 10, "skipped"),
        ("max(x) < 5", 10, "fail"),
        ("min(x) < 5", 10, "skipped"),
        ("min(x) > 50", 10, "fail"),
        ("x DISTINCT_COUNT > 50", 10, "skipped"),
        ("x AT_LEAST_ONE", 0, "skipped"),
        ("x NOT_CONSTANT", 1, "skipped"),
        ("metric(sum(x)) < 5", 10, "skipped"),
        ("mean(x) > 50", 10, "fail"),
        ("x NOT NULL", 1, "fail"),
    ],
)
def test_only_a_limit_that_more_rows_could_meet_waits(text, value, verdict):
    measurement = day(5, value, denominator=10, open_until=LATER)
    assert evaluate(check(f"{text} OVER LAST 1d OF d"), [measurement], NOW).verdict == verdict


@pytest.mark.parametrize(("dropped", "verdict"), [(True, "skipped"), (False, "fail")])
def test_a_drop_in_rows_waits_and_a_rise_does_not(dropped, verdict):
    measurement = day(5, 60.0, open_until=LATER, lacks_rows=dropped)
    assert evaluate(check("row_count_change < 20% OVER LAST 1d OF d"), [measurement], NOW).verdict == verdict


def test_having_no_values_yet_waits():
    measurement = no_values("x has no values")._replace(window=day(5, 0).window, open_until=LATER)
    assert evaluate(check("sum(x) > 0 OVER LAST 1d OF d"), [measurement], NOW).verdict == "skipped"


@pytest.mark.parametrize(("allow", "verdict"), [("5%", "pass"), ("1", "fail")])
def test_a_share_is_pooled_and_a_count_is_not(allow, verdict):
    measurement = day(5, 2, denominator=3, open_until=LATER, pooled=Measurement(2, 103))
    assert evaluate(check(f"x NOT NULL ALLOW {allow} OVER LAST 1d OF d"), [measurement], NOW).verdict == verdict


@pytest.mark.parametrize(("value", "verdict"), [(21, "accepted"), (15, "accepted"), (14, "fail"), (121, "fail")])
def test_a_mark_covers_a_quarter_more_on_its_own_side(value, verdict):
    assert after_accepting(VOLUME, day(5, 20), day(5, value)) == verdict


def test_a_mark_does_not_move_with_the_values_that_it_covers():
    marks = evaluate(check(VOLUME), [day(5, 200)], NOW, accept=everything).marks
    marks = evaluate(check(VOLUME), [day(5, 240)], NOW, marks).marks
    assert evaluate(check(VOLUME), [day(5, 260)], NOW, marks).verdict == "fail"


def test_a_mark_does_not_cover_the_next_day():
    assert after_accepting(VOLUME, day(5, 20), day(6, 20)) == "fail"


@pytest.mark.parametrize(("value", "verdict"), [(18, "accepted"), (10, "fail")])
def test_a_mark_carries_on_to_windows_that_overlap_it(value, verdict):
    assert after_accepting(VOLUME.replace("1d", "7d"), day(5, 20, 7), day(6, value, 7)) == verdict


@pytest.mark.parametrize(("open_until", "verdict"), [(LATER, "accepted"), (None, "fail")])
def test_accepting_an_open_window_holds_until_it_closes(open_until, verdict):
    assert after_accepting(VOLUME, day(5, 130, open_until=LATER), day(5, 400, open_until=open_until)) == verdict


@pytest.mark.parametrize(("hours", "verdict"), [(6, "accepted"), (7, "fail")])
def test_a_feed_accepted_as_late_is_not_accepted_as_dead(hours, verdict):
    newest = Measurement(newest_at=(NOW - timedelta(hours=25)).timestamp())
    assert after_accepting("freshness(d, 24h)", newest, newest, now=NOW + timedelta(hours=hours)) == verdict


def test_only_the_failures_that_were_shown_are_accepted_now():
    marks = evaluate(check(VOLUME), [day(5, 20)], NOW, accept=everything).marks
    result = evaluate(check(VOLUME), [day(5, 20), day(6, 100), day(7, 3)], NOW, marks, accept=everything)
    assert [measurement.value for measurement in result.accepted_now] == [3]


@pytest.mark.parametrize(
    ("level", "value", "verdict"),
    [("audit", 9, "pass"), ("audit", 11, "fail"), ("constraint", 8, "pass"), ("constraint", 9, "fail")],
)
def test_an_old_window_has_its_committed_value_as_its_mark_but_for_a_constraint(level, value, verdict):
    old, newest = day(1, value, denominator=50), day(5, 0, denominator=50)
    committed = [Mark(8, 50, old.window, accepted=False)]
    result = evaluate(check("x NOT NULL OVER LAST 1d OF d", Level(level)), [old, newest], NOW, committed)
    assert result.verdict == verdict


@pytest.mark.parametrize(
    ("text", "verdict"), [("row_count < 100", "accepted"), ("sum(x) < 100", "accepted"), ("max(x) < 100", "fail")]
)
def test_in_an_open_window_only_counts_and_sums_grow_past_their_mark(text, verdict):
    accepted, later = day(5, 130, open_until=LATER), day(5, 400, open_until=LATER)
    assert after_accepting(f"{text} OVER LAST 1d OF d", accepted, later) == verdict
