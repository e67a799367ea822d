"""The same pipelines, written for ondatra-tui, dbt, SQLMesh and bare DuckDB."""

import os
from dataclasses import dataclass
from pathlib import Path

import duckdb

STATUSES = "'new', 'paid', 'shipped', 'returned'"
THREADS = os.cpu_count()


@dataclass(frozen=True)
class Check:
    """One check in each tool's words. `fails` is an aggregate over the whole table."""

    ondatra: str
    dbt: str
    sqlmesh: str
    fails: str


def each_row(directive, holds):
    return Check(
        directive,
        f'rows_hold: {{arguments: {{holds: "{holds}"}}}}',
        f"forall(criteria := ({holds}))",
        f"count(*) FILTER (NOT ({holds})) > 0",
    )


def whole_table(directive, holds):
    return Check(
        directive,
        f'table_holds: {{arguments: {{holds: "{holds}"}}}}',
        f"table_holds(holds := ({holds}))",
        f"NOT ({holds})",
    )


FIVE_CHECKS = (
    each_row("constraint: id NOT NULL", "id IS NOT NULL"),
    Check(
        "constraint: id UNIQUE",
        "unique: {arguments: {column_name: id}}",
        "unique_values(columns := (id))",
        "count(id) <> count(DISTINCT id)",
    ),
    whole_table("audit: row_count > 0", "count(*) > 0"),
    whole_table("audit: min(amount) >= 0", "min(amount) >= 0"),
    each_row(f"warning: status IN ({STATUSES})", f"status IN ({STATUSES})"),
)
TUNED = "stddev(amount) < 500"
TWENTY_CHECKS = (
    *FIVE_CHECKS,
    each_row("constraint: customer NOT NULL", "customer IS NOT NULL"),
    each_row("constraint: placed NOT NULL", "placed IS NOT NULL"),
    each_row("constraint: qty BETWEEN 1 AND 9", "qty BETWEEN 1 AND 9"),
    each_row("constraint: amount >= 0", "amount >= 0"),
    whole_table("audit: max(amount) <= 10000", "max(amount) <= 10000"),
    whole_table("audit: sum(amount) >= 0", "sum(amount) >= 0"),
    whole_table("audit: mean(amount) BETWEEN 10 AND 1000", "avg(amount) BETWEEN 10 AND 1000"),
    whole_table(f"audit: {TUNED}", TUNED),
    whole_table("audit: min(qty) >= 1", "min(qty) >= 1"),
    whole_table("audit: max(qty) <= 9", "max(qty) <= 9"),
    whole_table("warning: mean(qty) BETWEEN 1 AND 9", "avg(qty) BETWEEN 1 AND 9"),
    whole_table("warning: stddev(qty) < 9", "stddev(qty) < 9"),
    whole_table(
        "warning: zscore(amount) < 6",
        "greatest(max(amount) - avg(amount), avg(amount) - min(amount)) / stddev(amount) < 6",
    ),
    each_row("warning: status NOT NULL", "status IS NOT NULL"),
    each_row("warning: customer >= 0", "customer >= 0"),
)


@dataclass(frozen=True)
class Pipeline:
    """Models m0, m1 and so on. They form a binary tree, so the last one is a leaf."""

    name: str
    models: int
    rows: int
    checks: tuple[Check, ...]
    has_text: bool = False
    """Whether its key is an md5, and it has an e-mail address and a 64-character remark that no check reads."""

    @property
    def names(self):
        return [f"m{index}" for index in range(self.models)]

    def queries(self, source, reference="s.{}"):
        """Each model's query, with `reference` as the way to name its parent."""
        parents = [f"read_parquet({quoted(source)})"]
        parents += [reference.format(f"m{(index - 1) // 2}") for index in range(1, self.models)]
        text = ", email, remark" if self.has_text else ""
        select = f"SELECT id, customer, amount + 0 AS amount, qty, status, placed{text} FROM "
        return {name: select + parent for name, parent in zip(self.names, parents, strict=True)}


WIDE = Pipeline("wide", 100, 10_000, FIVE_CHECKS)
DEEP = Pipeline("deep", 1, 10_000_000, TWENTY_CHECKS)
TEXT = Pipeline("text", 1, 10_000_000, TWENTY_CHECKS, has_text=True)
SMALL = Pipeline("small", 1, 10_000, TWENTY_CHECKS)


def quoted(path):
    return "'" + str(path).replace("'", "''") + "'"


def with_new_logic(model, number):
    """A model's text, edited so that every row changes."""
    return model.replace("amount + 0", f"amount + {number}")


def source_file(pipeline, folder: Path):
    """The Parquet file that the first model reads, written once."""
    path = folder / f"orders-{pipeline.rows}{'-text' if pipeline.has_text else ''}.parquet"
    key = "md5(i::VARCHAR)" if pipeline.has_text else "i"
    text = ", 'user' || i || '@example.com' AS email, sha256(i::VARCHAR) AS remark" if pipeline.has_text else ""
    if not path.exists():
        draft = path.with_suffix(".draft")
        duckdb.execute(f"""
            COPY (
                SELECT {key} AS id, (hash(i) % 50000)::INT AS customer, (hash(i, 1) % 50000) / 100.0 AS amount,
                    (1 + hash(i, 2) % 9)::INT AS qty, [{STATUSES}][1 + (hash(i, 3) % 4)::INT] AS status,
                    TIMESTAMP '2026-01-01' + to_seconds(i) AS placed{text}
                FROM range({pipeline.rows}) t(i)
            ) TO {quoted(draft)} (FORMAT parquet)""")
        draft.rename(path)
    return path


def ondatra_files(pipeline, source):
    directives = "".join(f"-- @{check.ondatra}\n" for check in pipeline.checks)
    return {f"models/s/{name}.sql": directives + query for name, query in pipeline.queries(source).items()}


def dbt_files(pipeline, source):
    tests = "".join(f"      - {check.dbt}\n" for check in pipeline.checks)
    queries = pipeline.queries(source, "{{{{ ref('{}') }}}}")
    return {
        "dbt_project.yml": (
            "name: p\nprofile: p\nmodels: {p: {+materialized: table}}\nflags: {send_anonymous_usage_stats: false}\n"
        ),
        "profiles.yml": (
            f"p: {{target: d, outputs: {{d: {{type: duckdb, path: w.duckdb, schema: s, threads: {THREADS}}}}}}}\n"
        ),
        "macros/checks.sql": (
            "{% test rows_hold(model, holds) %}SELECT * FROM {{ model }} WHERE NOT ({{ holds }}){% endtest %}\n"
            "{% test table_holds(model, holds) %}SELECT 1 FROM {{ model }} HAVING NOT ({{ holds }}){% endtest %}\n"
        ),
        **{f"models/{name}.sql": query for name, query in queries.items()},
        "models/schema.yml": "models:\n" + "".join(f"  - name: {name}\n    data_tests:\n{tests}" for name in queries),
    }


def sqlmesh_files(pipeline, source):
    audits = ", ".join(check.sqlmesh for check in pipeline.checks)
    return {
        "config.yaml": (
            "disable_anonymized_analytics: true\nmodel_defaults: {dialect: duckdb}\n"
            "gateways: {d: {connection: {type: duckdb, database: w.duckdb}}}\n"
        ),
        "audits/table_holds.sql": "AUDIT (name table_holds);\nSELECT 1 FROM @this_model HAVING NOT (@holds)",
        **{
            f"models/{name}.sql": f"MODEL (name s.{name}, kind FULL, audits ({audits}));\n{query}"
            for name, query in pipeline.queries(source).items()
        },
    }


def script_files(pipeline, source):
    """What a careful person would write by hand: a transaction for each model, and one scan for its checks."""
    fails = " OR ".join(f"({check.fails})" for check in pipeline.checks)
    steps = "".join(
        f"BEGIN; CREATE OR REPLACE TABLE s.{name} AS {query};\n"
        f"SELECT CASE WHEN {fails} THEN error('{name} failed') END FROM s.{name}; COMMIT;\n"
        for name, query in pipeline.queries(source).items()
    )
    return {
        "build.sql": "CREATE SCHEMA s;\n" + steps,
        "build.py": (
            "import duckdb\n"
            "with duckdb.connect('w.duckdb') as connection, open('build.sql') as script:\n"
            "    for statement in script.read().split(';')[:-1]:\n"
            "        connection.execute(statement).fetchall()\n"
        ),
    }


def bare_files(pipeline, source):
    """Only the writes, with no checks."""
    steps = "".join(f"CREATE TABLE s.{name} AS {query};\n" for name, query in pipeline.queries(source).items())
    return script_files(pipeline, source) | {"build.sql": "CREATE SCHEMA s;\n" + steps}
