"""Which tables are ours, and what becomes of one whose model file is gone."""

import pytest

from tests.harness import count

COMMENT = "SELECT comment FROM (FROM duckdb_tables() UNION ALL BY NAME FROM duckdb_views()) WHERE comment = 'Orders'"


@pytest.mark.parametrize("kind", ["table", "view", "append"])
def test_a_comment_holds_no_model_and_outlasts_a_rebuild(project, kind):
    project.write("a.csv", "id\n1\n")
    project.model("t", "FROM 'a.csv'", f"kind: {kind}")
    project.run()
    project.sql(f"COMMENT ON {'VIEW' if kind == 'view' else 'TABLE'} t IS 'Orders'")
    for text, rows in (("id\n1\n2\n", 2), ("id\n1\n2\n3\n", 3)):
        project.write("a.csv", text)
        line = project.run()["main.t"]
        assert (line["status"], line["rows"], project.column(COMMENT)) == ("ok", rows, ["Orders"])


def test_a_described_table_stays_ours_when_another_program_changes_its_rows(project):
    project.model("t", count(1))
    project.run()
    project.sql("COMMENT ON TABLE t IS 'Orders'")
    assert project.run().written() == set()
    for _ in range(2):
        project.sql("INSERT INTO t VALUES (7)")
        assert (project.run().code, project.column("FROM t")) == (0, [0])


@pytest.mark.parametrize("kind", ["table", "view"])
def test_what_another_program_replaced_and_described_is_held(project, kind):
    project.model("t", count(1), f"kind: {kind}")
    project.run()
    project.sql(f"COMMENT ON {kind} t IS 'Orders'")
    project.run()
    project.sql(f"CREATE OR REPLACE {kind} t AS SELECT 7 AS id; COMMENT ON {kind} t IS 'Orders'")
    assert (project.run().statuses(), project.column("FROM t")) == ({"main.t": "held"}, [7])


@pytest.mark.parametrize("kind", ["table", "view", "append"])
def test_reading_an_orphan_is_an_error_until_it_is_adopted(project, kind):
    file = project.model("raw.o", count(1), f"kind: {kind}")
    project.model("mart.t", "FROM raw.o")
    project.run()
    file.unlink()
    line = project.run()["mart.t"]
    assert line["status"] == "error" and "raw.o is an orphan" in line["message"]
    command = line["message"].partition(": ondatra-tui ")[2].split()
    assert project.json(*command) == [{"created": "models/raw/o.sql"}]
    assert project.run().statuses() == {"raw.o": "ok", "mart.t": "ok"}
    assert project.column("FROM raw.o") == project.column("FROM mart.t") == [0]
    assert "already has a model" in project.call(*command).stderr


def test_a_renamed_incremental_model_says_where_its_old_rows_are(project):
    file = project.model("raw.o", count(2), "kind: append")
    project.run()
    file.rename(file.with_name("orders.sql"))
    assert "raw.o has the same query" in str(project.run()["raw.orders"]["notes"])
