"""Times the way from saving a file to its verdict, in tools that stay running."""

import json
import queue
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb

from benchmarks.pipelines import TUNED, with_new_logic
from benchmarks.tools import DBT_OPTIONS, ENVIRONMENT

PATIENCE = 120  # seconds
WARM_UPS = 2  # saves that are not counted, for every tool


class Resident:
    """A running program that reports in JSON lines."""

    def __init__(self, process):
        self.process = process
        self.lines = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.process.stdout:
            self.lines.put((time.perf_counter(), line))
        self.lines.put((time.perf_counter(), None))

    def until(self, wanted):
        """When the next line that is `wanted` arrived."""
        while True:
            try:
                arrived, line = self.lines.get(timeout=PATIENCE)
            except queue.Empty:
                sys.exit(f"No verdict in {PATIENCE} s from {self.process.args}")
            if line is None:
                sys.exit(f"{self.process.args} ended without a verdict")
            if line.startswith("{") and wanted(json.loads(line)):
                return arrived


@contextmanager
def running(project, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(project.command(*command), cwd=project.root, env=ENVIRONMENT, **pipes) as process:
        try:
            yield Resident(process)
        finally:
            process.terminate()


def dbt_logic_edits(project, saves, pause, options=("--no-version-check", "--quiet")):
    """dbt is told of the save at once, and which model it was: it pays nothing for watching."""
    leaf = project.pipeline.names[-1]
    file = project.root / "models" / f"{leaf}.sql"
    original = file.read_text()
    expected = ["success"] + ["pass"] * len(project.pipeline.checks)
    build = ("build", "--select", leaf, *options)
    times = []
    # Without -P, dbt would import the benchmarks whose names begin with dbt_ as plugins.
    with running(project, "python", "-P", Path(__file__).with_name("warm_dbt.py"), *build) as dbt:
        for number in range(1, WARM_UPS + saves + 1):
            time.sleep(pause)
            start = time.perf_counter()
            file.write_text(with_new_logic(original, number))
            print(file=dbt.process.stdin)
            times.append(dbt.until(lambda line: line["statuses"] == expected) - start)
        dbt.process.stdin.close()
        dbt.process.wait(PATIENCE)
    return times[WARM_UPS:]


def trimmed_dbt_logic_edits(project, saves, pause):
    """Without its JSON artifacts, its log file and its cache of relations."""
    return dbt_logic_edits(project, saves, pause, ("--no-populate-cache", *DBT_OPTIONS))


def logic_edits(project, saves, pause):
    return _watched_edits(project, saves, pause, with_new_logic, lambda line, _: line["written"])


def threshold_edits(project, saves, pause):
    def moved(number):
        return f"{TUNED}.{number:04}1"

    def judged(line, number):
        return not line["written"] and any(check["text"] == moved(number) for check in line["checks"])

    return _watched_edits(project, saves, pause, lambda text, number: text.replace(TUNED, moved(number)), judged)


def _watched_edits(project, saves, pause, edit, answers):
    """Save `edit(text, number)` over the leaf, and wait for the line of `watch` that `answers(line, number)`."""
    leaf = project.pipeline.names[-1]
    file = project.root / "models" / "s" / f"{leaf}.sql"
    original = file.read_text()
    passed = ["pass"] * len(project.pipeline.checks)

    def is_verdict(line):
        if line.get("model") != f"s.{leaf}":
            return False
        if line["status"] != "ok" or [check["status"] for check in line["checks"]] != passed:
            sys.exit(f"Every check should pass, but watch said: {line}")
        return True

    times = []
    with running(project, "ondatra-tui", "watch", "--json") as watch:
        watch.until(is_verdict)
        for number in range(1, WARM_UPS + saves + 1):
            _rest(project, pause)
            start = time.perf_counter()
            file.write_text(edit(original, number))
            times.append(watch.until(lambda line, number=number: is_verdict(line) and answers(line, number)) - start)
        _rest(project, pause)
    return times[WARM_UPS:]


def _rest(project, pause):
    """Pause as a person would, and make sure that the watcher has let go of the database."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        time.sleep(pause / 2)
        try:
            project.connect().close()
        except duckdb.IOException:
            continue
        time.sleep(pause / 2)
        return
    sys.exit(f"watch still holds the database after {PATIENCE} s")
