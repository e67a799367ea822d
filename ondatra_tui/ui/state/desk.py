"""The controller that the screens share: the project state, the history cache and the threads that update them."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Event as Flag
from threading import Thread
from typing import NamedTuple, TypeVar

from ondatra_tui.errors import Cancelled, Refused, UserError
from ondatra_tui.results import Outcome, Progress
from ondatra_tui.ui.state.board import Board, Recalled, Weight
from ondatra_tui.ui.state.library import Library
from ondatra_tui.workspace.events import Event, Finished, HistoryChanged, Listener, Started, Trouble, Waiting
from ondatra_tui.workspace.evidence import last_outcomes
from ondatra_tui.workspace.watcher import Watcher
from ondatra_tui.workspace.workspace import Workspace

T = TypeVar("T")

_FIRST_PAINT_SECONDS = 1.0
_READING_SECONDS = 3.0


class Note(NamedTuple):
    """A message about an action's result. It stays in the status line until the next key or save."""

    text: str
    refusal: bool = False
    at: float = 0.0


@dataclass
class Job:
    """A long-running task that the user started."""

    progress: Progress
    cancelled: bool = False


class Desk:
    """Connects the screens to background threads. `wake` asks the UI thread to drain the events and repaint."""

    def __init__(self, workspace: Workspace, wake: Callable[[], None], every: int | None = None) -> None:
        self.workspace, self.wake = workspace, wake
        self.board = Board()
        self.library = Library(workspace, self.board, wake)
        self.watcher = Watcher(workspace, self._hear, every)
        self.note: Note | None = None
        self.job: Job | None = None
        self.recalled = False
        self.painted = Flag()
        """Set after the first paint. The watcher waits for it, since loading a large project would delay that paint."""
        self._inbox: deque[Event | Recalled | Exception] = deque()
        self._threads: list[Thread] = []
        self._own_edit = False
        self._told: str | None = None

    def open(self) -> None:
        for work in (self._watch, *(shelf.serve for shelf in self.library.shelves)):
            self._start(work)

    def close(self) -> None:
        self.cancel()
        self.watcher.stop()
        self.library.close()
        self.painted.set()

    def join(self, seconds: float) -> bool:
        """Wait for the threads, and return whether all have ended."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def tell(self, text: str, *, refusal: bool = False, edited: bool = False) -> None:
        """Set the status message. With `edited`, it outlasts the run that our own edit causes, unless that fails."""
        self.note, self._own_edit = Note(text, refusal, time.monotonic()), edited
        self.wake()

    def cancel(self) -> None:
        if self.job:
            self.job.cancelled = True
        else:
            self.watcher.cancel()
            self.board.rest()

    def catch_up(self) -> None:
        while self._inbox:
            event = self._inbox.popleft()
            if isinstance(event, Exception):
                raise event
            self.board.hear(event)
            self._follow(event)

    async def aside(self, work: Callable[[], T]) -> T:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def deliver() -> None:
            try:
                future.set_result(work())
            except (UserError, Cancelled) as error:
                future.set_exception(error)

        self._start(deliver)
        return await asyncio.wrap_future(future)

    async def at_length(self, what: str, work: Callable[[Listener], T]) -> T:
        """Run `work` on its own thread with progress on screen. Raises Cancelled after `cancel`."""
        if self.job:
            raise Refused(f"still {self.job.progress.what}; c cancels that")
        self.job = job = Job(Progress(what, 0, 1))

        def follow(event: Event) -> None:
            if job.cancelled:
                raise Cancelled
            if isinstance(event, Progress | Waiting):
                job.progress = event._replace(what=what) if isinstance(event, Progress) else Progress(event.why, 0, 1)
                self.wake()

        self.wake()
        try:
            return await self.aside(lambda: work(follow))
        finally:
            job.cancelled, self.job = True, None
            self.wake()

    def _follow(self, event: Event | Recalled) -> None:
        match event:
            case Recalled():
                self.recalled = True
                self.library.expire()
            case Finished():
                self.library.expire(self.board.in_run)
                self._own_edit = False
            case Outcome() if (news := self.board.news) and news.outcome is event:
                unread = self.note and self.note.refusal and time.monotonic() - self.note.at < _READING_SECONDS
                if not unread and news.weight >= (Weight.STOPPED if self._own_edit else Weight.EDITED):
                    self.note = None
            case HistoryChanged():
                self.library.profiles.expire()
            case Trouble(message, fatal=False) if message != self._told:  # once, or it would hide every verdict
                self._told = message
                self.tell(message, refusal=True)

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
            self._hear(Recalled(last_outcomes(self.workspace)))
        except UserError as error:
            self._hear(Recalled({}))
            self._hear(Trouble(str(error)))

    def _hear(self, event: Event | Recalled) -> None:
        if isinstance(event, HistoryChanged) and event.elsewhere:
            self._recall()
            return
        self._inbox.append(event)
        # A verdict follows most starts within milliseconds, and a paint in between would only delay it.
        if not isinstance(event, Started) or self.board.project is None:
            self.wake()
