"""A delivery never turns a column into text, and a cursor is no text that sorts wrongly."""

import pytest

from tests.engine.feeds import KEYED, KEYLESS, MERGE, PARTITION, Feed

KINDS = [(), KEYED, MERGE, PARTITION, ("kind: append", "incremental: day")]
NUMERIC = "quarantine: CHECK (try_cast(v AS DOUBLE) IS NOT NULL)"


@pytest.mark.parametrize("directives", KINDS)
def test_a_word_among_stored_numbers_is_held_until_forward_only_retypes_the_column(project, directives):
    feed = Feed(project, *directives)
    feed.load("id,day,v 1,1,5")
    feed.put("id,day,v 2,2,pending 3,2,7")
    for options in (["--dry-run"], []):
        held = feed.run(*options)
        assert held["status"] == "held"
        assert "1 row with text that does not fit, such as 'pending'" in held["message"]
        (new_file,) = held["new_files"]
        assert f"New since the last write: {new_file}." in held["message"]
    assert feed.stored() == [(1, 1, 5)]
    assert feed.run("--forward-only")["notes"][-1] == "the delivery retypes the column v (BIGINT to VARCHAR)"
    assert feed.stored("v")[-2:] == [("7",), ("pending",)]


@pytest.mark.parametrize("directives", [(), KEYED])
@pytest.mark.parametrize(
    ("query", "type_", "values"),
    [
        ("SELECT id, try_cast(v AS INT) AS v FROM 'e.csv'", "INTEGER", [5, None]),
        ("SELECT id, v::VARCHAR AS v FROM 'e.csv'", "VARCHAR", ["5", "pending"]),
        ("FROM 'e.csv' WHERE v <> 'pending'", "BIGINT", [5]),
    ],
)
def test_an_edit_settles_a_stray_word(project, directives, query, type_, values):
    feed = Feed(project, *directives)
    feed.load("id,v 1,5")
    feed.load("id,v 1,5 2,pending")
    feed.edit(query)
    assert feed.run()["status"] == "ok"
    assert (feed.types()["v"], [v for _, v in feed.stored()]) == (type_, values)


def test_an_edit_of_something_else_does_not_let_a_stray_word_in(project):
    feed = Feed(project)
    feed.load("id,v 1,5")
    feed.edit("SELECT *, 1 AS more FROM 'e.csv'")
    assert feed.load("id,v 2,pending")["status"] == "held"


def test_a_table_follows_a_model_whose_column_was_retyped(project):
    feed = Feed(project, *KEYED)
    project.model("copy", "FROM s.e")
    feed.put("id,v 1,5")
    project.run()
    feed.load("id,v 2,pending", "--forward-only")
    assert project.run().code == 0


@pytest.mark.parametrize(
    ("stored", "text", "type_"),
    [
        ("1", "'12.0'", "INTEGER"),
        ("1", "'2.50'", "DOUBLE"),
        ("1", "'007'", None),
        ("0.5::DOUBLE", "'9007199254740993'", "BIGINT"),
        ("0.5::DOUBLE", "'0.12345678901234567890'", None),
        ("1.25", "'1.50'", "DECIMAL(3,2)"),
        ("DATE '2026-01-01'", "'2026-01-02 03:00'", "TIMESTAMP"),
        ("DATE '2026-01-01'", "'04-01-26'", None),
        ("TIMESTAMP '2026-01-01'", "'2026-01-02 03:00:00+02'", None),
        ("true", "'no'", "BOOLEAN"),
        ("true", "'maybe'", None),
        ("[1]", "['x']", None),
        ("{'a': 1, 'b': 'x'}", "{'a': '2', 'b': 'y'}", "STRUCT(a INTEGER, b VARCHAR)"),
        ("{'a': 1, 'b': 'x'}", "{'a': 'n/a', 'b': 'y'}", None),
        ("[{'a': 0.5::DOUBLE}]", "[{'a': '1', 'b': 2}]", "STRUCT(a DOUBLE, b INTEGER)[]"),
        ("MAP {'a': 1}", "MAP {'b': '2'}", "MAP(VARCHAR, INTEGER)"),
        ("MAP {'a': 1}", "MAP {'b': '007'}", None),
        ("{'a': 1}", "'n/a'", None),
        ("NULL::INT", "'n/a'", "VARCHAR"),
    ],
)
def test_text_fits_only_if_its_value_arrives_unchanged(project, stored, text, type_):
    feed = Feed(project, query="FROM src")
    for value in (stored, text):
        project.sql(f"CREATE OR REPLACE TABLE src AS SELECT {value} AS v")
        status = feed.run()["status"]
    assert (feed.types()["v"] if status == "ok" else None) == type_


@pytest.mark.parametrize("directives", KINDS)
def test_a_quarantined_word_leaves_the_other_rows_their_type(project, directives):
    feed = Feed(project, *directives, NUMERIC, "quarantine: v > 0")
    feed.load("id,day,v 1,1,10.5")
    delivery = "id,day,v 1,1,10.50 2,2,5.50 3,2,unknown 4,2,-1"
    assert feed.load(delivery)["quarantined"] == 2
    again = feed.load(f"{delivery} 5,3,1")
    assert (again["status"], again["quarantined"], feed.stored("v")) == ("ok", 2, [(1.0,), (5.5,), (10.5,)])
    assert any("set aside" in note for note in again["notes"]) == (not directives)
    assert "unknown" in project.call("rows", "s.e", "try_cast").stdout
    later = feed.load("id,day,v 6,4,2.5")
    assert (later["quarantined"], feed.types()["v"]) == (2 if directives else 0, "DOUBLE")


@pytest.mark.parametrize("directives", [KEYED, MERGE, PARTITION])
def test_a_correction_replaces_a_quarantined_word(project, directives):
    feed = Feed(project, *directives, NUMERIC)
    feed.load("id,day,v 1,1,10")
    assert feed.load("id,day,v 2,2,unknown")["quarantined"] == 1
    assert feed.load("id,day,v 2,2,7")["quarantined"] == 0
    assert feed.stored("v") == [(7,), (10,)]


def test_a_word_that_no_quarantine_catches_is_held(project):
    feed = Feed(project, *KEYED, "quarantine: id > 0")
    feed.load("id,v 1,10")
    assert feed.load("id,v -2,unknown 3,pending")["status"] == "held"


def test_an_edit_and_a_full_refresh_keep_the_type_beside_a_quarantined_word(project):
    feed = Feed(project, *KEYED, NUMERIC)
    feed.load("id,v 1,10")
    feed.load("id,v 1,10 2,unknown")
    feed.edit("SELECT *, 1 AS more FROM 'e.csv'")
    for options in ([], ["--full-refresh"]):
        assert (feed.run(*options)["quarantined"], feed.stored()) == (1, [(1, 10, 1)])


@pytest.mark.parametrize(
    ("values", "sorts"),
    [
        (["9"], False),
        (["100", "101"], False),
        (["n9", "n10"], False),
        (["13/03/2024"], False),
        (["2024-3-9"], False),
        (["9 Mar 2024"], False),
        (["2024-03-09 9:00"], False),
        (["0099", "0100"], True),
        (["20240309"], True),
        (["2024-03-09T09:00:00Z"], True),
        (["2024-03"], True),
        (["2024-W09"], True),
        (["ORD-0009", "ORD-0010"], True),
    ],
)
def test_a_text_cursor_has_to_sort_as_its_values_do(project, values, sorts):
    line = Feed(project, *KEYLESS, query=f"SELECT unnest({values}) AS ts").run()
    assert line["status"] == ("ok" if sorts else "error")
    assert sorts or "Cast it in the query" in line["message"]


def test_a_padded_cursor_may_fill_its_width(project):
    feed = Feed(project, *KEYLESS, query="FROM read_csv('e.csv', all_varchar = true)")
    assert [feed.load(f"ts {value}")["status"] for value in ("099", "100", "1000")] == ["ok", "ok", "error"]


@pytest.mark.parametrize("directives", [(), KEYED])
@pytest.mark.parametrize(
    ("stored", "arriving", "status"),
    [
        ("'2026-01-01'::TIMESTAMP_NS", "'pending'", "held"),
        ("'2026-01-01'::TIMESTAMP_MS", "'pending'", "held"),
        ("'2026-01-01'::TIMESTAMP_NS", "'2026-01-02T03:00:00'", "ok"),
        ("5", "'[1]'::JSON", "held"),
        ("5", "'6'::JSON", "ok"),
        ("{'a': 5}", "{'a': '[1]'::JSON}", "held"),
    ],
)
def test_a_time_of_any_precision_is_guarded_and_json_counts_as_text(project, directives, stored, arriving, status):
    feed = Feed(project, *directives, query="FROM src")
    project.sql(f"CREATE TABLE src AS SELECT 1 AS id, {stored} AS v")
    feed.run()
    types = feed.types()
    project.sql(f"CREATE OR REPLACE TABLE src AS SELECT 2 AS id, {arriving} AS v")
    assert (feed.run()["status"], feed.types()) == (status, types)


def test_a_query_that_a_stray_word_breaks_names_the_file_and_the_column(project):
    feed = Feed(project, *KEYED, query="SELECT id, v * 2 AS twice FROM 'e.csv'")
    feed.load("id,v 1,5")
    line = feed.load("id,v 2,pending 3,1 4,1 5,1")
    assert line["status"] == "error"
    assert "e.csv: v is read as text" in line["notes"][0]


SINCE_LAST = "FROM 'e.csv' WHERE ts > getvariable('incr_last_value')"


def test_the_default_initial_value_hides_no_text(project):
    feed = Feed(project, *KEYLESS, query=SINCE_LAST)
    assert feed.load("ts 0001 0002")["rows"] == 2
    assert feed.run("--full-refresh")["rows"] == 2


@pytest.mark.parametrize("earlier", [[], ["ts,v 2024-03-01,1"]])
def test_dates_that_are_read_as_text_stop_a_load_that_filters_on_them(project, earlier):
    feed = Feed(project, *KEYLESS, query=SINCE_LAST)
    for text in earlier:
        feed.load(text)
    line = feed.load("ts,v 04-Mar-2024,1")
    assert line["status"] == "error"
    assert "dateformat = '%d-%b-%Y'" in line["notes"][0]


def test_numbers_in_a_cursor_of_dates_are_reported_with_both_types(project):
    feed = Feed(project, *KEYLESS, query=SINCE_LAST)
    feed.load("ts 2024-03-01")
    assert "BIGINT and type DATE" in feed.load("ts 45353")["message"]
