"""Settings in config/, and the name that the database is attached under."""

from collections import Counter

import pytest

from tests.harness import count


@pytest.mark.parametrize(
    "config",
    [
        "SET secret_directory = 'secrets'; CREATE SECRET (TYPE http, BEARER_TOKEN 'abc')",
        pytest.param(
            "SET allowed_directories = ['{}']; SET enable_external_access = false", marks=pytest.mark.file_only
        ),
        "SET TimeZone = 'Europe/Oslo'; SET integer_division = true; SET lock_configuration = true",
    ],
)
def test_a_setting_that_can_be_made_only_once_works(project, config):
    project.write("config/settings.sql", config.format(project.root))
    project.model("t", count(1))
    assert project.run().statuses() == {"main.t": "ok"}


@pytest.mark.parametrize("scope", ["", "GLOBAL", "SESSION"])
def test_a_time_zone_counts_in_any_scope(project, scope):
    project.write("config/settings.sql", f"SET {scope} TimeZone = 'Europe/Oslo'")
    project.model("t", "SELECT (TIMESTAMPTZ '2026-01-01 23:30:00Z')::DATE::VARCHAR AS day")
    project.run()
    assert project.column("FROM t") == ["2026-01-02"]


@pytest.mark.file_only
@pytest.mark.parametrize(
    ("file", "table"), [("shop", "shop.main.z"), ("shop", "shop.z"), ("My Shop", '"my shop".main.z')]
)
def test_the_database_answers_to_its_own_name(project, file, table):
    project.database = str(project.root / f"{file}.duckdb")
    project.model("a", f"FROM {table}")
    for size in (1, 2):
        project.model("z", count(size))
        assert project.run()["main.a"]["rows"] == size
    assert project.run().written() == set()


@pytest.mark.file_only
def test_a_source_schema_may_have_the_databases_name(project):
    project.sql("CREATE SCHEMA ondatra.ondatra; CREATE TABLE ondatra.ondatra.t AS SELECT 1 AS x")
    project.model("a", "FROM ondatra.t")
    assert project.run()["main.a"]["rows"] == 1


@pytest.mark.file_only
def test_an_attached_database_may_have_the_databases_name(project):
    project.write("config/attach.sql", "ATTACH ':memory:' AS ondatra; CREATE TABLE ondatra.t AS SELECT 1 AS x")
    project.model("a", "FROM ondatra.main.t")
    assert project.run()["main.a"]["rows"] == 1
    assert project.run().written() == {"main.a"}


@pytest.mark.parametrize(
    ("directives", "stored"),
    [
        (("kind: append", "incremental: ts"), [(1, "a", 0.5), (1, "A", None), (2, "b", 1.5), (2, "b", 1.5)]),
        (("kind: merge", "unique_key: k", "incremental: ts"), [(1, "a", 0.5), (1, "A", None), (2, "b", 1.5)]),
        (("kind: partition", "group_key: k"), [(1, "a", 0.5), (1, "A", None), (2, "b", 1.5), (2, "b", 1.5)]),
    ],
)
def test_settings_for_queries_do_not_change_what_a_load_stores(project, directives, stored):
    project.write(
        "config/settings.sql",
        "SET default_order = 'desc'; SET default_null_order = 'nulls_first'; SET integer_division = true;"
        "SET preserve_insertion_order = false; SET ieee_floating_point_ops = false",
    )
    project.model("t", "FROM 'a.csv'", *directives)
    for text in ("1,a,0.5\n1,A,\n", "1,A,\n1,a,0.5000000000001\n2,b,1.5\n2,b,1.5\n"):
        project.write("a.csv", f"ts,k,x\n{text}")
        assert project.run().code == 0
    assert Counter(project.sql("SELECT ts, k, round(x, 3) FROM t")) == Counter(stored)
    assert project.run().written() == set()


def test_a_collation_does_not_mix_up_two_models(project):
    project.write("config/settings.sql", "SET default_collation = 'noaccent'")
    project.model("cafe", count(1))
    for size in (2, 3):
        project.model("café", count(size))
        project.run()
    project.sql("CREATE TABLE other AS SELECT 1")
    assert project.run().written() == set()


def test_a_descending_default_order_hides_no_write_by_another_program(project):
    project.write("config/settings.sql", "SET default_order = 'desc'")
    project.sql("CREATE TABLE source AS SELECT 1 AS x")
    project.model("t", "FROM source")
    project.run()
    project.sql("INSERT INTO source VALUES (2)")
    assert project.run()["main.t"]["rows"] == 2
