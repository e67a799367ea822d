"""Prints a check's values over time."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import spelled
from ondatra_tui.checks.judge import unit_of, value_of
from ondatra_tui.cli.output import aligned, clipped, paint, say, screen_width
from ondatra_tui.cli.standing import evidence_line, print_chart, readiness
from ondatra_tui.project.model import Model
from ondatra_tui.results import Point
from ondatra_tui.text import quantity

_LISTED = 10


def _flags(point: Point) -> dict[str, bool]:
    return {
        "reconstructed": point.reconstructed,
        "rolled_back": point.rolled_back,
        "incident": point.incident,
        "edit": point.edit,
    }


def point_records(check: Check, replay: Replay, *, everything: bool) -> Iterator[dict[str, object]]:
    for point, value, breach in zip(replay.points, replay.values, replay.breaches, strict=True):
        if point.observation or everything:
            shown = None if isinstance(value, float) and not math.isfinite(value) else value
            flags = {**_flags(point), "observation": point.observation}
            yield {
                "at": point.at,
                "value": shown,
                **flags,
                "breach": breach,
                "text": check.text,
                "line": check.line,
            }


def print_heading(model: Model, check: Check) -> None:
    say(f"{paint(model.place(check.line), dim=True)}  {check.level}: {paint(clipped(check.text), bold=True)}")


def print_points(replay: Replay, points: Sequence[Point], limit: int | None = _LISTED) -> None:
    fired = {point.order for point, breach in zip(replay.points, replay.breaches, strict=True) if breach}
    shown = points[-limit:] if limit else points
    if len(shown) < len(points):
        say(paint(f"  … {len(points) - len(shown):,} earlier", dim=True))
    rows = [
        [
            f"  {paint('●', 'red') if point.order in fired else ' '} {spelled(point.at)}",
            paint(quantity(value_of(replay.rule, point.reading), unit_of(replay.rule))),
            paint(", ".join(name.replace("_", " ") for name, is_set in _flags(point).items() if is_set), dim=True),
            paint(clipped(point.reading.note, max(20, screen_width() - 52)), dim=True),
        ]
        for point in shown
    ]
    for line in aligned(rows, right=[1]):
        say(line)


def print_history(model: Model, check: Check, replay: Replay, *, everything: bool) -> None:
    print_heading(model, check)
    print_chart(replay)
    print_points(replay, replay.points if everything else replay.observations, None if everything else _LISTED)
    say(readiness(replay))


def print_overview(model: Model, pasts: Mapping[Check, Replay], excuses: Mapping[Check, str] | None = None) -> None:
    """Print one line for each check. `excuses` gives the reason where a check has no history."""
    say(paint(clipped(model.name), bold=True))
    for check in model.checks:
        say(f"{check.line:>4}  {check.level}: {paint(clipped(check.text))}")
        excuse = (excuses or {}).get(check) or check.problem
        say(f"      {paint(excuse, dim=True)}" if excuse else evidence_line(pasts[check]))
    if not model.checks:
        say(f"It has no checks yet: ondatra-tui suggest {paint(model.name)}")
