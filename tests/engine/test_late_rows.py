"""Late rows, and what an acceptance covers from run to run."""

import pytest

from tests.engine.shop import KINDS, NAME, Shop, at, batch, hourly

MEAN = "audit: mean(amount) < 20 OVER LAST 1d OF ts"
VOLUME = "audit: row_count >= 15 OVER LAST 1d OF ts"


@pytest.mark.parametrize("kind", KINDS)
def test_a_late_row_has_its_old_window_judged(project, kind):
    shop = Shop(project, *KINDS[kind], MEAN)
    shop.deliver(batch(0) + batch(1) + batch(2))
    shop.run(at(2, 3))
    late = shop.deliver(batch(0, 1, amount=900))
    assert shop.check(at(2, 4))["window"] == "2026-03-02T00:00:00Z"
    late.unlink()
    assert shop.run(at(2, 5))["status"] == "ok"


@pytest.mark.parametrize("kind", KINDS)
def test_a_window_that_was_beyond_the_limit_all_along_cannot_creep(project, kind):
    shop = Shop(project, *KINDS[kind], "audit: max(amount) < 20 OVER LAST 1d OF ts")
    shop.deliver(batch(0, amount=100) + batch(1))
    statuses = [shop.run(at(1, 3))["status"]]
    for amount in (110, 120, 130):
        shop.deliver(batch(0, 1, amount=amount))
        statuses.append(shop.run(at(1, 4))["status"])
    assert statuses == ["ok", "ok", "ok", "failed"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_accepted_holiday_takes_a_late_row_and_covers_no_other_day(project, kind):
    shop = Shop(project, *KINDS[kind], VOLUME)
    shop.deliver(batch(0))
    shop.run(at(0, 3))
    shop.deliver(batch(1, 4))
    assert shop.check(at(1, 3), "--accept", "row_count")["status"] == "accepted"
    shop.deliver(batch(2))
    assert shop.check(at(2, 3))["status"] == "pass"
    shop.deliver(batch(1, 1))
    assert shop.run(at(2, 4))["status"] == "ok"
    shop.deliver(batch(3, 4))
    assert shop.check(at(3, 3))["status"] == "fail"


def test_a_failure_lists_every_window_and_only_those_become_incidents(project):
    shop = Shop(project, VOLUME)
    shop.deliver(batch(0))
    shop.run(at(0, 3))
    shop.deliver(batch(1, 4) + batch(2) + batch(4))
    assert [failure["value"] for failure in shop.check(at(4, 3))["failures"]] == [4, 0]
    shop.run(at(4, 3), "--accept", "row_count")
    assert [point["incident"] for point in project.json("history", NAME)] == [False, True, False, True, False]


def test_a_rejected_first_build_is_remembered(project):
    shop = Shop(project, VOLUME)
    shop.deliver(batch(0, 1) + batch(1, 2))
    assert shop.check(at(1, 3))["value"] == 2
    shop.deliver(batch(2))
    assert [failure["value"] for failure in shop.check(at(2, 3))["failures"]] == [2]
    assert shop.run(at(2, 3), "--accept", "row_count")["rows"] == 23


def test_a_feed_that_is_accepted_as_late_is_not_accepted_as_dead(project):
    shop = Shop(project, "audit: freshness(ts, 24h)")
    shop.deliver(batch(0))
    assert shop.check(at(1, 3), "--accept", "freshness")["status"] == shop.check(at(1, 6))["status"] == "accepted"
    assert shop.check(at(2))["status"] == "fail"


def test_an_edit_to_old_windows_gets_a_note_and_stops_nothing(project):
    shop = Shop(project, MEAN)
    shop.deliver(batch(0) + batch(1))
    shop.run(at(1, 3))
    project.model(NAME, "SELECT * REPLACE (if(day(ts) = 2, 99, amount) AS amount) FROM 'in/*.csv'", MEAN)
    line = shop.run(at(1, 3))
    assert line["status"] == "ok" and "2026-03-02" in line["notes"][0]


@pytest.mark.parametrize("kind", KINDS)
def test_of_the_rows_in_no_window_only_new_ones_are_judged(project, kind):
    shop = Shop(project, *KINDS[kind], "audit: amount < 20 OVER LAST 1d OF ts")
    shop.deliver([*batch(0), ("", "mall", 99)])
    assert shop.check(at(0, 3), "--accept", "amount")["status"] == "accepted"
    shop.deliver([*batch(1), ("", "mall", 1)])
    assert shop.check(at(1, 3))["status"] == "pass"
    shop.deliver([(at(400), "mall", 99)])
    assert shop.check(at(1, 4))["failures"][0]["value"] == 1


def test_a_mark_on_overlapping_windows_ends_with_the_first_that_passes(project):
    shop = Shop(project, "audit: row_count >= 50 OVER LAST 3d OF ts")
    statuses = []
    for day, rows in enumerate([60, 20, 20, 2, 20, 20, 20, 2]):
        shop.deliver(batch(day, rows))
        statuses.append(shop.check(at(day + 1), *(["--accept", "row_count"] if day == 3 else []))["status"])
    assert statuses[3:] == ["accepted", "accepted", "accepted", "pass", "fail"]


def test_a_day_that_retention_cuts_off_is_no_baseline_for_a_change(project):
    shop = Shop(project)
    kept = "FROM 'in/*.csv' QUALIFY ts > max(ts) OVER () - INTERVAL 36 HOUR"
    project.model(NAME, kept, "audit: row_count_change < 20% OVER LAST 1d OF ts")
    for day in range(2):
        shop.deliver(hourly(day))
        check = shop.check(at(day + 1, 1))
    assert check["status"] == "skipped" and "have left the table" in check["message"]
