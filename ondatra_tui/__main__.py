"""The program's entry point."""

import atexit
import gc
import signal
import sys


def start() -> None:
    # Nearly all that a command allocates lives until it exits, so garbage collection during imports and at exit
    # is wasted time. Long-running commands turn it back on.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    sys.setswitchinterval(0.001)  # or a thread that returns from DuckDB waits 5 ms for one that runs Python
    from ondatra_tui.cli import main

    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        """Clean up as after Ctrl+C, so that no --on-change command or dbt is left running."""
        signal.signal(number, signal.SIG_DFL)
        received.append(number)
        raise KeyboardInterrupt

    for number in signal.Signals:
        if number.name in {"SIGTERM", "SIGHUP"} and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, stop)
    try:
        main()
    finally:
        if received:
            signal.raise_signal(received[0])


if __name__ == "__main__":
    start()
