"""A feed with one CSV file for each day."""

import json
from datetime import date, timedelta

from tests.harness import Report

FILES = "FROM 'in/*.csv'"
LAST = "getvariable('incr_last_value')"
RAW = ("kind: append", "unique_key: id", "incremental: d")
DAILY = f"SELECT d, sum(v) AS v FROM raw WHERE d > {LAST} GROUP BY ALL"
BY_DAY = ("unique_key: d", "incremental: d")


def day(n):
    """The month ends with day(2)."""
    return date(2026, 3, 29) + timedelta(n)


def write_rows(project, name, rows):
    """Each row is an id, a day's number, a group and a value."""
    project.write(f"in/{name}.csv", "id,d,g,v\n" + "".join(f"{id_},{day(n)},{g},{v}\n" for id_, n, g, v in rows))


def deliver(project, *numbers, v=10, rows=3, name=None):
    for n in numbers:
        write_rows(project, name or n, [(f"r{name or n}-{i}", n, "a", v) for i in range(rows)])


def archive(project, *numbers):
    for n in numbers:
        (project.root / f"in/{n}.csv").unlink()


def restate(project, model, *args):
    """Days are given by their numbers."""
    done = project.call("restate", model, *(day(arg) if isinstance(arg, int) else arg for arg in args), "--json")
    report = Report({line["model"]: line for line in map(json.loads, done.stdout.splitlines())})
    report.code, report.error = done.exit_code, done.stderr
    return report


def counts(line):
    return line["added"], line["removed"], line["changed"]
