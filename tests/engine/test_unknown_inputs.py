"""A model is skipped only if every input is known and unchanged."""

import os
import sys

import pytest

from ondatra_tui.sources.versions import stamp_files
from tests.harness import count


@pytest.mark.parametrize(
    ("config", "path"), [("SET file_search_path = 'data'", "a.csv"), ("", "data\\*.csv"), ("", "file:{}/data/a.csv")]
)
def test_a_file_that_only_duckdb_finds_is_read_again(project, config, path):
    project.write("config/paths.sql", config)
    project.model("m", f"FROM '{path.format(project.root)}'")
    for text, rows in (("x\n1\n", 1), ("x\n1\n2\n", 2)):
        project.write("data/a.csv", text)
        assert project.run()["main.m"]["rows"] == rows


@pytest.mark.parametrize(("name", "sidecar"), [("a.shp", "a.dbf"), ("a.duckdb", "a.duckdb.wal"), ("a.db", "a.db-wal")])
def test_a_file_is_stamped_with_its_sidecars(project, name, sidecar):
    project.write(name, "x")
    before = stamp_files(project.root, name)
    project.write(sidecar, "y")
    assert stamp_files(project.root, name).stamp != before.stamp


def test_a_recursive_glob_visits_a_linked_folder_once(project):
    project.write("data/deep/a.csv", "x")
    before = stamp_files(project.root, "data/**/*.csv")
    for name in ("current", "latest"):
        (project.root / "data" / name).symlink_to(".")
    assert before.known and stamp_files(project.root, "data/**/*.csv") == before


@pytest.mark.parametrize("pattern", ["**", "*.duckdb", "."])
def test_a_glob_leaves_out_our_own_files(project, pattern):
    before = stamp_files(project.root, pattern)
    project.write("ondatra.duckdb", "x")
    project.write(".ondatra/history.sqlite", "x")
    assert stamp_files(project.root, pattern).stamp == before.stamp


def test_a_pipe_is_unknown(project):
    os.mkfifo(project.root / "pipe")
    assert not stamp_files(project.root, "pipe").known


def test_on_windows_a_file_changed_when_it_was_last_written(project, monkeypatch):
    os.utime(project.write("a.csv", "x"), (4e9, 4e9))
    monkeypatch.setattr(sys, "platform", "win32")
    assert stamp_files(project.root, "a.csv").changed_at == 4e9


def test_a_changed_type_reruns_its_models_in_watch_too(project):
    project.write("config/types.sql", "CREATE TYPE whole AS INTEGER")
    project.model("m", "SELECT DISTINCT (i / 10)::whole AS x FROM range(3) t(i)")
    with project.watch() as watching:
        watching.until("main.m", rows=1)
        project.write("config/types.sql", "CREATE TYPE whole AS DOUBLE")
        watching.until("main.m", rows=3)


def test_every_reloads_a_table_that_config_makes(project):
    project.write("rates.csv", "r\n1\n")
    project.write("config/rates.sql", "CREATE TABLE rates AS FROM 'rates.csv'")
    project.model("m", "FROM rates")
    with project.watch(every=0.2) as watching:
        watching.until("main.m", rows=1)
        os.replace(project.write("new.csv", "r\n1\n2\n"), project.root / "rates.csv")
        watching.until("main.m", rows=2)


@pytest.mark.file_only
@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("CREATE VIEW inner_view AS FROM zz; CREATE VIEW theirs AS FROM inner_view", "SELECT count(*) FROM theirs"),
        ("CREATE VIEW theirs AS FROM ondatra.main.zz", "SELECT count(*) FROM theirs"),
        ("CREATE MACRO total() AS (SELECT count(*) FROM zz)", "SELECT total()"),
        ("CREATE MACRO total(t) AS (SELECT count(*) FROM query_table(t))", "SELECT total('zz')"),
        ("CREATE MACRO pi() AS (SELECT count(*) FROM zz)", "SELECT pi()"),
        ("SELECT 1", "SELECT rows_of('zz')"),
        ("SELECT 1", "SELECT rows_of()"),
    ],
)
def test_a_model_behind_a_view_or_a_macro_is_built_first(project, stored, query):
    default = " := 'zz'" if query.endswith("rows_of()") else ""
    project.write("config/macros.sql", f"CREATE MACRO rows_of(t{default}) AS (SELECT count(*) FROM query_table(t))")
    project.model("zz", count(1))
    project.run()
    project.sql(stored)
    project.model("aa", query)
    for size in (2, 3):
        project.model("zz", count(size))
        assert list(project.run("aa")) == ["main.zz", "main.aa"]
        assert project.column("FROM aa") == [size]


def test_a_label_passed_to_a_macro_makes_no_cycle(project):
    project.write("config/macros.sql", "CREATE MACRO tag(t) AS upper(t)")
    project.model("a", "SELECT tag('b') AS t, now() AS seen")
    project.model("b", "FROM a")
    assert project.run().code == 0


def test_watch_follows_a_model_through_anothers_view(project):
    project.model("zz", count(1))
    project.run()
    project.sql("CREATE VIEW theirs AS FROM zz")
    project.model("aa", "FROM theirs")
    with project.watch() as watching:
        watching.until("main.aa", rows=1)
        project.model("zz", count(2))
        watching.until("main.aa", rows=2)


@pytest.mark.file_only
def test_a_views_bare_name_is_looked_up_in_its_own_schema(project):
    project.model("mart.v", "FROM orders", "kind: view")
    project.model("total", "FROM mart.v")
    for size in (1, 2):
        project.model("mart.orders", count(size))
        assert project.run()["main.total"]["rows"] == size
    assert project.run().written() == set()


def test_a_new_order_reaches_a_limit_through_the_models_between(project):
    project.model("between", "FROM ranked")
    project.model("top", 'FROM "between" LIMIT 1')
    project.model("total", "SELECT count(*) FROM ranked")
    project.model("ranked", "FROM range(3) ORDER BY 1")
    project.run()
    project.model("ranked", "FROM range(3) ORDER BY 1 DESC")
    assert "main.total" not in project.run().written()
    assert (project.column("FROM top"), project.run().written()) == ([2], set())


def test_a_source_in_a_new_order_reruns_a_limit(project):
    project.model("top", "FROM source LIMIT 1")
    for order, first in (("ASC", 0), ("DESC", 2)):
        project.sql(f"CREATE OR REPLACE TABLE source AS FROM range(3) ORDER BY 1 {order}")
        project.run()
        assert project.column("FROM top") == [first]
    assert project.run().written() == set()


def test_a_view_that_needs_a_macro_says_so(project):
    project.write("config/macros.sql", "CREATE MACRO net(x) AS x / 2")
    project.model("v", "SELECT net(2) AS x", "kind: view")
    assert "other programs cannot read this view, since it needs net" in str(project.run()["main.v"]["notes"])


def test_a_model_that_reads_itself_hears_of_the_cursor_variable(project):
    project.model("s.a", "SELECT max(x) + 1 AS x FROM s.a")
    assert "incr_last_value" in project.run()["s.a"]["message"]


def test_a_python_file_among_the_models_is_mentioned(project):
    project.write("models/raw/orders.py", "")
    assert "models/raw/orders.py" in project.call("run").stderr


@pytest.mark.parametrize("table", ["index", "pragma_database", "sqlite_mastr"])
def test_no_internal_table_is_offered_for_a_missing_one(project, table):
    project.model("a", f'FROM "{table}"')
    message = project.run()["main.a"]["message"]
    assert "does not exist" in message and "Did you mean" not in message
