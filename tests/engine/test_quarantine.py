"""@quarantine sets offending rows aside, on every kind that writes rows."""

import pytest

from ondatra_tui.results import Remedy, Status
from ondatra_tui.workspace.watch.run_queue import RunRequest
from tests.engine.feeds import KEYED, KEYLESS, MERGE, NAME, PARTITION, Feed, verdicts

POSITIVE, LOOSE = "quarantine: v > 0", "quarantine: v > -5"
QUARANTINE = '_ondatra."quarantine/s.e"'
TIMED_MERGE = (*MERGE, "incremental: ts")
KINDS = {
    "table": (),
    "append": ("kind: append",),
    "append with a cursor": KEYLESS,
    "append with a key": KEYED,
    "merge": MERGE,
    "partition": PARTITION,
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def orders(ids, bad=()):
    return " ".join(["id,ts,day,v", *(f"{id_},{id_},{id_ // 10},{-1 if id_ in bad else 5}" for id_ in ids)])


def counts(line):
    assert line["status"] == "ok", line["message"]
    return line["rows"], line["quarantined"]


def aside(feed, columns="id"):
    return feed.project.sql(f"SELECT {columns} FROM {QUARANTINE} ORDER BY ALL")


@every_kind
def test_a_bad_row_is_set_aside_once(project, kind):
    feed = Feed(project, *kind, POSITIVE)
    line = feed.load(orders(range(9), [7]))
    assert (counts(line), verdicts(line), line["checks"][0]["value"]) == ((8, 1), ["pass"], 1)
    assert counts(feed.run()) == counts(feed.run("--force")) == (8, 1)
    assert counts(feed.load(orders(range(20), [7, 12]))) == (18, 2)
    assert aside(feed, "id, _ondatra_checks") == [(7, ["v > 0"]), (12, ["v > 0"])]


@pytest.mark.parametrize("kind", [(), KEYED, MERGE, PARTITION])
def test_a_bad_row_loads_when_the_check_is_loosened(project, kind):
    feed = Feed(project, *kind, POSITIVE)
    feed.load(orders(range(20), [7, 12]))
    feed.edit("FROM 'e.csv'", *kind, LOOSE)
    assert counts(feed.run()) == (20, 0)
    assert feed.stored("id") == [(id_,) for id_ in range(20)]


@every_kind
def test_more_than_ten_rows_and_a_tenth_roll_the_write_back(project, kind):
    feed = Feed(project, *kind, POSITIVE)
    feed.load(orders(range(10), [7]))
    line = feed.load(orders(range(50), [7, *range(20, 31)]))
    assert (line["status"], line["rows"], line["quarantined"]) == ("failed", 9, 1)
    assert "over both 10 rows and a tenth" in line["message"]
    assert "set aside" not in "".join(line["notes"])
    assert aside(feed) == [(7,)]
    assert counts(feed.load(orders(range(130), [7, *range(20, 31)]))) == (118, 12)


def test_allow_replaces_the_default_limit(project):
    feed = Feed(project, f"{POSITIVE} ALLOW 0")
    assert feed.load(orders(range(50), [7]))["status"] == "failed"
    feed.edit("FROM 'e.csv'", f"{POSITIVE} ALLOW 60%")
    assert counts(feed.load(orders(range(50), range(30)))) == (20, 30)


def test_a_row_lists_every_check_that_it_failed_and_audits_see_only_the_rest(project):
    feed = Feed(project, POSITIVE, "quarantine: id < 7 WHERE id <> 8", "audit: min(v) > 0")
    assert counts(feed.load(orders(range(9), [7]))) == (8, 1)
    assert aside(feed, "_ondatra_checks") == [(["v > 0", "id < 7 WHERE id <> 8"],)]


@pytest.mark.parametrize("kind", [(), KEYED, MERGE, PARTITION])
def test_a_corrected_row_leaves_quarantine(project, kind):
    feed = Feed(project, *kind, POSITIVE)
    feed.load(orders(range(9), [7]))
    assert counts(feed.load(orders(range(9)))) == (9, 0)


@pytest.mark.parametrize("kind", [KEYED, MERGE])
@pytest.mark.parametrize("archived", [False, True])
def test_a_row_with_a_key_is_released_though_the_source_no_longer_has_it(project, kind, archived):
    feed = Feed(project, *kind, POSITIVE)
    feed.load(orders(range(9), [7]))
    feed.load(orders([9]))
    if archived:
        (project.root / "e.csv").unlink()
    feed.edit("FROM 'e.csv'", *kind)
    line = feed.run()
    assert counts(line) == (10, 0)
    assert "released 1 row from quarantine" in line["notes"]


@pytest.mark.parametrize("kind", [("kind: append",), KEYLESS])
@pytest.mark.parametrize("checks", [[LOOSE], []])
@pytest.mark.parametrize("corrected_in", ["e.csv", "e2.csv"])
def test_a_row_without_a_key_is_never_loaded_beside_its_correction(project, kind, checks, corrected_in):
    feed = Feed(project, *kind, POSITIVE, query="FROM 'e*.csv'")
    feed.load(orders([7], [7]))
    project.write(corrected_in, "id,ts,day,v\n7,7,0,3\n")
    feed.run()
    feed.edit("FROM 'e*.csv'", *kind, *checks)
    line = feed.run()
    assert counts(line) == counts(feed.run("--force")) == (1, 1)
    assert "left 1 row in quarantine that would pass now" in line["notes"][0]
    assert feed.stored("v") == [(3,)]


def test_a_rebuild_that_would_load_a_quarantined_row_without_a_key_is_held(project):
    feed = Feed(project, *KEYLESS, POSITIVE)
    feed.load("id,ts,v 7,7,-1 7,7,3")
    feed.edit("SELECT *, 1 AS w FROM 'e.csv'")
    assert counts(feed.run()) == (1, 1)
    feed.edit("SELECT *, 1 AS w FROM 'e.csv' WHERE true", *KEYLESS, LOOSE)
    line = feed.run()
    assert line["status"] == "held" and "would load 1 quarantined row" in line["message"]
    assert counts(feed.run("--forward-only")) == (1, 1)
    assert counts(feed.run("--full-refresh")) == (2, 0)


def test_a_row_without_a_key_loads_once_it_is_deleted_from_quarantine(project):
    feed = Feed(project, *KEYLESS, POSITIVE)
    feed.load(orders(range(9), [6, 7]))
    feed.edit("FROM 'e.csv'", *KEYLESS, LOOSE)
    assert counts(feed.run()) == (7, 2)
    project.sql(f"DELETE FROM {QUARANTINE} WHERE id = 7")
    assert counts(feed.run("--force")) == (8, 1)


def test_adding_a_key_releases_only_the_rows_that_were_not_corrected(project):
    feed = Feed(project, *KEYLESS, POSITIVE)
    feed.load(orders(range(9), [6, 7]))
    feed.load(orders([7]))
    feed.edit("FROM 'e.csv'", *KEYED, LOOSE)
    assert counts(feed.run("--forward-only")) == (9, 0)
    assert feed.stored("id, v")[6:8] == [(6, -1), (7, 5)]


def test_a_correction_in_a_later_file_wins_over_the_bad_row_that_is_still_there(project):
    feed = Feed(project, *KEYED, POSITIVE, query="FROM 'e*.csv'")
    feed.load(orders(range(9), [7]))
    project.write("e2.csv", "id,ts,day,v\n7,7,0,3\n")
    assert counts(feed.run()) == counts(feed.run("--full-refresh")) == (9, 0)


@pytest.mark.parametrize("kind", [KEYED, MERGE, ("kind: partition", "group_key: id")])
def test_a_row_that_lacks_its_key_can_be_set_aside(project, kind):
    feed = Feed(project, *kind, "quarantine: id NOT NULL")
    assert counts(feed.load("id,v 1,1 ,2")) == (1, 1)
    assert counts(feed.load("id,v 1,1 ,2 3,3 ,4")) == (2, 2)
    assert counts(feed.load("id,v ,5")) == (2, 3)
    feed.edit("FROM 'e.csv'", *kind)
    assert counts(feed.load("id,v 1,1")) == (2, 3)


def test_a_bad_update_leaves_the_stored_row_and_an_older_row_does_not_correct_it(project):
    feed = Feed(project, *TIMED_MERGE, POSITIVE)
    feed.load("id,ts,v 1,1,5")
    assert counts(feed.load("id,ts,v 1,3,-1")) == counts(feed.load("id,ts,v 1,2,6")) == (1, 1)
    assert feed.stored() == [(1, 2, 6)]
    feed.edit("FROM 'e.csv'", *TIMED_MERGE, LOOSE)
    assert counts(feed.run()) == (1, 0)
    assert feed.stored() == [(1, 3, -1)]


def test_rows_that_were_stored_before_the_check_stay_in_the_table(project):
    feed = Feed(project, *KEYED)
    feed.load(orders(range(9), [7]))
    feed.edit("FROM 'e.csv'", *KEYED, POSITIVE)
    assert counts(feed.load(orders(range(12), [7, 10]))) == (11, 1)


def test_a_row_is_released_when_the_row_that_it_references_arrives(project):
    project.model("s.parent", "SELECT 1 AS id")
    feed = Feed(project, *KEYED, "quarantine: v REFERENCES s.parent(id)")
    assert counts(feed.load("id,v 1,1 2,2")) == (1, 1)
    project.model("s.parent", "SELECT unnest([1, 2]) AS id")
    assert counts(feed.run()) == (2, 0)


def test_a_quarantined_row_keeps_its_values_when_the_columns_change(project):
    feed = Feed(project, *KEYED, POSITIVE)
    feed.load("id,v,note 1,1, 2,-1,late")
    assert counts(feed.load("id,v,note,x 3,1.5,4,a")) == (2, 1)
    assert aside(feed, "v, note, x") == [(-1, "late", None)]


def test_an_edit_that_would_lose_quarantined_rows_is_held(project):
    feed = Feed(project, *KEYED, POSITIVE)
    feed.load(orders(range(9), [8]))
    feed.put(orders(range(8)))
    feed.edit("FROM 'e.csv' WHERE true")
    assert feed.run()["status"] == "held"
    assert counts(feed.run("--forward-only")) == (8, 1)


def test_a_row_that_is_corrected_in_quarantine_loads_with_a_forced_run(project):
    feed = Feed(project, *KEYED, POSITIVE)
    feed.load(orders(range(9), [7]))
    feed.load(orders([9]))
    project.sql(f"UPDATE {QUARANTINE} SET v = 3 WHERE id = 7")
    assert counts(feed.run("--force")) == (10, 0)


def test_a_dry_run_sets_nothing_aside(project):
    feed = Feed(project, *KEYED, POSITIVE)
    feed.load(orders(range(9), [7]))
    assert counts(feed.load(orders(range(12), [7, 10]), "--dry-run")) == (8, 1)
    assert aside(feed) == [(7,)]


def test_watch_holds_an_edit_that_releases_rows_until_it_is_confirmed(project):
    feed = Feed(project, *KEYED, POSITIVE)
    feed.load(orders(range(9), [7]))
    with project.watch() as watching:
        watching.until(NAME, quarantined=1)
        feed.edit("FROM 'e.csv'", *KEYED, LOOSE)
        held = watching.until(NAME, status=Status.HELD)
        assert (held.rows, held.quarantined, list(held.remedies)) == (8, 1, [Remedy.FORWARD_ONLY])
        watching.watcher.request(RunRequest(NAME, remedy=Remedy.FORWARD_ONLY))
        watching.until(NAME, status=Status.OK, rows=9, quarantined=0)


@pytest.mark.parametrize(
    ("directives", "message"),
    [
        (["quarantine: id UNIQUE"], "does not judge each row alone"),
        (["quarantine: v > 0 OVER LAST 1d OF ts"], "takes no window"),
        (["quarantine: v REFERENCES s.e(id)"], "reads s.e itself"),
        ([POSITIVE, "kind: view"], "not for a view"),
        (["quarantine: price > 0"], "there is no column price"),
        (["quarantine: CHECK (('x' || v)::INT > 0)"], "Could not convert"),
    ],
)
def test_a_check_that_cannot_quarantine_is_an_error_on_its_line(project, directives, message):
    line = Feed(project, *directives).load(orders(range(9)))
    assert line["status"] == "error"
    assert line["message"].startswith("models/s/e.sql:1: @quarantine: ") and message in line["message"]


def test_quarantine_is_not_for_an_external_model(project):
    project.model(NAME, "", "kind: external", POSITIVE)
    assert "not for an external model" in project.run()[NAME]["message"]


def test_rows_lists_the_quarantined_rows_and_those_of_a_rejected_delivery(project):
    feed = Feed(project, *KEYED, POSITIVE, "quarantine: id < 100")
    feed.load(orders(range(9), [7]))
    feed.load(orders([9]))
    assert project.json("rows", NAME, "v > 0") == [{"id": 7, "ts": 7, "day": 0, "v": -1}]
    assert project.json("rows", NAME, "id < 100") == []
    assert feed.load(orders(range(10, 30), range(10, 30)))["status"] == "failed"
    assert sorted(row["id"] for row in project.json("rows", NAME, "v > 0")) == [7, *range(10, 30)]


def test_the_history_has_the_rows_that_each_delivery_set_aside(project):
    feed = Feed(project, *KEYED, POSITIVE)
    for ids, bad in [(range(9), [7]), (range(19), [7]), (range(29), [7, 20, 21])]:
        feed.load(orders(ids, bad))
    assert [point["value"] for point in project.json("history", NAME, "v > 0")] == [1, 0, 2]
    assert project.json("status")[0]["quarantined"] == 3


def test_a_warning_that_fires_on_a_few_rows_can_be_promoted_to_quarantine(project):
    feed = Feed(project, "warning: v > 0", "warning: id UNIQUE")
    feed.load(orders(range(9), [7]))
    assert "collecting" in project.call("promote", NAME, "v > 0", "--to", "quarantine").output
    assert "each row alone" in project.call("promote", NAME, "UNIQUE", "--to", "quarantine", "--force").output
    project.json("promote", NAME, "v > 0", "--to", "quarantine", "--force")
    assert counts(feed.run()) == (8, 1)


def test_columns_sets_a_row_aside_once_whichever_of_them_offend(project):
    feed = Feed(project, "quarantine: COLUMNS('_id$') NOT NULL")
    assert counts(feed.load("a_id,b_id,v 1,1, ,2,2 3,,3 ,,4")) == (1, 3)


def test_status_keeps_a_quarantine_apart_from_a_warning_on_the_same_metric(project):
    Feed(project, POSITIVE, "warning: v > 0").load(orders(range(9), [7]))
    assert [check["value"] for check in project.json("status")[0]["checks"]] == [1, 0]


def test_an_update_stays_in_quarantine_while_other_keys_arrive_without_its_column(project):
    project.model("o", "FROM 'd.csv'", "kind: merge", "unique_key: id", "quarantine: price > 0")
    for rows in ("id,v,price\n1,a,5\n", "id,v,price\n1,a,-5\n", "id,v\n2,b\n"):
        project.write("d.csv", rows)
        line = project.run()["main.o"]
    assert (line["quarantined"], project.sql("FROM o ORDER BY id")) == (1, [(1, "a", 5), (2, "b", None)])


@every_kind
def test_a_selection_of_all_columns_judges_a_second_delivery(project, kind):
    feed = Feed(project, *kind, "quarantine: COLUMNS(*) >= 0")
    assert counts(feed.load(orders(range(1, 4), bad=[2]))) == (2, 1)
    assert counts(feed.load(orders(range(1, 6), bad=[2, 4]))) == (3, 2)


def test_a_condition_that_expands_to_several_is_an_error_as_on_other_levels(project):
    line = Feed(project, "quarantine: CHECK (COLUMNS(*) >= 0)").load(orders(range(1, 4), bad=[2]))
    assert line["status"] == "error" and "several values" in line["message"]
