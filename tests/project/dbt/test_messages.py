"""What a user is told when a dbt project cannot be checked."""

import json
import subprocess
import sys

import pytest

from ondatra_tui.project.dbt.child import _NODE_FIELDS


def refusal(shop, *arguments):
    done = shop.call("run", *arguments)
    assert done.exit_code == 2, done.output
    return done.output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("type: duckdb", "type: snowflake", "runs on snowflake, and only dbt-duckdb"),
        ("shop:", "other:", "profile named 'shop'"),
    ],
)
def test_a_profile_that_cannot_be_used_is_explained(shop, old, new, message):
    shop.edit("profiles.yml", old, new)
    assert message in refusal(shop)


def test_a_manifest_of_an_unknown_version_is_refused(shop_without_dbt):
    shop_without_dbt.edit("target/manifest.json", "manifest/v12.json", "manifest/v99.json")
    assert "unknown version v99" in refusal(shop_without_dbt)


def test_a_model_that_changed_since_the_manifest_is_an_error(shop_without_dbt):
    shop_without_dbt.edit("transform/orders.sql", "select id", "select -id as id")
    assert "manifest.json is stale" in shop_without_dbt.run()["main.fct_orders"]["message"]


def test_a_model_that_is_not_built_says_how_to_build_it(shop_without_dbt):
    shop_without_dbt.sql("DROP TABLE fct_orders")
    assert "dbt build -s +orders" in shop_without_dbt.run()["main.fct_orders"]["message"]


def test_a_missing_database_says_how_to_build_it(shop_without_dbt):
    (shop_without_dbt.root / "shop.duckdb").unlink()
    assert "`dbt build` creates it" in refusal(shop_without_dbt)


def test_a_check_in_an_ephemeral_model_is_reported(shop_without_dbt):
    shop_without_dbt.edit("transform/paid.sql", "select", "-- @audit: amount > 0\nselect")
    check = shop_without_dbt.run()["main.fct_orders"]["checks"][-1]
    assert (check["status"], check["path"]) == ("error", "transform/paid.sql")


def test_no_native_model_is_written_into_the_project(shop_without_dbt):
    shop_without_dbt.sql("CREATE TABLE raw.other AS SELECT 1 AS id")
    assert "declare it as a source" in shop_without_dbt.call("suggest", "raw.other", "--write").output
    assert not (shop_without_dbt.root / "models").exists()


def test_a_locked_database_is_named(shop_without_dbt):
    hold = "import duckdb; held = duckdb.connect('shop.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=shop_without_dbt.root, **pipes) as holder:
        holder.stdout.readline()
        message = refusal(shop_without_dbt, "--wait", "0")
        holder.communicate(b"\n")
    assert "shop.duckdb" in message and str(holder.pid) in message


def test_each_field_that_we_read_is_in_dbts_schema(built_shop):
    from dbt.artifacts.schemas.manifest import WritableManifest

    schema = json.dumps(WritableManifest.json_schema())
    assert "manifest/v12.json" in schema
    settings = ("severity", "where", "limit", "fail_calc", "warn_if", "error_if", "materialized", "compiled_code")
    assert [name for name in (*_NODE_FIELDS, *settings) if f'"{name}": {{' not in schema] in ([], ["loaded_at_query"])


def test_a_project_without_dbt_imports_nothing_of_it(project):
    project.model("s.a", "SELECT 1 AS id")
    done = subprocess.run([sys.executable, "-X", "importtime", *project.command("run")[1:]], capture_output=True)
    assert done.returncode == 0 and b".dbt" not in done.stderr


def test_a_table_that_is_older_than_its_sql_has_a_note_until_dbt_builds_it(shop):
    def noted():
        return {name for name, line in shop.run().items() if "after dbt built it" in "".join(line["notes"])}

    shop.edit("transform/stg_orders.sql", "-- @author: finance", "-- @author: finance\n-- @warning: row_count > 1")
    shop.edit("transform/orders.sql", "select id", "select -id as id")
    assert noted() == {"main.fct_orders"}
    shop.edit("profiles.yml", "outputs:", "outputs:\n    other: {type: duckdb, path: other.duckdb}")
    row = "(values (1, 1, 'new', 1, today())) t(id, person, status, amount, day)"
    shop.edit("transform/orders.sql", "{{ ref('paid') }}", row)
    assert shop.dbt("run", "-s", "orders", "-t", "other") == {"orders": "success"} and noted() == {"main.fct_orders"}
    shop.edit("transform/orders.sql", "today()", "nothing")
    assert shop.dbt("run", "-s", "orders") == {"orders": "error"} and noted() == {"main.fct_orders"}
    shop.edit("transform/orders.sql", "nothing", "today()")
    shop.dbt("run", "-s", "orders")
    assert noted() == set()
    assert "fired on 0 of 1" in shop.call("history", "orders", "not_null_orders_id").output  # an edit is no evidence


def test_a_version_of_dbt_that_we_have_not_tested_gets_a_warning(shop_without_dbt):
    assert shop_without_dbt.call("run").stderr == ""
    manifest = json.loads((shop_without_dbt.root / "target/manifest.json").read_text())
    manifest["metadata"]["dbt_version"] = "1.99.0"
    shop_without_dbt.write("target/manifest.json", json.dumps(manifest))
    assert "dbt 1.99.0 has not been tested" in shop_without_dbt.call("run").stderr


def test_dbts_options_are_refused_in_another_project(project):
    assert "--build is for dbt projects" in refusal(project, "--build")
    assert "--vars is for dbt projects" in refusal(project, "--vars", "{a: 1}")
