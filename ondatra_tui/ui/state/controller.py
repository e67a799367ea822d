"""The controller that the screens share: the project state, the caches and the threads that update them."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Container, Hashable
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from threading import Event as Flag
from typing import Any, NamedTuple, TypeVar

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import Cancelled, RefusedError, UserError, as_user_error
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Progress
from ondatra_tui.ui.state.project_state import LastResultsLoaded, ModelRow, Priority, ProjectState
from ondatra_tui.ui.state.reads import ChangesCache, Reads
from ondatra_tui.workspace.actions.history import last_results
from ondatra_tui.workspace.events import ErrorEvent, Event, Finished, HistoryChanged, Started, Waiting
from ondatra_tui.workspace.notifier import Notifier
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.watch.run_queue import RunRequest
from ondatra_tui.workspace.watch.watcher import ReadOnlyWatcher, Watcher
from ondatra_tui.workspace.workspace import Workspace

T = TypeVar("T")

_FIRST_PAINT_SECONDS = 1.0
_READING_SECONDS = 3.0
_BLINK_SECONDS = 0.05
_MOST_THREADS = 32


class StatusMessage(NamedTuple):
    """A message about an action's result. It stays in the status line until the next key or save."""

    text: str
    refusal: bool = False
    at: float = 0.0


@dataclass
class _Job:
    """A long task that the user has started. Its thread writes only here, since it may outlast the task."""

    progress: Progress
    cancelled: bool = False


class DashboardController:
    """Connects the screens to background threads. `wake` asks the UI thread to drain the events and repaint."""

    def __init__(
        self, workspace: Workspace, wake: Callable[[], None], every: int | None = None, notifier: Notifier | None = None
    ) -> None:
        self.workspace, self.wake = workspace, wake
        workspace.listener = self._on_event
        self.state = ProjectState(read_only=workspace.read_only)
        self.reads = Reads(workspace, self.state, wake)
        self.changes = ChangesCache(workspace, self.state, wake)
        self.caches = [*self.reads.caches, *self.changes.caches]
        watcher = ReadOnlyWatcher if workspace.read_only else partial(Watcher, every=every, notifier=notifier)
        self.watcher = watcher(workspace, self._on_event)
        self.status_message: StatusMessage | None = None
        self._job: _Job | None = None
        self.undo_stack: list[tuple[str, Callable[[], object]]] = []  # what was done, and the way to reverse it
        self.writing = asyncio.Lock()  # an undo has to wait for the edit that the status line already reports
        self.recalled = False
        self.painted = Flag()
        """Set after the first paint. The watcher waits for it, since loading a large project would delay that paint."""
        self._inbox: deque[Event | LastResultsLoaded | BaseException] = deque()
        self._threads = futures.ThreadPoolExecutor(_MOST_THREADS, "ondatra-dashboard")
        self._work: list[futures.Future[Any]] = []
        self._own_edit = self._own_run = False  # whether our edit's run is yet to start, and whether it has
        self._last_error: str | None = None

    @property
    def project(self) -> Project:
        if self.state.project is None:
            raise RefusedError("The project has not been read yet")
        return self.state.project

    @property
    def job(self) -> Progress | None:
        """The progress of the long task that the user has started, if there is one."""
        return self._job.progress if self._job else None

    @property
    def unpublished(self) -> list[ModelRow]:
        """The dbt models that the edits affect, while a copy stands in for the target."""
        if not (self.workspace.dbt and self.state.project and (tried := self.workspace.dbt.tried_nodes)):
            return []
        models = self.state.project.models.items()
        return [self.state.entry(key) for key, model in models if model.dbt and model.dbt.unique_id in tried]

    def open(self) -> None:
        for work in (self._watch, *(cache.run_loader for cache in self.caches)):
            self._start(work).add_done_callback(self._on_thread_end)

    def close(self) -> None:
        self.cancel()
        self.watcher.stop()
        self.changes.cancel()
        for cache in self.caches:
            cache.close()
        self.painted.set()

    def join(self, seconds: float) -> bool:
        """Wait for the threads, remove their scratch files, and return whether all have ended."""
        self._threads.shutdown(wait=False)
        running = futures.wait(self._work, seconds).not_done
        for pages in list(self.reads.files):
            pages.close()
        return not running

    def expire(self, keys: Container[Hashable] | None = None) -> None:
        """Have what a run of these models may have changed read again, or else everything."""
        for cache in self.caches:
            cache.expire(keys)

    def set_status(self, text: str, *, refusal: bool = False, edited: bool = False) -> None:
        """Set the status message. With `edited`, it outlasts the run that our own edit causes, unless that fails."""
        self.status_message = StatusMessage(text, refusal, time.monotonic())
        self._own_edit, self._own_run = edited, False
        self.wake()

    def request(self, request: RunRequest) -> None:
        self._last_error = None  # the watcher may refuse it in the same words as the last one
        self.watcher.request(request)

    def cancel(self) -> None:
        if job := self._job:
            job.cancelled = True
        else:
            self.watcher.cancel()
            self.state.clear_run()

    def drain_events(self) -> None:
        while self._inbox:
            event = self._inbox.popleft()
            if isinstance(event, BaseException):
                raise event
            self.state.apply(event)
            self._follow(event)

    async def attempt(self, action: Awaitable[None]) -> None:
        """Await an action. A refusal or an error goes to the status line, never to a dialog."""
        try:
            await action
        except Cancelled:
            pass
        except Exception as error:  # noqa: BLE001
            self.set_status(str(as_user_error(error)), refusal=True)

    async def in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self._start(partial(work, *arguments)))

    async def perform(self, what: str, work: Callable[[Task], T], options: RunOptions | None = None) -> T:
        """Run `work` on its own thread with progress on screen. Raises Cancelled after `cancel`."""
        if self.job:
            raise RefusedError(f"still {self.job.what}; c cancels that")
        job = _Job(Progress(what, 0, 1))

        def follow(event: Event) -> None:
            if job.cancelled:
                raise Cancelled
            if isinstance(event, Progress | Waiting):
                job.progress = event._replace(what=what) if isinstance(event, Progress) else Progress(event.why, 0, 1)
                self.wake()

        task = Task(self.workspace, self.project, follow, options or RunOptions())
        self._job = job
        self.wake()
        try:
            return await self.in_thread(work, task)
        finally:
            job.cancelled, self._job = True, None
            self.wake()

    async def recorded(self, key: str) -> None:
        """Wait until the history has the model's latest verdict. A run is recorded when all its models are done."""

        def wait(task: Task) -> None:
            while key in self.state.unrecorded:
                task.listener(Progress("", 0, 1))
                time.sleep(_BLINK_SECONDS)

        if key in self.state.unrecorded:
            await self.perform("waiting for the run to end", wait)

    def _follow(self, event: Event | LastResultsLoaded) -> None:
        match event:
            case LastResultsLoaded():
                self.recalled = True
                self.expire()
            case Started():
                self._own_edit, self._own_run = False, self._own_edit
            case Finished():
                self.expire(self.state.in_run)
            case ModelResult() if (headline := self.state.headline) and headline.result is event:
                message = self.status_message
                unread = message and message.refusal and time.monotonic() - message.at < _READING_SECONDS
                own = self._own_edit or self._own_run
                stopped = headline.priority is Priority.STOPPED and headline.is_news
                if not unread and (stopped if own else headline.priority >= Priority.EDITED):
                    self.status_message = None
            case HistoryChanged():
                self.reads.profiled.expire()
            case ErrorEvent(message, fatal=False) if message != self._last_error:
                self._last_error = message  # it is shown once, or it would hide every verdict
                self.set_status(message, refusal=True)

    def _start(self, work: Callable[[], T]) -> futures.Future[T]:
        self._work = [*(other for other in self._work if not other.done()), self._threads.submit(work)]
        return self._work[-1]

    def _on_thread_end(self, work: futures.Future[None]) -> None:
        if error := work.exception():
            self._on_event(error)  # the UI thread raises it, and so restores the terminal

    def _watch(self) -> None:
        self._recall()
        self.painted.wait(_FIRST_PAINT_SECONDS)
        self.watcher.watch()

    def _recall(self) -> None:
        """Load the last results on the watcher's thread, so that they cannot overwrite newer ones."""
        try:
            self._on_event(LastResultsLoaded(last_results(self.workspace)))
        except UserError as error:
            self._on_event(LastResultsLoaded({}))
            self._on_event(ErrorEvent(str(error)))

    def _on_event(self, event: Event | LastResultsLoaded | BaseException) -> None:
        if isinstance(event, HistoryChanged) and event.elsewhere:
            self._recall()
            return
        self.changes.follow(event)
        self._inbox.append(event)
        # A verdict follows most starts within milliseconds, and a paint in between would only delay it.
        if not isinstance(event, Started) or self.state.project is None:
            self.wake()
