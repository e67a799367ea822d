"""Times `backtest` of a BY check over 1,000 groups and 365 days, beside the bare GROUP BY.

    python -m benchmarks.groups [--rows 10000000]

Both are whole commands. The exit status is 1 if a goal is missed.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time

from tests.harness import Project

GOALS = {"mean(amount) < 100": 10, "row_count > 0": 10, "mean(amount) AS EXPECTED": 30, "row_count AS EXPECTED": 30}
SALES = """SELECT DATE '2025-01-01' + (i * 365 // {rows})::INT AS day, 'store ' || hash(i) % 1000 AS store,
    hash(i, 1) % 10000 / 100 AS amount FROM range({rows}) t(i)"""
BARE = """import duckdb, sys
database = duckdb.connect(sys.argv[1], read_only=True)
database.sql("SELECT day, store, avg(amount) FROM s.sales GROUP BY ALL").fetchall()"""


def timed(command):
    """The seconds on the clock, and those of the processor."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    query, missed = SALES.format(rows=parser.parse_args().rows), False
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        project.model("s.sales", query)
        timed(project.command("run"))
        for check, goal in GOALS.items():
            project.model("s.sales", query, f"warning: {check} OVER LAST 1d OF day BY store")
            timed(project.command("run"))
            bare = timed([sys.executable, "-c", BARE, project.root / "ondatra.duckdb"])
            ours = timed(project.command("backtest", "s.sales"))
            print(
                f"{check:26} {ours[0]:5.2f} s beside {bare[0]:.2f} s: {ours[0] / bare[0]:4.1f}x (goal {goal}x), "
                f"{ours[1] / bare[1]:4.1f}x in processor time"
            )
            missed |= ours[0] > goal * bare[0]
    return missed


if __name__ == "__main__":
    sys.exit(main())
