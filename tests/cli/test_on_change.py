"""`--on-change` tells a command of each new failure and each recovery."""

import json
import queue
import shlex
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ondatra_tui.workspace import notifier
from ondatra_tui.workspace.actions.history import last_results
from ondatra_tui.workspace.watch.watcher import Watcher

POST = (
    "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', int(sys.argv[1]));"
    "c.request('POST', '/', sys.stdin.buffer.read()); c.getresponse()"
)


class Webhook:
    """An HTTP server on loopback. While it is down, it keeps its port and hangs up on each caller."""

    def __init__(self):
        self.calls, self.up = queue.Queue(), True
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                if hook.up:
                    hook.calls.put(body)
                    self.send_response_only(204)
                    self.end_headers()

        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.command = shlex.join([sys.executable, "-c", POST, str(self.server.server_port)])

    def heard(self):
        """Each call since the last look, as its models and their statuses."""
        bodies = [self.calls.get() for _ in range(self.calls.qsize())]
        return [[(line["model"], line["status"]) for line in map(json.loads, body.splitlines())] for body in bodies]


@pytest.fixture
def hook():
    hook = Webhook()
    threading.Thread(target=hook.server.serve_forever, args=[0.01], daemon=True).start()
    yield hook
    hook.server.shutdown()
    hook.server.server_close()


def deliver(project, price, command, *more, check="audit: price > 0"):
    project.model("o", f"SELECT {price} AS price", check)
    return project.call("run", "--on-change", command, *more)


def test_a_failure_is_told_once_and_so_is_the_recovery(project, hook):
    project.model("child", "FROM o")
    heard = []
    for price in (1, -1, -2, 2, 3):
        deliver(project, price, hook.command)
        heard.append(hook.heard())
    assert heard == [[], [[("main.o", "failed")]], [], [[("main.o", "ok")]], []]


def test_a_notice_is_sent_again_after_the_server_was_down(project, hook):
    hook.up = False
    done = deliver(project, -1, hook.command, check="warning: price > 0")
    assert (done.exit_code, hook.heard()) == (0, [])
    assert "command exited with 1" in done.stderr
    hook.up = True
    for _ in range(2):
        project.run("--on-change", hook.command)
    assert hook.heard() == [[("main.o", "ok")]]


def test_a_failure_that_passed_while_the_server_was_down_is_still_told(project, hook):
    deliver(project, -1, "exit 3")
    deliver(project, 1, hook.command)
    assert hook.heard() == [[("main.o", "failed"), ("main.o", "ok")]]


def test_a_new_threshold_is_no_new_failure_and_a_skipped_check_has_not_recovered(project, hook):
    deliver(project, -1, hook.command, check="warning: min(price) > 0")
    deliver(project, -1, hook.command, check="warning: min(price) > 5")
    project.model("parent", "SELECT nonsense")
    deliver(project, "(FROM parent)", hook.command, check="warning: min(price) > 5")
    assert hook.heard() == [[("main.o", "ok")], [("main.parent", "error")]]


def test_a_dry_run_tells_nothing(project, hook):
    assert deliver(project, -1, hook.command, "--dry-run").exit_code == 1
    assert hook.heard() == []


def test_the_command_gets_no_rows_and_no_credentials(project, hook):
    project.model("o", "SELECT -1 AS price, '$(touch ran)' AS note", "audit: price > 0")
    project.model("leaky", "SELECT error('postgres://me:hunter2@db/shop')")
    project.run("--on-change", hook.command)
    body = hook.calls.get_nowait()
    assert "price > 0" in body and "postgres://***@db" in body
    assert "touch" not in body and "hunter2" not in body
    assert not (project.root / "ran").exists()


def test_a_command_that_hangs_is_stopped_and_changes_no_exit_status(project, monkeypatch):
    monkeypatch.setattr(notifier, "TIMEOUT_SECONDS", 0.1)
    done = deliver(project, -1, "sleep 600 | cat", check="warning: price > 0")
    assert done.exit_code == 0
    assert "was stopped after 0.1 seconds" in done.stderr


def test_the_watcher_tells_of_a_failure_and_leaves_cron_its_own_notice(project, hook):
    project.model("o", "SELECT -1 AS price", "audit: price > 0")
    workspace = project.workspace()
    sender = notifier.Notifier(workspace, hook.command, "watch")
    watcher = Watcher(workspace, lambda _: None, notifier=sender)
    thread = threading.Thread(target=watcher.watch)
    thread.start()
    try:
        assert json.loads(hook.calls.get(timeout=20))["status"] == "failed"
    finally:
        watcher.stop()
        thread.join()
        workspace.close()
    project.run("--on-change", hook.command)
    assert hook.heard() == [[("main.o", "failed")]]


def test_a_verdict_given_since_the_project_was_loaded_counts(project, hook):
    project.model("o", "SELECT -1 AS price", "audit: price > 0")
    with closing(project.workspace()) as workspace:
        loaded = workspace.project()
        project.run("--now", "2026-03-01")
        project.json("incident", "o", "2026-03-01")
        sender = notifier.Notifier(workspace, hook.command, "run")
        sender.notify(loaded, last_results(workspace).values(), print)
    assert json.loads(hook.calls.get_nowait())["event"] == "noted"
