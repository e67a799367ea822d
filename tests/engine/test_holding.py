"""Edits to a model whose rows may exist nowhere else."""

import pytest

from tests.engine.feeds import KEYED, KEYLESS, MERGE, Feed, verdicts
from tests.harness import count

UPPER = "SELECT ts, upper(v) AS v FROM 'e.csv'"


@pytest.fixture
def feed(project):
    """It holds a row that its source has dropped."""
    feed = Feed(project, *KEYLESS)
    feed.load("ts,v 1,a")
    feed.load("ts,v 2,b")
    return feed


def test_a_lossy_edit_is_held_with_the_stakes_the_ways_on_and_the_trials_checks(project, feed):
    project.model("s.after", "FROM s.e")
    feed.edit(UPPER, *KEYLESS, "audit: row_count = 2", "warning: v IN ('b')")
    feed.put("ts,v 2,b 3,c 4,d")
    report = project.run()
    line = report["s.e"]
    assert (report.code, report.statuses()) == (1, {"s.e": "held", "s.after": "blocked"})
    assert all(
        part in line["message"] for part in ("2 of 2 stored", "3 rows are waiting", "--full-refresh", "--forward-only")
    )
    assert report.values("s.e") == [3, 3]
    assert feed.run("--force")["status"] == "held"
    feed.edit("from   'e.csv' -- as it was", *KEYLESS)
    assert feed.run()["rows"] == 4


def test_forward_only_keeps_the_rows_and_for_good_skips_all_up_to_the_cursor(feed):
    feed.edit(UPPER)
    assert "skips 1 row" in feed.load("ts,v 2,b 3,c", "--forward-only")["notes"][0]
    feed.load("ts,v 2,b 2,late 3,c 3,tie")
    assert feed.stored() == [(1, "a"), (2, "b"), (3, "C"), (3, "TIE")]


def test_full_refresh_rebuilds_only_the_models_named(project, feed):
    project.model("s.after", "FROM s.e", "kind: append")
    assert project.run("--full-refresh").code == 2
    assert project.run("+s.after", "--full-refresh")["s.e"]["rows"] == 2
    assert feed.run("--full-refresh")["rows"] == 1


def test_a_full_refresh_that_fails_an_audit_discards_nothing(feed):
    feed.edit("FROM 'e.csv'", *KEYLESS, "audit: row_count > 1")
    assert verdicts(feed.run("--full-refresh")) == ["fail"]
    assert feed.stored() == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("SELECT i AS id, i / 10 AS x, 'new' AS y FROM range(4) t(i)", "ok"),
        ("SELECT (i * 0.1::DOUBLE) * (1 + 1e-12) AS x, i::INT AS ID FROM range(3) t(i)", "ok"),
        ("SELECT i AS id, i / 10 * (1 + 1e-8) AS x FROM range(3) t(i)", "held"),
        (count(3), "held"),
    ],
)
def test_an_edit_rebuilds_by_itself_only_if_every_stored_value_stays(project, query, status):
    feed = Feed(project, *MERGE, query="SELECT i AS id, i / 10 AS x FROM range(3) t(i)")
    feed.run()
    feed.edit(query)
    line = feed.run()
    assert (line["status"], line["written"]) == (status, status == "ok")


def test_an_edit_that_drops_one_of_two_twins_is_held(project):
    feed = Feed(project, "kind: append")
    feed.load("v a a")
    feed.edit("SELECT DISTINCT * FROM 'e.csv'")
    assert feed.run()["status"] == "held"


def test_a_macro_is_part_of_the_logic(project):
    project.write("config/m.sql", "CREATE MACRO f(x) AS x + 1")
    feed = Feed(project, *KEYED, query="SELECT 1 AS id, f(1) AS v")
    feed.run()
    project.write("config/m.sql", "CREATE MACRO f(x) AS x + 2")
    assert feed.run()["status"] == "held"


def test_leaving_the_stored_kind_is_held_even_if_no_row_is_lost(project):
    feed = Feed(project, *KEYED)
    feed.load("id,v 1,a")
    feed.edit("FROM 'e.csv'", "unique_key: id")
    assert feed.run()["status"] == "held"
    feed.edit("FROM 'e.csv'", "kind: view")
    assert "refused" in feed.run("--forward-only")["message"]
    feed.edit("FROM 'e.csv'", *MERGE)
    assert feed.run()["status"] == "held"
    assert feed.load("id,v 1,b", "--forward-only")["status"] == "ok"
    assert feed.stored() == [(1, "b")]


def test_forward_only_is_refused_if_the_stored_rows_break_the_new_key(project):
    feed = Feed(project, "kind: append")
    feed.load("id,v 1,a 1,b")
    feed.edit("FROM 'e.csv'", *MERGE)
    line = feed.load("id,v 1,c", "--forward-only")
    assert (line["status"], line["rows"]) == ("held", 2)


def test_run_takes_an_upstream_edit_as_meant(project):
    project.model("raw.e", count(2))
    feed = Feed(project, "kind: append", query="FROM raw.e")
    feed.run()
    project.model("raw.e", count(5))
    assert feed.run()["rows"] == 5
