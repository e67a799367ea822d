"""Times ondatra-tui on dbt projects, beside cold dbt commands that do the same work.

    python -m benchmarks.dbt_projects

It needs the dbt-test extra. The models form a binary tree, and the last leaf is edited. The small project has three
tests for each model. The large one has twelve, most from a macro, and one that queries the database as it compiles.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.saves import WARM_UPS, Resident
from benchmarks.tools import DBT_OPTIONS, ENVIRONMENT, timed

OURS = (sys.executable, "-m", "ondatra_tui")
DBT = (sys.executable, "-c", "from dbt.cli.main import cli; cli()")
MACROS = """
{% test below(model, bound) %}select * from {{ model }} where amount >= {{ bound }}{% endtest %}
{% test not_bare(model) %}
select 1 where {{ adapter.get_columns_in_relation(model) | length if execute else 1 }} = 0
{% endtest %}
"""


class Shape(NamedTuple):
    models: int
    macro_tests: int  # for each model

    def write(self, root):
        for folder in ("models", "macros"):
            (root / folder).mkdir(parents=True)
        (root / "dbt_project.yml").write_text("name: w\nprofile: w\nmodels: {+materialized: table}\n")
        (root / "profiles.yml").write_text(
            "w: {target: dev, outputs: {dev: {type: duckdb, path: w.duckdb, threads: 2}}}\n"
        )
        (root / "macros/tests.sql").write_text(MACROS)
        columns = "[{name: id, data_tests: [unique, not_null]}, {name: amount, data_tests: [not_null]}]"
        for number in range(self.models):
            self.save(root, number, 10_000)
            tests = [f"{{below: {{arguments: {{bound: {2 + n}}}}}}}" for n in range(self.macro_tests)]
            if tests and not number:
                tests[0] = "not_bare"
            entry = f"{{name: m{number}, data_tests: [{', '.join(tests)}], columns: {columns}}}"
            (root / f"models/m{number}.yml").write_text(f"models: [{entry}]\n")

    def save(self, root, number, rows):
        """Keep this many rows in a model."""
        parent = f"{{{{ ref('m{(number - 1) // 2}') }}}}" if number else "(select range id, 1 amount from range(10000))"
        (root / f"models/m{number}.sql").write_text(f"select id, amount from {parent} where id < {rows}\n")


SHAPES = {"small": Shape(models=5, macro_tests=0), "large": Shape(models=100, macro_tests=9)}


def saves(shape, ours, theirs, count):
    """Return the median seconds from a save to its verdict, in `watch` and in a cold `dbt build`, taking turns."""
    leaf, watched, cold = shape.models - 1, [], []
    command = [*OURS, "watch", "--json"]
    with subprocess.Popen(command, cwd=ours, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        try:
            watch = Resident(process)
            for _ in range(shape.models):
                watch.until(lambda line: line["status"] == "ok")
            for rows in range(1, WARM_UPS + count + 1):
                time.sleep(2)
                start = time.perf_counter()
                shape.save(ours, leaf, rows)
                wanted = {"status": "ok", "rows": rows}
                watched.append(watch.until(lambda line, wanted=wanted: wanted.items() <= line.items()) - start)
                time.sleep(2)
                if rows > WARM_UPS:
                    shape.save(theirs, leaf, rows)
                    cold.append(timed([*DBT, "build", "-s", f"m{leaf}+", *DBT_OPTIONS], theirs))
        finally:
            process.terminate()
    return median(watched[WARM_UPS:]), median(cold)


def compare(shape, folder, count):
    """Yield a title, our seconds and dbt's. Each tool has a project of its own, which dbt has built."""
    ours, theirs = folder / "ours", folder / "theirs"
    shape.write(theirs)
    timed([*DBT, "run", *DBT_OPTIONS], theirs)
    shutil.copytree(theirs, ours)
    yield "A first `run`, and `dbt test`", timed([*OURS, "run"], ours), timed([*DBT, "test", *DBT_OPTIONS], theirs)
    builds = timed([*OURS, "run", "--build"], ours), timed([*DBT, "build", *DBT_OPTIONS], theirs)
    yield "`run --build`, and `dbt build`", *builds
    yield "A save in `watch`, and `dbt build -s model+`", *saves(shape, ours, theirs, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--saves", type=int, default=5)
    options = parser.parse_args()
    for name in options.shapes:
        with tempfile.TemporaryDirectory() as folder:
            for title, ours, theirs in compare(SHAPES[name], Path(folder), options.saves):
                print(f"| {name} | {title} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
