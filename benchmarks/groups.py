"""Times checks with many groups, beside the bare GROUP BY.

    python -m benchmarks.groups [backtest] [day]

`backtest` goes over 1,000 groups, 365 days and 10M rows. `day` adds one day to 20 weeks of 5,000 groups, under two
EXPECTED checks. All are whole commands. The exit status is 1 if a goal is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from tests.harness import Project

BACKTEST_GOALS = {
    "mean(amount) < 100": 10,
    "row_count > 0": 10,
    "mean(amount) AS EXPECTED": 30,
    "row_count AS EXPECTED": 30,
}
DAY_GOAL, DAY_MEGABYTES = 4, 400
SALES = """SELECT DATE '2025-01-01' + (i // {per_day})::INT AS day, 'store ' || hash(i) % {stores} AS store,
    hash(i, 1) % 10000 / 100 AS amount FROM range({per_day} * {first}, {per_day} * {end}) t(i)"""
BY_STORE = "OVER LAST 1d OF day BY store"
BARE = """import duckdb, sys
database = duckdb.connect(sys.argv[1], read_only=True)
database.sql("SELECT day, store, avg(amount) FROM s.sales GROUP BY ALL").fetchall()"""
COPY = "import duckdb, sys; duckdb.sql(sys.argv[1]).write_parquet(sys.argv[2])"


def timed(command):
    """The seconds on the clock, those of the processor, and the most megabytes that were resident."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert not status, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def bare(project):
    return timed([sys.executable, "-c", BARE, project.root / "ondatra.duckdb"])


def missed(name, ours, theirs, goal):
    print(
        f"{name:26} {ours[0]:5.2f} s beside {theirs[0]:.2f} s: {ours[0] / theirs[0]:4.1f}x (goal {goal}x), "
        f"{ours[1] / theirs[1]:4.1f}x in processor time, {ours[2]:.0f} MB"
    )
    return ours[0] > goal * theirs[0]


def backtest(project):
    query, misses = SALES.format(per_day=27_400, stores=1000, first=0, end=365), []
    for check, goal in BACKTEST_GOALS.items():
        project.model("s.sales", query, f"warning: {check} {BY_STORE}")
        timed(project.command("run"))
        misses.append(missed(check, timed(project.command("backtest", "s.sales")), bare(project), goal))
    return any(misses)


def day(project):
    def deliver(first, end):  # in a process of its own, as a child's peak of memory starts at its parent's
        query = SALES.format(per_day=50_000, stores=5000, first=first, end=end)
        timed([sys.executable, "-c", COPY, query, project.root / f"sales_{first}.parquet"])
        return timed(project.command("run"))

    checks = (f"warning: {metric} AS EXPECTED {BY_STORE}" for metric in ("row_count", "mean(amount)"))
    query = "FROM 'sales_*.parquet' WHERE day > getvariable('incr_last_value')::DATE"
    project.model("s.sales", query, "kind: append", "incremental: day", *checks)
    deliver(0, 140)
    turns = [(deliver(first, first + 1), bare(project)) for first in range(140, 145)]
    ours, theirs = ([*map(median, zip(*side, strict=True))] for side in zip(*turns, strict=True))
    return missed("one more day", ours, theirs, DAY_GOAL) or ours[2] > DAY_MEGABYTES


def main():
    misses = []
    for benchmark in (backtest, day):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                misses.append(benchmark(Project(folder)))
    return any(misses)


if __name__ == "__main__":
    sys.exit(main())
