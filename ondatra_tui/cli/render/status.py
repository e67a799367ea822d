"""Prints each model's status, with its verdicts and its warnings' readiness."""

from collections.abc import Iterable, Mapping

from ondatra_tui.advice.record import Readiness, Record
from ondatra_tui.advice.replay import Recent, Replay
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.cli.output import clipped, echo, echo_error, echo_json, padded, screen_width, style
from ondatra_tui.cli.render.check_json import check_record
from ondatra_tui.cli.render.run import full_message, model_record, note_lines, styled, tally
from ondatra_tui.presentation.status import check_icon, in_quarantine, model_icon
from ondatra_tui.project.edit import Edit
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import format_value, pluralize
from ondatra_tui.workspace.actions.history import current_status, recent_points, records
from ondatra_tui.workspace.actions.incidents import count_by_model, incidents
from ondatra_tui.workspace.workspace import Workspace

_SPARK_POINTS = 30
_NOT_RUN: dict[str, object] = {"status": None, "written": False, "rows": None, "message": "not run yet", "checks": []}
_READINESS_COLOURS = {
    Readiness.READY: "green",
    Readiness.REVIEW: "cyan",
    Readiness.NOISY: "yellow",
    Readiness.COLLECTING: "bright_black",
}


def readiness(record: Record) -> str:
    return f"{style(record.readiness, _READINESS_COLOURS[record.readiness])} {style(f'· {record.summary}', dim=True)}"


def evidence_line(check: Check, record: Record, recent: Replay | Recent | None, width: int) -> str:
    """Format the history line below a check. The sparkline takes the width that the text leaves."""
    if check.blocking:  # readiness is about warnings
        plain, line = record.tally, style(record.tally, dim=True)
    else:
        plain, line = f"{record.readiness} · {record.summary}", readiness(record)
    room = min(_SPARK_POINTS, width - len(f"      {plain}  "))
    if recent is None or room < 8:
        return f"      {line}"
    from ondatra_tui.cli.render.charts import spark

    return f"      {line}  {spark(recent, room)}".rstrip()


def evidence_record(check: Check, record: Record | None) -> dict[str, object]:
    facts: dict[str, object] = {"text": check.text, "level": check.level, "line": check.line}
    if record:
        facts |= {"observations": record.observations, "breaches": record.fired, "readiness": record.readiness}
        facts |= {"summary": record.summary, "firing_since": record.firing_since}
    return facts


def print_diff(edit: Edit) -> None:
    echo(style(f"{edit.path}:{edit.line}", bold=True))
    for line in edit.diff:
        echo(style(f"{line[0]} {clipped(line[1:], 2000)}", "green" if line.startswith("+") else "red"))


def print_status(workspace: Workspace, project: Project, keys: Iterable[str], *, as_json: bool) -> bool:
    """Print the status, and return whether every model that has run is ok."""
    results, keys = current_status(workspace, project), set(keys)
    models = [model for key, model in project.models.items() if key in keys]
    shown = [results[model.key] for model in models if model.key in results]
    checks = [(result.model_key, ran.check) for result in shown for ran in result.checks]
    pasts = records(workspace, project, [(key, check.rule) for key, check in checks if check.rule])
    warnings = ((key, check.rule) for key, check in checks if check.rule and not check.blocking)
    recent = {} if as_json else recent_points(workspace, warnings, _SPARK_POINTS)
    still_open = [incident for incident in incidents(workspace, project, keys) if incident.is_open]
    counts = count_by_model(still_open)
    for model in models:
        result = results.get(model.key)
        if as_json:
            record = _record(result, pasts) if result else {"model": model.name, **_NOT_RUN}
            echo_json(record | {"incidents": counts[model.key]})
        elif result:
            echo("\n".join(_model_lines(result, pasts, recent)))
        else:
            echo(style(f"· {clipped(model.name)}  not run yet", dim=True))
    if not as_json:
        echo(f"\n{tally(shown) if shown or not keys else 'Nothing has run yet: ondatra-tui run'}")
        if still_open:
            hint = style("`ondatra-tui incidents` lists them", dim=True)
            echo(f"{style(pluralize(len(still_open), 'open incident'), 'yellow')}  {hint}")
    for problem in project.verdicts.problems:
        echo_error(problem, "warning")
    return all(result.status is Status.OK for result in shown)


def _record(result: ModelResult, pasts: Mapping[tuple[str, Rule], Record]) -> dict[str, object]:
    key = result.model_key
    checks = [
        check_record(ran) | evidence_record(ran.check, pasts[key, ran.check.rule] if ran.check.rule else None)
        for ran in result.checks
    ]
    return model_record(result) | {"checks": checks}


def _model_lines(
    model_result: ModelResult, pasts: Mapping[tuple[str, Rule], Record], recent: Mapping[tuple[str, Rule], Recent]
) -> list[str]:
    key, checks = model_result.model_key, model_result.checks
    facts: list[str] = [model_result.status]
    if model_result.rows is not None:
        facts.append(pluralize(model_result.rows, "row") + in_quarantine(model_result))
    name = style(clipped(model_result.model_name), bold=True)
    lines = [f"{styled(model_icon(model_result))} {name}  {style(' · '.join(facts), dim=True)}"]
    lines += [f"  {style(line)}" for line in (full_message(model_result) or "").splitlines()]
    lines += note_lines(model_result, 2)
    width = screen_width()
    room = max(20, min(width - 26, max((len(checked.check.text) for checked in checks), default=0)))
    for result in checks:
        rule, measured = result.check.rule, result.verdict is not Verdict.ERROR
        value = style(format_value(result.value, unit_of(rule)) if rule and measured else result.verdict)
        text = padded(style(clipped(result.check.text, room)), room)
        lines.append(f"  {styled(check_icon(result))} {result.check.level:10} {text} {padded(value, 9, right=True)}")
        if rule:
            lines.append(evidence_line(result.check, pasts[key, rule], recent.get((key, rule)), width))
    return lines
