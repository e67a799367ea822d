"""The commands that edit a model: tune, suggest, promote and demote."""

from dataclasses import replace

import click

from ondatra_tui.cli.options import find_check, json_option, open_workspace
from ondatra_tui.cli.output import PROGRESS, echo, echo_error, echo_json, style
from ondatra_tui.errors import RefusedError, UnavailableError

_MODEL = click.argument("selector", metavar="MODEL")
_CHECK = click.argument("check_selector", metavar="CHECK")
_LIMITS_HELP = "A threshold to try; twice for BETWEEN. A row pattern's is its ALLOW, and EXPECTED's its width."
_LEVELS = ("audit", "constraint", "quarantine")
_LEVEL_HELP = "[default: constraint for a row pattern without qualifiers, else audit]"


@click.command()
@_MODEL
@_CHECK
@click.option("--to", "limits", metavar="VALUE", multiple=True, help=_LIMITS_HELP)
@click.option("--write", is_flag=True, help="Save --to, or else the suggestion.")
@json_option
def tune(selector: str, check_selector: str, limits: tuple[str, ...], write: bool, as_json: bool) -> None:
    """Replay a threshold over a check's history, and suggest one."""
    from ondatra_tui.advice.tuning import suggest_tuning
    from ondatra_tui.cli.render.status import print_diff
    from ondatra_tui.cli.render.tuning import effect_record, print_tuning
    from ondatra_tui.workspace.actions.history import replay_of
    from ondatra_tui.workspace.actions.tune import as_suggested, edit_to, tuned

    workspace, _, model, check = find_check(selector, check_selector)
    tried = tuned(check, limits) if limits else check
    replay = replay_of(workspace, model, tried)
    suggestion = suggest_tuning(replay)
    suggested = as_suggested(tried, suggestion)
    if write and not limits:
        if suggested is None:
            raise RefusedError(f"there is no suggestion to save: {suggestion.why_not}")
        tried = suggested
        replay = (
            replay_of(workspace, model, tried)
            if suggestion.new_values
            else replace(replay, rule=tried.rule or replay.rule)
        )
    edit = edit_to(workspace, model, check, tried) if tried != check else None
    if edit and write:
        edit.apply()
    if as_json:
        facts = {"suggested": suggestion.limits, "message": suggestion.why_not, "written": bool(edit and write)}
        echo_json(
            effect_record(tried, replay)
            | facts
            | {"new_values": suggestion.new_values, "diff": edit.diff if edit else []}
        )
        return
    print_tuning(model, tried, replay, suggested, suggestion)
    if edit:
        echo()
        print_diff(edit)
    if edit or suggested not in {None, check}:
        hint = style(f"--write saves {'this' if limits else 'the suggestion'}.", dim=True)
        echo("Saved." if write and edit else hint)


@click.command()
@_MODEL
@click.option("--by", metavar="COLUMN", help="The time column, if the table has several.")
@click.option("--write", is_flag=True, help="Add them to the model's file, and keep their backtest.")
@json_option
def suggest(selector: str, by: str | None, write: bool, as_json: bool) -> None:
    """Propose warnings for a model, from its columns and its past.

    For a table that has no model, --write creates an external one.
    """
    from ondatra_tui.cli.render.run import Reporter
    from ondatra_tui.cli.render.status import print_diff
    from ondatra_tui.cli.render.tuning import print_proposals, proposal_record
    from ondatra_tui.project.selection import select_model
    from ondatra_tui.workspace.actions import suggest as suggest_actions
    from ondatra_tui.workspace.actions.scaffold import model_for_table, new_model_file

    workspace, reporter = open_workspace(), Reporter(as_json=as_json)
    project = workspace.project()
    try:
        model = select_model(project, selector, workspace.cwd)
    except UnavailableError:
        if not (adopted := model_for_table(workspace, project, selector, reporter)):
            raise
        model = adopted
    if is_new := model.key not in project.models:
        project = project.with_model(model)
    suggestions = suggest_actions.suggest(workspace, project, project.models[model.key], reporter, by)
    proposals = suggestions.proposals
    PROGRESS.clear()
    if suggestions.note:
        echo_error(suggestions.note, "note")
    edit = suggest_actions.add_suggestions(workspace, model, proposals) if proposals and not is_new else None
    if is_new:
        edit = new_model_file(workspace, model, (offer.text for offer in proposals))
    if edit and write:
        edit.apply()
        suggest_actions.keep_backtest(workspace, suggestions, proposals)
    if as_json:
        for offer in proposals:
            echo_json({"model": model.name, **proposal_record(offer), "note": suggestions.note, "written": write})
    elif edit:
        print_proposals(proposals)
        echo()
        print_diff(edit)
        echo("Saved." if write else style("--write adds them.", dim=True))
    else:
        echo(f"Nothing to add to {style(model.name)}.")


@click.command()
@_MODEL
@_CHECK
@click.option("--to", "level", type=click.Choice(_LEVELS, case_sensitive=False), help=_LEVEL_HELP)
@click.option("--force", is_flag=True, help="Even if it is failing now, or is not ready.")
@json_option
def promote(selector: str, check_selector: str, level: str | None, force: bool, as_json: bool) -> None:
    """Make a warning an audit or a constraint, if it is ready."""
    from ondatra_tui.advice.record import Readiness
    from ondatra_tui.checks.check import Level
    from ondatra_tui.cli.render.tuning import effect_record, print_promotion
    from ondatra_tui.workspace.actions.tune import promotion

    workspace, project, model, check = find_check(selector, check_selector)
    plan = promotion(workspace, project, model, check, Level(level) if level else None)
    if not as_json:
        print_promotion(plan)
    if plan.objection and not force:
        in_review = plan.replay.readiness is Readiness.REVIEW
        advice = (
            f"Give it with `ondatra-tui incident {model.name} DAY`" if in_review else "Tune it or backtest it first"
        )
        raise RefusedError(f"not promoted, as {plan.objection}\n{advice}, or use --force.")
    plan.edit.apply()
    if as_json:
        facts = {"rolled_back": [point.at for point in plan.replay.fired], "blocked": plan.blocked, "written": True}
        echo_json(effect_record(plan.check, plan.replay) | facts | {"diff": plan.edit.diff})
    else:
        echo(style(f"Promoted to @{plan.check.level}.", "green"))


@click.command()
@_MODEL
@_CHECK
@json_option
def demote(selector: str, check_selector: str, as_json: bool) -> None:
    """Make an audit or a constraint a warning again. Its history stays."""
    from ondatra_tui.cli.render.status import print_diff
    from ondatra_tui.workspace.actions.tune import demotion

    workspace, _, model, check = find_check(selector, check_selector)
    edit = demotion(workspace, model, check)
    edit.apply()
    if as_json:
        echo_json({"text": check.text, "level": "warning", "line": check.line, "written": True, "diff": edit.diff})
    else:
        print_diff(edit)
        echo("Demoted to @warning.")
