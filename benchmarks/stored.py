"""Times the 20 checks of the 10M-row pipeline on tables that are already stored, beside Soda Core.

    python -m benchmarks.stored

One table has an integer key. The other has a text key, and two text columns that no check reads. Each is checked as an
external model and through a view. The exit status is 1 if a bar is missed, or if a tool misses a broken row.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb

from benchmarks.peers import OURS, Row, hardware
from benchmarks.pipelines import DEEP, STATUSES, TEXT, quoted, source_file
from benchmarks.tools import ENVIRONMENT, ONDATRA, Tool, Workshop

SHAPES = {"an integer key": replace(DEEP, name="stored"), "a text key": replace(TEXT, name="stored-text")}


def stored_table(source):
    """The DuckDB file that holds the source's rows as the table orders, written once."""
    path = source.with_suffix("") / "shop.duckdb"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with duckdb.connect(draft := path.with_suffix(".draft")) as connection:
            connection.execute(f"CREATE OR REPLACE TABLE orders AS FROM read_parquet({quoted(source)})")
        draft.rename(path)
    return path


def ondatra_files(model, pipeline, source):
    checks = "".join(f"-- @{check.ondatra}\n" for check in pipeline.checks)
    return {
        "config/sources.sql": f"ATTACH {quoted(stored_table(source))} AS shop (READ_ONLY);\n",
        "models/s/orders.sql": checks + model,
    }


def soda_files(pipeline, source):
    """The same checks as a contract, with Soda's own check types wherever it has one. JSON is YAML too."""

    def between(low, high):
        return {"must_be_between": {"greater_than_or_equal": low, "less_than_or_equal": high}}

    def aggregate(function, threshold):
        return {"aggregate": {"function": function, "qualifier": function, "threshold": threshold}}

    def metric(name, expression, below):
        return {"metric": {"expression": expression, "qualifier": name, "threshold": {"must_be_less_than": below}}}

    at_least, at_most = "must_be_greater_than_or_equal", "must_be_less_than_or_equal"
    missing = {"missing": {}}
    columns = {
        "id": [missing, {"duplicate": {}}],
        "customer": [missing, {"invalid": {"valid_min": 0}}],
        "placed": [missing],
        "status": [missing, {"invalid": {"valid_values": STATUSES.replace("'", "").split(", ")}}],
        "qty": [
            {"invalid": {"valid_min": 1, "valid_max": 9}},
            aggregate("min", {at_least: 1}),
            aggregate("max", {at_most: 9}),
            aggregate("avg", between(1, 9)),
        ],
        "amount": [
            {"invalid": {"valid_min": 0}},
            aggregate("min", {at_least: 0}),
            aggregate("max", {at_most: 10000}),
            aggregate("sum", {at_least: 0}),
            aggregate("avg", between(10, 1000)),
        ],
    }
    whole = [
        {"row_count": {}},
        metric("amount_spread", "stddev(amount)", 500),
        metric("qty_spread", "stddev(qty)", 9),
        metric("zscore", "greatest(max(amount) - avg(amount), avg(amount) - min(amount)) / stddev(amount)", 6),
    ]
    assert len(whole) + sum(map(len, columns.values())) == len(pipeline.checks)
    contract = {"columns": [{"name": name, "checks": checks} for name, checks in columns.items()], "checks": whole}
    connection = {"database": str(stored_table(source)), "read_only": True}
    return {
        "source.yml": json.dumps({"type": "duckdb", "name": "shop", "connection": connection}),
        "contract.yml": json.dumps({"dataset": "shop/main/orders", **contract}),
    }


MODELS = {
    "an external model": "-- @kind: external\n-- @table: shop.main.orders\n",
    "a view": "-- @kind: view\nFROM shop.main.orders\n",
}
WAYS = {name: replace(ONDATRA, files=partial(ondatra_files, model)) for name, model in MODELS.items()}
SODA = Tool(
    "soda",
    soda_files,
    ("soda", "contract", "verify", "--data-source", "source.yml", "--contract", "contract.yml"),
    ("soda-core", "soda-duckdb"),
    ("soda-duckdb", f"duckdb=={duckdb.__version__}"),
)


def require_all_to_fail(workshop, pipeline):
    """A time counts only if the checks are real: each tool has to find one repeated id."""
    broken = replace(pipeline, name="broken", rows=1_500_000)  # large enough for the methods that are timed
    database = stored_table(source_file(broken, workshop.root))
    try:
        with duckdb.connect(database) as connection:
            connection.execute("INSERT INTO orders FROM orders LIMIT 1")
        for tool in (*WAYS.values(), SODA):
            project = workshop.project(tool, broken)
            done = subprocess.run(project.command(*tool.build), cwd=project.root, env=ENVIRONMENT, capture_output=True)
            if done.returncode != 1:
                sys.exit(f"{tool.name} exits with {done.returncode} on a repeated id:\n{done.stdout.decode()}")
    finally:
        shutil.rmtree(database.parent)


def compared(workshop, shape, pipeline, repeats):
    """A table in another database is measured by every run, so the second run scans as much as the first."""
    soda, ours = [], defaultdict(list)
    for _ in range(repeats):
        soda.append(workshop.project(SODA, pipeline).build())
        for way, tool in WAYS.items():
            project = workshop.project(tool, pipeline)
            for run in ("first run", "next run"):
                ours[f"10M rows with {shape}, as {way}, {run}"].append(project.build())
    return [Row(title, {OURS: times, SODA.name: soda}, (SODA.name,), faster_by=2.5) for title, times in ours.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/ondatra-tui-benchmark")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    workshop = Workshop(options.work.resolve())
    for tool in (ONDATRA, SODA):
        workshop.install(tool)
    rows = []
    for shape, pipeline in SHAPES.items():
        require_all_to_fail(workshop, pipeline)
        for row in compared(workshop, shape, pipeline, options.repeats):
            rows.append(row)
            print(f"| {' | '.join(row.cells())} |", flush=True)
    print(f"\n- Hardware: {hardware()}\n- soda: {workshop.versions(SODA)}")
    return int(any(row.missed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
