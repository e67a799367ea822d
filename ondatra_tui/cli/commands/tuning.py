"""The commands that edit a model: tune, suggest, promote and demote."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import click

from ondatra_tui.advice.proposals import Proposal
from ondatra_tui.advice.replay import Readiness, Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.advice.tuning import suggest_tuning
from ondatra_tui.checks.check import Check, Level
from ondatra_tui.cli import options
from ondatra_tui.cli.commands.history import chart_lines, evidence_record, point_lines, readiness, spark
from ondatra_tui.cli.options import Invocation, command
from ondatra_tui.cli.output import bold, dim, echo_error, style
from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.project.edit import Edit, add_warnings
from ondatra_tui.text import pluralize, safe
from ondatra_tui.workspace.actions.history import replay_of
from ondatra_tui.workspace.actions.tune import Promotion, as_suggested, demotion, edit_to, promotion, tuned
from ondatra_tui.workspace.records import Json, declaration

_LIMITS_HELP = "A threshold to try; twice for BETWEEN. A row pattern's is its ALLOW, and EXPECTED's its width."
_LEVELS = ("audit", "constraint", "quarantine")
_LEVEL_HELP = "[default: constraint for a row pattern without qualifiers, else audit]"


@command
@options.model
@options.check
@click.option("--to", "limits", metavar="VALUE", multiple=True, help=_LIMITS_HELP)
@click.option("--write", is_flag=True, help="Save --to, or else the suggestion.")
def tune(cli: Invocation, limits: tuple[str, ...], write: bool) -> None:
    """Replay a threshold over a check's history, and suggest one."""
    model, check = cli.model, cli.check
    tried = tuned(check, limits) if limits else check
    replay = replay_of(cli.workspace, model, tried)
    suggestion = suggest_tuning(replay)
    suggested = as_suggested(tried, suggestion)
    if write and not limits:
        if suggested is None:
            raise RefusedError(f"there is no suggestion to save: {suggestion.why_not}")
        tried, replay = suggested, replay_of(cli.workspace, model, suggested)
    edit = edit_to(cli.workspace, model, check, tried) if tried != check else None
    if edit and write:
        edit.apply()

    def lines() -> Iterator[str]:
        yield from (*chart_lines(model, tried, replay), *point_lines(replay, replay.fired), *_effect_lines(replay))
        if suggested is None:
            yield dim(f"No suggestion: {suggestion.why_not}")
        elif suggested.rule and suggested != tried:
            yield f"\nSuggested: {bold(suggested.text)}"
            if added := len(suggestion.new_values):
                yield f"It adds {pluralize(added, 'new value')}. Another list has a history of its own."
            else:
                yield from _effect_lines(replace(replay, rule=suggested.rule))
        if edit:
            yield from ("", *_diff_lines(edit))
        if edit or suggested not in {None, check}:
            yield "Saved." if write and edit else dim(f"--write saves {'this' if limits else 'the suggestion'}.")

    facts = _effect_record(tried, replay) | {"suggested": suggestion.limits, "message": suggestion.why_not}
    facts |= {"written": bool(edit and write), "new_values": suggestion.new_values, "diff": edit.diff if edit else []}
    cli.show([facts], lines())


@command
@options.model
@click.option("--by", metavar="COLUMN", help="The time column, if the table has several.")
@click.option("--write", is_flag=True, help="Add them to the model's file, and keep their backtest.")
def suggest(cli: Invocation, by: str | None, write: bool) -> None:
    """Propose warnings for a model, from its columns and its past.

    For a table that has no model, --write creates an external one.
    """
    from ondatra_tui.workspace.actions.scaffold import model_for_table, new_model_file
    from ondatra_tui.workspace.actions.suggest import keep_backtest, suggest

    workspace, project = cli.workspace, cli.project
    try:
        model = cli.model
    except UnavailableError:
        if not (adopted := model_for_table(cli.task(), cli.selector)):
            raise
        model = adopted
    if is_new := model.key not in project.models:
        project = project.with_model(model)
    suggestions = suggest(replace(cli.task(), project=project), project.models[model.key], by)
    proposals = suggestions.proposals
    if suggestions.note:
        echo_error(suggestions.note, "note")
    if not (proposals or is_new):
        cli.say(f"Nothing to add to {safe(model.name)}.")
        return
    texts = [offer.text for offer in proposals]
    edit = new_model_file(workspace, model, texts) if is_new else add_warnings(workspace.root, model.path, texts)
    if write:
        edit.apply()
        keep_backtest(workspace, suggestions, proposals)
    facts = {"model": model.name, "note": suggestions.note, "written": write}
    lines = [*_proposal_lines(proposals), "", *_diff_lines(edit), "Saved." if write else dim("--write adds them.")]
    cli.show((facts | _proposal_record(offer) for offer in proposals), lines)


@command
@options.model
@options.check
@click.option("--to", "level", type=click.Choice(_LEVELS, case_sensitive=False), help=_LEVEL_HELP)
@click.option("--force", is_flag=True, help="Even if it is failing now, or is not ready.")
def promote(cli: Invocation, level: str | None, force: bool) -> None:
    """Make a warning an audit or a constraint, if it is ready."""
    model, check = cli.model, cli.check
    plan = promotion(cli.workspace, cli.project, model, check, Level(level) if level else None)
    cli.say(*_promotion_lines(plan))
    if plan.objection and not force:
        verdict = f"Give it with `ondatra-tui incident {model.name} DAY`"
        advice = verdict if plan.replay.record.readiness is Readiness.REVIEW else "Tune it or backtest it first"
        raise RefusedError(f"not promoted, as {plan.objection}\n{advice}, or use --force.")
    plan.edit.apply()
    facts = _effect_record(plan.check, plan.replay) | {"rolled_back": [point.at for point in plan.replay.fired]}
    facts |= {"blocked": plan.blocked, "written": True, "diff": plan.edit.diff}
    cli.show([facts], [style(f"Promoted to @{plan.check.level}.", "green")])


@command
@options.model
@options.check
def demote(cli: Invocation) -> None:
    """Make an audit or a constraint a warning again. Its history stays."""
    model, check = cli.model, cli.check
    edit = demotion(cli.workspace, model, check)
    edit.apply()
    facts = declaration(check) | {"level": "warning", "written": True, "diff": edit.diff}
    cli.show([facts], [*_diff_lines(edit), "Demoted to @warning."])


def _diff_lines(edit: Edit) -> Iterator[str]:
    yield bold(f"{edit.path}:{edit.line}")
    for line in edit.diff:
        yield style(f"{line[0]} {safe(line[1:], 2000)}", "green" if line.startswith("+") else "red")


def _effect_lines(replay: Replay) -> Iterator[str]:
    yield readiness(replay.record)
    if catches := sensitivity(replay).text:
        yield f"It {catches}."


def _effect_record(check: Check, replay: Replay) -> Json:
    """A threshold's record, and what it catches."""
    drop, rise, catches = sensitivity(replay)
    facts = {"smallest_drop": drop and drop.percent, "smallest_rise": rise and rise.percent, "catches": catches or None}
    return evidence_record(check, replay.record) | facts


def _proposal_record(proposal: Proposal) -> Json:
    text, catches, replay = proposal
    return _effect_record(Check(Level.WARNING, text, None, replay.rule), replay) | {"catches": catches}


def _proposal_lines(proposals: Sequence[Proposal]) -> Iterator[str]:
    for text, catches, replay in proposals:
        record = replay.record
        past = f"{spark(replay, 20)} {record.readiness}: fired on {record.fired:,} of {record.observations:,}"
        yield bold(text)
        yield dim(f"    catches {catches}")
        yield f"    {past if replay.observations else 'has no past to replay'}"
    if fired := {point.at for offer in proposals for point in offer.replay.fired}:
        windows = len({point.at for offer in proposals for point in offer.replay.observations})
        yield f"\nTogether they fired on {len(fired):,} of {pluralize(windows, 'observation')}."


def _promotion_lines(plan: Promotion) -> Iterator[str]:
    yield from (*_diff_lines(plan.edit), "", *_effect_lines(plan.replay))
    if fired := plan.replay.fired:
        yield f"{pluralize(len(fired), 'past run')} would have {plan.effect}:"
        yield from point_lines(plan.replay, fired)
    yield f"{plan.blocker} blocks {safe(', '.join(plan.blocked)) or 'no other model'}."
