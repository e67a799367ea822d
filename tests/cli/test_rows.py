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


def test_only_the_failing_windows_give_rows_and_a_row_without_a_time_joins_the_newest(project):
    project.write("in.csv", "day,v\n2024-01-01,-1\n2024-01-02,2\n")
    project.model("s.t", "FROM 'in.csv'", "audit: v > 0 OVER LAST 1d OF day")
    assert project.run().code == 0
    project.write("in.csv", "day,v\n2024-01-01,-1\n2024-01-02,2\n2024-01-03,-3\n2024-01-04,4\n2024-01-05,-5\n,-6\n")
    assert sorted(values(project, "v", "rows", "s.t", "1")) == [-6, -5, -3]


def test_a_constraint_on_a_load_gives_only_the_new_rows(project):
    project.write("in.csv", "id,v\n1,-1\n")
    project.model("s.t", "FROM 'in.csv'", "kind: append", "unique_key: id")
    project.run()
    project.model("s.t", "FROM 'in.csv'", "kind: append", "unique_key: id", "constraint: v > 0", "warning: v >= 0")
    project.write("in.csv", "id,v\n1,-1\n2,-2\n3,3\n")
    assert values(project, "v", "rows", "s.t", "v > 0") == [-2]
    assert values(project, "v", "rows", "s.t", "v >= 0") == [-1, -2]


def test_a_held_model_gives_the_rows_of_the_result_that_was_held_back(project):
    project.model("s.t", count(3), "kind: append", "audit: id < 20")
    project.run()
    project.model("s.t", "SELECT 20 + i AS id FROM range(2) t(i)", "kind: append", "audit: id < 20")
    assert project.run().statuses() == {"s.t": "held"}
    assert values(project, "id", "rows", "s.t", "id < 20") == [20, 21]


def test_a_key_repeats_only_within_its_group(project):
    project.model(
        "s.t", rows("shop, id, v", "'a', 1, 1", "'b', 1, 2", "NULL, 1, 3", "NULL, 1, 4"), "audit: id UNIQUE BY shop"
    )
    assert sorted(values(project, "v", "rows", "s.t", "1")) == [3, 4]
    assert "1 repeated key, whose rows differ in v\n" in project.call("rows", "s.t", "1").stdout


def test_a_check_on_several_columns_names_the_one_in_which_each_row_offends(project):
    project.model("s.t", rows("a, b, c", "NULL, NULL, 1", "2, NULL, 2", "3, 3, 3"), "audit: COLUMNS(*) NOT NULL")
    assert sorted((row["(column)"], row["c"]) for row in project.json("rows", "s.t", "1")) == [
        ("a", 1),
        ("b", 1),
        ("b", 2),
    ]


def test_a_field_of_a_struct_can_be_the_repeated_key(project):
    project.model("s.t", "SELECT {id: i // 2} AS who, i AS v FROM range(3) t(i)", "audit: who.id UNIQUE")
    assert sorted(values(project, "v", "rows", "s.t", "1")) == [0, 1]


def test_a_run_that_shows_only_a_sample_names_the_command_for_all_rows(project):
    project.model("s.t", count(20), "constraint: id < 10")
    assert "`ondatra-tui rows s.t 1` prints them all" in project.call("run").stdout


def test_a_pivot_is_built_queried_and_saved(project):
    pivot = "PIVOT s.t ON city USING sum(amount)"
    project.model("s.t", FANNED_OUT)
    project.model("s.wide", pivot, "audit: row_count = 3")
    project.model("s.kept", pivot, "kind: merge", "unique_key: id")
    for _ in range(2):
        report = project.run("--force")
        assert (report.code, report["s.wide"]["rows"], report["s.kept"]["rows"]) == (0, 3, 3)
    assert len(project.json("sql", pivot)) == len(project.json("sql", "--trial", pivot)) == 3
    assert values(project, "rows", "sql", pivot, "--output", "t.csv") == [3]


@pytest.mark.parametrize("trial", [(), ("--trial",)])
def test_show_tables_lists_none_of_our_scratch_tables(project, trial):
    project.model("t", count(1), "kind: append")
    project.run()
    project.model("t", count(2), "kind: append")
    assert values(project, "name", "sql", "SHOW TABLES", *trial) == ["t"]


def test_a_query_changes_nothing(project):
    with duckdb.connect(project.root / "other.duckdb") as other:
        other.execute("CREATE SEQUENCE s; CREATE VIEW next AS SELECT nextval('s')")
    project.write("config/a.sql", "ATTACH 'other.duckdb';")
    project.model("t", count(1))
    project.run()
    for query in ("SELECT nextval('other.s')", "FROM enable_logging(storage = 'file', storage_path = 'logs')"):
        assert "makes changes" in project.call("sql", "--trial", query).stderr
    assert "read-only" in project.call("sql", "FROM other.next").stderr
    assert not (project.root / "logs").exists()


def test_output_replaces_no_file_that_a_model_reads(project, tmp_path):
    data, golden = project.write("data/a.csv", "id\n1\n"), project.write("golden.csv", "id\n2\n")
    project.model("t", "FROM 'data/*.csv'", "warning: golden('golden.csv')")
    project.run()
    (tmp_path / "link.csv").symlink_to(data)
    for *command, path in (("sql", "SELECT 5", data), ("sql", "SELECT 5", "link.csv"), ("rows", "t", "1", golden)):
        assert "main.t reads" in project.call(*command, "--output", path).stderr
    project.json("sql", "FROM t", "--output", golden)
    assert data.read_text() == golden.read_text() == "id\n1\n"


@pytest.mark.parametrize(
    "value",
    [
        "INTERVAL 1600 MICROSECOND",
        "INTERVAL 2000 HOUR",
        "-INTERVAL 1 DAY",
        "INTERVAL 2 SECOND",
        "{a: [INTERVAL 1 MICROSECOND]}",
        "{a: [9007199254740993::HUGEINT]}",
        "TIMETZ '10:00:00+02'",
    ],
)
def test_parquet_keeps_what_its_own_types_would_round(project, value):
    project.json("sql", "--trial", f"SELECT {value} AS v", "--output", "t.parquet")
    assert duckdb.connect().execute(f"SELECT v::VARCHAR = ({value})::VARCHAR FROM 't.parquet'").fetchall() == [(True,)]


def test_a_saved_file_keeps_the_order_of_the_query(project, tmp_path):
    project.write("config/a.sql", "SET preserve_insertion_order = false;")
    project.json("sql", "--trial", "FROM range(400000) ORDER BY 1 DESC", "--output", "t.csv")
    assert (tmp_path / "t.csv").read_text().split()[1:] == [str(n) for n in reversed(range(400000))]
