"""The lines that --on-change sends to its command, and the JSON form of the incident in them."""

from dataclasses import replace
from datetime import UTC, datetime

from ondatra_tui.cli.output import Json, to_json
from ondatra_tui.cli.records import model_record
from ondatra_tui.history.incidents import Incident
from ondatra_tui.workspace.notifier import Notice, Notifier
from ondatra_tui.workspace.workspace import Workspace


def notifier_of(workspace: Workspace, command: str, sender: str) -> Notifier:
    return Notifier(workspace, command, sender, _line)


def _line(notice: Notice) -> str:
    """It has no sample rows, and has the time since it may be sent late."""
    event, result, incident = notice
    line = model_record(replace(result, checks=tuple(replace(ran, sample=()) for ran in result.checks)))
    return to_json(line | {"at": datetime.now(UTC), "event": event, "incident": incident and incident_record(incident)})


def incident_record(incident: Incident) -> Json:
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
