"""Turns candidates and their backtests into a short list of suggested warnings."""

import statistics
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal
from typing import NamedTuple

from ondatra_tui.advice.candidates import Candidate
from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.thresholds import suggest_limits, value_range
from ondatra_tui.checks.syntax.grammar import parse_rule, with_limits
from ondatra_tui.results import HistoryPoint

_MOST = 8
_ONE_IS_ENOUGH = {"sign", "filled", "gaps"}
_WIDENINGS = ("1.5", "2", "3", "4", "6")
_TWO_DIGITS = Context(prec=2)


class Proposal(NamedTuple):
    """A suggested warning that passes today. `replay` has no points if it could not be backtested."""

    text: str
    catches: str
    replay: Replay


def proposal(candidate: Candidate, past: Sequence[HistoryPoint]) -> Proposal | None:
    """Fit the candidate's thresholds. Return None if it would be noisy or has too little history."""

    def with_text(text: str) -> Proposal:
        return Proposal(text, candidate.why, Replay(parse_rule(text), past))

    proposed = with_text(candidate.text)
    if not candidate.learned:
        return None if proposed.replay.noisy else proposed
    if (limits := suggest_limits(proposed.replay).limits) is None:
        return None
    proposed = with_text(with_limits(candidate.text, limits))
    if not proposed.replay.noisy:
        return proposed
    # A long tail needs wider limits. They are useful only if they still catch the worst days.
    wider = (with_text(with_limits(candidate.text, limit)) for limit in _widened(proposed.replay, limits))
    return next((option for option in wider if option.replay.fired and not option.replay.noisy), None)


def _widened(replay: Replay, limits: Sequence[Decimal]) -> Iterator[list[Decimal]]:
    """Widen the limits step by step away from the median, within the metric's range."""
    middle = Decimal(statistics.median(float(value) for value in replay.values if value is not None))
    floor, ceiling = value_range(replay.rule)
    for factor in _WIDENINGS:
        moved = [middle + _TWO_DIGITS.multiply(limit - middle, Decimal(factor)) for limit in limits]
        moved = [_TWO_DIGITS.plus(limit if floor is None else max(limit, Decimal(floor))) for limit in moved]
        if ceiling is None or moved[-1] < ceiling:
            yield moved


def diversify(proposals: Sequence[tuple[Candidate, Proposal]]) -> list[Proposal]:
    """Order proposals as the best of each category, then the second best, dropping those that another covers."""
    keyed = {idea.replay.rule.metric.columns for candidate, idea in proposals if candidate.category == "key"}
    sorts: dict[str, list[Proposal]] = {}
    for candidate, offer in proposals:
        if candidate.category != "filled" or offer.replay.rule.metric.columns not in keyed:
            sorts.setdefault(candidate.category, []).append(offer)
    if "volume" in sorts:
        sorts.pop("empty", None)
    seconds = [group[1] for sort, group in sorts.items() if len(group) > 1 and sort not in _ONE_IS_ENOUGH]
    return [*(group[0] for group in sorts.values()), *seconds][:_MOST]
