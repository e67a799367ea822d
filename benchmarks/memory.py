"""Measures memory: a build of 100M rows under a limit of 2 GB, and the watcher over 2,000 saves of the demo.

    python -m benchmarks.memory [build] [saves] [dashboard]

It reads /proc, so it runs on Linux.
"""

import re
import resource
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.pipelines import DEEP
from benchmarks.scale import timed
from tests.harness import Project
from tests.ui.terminal import Terminal

ROWS = 100_000_000
SAVES = 2000
STRETCH = 400
LAST_WRITE = "SELECT max(id) FROM results WHERE model = 'mart.orders' AND written"
ORDERS = f"""SELECT i AS id, (hash(i) % 50000)::INT AS customer, (hash(i, 1) % 50000) / 100.0 AS amount,
    (1 + hash(i, 2) % 9)::INT AS qty, ['new', 'paid', 'shipped', 'returned'][1 + (hash(i, 3) % 4)::INT] AS status,
    TIMESTAMP '2020-01-01' + to_seconds(i) AS placed, 'order-' || i AS reference FROM range({ROWS}) t(i)"""
DEAR_CHECKS = (
    "audit: reference UNIQUE",
    "audit: median(amount) > 0",
    "audit: distribution(amount) STABLE(0.1)",
    "audit: mean(amount) > 0 OVER LAST 1d OF placed",
)


def build(folder):
    project = Project(folder)
    project.write("config/limit.sql", "SET memory_limit = '2GB';")
    checks = [*(check.ondatra for check in DEEP.checks), *DEAR_CHECKS]
    project.model("s.orders", ORDERS, *checks)
    seconds = timed(project, "run", "--strict")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{ROWS:,} rows, {len(checks)} checks, memory_limit 2 GB: {seconds:.0f} s, {peak:.1f} GiB resident at most")


def resident_megabytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def watching(folder, *options):
    """Each save changes a model's logic and a threshold, and the next waits until the write is in the history."""
    subprocess.run([sys.executable, "-m", "ondatra_tui", "demo", folder], check=True, capture_output=True)
    project = Project(folder)
    file = project.root / "models/mart/orders.sql"
    original = file.read_text()
    sizes = []
    with (
        Terminal(project.command("watch", *options)) as terminal,
        closing(sqlite3.connect(project.root / ".ondatra/history.sqlite")) as history,
    ):
        terminal.expect("mart.customers")
        for number in range(1, SAVES + 1):
            before = history.execute(LAST_WRITE).fetchall()
            edited = original.replace("SELECT order_id,", f"SELECT {number} AS save, order_id,")
            file.write_text(f"-- @warning: row_count > {number}\n{edited}")
            while history.execute(LAST_WRITE).fetchall() == before:
                terminal.rest(0.01)
                terminal.output = b""
            sizes.append(resident_megabytes(terminal.process))
    stretches = (sizes[start : start + STRETCH] for start in range(0, SAVES, STRETCH))
    medians = ", ".join(f"{median(each):.0f}" for each in stretches)
    print(f"watch {' '.join(options)}: {medians} MiB resident, as medians of {STRETCH} saves; {max(sizes):.0f} at most")


def saves(folder):
    watching(folder, "--json")


def dashboard(folder):
    watching(folder)


if __name__ == "__main__":
    for case in (build, saves, dashboard):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory(prefix="ondatra-memory-") as scratch:
                case(scratch)
