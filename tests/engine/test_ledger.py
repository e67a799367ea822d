"""What the ledger of windows lets a run see: changed and vanished windows, empty sums, untimed rows and deadlines."""

import duckdb
import pytest

from ondatra_tui.measure import measurer
from tests.engine.shop import KINDS, NAME, Shop, at, batch, hourly

DAILY = "OVER LAST 1d OF ts"
HIGHEST = f"audit: max(amount) < 100 {DAILY}"
VOLUME = f"audit: row_count >= 15 {DAILY}"


def built(project, days, *directives):
    """A shop with one file for each day, and those files."""
    shop = Shop(project, *directives)
    files = [shop.deliver(batch(day)) for day in range(days)]
    assert shop.run(at(days - 1, 3))["status"] == "ok"
    return shop, files


def failing_days(check):
    return [int(failure["window"][8:10]) - 2 for failure in check["failures"]]


def test_an_export_in_cents_does_not_teach_its_own_range(project):
    shop = Shop(project, f"audit: mean(amount) AS EXPECTED {DAILY}")
    export = shop.deliver(sale for day in range(20) for sale in batch(day))
    shop.run(at(19, 3))
    export.unlink()
    shop.deliver(sale for day in range(21) for sale in batch(day, amount=1000))
    assert failing_days(shop.check(at(20, 3))) == list(range(14, 21))


@pytest.mark.parametrize("kind", ["table", "view"])
def test_days_that_vanish_from_the_newest_end_are_empty(project, kind):
    shop, files = built(project, 5, *KINDS[kind], VOLUME)
    for file in files[3:]:
        file.unlink()
    assert failing_days(shop.check(at(5))) == [3, 4]
    assert shop.run(at(5), "--accept", "row_count")["rows"] == 60


def test_days_that_are_cut_off_at_the_old_end_are_exempt_but_the_first_that_stays_is_not(project):
    shop, files = built(project, 5, HIGHEST, VOLUME)
    files[0].unlink()
    assert shop.run(at(5))["status"] == "ok"
    files[1].unlink()
    shop.deliver(batch(2, 1, amount=500))
    assert failing_days(shop.check(at(5))) == [2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_thin_day_before_the_first_has_no_mark(project, kind):
    shop, _ = built(project, 3, *KINDS[kind], VOLUME)
    shop.deliver(batch(-1, 2))
    assert shop.check(at(3))["value"] == 2


def test_a_day_that_another_program_deleted_stays_due(project):
    shop, files = built(project, 4, *KINDS["append"], VOLUME)
    files[1].unlink()
    project.sql(f"DELETE FROM {NAME} WHERE day(ts) = 3")
    assert failing_days(shop.check(at(3, 4))) == [1]
    shop.deliver(batch(4))
    assert failing_days(shop.check(at(4, 3))) == [1]


@pytest.mark.parametrize("query", ["SELECT ts AS sold, amount FROM 'in/*.csv'", "FROM 'in/0*.csv' t(id, sold)"])
def test_no_edit_lets_a_rejected_day_in(project, query):
    shop, _ = built(project, 2, HIGHEST)
    shop.deliver(batch(1, 1, amount=500) + batch(2))
    assert shop.run(at(2, 3))["rolled_back"]
    project.model(NAME, query, HIGHEST.replace("ts", "sold"))
    assert failing_days(shop.check(at(2, 3))) == [1]


def test_an_accepted_absence_does_not_cover_a_committed_day_that_is_deleted_later(project):
    shop, files = built(project, 5, f"{VOLUME} BY store")
    files[1].unlink()
    shop.run(at(5), "--accept", "row_count")
    files[2].unlink()
    assert failing_days(shop.check(at(5))) == [2]


def test_a_stricter_limit_judges_no_old_window(project):
    shop, _ = built(project, 2, HIGHEST)
    shop.deliver(batch(2, amount=90) + batch(3))
    shop.run(at(3, 3))
    shop.edit(HIGHEST.replace("100", "50"))
    assert shop.check(at(3, 3))["status"] == "pass"


@pytest.mark.parametrize("kind", ["table", "append"])
def test_a_check_that_comes_with_new_data_judges_its_late_rows_against_the_stored_ones(project, kind):
    shop = Shop(project, *KINDS[kind])
    shop.deliver(batch(0, amount=500) + batch(1) + batch(2))
    shop.run(at(2, 3))
    shop.edit(*KINDS[kind], HIGHEST)
    shop.deliver(batch(0, 1, amount=510) + batch(1, 1, amount=510))
    assert failing_days(shop.check(at(2, 4))) == [1]


def test_a_first_build_lists_its_failing_old_windows(project):
    shop = Shop(project, HIGHEST)
    shop.deliver(batch(0) + batch(1, amount=500) + batch(2))
    line = shop.run(at(2, 3))
    assert line["status"] == "ok" and line["notes"][0].endswith("which it does not judge: 2026-03-03")


def test_a_window_that_the_ledger_does_not_reach_has_no_mark(project, monkeypatch):
    monkeypatch.setattr(measurer, "MOST_VALUES", 2)
    shop = Shop(project, HIGHEST)
    shop.deliver(sale for day in range(4) for sale in batch(day, amount=500))
    shop.run(at(3, 3), "--accept", "max")
    shop.deliver(batch(0, 1) + batch(1, 1))
    assert failing_days(shop.check(at(3, 4))) == [0]


def test_a_late_row_in_an_overlapping_window_is_held_to_its_committed_value(project):
    shop = Shop(project, "audit: max(amount) < 100 OVER LAST 3d OF ts")
    shop.deliver(batch(0, amount=500) + [sale for day in range(1, 8) for sale in batch(day)])
    shop.run(at(7, 3))
    shop.deliver(batch(8) + batch(0, 1, amount=510))
    assert shop.run(at(8, 3))["status"] == "ok"
    shop.deliver(batch(0, 1, amount=900))
    assert shop.check(at(8, 4))["value"] == 900


def test_the_sum_of_an_empty_day_and_of_a_silent_store_is_zero(project):
    shop, _ = built(project, 2, f"audit: sum(amount) > 50 {DAILY}", f"audit: sum(amount) > 50 {DAILY} BY store")
    shop.deliver(batch(3, store="pier"))
    whole, by_store = shop.run(at(3, 3))["checks"]
    assert [(failure["window"][:10], failure["value"]) for failure in whole["failures"]] == [("2026-03-04", 0)]
    assert [(failure["group"], failure["value"]) for failure in by_store["failures"]] == [({"store": "mall"}, 0)] * 2


@pytest.mark.parametrize("time", ["", at(400)], ids=["null", "future"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_delivery_without_usable_times_fails_each_windowed_check(project, kind, time):
    shop, _ = built(project, 2, *KINDS[kind], HIGHEST, f"constraint: amount > 0 {DAILY}")
    shop.deliver([(time, "mall", 10)] * 3 + batch(1, 2))
    for check in shop.run(at(1, 4))["checks"]:
        assert check["message"].startswith("ts is NULL or ahead of the clock in 3 of 5 new rows")


@pytest.mark.parametrize("kind", KINDS)
def test_untimed_rows_that_are_usual_or_ruled_out_raise_no_alarm(project, kind):
    shop = Shop(project, *KINDS[kind], f"{HIGHEST} WHERE store = 'mall'", f"{HIGHEST} WHERE store = 'pier'")
    shop.deliver(batch(0) + batch(0, store="pier") + [("", "mall", 10)])
    shop.run(at(0, 3))
    shop.deliver([("", "mall", 10)] * 30)
    assert shop.run(at(0, 4))["status"] == "ok"


@pytest.mark.parametrize("kind", [("kind: table",), ("kind: view",), ("kind: merge", "unique_key: id")])
def test_a_corrected_untimed_offender_does_not_cancel_a_new_one(project, kind):
    def deliver(*rows):
        project.write("d.csv", "\n".join(["id,day,v", "1,2026-03-01,1", *rows, ""]))
        return project.run().checks("s.t")

    project.model("s.t", "FROM 'd.csv'", *kind)
    deliver("2,,")
    project.model("s.t", "FROM 'd.csv'", *kind, "audit: v NOT NULL OVER LAST 1d OF day")
    assert [deliver("2,,"), deliver("2,,", "3,,5"), deliver("2,,5", "3,,5", "4,,")] == [["pass"], ["pass"], ["fail"]]


def test_a_day_that_never_comes_fails_at_its_deadline(project):
    shop, _ = built(project, 2, *KINDS["append"], f"{VOLUME} COMPLETE AFTER 2h")
    assert [shop.run(at(3, hour))["status"] for hour in (1, 3, 1)] == ["ok", "failed", "ok"]


def test_a_day_that_never_comes_has_no_bad_rows_and_no_cause(project):
    shop = Shop(project, f"{VOLUME} COMPLETE AFTER 2h")
    shop.deliver(sale for day in range(3) for sale in batch(day) + batch(day, store="web"))
    line = shop.run(at(4, 3))
    assert (line["status"], line["live"], line["checks"][0]["causes"]) == ("failed", False, [])


def test_a_deadline_rolls_back_neither_a_first_build_nor_a_load_that_catches_up(project):
    shop, lines = Shop(project, *KINDS["append"], f"{VOLUME} COMPLETE AFTER 2h"), []
    for day in range(3):
        shop.deliver(batch(day))
        lines.append(shop.run(at(3, 3)))
    assert [(line["status"], line["rows"]) for line in lines] == [("failed", 20), ("failed", 40), ("ok", 60)]


def test_the_watcher_judges_a_window_at_its_deadline(project):
    project.model(NAME, "SELECT now() AS ts", "audit: row_count > 0 OVER LAST 1s OF ts COMPLETE AFTER 1s")
    with project.watch() as watching:
        assert watching.until(NAME, status="failed").checks[0].failures[0].overdue


def test_the_ledger_forgets_a_check_that_is_gone(project):
    shop, _ = built(project, 3, HIGHEST)
    shop.edit()
    shop.deliver(batch(3))
    shop.run(at(3, 3))
    assert project.column(f'SELECT count(*) FROM _ondatra."ledger/{NAME}"') == [0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_warning_that_names_a_model_downstream_judges_the_old_windows_that_changed(project, kind):
    def run(day):
        return project.run("--now", at(day, 3).isoformat())[NAME]["checks"][0]

    shop = Shop(project, *KINDS[kind], f"warning: store REFERENCES s.stores(store) {DAILY}")
    project.model("s.stores", f"SELECT DISTINCT store FROM {NAME} WHERE amount > 0")
    shop.deliver(batch(0) + batch(1) + batch(2))
    assert run(2)["status"] == "pass"
    shop.deliver(batch(0, 1, store="nowhere", amount=0) + batch(1, 1, store="pier") + batch(3, store="web"))
    assert failing_days(run(3)) == [0]


def test_a_group_that_another_program_deleted_fails_until_that_very_day_is_accepted(project):
    def failing_days_after_loading(day):
        project.write("d.csv", f"day,shop\n2026-03-0{day},a\n2026-03-0{day},b\n")
        [check] = project.run()["s.t"]["checks"]
        return [failure["window"][:10] for failure in check["failures"]] if check["status"] == "fail" else []

    audit = "audit: row_count > 0 OVER LAST 1d OF day BY shop"
    project.model("s.t", "FROM 'd.csv'", "kind: append", "incremental: day", audit)
    assert [failing_days_after_loading(day) for day in (1, 2, 3)] == [[], [], []]
    for deleted, loaded in (("2026-03-01", 3), ("2026-03-02", 4)):
        project.sql(f"DELETE FROM s.t WHERE day = '{deleted}' AND shop = 'a'")
        assert failing_days_after_loading(loaded) == failing_days_after_loading(loaded + 1) == [deleted]
        assert project.run("s.t", "--accept", "row_count").code == 0


def test_what_another_program_broke_is_compared_with_the_last_rows_that_passed(project):
    shop, _ = built(project, 4, *KINDS["append"], "audit: row_count_change < 20%")
    project.sql(f"DELETE FROM {NAME} WHERE day(ts) > 3")
    assert shop.check(at(3, 4))["value"] == 50
    project.sql(f"DELETE FROM {NAME} WHERE id = 0")
    line = shop.run(at(3, 4))
    assert (line["status"], line["live"], line["rows"]) == ("failed", True, 39)
    assert shop.run(at(3, 4), "--accept", "row_count")["status"] == "ok"


def test_rows_that_another_program_puts_back_close_their_incident(project):
    shop, _ = built(project, 4, *KINDS["append"], VOLUME)
    project.sql(f"CREATE TABLE saved AS FROM {NAME} WHERE day(ts) = 3; DELETE FROM {NAME} WHERE day(ts) = 3")
    assert [shop.run(at(3, 4))["status"] for _ in range(2)] == ["failed"] * 2
    assert "2026-03-03" in project.call("incidents").output
    project.sql(f"INSERT INTO {NAME} FROM saved")
    assert shop.run(at(3, 4))["status"] == "ok"
    assert "2026-03-03" not in project.call("incidents").output


@pytest.mark.parametrize("qualifiers", [DAILY, f"{DAILY} BY store", "OVER LAST 2d OF ts"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_old_window_is_judged_when_the_table_that_it_refers_to_changes_its_value(project, kind, qualifiers):
    project.sql("CREATE TABLE stores AS SELECT unnest(['mall', 'pier', 'web']) AS store")
    shop = Shop(project, *KINDS[kind], f"audit: store REFERENCES stores(store) {qualifiers}")
    shop.deliver(batch(1, store="unknown") + batch(3, store="pier") + batch(5))
    assert shop.run(at(5, 3))["status"] == "ok"
    project.sql("DELETE FROM stores WHERE store = 'web'")
    assert shop.check(at(5, 3))["status"] == "pass"
    project.sql("DELETE FROM stores WHERE store = 'pier'")
    assert failing_days(shop.check(at(5, 3))) == [3]
    shop.deliver(batch(6))
    assert failing_days(shop.check(at(6, 3))) == [3]
    project.sql("INSERT INTO stores VALUES ('pier')")
    assert shop.run(at(6, 3))["status"] == "ok"


def test_an_old_window_is_judged_when_a_row_that_it_refers_to_leaves_its_own_table(project):
    def deliver(*rows):
        project.write("d.csv", "\n".join(["id,day,parent", *rows, ""]))
        return project.run().checks("s.t")

    project.model("s.t", "FROM 'd.csv'", "audit: parent REFERENCES s.t(id) OVER LAST 1d OF day")
    assert deliver("1,2026-03-01,2", "2,2026-03-02,2") == ["pass"]
    assert deliver("1,2026-03-01,2", "3,2026-03-02,3") == ["fail"]


def test_an_old_window_is_judged_against_an_attached_table(project):
    def keep(stores):
        with duckdb.connect(project.root / "other.duckdb") as other:
            other.execute(f"CREATE OR REPLACE TABLE stores AS SELECT unnest({stores}) AS store")

    project.write("config/other.sql", "ATTACH 'other.duckdb' AS other (READ_ONLY);")
    keep(["mall", "pier"])
    shop = Shop(project, f"warning: store REFERENCES other.main.stores(store) {DAILY}")
    shop.deliver(batch(0, store="pier") + batch(1))
    assert shop.check(at(1, 3))["status"] == "pass"
    keep(["mall"])
    assert failing_days(shop.check(at(1, 3))) == [0]


def test_an_edit_that_changes_both_tables_judges_no_old_window(project):
    project.model("s.stores", "SELECT unnest(['mall', 'pier']) AS store")
    audit = "audit: store REFERENCES s.stores(store) OVER LAST 2d OF ts"
    shop = Shop(project, audit)
    shop.deliver(batch(0) + batch(1, store="pier") + batch(3))
    shop.run(at(3, 3))
    project.model("s.stores", "SELECT 'mall' AS store")
    project.model(NAME, "FROM 'in/*.csv' WHERE id <> 5", audit)
    line = shop.run(at(3, 3))
    assert line["status"] == "ok" and line["notes"][0].endswith("which it does not judge: 2026-03-03")


UNCANCELLED = f"audit: row_count > 0 WHERE id NOT IN (SELECT id FROM cancelled) {DAILY} BY store"


def test_an_earlier_days_mark_never_covers_what_another_table_has_made_fail(project):
    project.sql("CREATE TABLE cancelled (id BIGINT)")
    shop = Shop(project, *KINDS["append"], UNCANCELLED)
    shop.deliver(sale for day in range(4) for store in "ab" for sale in batch(day, 1, store))
    shop.run(at(3, 3))
    project.sql("INSERT INTO cancelled VALUES (2)")
    assert shop.check(at(3, 3), "--accept", "row_count")["status"] == "accepted"
    project.sql("INSERT INTO cancelled VALUES (4)")
    assert [shop.run(at(3, 3))["status"] for _ in range(2)] == ["failed"] * 2


def test_a_new_group_that_leaves_an_open_window_is_empty_when_that_closes(project):
    shop = Shop(project, f"warning: row_count > 0 {DAILY} BY store")
    shop.deliver([*hourly(0), *hourly(1), *hourly(2, range(5))])
    file = shop.deliver([(at(2, 1), "new", 1)])
    shop.run(at(2, 6))
    file.unlink()
    shop.deliver(hourly(2, range(5, 24)))
    assert failing_days(shop.check(at(3, 1))) == [2]
