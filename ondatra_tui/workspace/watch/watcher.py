"""The watch loop: waits for a change, reruns the models that it affects, and emits events."""

import math
import time
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from threading import Event, Lock

from ondatra_tui.errors import Cancelled, UnavailableError
from ondatra_tui.history.runs import result_digest
from ondatra_tui.project.project import Project
from ondatra_tui.project.settings import Settings
from ondatra_tui.results import ModelResult
from ondatra_tui.workspace.actions.history import last_results, reevaluate
from ondatra_tui.workspace.events import ErrorEvent, Finished, HistoryChanged, Listener, Started, Waiting
from ondatra_tui.workspace.events import Event as WatchEvent
from ondatra_tui.workspace.notifier import Notifier
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.watch.monitors import DatabaseMonitor, FileMonitor
from ondatra_tui.workspace.watch.run_queue import RunQueue, RunRequest
from ondatra_tui.workspace.workspace import Workspace

_TICK_SECONDS = 0.5
_RETRY_SECONDS = 2.0
_READ_ONLY_REFRESH_SECONDS = 5.0
"""How often the results are judged again while no run is recorded, since freshness fails by time alone."""
_MID_SAVE_SECONDS = 1.0
"""How long a file that was removed or emptied gets to come back, as it does when some editors save."""


class Watcher:
    """Reruns models as files change. `watch` blocks and calls the listener; other public methods are thread-safe."""

    def __init__(
        self, workspace: Workspace, listener: Listener, every: float | None = None, notifier: Notifier | None = None
    ) -> None:
        self.workspace = workspace
        self.listener = listener
        self.every = every or math.inf
        self.notifier = notifier
        self.paused = False
        self.edits = workspace.dbt.edit_trial() if workspace.dbt else None
        self._working = Lock()
        self._project: Project | None = None
        self._results: dict[str, ModelResult] = {}
        self._run_queue = RunQueue()
        self._settings: Settings | None = None
        self._requests = SimpleQueue[RunRequest]()
        self._taken: list[RunRequest] = []  # the requests that are not in the run queue yet
        self._files = FileMonitor(workspace, self._noticed)
        self._external = DatabaseMonitor(workspace)
        self._suspects: set[str] = set()
        """Models that another program's write may have affected. They are reported only if it did."""
        self._run: Run | None = None
        self._cancelled: Run | None = None
        self._last_error: str | None = None
        self._wake, self._saved, self._data_moved, self._stopped = Event(), Event(), Event(), Event()

    def request(self, *requests: RunRequest) -> None:
        """Run these models even if nothing changed or the watcher is paused."""
        for request in requests:
            self._requests.put(request)
        self._wake.set()

    def rerun(self, keys: Iterable[str]) -> None:
        self.request(*(RunRequest(key, force=True) for key in keys))

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self._wake.set()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Run nothing while the caller replaces the database, and every model afterwards."""
        with self._working:
            try:
                yield
            finally:
                self._run_queue.add(self._project.models if self._project else ())
                self._noticed(False)

    def cancel(self) -> None:
        """Cancel the current run. Its models wait for their next change."""
        if run := self._run:
            self._cancelled = run
            run.cancel_models(run.keys)

    def stop(self) -> None:
        self._stopped.set()
        self.cancel()
        self.workspace.loader.close()
        self._wake.set()

    def watch(self) -> None:
        self._saved.set()
        next_round = time.time() + self.every
        try:
            self._files.start_polling()
            while not self._stopped.is_set():
                self._wake.clear()
                if time.time() >= next_round:
                    self._run_queue.refresh_volatile(self._project.models if self._project else ())
                    self._saved.set()
                    next_round = time.time() + self.every
                with self._working, suppress(Cancelled):
                    self._turn()
                to_next = math.inf if self.paused else min(self._run_queue.seconds_to_next(), next_round - time.time())
                self._wake.wait(_RETRY_SECONDS if self._last_error else min(_TICK_SECONDS, to_next))
        finally:
            self._files.close()
            if self.edits:
                self.edits.close()
            if self.notifier:
                self.notifier.close()

    def _noticed(self, only_sql: bool) -> None:
        """Handle a change on one of the file monitor's threads, so that a save can cancel the run it outdates."""
        if not only_sql:
            self._data_moved.set()
        self._saved.set()  # set last, since the loop reads nothing until it is set
        self._wake.set()
        if (run := self._run) and not self.paused:
            try:
                project = self.workspace.project()
            except UnavailableError:
                return
            if edited := project.edited_since(run.task.project):
                run.cancel_models(project.affected_by(edited) | edited)

    def _turn(self) -> None:
        try:
            # First, since reading the history would create the folder, in the way of whoever is restoring it.
            if not self.workspace.root.is_dir():
                raise UnavailableError(f"{self.workspace.root} is gone; watching goes on when it is back")
            self._catch_up()
        except UnavailableError as error:  # it stops all runs, and is reported only once while it lasts
            if str(error) != self._last_error and not self._stopped.is_set():
                self.listener(ErrorEvent(str(error), fatal=True))
            self._last_error = str(error)

    def _catch_up(self) -> None:
        if self._external.history_changed():
            self.listener(HistoryChanged(elsewhere=True))
        is_first, asked = self._project is None, self._taken or not self._requests.empty()
        if self.paused and not (asked or is_first):
            return
        if self._project and self._external.database_changed():
            self._suspects.update(self._project.models)
            self._saved.set()  # the write may have mended a model, or have outdated a copy
        if self._saved.is_set() or self._last_error:
            self._reload()
        # The reload may have read a save that followed a pause.
        if self._project and (asked or is_first or not self.paused):
            self._take_requests(self._project)
            self._run_due(self._project)
        self._last_error = None

    def _take_requests(self, project: Project) -> None:
        """Queue the requests. A confirmation waits for all that has changed to be run, and lapses if that matters."""
        while not self._requests.empty():
            self._taken.append(self._requests.get())
        if any(request.seen for request in self._taken):
            self._run_due(project)
        requests, self._taken = self._taken, []
        for request in requests:
            if request.seen and self._run_queue.is_postponed(request.key):
                self._taken.append(request)
            elif request.holds_for(self._results.get(request.key)):
                self._run_queue.submit(request)
            else:
                self._run_queue.add([request.key])  # the result that was seen may be another process's
                self.listener(ErrorEvent(f"The result of {request.key} changed in the meantime, so nothing was done"))

    def _reload(self) -> None:
        self._saved.clear()
        old = self._project
        only_sql = not (self._data_moved.is_set() or self._last_error or old is None)
        self._data_moved.clear()
        if not only_sql:  # config/ may be what is broken, so its fix must be noticed
            self._files.update_watches(old.file_readers if old else ())
        self._project = project = self._built()
        edited = project.edited_since(old)
        if old is None:
            self._run_queue.refresh_volatile(project.models)
        if not old or old.models.keys() != project.models.keys() or old.file_readers != project.file_readers:
            self._results = {key: result for key, result in self._results.items() if key in project.models}
            self._files.update_watches(project.file_readers)
        if (settings := self.workspace.settings()) is not self._settings:
            self._settings = settings
            self._run_queue.add(project.models)
        self._run_queue.drop_requests(edited)  # they were confirmed for the old file
        self._taken = [request for request in self._taken if request.key not in edited]
        fed, lost_input = self._files.changed_readers(project, only_new=only_sql)  # a glob can be too large for a save
        waiting = project.affected_by(lost_input - edited)
        self._run_queue.add(project.affected_by(edited | fed) - waiting)
        self._run_queue.postpone(waiting, time.time() + _MID_SAVE_SECONDS)
        if (edited or self._last_error or old is None) and not self._run_queue.due(project):
            self.listener(Started(project, frozenset()))
            self.listener(Finished())

    def _built(self) -> Project:
        """Load the project, once the copy in which dbt tries the edits is up to date with it."""
        while True:
            if self.edits:
                self.edits.update(self._on_waiting)
                self.edits.target.recompile_tests(volatile=bool(self._run_queue.options().volatile))
            project = self._loaded()
            if not (self.edits and self.edits.is_outdated()):
                return project

    def _on_waiting(self, event: WatchEvent) -> None:
        if self._stopped.is_set():
            raise Cancelled
        self.listener(event)

    def _loaded(self) -> Project:
        """Load the project, once no file is in the middle of a save."""
        deadline = time.monotonic() + _MID_SAVE_SECONDS
        while True:
            project = self.workspace.project()
            if not _lost_text(self._project, project) or time.monotonic() > deadline or self._stopped.wait(0.02):
                return project

    def _report(self, suspects: Set[str], event: WatchEvent) -> None:
        """Pass an event on, unless it is a suspect's result with nothing new in it."""
        if isinstance(event, ModelResult) and event.model_key in suspects and not event.written:
            before = self._results.get(event.model_key)
            if before and set(event.notes) <= set(before.notes) and result_digest(before) == result_digest(event):
                return
        self.listener(event)

    def _run_due(self, project: Project) -> None:
        due = self._run_queue.due(project)
        if not (keys := due | (self._suspects & project.models.keys())):
            return
        keys |= project.upstream(keys) - self._results.keys()
        earlier = {key: result for key, result in self._results.items() if key not in keys}
        listener = partial(self._report, self._suspects - due)
        self._run = run = Run(
            Task(self.workspace, project, listener, self._run_queue.options(), math.inf), keys, earlier
        )
        try:
            # A save that came before `_run` was set has cancelled nothing.
            if not self._stopped.is_set() and not (self._saved.is_set() and self.workspace.project() is not project):
                run.execute("watch")
        except Cancelled:
            pass
        finally:
            self._run = None
            self._external.note_own_work()
            self._results |= run.scheduler.outcomes
            self._run_queue.settled(run.scheduler.outcomes.values(), self.workspace.clock())
        if self.notifier:
            self.notifier.notify_later(project, run.scheduler.outcomes.values(), self.listener)
        if run.task.project is not project:
            self._noticed(True)
        self._suspects = set()
        if self._external.missed_write():
            self._suspects = project.affected_by(project.models.keys() - keys)
            self._wake.set()
        left = keys - run.scheduler.outcomes.keys()
        if self._cancelled is run:
            self._run_queue.drop(left)
            self._taken = []
        else:
            self._run_queue.postpone(left, run.scheduler.retry_at or 0.0)
            if run.scheduler.retry_at:
                self.listener(Waiting("a data file is arriving", routine=True))


def _lost_text(old: Project | None, new: Project) -> bool:
    """Return whether a file of SQL has been removed or emptied, or a new one is still empty."""
    if old is None or old is new:
        return False
    blank = (model for key, model in new.models.items() if key not in old.models and not (model.text or model.dbt))
    return any(blank) or not _files_with_text(old) <= _files_with_text(new)


def _files_with_text(project: Project) -> set[str]:
    config = *project.config.statements, *(macro.statement for macro in project.config.macros.values())
    return {*(model.path for model in project.models.values() if model.text), *(statement.path for statement in config)}


class ReadOnlyWatcher(Watcher):
    """Emits the results that other processes record, as `status` would show them. It never opens the database."""

    def __init__(self, workspace: Workspace, listener: Listener) -> None:
        super().__init__(workspace, listener)
        self._shown: dict[str, object] = {}  # each model's recorded result, and the verdicts that it last gave
        self._next_refresh = 0.0

    def _catch_up(self) -> None:
        is_due = self._saved.is_set() or self._last_error or time.monotonic() >= self._next_refresh
        if self.paused or not (self._external.history_changed() or is_due):
            return
        self._saved.clear()
        self._next_refresh = time.monotonic() + _READ_ONLY_REFRESH_SECONDS
        project, now, recorded = self.workspace.project(), self.workspace.clock(), last_results(self.workspace)
        results = {key: reevaluate(now, one, recorded[key]) for key, one in project.models.items() if key in recorded}
        before, self._shown = self._shown, {key: (recorded[key], _verdicts(result)) for key, result in results.items()}
        news = {key: result for key, result in results.items() if self._shown[key] != before.get(key)}
        if news or project is not self._project or self._last_error:
            self.listener(Started(project, frozenset(news)))
            for result in news.values():
                self.listener(result)
            self.listener(Finished())
            self.listener(HistoryChanged())
        self._project, self._last_error = project, None


def _verdicts(result: ModelResult) -> list[object]:
    return [result.status, *((ran.check.text, ran.check.level, ran.check.line, ran.verdict) for ran in result.checks)]
