"""Times every kind, pattern, qualifier and command at a usual size and at ten times that, as a Markdown table.

    python -m benchmarks.scale
    python -m benchmarks.scale models columns

Each figure is one whole command in a process of its own, start-up included.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import duckdb

from benchmarks import dashboard
from benchmarks.tools import ENVIRONMENT
from ondatra_tui.checks.patterns import PATTERNS
from tests.harness import Project

ORDERS = """SELECT i AS id, (hash(i) % 50000)::INT AS customer, (hash(i, 1) % 50000) / 100.0 AS amount,
    ['new', 'paid', 'shipped'][1 + (hash(i, 2) % 3)::INT] AS status, 'c' || i % 5000 || '@example.com' AS email,
    TIMESTAMP '2025-01-01' + to_microseconds((i * (31536000e6 / {span}))::BIGINT) AS placed
    FROM range({start}, {stop}) t(i)"""
DAILY = "OVER LAST 1d OF placed"
CHECKS = {
    "row_count": "row_count > 0",
    "row_count_change": "row_count_change < 50% WHERE status = 'paid'",
    "distribution": "distribution(amount) STABLE(0.1)",
    "freshness": "freshness(placed, 9000d)",
    "mean": "mean(amount) > 0",
    "min": "min(placed) > '2020-01-01'",
    "max": "max(amount) < 1000",
    "sum": "sum(amount) > 0",
    "percentile": "percentile(amount, 0.95) > 0",
    "stddev": "stddev(amount) > 0",
    "zscore": "zscore(amount) < 9",
    "metric": "metric(sum(amount) / count(*)) > 0",
    "reconcile_count": "reconcile_count(raw.orders)",
    "reconcile_sum": "reconcile_sum(amount, raw.orders.amount)",
    "golden": "golden('tests/sample.csv') WHERE id % 100 = 0",
    "column_exists": "column_exists(id)",
    "column_type": "column_type(id, BIGINT)",
    "not_null": "id NOT NULL",
    "not_empty": "email NOT EMPTY",
    "compare": "amount >= 0",
    "between": "amount BETWEEN 0 AND 1000",
    "in": "status IN (new, paid, shipped)",
    "not_in": "status NOT IN (lost)",
    "like": "email LIKE '%@%'",
    "not_like": "email NOT LIKE '% %'",
    "matches": "email MATCHES '^c[0-9]+@'",
    "email": "email EMAIL",
    "uuid": "email UUID ALLOW 100%",
    "length": "email LENGTH < 99",
    "length_between": "email LENGTH BETWEEN 1 AND 99",
    "references": "id REFERENCES raw.orders(id)",
    "check": "CHECK (amount < 1000 OR customer > 0)",
    "unique": "(id, customer) UNIQUE",
    "primary_key": "id PRIMARY KEY",
    "sequential": "id SEQUENTIAL",
    "no_overlap": "(id, id) NO_OVERLAP",
    "null_percent": "amount NULL_PERCENT < 1",
    "duplicate_percent": "email DUPLICATE_PERCENT < 100",
    "distinct_count": "customer DISTINCT_COUNT > 1",
    "at_least_one": "id AT_LEAST_ONE",
    "not_constant": "amount NOT_CONSTANT",
    "OVER LAST": f"mean(amount) > 0 {DAILY}",
    "VERSUS": f"distribution(status) STABLE(0.2) {DAILY} VERSUS 7d AGO",
    "WHERE": "mean(amount) > 0 WHERE status = 'paid'",
}
KINDS = {
    "table": ("kind: table",),
    "view": ("kind: view",),
    "append by cursor": ("kind: append", "incremental: placed"),
    "append by key": ("kind: append", "unique_key: id"),
    "append by value": ("kind: append",),
    "merge": ("kind: merge", "unique_key: id"),
    "partition": ("kind: partition", "group_key: day"),
}


def clock():
    """Seconds by the wall clock, or with --processor those that the commands have spent on the processors."""
    return sum(os.times()[2:4]) if "--processor" in sys.argv else time.perf_counter()


def timed(project, *args, code=0):
    started = clock()
    done = subprocess.run(project.command(*args), capture_output=True, text=True, env=ENVIRONMENT, check=False)
    if done.returncode != code:
        raise SystemExit(f"{args} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return clock() - started


def orders(project, path, stop, start=0, span=None):
    (project.root / path).parent.mkdir(exist_ok=True)
    query = ORDERS.format(start=start, stop=stop, span=span or stop)
    duckdb.sql(f"COPY (SELECT *, placed::DATE AS day FROM ({query})) TO '{project.root / path}'")


def graph(project, size, parent):
    for index in range(size):
        source = f"s.m{parent(index)}" if index else "(SELECT i AS id, i % 7 AS x FROM range(1000) t(i))"
        project.model(f"s.m{index}", f"FROM {source}", "constraint: id PRIMARY KEY", "warning: mean(x) < 9")
    yield "first run", timed(project, "run")
    yield "nothing to do", timed(project, "run")
    yield "status", timed(project, "status")


def models(project, size):
    """models in a tree"""
    yield from graph(project, size, lambda index: (index - 1) // 2)


def chain(project, size):
    """models in a chain"""
    yield from graph(project, size, lambda index: index - 1)


def columns(project, size):
    """columns, each with a check"""
    cells = ", ".join(f"i * {n} AS c{n}" if n % 2 else f"'v' || i % {n + 2} AS c{n}" for n in range(size))
    checks = [f"warning: mean(c{n}) > 0" if n % 2 else f"audit: c{n} NOT EMPTY" for n in range(size)]
    project.model("s.wide", f"SELECT {cells} FROM range(20000) t(i)", "kind: append", *checks)
    yield "first run", timed(project, "run")
    yield "load again", timed(project, "run", "--force")


def categories(project, size):
    """categories in a distribution"""
    for extra in (0, 1000):
        project.model(
            "s.a", f"SELECT 'k' || i AS k FROM range({size + extra}) t(i)", "audit: distribution(k) STABLE(0.1)"
        )
        seconds = timed(project, "run")
    yield "changed run", seconds


def files(project, size):
    """files in a glob"""
    for index in range(size):
        project.write(f"data/{index}.csv", f"id,x\n{index},1\n")
    project.model("s.a", "FROM read_csv('data/*.csv')", "audit: id UNIQUE")
    yield "first run", timed(project, "run")
    yield "nothing to do", timed(project, "run")


def load(project, size):
    """stored rows, and a load of 1,000"""
    for name, directives in KINDS.items():
        if name in {"append by cursor", "append by key", "merge", "partition"}:
            model = f"s.{name.replace(' ', '_')}"
            project.model(
                model,
                "FROM 'batch.parquet'",
                *directives,
                "constraint: id NOT NULL",
                f"audit: mean(amount) > 0 {DAILY}",
            )
    orders(project, "batch.parquet", size)
    timed(project, "run")
    orders(project, "batch.parquet", size + 1000, size, span=size)
    for path in sorted((project.root / "models/s").iterdir()):
        yield path.stem.replace("_", " "), timed(project, "run", f"s.{path.stem}")


def kinds(project, size):
    """rows, all read again with 1% more"""
    for index, (name, directives) in enumerate(KINDS.items()):
        project.model(f"s.k{index}", "FROM 'orders.parquet'", *directives, "audit: id UNIQUE")
        orders(project, "orders.parquet", size)
        timed(project, "run", f"s.k{index}")
        orders(project, "orders.parquet", size + size // 100, span=size)
        yield name, timed(project, "run", f"s.k{index}")


def patterns(project, size):
    """rows, and one new check"""
    assert CHECKS.keys() >= PATTERNS.keys(), PATTERNS.keys() - CHECKS.keys()
    orders(project, "orders.parquet", size)
    (project.root / "tests").mkdir()
    duckdb.sql(f"COPY (FROM '{project.root}/orders.parquet' WHERE id % 100 = 0) TO '{project.root}/tests/sample.csv'")
    project.model("raw.orders", "FROM 'orders.parquet'")
    project.model("s.a", "FROM raw.orders")
    timed(project, "run")
    for name, text in CHECKS.items():
        project.model("s.a", "FROM raw.orders", f"audit: {text}")
        yield name, timed(project, "run")


def commands(project, size):
    """rows over a year"""
    orders(project, "orders.parquet", size)
    checks = [f"warning: {CHECKS[name]}" for name in ("OVER LAST", "VERSUS", "not_null", "primary_key", "stddev")]
    project.model("s.a", "FROM 'orders.parquet'", *checks)
    timed(project, "run")
    yield "run --dry-run", timed(project, "run", "--dry-run", "--force")
    yield "backtest", timed(project, "backtest", "s.a")
    yield "suggest", timed(project, "suggest", "s.a")
    for command in (["history", "s.a", "1"], ["tune", "s.a", "1"], ["promote", "s.a", "1"], ["demote", "s.a", "1"]):
        yield command[0], timed(project, *command)
    yield "incident", timed(project, "incident", "s.a", "2025-06-01")
    yield "sql", timed(project, "sql", "SELECT status, count(*) FROM s.a GROUP BY ALL")


def history(project, size):
    """measurements in the history of 100 models"""
    with redirect_stdout(sys.stderr):
        dashboard.build(project.root, 100, size)
    yield "nothing to do", timed(project, "run")
    dashboard.save(project, 7, rows=101)
    yield "one edit", timed(project, "run")
    yield "tune", timed(project, "tune", dashboard.name(7), "mean")
    yield "status", timed(project, "status")
    yield "status --json", timed(project, "status", "--json")
    for number in range(100):
        path = project.root / f"models/{dashboard.name(number).replace('.', '/')}.sql"
        path.write_text(path.read_text().replace("AND 200", "AND 114"))
    yield "status, when each model has a warning that fired", timed(project, "status")


USUAL_SIZES = {
    models: 100,
    chain: 100,
    columns: 50,
    categories: 100_000,
    files: 1000,
    load: 5_000_000,
    kinds: 1_000_000,
    patterns: 1_000_000,
    commands: 1_000_000,
    history: 100_000,
}


def compare_sizes(description, sizes):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(case.__name__ for case in sizes))
    parser.add_argument("--processor", action="store_true", help="count processor time, which a busy machine spares")
    wanted = parser.parse_args().cases
    print("| Size | What | Seconds | At ten times the size | Ratio |\n|---|---|---|---|---|")
    for case, size in sizes.items():
        if wanted and case.__name__ not in wanted:
            continue
        results = []
        for scale in (1, 10):
            folder = Path(tempfile.mkdtemp(prefix="ondatra-scale-"))
            try:
                results.append(dict(case(Project(folder), size * scale)))
            finally:
                shutil.rmtree(folder)
        for what, usual in results[0].items():
            large = results[1][what]
            print(f"| {size:,} {case.__doc__} | {what} | {usual:.2f} | {large:.2f} | {large / usual:.1f} |", flush=True)


if __name__ == "__main__":
    compare_sizes(__doc__, USUAL_SIZES)
