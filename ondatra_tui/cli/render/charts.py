"""Prints sparklines and charts. It is a module of its own because Rich is slow to import, and JSON needs none."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

from rich.text import Text

from ondatra_tui.advice.replay import Recent, Replay
from ondatra_tui.cli.output import echo, screen_width
from ondatra_tui.presentation.charts.history import series_of, spark_of, thresholds_of
from ondatra_tui.presentation.charts.palette import ANSI, MONO, Palette

if TYPE_CHECKING:
    from rich.console import Console


def _palette() -> Palette:
    return ANSI if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else MONO


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(force_terminal=True)


def _painted(text: Text, palette: Palette) -> str:
    if not palette.coloured or not _console().color_system:
        return text.plain
    return "".join(style.render(part) if style else part for part, style, _ in text.render(_console()))


def spark(past: Replay | Recent, width: int) -> str:
    palette = _palette()
    return _painted(spark_of(past, width, palette), palette) if past.points else ""


def print_chart(replay: Replay) -> None:
    from ondatra_tui.presentation.charts.trend import Trend, draw_trend

    if any(not isinstance(value, str | None) for value in replay.values):
        trend, palette = Trend(series_of(replay), thresholds_of(replay.rule), replay.breaches), _palette()
        for line in draw_trend(trend, min(100, screen_width()), 11, palette).lines:
            echo(_painted(line, palette).rstrip())
