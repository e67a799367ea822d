"""Stored rows are lost only when someone says so."""

import pytest

from tests.engine.feeds import KEYED, KEYLESS, MERGE, PARTITION, Feed


def group(day, rows):
    return " ".join(f"{day},{n}" for n in range(rows))


@pytest.mark.parametrize(("before", "after", "status"), [(10, 4, "held"), (10, 5, "ok"), (9, 1, "ok")])
def test_a_load_that_takes_over_half_of_a_large_group_is_held(project, before, after, status):
    feed = Feed(project, *PARTITION)
    feed.load(f"day,v {group(1, before)}")
    assert feed.load(f"day,v {group(1, after)} {group(2, 50)}")["status"] == status


def test_discard_confirms_the_loss_of_most_of_a_group(project):
    feed = Feed(project, *PARTITION)
    feed.load(f"day,v {group(1, 100)}")
    message = feed.load("day,v 1,7")["message"]
    assert "day = 1 from 100 to 1" in message
    assert "run s.e --discard" in message
    assert feed.run("--discard")["rows"] == 1
    assert project.call("run", "--discard").exit_code == 2


@pytest.mark.parametrize(
    ("directives", "stored", "result", "lost"),
    [
        (KEYED, "id,v 1,a 2,b", "id,v 1,x 2,y", 0),
        (KEYED, "id,v 1,a 2,b", "id,v 1,a 3,c 4,d", 1),
        (KEYLESS, "ts,v 1,a 1,b 2,c", "ts,v 1,x 2,y 2,z", 1),
        (PARTITION, "day,v 1,a 1,b", "day,v 1,x 1,y", 0),
        (PARTITION, "day,v 1,a 1,b", "day,v 2,a 2,b", 2),
        (("kind: append",), "d,v 2026-01-01,a 2026-01-02,b", "d,v 2026-01-02,a 2026-01-02,b", 1),
        (("kind: append",), "v,w 1,a 2,b", "v,w 3,c", 1),
    ],
)
def test_a_full_refresh_counts_the_rows_that_it_discards_and_so_does_a_dry_one(
    project, directives, stored, result, lost
):
    feed = Feed(project, *directives)
    feed.load(stored)
    feed.put(result)
    for options in (["--dry-run"], []):
        notes = feed.run("--full-refresh", *options)["note_details"]
        assert [note["rows"] for note in notes] == ([lost] if lost else [])


def test_a_full_refresh_with_a_plus_rebuilds_downstream_unless_that_loses_rows(project):
    feed = Feed(project, *KEYED)
    project.model("between", "FROM s.e", "kind: view")
    project.model("mart", 'FROM "between"', *KEYED)
    feed.put("id,v 1,1 2,1")
    project.run()
    feed.put("id,v 1,2 2,1")
    assert project.run("s.e+", "--full-refresh").code == 0
    assert project.column("SELECT v FROM mart ORDER BY id") == [2, 1]
    feed.put("id,v 1,3")
    held = project.run("s.e+", "--full-refresh")["main.mart"]
    assert (held["status"], held["rows"]) == ("held", 2)
    assert "would lose 1 of 2 stored rows" in held["message"]
    assert project.run("s.e+", "--full-refresh", "--discard").code == 0
    assert project.sql("FROM mart") == [(1, 3)]


def test_a_full_refresh_leaves_the_models_upstream_their_rows(project):
    feed = Feed(project, *KEYED)
    project.model("mart", "FROM s.e", *KEYED)
    feed.load("id 1")
    feed.put("id 2")
    assert project.run("+mart", "--full-refresh", "--discard")["s.e"]["rows"] == 2


def test_a_merge_takes_the_newest_version_of_a_key(project):
    feed = Feed(project, *MERGE, "incremental: ts")
    assert feed.load("id,ts,v 1,2,b 1,1,a 1,2,b")["status"] == "ok"
    line = feed.load("id,ts,v 1,3,c 1,3,d 1,4,e")
    assert (feed.stored(), line["notes"]) == ([(1, 4, "e")], ["ignored 2 rows older than the stored one, by ts"])
    assert "@unique_key is repeated" in feed.load("id,ts,v 1,5,f 1,5,g")["message"]


def test_an_older_version_does_not_correct_a_newer_one_that_is_set_aside(project):
    feed = Feed(project, *MERGE, "incremental: ts", "quarantine: v > 0")
    for _ in range(2):
        assert feed.load("id,ts,v 1,1,5 1,2,-1", "--force")["quarantined"] == 1
    assert feed.stored() == [(1, 1, 5)]
    assert (feed.load("id,ts,v 1,1,5 1,2,-1 1,3,7")["quarantined"], feed.stored()) == (0, [(1, 3, 7)])


@pytest.mark.parametrize("directives", [KEYED, MERGE])
def test_a_delivery_that_lacks_the_offending_column_leaves_the_row_in_quarantine(project, directives):
    feed = Feed(project, *directives, "quarantine: price > 0")
    feed.load("id,name,price 1,a,5 2,b,-1")
    assert (feed.load("id,name 2,c")["quarantined"], feed.stored()) == (1, [(1, "a", 5)])
    assert project.sql('SELECT name, price FROM _ondatra."quarantine/s.e"') == [("c", -1)]


def test_a_correction_that_lacks_a_column_keeps_the_quarantined_value_of_it(project):
    feed = Feed(project, *MERGE, "quarantine: price > 0")
    feed.load("id,name,price 1,a,5 2,b,-1")
    assert (feed.load("id,price 2,3")["quarantined"], feed.stored()) == (0, [(1, "a", 5), (2, "b", 3)])


def test_a_held_rebuild_downstream_stops_no_later_load(project):
    feed = Feed(project, *KEYED)
    project.model("mart", "FROM s.e", *KEYED)
    feed.put("id 1")
    project.run()
    feed.put("id 2")
    assert project.run("s.e+", "--full-refresh")["main.mart"]["status"] == "held"
    assert project.run().code == 0
    assert project.column("FROM mart ORDER BY id") == [1, 2]


@pytest.mark.parametrize(("good", "bad", "status"), [(0, 10, "held"), (4, 6, "held"), (5, 5, "ok"), (0, 11, "failed")])
def test_rows_that_go_into_quarantine_are_lost_to_their_group(project, good, bad, status):
    feed = Feed(project, *PARTITION, "quarantine: v >= 0")
    feed.load(f"day,v {group(1, 10)}")
    line = feed.load("day,v" + " 1,5" * good + " 1,-1" * bad)
    assert (line["status"], len(feed.stored())) == (status, good if status == "ok" else 10)
    if status == "held":
        assert f"day = 1 from 10 to {good}, not counting those that fail @quarantine" in line["message"]
        assert feed.run("--discard")["quarantined"] == bad
