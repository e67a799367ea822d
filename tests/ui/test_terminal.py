"""The real command, on a real terminal."""

import os
import signal
import sys
import time

import pytest

from tests.ui.driver import DAILY_MEAN, SALES
from tests.ui.terminal import Terminal

ENDLESS = "SELECT sum(hash(i)) AS total FROM range(1000000000000) t(i)"


def test_four_keys_tune_and_promote_and_the_editor_gets_the_terminal(project):
    file = project.model("sales", SALES, f"warning: {DAILY_MEAN}")
    project.json("backtest", "sales")
    editor = project.write("editor", '#!/bin/sh\necho "editing $1"; read answer; echo "-- $answer" >> "$2"\n')
    editor.chmod(0o755)
    with Terminal(project.command("watch"), VISUAL=str(editor)) as terminal:
        terminal.expect("noisy", "watching")
        for key, shown in [("t", "fired on 8 of 40"), ("u", "fired on 0 of 40"), ("P", "+ -- @audit"), ("\r", "undo")]:
            terminal.type(key)
            terminal.expect(shown)
        terminal.expect("demote")  # the status line reports the edit before it is written
        assert file.read_text().startswith("-- @audit: mean(price) < ")

        terminal.type("e")
        terminal.expect("editing +1")
        assert terminal.restored
        terminal.type("typed in the editor\n")
        terminal.expect("1 Models")
        assert file.read_text().endswith("-- typed in the editor\n")

        terminal.type("q")
        assert terminal.wait() == 0
        assert terminal.restored


@pytest.mark.parametrize("way_out", ["ctrl+c", "SIGTERM"])
def test_an_endless_query_does_not_delay_the_way_out(project, way_out):
    project.model("endless", ENDLESS)
    with Terminal(project.command("watch")) as terminal:
        terminal.expect("c cancel")
        started = time.monotonic()
        if way_out == "SIGTERM":
            terminal.process.send_signal(signal.SIGTERM)
        else:
            terminal.type("\x03")
        assert terminal.wait() == 0
        assert time.monotonic() - started < 3
        assert terminal.restored
    assert project.sql("SELECT count(*) FROM duckdb_tables() WHERE table_name = 'endless'") == [(0,)]


def test_a_crash_on_another_thread_restores_the_terminal_and_shows_no_values(project):
    script = (
        "from ondatra_tui.workspace.watch.watcher import Watcher\n"
        "def watch(self, password='hunter' + '2'): raise RuntimeError('a bug')\n"
        "Watcher.watch = watch\n"
        "from ondatra_tui.cli import main; main()"
    )
    with Terminal([sys.executable, "-c", script, *project.arguments("watch")]) as terminal:
        assert terminal.wait(30) == 1
        assert terminal.restored
        assert b"a bug" in terminal.output
        assert b"hunter2" not in terminal.output


def test_a_terminal_without_a_size_comes_to_rest(project):
    project.model("sales", SALES, f"warning: {DAILY_MEAN}")
    with Terminal(project.command("watch"), size=(0, 0)) as terminal:
        terminal.expect("watching", "400 rows")
        assert any(not terminal.read(0.5) for _ in range(500))


def test_the_dashboard_ends_when_its_terminal_closes(project):
    project.model("endless", ENDLESS)
    with Terminal(project.command("watch")) as terminal:
        terminal.expect("c cancel")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), terminal.master)
        assert terminal.process.wait(20) == 0
