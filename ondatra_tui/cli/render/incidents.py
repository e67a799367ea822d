"""Prints incidents as text and as JSON."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ondatra_tui.cli.output import clipped, echo, style, to_json
from ondatra_tui.cli.render.run import model_record
from ondatra_tui.history.incidents import Incident
from ondatra_tui.presentation.incidents import incident_icon, reach, state_of
from ondatra_tui.text import day_range, pluralize
from ondatra_tui.workspace.notifier import Notice, Notifier
from ondatra_tui.workspace.workspace import Workspace


def incident_record(incident: Incident) -> dict[str, object]:
    return {
        "id": incident.id,
        "model": incident.name,
        "first": incident.first.isoformat(),
        "last": incident.last.isoformat(),
        "open": incident.is_open,
        "verdict": incident.verdict,
        "note": incident.note,
        "cause": incident.cause,
        "models": incident.models,
        "checks": incident.checks,
    }


def notice_record(notice: "Notice") -> dict[str, object]:
    """A line for `--on-change`. It has no sample rows, and has the time since it may be sent late."""
    event, result, incident = notice
    line = model_record(replace(result, checks=tuple(replace(ran, sample=()) for ran in result.checks)))
    return line | {"at": datetime.now(UTC), "event": event, "incident": incident and incident_record(incident)}


def incident_lines(incident: Incident) -> list[str]:
    icon, days = incident_icon(incident), day_range(incident.first, incident.last)
    heading = f"{style(icon.glyph, icon.colour)} {style(clipped(incident.name), bold=True)}  {days}"
    lines = [f"{heading}  {style(state_of(incident), icon.colour)}  {style(f'#{incident.id}', dim=True)}"]
    lines += [f"    {style(clipped(incident.cause, 400))}", f"    {style(reach(incident), dim=True)}"]
    return [*lines, f"    note: {style(clipped(incident.note, 400))}"] if incident.note else lines


def print_incidents(incidents: Sequence[Incident], *, everything: bool) -> None:
    if incidents:
        echo("\n".join(line for incident in incidents for line in incident_lines(incident)) + "\n")
    if not (still_open := [incident for incident in incidents if incident.is_open]):
        echo("No incident is open." if incidents or not everything else "There have been no incidents.")
        return
    newest = still_open[0]
    command = shlex.join(
        ["ondatra-tui", "incident", newest.name, *dict.fromkeys(map(str, (newest.first, newest.last)))]
    )
    echo(f"{pluralize(len(still_open), 'open incident')}.")
    echo(style(f"`{command}` calls the newest real, and with --false-alarm a false alarm.", dim=True))


def notifier_of(workspace: Workspace, command: str, sender: str) -> Notifier:
    return Notifier(workspace, command, sender, lambda notice: to_json(notice_record(notice)))
