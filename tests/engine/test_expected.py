"""AS EXPECTED, BY, COLUMNS, causes and holidays in runs."""

from datetime import date, timedelta

import pytest

from tests.engine.feeds import verdicts
from tests.engine.shop import NAME, Shop, at, batch, week
from tests.harness import Project, rows

DAILY = "OVER LAST 1d OF ts"


def after_four_weeks(project, *directives):
    shop = Shop(project, *directives)
    shop.deliver(sale for day in range(28) for sale in week(day))
    assert shop.run(at(27, 3))["status"] == "ok"
    return shop


def test_a_weekend_s_volume_fails_on_a_monday(project):
    shop = after_four_weeks(
        project, f"audit: row_count AS EXPECTED {DAILY}", f"audit: row_count NOT ABOVE EXPECTED {DAILY}"
    )
    shop.deliver(week(28)[::2])
    line = shop.run(at(28, 3))
    both, upper = line["checks"]
    assert verdicts(line) == ["fail", "pass"]
    assert both["value"] < both["low"] < both["expected"] < both["high"] == upper["high"] and upper["low"] is None


@pytest.mark.parametrize(("last_day", "verdict"), [(101, "pass"), (90, "pass"), (50, "fail"), (130, "fail")])
def test_a_row_count_that_never_changed_may_change_a_little(project, last_day, verdict):
    days = f"FROM range(30) days(d), range(200) r(i) WHERE i < if(d = 29, {last_day}, 100)"
    check = "warning: row_count_change AS EXPECTED OVER LAST 1d OF day"
    project.model(NAME, f"SELECT DATE '2024-01-01' + d::INT AS day {days}", check)
    assert verdicts(project.run("--now", "2024-02-01T12:00:00")[NAME]) == [verdict]


def test_a_change_of_level_takes_one_accept(project):
    shop = after_four_weeks(project, f"audit: row_count AS EXPECTED {DAILY}")
    for day in range(28, 37):
        shop.deliver(week(day) * 3)
        line = shop.run(at(day, 3), *(["--accept", "row_count"] if day == 28 else []))
        assert line["status"] == "ok"
    assert verdicts(line) == ["pass"]


def test_a_store_that_goes_silent_is_named_and_can_be_accepted_as_gone(project):
    shop = after_four_weeks(project, f"audit: row_count > 5 {DAILY} BY store")
    shop.deliver(week(28, pier=None))
    check = shop.check(at(28, 3))
    assert (check["status"], check["group"], check["value"]) == ("fail", {"store": "pier"}, 0)
    shop.run(at(28, 3), "--accept", "row_count")
    shop.deliver(week(29, pier=None))
    assert shop.run(at(29, 3))["status"] == "ok"
    shop.deliver(week(30, pier=None, web=None))
    assert [failure["group"] for failure in shop.check(at(30, 3))["failures"]] == [{"store": "web"}]


@pytest.mark.parametrize(
    ("check", "amounts"),
    [
        (f"mean(amount) AS EXPECTED {DAILY}", {"pier": 1000}),
        (f"sum(amount) < 2000 {DAILY}", {"pier": 1000}),
        (f"row_count AS EXPECTED {DAILY}", {"pier": None}),
        (f"amount < 100 {DAILY}", {"pier": 1000}),
        (f"distribution(store) STABLE(0.2) {DAILY}", {"pier": None}),
        ("max(amount) < 100", {"pier": 1000}),
    ],
)
def test_a_rejected_write_names_the_segment_and_the_new_file(project, check, amounts):
    shop = after_four_weeks(project, f"audit: {check}")
    shop.deliver(week(28, **amounts))
    line = shop.run(at(28, 3))
    cause = line["checks"][0]["causes"][0]
    assert (cause["column"], cause["value"], line["new_files"]) == ("store", "pier", ["in/002.csv"])
    assert f"{cause['text']} · new: in/002.csv" in project.call("run").stdout


def test_it_says_so_when_all_segments_moved(project):
    shop = after_four_weeks(project, f"audit: mean(amount) < 20 {DAILY}", "audit: row_count > 0")
    shop.deliver(week(28, mall=50, pier=50, web=50))
    moved, passing = shop.run(at(28, 3))["checks"]
    assert moved["causes"] == [{"column": None, "value": None, "text": "no segment stands out: all moved"}]
    assert passing["causes"] == []


def test_an_edit_that_moves_every_window_blames_no_segment(project):
    check = f"audit: mean(amount) < 20 {DAILY}"
    shop = after_four_weeks(project, check)
    project.model(NAME, "SELECT * REPLACE (100 * amount AS amount) FROM 'in/*.csv'", check)
    assert [cause["column"] for cause in shop.check(at(27, 3))["causes"]] == [None]


@pytest.mark.parametrize("holidays", ['["2026-04-03"]', "[2026-04-03]", '["de-by"]'])
def test_a_holiday_is_skipped_and_named(project, holidays):
    shop = after_four_weeks(project, f"warning: row_count AS EXPECTED {DAILY}")
    shop.deliver([sale for day in range(28, 32) for sale in week(day)] + week(32)[:9])
    assert shop.check(at(32, 3))["status"] == "fail"
    project.write("ondatra.toml", f"\ufeffholidays = {holidays}\r\n")
    check = shop.check(at(32, 3))
    assert check["status"] == "skipped" and "is a holiday" in check["message"]


def test_patterns_apply_within_groups_to_selected_columns_and_to_fields(project):
    project.model("s.shops", rows("land, n", "'no', 1"))
    checks = [
        "n UNIQUE BY land",
        "n UNIQUE",
        "COLUMNS('_id$') NOT NULL",
        "who.mail NOT EMPTY",
        "(land, n) REFERENCES s.shops(land, n)",
        "mean(n) < 2 BY land",
    ]
    query = rows(
        "land, n, a_id, b_id, who",
        "'no', 1, 1, 1, {mail: 'a'}",
        "'se', 1, 1, NULL, {mail: ''}",
        "NULL, 5, 1, NULL, NULL",
    )
    project.model("s.t", query, *(f"warning: {check}" for check in checks))
    results = project.run()["s.t"]["checks"]
    assert [result["value"] for result in results] == [0, 1, 2, 2, 1, 5]
    assert (results[2]["column"], results[5]["group"]) == ("b_id", {"land": None})


def test_a_statistic_over_too_many_groups_is_refused(project):
    project.model("s.t", "FROM range(10001) t(i)", "warning: mean(i) > 0 BY i", "warning: i UNIQUE BY i")
    assert project.run().checks("s.t") == ["error", "pass"]


def test_a_change_pattern_by_group_works_on_a_view(project):
    shop = Shop(
        project,
        "kind: view",
        "warning: row_count_change < 50% BY store",
        "warning: distribution(amount) STABLE(0.9) BY store",
    )
    shop.deliver(week(0))
    shop.run(at(0, 3))
    shop.deliver(week(1, mall=None, web=None))
    line = shop.run(at(1, 3))
    assert (verdicts(line), line["checks"][0]["group"]) == (["fail", "pass"], {"store": "pier"})


@pytest.mark.parametrize("seed", [1, 2])
def test_a_backtest_gives_the_values_and_ranges_of_real_runs(tmp_path, seed):
    checks = [
        f"warning: {check} {DAILY}{by}"
        for check in ("row_count AS EXPECTED", "mean(amount) AS EXPECTED(2)", "max(amount) < 12", "amount < 12")
        for by in ("", " BY store")
    ]
    daily, at_once = (Shop(Project(tmp_path / name), *checks) for name in ("daily", "at_once"))
    for days in [range(1), range(1, 14), *([day] for day in range(14, 20))]:
        sales = [sale for day in days for sale in week(day, seed, **({"web": None} if day == 15 + seed else {}))]
        daily.deliver(sales)
        at_once.deliver(sales)
        daily.run(at(max(days), 3))
    at_once.project.json("backtest", NAME)

    def points(shop):
        keys = ("text", "at", "value", "expected", "low", "high", "group")
        return [[point.get(key) for key in keys] for point in shop.project.json("history", NAME)]

    assert len(points(daily)) == 4 * 6 + 4 * 20
    assert points(at_once) == points(daily)


@pytest.mark.parametrize("check", [f"row_count AS EXPECTED {DAILY}", f"mean(amount) AS EXPECTED {DAILY} BY store"])
def test_an_accepted_level_lasts_over_an_empty_weekend_and_ends_with_a_usual_day(project, check):
    shop = Shop(project, f"audit: {check}")
    shop.deliver(sale for day in range(32) if day % 7 < 5 for sale in batch(day, 50))
    shop.deliver(batch(32, 150, amount=30))
    statuses = [shop.check(at(32, 3), "--accept", "1")["status"]]
    for day, factor in [(35, 3), (36, 1), (37, 3)]:
        shop.deliver(batch(day, 50 * factor, amount=10 * factor))
        statuses.append(shop.check(at(day, 3))["status"])
    assert statuses == ["accepted", "accepted", "pass", "fail"]


def test_a_column_that_only_names_the_day_is_no_cause(project):
    shop = Shop(project)
    project.model(NAME, "FROM read_csv('in/*.csv', filename = true)", f"audit: mean(amount) < 20 {DAILY}")
    shop.deliver(week(0))
    shop.deliver(week(1, pier=1000))
    assert [cause["column"] for cause in shop.check(at(1, 3))["causes"]] == ["store"]


@pytest.mark.parametrize(("excuse", "verdict"), [(None, "fail"), ("holidays", "pass"), ("incident", "pass")])
def test_four_weeks_of_holidays_or_of_a_real_incident_do_not_become_the_level(project, excuse, verdict):
    days = "FROM range(71) days(d), range(300) r(i) WHERE i < if(d BETWEEN 42 AND 69, 30, 300)"
    check = "warning: row_count AS EXPECTED OVER LAST 1d OF day"
    project.model(NAME, f"SELECT DATE '2024-01-01' + d::INT AS day {days}", check)
    assert verdicts(project.run()[NAME]) == ["fail"]
    unusual = [str(date(2024, 1, 1) + timedelta(day)) for day in range(42, 70)]
    if excuse == "holidays":
        project.write("ondatra.toml", f"holidays = {unusual}")
    elif excuse:
        project.json("incident", NAME, unusual[0], unusual[-1])
    assert verdicts(project.run()[NAME]) == [verdict]


def test_the_empty_windows_behind_a_stray_date_teach_nothing(project):
    days = "SELECT DATE '2024-01-01' + i::INT // 100 AS day FROM range(300) t(i) UNION ALL SELECT DATE '1970-01-01'"
    project.model(NAME, days, "audit: row_count AS EXPECTED OVER LAST 1d OF day")
    assert verdicts(project.run()[NAME]) == ["skipped"]


@pytest.mark.parametrize("kind", ["table", "view"])
def test_calling_committed_days_an_incident_does_not_stop_the_next_good_load(project, kind):
    def run(days):
        sizes = f"FROM range({days}) days(d), range(300) r(i) WHERE i < if(d BETWEEN 40 AND 47, 30, 300)"
        project.sql(f"CREATE OR REPLACE TABLE feed AS SELECT DATE '2024-01-01' + d::INT AS day {sizes}")
        return verdicts(project.run()[NAME])

    project.model(NAME, "FROM feed", f"kind: {kind}", "audit: row_count AS EXPECTED OVER LAST 1d OF day")
    assert run(48) == ["pass"]
    project.json("incident", NAME, "2024-02-10", "2024-02-17")
    assert verdicts(project.run()[NAME]) == ["skipped"]
    assert run(49) == ["pass"]


def test_a_table_that_never_had_rows_has_no_range(project):
    checks = (f"audit: {what} AS EXPECTED OVER LAST 1d OF day" for what in ("row_count", "day NULL_PERCENT"))
    project.model(NAME, "SELECT DATE '2024-01-01' AS day WHERE false", *checks)
    assert verdicts(project.run()[NAME]) == ["skipped", "skipped"]
