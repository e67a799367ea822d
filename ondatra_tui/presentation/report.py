"""Draws the report as one HTML page. Jinja escapes all text, and `report.html` has the layout."""

import math
from collections.abc import Iterable
from datetime import date
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.clock import days_between
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.presentation.charts.series import Series
from ondatra_tui.presentation.incidents import failure_icon, incident_icon, reach, state_of
from ondatra_tui.presentation.status import ICONS, UNKNOWN, StatusIcon, status_icon
from ondatra_tui.results import RunEntry
from ondatra_tui.text import format_value, sanitized
from ondatra_tui.workspace.actions.incidents import ModelRecord, Report

_MOST_CELLS = 31
_MARGIN = 7  # percent of a chart's height, above and below its values


def render_report(report: Report) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_safe
    )
    helpers = (chart, days, day_cells, failure_icon, incident_icon, latest, reach, state_of, status_icon)
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return page.render({helper.__name__: helper for helper in helpers}, report=report)


def _safe(value: object) -> object:
    return sanitized(value) if type(value) is str else value


def days(first: date, last: date) -> str:
    """Such as "8 Apr 2013" or "30 Mar to 8 Apr 2013"."""
    year = f" {first.year}" if first.year != last.year else ""
    return ("" if first == last else f"{first.day} {first:%b}{year} to ") + f"{last.day} {last:%b %Y}"


def latest(model: ModelRecord) -> RunEntry | None:
    return model.entries[-1] if model.entries else model.before


def day_cells(report: Report, model: ModelRecord) -> list[tuple[str, StatusIcon]]:
    """The worst state of a model on each day, or in each few days. A state lasts until the next is recorded."""
    period = days_between(report.start.date(), report.end.date())
    size, pending = math.ceil(len(period) / _MOST_CELLS), model.entries[::-1]
    state = status_icon(model.before.result.status, model.before.warned) if model.before else UNKNOWN
    cells = []
    for span in (period[at : at + size] for at in range(0, len(period), size)):
        seen = []
        while pending and pending[-1].at.date() <= span[-1]:
            entry = pending.pop()
            seen.append(state := status_icon(entry.result.status, entry.warned))
        cells.append((days(span[0], span[-1]), min(seen or [state], key=ICONS.index)))
    return cells


def chart(replay: Replay) -> dict[str, object] | None:
    """Lay a trend out, unless it has no numbers to draw. Each position is a percentage of the width or the height."""
    series = Series(replay)
    if not (drawn := {index: value for index, value in enumerate(series.values) if value is not None}):
        return None
    times, values = [point.at for point in series.points], [*drawn.values(), *series.bounds]
    low, high, first, last = min(values), max(values), times[min(drawn)], times[max(drawn)]

    def x(index: int) -> float:
        return round(100 * ((times[index] - first) / (last - first)), 2) if last > first else 50

    def y(value: float) -> float:
        share = (min(max(value, low), high) - low) / (high - low) if high > low else 0.5
        return round(100 - _MARGIN - share * (100 - 2 * _MARGIN), 2)

    def path(points: Iterable[tuple[int, float]]) -> str:
        return " ".join(f"{x(index):g},{y(value):g}" for index, value in points if index in drawn)

    def tooltip(index: int) -> str:
        return f"{times[index]:%Y-%m-%d}: {format_value(replay.values[index], unit_of(replay.rule))}"

    tops = [(index, top) for index, (_, top) in series.ranges.items()]
    bottoms = [(index, bottom) for index, (bottom, _) in reversed(series.ranges.items())]
    return {
        "line": path(drawn.items()),
        "band": path(tops + bottoms),
        "limits": list(map(y, series.limits)),
        "firings": [(x(index), y(value), tooltip(index)) for index, value in drawn.items() if series.breaches[index]],
        "labels": [(y(value), format_value(value, series.unit)) for value in {low, high}],
        "first": first,
        "last": last,
        "in_deviations": series.in_deviations,
    }
