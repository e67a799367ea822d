"""Times the real dashboard on a real pseudo-terminal: python -m benchmarks.dashboard

Each time runs from the key, the save or the start of the process to the bytes that show its effect.
"""

import argparse
import os
import platform
import random
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import Project
from tests.ui.terminal import Terminal

MEASUREMENTS = 1_000_000
CHECKS = (
    "warning: mean(amount) < 100000",
    "warning: max(id) BETWEEN 10 AND 200",
    "audit: row_count > 0",
    "constraint: id PRIMARY KEY",
)
PAGE_DOWN, CLICK = "\x04", "\x1b[<0;9;12M\x1b[<0;9;12m"
PAUSE = 0.15  # seconds between keys, as when someone taps one


def name(number):
    return f"mart.m{number:04}"


def save(project, number, rows=100):
    project.model(name(number), f"SELECT i AS id, {number}.25 AS amount FROM range({rows}) t(i)", *CHECKS)


def build(folder, models, measurements=0):
    project = Project(folder)
    for number in range(models):
        save(project, number)
    subprocess.run(project.command("run"), check=True, capture_output=True)
    with closing(sqlite3.connect(folder / ".ondatra/history.sqlite")) as history, history:
        series = history.execute("SELECT series_id, value FROM measurements").fetchall()
        days = [datetime.now(UTC) - timedelta(days) for days in range(measurements // len(series) - 1, 0, -1)]
        noise = random.Random(0)
        history.executemany(
            "INSERT INTO measurements (series_id, at, epoch, value, observation) VALUES (?, ?, ?, ?, 1)",
            (
                (series_id, day.isoformat(), day.timestamp(), value * noise.gauss(1, 0.05))
                for day in days
                for series_id, value in series
            ),
        )
        history.execute("UPDATE series SET observations = observations + ?", [len(days)])
        stored = history.execute("SELECT count(*) FROM measurements").fetchone()[0]
    print(f"{models:,} models, {stored:,} measurements")
    return project


def timed(terminal, act, *shown):
    terminal.rest(PAUSE)
    started = time.perf_counter()
    act()
    terminal.expect(*shown)
    return time.perf_counter() - started


def pressed(terminal, key, *shown):
    return timed(terminal, lambda: terminal.type(key), *shown)


def model_shown(number):
    """Its checks, and the chart of its history."""
    return f"Checks · {name(number)}", f" {number}.25  20"


def report(what, seconds, target):
    worst = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    median = statistics.median(seconds)
    print(f"  {what:<34} median {median * 1000:6.1f} ms   p95 {worst * 1000:6.1f} ms   target {target}")


def first_paints(project, size):
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        with Terminal(project.command("watch"), size) as terminal:
            terminal.expect(name(9), "mean(amount)")
            seconds.append(time.perf_counter() - started)
    report("first paint, models and verdicts", seconds, "1 s")


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def keys_and_idling(project, size):
    with Terminal(project.command("watch"), size) as terminal:
        terminal.expect("watching · run", timeout=300)
        terminal.rest(2)
        report("next model", [pressed(terminal, "j", *model_shown(n)) for n in range(1, 61)], "33 ms")
        jumps = [pressed(terminal, key, "Checks · mart.m0", ".25  20") for key in [PAGE_DOWN, CLICK] * 20]
        report("a page of models down", jumps[::2], "33 ms")
        report("a click on a model not read yet", jumps[1::2], "33 ms")
        pressed(terminal, "g", *model_shown(0))
        terminal.type("2")
        checks = [pressed(terminal, *step) for step in [("j", " 99  20"), ("k", " 0.25  20")] * 20]
        report("next check", checks, "33 ms")
        report("chart cursor", [pressed(terminal, "h", f"{250 - n} of 250") for n in range(40)], "33 ms")
        pressed(terminal, "t", "would have fired")
        pressed(terminal, "0.27", "< 0.27")
        steps = [pressed(terminal, key, "would have fired", "┝") for key in "kj" * 20]
        report("threshold step", steps, "33 ms")
        pressed(terminal, "q", "1 Models")
        print(f"  {'readiness of all 2,000 warnings':<34} {pressed(terminal, 'w', '2,000 ready'):.1f} s")
        terminal.type("w")
        terminal.rest(2)
        if Path("/proc").is_dir():
            before = cpu_seconds(terminal.process.pid)
            time.sleep(10)
            print(f"  {'idle CPU':<34} {(cpu_seconds(terminal.process.pid) - before) / 10:.1%} of a core   target 2%")


def saves(project, size):
    with Terminal(project.command("watch"), size) as terminal:
        terminal.expect("watching · run")
        terminal.rest(1)
        seconds = []
        for rows in range(101, 131):
            terminal.rest(0.4)
            seconds.append(timed(terminal, lambda rows=rows: save(project, 50, rows), f"written, {rows} rows"))
    report("from a save to its verdict", seconds, "100 ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="120x36", help="of the terminal")
    size = tuple(map(int, parser.parse_args().size.split("x")))
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, terminal {size[0]}x{size[1]}")
    with TemporaryDirectory() as folder:
        large = build(Path(folder, "large"), 1000, MEASUREMENTS)
        first_paints(large, size)
        keys_and_idling(large, size)
        saves(build(Path(folder, "small"), 100), size)
    print(f"load at the end {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
