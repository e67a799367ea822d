"""Every row of a result is loaded, is stored already, or is counted in a note."""

import pytest

from tests.engine.feeds import KEYED, KEYLESS, MERGE, Feed
from tests.harness import rows

SINCE_LAST = "FROM 'e.csv' WHERE ts >= getvariable('incr_last_value')"


@pytest.mark.parametrize("directives", [KEYED, MERGE])
def test_identical_rows_that_repeat_a_key_load_once_with_a_note(project, directives):
    feed = Feed(project, *directives, "constraint: id UNIQUE")
    assert "2 identical rows" in feed.load("id,v 2,b 1,a 2,b 2,b")["notes"][0]
    assert "1 identical row" in feed.load("id,v 3, 3, 1,a")["notes"][0]
    assert feed.stored() == [(1, "a"), (2, "b"), (3, None)]


def test_a_merge_keeps_the_stored_row_when_an_older_one_comes(project):
    feed = Feed(project, *MERGE, "incremental: ts")
    feed.load("id,ts,v 1,5,new 2,5,a 3,5,a")
    assert feed.load("id,ts,v 1,4,old 2,5,tie 3,6,b 4,1,late")["notes"] == [
        "ignored 1 row older than the stored one, by ts"
    ]
    assert feed.stored("id, v") == [(1, "new"), (2, "tie"), (3, "b"), (4, "late")]


@pytest.mark.parametrize("type_", ["DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS", "VARCHAR"])
def test_a_merge_corrects_a_row_that_is_dated_ahead_of_the_clock(project, type_):
    feed = Feed(project, *MERGE, "incremental: ts", query=f"SELECT id, ts::{type_} AS ts, v FROM 'e.csv'")
    feed.load("id,ts,v 1,2206-03-02,typo")
    assert not feed.load("id,ts,v 1,2026-03-02,fixed")["notes"]
    assert feed.stored("v") == [("fixed",)]


@pytest.mark.parametrize("first", ["id,ts 1,2206-03-02", "id,ts 0,2026-03-01 1,2206-03-02"])
def test_incr_last_value_ignores_a_value_ahead_of_the_clock(project, first):
    feed = Feed(project, *KEYED, "incremental: ts", query=SINCE_LAST)
    stored = feed.load(first)["rows"]
    line = feed.load("id,ts 2,2026-03-03")
    assert line["rows"] == stored + 1 and "2206-03-02" in line["notes"][0]


def test_forward_only_does_not_take_all_up_to_a_future_date_as_loaded(project):
    feed = Feed(project, *KEYLESS)
    feed.load("ts,v 2026-03-01,a 2206-03-02,typo")
    assert feed.load("ts,v 2026-03-02,b", "--forward-only")["rows"] == 3


def test_each_load_counts_the_late_rows_that_forward_only_skips(project):
    feed = Feed(project, *KEYLESS)
    feed.load("ts,v 1,a")
    feed.run("--forward-only")
    assert "skips 1 row" in feed.load("ts,v 1,a 1,late 2,b")["notes"][0]


def test_epoch_times_a_second_apart_are_not_float_noise(project):
    feed = Feed(project, "kind: append", "incremental: day")
    feed.load("day,ts 1,1709280000.25")
    assert "@unique_key" in feed.load("day,ts 1,1709280001.75")["message"]


@pytest.mark.parametrize("directives", [KEYLESS, KEYED, ("kind: append",)])
def test_a_row_that_differs_by_float_noise_is_counted(project, directives):
    feed = Feed(project, *directives)
    feed.load("id,ts,x 1,1,0.3 2,1,0.5")
    line = feed.load("id,ts,x 1,1,0.30000000000000004 2,1,0.5")
    assert line["rows"] == 2 and " 1 " in line["notes"][0]


@pytest.mark.parametrize(
    ("directives", "value", "status"), [(KEYED, 2, "ok"), (KEYLESS, 1.5 + 1e-12, "ok"), (KEYLESS, 2, "error")]
)
def test_rows_of_400_floats_can_be_compared(project, directives, value, status):
    feed = Feed(project, *directives)
    head = "id,ts," + ",".join(f"c{i}" for i in range(400))
    feed.load(f"{head} 1,1{',1.5' * 400}")
    line = feed.load(f"{head} 1,1{',1.5' * 399},{value}")
    assert (line["status"], line["rows"]) == (status, 1)
    assert "depth" not in (line["message"] or "")


def test_a_row_is_not_taken_for_a_stored_one_because_its_header_was_renamed(project):
    feed = Feed(project, *KEYLESS)
    feed.load("ts,price 1,10")
    assert "cost in place of price" in feed.load("ts,cost 1,7")["message"]
    assert feed.load("ts,cost 1,10 2,7")["rows"] == 2


def test_rows_stored_while_a_column_was_lacking_are_recognised_when_it_is_back(project):
    feed = Feed(project, *KEYLESS)
    assert [feed.load(text)["rows"] for text in ("ts,v,x 1,a,7", "ts,v 2,b", "ts,v,x 1,a,7 2,b,8 3,c,9")] == [1, 2, 3]


def test_a_new_time_zone_holds_a_keyless_append(project):
    feed = Feed(project, *KEYLESS, query="SELECT ts::TIMESTAMPTZ AS ts FROM 'e.csv'")
    feed.load("ts 2026-03-01T10:00:00")
    project.write("config/zone.sql", "SET TimeZone = 'America/New_York'")
    line = feed.run()
    assert (line["status"], line["rows"]) == ("held", 1)


def test_an_upstream_edit_holds_a_keyless_append_only_if_it_may_have_changed_stored_rows(project):
    feed = Feed(project, *KEYLESS, query="FROM raw.e")
    statuses = []
    for values in (("1", "2"), ("2",), ("1", "2", "3"), ("11", "12", "13")):
        project.model("raw.e", rows("ts", *values))
        statuses.append(feed.run()["status"])
    assert (statuses, feed.stored()) == (["ok", "ok", "ok", "held"], [(1,), (2,), (3,)])


def test_an_append_asks_for_no_restatement_of_rows_that_differ_only_in_their_time_of_loading(project):
    feed = Feed(project, *KEYED, "incremental: d", query="SELECT *, now() AS loaded FROM 'e.csv'")
    feed.load("id,d,v 1,2026-01-01,a 2,2026-01-02,b")
    assert feed.run()["notes"] == ["ignored 2 differing rows whose key is stored already"]
    assert "restate s.e 2026-01-02`" in feed.load("id,d,v 1,2026-01-01,a 2,2026-01-02,c")["notes"][1]


@pytest.mark.parametrize("type_", ["DATE", "TIMESTAMPTZ", "TIMESTAMP_NS", "VARCHAR"])
@pytest.mark.parametrize("directives", [KEYED, MERGE, ("kind: append",)])
def test_a_date_that_came_ahead_of_the_clock_hides_no_day_once_the_clock_nears_it(project, directives, type_):
    query = f"FROM (SELECT id, ts::{type_} AS ts FROM 'e.csv') WHERE ts > getvariable('incr_last_value')"
    feed, text = Feed(project, *directives, "incremental: ts", query=query), "id,ts 0,2026-03-05"
    for day in range(1, 8):
        text += f" {day},2026-03-0{day}"
        line = feed.load(text, "--now", f"2026-03-0{day + 1}T12:00:00Z")
    assert (line["rows"], line["notes"]) == (8, [])
