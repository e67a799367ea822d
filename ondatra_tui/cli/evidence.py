"""Words a check's history: its record, its points and its chart. Rich is imported late, as JSON needs none."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

import click

from ondatra_tui.advice.replay import Readiness, Recent, Record, Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.messages import place
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.cli.output import Json, aligned, bold, dim, screen_width, style
from ondatra_tui.cli.records import declaration
from ondatra_tui.project.model import Model
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import format_value, safe

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from ondatra_tui.presentation.charts.palette import Palette

SPARK_POINTS = 30
_LISTED = 10
_READINESS_COLOURS = {Readiness.READY: "green", Readiness.REVIEW: "cyan", Readiness.NOISY: "yellow"}


def evidence_record(check: Check, record: Record | None) -> Json:
    facts = declaration(check)
    if record:
        facts |= {"observations": record.observations, "breaches": record.fired, "readiness": record.readiness}
        facts |= {"summary": record.summary, "firing_since": record.firing_since}
    return facts


def readiness(record: Record) -> str:
    colour = _READINESS_COLOURS.get(record.readiness, "bright_black")
    return f"{style(record.readiness, colour)} {dim(f'· {record.summary}')}"


def evidence_line(check: Check, record: Record, recent: Replay | Recent | None) -> str:
    """The line below a check. The sparkline takes the width that the text leaves."""
    line = f"      {dim(record.tally) if check.blocking else readiness(record)}  "  # readiness is about warnings
    room = min(SPARK_POINTS, screen_width() - len(click.unstyle(line)))
    return (line + spark(recent, room) if recent and room >= 8 else line).rstrip()


def point_flags(point: HistoryPoint) -> dict[str, bool]:
    return {name: getattr(point, name) for name in ("reconstructed", "rolled_back", "incident", "false_alarm", "edit")}


def point_lines(replay: Replay, points: Sequence[HistoryPoint], limit: int | None = _LISTED) -> list[str]:
    fired = {point.order for point, breach in zip(replay.points, replay.breaches, strict=True) if breach}
    shown = points[-limit:] if limit else points
    rows = [
        [
            f"  {style('●', 'red') if point.order in fired else ' '} {format_time(point.at)}",
            style(format_value(value_of(replay.rule, point.measurement), unit_of(replay.rule))),
            dim(", ".join(name.replace("_", " ") for name, is_set in point_flags(point).items() if is_set)),
            dim(safe(_remark(point.measurement), max(20, screen_width() - 52))),
        ]
        for point in shown
    ]
    earlier = [dim(f"  … {len(points) - len(shown):,} earlier")] if len(shown) < len(points) else []
    return [*earlier, *aligned(rows, right=[1])]


def _remark(measurement: Measurement) -> str:
    state = "while open" if measurement.open_until else ""
    return " · ".join(filter(None, [place(measurement, window=False), state, measurement.note]))


def chart_lines(model: Model, check: Check, replay: Replay) -> Iterator[str]:
    """The check, above its trend if it has numbers to chart."""
    from ondatra_tui.presentation.charts.series import Series
    from ondatra_tui.presentation.charts.trend import draw_trend

    yield f"{dim(model.place_of(check))}  {check.level}: {bold(check.text)}"
    if any(not isinstance(value, str | None) for value in replay.values):
        for line in draw_trend(Series(replay), min(100, screen_width()), 11, _palette()).lines:
            yield _painted(line).rstrip()


def spark(past: Replay | Recent, width: int) -> str:
    from ondatra_tui.presentation.charts.series import spark_of

    return _painted(spark_of(past, width, _palette())) if past.points else ""


def _palette() -> "Palette":
    from ondatra_tui.presentation.charts.palette import ANSI, MONO

    return ANSI if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else MONO


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(force_terminal=True)


def _painted(text: "Text") -> str:
    if not _palette().coloured or not _console().color_system:
        return text.plain
    return "".join(look.render(part) if look else part for part, look, _ in text.render(_console()))
