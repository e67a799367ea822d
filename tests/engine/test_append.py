import pytest

from tests.engine.feeds import KEYED, KEYLESS, Feed, verdicts
from tests.harness import rows


def test_ties_late_rows_and_twins_are_loaded_once_whether_the_source_keeps_or_drops_rows(project):
    feed = Feed(project, *KEYLESS)
    deliveries = ["", "10,a", "10,a 10,b 9,c", "9,c 9,c", "11,d 11,d"]
    assert [feed.load(f"ts,v {each}")["rows"] for each in deliveries] == [0, 1, 3, 4, 6]
    assert not feed.run("--force")["written"]
    assert feed.stored() == [(9, "c"), (9, "c"), (10, "a"), (10, "b"), (11, "d"), (11, "d")]


@pytest.mark.parametrize("directives", [KEYLESS, ("kind: append",)])
def test_a_possible_correction_is_an_error_that_asks_for_a_key(project, directives):
    feed = Feed(project, *directives)
    feed.load("ts,v 1,a")
    line = feed.load("ts,v 1,b 2,c")
    assert (line["status"], line["rows"]) == ("error", 1)
    assert "@unique_key" in line["message"] and "v=b" in line["message"]


def test_a_stored_key_is_never_appended_again_and_the_run_counts_those_that_differ(project):
    feed = Feed(project, *KEYED)
    feed.load("id,v 1,a 2,b")
    assert "1 differing row" in feed.load("id,v 1,changed 2,b 3,c")["notes"][0]
    assert feed.stored() == [(1, "a"), (2, "b"), (3, "c")]


def test_a_key_makes_a_load_time_column_harmless(project):
    feed = Feed(project, *KEYED, "incremental: ts", query="SELECT *, now() AS loaded FROM 'e.csv'")
    feed.load("id,ts 1,10")
    assert feed.load("id,ts 1,10 2,10")["rows"] == 2


def test_rows_are_recognised_by_null_nan_nested_and_noisy_values(project):
    odd = "NULL::INT AS n, 'nan'::DOUBLE AS nan, [ts, NULL] AS a, {'k': ts} AS b"
    feed = Feed(project, "kind: append", query=f"SELECT *, {odd} FROM 'e.csv'")
    feed.load("ts,x 1,0.3")
    assert feed.load("ts,x 1,0.30000000000000004 2,0.5")["rows"] == 2


def test_a_column_named_rowid_is_a_column_like_any_other(project):
    feed = Feed(project, "kind: append")
    feed.load("rowid,v 1,a")
    assert feed.load("rowid,v 1,a 1,b 1,c")["rows"] == 3


def test_rows_stored_before_a_column_came_are_recognised_without_it(project):
    feed = Feed(project, *KEYLESS)
    deliveries = ["ts,v 1,a", "ts,v,x 1,a,7 2,b,8", "ts,v,x,y 1,a,7,p 2,b,8,q 3,c,9,r"]
    assert [feed.load(each)["rows"] for each in deliveries] == [1, 2, 3]
    assert feed.load("ts,v,x,y 1,a,7,p 1,late,0,z 2,b,8,q 3,c,9,r")["rows"] == 4


def test_of_two_rows_that_differ_in_a_new_column_alone_the_one_with_a_value_is_new(project):
    feed = Feed(project, *KEYLESS)
    feed.load("ts,v 1,a 2,a")
    feed.load("ts,v,x 1,a, 1,a,7 2,a,8 2,a,")
    assert feed.stored("ts, x") == [(1, 7), (1, None), (2, 8), (2, None)]


@pytest.mark.parametrize(
    ("initial", "cursor", "last", "values"),
    [
        ((), "ts", "LAST", ("2026-01-01", "2026-01-02")),
        ((), "ts", "LAST - INTERVAL 1 HOUR", ("2026-01-01", "2026-01-02")),
        (("incremental_initial: 0",), "ts", "LAST - 0", ("1", "2")),
        (("incremental_initial: 0",), "ts", "LAST", ("1a", "2a")),
    ],
)
def test_the_query_can_read_the_stored_maximum(project, initial, cursor, last, values):
    variable = "getvariable('incr_last_value')"
    query = f"SELECT *, {variable}::TEXT AS seen FROM 'e.csv' WHERE {cursor} > {last.replace('LAST', variable)}"
    feed = Feed(project, *KEYED, "incremental: ts", *initial, query=query)
    feed.load(f"id,ts 1,{values[0]}")
    feed.load(f"id,ts 1,{values[0]} 2,{values[1]}")
    assert feed.stored("seen") == [("0" if initial else "1970-01-01",), (values[0],)]


def test_a_file_with_only_a_header_is_no_error_for_a_query_that_reads_the_maximum(project):
    feed = Feed(
        project, *KEYLESS, "incremental_initial: 0", query="FROM 'e.csv' WHERE ts > getvariable('incr_last_value')"
    )
    assert [feed.load(f"ts,v {each}")["status"] for each in ("", "9,a", "", "10,b oops,c")] == ["ok"] * 3 + ["error"]


@pytest.mark.file_only  # DuckLake stores no collations
def test_rows_that_a_collation_calls_equal_are_two_rows(project):
    feed = Feed(project, "kind: append", query="SELECT v COLLATE NOCASE AS v FROM 'e.csv'")
    feed.load("v a")
    feed.load("v a A")
    assert sorted(feed.stored()) == [("A",), ("a",)]


def test_a_numeric_cursor_without_an_initial_value_says_what_to_set(project):
    feed = Feed(project, *KEYLESS, query="FROM 'e.csv' WHERE ts > getvariable('incr_last_value')")
    assert "@incremental_initial" in feed.load("ts,v 1,a")["message"]


def test_row_constraints_judge_the_new_rows_and_uniqueness_all_of_them(project):
    feed = Feed(project, *KEYLESS)
    feed.load("id,ts -1,10")
    feed.edit("FROM 'e.csv'", *KEYLESS, "constraint: id > 0", "constraint: id PRIMARY KEY")
    assert verdicts(feed.run()) == ["skipped", "pass"]
    assert verdicts(feed.load("id,ts -1,10 1,11")) == ["pass", "pass"]
    assert verdicts(feed.load("id,ts 1,12 0,12")) == ["fail", "fail"]
    assert feed.stored("id") == [(-1,), (1,)]


def test_a_tightened_row_constraint_does_not_fail_a_load_that_is_over(project):
    feed = Feed(project, *KEYLESS, "constraint: id > 0 ALLOW 1")
    feed.load("id,ts -1,10")
    feed.edit("FROM 'e.csv'", *KEYLESS, "constraint: id > 0")
    assert verdicts(feed.run()) == ["skipped"]


@pytest.mark.parametrize(
    ("directives", "query", "shown"),
    [
        (KEYLESS, rows("ts, v", "NULL::INT, 'lost'"), "v=lost"),
        (KEYED, rows("id, v", "7, 1", "7, 2"), "id=7"),
        (("kind: merge", "unique_key: a, b"), rows("a, b, v", "1, 2, 0", "1, 2, 1", "1, 3, 0"), "a=1, b=2"),
        (("kind: merge", "unique_key: a, b"), rows("a, b", "1, NULL::INT"), "b=NULL"),
        (("kind: partition", "group_key: day"), rows("day, v", "NULL::INT, 5"), "v=5"),
        (KEYED, rows("idd", "1"), "idd"),
    ],
)
def test_a_bad_key_or_cursor_is_an_error_that_shows_it_on_a_first_run_too(project, directives, query, shown):
    line = Feed(project, *directives, query=query).run()
    assert (line["status"], line["rows"]) == ("error", None)
    assert shown in line["message"]
