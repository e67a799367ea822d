"""Builds the edits for tune, promote and demote. `Edit.apply` makes one, and `Edit.inverse` undoes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from ondatra_tui.advice.replay import Readiness, Replay
from ondatra_tui.advice.thresholds import why_not_tunable
from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.grammar import parse_rule, with_limits
from ondatra_tui.checks.judge import unit_of
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.reading import Verdict
from ondatra_tui.errors import Invalid, Refused, Unusable
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.rewrite import Edit, rewrite_check
from ondatra_tui.text import SECONDS, Unit, counted, masked, one_line
from ondatra_tui.workspace.evidence import as_of, last_outcomes, replay_of
from ondatra_tui.workspace.workspace import Workspace

_LIMIT = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) *([%smhdw]?)", re.IGNORECASE)


def tuned(check: Check, limits: Sequence[Decimal | str]) -> Check:
    """Return the check with new limits, one for each threshold. Text is parsed as typed: 0.5, 20% or 36h."""
    rule = check.rule
    if rule is None:
        raise Refused(check.problem or "")
    if why_not := why_not_tunable(rule):
        raise Refused(f"{one_line(masked(check.text))} cannot be tuned: {why_not}")
    if len(limits) != len(rule.bounds):
        raise Unusable(
            f"{one_line(masked(check.text))} has {counted(len(rule.bounds), 'threshold')}; give a value for each"
        )
    to_percent = PATTERNS[rule.measure.pattern].takes_allow and str(limits[0]).strip().endswith("%")
    unit = Unit.PERCENT if to_percent else unit_of(rule)
    numbers = [_read_limit(limit, unit, rule.measure.pattern) if isinstance(limit, str) else limit for limit in limits]
    try:
        text = with_limits(check.text, numbers, to_percent or None)
    except Invalid as error:
        raise Unusable(str(error)) from None
    return replace(check, text=text, rule=parse_rule(text))


def _read_limit(text: str, unit: Unit, pattern: str) -> Decimal:
    if match := _LIMIT.fullmatch(text.strip()):
        number, suffix = Decimal(match[1].replace("_", "")), match[2].lower()
        if not suffix or (suffix == "%" and unit is Unit.PERCENT):
            return number
        if suffix == "%" and pattern == "distribution":
            return number / 100
        if suffix != "%" and unit is Unit.SECONDS:
            return number * SECONDS[suffix]
    example = {Unit.SECONDS: "36h", Unit.PERCENT: "2.5%"}.get(unit, "2.5")
    raise Unusable(f"{one_line(text, 40)} is no threshold for this check; write one such as {example}")


def edit_to(workspace: Workspace, model: Model, check: Check, wanted: Check) -> Edit:
    return rewrite_check(workspace.root, model.path, check, wanted.level, wanted.text)


@dataclass(frozen=True)
class Promotion:
    """A planned promotion of a warning, and the effect that it would have had on past runs."""

    check: Check  # the check after promotion
    edit: Edit
    replay: Replay  # its `fired` points are the past runs that would have rolled back
    blocked: tuple[str, ...]  # the models that each such run would have blocked
    objection: str | None  # the reason to refuse it unless it is forced


def levels_for(check: Check) -> tuple[Level, ...]:
    """Return the levels that a warning can be promoted to, the usual one first."""
    pattern = check.rule and PATTERNS[check.rule.measure.pattern]
    if not check.rule or not pattern or not pattern.may_constrain:
        return (Level.AUDIT,)
    plain_rows = pattern.counts_rows and not check.rule.qualified
    return (Level.CONSTRAINT, Level.AUDIT) if plain_rows else (Level.AUDIT, Level.CONSTRAINT)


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
        article = "an" if check.level is Level.AUDIT else "a"
        raise Refused(f"{model.place(check.line)} is already {article} {check.level}")
    wanted = retuned or check
    replay = replay_of(workspace, model, wanted)
    wanted = replace(wanted, level=level or levels_for(wanted)[0])
    if wanted.level not in levels_for(wanted):
        raise Refused(f"{one_line(masked(check.text))} judges the table, not its rows, so it can only be an audit")
    downstream = project.downstream([model.key]) - {model.key}
    if named := downstream.intersection(model.reads_of(check).tables):
        raise Refused(f"that would make a cycle: the check names {min(named)}, which needs {model.name}")
    blocked = tuple(other.name for key, other in project.models.items() if key in downstream)
    objection = _failing_now(workspace, model, retuned or check, replay)
    if not objection and replay.readiness is not Readiness.READY:
        objection = f"it is {replay.readiness}: {replay.summary}"
    return Promotion(wanted, edit_to(workspace, model, check, wanted), replay, blocked, objection)


def _failing_now(workspace: Workspace, model: Model, check: Check, replay: Replay) -> str | None:
    outcome = last_outcomes(workspace, model.key).get(model.key)
    result = as_of(workspace.clock(), replace(model, checks=(check,)), outcome).checks[0] if outcome else None
    if result and result.verdict in {Verdict.FAIL, Verdict.ERROR}:
        return f"it is failing now: {result.message}"
    if not (result and result.readings) and replay.breaches[-1:] == [True]:
        return "it failed when it was last measured"
    return None


def demotion(workspace: Workspace, model: Model, check: Check) -> Edit:
    if check.level is Level.WARNING:
        raise Refused(f"{model.place(check.line)} is already a warning")
    return edit_to(workspace, model, check, replace(check, level=Level.WARNING))
