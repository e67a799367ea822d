"""A project in a scratch folder, driven through the real commands in this process."""

import json
import os
import queue
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb
from click.testing import CliRunner

from ondatra_tui.cli import main
from ondatra_tui.results import ModelResult
from ondatra_tui.workspace.watch.watcher import Watcher
from ondatra_tui.workspace.workspace import Workspace

PATIENCE = 60
"""The seconds to wait for what has to come. Only a failing test waits that long, however busy the machine is."""


def rows(columns, *values):
    """rows("a, b", "1, 2", "3, 4") is a query with those two rows."""
    return f"SELECT * FROM (VALUES {', '.join(f'({value})' for value in values)}) t({columns})"


def count(n):
    return f"SELECT i AS id FROM range({n}) t(i)"


class Report(dict):
    """Each model's JSON line by its name, and the exit code."""

    code = None

    def statuses(self):
        return {name: line["status"] for name, line in self.items()}

    def written(self):
        return {name for name, line in self.items() if line["written"]}

    def checks(self, name):
        return [check["status"] for check in self[name]["checks"]]

    def values(self, name):
        return [check["value"] for check in self[name]["checks"]]


class Project:
    database = None
    """What --database is given, if anything."""

    def __init__(self, root):
        self.root = Path(root)
        (self.root / "models").mkdir(parents=True, exist_ok=True)

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def model(self, name, query, *directives):
        head = "".join(f"-- @{directive}\n" for directive in directives)
        return self.write(f"models/{name.replace('.', '/')}.sql", f"{head}{query}\n")

    def arguments(self, *args):
        return ["-C", str(self.root), *(["--database", self.database] if self.database else []), *map(str, args)]

    def command(self, *args):
        """For a test that needs a process of its own."""
        return [sys.executable, "-m", "ondatra_tui", *self.arguments(*args)]

    def call(self, *args):
        """Gives exit_code, stdout, stderr and output. An exception that would be a traceback is raised."""
        start = os.getcwd()
        try:
            return CliRunner().invoke(main, self.arguments(*args), catch_exceptions=False)
        finally:
            os.chdir(start)

    def json(self, *args):
        done = self.call(*args, "--json")
        assert done.exit_code == 0, done.output
        return [json.loads(line) for line in done.stdout.splitlines()]

    def run(self, *args):
        done = self.call("run", "--json", *args)
        report = Report({line["model"]: line for line in map(json.loads, done.stdout.splitlines())})
        report.code = done.exit_code
        return report

    def connect(self):
        """As another program would."""
        return duckdb.connect(self.root / "ondatra.duckdb")

    def sql(self, statement):
        with self.connect() as connection:
            return connection.execute(statement).fetchall()

    def column(self, query):
        return [row[0] for row in self.sql(query)]

    def workspace(self):
        return Workspace(self.root, self.database)

    @contextmanager
    def watch(self, every=None):
        workspace = self.workspace()
        watching = Watching(workspace, every)
        thread = threading.Thread(target=watching.watcher.watch)
        thread.start()
        try:
            yield watching
        finally:
            watching.watcher.stop()
            thread.join()
            workspace.close()


class Watching:
    """A real watcher on a thread, and what it has said."""

    def __init__(self, workspace, every):
        self.events = queue.Queue()
        self.heard = []
        self.watcher = Watcher(workspace, self.events.put, every)
        self.between_turns = threading.Lock()
        """While a test holds it, the watcher has neither the database nor the history open, and reads no file."""
        turn = self.watcher._turn

        def take_turn():
            with self.between_turns:
                turn()

        self.watcher._turn = take_turn

    def event(self, matches, timeout=PATIENCE):
        deadline = time.monotonic() + timeout
        while True:
            try:
                self.heard.append(self.events.get(timeout=max(0, deadline - time.monotonic())))
            except queue.Empty:
                raise AssertionError(f"it never came; last heard: {self.heard[-3:]}") from None
            if matches(self.heard[-1]):
                return self.heard[-1]

    def until(self, model, timeout=PATIENCE, **wanted):
        """Waits for an outcome of this model with these attributes."""

        def matches(event):
            found = isinstance(event, ModelResult) and event.model_name == model
            return found and all(getattr(event, name) == value for name, value in wanted.items())

        return self.event(matches, timeout)
