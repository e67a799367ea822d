"""Prints each model's status, with its verdicts and its warnings' readiness."""

import os
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from ondatra_tui.advice.replay import Readiness, Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.cli.output import clipped, echo, echo_json, padded, screen_width, style
from ondatra_tui.cli.render.check_json import check_record
from ondatra_tui.cli.render.run import full_message, model_record, note_lines, styled, tally
from ondatra_tui.presentation.charts.history import series_of, spark_of, thresholds_of
from ondatra_tui.presentation.charts.palette import ANSI, MONO, Palette
from ondatra_tui.presentation.charts.trend import Trend, trend_chart
from ondatra_tui.presentation.status import check_icon, model_icon
from ondatra_tui.project.edit import Edit
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import format_value, pluralize
from ondatra_tui.workspace.actions.history import replays
from ondatra_tui.workspace.actions.status import current_status
from ondatra_tui.workspace.workspace import Workspace

_Checks = list[tuple[CheckResult, Replay | None]]
_NOT_RUN: dict[str, object] = {"status": None, "written": False, "rows": None, "message": "not run yet", "checks": []}
_READINESS_COLOURS = {Readiness.READY: "green", Readiness.NOISY: "yellow", Readiness.COLLECTING: "bright_black"}


def _palette() -> Palette:
    return ANSI if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else MONO


def _painted(text: Text) -> str:
    console = Console(force_terminal=_palette() is ANSI, width=1000)
    with console.capture() as captured:
        console.print(text, end="")
    return captured.get()


def spark(replay: Replay | None, width: int = 14) -> str:
    return _painted(spark_of(replay, width, _palette())) if replay and replay.points else ""


def print_chart(replay: Replay) -> None:
    if any(not isinstance(value, str | None) for value in replay.values):
        trend = Trend(series_of(replay), thresholds_of(replay.rule), replay.breaches)
        for line in trend_chart(trend, min(100, screen_width()), 11, _palette()):
            echo(_painted(line).rstrip())


def readiness(replay: Replay) -> str:
    return f"{style(replay.readiness, _READINESS_COLOURS[replay.readiness])} {style(f'· {replay.summary}', dim=True)}"


def evidence_line(replay: Replay) -> str:
    """Format the history line below a check. The sparkline takes the width that the text leaves."""
    room = min(30, screen_width() - len(f"      {replay.readiness} · {replay.summary}  "))
    return f"      {readiness(replay)}  {spark(replay, room) if room >= 8 else ''}".rstrip()


def evidence_record(check: Check, replay: Replay | None) -> dict[str, object]:
    counts = {"observations": len(replay.observations), "breaches": len(replay.fired)} if replay else {}
    more = {"readiness": replay.readiness, "summary": replay.summary} if replay else {}
    return {"text": check.text, "level": check.level, "line": check.line, **counts, **more}


def print_diff(edit: Edit) -> None:
    echo(style(f"{edit.path}:{edit.line}", bold=True))
    for line in edit.diff:
        echo(style(f"{line[0]} {clipped(line[1:], 2000)}", "green" if line.startswith("+") else "red"))


def print_status(workspace: Workspace, project: Project, keys: Iterable[str], *, as_json: bool) -> bool:
    """Print the status, and return whether every model that has run is ok."""
    results, keys = current_status(workspace, project), set(keys)
    models = [model for key, model in project.models.items() if key in keys]
    for model in models:
        if result := results.get(model.key):
            # Reading histories is slow, and text output shows only those of warnings.
            pasts = replays(workspace, ((model.key, check) for check in model.checks if as_json or not check.blocking))
            checks = [(check, pasts.get((model.key, check.check))) for check in result.checks]
            echo_json(_record(result, checks)) if as_json else echo("\n".join(_model_lines(result, checks)))
        elif as_json:
            echo_json({"model": model.name, **_NOT_RUN})
        else:
            echo(style(f"· {clipped(model.name)}  not run yet", dim=True))
    shown = [results[model.key] for model in models if model.key in results]
    if not as_json:
        echo(f"\n{tally(shown) if shown or not keys else 'Nothing has run yet: ondatra-tui run'}")
    return all(result.status is Status.OK for result in shown)


def _record(result: ModelResult, checks: _Checks) -> dict[str, object]:
    records = [check_record(check) | evidence_record(check.check, past) for check, past in checks]
    return model_record(result) | {"checks": records}


def _model_lines(model_result: ModelResult, checks: _Checks) -> list[str]:
    facts = [model_result.status, *([pluralize(model_result.rows, "row")] if model_result.rows is not None else [])]
    name = style(clipped(model_result.model_name), bold=True)
    lines = [f"{styled(model_icon(model_result))} {name}  {style(' · '.join(facts), dim=True)}"]
    lines += [f"  {style(line)}" for line in (full_message(model_result) or "").splitlines()]
    lines += note_lines(model_result, 2)
    room = max(20, min(screen_width() - 26, max((len(checked.check.text) for checked, _ in checks), default=0)))
    for result, past in checks:
        rule, measured = result.check.rule, result.verdict is not Verdict.ERROR
        value = style(format_value(result.value, unit_of(rule)) if rule and measured else result.verdict)
        text = padded(style(clipped(result.check.text, room)), room)
        lines.append(f"  {styled(check_icon(result))} {result.check.level:10} {text} {padded(value, 9, right=True)}")
        if past:
            lines.append(evidence_line(past))
    return lines
