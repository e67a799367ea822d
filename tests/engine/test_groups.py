"""BY, COLUMNS and struct fields beside absence, freshness and quarantine."""

import pytest

from tests.engine.shop import NAME, Shop, at, week

DAILY = "OVER LAST 1d OF ts"


def test_an_accepted_absence_lasts_over_days_that_the_where_rules_out(project):
    shop = Shop(project, f"audit: row_count > 5 {DAILY} BY store WHERE isodow(ts) <= 5")
    shop.deliver(week(3) + week(4, pier=None))
    shop.run(at(4, 3), "--accept", "row_count")
    shop.deliver(week(7, pier=None))
    assert shop.check(at(7, 3))["status"] == "accepted"


def test_a_window_in_which_no_group_has_rows_has_no_statistics(project):
    checks = ("mean(amount) > 0", "row_count AS EXPECTED")
    shop = Shop(project, *(f"audit: {check} {DAILY} BY store WHERE amount > 99" for check in checks))
    shop.deliver(week(0))
    assert project.run().checks(NAME) == ["skipped", "skipped"]


def test_each_of_many_groups_goes_stale_in_its_turn(project):
    query = "SELECT i, TIMESTAMP '2026-03-02' - INTERVAL (i) HOUR AS ts FROM range(60) t(i)"
    project.model(NAME, query, "audit: freshness(ts, 60h) BY i")
    runs = (project.run("--now", at(0, hour).isoformat())[NAME] for hour in (0, 5.5))
    assert [len(line["checks"][0]["failures"]) for line in runs] == [0, 5]


def test_freshness_reports_the_stalest_selected_column(project):
    query = "SELECT TIMESTAMP '2026-03-02' AS paid_at, TIMESTAMP '2026-02-02' AS sent_at"
    project.model(NAME, query, "warning: freshness(COLUMNS('_at$'), 24h)")
    (check,) = project.run("--now", at(0, 1).isoformat())[NAME]["checks"]
    assert (check["status"], check["column"]) == ("fail", "sent_at")


def test_a_quarantine_takes_a_struct_s_field(project):
    project.model(NAME, "SELECT 2 AS least, {age: i} AS who FROM range(5) t(i)", "quarantine: who.age >= least")
    line = project.run()[NAME]
    assert (line["rows"], line["quarantined"]) == (3, 2)


def test_columns_selects_the_fields_of_a_struct(project):
    query = "SELECT 1 AS id, i AS n, {id: nullif(i, 0), mail: 'a'} AS who FROM range(3) t(i)"
    selections = ["who.*", "WHO . * EXCLUDE (id)", f"{NAME.split('.')[1]}.*", "'i.*'"]
    checks = [f"warning: COLUMNS({selection}) NOT NULL" for selection in selections]
    project.model(NAME, query, *checks)
    results = project.run()[NAME]["checks"]
    assert [result["status"] for result in results] == ["fail", "pass", "pass", "pass"]
    assert results[0]["column"] == "who.id"
    assert [row["n"] for row in project.json("rows", NAME, "1")] == [0]
    project.model(NAME, query, "quarantine: COLUMNS(who.*) NOT NULL")
    assert project.run()[NAME]["quarantined"] == 1


@pytest.mark.parametrize(("struct", "field"), [("who", '"e.mail"'), ('"w.ho"', "mail"), ("who", '"""a"".b"')])
def test_the_name_of_a_struct_or_a_field_may_have_a_dot(project, struct, field):
    query = f"SELECT i, {{{field}: nullif(i, 0), e: {{mail: 1}}}} AS {struct} FROM range(3) t(i)"
    path = f"{struct}.{field}"
    checks = [f"{path} NOT NULL", f"COLUMNS({struct}.*) NOT NULL", f"row_count > 1 BY {path}"]
    project.model(NAME, query, *(f"warning: {check}" for check in checks))
    assert project.run().checks(NAME) == ["fail", "fail", "fail"]
    assert [row["i"] for row in project.json("rows", NAME, "1")] == [0]
    project.model(NAME, query, f"quarantine: {path} NOT NULL")
    assert project.run()[NAME]["quarantined"] == 1


def test_a_late_row_is_seen_in_a_struct_whose_name_has_a_dot(project):
    struct = '{n: if(i = 0, late, 1)} AS "a.b"'
    query = f"SELECT DATE '2026-03-01' + i::INT AS ts, {struct} FROM range(3) t(i), 'n.csv'"
    project.model(NAME, query, f'warning: "a.b".n > 0 {DAILY}')

    def run(late):
        (project.root / "n.csv").write_text(f"late\n{late}\n")
        return project.run("--now", "2026-03-09").checks(NAME)

    assert [run(1), run(-10)] == [["pass"], ["fail"]]
