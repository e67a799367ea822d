"""Times a load of 50,000 rows onto 300,000 and onto 30M, on an append with a text key and 20 checks.

    python -m benchmarks.loads

The exit status is 1 if the bar is missed, or if a measurement differs from that of a scan.
"""

import argparse
import json
import math
import resource
import shutil
import sys
from pathlib import Path
from statistics import median

import duckdb

from benchmarks.peers import duration, hardware
from benchmarks.pipelines import STATUSES, TWENTY_CHECKS, quoted
from benchmarks.tools import output, timed

SIZES = (300_000, 30_000_000)
LOAD = 50_000
BAR = 5
# Random keys are the worst case, since DuckDB can skip no block of the table when it looks for them.
KEYS = {"random": "'order-' || hash(i)", "ascending": "printf('%010d-order', i)"}
RUN = (sys.executable, "-m", "ondatra_tui", "run", "--strict", "--json")
CHECKS = "".join(f"-- @{check.ondatra}\n" for check in TWENTY_CHECKS)


def deliver(root, key, start, rows):
    duckdb.execute(f"""
        COPY (
            SELECT {key} AS id, (hash(i) % 50000)::INT AS customer, (hash(i, 1) % 50000) / 100.0 AS amount,
                (1 + hash(i, 2) % 9)::INT AS qty, [{STATUSES}][1 + (hash(i, 3) % 4)::INT] AS status,
                TIMESTAMP '2025-01-01' + to_seconds(i) AS placed
            FROM range({start}, {start + rows}) t(i)
        ) TO {quoted(root / "in.parquet")}""")


def project(work, keys, size):
    """A copy of the project with `size` rows, which is built only once."""
    built, copy = work / f"loads-{keys}-{size}", work / "projects" / f"loads-{size}"
    if not built.exists():
        shutil.rmtree(draft := built.with_suffix(".draft"), ignore_errors=True)
        (draft / "models/s").mkdir(parents=True)
        (draft / "models/s/m.sql").write_text(f"-- @kind: append\n-- @unique_key: id\n{CHECKS}FROM 'in.parquet'\n")
        deliver(draft, KEYS[keys], 0, size)
        output(RUN, draft)
        (draft / "in.parquet").unlink()
        draft.rename(built)
    shutil.rmtree(copy, ignore_errors=True)
    return shutil.copytree(built, copy)


def timed_load(root):
    """The seconds that a run takes by the clock, and on the processors."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return timed(RUN, root), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def require_same_as_a_scan(root, rows):
    """A time counts only if all rows were loaded, and a view of the table has the same measurements."""
    (root / "models/s/scanned.sql").write_text(f"-- @kind: view\n{CHECKS}FROM s.m\n")
    loaded, scanned = map(json.loads, output(RUN, root).splitlines())
    if loaded["rows"] != rows:
        sys.exit(f"the table has {loaded['rows']:,} rows, and should have {rows:,}")
    for ours, theirs in zip(loaded["checks"], scanned["checks"], strict=True):
        if not math.isclose(ours["value"], theirs["value"], rel_tol=2e-11):
            sys.exit(f"a load and a scan differ:\n{ours}\n{theirs}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/ondatra-tui-benchmark")
    parser.add_argument("--keys", choices=KEYS, default="random")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    roots = {size: project(options.work.resolve(), options.keys, size) for size in SIZES}
    times = {size: [] for size in SIZES}
    for number in range(options.repeats + 1):
        for size, root in roots.items():
            deliver(root, KEYS[options.keys], size + number * LOAD, LOAD)
            times[size].append(timed_load(root))
    ratios = []
    for position, title in enumerate(("Wall time", "Processor time")):
        # The first load is left out: a copied database looks like another program's write, and is scanned.
        small, large = ([pair[position] for pair in times[size][1:]] for size in SIZES)
        ratios.append(median(large) / median(small))
        print(f"| {title} | {duration(small)} | {duration(large)} | {ratios[-1]:.1f}× |", flush=True)
    print(f"\n- Hardware: {hardware()}")
    for size, root in roots.items():
        require_same_as_a_scan(root, size + (options.repeats + 1) * LOAD)
        shutil.rmtree(root)
    return int(ratios[0] > BAR)


if __name__ == "__main__":
    sys.exit(main())
