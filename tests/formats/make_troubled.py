"""Packs a project that is in trouble, as the release writes it: python -m tests.formats.make_troubled

It has rows in quarantine, accepted windows on a table and on a view, groups, marked days, failures that stand, and the
notices that were sent about them. An archive stands for the files that users have, so it is never made again.
"""

import json
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

from tests.formats.make import PACKED
from tests.harness import Project

FOLDER = Path(__file__).with_name("troubled")
HOLIDAY, OUTAGE, LAST_DAY = 41, 43, 44


def day(number):
    return date(2023, 12, 31) + timedelta(number)


def morning_after(number):
    return f"{day(number + 1)}T06:00:00"


def deliver(project, number, shops="ab", each=10, amount=10, name=None):
    """One file of sales, for that day of 2024."""
    name = name or number
    lines = [f"{name}-{shop}-{n},{day(number)},{shop},{amount}" for shop in shops for n in range(each)]
    project.write(f"data/sales-{name}.csv", "\n".join(["id,day,shop,amount", *lines, ""]))


def run_and_tell(project, number, *args):
    """Run on the morning after that day. Returns the report, and the lines that --on-change received."""
    inbox = project.write("inbox.jsonl", "")
    report = project.run("--now", morning_after(number), "--on-change", f"cat >> '{inbox}'", *args)
    return report, [json.loads(line) for line in inbox.read_text().splitlines()]


def _write_models(project):
    daily = "OVER LAST 1d OF day"
    project.model(
        "raw.sales",
        "FROM 'data/sales-*.csv'",
        "kind: append",
        "unique_key: id",
        "quarantine: amount > 0",
        f"warning: row_count >= 8 {daily} BY shop",
        f"warning: row_count AS EXPECTED {daily}",
    )
    project.model("mart.copy", "FROM raw.sales", f"audit: sum(amount) >= 90 {daily}")
    project.model("mart.shops", "FROM raw.sales", f"audit: max(amount) < 50 {daily} BY shop")
    project.model("mart.seen", "FROM raw.sales", "kind: view", f"audit: row_count >= 9 {daily}")
    project.model("mart.stuck", "FROM raw.sales", f"audit: row_count BETWEEN 4 AND 20 {daily}")
    project.model("mart.large", "FROM raw.sales WHERE amount > 0", "warning: amount < 50")


def _live(project):
    """Forty days, backtested, two of them marked. Then a holiday that is accepted, a day with rows to set aside and a
    large sale, a day without shop b, and a day with too many rows for `mart.stuck`."""
    for number in range(1, 41):
        deliver(project, number, each=5 if number == 15 else 10)
    run_and_tell(project, 40)
    for model in ("raw.sales", "mart.copy"):
        project.json("backtest", model)
        project.json("incident", model, day(15))
    deliver(project, HOLIDAY, each=2)
    run_and_tell(project, HOLIDAY)
    run_and_tell(project, HOLIDAY, "mart.copy", "--accept", "sum")
    run_and_tell(project, HOLIDAY, "mart.seen", "--accept", "row_count")
    project.json("incident", "raw.sales", day(HOLIDAY))
    deliver(project, 42, each=9)
    deliver(project, 42, each=1, amount=-1, name="refunds")
    deliver(project, 42, shops="a", each=1, amount=80, name="large")
    run_and_tell(project, 42)
    run_and_tell(project, 42, "mart.shops", "--accept", "max")
    deliver(project, OUTAGE, shops="a")
    run_and_tell(project, OUTAGE)
    deliver(project, LAST_DAY, shops="a", each=25)
    run_and_tell(project, LAST_DAY)


def main():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        _write_models(project)
        _live(project)
        with closing(sqlite3.connect(project.root / ".ondatra/history.sqlite")) as history:
            (version,) = history.execute("PRAGMA user_version").fetchone()
        patterns = (*PACKED, ".ondatra/history.sqlite-notices")
        FOLDER.mkdir(exist_ok=True)
        with zipfile.ZipFile(FOLDER / f"format-{version}.zip", "x", zipfile.ZIP_DEFLATED) as packed:
            for file in sorted(file for pattern in patterns for file in project.root.glob(pattern)):
                packed.write(file, file.relative_to(project.root))


if __name__ == "__main__":
    main()
