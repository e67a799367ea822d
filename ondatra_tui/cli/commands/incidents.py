"""The incidents, incident and report commands."""

import shlex
import sys
from collections.abc import Iterable, Iterator

import click

from ondatra_tui.cli import options
from ondatra_tui.cli.options import STDOUT, Invocation, command
from ondatra_tui.cli.output import bold, dim, indented, style, warn
from ondatra_tui.cli.reporter import styled
from ondatra_tui.history.incidents import Incident
from ondatra_tui.presentation.incidents import incident_icon, reach, state_of
from ondatra_tui.project.selection import select_models
from ondatra_tui.project.verdicts import VERDICTS_FILE, IncidentVerdict
from ondatra_tui.text import day_range, pluralize, safe
from ondatra_tui.workspace.actions.incidents import Report, judge
from ondatra_tui.workspace.actions.incidents import incidents as read
from ondatra_tui.workspace.records import Json, incident_record


@command
@click.argument("selector", metavar="[MODEL]", required=False)
@click.option("--all", "everything", is_flag=True, help="List the closed ones too.")
def incidents(cli: Invocation, selector: str | None, everything: bool) -> None:
    """List the open incidents, newest first."""
    warn(cli.project.verdicts.problems)
    keys = select_models(cli.project, [selector], cli.cwd)[1] if selector else None
    found = [one for one in read(cli.workspace, keys) if everything or one.is_open]
    cli.show(map(incident_record, found), [*_incident_lines(found), ""] if found else [])
    if still_open := [one for one in found if one.is_open]:
        newest = still_open[0]
        days = dict.fromkeys(map(str, (newest.first, newest.last)))
        example = shlex.join(["ondatra-tui", "incident", newest.name, *days])
        hint = dim(f"`{example}` calls the newest real, and with --false-alarm a false alarm.")
        cli.say(f"{pluralize(len(still_open), 'open incident')}.", hint)
    else:
        cli.say("No incident is open." if found or not everything else "There have been no incidents.")


@command
@options.model
@options.day
@options.last_day
@click.option("--false-alarm", is_flag=True, help="The data was right, and the checks were wrong to fire.")
@click.option("--note", metavar="TEXT", help="What happened.")
@click.option("--clear", is_flag=True, help="Take the verdict away again.")
def incident(cli: Invocation, false_alarm: bool, note: str | None, clear: bool) -> None:
    """Say that an incident was real, or a false alarm.

    The verdict goes in incidents.toml, and covers MODEL and everything downstream. DAY is written 2026-02-08.
    """
    if clear and (false_alarm or note):
        raise click.UsageError("--clear takes neither --false-alarm nor --note")
    model, (first, last) = cli.model, cli.days
    verdict = None if clear else IncidentVerdict.FALSE_ALARM if false_alarm else IncidentVerdict.REAL
    covered = judge(cli.workspace, model, first, last, verdict, note).incidents
    warn(cli.workspace.project().verdicts.problems)
    facts: Json = {"model": model.name, "first": str(first), "last": str(last), "verdict": verdict, "note": note}
    what = f"{safe(model.name)} on {day_range(first, last)}"
    done = f"Wrote to {VERDICTS_FILE}: {what}, {verdict}." if verdict else f"Cleared the verdict on {what}."
    cli.show([facts | {"incidents": list(map(incident_record, covered))}], [done, *_incident_lines(covered)])


def _incident_lines(found: Iterable[Incident]) -> Iterator[str]:
    for one in found:
        icon, days = incident_icon(one), day_range(one.first, one.last)
        yield f"{styled(icon)} {bold(one.name)}  {days}  {style(state_of(one), icon.colour)}  {dim(f'#{one.id}')}"
        yield from indented([safe(one.cause), dim(reach(one))], 4)
        if one.note:
            yield f"    note: {safe(one.note)}"


@command
@click.option("--days", type=click.IntRange(1, 3660), default=7, show_default=True, help="The period's length.")
@options.output("--output", help="[default: report.html, or standard output if that is no terminal]")
@options.now
def report(cli: Invocation, days: int) -> None:
    """Write one HTML page about the latest days, for someone without a terminal."""
    from ondatra_tui.presentation.report import render_report

    warn(cli.project.verdicts.problems)
    facts = Report(cli.workspace, cli.project, days, cli.now or cli.workspace.clock())
    cli.output_name = cli.output_name or ("report.html" if cli.as_json or sys.stdout.isatty() else STDOUT)
    cli.check_page_output()
    assert cli.output
    cli.output.write_bytes(render_report(facts).encode())
    if cli.output_name != STDOUT:
        done = style(f"Wrote {cli.output}, with {pluralize(len(facts.incidents), 'incident')}.")
        cli.show([{"output": str(cli.output), "incidents": len(facts.incidents)}], [done])
