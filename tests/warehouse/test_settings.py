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
def test_a_setting_that_can_be_made_only_once_works(p, config):
    p.write("config/settings.sql", config.format(p.root))
    p.model("t", count(1))
    assert p.run().statuses() == {"main.t": "ok"}


@pytest.mark.parametrize("scope", ["", "GLOBAL", "SESSION"])
def test_a_time_zone_counts_in_any_scope(p, scope):
    p.write("config/settings.sql", f"SET {scope} TimeZone = 'Europe/Oslo'")
    p.model("t", "SELECT (TIMESTAMPTZ '2026-01-01 23:30:00Z')::DATE::VARCHAR AS day")
    p.run()
    assert p.column("FROM t") == ["2026-01-02"]


@pytest.mark.file_only
@pytest.mark.parametrize(
    ("file", "table"), [("shop", "shop.main.z"), ("shop", "shop.z"), ("My Shop", '"my shop".main.z')]
)
def test_the_database_answers_to_its_own_name(p, file, table):
    p.database = str(p.root / f"{file}.duckdb")
    p.model("a", f"FROM {table}")
    for size in (1, 2):
        p.model("z", count(size))
        assert p.run()["main.a"]["rows"] == size
    assert p.run().written() == set()


@pytest.mark.file_only
def test_a_source_schema_may_have_the_databases_name(p):
    p.sql("CREATE SCHEMA ondatra.ondatra; CREATE TABLE ondatra.ondatra.t AS SELECT 1 AS x")
    p.model("a", "FROM ondatra.t")
    assert p.run()["main.a"]["rows"] == 1


@pytest.mark.file_only
def test_an_attached_database_may_have_the_databases_name(p):
    p.write("config/attach.sql", "ATTACH ':memory:' AS ondatra; CREATE TABLE ondatra.t AS SELECT 1 AS x")
    p.model("a", "FROM ondatra.main.t")
    assert p.run()["main.a"]["rows"] == 1
    assert p.run().written() == {"main.a"}


@pytest.mark.parametrize(
    ("directives", "stored"),
    [
        (("kind: append", "incremental: ts"), [(1, "a", 0.5), (1, "A", None), (2, "b", 1.5), (2, "b", 1.5)]),
        (("kind: merge", "unique_key: k", "incremental: ts"), [(1, "a", 0.5), (1, "A", None), (2, "b", 1.5)]),
        (("kind: partition", "group_key: k"), [(1, "a", 0.5), (1, "A", None), (2, "b", 1.5), (2, "b", 1.5)]),
    ],
)
def test_settings_for_queries_do_not_change_what_a_load_stores(p, directives, stored):
    p.write(
        "config/settings.sql",
        "SET default_order = 'desc'; SET default_null_order = 'nulls_first'; SET integer_division = true;"
        "SET preserve_insertion_order = false; SET ieee_floating_point_ops = false",
    )
    p.model("t", "FROM 'a.csv'", *directives)
    for text in ("1,a,0.5\n1,A,\n", "1,A,\n1,a,0.5000000000001\n2,b,1.5\n2,b,1.5\n"):
        p.write("a.csv", f"ts,k,x\n{text}")
        assert p.run().code == 0
    assert Counter(p.sql("SELECT ts, k, round(x, 3) FROM t")) == Counter(stored)
    assert p.run().written() == set()


def test_a_collation_does_not_mix_up_two_models(p):
    p.write("config/settings.sql", "SET default_collation = 'noaccent'")
    p.model("cafe", count(1))
    for size in (2, 3):
        p.model("café", count(size))
        p.run()
    p.sql("CREATE TABLE other AS SELECT 1")
    assert p.run().written() == set()


def test_a_descending_default_order_hides_no_write_by_another_program(p):
    p.write("config/settings.sql", "SET default_order = 'desc'")
    p.sql("CREATE TABLE source AS SELECT 1 AS x")
    p.model("t", "FROM source")
    p.run()
    p.sql("INSERT INTO source VALUES (2)")
    assert p.run()["main.t"]["rows"] == 2
