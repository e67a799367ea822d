"""Decides whether a write that puts stored rows at risk is held, and says why and what releases it. It runs no SQL."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_tui.project.model import Model
from ondatra_tui.results import Remedy
from ondatra_tui.sql.quoting import literal
from ondatra_tui.text import and_more, one_line, pluralize
from ondatra_tui.write.plan import Action, Plan
from ondatra_tui.write.staging import RebuildImpact, Staged
from ondatra_tui.write.write import Held

_REBUILD = {Remedy.FULL_REFRESH: "rebuilds the table"}
_REBUILD_OR_KEEP = _REBUILD | {Remedy.FORWARD_ONLY: "keeps the rows, and applies the new logic from here"}


class Clash(NamedTuple):
    """The result does not fit the stored table."""

    why: str


class Release(NamedTuple):
    """An edit lets quarantined rows into the table."""

    rows: int


class Misfit(NamedTuple):
    """A column of numbers, times or booleans has arrived with other text."""

    column: str
    type: str
    value: str
    rows: int


class Loss(NamedTuple):
    """A full refresh lacks some of the stored rows."""

    rows: int
    stored: int


class ShrunkGroups(NamedTuple):
    """A load takes most rows of some groups."""

    groups: Sequence[tuple[str, int, int]]  # each with its rows before and after


class LostDays(NamedTuple):
    """The query no longer gives some of the rows of the days to restate."""

    rows: int
    stored: int
    days: Sequence[tuple[str, int, int]]  # each that shrinks, with its rows before and after


class Untraceable(NamedTuple):
    """The right rows of a model downstream of a restatement cannot be told."""

    example: str


Risk = RebuildImpact | Clash | Release | Misfit | Loss | ShrunkGroups | LostDays | Untraceable


def hold(model: Model, plan: Plan, risk: Risk | None = None, result: Staged | None = None) -> Held | None:
    """The refusal of a write with this risk, or None if it may go ahead. Without a risk, the plan alone is judged."""
    if not (objection := _objection(model, plan, risk)):
        return None
    why, remedies = objection
    if plan.forward and Remedy.DISCARD not in remedies:
        why = f"--forward-only is refused, as the rows cannot be kept: {why}"
    if result and Remedy.FORWARD_ONLY not in remedies:
        why += ".\n--forward-only cannot keep the rows here"
    return Held(f"{why}.", remedies, result)


def _objection(model: Model, plan: Plan, risk: Risk | None) -> tuple[str, dict[Remedy, str]] | None:
    match risk:
        case None if plan.action is Action.UNMANAGED_TABLE:
            return f"{model.name} exists, and ondatra-tui did not build it", {Remedy.FULL_REFRESH: "replaces it"}
        case None if plan.action is Action.DROPPED and plan.state:
            rows = pluralize(plan.state.version.rows, "accumulated row")
            why = f"another program dropped {model.name}, which had {rows}. Restore it"
            return why, {Remedy.FULL_REFRESH: "builds it anew"}
        case Clash(why):
            return why, _REBUILD
        case Release(count) if count and model.keys:
            why = f"this edit lets {pluralize(count, 'quarantined row')} into the table, for good"
            return why, {Remedy.FORWARD_ONLY: "keeps the stored rows, and loads these too"}
        case Release(count) if count:
            why = f"a rebuild would load {pluralize(count, 'quarantined row')}, perhaps beside a correction"
            return why, _REBUILD_OR_KEEP
        case Misfit(column, type_, value, count) if not (plan.forward_only or (plan.full_refresh and plan.discard)):
            found = f"{pluralize(count, 'row')} with text that does not fit, such as {one_line(literal(value), 60)}"
            why = f"{column} is stored as {type_}, and the delivery has {found}.\nCorrect it, or cast it in the query"
            is_cursor = column.lower() == (model.cursor_column or "").lower()
            return why, {} if is_cursor else {Remedy.FORWARD_ONLY: f"keeps the rows, and turns {column} into text"}
        case Loss(count, stored) if count and not plan.discard:
            why = f"a rebuild would lose {count:,} of {pluralize(stored, 'stored row')}"
            return why, {Remedy.FULL_REFRESH: "rebuilds the table, and discards them"}
        case ShrunkGroups(groups) if groups and not plan.discard:
            why = f"this load would take over half the rows of a group: {_shrinking(groups)}"
            why += ".\nA partition replaces whole groups, so deliver late rows together with the rest of their group"
            return why, {Remedy.DISCARD: "loads it, and discards the other rows"}
        case LostDays(count, stored, days) if count and not plan.discard:
            why = f"its query no longer gives {count:,} of the {pluralize(stored, 'stored row')} of those days"
            why += f": {_shrinking(days)}" if days else ""
            return f"{why}.\nRestore their source, or add --discard to lose them", {}
        case Untraceable(example) if not plan.discard:
            why = f"the right rows cannot be told, since its query did not give the stored ones at {example}"
            return f"{why}.\nIf their sources are all there, add --discard to take what it gives now", {}
        case RebuildImpact() if _is_unsafe(plan, risk):
            why = f"{_edit(model, plan)} {_at_stake(risk)}"
            return why, _REBUILD_OR_KEEP if model.kind.is_incremental else _REBUILD
    return None


def _is_unsafe(plan: Plan, impact: RebuildImpact) -> bool:
    if plan.action is Action.LOAD:  # without a key, the unknown rows may be stored ones that the edit has changed
        return bool(impact.rows_lost and impact.rows_added)
    return plan.action is Action.KIND_CHANGED or bool(impact.rows_lost or (impact.rows_added and plan.protect_rows))


def _edit(model: Model, plan: Plan) -> str:
    assert plan.state
    if plan.action is Action.KIND_CHANGED:
        return f"the change from {plan.state.kind} to {model.kind}"
    return "an edit upstream or a setting" if model.logic_hash == plan.state.logic_hash else "this edit"


def _at_stake(impact: RebuildImpact) -> str:
    cause = f" ({impact.cause})" if impact.cause else ""
    stake = f"{impact.rows_lost:,} of {pluralize(impact.rows_stored, 'stored row')}"
    return f"puts {stake} at stake{cause}, and {waiting(impact.rows_added)}"


def _shrinking(groups: Sequence[tuple[str, int, int]]) -> str:
    counts = "; ".join(f"{one_line(group, 60)} from {old:,} to {new:,}" for group, old, new in groups[:3])
    return counts + and_more(len(groups), 3)


def waiting(rows: int) -> str:
    return f"{pluralize(rows, 'row')} {'is' if rows == 1 else 'are'} waiting"
