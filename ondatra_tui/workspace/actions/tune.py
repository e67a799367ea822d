"""Edits a check: its thresholds or its level. Each action returns an edit to show, apply or undo."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import dropwhile

from ondatra_tui.advice.replay import Readiness, Replay
from ondatra_tui.advice.tuning import Suggestion
from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.patterns import PATTERNS, limit_unit, value_range, why_not_quarantine, why_not_tunable
from ondatra_tui.checks.syntax.grammar import format_duration, parse_rule, with_limits
from ondatra_tui.checks.syntax.placeholders import format_decimal
from ondatra_tui.errors import InputError, RefusedError, UnavailableError
from ondatra_tui.project.edit import Edit, rewrite_check
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.project.project import Project
from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.text import SECONDS, Unit, day_range, one_line, pluralize, safe
from ondatra_tui.workspace.actions.history import last_results, reevaluate, replay_of
from ondatra_tui.workspace.workspace import Workspace

_LIMIT = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) *([%smhdw]?)", re.IGNORECASE)


def format_limits(rule: Rule) -> list[str]:
    """Format each limit so that `tuned` can parse it back."""
    return [_format_limit(Decimal(bound.limit), limit_unit(rule)) for bound in rule.thresholds]


def nudged(rule: Rule, index: int, by: Decimal) -> list[str]:
    """Return the limits with one of them moved, but kept within the metric's range."""
    floor, ceiling = value_range(rule)
    limit = Decimal(rule.thresholds[index].limit) + by
    limit = limit if floor is None else max(limit, Decimal(floor))
    limit = limit if ceiling is None else min(limit, Decimal(ceiling))
    limits = format_limits(rule)
    limits[index] = _format_limit(limit, limit_unit(rule))
    return limits


def _format_limit(limit: Decimal, unit: Unit) -> str:
    if unit is Unit.SECONDS:
        return format_duration(limit)
    return format_decimal(limit) + ("%" if unit is Unit.PERCENT else "")


def tuned(check: Check, limits: Sequence[Decimal | str]) -> Check:
    """Return the check with new limits, one for each threshold. Text is parsed as typed: 0.5, 20% or 36h."""
    rule = check.rule
    if rule is None:
        raise RefusedError(check.problem or "")
    if why_not := why_not_tunable(rule):
        raise RefusedError(f"{safe(check.text, 200)} cannot be tuned: {why_not}")
    if len(limits) != len(rule.thresholds):
        count = pluralize(len(rule.thresholds), "threshold")
        raise UnavailableError(f"{safe(check.text, 200)} has {count}; give a value for each")
    to_percent = PATTERNS[rule.metric.pattern].takes_allow and str(limits[0]).strip().endswith("%")
    unit = Unit.PERCENT if to_percent else limit_unit(rule)
    numbers = [_read_limit(limit, unit, rule) if isinstance(limit, str) else limit for limit in limits]
    try:
        text = with_limits(check.text, numbers, to_percent)
    except InputError as error:
        raise UnavailableError(str(error)) from None
    return replace(check, text=text, rule=parse_rule(text))


def as_suggested(check: Check, suggestion: Suggestion) -> Check | None:
    """Return the check with the suggested limits, or with the new values at the end of its list."""
    if not suggestion.new_values:
        return tuned(check, suggestion.limits) if suggestion.limits else None
    tokens = dropwhile(lambda token: token.word != "IN", list(tokenize(check.text))[1:])
    end = next(token.start for token in tokens if token.text == ")")
    added = (literal(value) if isinstance(value, str) else str(value).lower() for value in suggestion.new_values)
    text = f"{check.text[:end].rstrip()}, {', '.join(added)}{check.text[end:]}"
    return replace(check, text=text, rule=parse_rule(text))


def _read_limit(text: str, unit: Unit, rule: Rule) -> Decimal:
    if match := _LIMIT.fullmatch(text.strip()):
        number, suffix = Decimal(match[1].replace("_", "")), match[2].lower()
        if not suffix or (suffix == "%" and unit is Unit.PERCENT):
            return number
        if suffix == "%" and value_range(rule)[1] == 1:
            return number / 100
        if suffix != "%" and unit is Unit.SECONDS:
            return number * SECONDS[suffix]
    example = {Unit.SECONDS: "36h", Unit.PERCENT: "2.5%"}.get(unit, "2.5")
    raise UnavailableError(f"{one_line(text, 40)} is no threshold for this check; write one such as {example}")


def edit_to(workspace: Workspace, model: Model, check: Check, wanted: Check) -> Edit:
    if isinstance(check, ImportedCheck):
        raise RefusedError(f"{check.name} is declared in {check.path}, which we leave alone; {check.how_to_change}")
    return rewrite_check(workspace.root, model.path, check, wanted.level, wanted.text, templated=bool(model.dbt))


@dataclass(frozen=True)
class Promotion:
    """A planned promotion of a warning, and the effect that it would have had on past runs."""

    check: Check  # the check after promotion
    edit: Edit
    replay: Replay  # its `fired` points are the past runs that would have rolled back
    blocked: tuple[str, ...]  # the models that each such run would have blocked
    objection: str | None  # the reason to refuse it unless it is forced
    rolls_back: bool = True  # false for an external model, whose failure only blocks

    @property
    def effect(self) -> str:
        """What a failing run would have done, to follow "would have"."""
        return "rolled back" if self.rolls_back else "failed"

    @property
    def blocker(self) -> str:
        """The subject of the sentence that says which models are blocked."""
        return "A rollback" if self.rolls_back else "A failure cannot roll back an external table. It"


def levels_for(model: Model, check: Check) -> tuple[Level, ...]:
    """Return the levels that a warning can be promoted to, the usual one first."""
    pattern = check.rule and PATTERNS[check.rule.metric.pattern]
    if not check.rule or not pattern or not pattern.may_constrain:
        return (Level.AUDIT,)
    plain_rows = pattern.counts_rows and not check.rule.qualified
    levels = (Level.CONSTRAINT, Level.AUDIT) if plain_rows else (Level.AUDIT, Level.CONSTRAINT)
    return levels if _why_not_quarantine(model, check) else (*levels, Level.QUARANTINE)


def _why_not_quarantine(model: Model, check: Check) -> str | None:
    return (why_not_quarantine(check.rule) or model.why_not_quarantine(check)) if check.rule else check.problem


def promotion(
    workspace: Workspace,
    project: Project,
    model: Model,
    check: Check,
    level: Level | None = None,
    retuned: Check | None = None,
) -> Promotion:
    """Plan a promotion, or raise if even force cannot allow it. With `retuned`, the edit also saves its thresholds."""
    if check.level is not Level.WARNING:
        raise RefusedError(f"{model.place_of(check)} is already {check.level.with_article}")
    wanted = retuned or check
    if level is Level.QUARANTINE and (why_not := _why_not_quarantine(model, wanted)):
        raise RefusedError(f"{model.place_of(check)}: {why_not}")
    wanted = replace(wanted, level=level or levels_for(model, wanted)[0])
    replay = replay_of(workspace, model, wanted)
    if wanted.level not in levels_for(model, wanted):
        raise RefusedError(f"{safe(check.text, 200)} judges the table, not its rows, so it can only be an audit")
    downstream = project.downstream([model.key]) - {model.key}
    if named := downstream.intersection(model.reads_of(check).tables):
        raise RefusedError(f"that would make a cycle: the check names {min(named)}, which needs {model.name}")
    blocked = tuple(other.name for key, other in project.models.items() if key in downstream)
    objection = _failing_now(workspace, model, wanted if level is Level.QUARANTINE else retuned or check, replay)
    if replay.record.readiness is Readiness.REVIEW:
        days = ", ".join(day_range(*days) for days in replay.record.unjudged)
        objection = "; and ".join(filter(None, [f"it is in review: its firings on {days} need a verdict", objection]))
    elif not objection and replay.record.readiness is not Readiness.READY:
        objection = f"it is {replay.record.readiness}: {replay.record.summary}"
    edit = edit_to(workspace, model, check, wanted)
    return Promotion(wanted, edit, replay, blocked, objection, rolls_back=not model.kind.is_external)


def _failing_now(workspace: Workspace, model: Model, check: Check, replay: Replay) -> str | None:
    last = last_results(workspace, model.key).get(model.key)
    result = reevaluate(workspace.clock(), replace(model, checks=(check,)), last).checks[0] if last else None
    if result and result.is_bad:
        return f"it is failing now: {result.message}"
    if not (result and result.measurements) and replay.breaches[-1:] == [True]:
        return "it failed when it was last measured"
    return None


def demotion(workspace: Workspace, model: Model, check: Check) -> Edit:
    if check.level is Level.WARNING:
        raise RefusedError(f"{model.place_of(check)} is already a warning")
    return edit_to(workspace, model, check, replace(check, level=Level.WARNING))
