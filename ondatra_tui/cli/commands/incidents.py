"""The incidents, incident and report commands."""

import sys
from datetime import datetime
from pathlib import Path

import click

from ondatra_tui.cli.options import find_model, json_option, now_option, open_workspace
from ondatra_tui.cli.output import echo, echo_error, echo_json, style
from ondatra_tui.cli.render.incidents import incident_lines, incident_record, print_incidents
from ondatra_tui.project.selection import select_models
from ondatra_tui.project.verdicts import VERDICTS_FILE, IncidentVerdict
from ondatra_tui.text import day_range, pluralize
from ondatra_tui.workspace.actions.incidents import incidents as read
from ondatra_tui.workspace.actions.incidents import judge
from ondatra_tui.workspace.actions.incidents import report as gather

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.argument("selector", metavar="[MODEL]", required=False)
@click.option("--all", "everything", is_flag=True, help="List the closed ones too.")
@json_option
def incidents(selector: str | None, everything: bool, as_json: bool) -> None:
    """List the open incidents, newest first."""
    workspace = open_workspace()
    project = workspace.project()
    for problem in project.verdicts.problems:
        echo_error(problem, "warning")
    keys = select_models(project, [selector], workspace.cwd)[1] if selector else None
    found = [one for one in read(workspace, project, keys) if everything or one.is_open]
    if not as_json:
        print_incidents(found, everything=everything)
    for one in found if as_json else ():
        echo_json(incident_record(one))


@click.command()
@click.argument("selector", metavar="MODEL")
@click.argument("day", metavar="DAY", type=_DAY)
@click.argument("last_day", metavar="[LAST_DAY]", type=_DAY, required=False)
@click.option("--false-alarm", is_flag=True, help="The data was right, and the checks were wrong to fire.")
@click.option("--note", metavar="TEXT", help="What happened.")
@click.option("--clear", is_flag=True, help="Take the verdict away again.")
@json_option
def incident(
    selector: str,
    day: datetime,
    last_day: datetime | None,
    false_alarm: bool,
    note: str | None,
    clear: bool,
    as_json: bool,
) -> None:
    """Say that an incident was real, or a false alarm.

    The verdict goes in incidents.toml, and covers MODEL and everything downstream. DAY is written 2026-02-08.
    """
    if clear and (false_alarm or note):
        raise click.UsageError("--clear takes neither --false-alarm nor --note")
    workspace, _, model = find_model(selector)
    first, last = day.date(), (last_day or day).date()
    verdict = None if clear else IncidentVerdict.FALSE_ALARM if false_alarm else IncidentVerdict.REAL
    covered = judge(workspace, model, first, last, verdict, note).incidents
    for problem in workspace.project().verdicts.problems:
        echo_error(problem, "warning")
    if as_json:
        facts = {"model": model.name, "first": str(first), "last": str(last), "verdict": verdict, "note": note}
        echo_json(facts | {"incidents": list(map(incident_record, covered))})
        return
    what = f"{style(model.name)} on {day_range(first, last)}"
    echo(f"Wrote to {VERDICTS_FILE}: {what}, {verdict}." if verdict else f"Cleared the verdict on {what}.")
    for line in (line for one in covered for line in incident_lines(one)):
        echo(line)


@click.command()
@click.option("--days", type=click.IntRange(1, 3660), default=7, show_default=True, help="The period's length.")
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    help="[default: report.html, or standard output if that is no terminal]",
)
@now_option
@json_option
def report(days: int, output: Path | None, now: datetime | None, as_json: bool) -> None:
    """Write one HTML page about the latest days, for someone without a terminal."""
    from ondatra_tui.presentation.report import render_report

    workspace = open_workspace()
    project = workspace.project()
    for problem in project.verdicts.problems:
        echo_error(problem, "warning")
    facts = gather(workspace, project, days, now or workspace.clock())
    page = render_report(facts).encode()
    if not (output or as_json or sys.stdout.isatty()):
        click.echo(page)
        return
    output = output or workspace.cwd / "report.html"
    output.write_bytes(page)
    if as_json:
        echo_json({"output": str(output), "incidents": len(facts.incidents)})
    else:
        echo(f"Wrote {style(str(output))}, with {pluralize(len(facts.incidents), 'incident')}.")
