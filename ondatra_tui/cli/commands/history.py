"""The commands that show what the checks have measured: status, history and backtest.

Rich is imported late, as JSON needs none.
"""

import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import click

from ondatra_tui.advice.replay import Readiness, Recent, Record, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.messages import place
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.cli import options
from ondatra_tui.cli.options import Invocation, command
from ondatra_tui.cli.output import aligned, bold, dim, echo, indented, padded, screen_width, style, warn
from ondatra_tui.cli.reporter import echo_json, note_lines, styled, tally
from ondatra_tui.presentation.status import check_icon, in_quarantine, measured, model_icon
from ondatra_tui.project.model import Model
from ondatra_tui.project.selection import select_check
from ondatra_tui.results import HistoryPoint, ModelResult, Status
from ondatra_tui.text import format_value, pluralize, safe
from ondatra_tui.workspace.actions.history import current_status, recent_points, records, replay_of
from ondatra_tui.workspace.actions.incidents import count_by_model, incidents
from ondatra_tui.workspace.records import (
    Json,
    check_record,
    declaration,
    expectation_record,
    finite,
    full_message,
    model_record,
)

if TYPE_CHECKING:
    from rich.text import Text

    from ondatra_tui.presentation.charts.palette import Palette

_SPARK_POINTS = 30
_LISTED = 10
_READINESS_COLOURS = {Readiness.READY: "green", Readiness.REVIEW: "cyan", Readiness.NOISY: "yellow"}
_NOT_RUN: Json = {"status": None, "written": False, "rows": None, "message": "not run yet", "checks": []}
_STEP_HELP = "A period's length. A windowed check steps by its window."

Records = Mapping[tuple[str, Rule], Record]


@command
@options.models
@options.now
def status(cli: Invocation) -> None:
    """Show the last verdicts, and how ready each warning is. Nothing is run."""
    cli.workspace.set_clock(cli.now)
    if not print_status(cli, cli.select()[1]):
        raise click.exceptions.Exit(1)


def print_status(cli: Invocation, keys: Collection[str]) -> bool:
    """Print the status, and return whether every model that has run is ok."""
    workspace, project = cli.workspace, cli.project
    results = {key: result for key, result in current_status(workspace, project).items() if key in keys}
    checks = [(key, ran.check) for key, result in results.items() for ran in result.checks]
    pasts = records(workspace, [(key, check.rule) for key, check in checks if check.rule])
    warnings = ((key, check.rule) for key, check in checks if check.rule and not check.blocking)
    recent = {} if cli.as_json else recent_points(workspace, warnings, _SPARK_POINTS)
    still_open = [incident for incident in incidents(workspace, keys) if incident.is_open]
    counts = count_by_model(still_open)
    for model in (model for key, model in project.models.items() if key in keys):
        result = results.get(model.key)
        if cli.as_json:
            record = _status_record(result, pasts) if result else {"model": model.name, **_NOT_RUN}
            echo_json(record | {"incidents": counts[model.key]})
        else:
            echo(*_status_lines(result, pasts, recent) if result else [dim(f"· {safe(model.name)}  not run yet")])
    cli.say("", tally(results.values()) if results or not keys else "Nothing has run yet: ondatra-tui run")
    if still_open:
        hint = dim("`ondatra-tui incidents` lists them")
        cli.say(f"{style(pluralize(len(still_open), 'open incident'), 'yellow')}  {hint}")
    warn(project.verdicts.problems)
    return all(result.status is Status.OK for result in results.values())


def _status_record(result: ModelResult, pasts: Records) -> Json:
    key = result.model_key
    checks = [
        check_record(ran) | evidence_record(ran.check, pasts[key, ran.check.rule] if ran.check.rule else None)
        for ran in result.checks
    ]
    return model_record(result) | {"checks": checks}


def _status_lines(result: ModelResult, pasts: Records, recent: Mapping[tuple[str, Rule], Recent]) -> Iterator[str]:
    rows = "" if result.rows is None else f" · {pluralize(result.rows, 'row')}{in_quarantine(result)}"
    yield f"{styled(model_icon(result))} {bold(result.model_name)}  {dim(result.status + rows)}"
    yield from indented([*style(full_message(result) or "").splitlines(), *note_lines(result)], 2)
    room = max(20, min(screen_width() - 26, max((len(ran.check.text) for ran in result.checks), default=0)))
    for ran in result.checks:
        text, value = padded(safe(ran.check.text, room), room), padded(style(measured(ran)), 9, right=True)
        yield f"  {styled(check_icon(ran))} {ran.check.level:10} {text} {value}"
        if rule := ran.check.rule:
            yield _evidence_line(ran.check, pasts[result.model_key, rule], recent.get((result.model_key, rule)))


@command
@options.model
@click.argument("check_selector", metavar="[CHECK]", required=False)
@click.option("--all", "everything", is_flag=True, help="List every point, also those that an edit caused.")
def history(cli: Invocation, check_selector: str | None, everything: bool) -> None:
    """Show the values that a model's checks, or one of them, have had."""
    model = cli.model
    valid = [check for check in model.checks if check.rule]
    checks = [select_check(model, check_selector)] if check_selector else valid
    pasts = {check: replay_of(cli.workspace, model, check, everything=everything) for check in checks}
    points = (point for check, replay in pasts.items() for point in point_records(check, replay, everything=everything))
    if check_selector:
        cli.show(points, _history_lines(model, checks[0], pasts[checks[0]], everything))
    else:
        cli.show(points, _overview(model, pasts, {}))


def point_records(check: Check, replay: Replay, *, everything: bool) -> Iterator[Json]:
    for point, value, breach in zip(replay.judged, replay.values, replay.breaches, strict=True):
        if point.is_observation or everything:
            facts: Json = {"at": point.at, "value": finite(value), **_point_flags(point)}
            facts |= {"observation": point.is_observation, "breach": breach, "text": check.text, "line": check.line}
            facts |= {"group": dict(point.measurement.group) or None, "column": point.measurement.column}
            yield facts | (expectation_record(replay.rule, point.measurement) if replay.rule.expected else {})


def _history_lines(model: Model, check: Check, replay: Replay, everything: bool) -> Iterator[str]:
    yield from chart_lines(model, check, replay)
    yield from point_lines(replay, replay.judged, None) if everything else point_lines(replay, replay.observations)
    yield replay.record.tally if check.blocking else readiness(replay.record)


def _overview(model: Model, pasts: Mapping[Check, Replay], why_not: Mapping[Check, str | None]) -> Iterator[str]:
    """Each check with its record, or with the reason why it has none."""
    yield bold(model.name)
    for check in model.checks:
        yield f"{check.line or '':>4}  {check.level}: {safe(check.text)}"
        reason = why_not.get(check) or check.problem
        yield f"      {dim(reason)}" if reason else _evidence_line(check, pasts[check].record, pasts[check])
    if not model.checks:
        yield f"It has no checks yet: ondatra-tui suggest {safe(model.name)}"


@command
@options.model
@click.option("--by", metavar="COL", help="The time column. [default: the cursor, a window's column or the only one]")
@click.option("--step", metavar="1d", default="1d", type=options.seconds, help=_STEP_HELP)
@click.option("--last", metavar="N", default=365, show_default=True, help="How many periods.")
def backtest(cli: Invocation, by: str | None, step: int, last: int) -> None:
    """Reconstruct what each check would have measured in the past."""
    from ondatra_tui.measure.backtest import BacktestRange
    from ondatra_tui.workspace.actions.backtest import backtest

    model = cli.model
    tested = backtest(cli.task(), model, BacktestRange(by, step, last)).checks
    pasts = {check: replay_of(cli.workspace, model, check) for check in model.checks if check.rule}
    facts = (
        evidence_record(ran.check, pasts[ran.check].record if ran.check in pasts else None)
        | {"model": model.name, "reconstructed": len(set(ran.periods)), "message": ran.why_not}
        for ran in tested
    )
    cli.show(facts, _overview(model, pasts, {ran.check: ran.why_not for ran in tested}))


def evidence_record(check: Check, record: Record | None) -> Json:
    facts = declaration(check)
    if record:
        facts |= {"observations": record.observations, "breaches": record.fired, "readiness": record.readiness}
        facts |= {"summary": record.summary, "firing_since": record.firing_since}
    return facts


def readiness(record: Record) -> str:
    colour = _READINESS_COLOURS.get(record.readiness, "bright_black")
    return f"{style(record.readiness, colour)} {dim(f'· {record.summary}')}"


def _evidence_line(check: Check, record: Record, recent: Replay | Recent | None) -> str:
    """The line below a check. The sparkline takes the width that the text leaves."""
    line = f"      {dim(record.tally) if check.blocking else readiness(record)}  "  # readiness is about warnings
    room = min(_SPARK_POINTS, screen_width() - len(click.unstyle(line)))
    return (line + spark(recent, room) if recent and room >= 8 else line).rstrip()


def _point_flags(point: HistoryPoint) -> dict[str, bool]:
    return {name: getattr(point, name) for name in ("reconstructed", "rolled_back", "incident", "false_alarm", "edit")}


def point_lines(replay: Replay, points: Sequence[HistoryPoint], limit: int | None = _LISTED) -> list[str]:
    fired = {point.order for point, breach in zip(replay.points, replay.breaches, strict=True) if breach}
    shown = points[-limit:] if limit else points
    rows = [
        [
            f"  {style('●', 'red') if point.order in fired else ' '} {format_time(point.at)}",
            style(format_value(value_of(replay.rule, point.measurement), unit_of(replay.rule))),
            dim(", ".join(name.replace("_", " ") for name, is_set in _point_flags(point).items() if is_set)),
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
    from ondatra_tui.presentation.charts.trend import Trend

    yield f"{dim(model.place_of(check))}  {check.level}: {bold(check.text)}"
    if any(not isinstance(value, str | None) for value in replay.values):
        for line in Trend(Series(replay), (min(100, screen_width()), 11), _palette()).lines:
            yield _painted(line).rstrip()


def spark(past: Replay | Recent, width: int) -> str:
    from ondatra_tui.presentation.charts.series import spark_of

    return _painted(spark_of(past, width, _palette())) if past.points else ""


def _palette() -> "Palette":
    from ondatra_tui.presentation.charts.palette import ANSI, MONO

    return ANSI if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else MONO


def _painted(text: "Text") -> str:
    from rich import get_console

    if not (_palette().coloured and get_console().color_system):
        return text.plain
    return "".join(look.render(part) if look else part for part, look, _ in text.render(get_console()))
