"""The controller that the screens share: the project state, the history cache and the threads that update them."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Condition, Thread
from threading import Event as Flag
from typing import NamedTuple, TypeVar

from ondatra_tui.errors import Cancelled, RefusedError, UserError, as_user_error
from ondatra_tui.results import ModelResult, Progress
from ondatra_tui.ui.state.history_cache import HistoryCache
from ondatra_tui.ui.state.project_state import LastResultsLoaded, Priority, ProjectState
from ondatra_tui.workspace.actions.history import last_results
from ondatra_tui.workspace.events import ErrorEvent, Event, Finished, HistoryChanged, Listener, Started, Waiting
from ondatra_tui.workspace.notifier import Notifier
from ondatra_tui.workspace.watch.watcher import ReadOnlyWatcher, Watcher
from ondatra_tui.workspace.workspace import Workspace

T = TypeVar("T")

_FIRST_PAINT_SECONDS = 1.0
_READING_SECONDS = 3.0
_BLINK_SECONDS = 0.05


class StatusMessage(NamedTuple):
    """A message about an action's result. It stays in the status line until the next key or save."""

    text: str
    refusal: bool = False
    at: float = 0.0


@dataclass
class BackgroundJob:
    """A long-running task that the user started."""

    progress: Progress
    cancelled: bool = False


class DashboardController:
    """Connects the screens to background threads. `wake` asks the UI thread to drain the events and repaint."""

    def __init__(
        self, workspace: Workspace, wake: Callable[[], None], every: int | None = None, notifier: Notifier | None = None
    ) -> None:
        self.workspace, self.wake = workspace, wake
        workspace.listener = self._on_event
        self.state = ProjectState()
        self.history_cache = HistoryCache(workspace, self.state, wake)
        self.watcher = (
            ReadOnlyWatcher(workspace, self._on_event)
            if workspace.read_only
            else Watcher(workspace, self._on_event, every, notifier)
        )
        self.status_message: StatusMessage | None = None
        self.job: BackgroundJob | None = None
        self.recalled = False
        self.painted = Flag()
        """Set after the first paint. The watcher waits for it, since loading a large project would delay that paint."""
        self._inbox: deque[Event | LastResultsLoaded | Exception] = deque()
        self._threads: list[Thread] = []
        self._unrecorded: set[str] = set()  # the models whose latest verdict is not in the history yet
        self._recording = Condition()
        self._own_edit = self._own_run = False  # whether our edit's run is yet to start, and whether it has
        self._last_error: str | None = None

    def open(self) -> None:
        for work in (self._watch, *(cache.run_loader for cache in self.history_cache.caches)):
            self._start(work)

    def close(self) -> None:
        self.cancel()
        self.watcher.stop()
        self.history_cache.close()
        self.painted.set()

    def join(self, seconds: float) -> bool:
        """Wait for the threads, and return whether all have ended."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def set_status(self, text: str, *, refusal: bool = False, edited: bool = False) -> None:
        """Set the status message. With `edited`, it outlasts the run that our own edit causes, unless that fails."""
        self.status_message = StatusMessage(text, refusal, time.monotonic())
        self._own_edit, self._own_run = edited, False
        self.wake()

    def cancel(self) -> None:
        if self.job:
            self.job.cancelled = True
        else:
            self.watcher.cancel()
            self.state.clear_run()

    def drain_events(self) -> None:
        while self._inbox:
            event = self._inbox.popleft()
            if isinstance(event, Exception):
                raise event
            self.state.apply(event)
            self._follow(event)

    async def in_thread(self, work: Callable[[], T]) -> T:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def deliver() -> None:
            try:
                future.set_result(work())
            except Exception as error:  # noqa: BLE001
                future.set_exception(error if isinstance(error, Cancelled) else as_user_error(error))

        self._start(deliver)
        return await asyncio.wrap_future(future)

    async def with_progress(self, what: str, work: Callable[[Listener], T]) -> T:
        """Run `work` on its own thread with progress on screen. Raises Cancelled after `cancel`."""
        if self.job:
            raise RefusedError(f"still {self.job.progress.what}; c cancels that")
        self.job = job = BackgroundJob(Progress(what, 0, 1))

        def follow(event: Event) -> None:
            if job.cancelled:
                raise Cancelled
            if isinstance(event, Progress | Waiting):
                job.progress = event._replace(what=what) if isinstance(event, Progress) else Progress(event.why, 0, 1)
                self.wake()

        self.wake()
        try:
            return await self.in_thread(lambda: work(follow))
        finally:
            job.cancelled, self.job = True, None
            self.wake()

    async def recorded(self, key: str) -> None:
        """Wait until the history has the model's latest verdict. A run is recorded when all its models are done."""

        def wait(listener: Listener) -> None:
            with self._recording:
                while not self._recording.wait_for(lambda: key not in self._unrecorded, _BLINK_SECONDS):
                    listener(Waiting(what))

        what = "waiting for the run to end"
        if key in self._unrecorded:
            await self.with_progress(what, wait)

    def _follow(self, event: Event | LastResultsLoaded) -> None:
        match event:
            case LastResultsLoaded():
                self.recalled = True
                self.history_cache.expire()
            case Started():
                self._own_edit, self._own_run = False, self._own_edit
            case Finished():
                self.history_cache.expire(self.state.in_run)
            case ModelResult() if (headline := self.state.headline) and headline.result is event:
                message = self.status_message
                unread = message and message.refusal and time.monotonic() - message.at < _READING_SECONDS
                own = self._own_edit or self._own_run
                stopped = headline.priority is Priority.STOPPED and headline.is_news
                if not unread and (stopped if own else headline.priority >= Priority.EDITED):
                    self.status_message = None
            case HistoryChanged():
                self.history_cache.profiles.expire()
            case ErrorEvent(message, fatal=False) if message != self._last_error:
                self._last_error = message  # it is shown once, or it would hide every verdict
                self.set_status(message, refusal=True)

    def _start(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:  # noqa: BLE001 (the UI thread raises it, and so restores the terminal)
                self._inbox.append(error)
                self.wake()

        thread = Thread(target=guarded, daemon=True, name="ondatra-dashboard")
        self._threads = [*(other for other in self._threads if other.is_alive()), thread]
        thread.start()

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

    def _on_event(self, event: Event | LastResultsLoaded) -> None:
        if isinstance(event, HistoryChanged) and event.elsewhere:
            self._recall()
            return
        if isinstance(event, Started | ModelResult | Waiting):
            self.history_cache.changes.follow(event)
        with self._recording:
            if isinstance(event, ModelResult):
                self._unrecorded.add(event.model_key)
            elif isinstance(event, Finished):
                self._unrecorded.clear()
                self._recording.notify_all()
        self._inbox.append(event)
        # A verdict follows most starts within milliseconds, and a paint in between would only delay it.
        if not isinstance(event, Started) or self.state.project is None:
            self.wake()
