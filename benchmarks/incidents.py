"""Times incidents on 100 models with a year of history and 1,000 incidents: python -m benchmarks.incidents"""

import asyncio
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import dashboard
from benchmarks.tools import ENVIRONMENT
from tests.ui import driver

MODELS, DAYS, INCIDENTS, OPEN, FAILURES = 100, 365, 1000, 100, 5


def build(folder):
    """Each model wrote on each day. An incident has five failures, and all but the latest hundred have a verdict."""
    project = dashboard.build(folder, MODELS, MODELS * len(dashboard.CHECKS) * DAYS)
    today, chance, entries = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0), random.Random(0), []
    with closing(sqlite3.connect(folder / ".ondatra/history.sqlite")) as history, history:
        columns = "model, name, path, status, warned, written, rolled_back, rows, seconds, changes"
        for back in range(1, DAYS):
            history.execute("INSERT INTO runs (id, at) VALUES (?, ?)", (-back, (today - timedelta(back)).isoformat()))
            history.execute(
                f"INSERT INTO results (id, run_id, {columns}) SELECT id - ?1 * 1000, -?1, {columns} "
                "FROM results WHERE run_id = 1",
                [back],
            )
        for number in range(1, INCIDENTS + 1):
            model, start = dashboard.name(chance.randrange(MODELS)), today - timedelta(DAYS - number * 360 // INCIDENTS)
            history.execute("INSERT INTO incidents VALUES (?, ?, 0)", (number, model))
            edges = start.isoformat(), (start + timedelta(1)).isoformat()
            for name in [model, *(dashboard.name(chance.randrange(MODELS)) for _ in range(FAILURES - 1))]:
                history.execute(
                    "INSERT INTO failures VALUES (NULL, ?1, -1, ?2, ?2, 'max(id)', 1, 'max(id) BETWEEN 10 AND 200', "
                    "?3, ?3, ?4, '', '250, needs 10 to 200', NULL, 0, 0, 0, NULL)",
                    (number, name, *edges),
                )
            if number <= INCIDENTS - OPEN:
                entries.append(f'[[incident]]\nmodel = "{model}"\nfirst = {start.date()}\nnote = "It was down"\n')
    project.write("incidents.toml", "\n".join(entries))
    return project


def best(project, *args):
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run(project.command(*args), check=True, capture_output=True, env=ENVIRONMENT)
        seconds.append(time.perf_counter() - started)
    print(f"  {' '.join(args):<20} {min(seconds):.2f} s")


async def screen(project):
    async with driver.dashboard(project, size=(120, 36)) as user:
        caches = user.app.controller.caches
        for cache in caches:
            cache.expire()
        started = time.perf_counter()
        await user.press("i")
        await user.sees("closed", "fired on")
        await user.until(lambda: all(cache.idle for cache in caches))
        print(f"  {'the screen':<20} {time.perf_counter() - started:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        project = build(Path(sys.argv[1] if sys.argv[1:] else scratch))
        for command in ("incidents", "incidents --all", "report", "report --days 365", "status", "run"):
            best(project, *command.split())
        asyncio.run(screen(project))


if __name__ == "__main__":
    main()
