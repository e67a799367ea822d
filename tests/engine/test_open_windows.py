"""Windows whose rows are still due."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.engine.feeds import verdicts
from tests.engine.shop import KINDS, NAME, Shop, at, batch, hourly

VOLUME = "audit: row_count BETWEEN 20 AND 30 OVER LAST 1d OF ts"
MEAN = "audit: mean(amount) BETWEEN 8 AND 20 OVER LAST 1d OF ts"


def steady(project, *directives):
    shop = Shop(project, *directives)
    shop.deliver(sale for day in range(3) for sale in hourly(day))
    assert shop.run(at(3))["status"] == "ok"
    return shop


@pytest.mark.parametrize("kind", KINDS)
def test_half_a_day_waits_and_fails_once_the_day_has_closed(project, kind):
    shop = steady(project, *KINDS[kind], VOLUME)
    shop.deliver(hourly(3, range(9)))
    assert shop.check(at(3, 9))["status"] == shop.check(at(3, 23))["status"] == "skipped"
    closed = shop.check(at(4, 0.5))
    assert (closed["status"], closed["value"], closed["window"]) == ("fail", 9, "2026-03-05T00:00:00Z")
    assert "rows are live" in closed["message"]
    shop.deliver(hourly(4, range(3)))
    assert shop.check(at(4, 3))["status"] == "fail"
    shop.deliver(hourly(3, range(9, 24)))
    assert shop.run(at(4, 4))["status"] == "ok"


def test_an_upper_limit_does_not_wait(project):
    shop = steady(project, VOLUME)
    shop.deliver(hourly(3, range(12)) * 3)
    assert shop.check(at(3, 12))["status"] == "fail"


def test_a_mean_of_few_rows_is_taken_with_the_last_day_that_passed(project):
    shop = steady(project, MEAN)
    shop.deliver(hourly(3, [0], amount=90))
    assert shop.check(at(3, 1))["status"] == "pass"
    shop.deliver(hourly(3, range(1, 9), amount=1000))
    assert shop.check(at(3, 9))["status"] == "fail"


def test_a_share_that_a_new_threshold_asks_for_is_pooled_too(project):
    shop = steady(project, "warning: amount < 50 OVER LAST 1d OF ts")
    shop.deliver(hourly(3, [0], amount=90))
    assert shop.check(at(3, 1))["status"] == "fail"
    shop.edit("warning: amount < 50 ALLOW 10% OVER LAST 1d OF ts")
    assert shop.check(at(3, 1))["value"] == 4


def test_complete_after_keeps_a_batch_open(project):
    shop = Shop(project, f"{VOLUME} COMPLETE AFTER 6h", VOLUME.replace("audit", "warning"))
    shop.deliver(batch(0) + batch(1, 5))
    assert verdicts(shop.run(at(2, 5))) == ["skipped", "fail"]
    assert verdicts(shop.run(at(2, 7))) == ["fail", "fail"]


def test_a_backtest_leaves_the_open_window_out(project):
    sales = "SELECT TIMESTAMP '2026-03-02' + to_hours(i) AS ts FROM range(81) t(i)"
    hours = (datetime.now(UTC).replace(tzinfo=None) - at(3, 12)) // timedelta(hours=1)  # only the last day is still due
    project.model(NAME, sales, f"warning: row_count > 20 OVER LAST 1d OF ts COMPLETE AFTER {hours}h")
    project.json("backtest", NAME)
    assert [point["value"] for point in project.json("history", NAME) if point["reconstructed"]] == [24, 24, 24]


def test_a_window_that_the_where_rules_out_is_skipped(project):
    shop = Shop(project, "audit: row_count >= 20 OVER LAST 1d OF ts WHERE isodow(ts) <= 5 AND amount BETWEEN 1 AND 99")
    shop.deliver(batch(4))
    shop.run(at(4, 3))
    shop.deliver(batch(7))
    assert shop.check(at(7, 3))["status"] == "pass"
    shop.deliver(batch(9))
    assert [failure["window"][:10] for failure in shop.check(at(9, 3))["failures"]] == ["2026-03-10"]


def test_a_where_on_a_structs_field_rules_windows_out_too(project):
    check = "audit: row_count > 0 OVER LAST 1d OF Sale.made WHERE isodow(sale.made) <= 5 AND sale.amount > 0"

    def failures(*days):
        sale = "{'made': DATE '2026-03-01' + (day - 1), 'amount': 1}"
        project.write("days.csv", "day\n" + "".join(f"{day}\n" for day in days))
        project.model(NAME, f"SELECT {sale} AS sale FROM read_csv('days.csv', types = ['INTEGER'])", check)
        return [failure["window"][:10] for failure in project.run()[NAME]["checks"][0]["failures"]]

    assert failures(6) == []
    assert failures(6, 9, 11) == ["2026-03-10"]  # and not the weekend of the 7th and 8th


def test_the_watcher_judges_a_window_when_it_closes(project):
    project.model(NAME, "SELECT now() AS ts", "audit: row_count > 1 OVER LAST 1s OF ts COMPLETE AFTER 2s")
    with project.watch() as watching:
        assert watching.until(NAME, status="failed").checks[0].value == 1


@pytest.mark.parametrize(
    ("warning", "audit"), [("amount < 20", "amount < 20 ALLOW 10%"), ("mean(amount) < 5", "mean(amount) < 20")]
)
def test_a_warning_that_always_fires_does_not_keep_an_audit_from_pooling(project, warning, audit):
    shop = Shop(project, f"warning: {warning} OVER LAST 1d OF ts", f"audit: {audit} OVER LAST 1d OF ts")
    shop.deliver(hourly(0) + hourly(0, [3], 30) + hourly(1, [0], 30))
    assert verdicts(shop.run(at(1, 1))) == ["fail", "pass"]


def test_a_shop_s_day_closes_an_hour_after_its_latest_sale(project):
    shop = Shop(project, VOLUME)
    shop.deliver(hourly(0, range(9, 18)) + hourly(1, range(9, 11)))
    assert [shop.check(at(1, hour))["status"] for hour in (18.4, 18.6)] == ["skipped", "fail"]


def test_accepting_an_open_window_holds_until_it_closes(project):
    shop = steady(project, VOLUME)
    shop.deliver(hourly(3, range(8)) * 5)
    shop.run(at(3, 8), "--accept", "row_count")
    shop.deliver(hourly(3, range(8, 20)) * 5)
    assert [shop.check(now)["status"] for now in (at(3, 20), at(4, 1))] == ["accepted", "fail"]
