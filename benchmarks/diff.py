"""Times `diff` beside SQLMesh's `plan dev` and `table_diff`, on an edit that changes 1% of the rows.

    python -m benchmarks.diff

The exit status is 1 if the goal is missed, or if a tool does not count the rows that changed.
"""

import argparse
import json
import re
import sys
import time
from pathlib import Path

from benchmarks.pipelines import FIVE_CHECKS, Pipeline
from benchmarks.tools import ONDATRA, SQLMESH, Workshop, output, timed

GOAL = 4
GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "commit.gpgsign=false")


def built_and_edited(workshop, tool, pipeline):
    workshop.install(tool)
    project = workshop.project(tool, pipeline)
    project.build()
    for arguments in (["init"], ["add", "models"], ["commit", "-m", "Add the model"]):
        output([*GIT, *arguments], project.root)
    [model] = project.root.glob("models/**/m0.sql")
    model.write_text(model.read_text().replace("amount + 0", "amount + (id % 100 = 0)::INT"))
    return project


def timed_output(project, *command):
    start = time.perf_counter()
    printed = output(project.command(*command), project.root)
    return time.perf_counter() - start, printed


def our_seconds(project):
    seconds, printed = timed_output(project, "ondatra-tui", "diff", "--json")
    line = json.loads(printed)
    if (line["added"], line["removed"], line["changed"]) != (0, 0, project.pipeline.rows // 100):
        sys.exit(f"diff miscounted: {printed}")
    return seconds


def sqlmesh_seconds(project):
    plan = timed(project.command("sqlmesh", "plan", "dev", "--auto-apply", "--no-prompts", "--no-diff"), project.root)
    seconds, printed = timed_output(project, "sqlmesh", "table_diff", "prod:dev", "s.m0", "--on", "id")
    if not re.search(rf"PARTIAL MATCH\W+{project.pipeline.rows // 100} rows", printed):
        sys.exit(f"table_diff miscounted: {printed}")
    return plan, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--work", type=Path, default=Path.home() / ".cache/ondatra-tui-benchmark", help="for venvs, data and projects")
    add("--rows", type=int, default=10_000_000, help="a multiple of 100 (default: %(default)s)")
    options = parser.parse_args()
    workshop, pipeline = Workshop(options.work.resolve()), Pipeline("diff", 1, options.rows, FIVE_CHECKS)
    ours, theirs = (built_and_edited(workshop, tool, pipeline) for tool in (ONDATRA, SQLMESH))

    seconds = our_seconds(ours)
    plan, table_diff = sqlmesh_seconds(theirs)
    ratio = (plan + table_diff) / seconds
    print(f"diff: {seconds:.2f} s")
    print(f"{workshop.versions(SQLMESH)}: plan dev {plan:.2f} s, table_diff {table_diff:.2f} s")
    print(f"{ratio:.1f} times faster; the goal is {GOAL}")
    ours.build()
    print(f"diff after the edit has been run: {our_seconds(ours):.2f} s")
    (ours.root / "config").mkdir()
    (ours.root / "config/memory.sql").write_text("SET memory_limit = '1GB';\n")
    print(f"the same under a memory_limit of 1 GB: {our_seconds(ours):.2f} s")
    return 0 if ratio >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
