"""Times the reading of files, in turns with another checkout: a first load, and one more file in a large glob.

    python -m benchmarks.files ../earlier-checkout

It prints the medians of the elapsed and of the processor seconds.
"""

import argparse
import resource
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import duckdb

from benchmarks.pipelines import quoted
from benchmarks.tools import ENVIRONMENT, timed

FORMATS = ("csv", "json", "parquet")
RUN = (sys.executable, "-m", "ondatra_tui", "run")
ROWS = """
    SELECT i AS id, (hash(i) % 50000)::INT AS customer, (hash(i, 1) % 50000) / 100.0 AS amount,
        ['new', 'paid', 'shipped'][1 + i % 3] AS status, TIMESTAMP '2025-01-01' + to_seconds(i) AS placed,
        md5(i::TEXT) AS reference
    FROM range({}, {}) t(i)"""


def write(path, start, rows):
    duckdb.execute(f"COPY ({ROWS.format(start, start + rows)}) TO {quoted(path)}")


def project(root, source, *directives):
    shutil.rmtree(root, ignore_errors=True)
    (root / "models").mkdir(parents=True)
    (root / "models/o.sql").write_text("".join(f"-- @{line}\n" for line in directives) + f"FROM {quoted(source)}\n")
    return root


def run(checkout, root):
    """The elapsed and the processor seconds of one run."""
    ENVIRONMENT["PYTHONPATH"] = str(checkout)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    elapsed = timed(RUN, root)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return elapsed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def first_load(folder, suffix, checkouts, args):
    path = folder / f"d.{suffix}"
    write(path, 0, 100_000)
    write(path, 0, args.megabytes * 10**6 * 100_000 // path.stat().st_size)
    for _ in range(args.runs):
        yield [run(checkout, project(folder / "project", path)) for checkout in checkouts]


def one_more_file(folder, suffix, checkouts, args):
    for number in range(args.files):
        write(folder / f"{number}.{suffix}", number * 10, 10)
    directives = ("kind: append", "unique_key: id")
    roots = [project(folder / f"project{place}", folder / f"*.{suffix}", *directives) for place in (0, 1)]
    list(map(run, checkouts, roots))
    for number in range(args.files, args.files + args.runs):
        write(folder / f"{number}.{suffix}", number * 10, 10)
        yield list(map(run, checkouts, roots))


def main():
    cases = {case.__name__: case for case in (first_load, one_more_file)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    checkouts = [Path(__file__).resolve().parent.parent, args.other.resolve()]
    for case in args.cases:
        for suffix in args.formats:
            with tempfile.TemporaryDirectory() as folder:
                turns = list(cases[case](Path(folder), suffix, checkouts, args))
            for place, clock in enumerate(["elapsed", "processor"]):
                ours, other = (median(turn[side][place] for turn in turns) for side in (0, 1))
                print(
                    f"{case}, {suffix}, {clock}: {ours:.2f} s against {other:.2f} s, {ours / other:.2f} times",
                    flush=True,
                )


if __name__ == "__main__":
    main()
