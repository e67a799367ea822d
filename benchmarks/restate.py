"""Times a restatement of one day in a year of 10M rows, with three models downstream, against a full build of them.

    python -m benchmarks.restate

The exit status is 1 if the bar is missed, or if a restated table differs from a built one.
"""

import argparse
import resource
import shutil
import sys
from pathlib import Path
from statistics import median

import duckdb

from benchmarks.peers import duration, hardware
from benchmarks.pipelines import quoted
from benchmarks.tools import timed

BAR = 2
DAY = "2025-06-15"
COMMAND = (sys.executable, "-m", "ondatra_tui")
NEW = "day > getvariable('incr_last_value')"
MODELS = {
    "raw": ("append\n-- @unique_key: id\n-- @incremental: day", f"FROM 'in/*/*.parquet' WHERE {NEW}"),
    "daily": (
        "append\n-- @unique_key: day, shop\n-- @incremental: day",
        f"SELECT day, shop, sum(amount) AS amount FROM raw WHERE {NEW} GROUP BY ALL",
    ),
    "monthly": (
        "partition\n-- @group_key: month",
        "SELECT date_trunc('month', day) AS month, sum(amount) AS amount FROM daily GROUP BY ALL",
    ),
    "orders": (
        "merge\n-- @unique_key: id\n-- @incremental: day",
        f"SELECT id, day, shop, amount * 1.25 AS amount FROM raw WHERE {NEW}",
    ),
}


def deliver(root, rows, factor=1, days="true"):
    orders = f"""
        SELECT i AS id, DATE '2025-01-01' + (i * 365 // {rows})::INT AS day, (hash(i) % 200)::INT AS shop,
            (hash(i, 1) % 50000)::INT * {factor} AS amount, day AS folder
        FROM range({rows}) t(i) WHERE {days}"""
    duckdb.execute(
        f"COPY ({orders}) TO {quoted(root / 'in')} (FORMAT parquet, PARTITION_BY folder, OVERWRITE_OR_IGNORE)"
    )


def seconds(root, *arguments):
    """The seconds that a command takes by the clock, and on the processors."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return timed((*COMMAND, *arguments), root), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def totals(root):
    with duckdb.connect(root / "ondatra.duckdb", read_only=True) as database:
        return [database.execute(f"SELECT count(*), sum(amount) FROM {name}").fetchone() for name in MODELS]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/ondatra-tui-benchmark")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    shutil.rmtree(root := options.work.resolve() / "restate", ignore_errors=True)
    (root / "models").mkdir(parents=True)
    for name, (kind, query) in MODELS.items():
        (root / f"models/{name}.sql").write_text(f"-- @kind: {kind}\n-- @audit: min(amount) >= 0\n{query}\n")
    deliver(root, options.rows)
    builds, restatements, restated = [], [], None
    for factor in range(2, options.repeats + 2):
        (root / "ondatra.duckdb").unlink(missing_ok=True)
        builds.append(seconds(root, "run"))
        if restated and restated != totals(root):
            sys.exit("the restated tables differ from the built ones")
        deliver(root, options.rows, factor, f"day = '{DAY}'")
        restatements.append(seconds(root, "restate", "raw", DAY))
        restated = totals(root)
    print("| | Full build | Restating a day | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for position, title in enumerate(("Wall time", "Processor time")):
        built, repaired = ([pair[position] for pair in times] for times in (builds, restatements))
        ratios.append(median(repaired) / median(built))
        print(f"| {title} | {duration(built)} | {duration(repaired)} | {ratios[-1]:.2f}× |")
    print(f"\n- Hardware: {hardware()}")
    shutil.rmtree(root)
    return int(ratios[0] > BAR)


if __name__ == "__main__":
    sys.exit(main())
