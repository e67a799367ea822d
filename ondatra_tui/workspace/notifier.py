"""Runs the user's `--on-change` command when an incident opens, grows or closes, or a delivery leaves a note."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Thread
from typing import NamedTuple

from ondatra_tui.checks.check import Level
from ondatra_tui.errors import UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import History, HistoryError
from ondatra_tui.history.incidents import Incident, read_incidents
from ondatra_tui.history.notices import NoticeEvent, Notices, open_notices
from ondatra_tui.history.runs import latest_results, record_run
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, NoteKind, Status
from ondatra_tui.text import safe
from ondatra_tui.workspace.events import ErrorEvent, Listener
from ondatra_tui.workspace.records import incident_record, model_record, to_json
from ondatra_tui.workspace.workspace import Workspace

TIMEOUT_SECONDS = 30.0


class _AfterRun(NamedTuple):
    """A run's results, and all incidents as it left them."""

    project: Project
    results: dict[str, ModelResult]
    incidents: list[Incident]


class Notifier:
    """Sends changes to a shell command. `sender` keeps a watcher from using up the notices that cron has to send."""

    def __init__(self, workspace: Workspace, command: str, sender: str) -> None:
        self.workspace = workspace
        self.command = command
        self.sender = sender
        self._queue = SimpleQueue[_AfterRun | None]()
        self._thread: Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def notify(self, project: Project, results: Iterable[ModelResult], listener: Listener) -> None:
        """Queue a run's changes, and send all that are unsent. Any trouble goes to the listener as a warning."""
        self._tell(self._after_run(project, results), listener)

    def notify_later(self, project: Project, results: Iterable[ModelResult], listener: Listener) -> None:
        """Notify on a thread, so that a slow command delays no verdict."""
        if not self._thread:
            self._thread = Thread(target=self._work, args=[listener], daemon=True, name="ondatra-notifier")
            self._thread.start()
        self._queue.put(self._after_run(project, results))

    def close(self) -> None:
        """Give a command under way a moment, and then end it. Its notices stay unsent."""
        if self._thread:
            self._queue.put(None)
            self._thread.join(0.5)
        self._closed = True  # or the next run in the queue would start a command that outlives us
        if process := self._process:
            _kill(process)

    def _work(self, listener: Listener) -> None:
        while (run := self._queue.get()) is not None:
            self._tell(run, listener)

    def _after_run(self, project: Project, results: Iterable[ModelResult]) -> _AfterRun:
        by_key = {result.model_key: result for result in results}
        with suppress(HistoryError), self.workspace.history.reading() as db:
            return _AfterRun(project, by_key, read_incidents(db, self.workspace.judged_days(), undone=True))
        # The run has reported the damaged history. What fails now must still be told.
        with TemporaryDirectory() as folder, History(Path(folder, "history.sqlite")).writing() as db:
            record_run(db, self.workspace.clock(), self.sender, 0, by_key.values(), project)
            return _AfterRun(project, by_key, read_incidents(db, self.workspace.judged_days()))

    def _tell(self, run: _AfterRun, listener: Listener) -> None:
        history, wait = self.workspace.history.path, 2 * TIMEOUT_SECONDS
        try:
            with open_notices(history, self.sender, wait) as notices:  # committed first, in case we are killed
                for line in self._news(run, notices):
                    notices.add(line)
            with open_notices(history, self.sender, wait) as notices:
                if self._closed or not (lines := notices.unsent()):
                    return
                if problem := self._send(lines):
                    notices.keep_unsent()
                    listener(ErrorEvent(f"the --on-change command {problem}; it is tried again after the next run"))
                else:
                    notices.keep_unsent(0)
        except UnavailableError as error:
            listener(ErrorEvent(f"--on-change: {error}"))

    def _news(self, run: _AfterRun, notices: Notices) -> Iterator[str]:
        news, results = notices.news(run.incidents, run.results.keys()), run.results
        roots = {incident.model for _, incident in news}
        if not roots <= results.keys():
            with self.workspace.history.reading() as db:
                results = latest_results(db) | results
        for event, incident in news:
            if incident.model in results:
                yield _line(event, results[incident.model], incident)
        in_open = {one.model for incident in run.incidents if incident.is_open for one in incident.failures}
        for key, result in run.results.items():
            notes = _delivery_notes(run, result)
            noted = bool(notes or result.written) and notices.note(key, digest(*notes) if notes else "")
            if result.status is not Status.BLOCKED:  # a stop on days that have a verdict opens no incident
                stop = "" if result.status is Status.OK else result.status.value
                noted |= notices.note(f"{key} status", stop) and key not in in_open
            if noted and key not in roots:
                yield _line(NoticeEvent.NOTED, result, None)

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
        return f"exited with {code}{f' ({safe(said, 200)})' if said else ''}" if code else None


def _line(event: NoticeEvent, result: ModelResult, incident: Incident | None) -> str:
    """One line for the command. It has no sample rows, and has the time since it may be sent late."""
    line = model_record(replace(result, checks=tuple(replace(ran, sample=()) for ran in result.checks)))
    return to_json(line | {"at": datetime.now(UTC), "event": event, "incident": incident and incident_record(incident)})


def _delivery_notes(run: _AfterRun, result: ModelResult) -> list[str]:
    """The notes that columns changed, unless that began upstream, and those on rows that were set aside."""
    if not result.notes:
        return []
    upstream = run.results.keys() & run.project.upstream([result.model_key]) - {result.model_key}
    inherited = any(note.kind is NoteKind.SCHEMA for key in upstream for note in run.results[key].notes)
    set_aside = any(ran.check.level is Level.QUARANTINE and ran.value for ran in result.checks)
    is_told = {NoteKind.SCHEMA: not inherited, NoteKind.QUARANTINE: set_aside}
    return [note.text for note in result.notes if is_told.get(note.kind)]


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End a command that is still running, with the programs that its shell started."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
