"""`report` writes one page for someone without a terminal."""

import re

import pytest

from tests.history.shop import DAILY, build, day, deliver, morning_after, told

pytestmark = pytest.mark.portable


@pytest.fixture
def shop(project):
    checks = [f"warning: row_count > 15 {DAILY}", "warning: g <> '<i>b</i>'", f"warning: v > 5 {DAILY}"]
    build(project, raw=checks, days=60)
    deliver(project, 60, groups=["<i>b</i>"], v=1)
    told(project, 60)
    return project


def page(project, number, *args):
    done = project.call("report", "--now", morning_after(number), *args)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_text_stays_text_and_it_holds_no_rows_and_loads_nothing(shop):
    shop.json("incident", "raw", day(60), "--note", "<b>till</b> down, see https://me:hunter2@wiki")
    html = page(shop, 61)
    assert "&lt;b&gt;till" in html and "&lt;i&gt;b" in html and html.count("<polyline") == 4
    assert not re.search(r"<b>till|<i>b|<script|src=|href=|url\(|<link|row_60_|hunter2", html)


def test_it_tells_of_the_periods_incidents_and_of_older_ones_that_are_still_open(shop):
    def incidents(*args):
        return page(shop, *args).count("<article")

    assert [incidents(50), incidents(61), incidents(90)] == [0, 1, 1]
    shop.json("incident", "raw", day(60))
    assert [incidents(61), incidents(90), incidents(90, "--days", "40")] == [1, 0, 1]


def test_it_lists_the_warnings_that_are_ready_and_needs_no_database(shop):
    shop.json("backtest", "mart")
    assert "main.mart" not in page(shop, 61).partition("Warnings that are ready")[2]
    shop.json("incident", "raw", day(60))
    with shop.connect():  # another program holds it
        shop.json("report", "--output", shop.root / "r.html")
    assert "main.mart" in (shop.root / "r.html").read_text(encoding="utf-8").partition("Warnings that are ready")[2]


def test_a_project_that_never_ran_has_a_report_too(project):
    project.model("raw", "SELECT 1")
    html = page(project, 0)
    assert "There were no incidents" in html and "not run" in html


@pytest.mark.parametrize(
    ("directives", "rows"),
    [
        (["constraint: id UNIQUE"], "1,ann-lee\n1,bo-ek"),
        (["kind: merge", "unique_key: id"], "1,ann-lee\n1,bo-ek"),
        (["audit: golden('golden.csv')"], "1,ann-lee\n2,bo-ek"),
        (["kind: append", "unique_key: id"], "1,ann-lee\n2,bo-ek,extra"),
        (["kind: append", "unique_key: id"], "1,ann-lee\ntwo,bo-ek"),
    ],
)
def test_a_message_may_quote_the_value_at_fault_but_not_its_row(project, directives, rows):
    project.model("people", "FROM 'people.csv'", *directives)
    for name in ("people.csv", "golden.csv"):
        project.write(name, "id,name\n0,zed\n")
    project.run("--now", morning_after(0))
    project.write("people.csv", f"id,name\n{rows}\n")
    project.run("--now", morning_after(1))
    html = page(project, 1)
    assert "<article" in html and not re.search("ann-lee|bo-ek", html)
