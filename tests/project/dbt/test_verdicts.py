"""A dbt project's models and tests, as `run` and the other commands see them."""

import json
from contextlib import closing

import pytest

from ondatra_tui.project.dbt.process import DbtProcess
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task
from tests.project.dbt.shop import BAD_SALES, DBT_VERSION


def only_tests(statuses):
    return {name: status for name, status in statuses.items() if status != "success"}


def test_verdicts_equal_dbts_on_clean_and_on_broken_data(built_shop, shop):
    database = (shop.root / "shop.duckdb").read_bytes()
    assert shop.verdicts() == only_tests(built_shop.statuses)
    assert (shop.root / "shop.duckdb").read_bytes() == database

    shop.sql(f"{BAD_SALES}; INSERT INTO fct_orders FROM stg_orders WHERE id = 1")
    expected = shop.dbt("test")
    assert set(expected.values()) == {"pass", "warn", "fail"}
    assert shop.verdicts() == shop.verdicts("status") == expected


def test_where_dbt_counts_values_its_number_is_shown_too(shop_without_dbt):
    shop_without_dbt.sql("UPDATE raw.sales SET id = 0, status = 'lost' WHERE id < 4")
    report = shop_without_dbt.run()
    messages = [check["message"] for model in ("raw.sales", "main.stg_orders") for check in report[model]["checks"]]
    assert {f"{rows} offending rows of 200 (dbt counts 1 value)" for rows in (3, 4)} <= set(messages)


def test_values_of_two_types_are_compared_as_in_dbt(shop):
    shop.sql("CREATE TABLE raw.codes AS FROM (VALUES (1, '1', 'nan'::DOUBLE), (2, '02', 1)) AS t(value0, code, rate)")
    shop.write(
        "transform/codes.yml",
        """sources: [{name: raw, tables: [{name: codes, columns: [
            {name: value0, data_tests: [
                {relationships: {to: "source('raw', 'codes')", field: code}},
                {relationships: {to: "source('raw', 'codes')", field: rate}},
                {accepted_values: {values: [1.4, 2]}}]},
            {name: code, data_tests: [
                {relationships: {to: ref('people'), field: id}},
                {accepted_values: {values: [1, 2]}},
                {accepted_values: {values: [1, 2], quote: false}}]},
            {name: rowid, data_tests: [unique]},
            {name: rate, data_tests: [{accepted_values: {values: [1, nan]}}]}]}]}]""",
    )
    expected = shop.dbt("test")
    assert set(expected.values()) == {"pass", "fail"}
    assert shop.verdicts() == shop.verdicts("status") == expected


def test_status_gives_no_test_the_verdict_of_other_sql_under_its_name(shop):
    two_levels = "{{ config(error_if='between 1 and 9', warn_if='between 10 and 999') }}"
    shop.write("tests/few.sql", two_levels + " from {{ ref('orders') }}")
    assert shop.verdicts()["few"] == shop.verdicts("status")["few"] == "warn"
    shop.edit("tests/few.sql", " from", " select id from")
    assert shop.verdicts("status")["few"] == "skipped"
    assert shop.verdicts()["few"] == shop.verdicts("status")["few"] == "warn"


def test_the_written_manifest_gives_the_same_verdicts(built_shop, shop_without_dbt):
    assert shop_without_dbt.verdicts() == only_tests(built_shop.statuses)


def test_nodes_with_a_table_are_models_with_dbts_lineage(shop_without_dbt):
    assert shop_without_dbt.workspace().project().parents == {
        "main.people": [],
        "raw.sales": [],
        "main.stg_orders": ["raw.sales"],
        "main.fct_orders": ["main.stg_orders"],
        "main.log": ["main.fct_orders"],
    }
    assert set(shop_without_dbt.run("source:till.sales")) == {"raw.sales"}
    assert "main.fct_orders" in shop_without_dbt.run("orders")


def test_a_built_in_test_can_be_backtested_and_one_judged_by_its_sql_cannot(shop_without_dbt):
    shop_without_dbt.json("backtest", "orders")
    assert len(shop_without_dbt.json("history", "orders", "not_null_orders_id")) > 30
    assert len(shop_without_dbt.json("history", "orders", "nobody_is_missing")) == 1


def test_tuning_edits_the_models_file_and_never_the_yaml(shop_without_dbt):
    shop = shop_without_dbt
    yaml = (shop.root / "transform/schema.yml").read_text()
    shop.run()
    shop.json("tune", "orders", "row_count", "--to", "5", "--write")
    assert "-- @warning: row_count >= 5\n" in (shop.root / "transform/orders.sql").read_text()
    assert shop.run().code == 0

    refusal = shop.call("promote", "stg_orders", "person REFERENCES", "--force")
    assert refusal.exit_code == 1
    assert "transform/schema.yml" in refusal.output and "severity" in refusal.output
    assert (shop.root / "transform/schema.yml").read_text() == yaml


def test_suggestions_go_where_jinja_cannot_join_them_to_the_query(shop_without_dbt):
    shop = shop_without_dbt
    shop.json("suggest", "stg_orders", "--write")
    assert (shop.root / "transform/stg_orders.sql").read_text().splitlines()[-1].startswith("-- @warning:")
    assert shop.call("suggest", "people", "--write").exit_code == 1
    assert "--" not in (shop.root / "seeds/people.csv").read_text()


def test_rows_prints_what_a_tests_own_sql_finds(shop_without_dbt):
    shop = shop_without_dbt
    shop.sql("UPDATE fct_orders SET person = 9 WHERE id = 4")
    assert "`ondatra-tui rows main.fct_orders nobody_is_missing`" in shop.call("run").output
    assert shop.json("rows", "orders", "nobody_is_missing") == [{"person": 9}]


def test_a_seeds_new_rows_are_new_data_and_no_edit(shop_without_dbt):
    shop = shop_without_dbt
    before = shop.workspace().project().lineages
    manifest = json.loads((shop.root / "target/manifest.json").read_text())
    manifest["nodes"]["seed.shop.people"]["checksum"]["checksum"] = "of other rows"
    shop.write("target/manifest.json", json.dumps(manifest))
    assert shop.workspace().project().lineages == before


def test_the_profiles_settings_apply_but_its_credentials_are_not_kept(shop):
    settings = "settings: {integer_division: true, http_proxy_password: hunter2}"
    shop.edit("profiles.yml", "shop.duckdb", f"shop.duckdb, {settings}")
    shop.write("tests/halves.sql", "select * from {{ ref('orders') }} where amount / 20 > 0")
    assert shop.verdicts()["halves"] == "pass"
    assert "hunter2" not in (shop.root / ".ondatra/dbt/parsed.json").read_text()


def test_a_function_has_no_table_and_a_file_that_dbt_attaches_later_is_found(shop):
    shop.edit("profiles.yml", "shop.duckdb", "shop.duckdb, attach: [{path: annex.duckdb}]")
    shop.write("transform/first.sql", "{{ config(materialized='table_function') }} from {{ ref('people') }}")
    shop.write("transform/apart.sql", "{{ config(materialized='table', database='annex') }} select 1 as id")
    before = shop.run()
    assert before["main.apart"]["status"] == "error" and "main.first" not in before
    shop.dbt("run", "-s", "apart")
    assert shop.run()["main.apart"]["rows"] == 1


def test_a_schema_may_have_the_databases_name(shop):
    shop.sql("CREATE SCHEMA shop.shop; CREATE TABLE shop.shop.visits AS FROM (VALUES (1, 1), (1, 2)) AS t(id, via)")
    shop.write(
        "transform/visits.yml",
        """sources: [{name: shop, tables: [{name: visits, columns: [
            {name: id, data_tests: [unique, not_null, {below: {most: 5}}]},
            {name: via, data_tests: [{relationships: {to: "source('shop', 'visits')", field: id}}]}]}]}]""",
    )
    assert shop.verdicts() == shop.dbt("test")


def test_variables_and_source_freshness(shop):
    shop.sql("CREATE TABLE raw.visits AS SELECT now()::TIMESTAMP - INTERVAL 3 HOUR AS seen")
    freshness = "freshness: {warn_after: {count: 2, period: hour}, error_after: {count: 1, period: day}}"
    shop.write(
        "transform/visits.yml",
        f"""sources: [{{name: raw, tables: [
            {{name: visits, loaded_at_field: seen, {freshness}}},
            {{name: sales, loaded_at_field: "day::timestamp", {freshness}}}]}}]""",
    )
    report = shop.run("--vars", "{most: 5}")
    assert [(check["text"], check["status"]) for check in report["raw.visits"]["checks"]] == [
        ("freshness(seen, 1d)", "pass"),
        ("freshness(seen, 2h)", "fail"),
    ]
    assert report.checks("raw.sales")[-2:] == ["fail", "fail"]
    assert (report["main.stg_orders"]["status"], shop.run()["main.stg_orders"]["status"]) == ("failed", "ok")


def test_a_test_that_cannot_be_compiled_spoils_no_other_and_writes_nothing(shop):
    before = (shop.root / "shop.duckdb").read_bytes()
    shop.write("tests/a.sql", "{% do run_query('delete from ' ~ ref('orders')) %} select 1 where false")
    shop.write("tests/b.sql", "select * from {{ ref('paid') }} where amount < 0")
    verdicts = shop.verdicts()
    assert (verdicts["a"], verdicts["b"], (shop.root / "shop.duckdb").read_bytes()) == ("error", "pass", before)


def test_only_a_run_starts_dbt_for_a_test_that_queries_as_it_compiles(shop, monkeypatch):
    sales = "{% set n = run_query('select count(*) from ' ~ source('till', 'sales'))[0][0] if execute %}"
    shop.write("tests/few.sql", sales + " from {{ ref('people') }} where {{ n }} > 200")
    assert shop.verdicts()["few"] == "pass"
    shop.sql(BAD_SALES)
    with monkeypatch.context() as patch:
        patch.delattr(DbtProcess, "send")
        assert shop.verdicts("status")["few"] == "pass"
        assert shop.json("history", "people", "few") and not shop.json("incidents")
        with closing(shop.workspace()) as workspace:  # as `watch --read-only` loads it
            workspace.project()
    assert shop.verdicts()["few"] == "fail"


def test_a_test_that_is_compiled_again_can_be_accepted_and_shows_its_rows(shop):
    sales = "{% set n = run_query('select count(*) from ' ~ source('till', 'sales'))[0][0] if execute %}"
    shop.write("tests/few.sql", sales + " from {{ ref('people') }} where id = 1 and {{ n }} > 200")
    shop.run()
    shop.sql(BAD_SALES)
    assert len(shop.json("rows", "people", "few")) == 1
    shop.sql(BAD_SALES)
    assert shop.run("people", "--accept", "few").code == 0


@pytest.mark.skipif(DBT_VERSION < (1, 12), reason="dbt 1.12 brought these")
def test_a_tests_header_and_the_files_of_variables_count(shop):
    shop.edit("dbt_project.yml", "vars: {most: 100}", "flags: {require_sql_header_in_test_configs: true}")
    shop.write("vars.yml", "vars: {most: 100}")
    shop.write(".env", "LEAST=0\n")
    shop.write("tests/least.sql", "from {{ ref('orders') }} where id < {{ env_var('LEAST') }}")
    header = "{{ config(sql_header='set variable low = 5;') }}"
    shop.write("tests/headed.sql", header + " from {{ ref('orders') }} where id < getvariable('low')")
    with closing(shop.workspace()) as workspace:

        def failing():
            project = workspace.project()
            results = Run(Task(workspace, project), project.models.keys()).execute("run")
            return {ran.check.name[:6] for one in results.values() for ran in one.checks if ran.verdict == "fail"}

        assert failing() == {"headed"}
        shop.write("vars.yml", "vars: {most: 5}")
        shop.write(".env", "LEAST=3\n")
        assert failing() == {"headed", "least", "below_"}
