"""The rows command, sql --trial and --output."""

import csv

import duckdb
import pytest

from tests.harness import count, rows

FANNED_OUT = rows("id, amount, city", "2, 5, 'Oslo'", "1, 3, 'Rome'", "3, 9, 'Bern'", "2, 5, NULL", "1, 3, 'Pisa'")


def values(project, column, *args):
    return [row[column] for row in project.json(*args)]


def test_every_offending_row_of_a_rejected_write_is_printed(project):
    project.model("s.t", count(3), "constraint: id < 10")
    project.run()
    project.model("s.t", count(5000), "constraint: id < 10")
    assert values(project, "id", "rows", "s.t", "1") == list(range(10, 5000))
    assert project.column("SELECT count(*) FROM s.t") == [3]


def test_the_rows_of_a_repeated_key_stand_side_by_side_with_the_columns_that_differ(project):
    project.model("s.t", FANNED_OUT, "constraint: id UNIQUE")
    assert values(project, "id", "rows", "s.t", "UNIQUE") == [1, 1, 2, 2]
    assert "2 repeated keys, whose rows differ in city\n" in project.call("rows", "s.t", "UNIQUE").stdout


def test_a_null_key_offends_a_primary_key_and_repeats_nothing(project):
    query = rows("id, v", "NULL, [1]", "NULL, [2]", "1, [3]", "1, [3]", "2, [4]")
    project.model("s.t", query, "audit: id PRIMARY KEY", "audit: id UNIQUE")
    assert values(project, "id", "rows", "s.t", "PRIMARY") == [1, 1, None, None]
    assert values(project, "id", "rows", "s.t", "UNIQUE") == [1, 1]
    assert "1 repeated key, whose rows are identical" in project.call("rows", "s.t", "PRIMARY").stdout


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("id < 3 WHERE id % 2 = 0", [4]),
        ("id < 4 ALLOW 5", [4, 5]),
        ("id >= 0", []),
        ("min(id) >= 2", [0, 1]),
        ("max(id) BETWEEN 2 AND 3", [5, 4]),
        ("id SEQUENTIAL WHERE id <> 2", [3]),
        ("id REFERENCES s.other(id)", [4, 5]),
        ("golden('expected.csv')", [1, 2, 3, 4, 5, 9]),
    ],
)
def test_a_check_gives_the_rows_that_it_judged(project, check, expected):
    project.write("expected.csv", "id\n0\n9\n")
    project.model("s.other", count(4))
    project.model("s.t", count(6), f"warning: {check}")
    assert values(project, "id", "rows", "s.t", "1") == expected


def test_a_failure_that_no_single_row_causes_says_so(project):
    project.model("s.t", count(6), "audit: mean(id) > 100")
    done = project.call("rows", "s.t", "mean")
    assert done.exit_code == 1 and "models/s/t.sql:1: no single row offends this check" in done.stderr


def test_a_model_with_an_error_gives_that_error(project):
    project.model("s.t", "SELECT missing AS id", "audit: id > 0")
    done = project.call("rows", "s.t", "1")
    assert done.exit_code == 1 and "missing" in done.stderr and not done.stdout


def test_a_trial_query_sees_the_effect_downstream_and_leaves_no_trace(project):
    project.model("s.t", FANNED_OUT, "constraint: id UNIQUE")
    project.model("s.total", "SELECT sum(amount) AS total FROM s.t")
    assert project.json("sql", "--trial", "FROM s.total;") == [{"total": 25}]
    assert project.sql("FROM duckdb_tables() WHERE schema_name = 's'") == []
    assert [line["status"] for line in project.json("status")] == [None, None]


def test_a_trial_query_names_the_model_that_it_could_not_build(project):
    project.model("s.t", count(2))
    project.run()
    project.model("s.t", "SELECT missing AS id")
    done = project.call("sql", "--trial", "FROM s.t")
    assert "could not build s.t" in done.stderr and "2 rows" in done.stdout


@pytest.mark.parametrize("query", ["FROM s.t; COMMIT", "FROM s.t); COMMIT; FROM (SELECT 1", "COMMIT", ""])
def test_no_statement_commits_a_trial(project, query):
    project.model("s.t", count(2))
    assert project.call("sql", "--trial", query).exit_code == 1
    assert project.sql("FROM duckdb_tables() WHERE schema_name = 's'") == []


def test_no_text_in_a_csv_file_becomes_a_formula(project, tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", "\ta", " =a", "a=b"]
    project.model("s.t", rows('"=name", n', *(f"'{text}', -1" for text in texts)), "audit: n > 0")
    assert project.json("rows", "s.t", "1", "--output", "bad.csv") == [{"output": str(tmp_path / "bad.csv"), "rows": 7}]
    with (tmp_path / "bad.csv").open(newline="") as file:
        lines = list(csv.reader(file))
    assert lines == [["'=name", "n"], *([f"'{text}", "-1"] for text in texts[:-1]), ["a=b", "-1"]]


def test_a_parquet_file_keeps_the_values_as_they_are(project, tmp_path):
    project.model("s.t", "SELECT '=1' AS text, 9007199254740993 AS n")
    project.run()
    project.json("sql", "SELECT text, sum(n) AS n FROM s.t GROUP BY ALL", "--output", "t.parquet")
    assert duckdb.connect().execute("FROM read_parquet(?)", [str(tmp_path / "t.parquet")]).fetchall() == [
        ("=1", 9007199254740993)
    ]


def test_a_query_that_fails_leaves_an_earlier_file_alone(project, tmp_path):
    (tmp_path / "t.csv").write_text("kept")
    assert project.call("sql", "--trial", "SELECT 'a'::INT", "--output", "t.csv").exit_code == 1
    assert (tmp_path / "t.csv").read_text() == "kept"


@pytest.mark.parametrize(("name", "cause"), [("t.xlsx", ".csv or .parquet"), ("none/t.csv", "no folder none")])
def test_an_output_that_cannot_be_written_is_refused_first(project, name, cause):
    done = project.call("sql", "SELECT 1", "--output", name)
    assert done.exit_code == 2 and cause in done.stderr
