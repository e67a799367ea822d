"""Runs the user's `--on-change` command when a model or a check begins to fail, or recovers."""

import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from queue import SimpleQueue
from tempfile import TemporaryFile
from threading import Thread

from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.errors import UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.history.notices import open_notices
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import one_line
from ondatra_tui.workspace.events import ErrorEvent, Listener
from ondatra_tui.workspace.workspace import Workspace

TIMEOUT_SECONDS = 30.0


def failures_of(result: ModelResult, before: Set[str]) -> set[str]:
    """Name what is failing in a model. What this run did not judge stays as it was `before`."""
    if result.status is Status.BLOCKED:
        return set(before)
    failures = set() if result.status is Status.OK else {result.status.value}
    seen = Counter[str]()
    for ran in result.checks:
        # A check is known by its metric, so that a moved line or a new threshold makes no new failure.
        metric = ran.check.key or ran.check.text
        seen[metric] += 1
        name = digest(metric, seen[metric])
        if ran.verdict in {Verdict.FAIL, Verdict.ERROR} or (ran.verdict is Verdict.SKIPPED and name in before):
            failures.add(name)
    return failures


class Notifier:
    """Sends changes to a shell command. `sender` keeps a watcher from using up the notices that cron has to send."""

    def __init__(self, workspace: Workspace, command: str, sender: str, encode: Callable[[ModelResult], str]) -> None:
        self.workspace = workspace
        self.command = command
        self.sender = sender
        self.encode = encode
        self._queue = SimpleQueue[list[ModelResult] | None]()
        self._thread: Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def notify(self, results: Iterable[ModelResult], listener: Listener) -> None:
        """Queue a run's changes, and send all that are unsent. Any trouble goes to the listener as a warning."""
        history, wait = self.workspace.history.path, 2 * TIMEOUT_SECONDS
        try:
            with open_notices(history, self.sender, wait) as notices:  # committed first, in case we are killed
                known = notices.failures()
                for result in results:
                    before = known.get(result.model_key, set())
                    if (failures := failures_of(result, before)) != before:
                        notices.add(result.model_key, failures, self.encode(result))
            with open_notices(history, self.sender, wait) as notices:
                if self._closed or not (lines := notices.unsent()):
                    return
                if problem := self._send(lines):
                    notices.drop_oldest()
                    listener(ErrorEvent(f"the --on-change command {problem}; it is tried again after the next run"))
                else:
                    notices.mark_sent()
        except UnavailableError as error:
            listener(ErrorEvent(f"--on-change: {error}"))

    def notify_later(self, results: Iterable[ModelResult], listener: Listener) -> None:
        """Notify on a thread, so that a slow command delays no verdict."""
        if not self._thread:
            self._thread = Thread(target=self._work, args=[listener], daemon=True, name="ondatra-notifier")
            self._thread.start()
        self._queue.put(list(results))

    def close(self) -> None:
        """Give a command under way a moment, and then end it. Its notices stay unsent."""
        if self._thread:
            self._queue.put(None)
            self._thread.join(0.5)
        self._closed = True  # or the next run in the queue would start a command that outlives us
        if process := self._process:
            _kill(process)

    def _work(self, listener: Listener) -> None:
        while (results := self._queue.get()) is not None:
            self.notify(results, listener)

    def _send(self, lines: list[str]) -> str | None:
        """Run the command, and return what went wrong. Files stand in for pipes, which its children could hold open."""
        with TemporaryFile() as payload, TemporaryFile() as errors:
            payload.write("".join(f"{line}\n" for line in lines).encode())
            payload.seek(0)
            try:
                self._process = process = subprocess.Popen(
                    self.command,
                    shell=True,
                    cwd=self.workspace.cwd,
                    stdin=payload,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                return f"could not start: {error.strerror}"
            try:
                code = process.wait(TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                return f"was stopped after {TIMEOUT_SECONDS:g} seconds"
            finally:
                self._process = None
                _kill(process)
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"exited with {code}{f' ({one_line(redact(said), 200)})' if said else ''}" if code else None


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End a command that is still running, with the programs that its shell started."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
