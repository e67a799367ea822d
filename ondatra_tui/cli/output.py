"""Prints aligned and coloured text, and a progress line. Users' text goes through `style`."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from decimal import Decimal

import click

from ondatra_tui.text import one_line, safe, sanitized, width_of

_PROGRESS_AFTER_SECONDS = 0.3


def echo(*lines: str) -> None:
    """Print lines, in which the caller has already sanitized users' text."""
    PROGRESS.clear()
    encoding = sys.stdout.encoding or "utf-8"
    click.echo("".join(f"{line}\n" for line in lines).encode(encoding, "replace").decode(encoding), nl=False)


def style(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    shown = sanitized(text)
    if not (shown and (colour or bold or dim)) or os.environ.get("NO_COLOR"):
        return shown
    return click.style(shown, fg=colour, bold=bold or None, dim=dim or None)


def dim(text: str) -> str:
    return style(text, dim=True)


def bold(name: str) -> str:
    return style(safe(name), bold=True)


def indented(lines: Iterable[str], spaces: int) -> list[str]:
    return [" " * spaces + line for line in lines]


def screen_width() -> int:
    import shutil  # it loads three compression libraries

    return shutil.get_terminal_size((120, 24)).columns


def echo_error(message: str, label: str = "error") -> None:
    PROGRESS.clear()
    prefix = style(f"{label}:", "red" if label == "error" else "yellow", bold=True)
    click.echo(f"{prefix} {sanitized(message)}", err=True)


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        echo_error(problem, "warning")


def padded(text: str, width: int, *, right: bool = False) -> str:
    """Pad text that may already contain colour codes."""
    room = " " * (width - width_of(click.unstyle(text)))
    return room + text if right else text + room


def aligned(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> list[str]:
    widths = [max(width_of(click.unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)]
    right = set(right)
    cells = ([padded(cell, widths[at], right=at in right) for at, cell in enumerate(row)] for row in rows)
    return ["  ".join(row).rstrip() for row in cells]


def grid(columns: Sequence[str], rows: Sequence[Sequence[object]], width: int = 24) -> list[str]:
    """Format data rows under their column names, with numbers right-aligned."""
    head = [dim(one_line(name, width)) for name in columns]
    body = [[dim("NULL") if cell is None else safe(str(cell), width) for cell in row] for row in rows]
    numbers = [at for at in range(len(columns)) if any(isinstance(row[at], int | float | Decimal) for row in rows)]
    return aligned([head, *body], numbers)


class ProgressLine:
    """A progress line on a terminal's stderr, shown only if the work takes more than a moment."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._shown = False

    def show(self, text: str, fraction: float | None = None, *, at_once: bool = False) -> None:
        if (time.monotonic() - self._since < _PROGRESS_AFTER_SECONDS and not at_once) or not sys.stderr.isatty():
            return
        filled = round(20 * (fraction or 0))
        bar = "" if fraction is None else f"{'━' * filled}{'─' * (20 - filled)} {fraction:4.0%} "
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - len(bar) - 2
        click.echo(f"\r\x1b[K{bar}{one_line(text, max(room // (1 if text.isascii() else 2), 2))}", err=True, nl=False)
        self._shown = True

    def clear(self) -> None:
        if self._shown:
            self._shown = False
            click.echo("\r\x1b[K", err=True, nl=False)


PROGRESS = ProgressLine()
