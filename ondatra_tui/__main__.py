"""The program's entry point."""

import atexit
import gc


def start() -> None:
    # Nearly all that a command allocates lives until it exits. Searching that for garbage, during the imports and
    # again at the exit, is wasted. The commands that stay open undo this.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    from ondatra_tui.cli import main

    main()


if __name__ == "__main__":
    start()
