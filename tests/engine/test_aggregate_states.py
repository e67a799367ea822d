"""A load measures from stored states what a scan of the whole table would."""

import random

import duckdb
import pytest

from ondatra_tui.engine import auditor
from ondatra_tui.store.connection import Connection
from tests.harness import rows
from tests.seeds import seeds

pytestmark = pytest.mark.seeded

SEEDS = seeds(3)
MERGEABLE = (
    "row_count > 0",
    "id UNIQUE",
    "qty NOT NULL",
    "qty BETWEEN 1 AND 8",
    "tag IN ('a', 'b')",
    "null_percent(amount) < 5",
    "box.size > 2",
    "sum(qty) > 0 WHERE tag = 'a'",
    "id UNIQUE WHERE qty > 4",
    *(
        f"{statistic}({column}) < 3"
        for statistic in ("sum", "mean", "min", "max", "stddev", "zscore")
        for column in ("qty", "amount", "price")
    ),
)
SCANNED = ("median(amount) > 0", "tag UNIQUE", "max(tag) < 'c'", "sum(qty) > 0 BY tag", "sum(odd) > 0", "min(odd) > 0")
TYPES = {"id": "VARCHAR", "amount": "DOUBLE", "price": "DECIMAL(12,2)", "odd": "DOUBLE", "tag": "VARCHAR"}
KINDS = {
    "append": ("kind: append", "unique_key: id"),
    "merge": ("kind: merge", "unique_key: id"),
    "partition": ("kind: partition", "group_key: id"),
    "quarantine": ("kind: merge", "unique_key: id", "quarantine: qty < 9 ALLOW 100%"),
}


@pytest.fixture(autouse=True)
def _keep_states_of_small_tables(monkeypatch):
    monkeypatch.setattr(auditor, "MIN_ROWS", 0)


@pytest.fixture
def scans(monkeypatch):
    """The queries that aggregate the table s.t."""
    queries, run = [], Connection.rows

    def recording(conn, sql):
        if sql.startswith("SELECT 0, 0") and '"s"."t"' in sql and "list_aggregate" not in sql:  # not a profile
            queries.append(sql)
        return run(conn, sql)

    monkeypatch.setattr(Connection, "rows", recording)
    return queries


def warnings(checks):
    return [f"warning: {check}" for check in checks]


def deliver(project, query):
    duckdb.execute(f"COPY ({query}) TO '{project.root / 'in.parquet'}'")


def random_rows(rng, qty_type, *, repeats=False):
    def or_null(value):
        return "NULL" if rng.random() < 0.15 else f"'{value}'"

    def row(key):
        amount = rng.uniform(-1, 1) * 10 ** rng.randint(-6, 9)
        odd = rng.choice(["nan", "inf", "1e300", "1e-300"]) if rng.random() < 0.02 else rng.random()
        cells = (rng.randint(0, 9), amount, rng.randint(-9999, 9999) / 100, odd, rng.choice("abc"))
        return f"'k{key}', {', '.join(map(or_null, cells))}, {{'size': {rng.randint(0, 5)}}}"

    keys = (rng.choices if repeats else rng.sample)(range(150), k=rng.choice([1, 5, 30]))
    casts = ", ".join(f"{name}::{type_} AS {name}" for name, type_ in (TYPES | {"qty": qty_type}).items())
    return f"SELECT * REPLACE ({casts}) FROM ({rows('id, qty, amount, price, odd, tag, box', *map(row, keys))})"


def measurements(report, model, count):
    return [(check["status"], check["value"]) for check in report[model]["checks"][-count:]]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_measurements_after_random_loads_equal_those_of_a_full_scan(project, kind, seed):
    rng, qty_type = random.Random(f"{kind} {seed}"), "INTEGER"
    for step in range(6):
        checks = [check for check in (*MERGEABLE, *SCANNED) if rng.random() < 0.9]
        # A rejected load must leave the states as they were.
        rejected = step and rng.random() < 0.15
        gate = ["audit: row_count < 0"] if rejected else []
        project.model("s.t", "FROM 'in.parquet'", *KINDS[kind], *gate, *warnings(checks))
        project.model("s.copy", "FROM s.t", *warnings(checks))
        if step and rng.random() < 0.15:
            project.sql("UPDATE s.t SET amount = 7, qty = 3 WHERE tag = 'b'")
        if rng.random() < 0.1:
            qty_type = "BIGINT"
        deliver(project, random_rows(rng, qty_type, repeats=kind == "partition"))
        report = project.run()
        assert report["s.t"]["status"] == ("failed" if rejected else "ok"), report["s.t"]
        if not rejected:
            loaded, scanned = (measurements(report, model, len(checks)) for model in ("s.t", "s.copy"))
            for check, (verdict, value), expected in zip(checks, loaded, scanned, strict=True):
                # A scan's own deviation, or sum of floats, varies in its last digit with the order of the rows.
                if check.startswith(("stddev", "zscore")) and isinstance(value, float):
                    value = pytest.approx(value, rel=2e-11)
                elif check.startswith(("sum(amount", "mean(amount", "sum(odd")) and isinstance(value, float):
                    value = pytest.approx(value, rel=2e-14)
                assert (verdict, value) == expected, (step, check)


def test_an_append_does_not_scan_the_table_for_aggregates_that_merge(project, scans):
    project.model("s.t", "FROM 'in.parquet'", *KINDS["append"], *warnings(MERGEABLE))
    rng = random.Random(0)
    deliver(project, random_rows(rng, "INTEGER"))
    project.run()
    assert scans
    scans.clear()
    deliver(project, random_rows(rng, "INTEGER"))
    assert project.run().written() == {"s.t"}
    assert not scans


def load(project, *values, now="2026-01-01"):
    deliver(project, f"SELECT id, x::DOUBLE AS x FROM ({rows('id, x', *values)})")
    return project.run("--now", now).values("s.t")


def appending(project, *checks):
    project.model("s.t", "FROM 'in.parquet'", *KINDS["append"], *warnings(checks))


def test_a_float_sum_keeps_the_digits_that_a_later_load_uncovers(project):
    appending(project, "sum(x) > 0")
    load(project, "1, 1e16", "2, 0.25")
    assert load(project, "3, -1e16") == [0.25]


def test_a_write_by_another_program_is_measured_by_the_next_load(project):
    appending(project, "sum(x) > 0", "id UNIQUE")
    load(project, "1, 1")
    project.sql("INSERT INTO s.t VALUES (1, 10)")
    project.run()
    assert load(project, "2, 100") == [111, 1]


def test_old_rows_are_judged_again_when_the_table_that_a_check_reads_has_changed(project):
    appending(project, "id REFERENCES s.known(id)", "row_count > 0 WHERE id IN (FROM s.known)")
    project.model("s.known", rows("id", "1", "2"))
    assert load(project, "1, 1") == [0, 1]
    project.model("s.known", rows("id", "2"))
    assert load(project, "2, 1") == [1, 1]


@pytest.mark.parametrize("name", ["cap", "sign"])
def test_old_rows_are_judged_again_when_a_macro_has_changed(project, name):
    appending(project, f"x < {name}(1)")
    project.write("config/macros.sql", f"CREATE MACRO {name}(n) AS 10;")
    assert load(project, "1, 5") == [0]
    project.write("config/macros.sql", f"CREATE MACRO {name}(n) AS 2;")
    assert load(project, "2, 1") == [1]


def test_a_check_that_reads_the_clock_scans_on_every_load(project, scans):
    appending(project, "row_count > 0 WHERE x < epoch(now())")
    load(project, "1, 1")
    scans.clear()
    assert load(project, "2, 1") == [2]
    assert any("now()" in query for query in scans)


@pytest.mark.file_only
def test_new_rows_are_judged_with_the_collation_of_the_stored_column(project):
    project.model("s.t", "FROM raw", *KINDS["append"], "warning: tag IN ('a')")
    project.sql("CREATE TABLE raw (id INTEGER, tag VARCHAR COLLATE nocase); INSERT INTO raw VALUES (1, 'A')")
    assert project.run().values("s.t") == [0]
    project.sql("CREATE OR REPLACE TABLE raw AS SELECT 2 AS id, 'A' AS tag")
    assert project.run().values("s.t") == project.column("SELECT count(*) FROM s.t WHERE tag NOT IN ('a')")
