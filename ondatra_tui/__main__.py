"""The program's entry point."""

import atexit
import gc


def start() -> None:
    # Nearly all that a command allocates lives until it exits, so garbage collection during imports and at exit
    # is wasted time. Long-running commands turn it back on.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    from ondatra_tui.cli import main

    main()


if __name__ == "__main__":
    start()
