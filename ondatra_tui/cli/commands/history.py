"""The commands that show what the checks have measured: status, history and backtest."""

from collections.abc import Collection, Iterator, Mapping

import click

from ondatra_tui.advice.replay import Recent, Record, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.cli.evidence import (
    SPARK_POINTS,
    chart_lines,
    evidence_line,
    evidence_record,
    point_flags,
    point_lines,
    readiness,
)
from ondatra_tui.cli.options import Invocation, command, model_argument, models_argument, now_option, seconds
from ondatra_tui.cli.output import Json, bold, dim, echo, echo_json, indented, padded, screen_width, style, warn
from ondatra_tui.cli.records import check_record, expectation_record, finite, full_message, model_record
from ondatra_tui.cli.reporter import note_lines, styled, tally
from ondatra_tui.presentation.status import check_icon, in_quarantine, measured, model_icon
from ondatra_tui.project.model import Model
from ondatra_tui.project.selection import select_check
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import pluralize, safe
from ondatra_tui.workspace.actions.history import current_status, recent_points, records, replay_of
from ondatra_tui.workspace.actions.incidents import count_by_model, incidents

_NOT_RUN: Json = {"status": None, "written": False, "rows": None, "message": "not run yet", "checks": []}
_STEP_HELP = "A period's length. A windowed check steps by its window."

Records = Mapping[tuple[str, Rule], Record]


@command
@models_argument
@now_option
def status(cli: Invocation, selectors: tuple[str, ...]) -> None:
    """Show the last verdicts, and how ready each warning is. Nothing is run."""
    cli.workspace.set_clock(cli.now)
    if not print_status(cli, cli.select(selectors)[1]):
        raise click.exceptions.Exit(1)


def print_status(cli: Invocation, keys: Collection[str]) -> bool:
    """Print the status, and return whether every model that has run is ok."""
    workspace, project = cli.workspace, cli.project
    results = {key: result for key, result in current_status(workspace, project).items() if key in keys}
    checks = [(key, ran.check) for key, result in results.items() for ran in result.checks]
    pasts = records(workspace, [(key, check.rule) for key, check in checks if check.rule])
    warnings = ((key, check.rule) for key, check in checks if check.rule and not check.blocking)
    recent = {} if cli.as_json else recent_points(workspace, warnings, SPARK_POINTS)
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
            yield evidence_line(ran.check, pasts[result.model_key, rule], recent.get((result.model_key, rule)))


@command
@model_argument
@click.argument("check_selector", metavar="[CHECK]", required=False)
@click.option("--all", "everything", is_flag=True, help="List every point, also those that an edit caused.")
def history(cli: Invocation, selector: str, check_selector: str | None, everything: bool) -> None:
    """Show the values that a model's checks, or one of them, have had."""
    model = cli.model(selector)
    valid = [check for check in model.checks if check.rule]
    checks = [select_check(model, check_selector)] if check_selector else valid
    pasts = {check: replay_of(cli.workspace, model, check, everything=everything) for check in checks}
    cli.show(
        (point for check, replay in pasts.items() for point in point_records(check, replay, everything=everything)),
        _history_lines(model, checks[0], pasts[checks[0]], everything)
        if check_selector
        else _overview(model, pasts, {}),
    )


def point_records(check: Check, replay: Replay, *, everything: bool) -> Iterator[Json]:
    for point, value, breach in zip(replay.judged, replay.values, replay.breaches, strict=True):
        if point.is_observation or everything:
            facts: Json = {"at": point.at, "value": finite(value), **point_flags(point)}
            facts |= {"observation": point.is_observation, "breach": breach, "text": check.text, "line": check.line}
            facts |= {"group": dict(point.measurement.group) or None, "column": point.measurement.column}
            yield facts | (expectation_record(replay.rule, point.measurement) if replay.rule.expected else {})


def _history_lines(model: Model, check: Check, replay: Replay, everything: bool) -> Iterator[str]:
    yield from chart_lines(model, check, replay)
    yield from (
        point_lines(replay, replay.judged, limit=None) if everything else point_lines(replay, replay.observations)
    )
    yield replay.record.tally if check.blocking else readiness(replay.record)


def _overview(model: Model, pasts: Mapping[Check, Replay], why_not: Mapping[Check, str | None]) -> Iterator[str]:
    """Each check with its record, or with the reason why it has none."""
    yield bold(model.name)
    for check in model.checks:
        yield f"{check.line or '':>4}  {check.level}: {safe(check.text)}"
        reason = why_not.get(check) or check.problem
        yield f"      {dim(reason)}" if reason else evidence_line(check, pasts[check].record, pasts[check])
    if not model.checks:
        yield f"It has no checks yet: ondatra-tui suggest {safe(model.name)}"


@command
@model_argument
@click.option("--by", metavar="COL", help="The time column. [default: the cursor, a window's column or the only one]")
@click.option("--step", metavar="1d", default="1d", callback=seconds, help=_STEP_HELP)
@click.option("--last", metavar="N", default=365, show_default=True, help="How many periods.")
def backtest(cli: Invocation, selector: str, by: str | None, step: int, last: int) -> None:
    """Reconstruct what each check would have measured in the past."""
    from ondatra_tui.measure.backtest import BacktestRange
    from ondatra_tui.workspace.actions.backtest import backtest

    model = cli.model(selector)
    tested = backtest(cli.task(), model, BacktestRange(by, step, last)).checks
    pasts = {check: replay_of(cli.workspace, model, check) for check in model.checks if check.rule}
    facts = (
        evidence_record(ran.check, pasts[ran.check].record if ran.check in pasts else None)
        | {"model": model.name, "reconstructed": len(set(ran.periods)), "message": ran.why_not}
        for ran in tested
    )
    cli.show(facts, _overview(model, pasts, {ran.check: ran.why_not for ran in tested}))
