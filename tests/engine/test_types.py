import pytest

from tests.engine.feeds import KEYLESS, MERGE, Feed


def source(project, key, value):
    """Another program's table, since a CSV file cannot say what type it means."""
    project.sql(f"CREATE OR REPLACE TABLE src AS SELECT {key} AS id, {value} AS v")


@pytest.mark.parametrize(
    ("stored", "arriving", "type_", "texts"),
    [
        ("1", "2.5", "DECIMAL(11,1)", ["1.0", "2.5"]),
        ("1", "5000000000", "BIGINT", ["1", "5000000000"]),
        ("1.5::DOUBLE", "2", "DOUBLE", ["1.5", "2.0"]),
        ("DATE '2026-01-01'", "TIMESTAMP '2026-01-02 03:00:00'", "TIMESTAMP",
         ["2026-01-01 00:00:00", "2026-01-02 03:00:00"]),
        ("7", "'007'", None, ["7"]),
        ("7", "'8'", "INTEGER", ["7", "8"]),
        ("7", "NULL::TEXT", "INTEGER", ["7", None]),
        ("NULL::TEXT", "[1]", "INTEGER[]", [None, "[1]"]),
        ("9007199254740993", "0.5::DOUBLE", None, ["9007199254740993"]),
        ("DATE '2026-01-01'", "5", None, ["2026-01-01"]),
        ("[1]", "5", None, ["[1]"]),
        ("{'a': 1}", "{'a': 2, 'b': 3}", "STRUCT(a INTEGER, b INTEGER)", ["{'a': 1, 'b': NULL}", "{'a': 2, 'b': 3}"]),
    ],
)  # fmt: skip
def test_a_type_is_widened_if_every_value_survives_and_is_held_otherwise(project, stored, arriving, type_, texts):
    feed = Feed(project, *MERGE, query="FROM src")
    source(project, 1, stored)
    feed.run()
    source(project, 2, arriving)
    assert feed.run()["status"] == ("ok" if type_ else "held")
    assert [(feed.types()["v"],)] == ([(type_,)] if type_ else project.sql(f"SELECT typeof({stored})"))
    assert [text for _, text in feed.stored("id, v::TEXT")] == texts


def test_an_empty_table_takes_the_results_types_and_an_empty_result_changes_none(project):
    feed = Feed(project, *MERGE)
    feed.load("id,v")
    feed.load("id,v 1,2.5")
    assert feed.load("id,v")["status"] == "ok"
    assert feed.types() == {"id": "BIGINT", "v": "DOUBLE"}


def test_one_bad_value_does_not_turn_the_cursor_into_text(project):
    feed = Feed(project, *KEYLESS)
    feed.load("ts,v 9,a")
    assert feed.load("ts,v 9,a 10,b oops,c")["status"] == "held"


@pytest.mark.parametrize(
    ("deliveries", "status"), [(("1.50,a", "1.50,a x,b"), "held"), (("1.50,a x,b", "1.50,a"), "ok")]
)
def test_a_key_that_text_would_spell_otherwise_is_not_loaded_twice(project, deliveries, status):
    feed = Feed(project, *MERGE)
    first, second = (feed.load(f"id,v {each}") for each in deliveries)
    assert (first["status"], second["status"], second["rows"]) == ("ok", status, first["rows"])


def test_a_key_may_become_text(project):
    feed = Feed(project, *MERGE)
    for delivery in ("1,a", "1,b 02,c", "1,d"):
        feed.load(f"id,v {delivery}", "--forward-only")
    assert feed.stored() == [("02", "c"), ("1", "d")]


@pytest.mark.file_only  # DuckLake stores no enums or collations
@pytest.mark.parametrize("type_", ["ENUM('b', 'y', 'Z')", "VARCHAR COLLATE NOCASE"])
def test_min_and_max_order_text_as_their_limits_do(project, type_):
    project.sql(f"CREATE TABLE grades(grade {type_}); INSERT INTO grades VALUES ('b'), ('y'), ('Z')")
    project.model("m", "FROM grades", "warning: max(grade) <= 'c'", "warning: min(grade) >= 'a'")
    report = project.run()
    assert (report.checks("main.m"), report.values("main.m")) == (["fail", "fail"], ["y", "Z"])
    assert [project.json("rows", "m", check) for check in ("max", "min")] == [[{"grade": "y"}], [{"grade": "Z"}]]


def test_freshness_names_the_newest_time_in_the_project_s_zone(project):
    project.write("config/zone.sql", "SET TimeZone = 'Europe/Berlin';")
    project.model("m", "SELECT TIMESTAMPTZ '2026-01-01 23:30:00+00' AS ts", "warning: freshness(ts, 1h)")
    (check,) = project.run("--now", "2026-01-02T01:30:00Z")["main.m"]["checks"]
    assert check["value"] == 7200 and "newest 2026-01-02 00:30:00" in check["message"]


def test_a_step_of_months_is_refused_by_name(project):
    project.model("m", "SELECT DATE '2026-01-31' AS day", "warning: day SEQUENTIAL(1mo)")
    assert "s, m, h, d or w" in project.run()["main.m"]["checks"][0]["message"]


@pytest.mark.file_only  # DuckLake stores no collations
@pytest.mark.parametrize(
    "check",
    [
        "row_count > 0 BY shop OVER LAST 1d OF day",
        "distribution(shop) STABLE(0) OVER LAST 1d OF day",
        "distribution(day) STABLE(0.5) BY shop",
        "distribution(shop) STABLE(0)",
    ],
)
def test_the_order_of_spellings_that_a_collation_calls_equal_changes_no_verdict(project, check):
    project.model("m", "FROM sales", f"warning: {check}")
    project.sql("CREATE TABLE sales(day DATE, shop VARCHAR COLLATE NOCASE)")
    for days in (["aA"], ["Aa", "aA"]):
        values = ", ".join(f"('2026-01-0{len(days) - at}', '{shop}')" for at, day in enumerate(days) for shop in day)
        project.sql(f"DELETE FROM sales; INSERT INTO sales VALUES {values}")
        report = project.run()
    assert report.checks("main.m") == ["pass"]
