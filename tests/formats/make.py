"""Packs a small project with the database and the history that this release writes: python -m tests.formats.make

An archive stands for the files that users have, so one that exists is never made again.
"""

import tempfile
import zipfile
from datetime import date, timedelta
from pathlib import Path

from ondatra_tui.history.database import FORMAT as HISTORY_FORMAT
from ondatra_tui.store.state.model_state import FORMAT as DATABASE_FORMAT
from tests.harness import Project

PACKED = ("models/**/*.sql", "data/*.csv", "incidents.toml", "ondatra.duckdb", ".ondatra/history.sqlite")
ACCEPTED_AT = "2024-01-10T12:00:00"


def deliver(project, days, amount=10):
    """Three orders for each of these days of 2024. The export drops all earlier ones."""
    dates = {day: date(2023, 12, 31) + timedelta(day) for day in days}
    lines = [f"{day * 10 + n},{on},{shop},{amount + n}" for day, on in dates.items() for n, shop in enumerate("abc")]
    project.write("data/orders.csv", "\n".join(["id,day,shop,amount", *lines, ""]))


def _write_models(project):
    export = "FROM 'data/orders.csv'"
    project.model(
        "raw.orders",
        export,
        "kind: append",
        "unique_key: id",
        "constraint: amount > 0",
        "audit: max(amount) < 100",
        "warning: mean(amount) < 20 OVER LAST 1d OF day",
    )
    project.model("raw.log", export, "kind: append", "incremental: day", "constraint: amount > 0")
    project.model(
        "raw.shops", f"SELECT shop, max(day) AS last_day {export} GROUP BY ALL", "kind: merge", "unique_key: shop"
    )
    project.model("raw.days", export, "kind: partition", "group_key: day", "constraint: amount > 0")
    project.model(
        "mart.recent", "FROM raw.orders WHERE day >= '2024-02-01'", "kind: view", "audit: row_count_change < 50%"
    )
    project.model("mart.totals", "SELECT shop, sum(amount) AS total FROM raw.orders GROUP BY ALL", "audit: shop UNIQUE")


def _live(project):
    """Forty days, backtested, one of them marked. The next is rolled back and corrected, and the last accepted
    and marked."""
    deliver(project, range(1, 41))
    project.json("run")
    project.json("backtest", "raw.orders")
    project.json("incident", "raw.orders", "2024-01-15")
    deliver(project, [41], amount=-5)
    assert project.run()["raw.orders"]["status"] == "failed"
    deliver(project, [41])
    project.json("run")
    deliver(project, [42], amount=500)
    project.json("run", "raw.orders", "--accept", "max")
    project.json("incident", "raw.orders", "2024-02-11")
    project.json("run")


def _accept_failures(project):
    """An accepted windowed audit on a TIMESTAMP column, and an accepted freshness audit."""
    times = "SELECT TIMESTAMP '2024-01-01 00:30' + INTERVAL (i) HOUR AS seen, i AS n FROM range(120) t(i)"
    project.model("accepted.volume", times, "audit: row_count > 30 OVER LAST 1d OF seen")
    project.model("accepted.fresh", times, "audit: freshness(seen, 1d)")
    for model, check in (("accepted.volume", "row_count"), ("accepted.fresh", "freshness")):
        project.json("run", model, "--accept", check, "--now", ACCEPTED_AT)


def main():
    archive = Path(__file__).with_name(f"database-{DATABASE_FORMAT}-history-{HISTORY_FORMAT}.zip")
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        _write_models(project)
        _live(project)
        _accept_failures(project)
        with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as packed:
            for file in sorted(file for pattern in PACKED for file in project.root.glob(pattern)):
                packed.write(file, file.relative_to(project.root))


if __name__ == "__main__":
    main()
