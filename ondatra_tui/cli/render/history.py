"""Prints a check's values over time."""

from collections.abc import Iterator, Mapping, Sequence

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.limits import expected_limits, value_of
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.messages import place
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.cli.output import aligned, clipped, echo, screen_width, style
from ondatra_tui.cli.render.charts import print_chart
from ondatra_tui.cli.render.check_json import finite
from ondatra_tui.cli.render.status import evidence_line, readiness
from ondatra_tui.project.model import Model
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import format_value

_LISTED = 10


def _flags(point: HistoryPoint) -> dict[str, bool]:
    return {name: getattr(point, name) for name in ("reconstructed", "rolled_back", "incident", "false_alarm", "edit")}


def point_records(check: Check, replay: Replay, *, everything: bool) -> Iterator[dict[str, object]]:
    for point, value, breach in zip(replay.judged, replay.values, replay.breaches, strict=True):
        if point.is_observation or everything:
            facts = {"at": point.at, "value": finite(value), **_flags(point), "observation": point.is_observation}
            facts |= {"breach": breach, "text": check.text, "line": check.line}
            yield facts | _place_and_range(replay.rule, point.measurement)


def _place_and_range(rule: Rule, measurement: Measurement) -> dict[str, object]:
    facts: dict[str, object] = {"group": dict(measurement.group) or None, "column": measurement.column}
    if rule.expected:
        low, high = expected_limits(rule, measurement)
        facts |= {"expected": measurement.expected and measurement.expected.expected, "low": low, "high": high}
    return facts


def _remark(measurement: Measurement) -> str:
    state = "while open" if measurement.open_until else ""
    return " · ".join(filter(None, [place(measurement, window=False), state, measurement.note]))


def print_heading(model: Model, check: Check) -> None:
    echo(f"{style(model.place_of(check), dim=True)}  {check.level}: {style(clipped(check.text), bold=True)}")


def print_points(replay: Replay, points: Sequence[HistoryPoint], limit: int | None = _LISTED) -> None:
    fired = {point.order for point, breach in zip(replay.points, replay.breaches, strict=True) if breach}
    shown = points[-limit:] if limit else points
    if len(shown) < len(points):
        echo(style(f"  … {len(points) - len(shown):,} earlier", dim=True))
    rows = [
        [
            f"  {style('●', 'red') if point.order in fired else ' '} {format_time(point.at)}",
            style(format_value(value_of(replay.rule, point.measurement), unit_of(replay.rule))),
            style(", ".join(name.replace("_", " ") for name, is_set in _flags(point).items() if is_set), dim=True),
            style(clipped(_remark(point.measurement), max(20, screen_width() - 52)), dim=True),
        ]
        for point in shown
    ]
    for line in aligned(rows, right=[1]):
        echo(line)


def print_history(model: Model, check: Check, replay: Replay, *, everything: bool) -> None:
    print_heading(model, check)
    print_chart(replay)
    print_points(replay, replay.judged if everything else replay.observations, None if everything else _LISTED)
    echo(replay.record.tally if check.blocking else readiness(replay.record))


def print_overview(model: Model, pasts: Mapping[Check, Replay], excuses: Mapping[Check, str] | None = None) -> None:
    """Print one line for each check. `excuses` gives the reason where a check has no history."""
    echo(style(clipped(model.name), bold=True))
    for check in model.checks:
        echo(f"{check.line or '':>4}  {check.level}: {style(clipped(check.text))}")
        if excuse := (excuses or {}).get(check) or check.problem:
            echo(f"      {style(excuse, dim=True)}")
        else:
            echo(evidence_line(check, pasts[check].record, pasts[check], screen_width()))
    if not model.checks:
        echo(f"It has no checks yet: ondatra-tui suggest {style(model.name)}")
