"""A dbt project's models and tests, as `run` and the other commands see them."""

import json

from tests.project.dbt.shop import BAD_SALES


def only_tests(statuses):
    return {name: status for name, status in statuses.items() if status != "success"}


def test_verdicts_equal_dbts_on_clean_and_on_broken_data(built_shop, shop):
    database = (shop.root / "shop.duckdb").read_bytes()
    assert shop.verdicts() == only_tests(built_shop.statuses)
    assert (shop.root / "shop.duckdb").read_bytes() == database

    shop.sql(f"{BAD_SALES}; INSERT INTO fct_orders FROM stg_orders WHERE id = 1")
    expected = shop.dbt("test")
    assert set(expected.values()) == {"pass", "warn", "fail"}
    assert shop.verdicts() == expected


def test_the_written_manifest_gives_the_same_verdicts(built_shop, shop_without_dbt):
    assert shop_without_dbt.verdicts() == only_tests(built_shop.statuses)


def test_nodes_with_a_table_are_models_with_dbts_lineage(shop_without_dbt):
    assert shop_without_dbt.workspace().project().parents == {
        "main.people": [],
        "raw.sales": [],
        "main.stg_orders": ["raw.sales"],
        "main.fct_orders": ["main.stg_orders"],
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
