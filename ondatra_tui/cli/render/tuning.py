"""Prints the results of tune, suggest and promote."""

from collections.abc import Sequence
from dataclasses import replace

from ondatra_tui.advice.proposals import Proposal
from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.cli.output import clipped, echo, style
from ondatra_tui.cli.render.history import print_heading, print_points
from ondatra_tui.cli.render.status import print_chart, print_diff, readiness, spark
from ondatra_tui.project.model import Model
from ondatra_tui.text import pluralize
from ondatra_tui.workspace.actions.promote import Promotion


def print_tuning(model: Model, tried: Check, replay: Replay, suggested: Check | None, why_not: str | None) -> None:
    print_heading(model, tried)
    print_chart(replay)
    print_points(replay, replay.fired)
    echo(readiness(replay))
    if suggested is None:
        echo(style(f"No suggestion: {why_not}", dim=True))
    elif suggested.rule and suggested != tried:
        echo(f"\nSuggested: {style(clipped(suggested.text), bold=True)}")
        echo(readiness(replace(replay, rule=suggested.rule)))


def print_proposals(proposals: Sequence[Proposal]) -> None:
    for text, catches, replay in proposals:
        past = f"{spark(replay, 20)} fired on {len(replay.fired):,} of {len(replay.observations):,}"
        echo(style(clipped(text), bold=True))
        echo(style(f"    catches {catches}", dim=True))
        echo(f"    {past if replay.points else 'passes today'}")


def print_promotion(plan: Promotion) -> None:
    print_diff(plan.edit)
    echo(f"\n{readiness(plan.replay)}")
    if plan.replay.fired:
        echo(f"{pluralize(len(plan.replay.fired), 'past run')} would have {plan.effect}:")
        print_points(plan.replay, plan.replay.fired)
    echo(f"{plan.blocker} blocks {style(clipped(', '.join(plan.blocked), 400)) or 'no other model'}.")
