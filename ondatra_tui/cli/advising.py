"""Prints the results of tune, suggest and promote."""

from collections.abc import Sequence
from dataclasses import replace

from ondatra_tui.advice.proposals import Proposal
from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.cli.histories import print_heading, print_points
from ondatra_tui.cli.output import clipped, paint, say
from ondatra_tui.cli.standing import print_chart, print_diff, readiness, spark
from ondatra_tui.project.model import Model
from ondatra_tui.text import counted
from ondatra_tui.workspace.editing import Promotion


def print_tuning(model: Model, tried: Check, replay: Replay, suggested: Check | None, why_not: str | None) -> None:
    print_heading(model, tried)
    print_chart(replay)
    print_points(replay, replay.fired)
    say(readiness(replay))
    if suggested is None:
        say(paint(f"No suggestion: {why_not}", dim=True))
    elif suggested.rule and suggested != tried:
        say(f"\nSuggested: {paint(clipped(suggested.text), bold=True)}")
        say(readiness(replace(replay, rule=suggested.rule)))


def print_proposals(proposals: Sequence[Proposal]) -> None:
    for text, catches, replay in proposals:
        past = f"{spark(replay, 20)} fired on {len(replay.fired):,} of {len(replay.observations):,}"
        say(paint(clipped(text), bold=True))
        say(paint(f"    catches {catches}", dim=True))
        say(f"    {past if replay.points else 'passes today'}")


def print_promotion(plan: Promotion) -> None:
    print_diff(plan.edit)
    say(f"\n{readiness(plan.replay)}")
    if plan.replay.fired:
        say(f"{counted(len(plan.replay.fired), 'past run')} would have rolled back:")
        print_points(plan.replay, plan.replay.fired)
    say(f"A rollback blocks {paint(clipped(', '.join(plan.blocked), 400)) or 'no other model'}.")
