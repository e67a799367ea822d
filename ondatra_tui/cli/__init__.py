"""The command-line interface. Each command imports what it needs when it runs, so that all start quickly."""

from ondatra_tui.cli.main import main

__all__ = ["main"]
