"""Prints the results of tune, suggest and promote."""

from collections.abc import Sequence
from dataclasses import replace

from ondatra_tui.advice.proposals import Proposal
from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.advice.thresholds import Suggestion
from ondatra_tui.checks.check import Check
from ondatra_tui.cli.output import clipped, echo, style
from ondatra_tui.cli.render.charts import print_chart, spark
from ondatra_tui.cli.render.history import print_heading, print_points
from ondatra_tui.cli.render.status import evidence_record, print_diff, readiness
from ondatra_tui.project.model import Model
from ondatra_tui.text import pluralize
from ondatra_tui.workspace.actions.tune import Promotion


def _print_effect(replay: Replay) -> None:
    echo(readiness(replay.record))
    if catches := sensitivity(replay).text:
        echo(f"It {catches}.")


def effect_record(check: Check, replay: Replay) -> dict[str, object]:
    """The JSON for a threshold's record, and for what it catches."""
    caught = sensitivity(replay)
    facts = {"smallest_drop": caught.smallest_drop, "smallest_rise": caught.smallest_rise}
    return evidence_record(check, replay.record) | facts | {"catches": caught.text or None}


def print_tuning(model: Model, tried: Check, replay: Replay, suggested: Check | None, suggestion: Suggestion) -> None:
    print_heading(model, tried)
    print_chart(replay)
    print_points(replay, replay.fired)
    _print_effect(replay)
    if suggested is None:
        echo(style(f"No suggestion: {suggestion.why_not}", dim=True))
    elif suggested.rule and suggested != tried:
        echo(f"\nSuggested: {style(clipped(suggested.text), bold=True)}")
        if suggestion.new_values:
            echo(
                f"It adds {pluralize(len(suggestion.new_values), 'new value')}. Another list has a history of its own."
            )
        else:
            _print_effect(replace(replay, rule=suggested.rule))


def print_proposals(proposals: Sequence[Proposal]) -> None:
    for text, catches, replay in proposals:
        echo(style(clipped(text), bold=True))
        echo(style(f"    catches {catches}", dim=True))
        past = f"{spark(replay, 20)} {replay.readiness}: fired on {len(replay.fired):,} of {len(replay.observations):,}"
        echo(f"    {past if replay.observations else 'has no past to replay'}")
    replays = [proposal.replay for proposal in proposals]
    if fired := {point.at for replay in replays for point in replay.fired}:
        windows = len({point.at for replay in replays for point in replay.observations})
        echo(f"\nTogether they fired on {len(fired):,} of {pluralize(windows, 'observation')}.")


def proposal_record(proposal: Proposal) -> dict[str, object]:
    text, catches, replay = proposal
    sides = sensitivity(replay)
    return {
        "level": "warning",
        "text": text,
        "catches": catches,
        "observations": len(replay.observations),
        "breaches": len(replay.fired),
        "readiness": replay.readiness,
        "smallest_drop": sides.smallest_drop,
        "smallest_rise": sides.smallest_rise,
    }


def print_promotion(plan: Promotion) -> None:
    print_diff(plan.edit)
    echo()
    _print_effect(plan.replay)
    if plan.replay.fired:
        echo(f"{pluralize(len(plan.replay.fired), 'past run')} would have {plan.effect}:")
        print_points(plan.replay, plan.replay.fired)
    echo(f"{plan.blocker} blocks {style(clipped(', '.join(plan.blocked), 400)) or 'no other model'}.")
