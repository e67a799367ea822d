"""Times the way from saving a dbt model to its verdict: `watch` beside a cold `dbt build -s model+`.

    python -m benchmarks.dbt_saves 5 200

It needs the dbt-test extra. The models form chains of five, each with three tests, and the middle of one is edited.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.saves import WARM_UPS, Resident
from benchmarks.tools import DBT_OPTIONS, ENVIRONMENT

TESTS = "[{name: id, data_tests: [unique, not_null]}, {name: amount, data_tests: [not_null]}]"


def write_project(root, models):
    (root / "models").mkdir(parents=True)
    (root / "dbt_project.yml").write_text("name: w\nprofile: w\nmodels: {+materialized: table}\n")
    (root / "profiles.yml").write_text("w: {target: dev, outputs: {dev: {type: duckdb, path: w.duckdb, threads: 2}}}\n")
    for number in range(models):
        source = f"{{{{ ref('m{number - 1}') }}}}" if number % 5 else "(select range id, 1 amount from range(10000))"
        (root / f"models/m{number}.sql").write_text(f"select id, amount from {source}\n")
    entries = "".join(f"  - {{name: m{number}, columns: {TESTS}}}\n" for number in range(models))
    (root / "models/schema.yml").write_text(f"models:\n{entries}")


def dbt_build(root, *arguments):
    command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "build", *arguments, *DBT_OPTIONS]
    subprocess.run(command, cwd=root, env=ENVIRONMENT, check=True)


def save(root, rows):
    """Keep this many rows in m2, and so in m3 and m4. Return the time of the save."""
    start = time.perf_counter()
    (root / "models/m2.sql").write_text(f"select id, amount from {{{{ ref('m1') }}}} where id < {rows}\n")
    return start


def compare(folder, models, saves):
    """Return the median seconds of each, on a project of its own, taking turns."""
    ours, theirs = folder / "ours", folder / "theirs"
    for root in (ours, theirs):
        write_project(root, models)
        dbt_build(root, "--exclude-resource-type", "test")
    watched, cold = [], []
    command = [sys.executable, "-m", "ondatra_tui", "watch", "--json"]
    with subprocess.Popen(command, cwd=ours, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        try:
            watch = Resident(process)
            for _ in range(models):
                watch.until(lambda line: line["status"] == "ok")
            for rows in range(1, WARM_UPS + saves + 1):
                time.sleep(1)
                start, wanted = save(ours, rows), {"model": "main.m4", "status": "ok", "rows": rows}
                watched.append(watch.until(lambda line, wanted=wanted: wanted.items() <= line.items()) - start)
                time.sleep(1)
                if rows > WARM_UPS:
                    start = save(theirs, rows)
                    dbt_build(theirs, "-s", "m2+")
                    cold.append(time.perf_counter() - start)
        finally:
            process.terminate()
    return statistics.median(watched[WARM_UPS:]), statistics.median(cold)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=int, nargs="+")
    parser.add_argument("--saves", type=int, default=5)
    arguments = parser.parse_args()
    for models in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = compare(Path(folder), models, arguments.saves)
        print(f"{models} models: watch {ours:.2f} s, dbt build {theirs:.2f} s, {theirs / ours:.1f}×", flush=True)


if __name__ == "__main__":
    main()
