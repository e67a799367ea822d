"""Lists incidents, and gives verdicts on them."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date
from typing import NamedTuple

from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.history.incidents import Incident, read_incidents, set_accepted
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.verdicts import IncidentVerdict, JudgedDays, Verdicts, why_not_days
from ondatra_tui.text import day_range
from ondatra_tui.workspace.workspace import Workspace


class Judgement(NamedTuple):
    """What a verdict, or its clearing, came to."""

    incidents: list[Incident]  # those of the model on these days, as they now stand
    verdicts: Verdicts  # the whole file, as it now is
    undo: Callable[[], None]


def incidents(workspace: Workspace, project: Project | None, keys: Iterable[str] | None = None) -> list[Incident]:
    """All incidents, or those that one of these models saw, newest first."""
    with workspace.history.reading() as db:
        found = read_incidents(db, project.judged_days if project else {}, keys)
    return sorted(found, key=lambda incident: (incident.last, incident.id), reverse=True)


def count_by_model(found: Iterable[Incident]) -> Counter[str]:
    return Counter(key for incident in found for key in {failure.model for failure in incident.failures})


def judge(
    workspace: Workspace,
    model: Model,
    first: date,
    last: date,
    verdict: IncidentVerdict | None,
    note: str | None = None,
) -> Judgement:
    """Write a verdict on a model's days to incidents.toml. With None, clear those days, accepted ones included."""
    from ondatra_tui.project.verdict_edits import edit_verdicts  # tomlkit is slow to import

    if why_not := why_not_days(first, last):
        raise UnavailableError(why_not)
    project = workspace.project()
    edit = edit_verdicts(project.root, project.models, JudgedDays(model.key, first, last, note=note), verdict)
    accepted = [] if verdict else [one for one in _on_days(workspace, model, first, last) if one.accepted]
    if not (verdict or accepted or edit):
        entry = project.judged_days[model.key].get(first)
        elsewhere = f"; the one that covers it is on {project.models[entry.model].name}" if entry else ""
        raise RefusedError(f"{model.name} has no verdict on {day_range(first, last)}{elsewhere}")

    def apply(*, undoing: bool = False) -> None:
        if edit:
            (edit.inverse() if undoing else edit).apply()
        if accepted:
            with workspace.history.writing() as db:
                set_accepted(db, accepted, accepted=undoing)

    apply()
    return Judgement(
        _on_days(workspace, model, first, last), workspace.project().typed_verdicts, lambda: apply(undoing=True)
    )


def _on_days(workspace: Workspace, model: Model, first: date, last: date) -> list[Incident]:
    return [
        incident
        for incident in incidents(workspace, workspace.project(), [model.key])
        if any(one.model == model.key and one.day <= last and first <= one.last_day for one in incident.failures)
    ]
