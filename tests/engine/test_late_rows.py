"""Late rows, and what an acceptance covers from run to run."""

import pytest

from tests.engine.shop import KINDS, NAME, Shop, at, batch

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


@pytest.mark.parametrize("kind", ["table", "append"])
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
