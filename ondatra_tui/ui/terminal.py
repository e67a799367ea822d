"""Detects that the terminal has closed."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

_POLL_SECONDS = 0.5


@contextmanager
def on_hangup(leave: Callable[[], None]) -> Iterator[None]:
    """Call `leave` from another thread if the terminal closes.
    SIGHUP does not always come. Textual then reads the end of its input over and over, and blocks on its output."""
    descriptor, done = sys.stdin.fileno(), Event()

    def wait() -> None:
        while not done.wait(_POLL_SECONDS):
            if not os.isatty(descriptor):
                leave()

    if os.isatty(descriptor):
        Thread(target=wait, daemon=True, name="ondatra-hangup").start()
    try:
        yield
    finally:
        done.set()
