"""The icons and phrases for an incident, shared by the command line, the dashboard and the report."""

from ondatra_tui.history.incidents import Failure, Incident, Outcome
from ondatra_tui.presentation.status import ACCEPTED, FAILED, PASSED, UNKNOWN, WARNED, StatusIcon
from ondatra_tui.project.verdicts import IncidentVerdict
from ondatra_tui.text import name_list, pluralize


def incident_icon(incident: Incident) -> StatusIcon:
    if incident.is_open:
        return FAILED if any(one.blocking and not one.outcome for one in incident.failures) else WARNED
    return {IncidentVerdict.REAL: ACCEPTED, IncidentVerdict.FALSE_ALARM: UNKNOWN, None: PASSED}[incident.verdict]


def failure_icon(failure: Failure) -> StatusIcon:
    if failure.outcome:
        return ACCEPTED if failure.outcome is Outcome.ACCEPTED else PASSED
    return FAILED if failure.blocking else WARNED


def state_of(incident: Incident) -> str:
    """Such as "open", "mended", "false alarm" or "real, mended"."""
    if incident.is_open:
        return "open"
    if incident.accepted and not incident.entry:
        return "accepted"
    return ", ".join(filter(None, [incident.verdict, "mended" if incident.is_mended else None])) or "judged downstream"


def reach(incident: Incident) -> str:
    """Such as "3 checks in raw.orders, mart.revenue"."""
    names = name_list(incident.models, 4)
    return f"{pluralize(incident.checks, 'check')} in {names}" if incident.checks else f"in {names}"
