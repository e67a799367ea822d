"""A small dbt project with each type of node and test, and the real dbt to build it."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import duckdb

from ondatra_tui.project.dbt.process import dbt_is_installed
from tests.harness import Project

DBT_VERSION = tuple(map(int, version("dbt-core").split(".")[:2])) if dbt_is_installed() else ()
FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\nmodel-paths: [transform]\nvars: {most: 100}\n",
    "profiles.yml": """\
shop:
  target: dev
  outputs:
    dev: {type: duckdb, path: shop.duckdb, config_options: {autoinstall_known_extensions: false}}
""",
    "seeds/people.csv": "id,name\n1,Ann\n2,Bo\n",
    "transform/stg_orders.sql": """\
{#- don't reformat -#}
-- @author: finance
select * from {{ source('till', 'sales') }}
""",
    "transform/paid.sql": """\
{{ config(materialized='ephemeral') }}
select * from {{ ref('stg_orders') }} where amount > 0
""",
    "transform/orders.sql": """\
{# it's a table #}
-- @warning: row_count >= 1
{{ config(materialized='table', alias='fct_orders') }}
select id, person, status, amount, day
from {{ ref('paid') }}
""",
    "transform/log.sql": """\
{{ config(materialized='incremental') }}
select id, amount from {{ ref('orders') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
""",
    "transform/retired.sql": "{{ config(enabled=false) }}\nselect 1 as id\n",
    "macros/below.sql": """\
{% test below(model, column_name, most) %}select * from {{ model }} where {{ column_name }} >= {{ most }}{% endtest %}
""",
    "tests/nobody_is_missing.sql": """\
select person from {{ ref('orders') }} where person not in (select id from {{ ref('people') }}) -- a remark
""",
    "transform/schema.yml": """\
sources:
  - name: till
    schema: raw
    tables:
      - name: sales
        columns:
          - {name: id, data_tests: [unique]}
          - name: status
            data_tests:
              - not_null: {config: {warn_if: ">0", error_if: ">2"}}
  - name: files
    tables:
      - name: listed
        config: {external_location: "'seeds/people.csv'"}
        columns: [{name: name, data_tests: [not_null]}]
models:
  - name: retired
    columns: [{name: gone, data_tests: [not_null, {relationships: {to: ref('orders'), field: id}}]}]
  - name: log
    columns: [{name: id, data_tests: [unique]}, {name: amount, data_tests: [not_null]}]
  - name: paid
    columns: [{name: status, data_tests: [not_null]}]
  - name: stg_orders
    columns:
      - name: id
        data_tests:
          - unique: {config: {error_if: ">1", warn_if: ">1"}}
          - relationships: {to: ref('orders'), field: id}
      - name: person
        data_tests:
          - relationships: {to: ref('people'), field: id, config: {severity: warn}}
      - name: status
        data_tests:
          - not_null: {config: {where: "amount > 1000"}}
          - accepted_values: {values: [new, sent]}
      - name: amount
        data_tests:
          - below: {most: "{{ var('most') }}"}
          - below: {most: 50, config: {fail_calc: "coalesce(sum(amount), 0)", error_if: "between 1 and 9"}}
  - name: orders
    columns:
      - {name: id, data_tests: [unique, not_null]}
      - {name: status || 'x', data_tests: [not_null]}
""",
}
SALES = """CREATE SCHEMA raw; CREATE TABLE raw.sales AS
SELECT i AS id, 1 + i % 2 AS person, 'new' AS status, 10 AS amount, DATE '2026-01-01' + (i // 5)::INT AS day
FROM range(200) t(i)"""
BAD_SALES = """INSERT INTO raw.sales VALUES
(1, 9, NULL, 500, '2026-01-01'), (1, 1, 'lost', 5, '2026-01-01'), (900, 1, 'new', -1, '2026-01-01')"""


class Shop(Project):
    def __init__(self, root):
        self.root = root

    def connect(self):
        return duckdb.connect(self.root / "shop.duckdb")

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new))

    def dbt(self, *arguments):
        """Run dbt as the user would, and return each node's status by its name."""
        command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", *arguments, "--no-version-check"]
        (self.root / "target/run_results.json").unlink(missing_ok=True)
        subprocess.run(command, cwd=self.root, env=os.environ | {"DO_NOT_TRACK": "1"}, capture_output=True)
        nodes = json.loads((self.root / "target/manifest.json").read_text())["nodes"]
        results = json.loads((self.root / "target/run_results.json").read_text())["results"]
        return {nodes[result["unique_id"]]["name"]: result["status"] for result in results}

    def verdicts(self, command="run"):
        """Our verdict on each of dbt's tests, in dbt's words."""
        verdicts, models = {}, map(json.loads, self.call(command, "--json").stdout.splitlines())
        for check in (check for model in models for check in model.get("checks", ()) if "name" in check):
            word = "warn" if (check["level"], check["status"]) == ("warning", "fail") else check["status"]
            if verdicts.get(check["name"], "pass") == "pass":
                verdicts[check["name"]] = word
        return verdicts
