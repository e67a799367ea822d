"""The events that a run or the watcher emits. Text output, JSON and the dashboard all receive the same ones."""

from collections.abc import Callable
from typing import NamedTuple

from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Progress


class Started(NamedTuple):
    """A run of these models has started. There may be none, if a file was only removed."""

    project: Project
    keys: frozenset[str]


class Finished(NamedTuple):
    """The run has finished and is recorded. `run` is its number in the history."""

    run: int | None = None
    seconds: float = 0.0


class Waiting(NamedTuple):
    """The run is waiting, and will resume by itself."""

    why: str
    routine: bool = False  # whether the wait is a normal one, as for a data file to stop changing or for dbt


class ErrorEvent(NamedTuple):
    """An error outside the models. If it is `fatal`, nothing runs until it is fixed."""

    message: str
    fatal: bool = False


class HistoryChanged(NamedTuple):
    """The history has new profiles or, with `elsewhere`, runs by another process."""

    elsewhere: bool = False


Event = Started | ModelResult | Progress | Finished | Waiting | ErrorEvent | HistoryChanged
Listener = Callable[[Event], None]
"""Receives events. It may raise Cancelled on a Progress or Waiting event."""


def null_listener(_: Event) -> None:
    """Ignore an event."""


def report_waits(listener: Listener, *, routine: bool = False) -> Callable[[str], None]:
    """Return a callback that takes the reason for a wait, and passes it on as an event."""
    return lambda why: listener(Waiting(why, routine))
