"""Turns a candidate and its backtest into a suggested warning, with thresholds that the backtest supports."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.advice.tuning import learn_limits
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS
from ondatra_tui.checks.limits import deviations, with_named_width
from ondatra_tui.checks.syntax.grammar import parse_rule, with_limits
from ondatra_tui.results import HistoryPoint

_FEWEST_SCORES, _ENOUGH_SCORES = 5, 30
_LEAST_MEDIAN, _TAIL_POWER = 1.5, 1.5
_MOST_REPEATS, _REPEATS_ROOM = 20, 10  # in percent of a window's rows


class Width(NamedTuple):
    """How an EXPECTED check's width is chosen: `factor` times the usual worst deviation, within these bounds."""

    factor: float
    least: float
    most: float
    essential: bool = False  # whether the check is worth having without a past, or with outliers beyond `most`
    follows_tail: bool = False  # whether `factor` grows where the worst deviations lie far above the median one


class Proposal(NamedTuple):
    """A suggested warning. `replay` has no points if it could not be backtested."""

    text: str
    catches: str
    replay: Replay


def proposal(text: str, catches: str, past: Sequence[HistoryPoint], width: Width | None = None) -> Proposal | None:
    """Fit a candidate to its past. Return None if it would be noisy, or would catch nothing.

    Where a threshold is learned, `catches` is the thing that it watches, such as "a day's rows".
    """
    replay = Replay(with_named_width(parse_rule(text)), past)
    candidate = Proposal(text, catches, replay)
    if width:
        return _with_width(candidate, width)
    if replay.rule.percent:
        return _with_allowance(candidate)
    if len(replay.rule.thresholds) == 2:
        limits = learn_limits(replay).limits
        fitted = _with_limits(candidate, limits) if limits else None
        return fitted if fitted and _is_quiet(fitted.replay) else None
    return candidate if _is_quiet(replay) else None


def _is_quiet(replay: Replay) -> bool:
    """Whether the rule passes on the newest point, and fired on no other outside incidents."""
    return not any(replay.breaches[-1:]) and all(point.incident for point in replay.fired)


def _with_limits(candidate: Proposal, limits: Sequence[Decimal]) -> Proposal | None:
    text = with_limits(candidate.text, limits)
    replay = Replay(parse_rule(text), candidate.replay.points)
    drop, rise, catches = sensitivity(replay, candidate.catches)
    return Proposal(text, catches.removeprefix("catches "), replay) if drop or rise else None


def _with_allowance(candidate: Proposal) -> Proposal | None:
    """Allow twice the worst share of offending rows so far, if that share is small."""
    replay = candidate.replay
    shares = zip(replay.points, replay.values, strict=True)
    worst = max((float(share or 0) for point, share in shares if not point.incident), default=math.inf)
    if worst > _MOST_REPEATS:
        return None
    limit = math.ceil(max(2 * worst, worst + _REPEATS_ROOM))
    text = with_limits(candidate.text, [Decimal(limit)])
    return Proposal(text, f"{candidate.catches} over {limit}% of its rows", Replay(parse_rule(text), replay.points))


def _with_width(candidate: Proposal, width: Width) -> Proposal | None:
    text, subject, replay = candidate
    ordinary = (point.measurement for point in replay.ordinary if not point.measurement.holiday)
    scores = [score for one in ordinary if (score := deviations(replay.rule, one)) is not None]
    if len(scores) < _FEWEST_SCORES:
        catches = f"an unusual change in {subject}, once there are {MIN_WINDOWS} windows to learn from"
        return Proposal(text, catches, replay) if width.essential else None
    chosen = choose_width(scores, width)
    return _with_limits(candidate, [chosen]) if chosen else None


def choose_width(scores: Sequence[float], width: Width) -> Decimal | None:
    """The width for a check whose windows lay this many deviations out, oldest first. None if it is too wide to help.

    It passes the newest window and all but 1% of the others, so that the check is ready.
    """
    ranked = sorted(scores)
    least = width.least if len(scores) >= _ENOUGH_SCORES else width.least + 1
    high = ranked[int(0.95 * (len(ranked) - 1))]
    tail = max(high / max(ranked[len(ranked) // 2], _LEAST_MEDIAN), 1) ** _TAIL_POWER if width.follows_tail else 1
    usual = max(least, max(width.factor, tail) * high)
    quiet = max(usual, 1.01 * ranked[-1 - len(ranked) // 100], 1.01 * scores[-1])
    if quiet > width.most and not width.essential:
        return None
    # Outliers that far off are incidents that nobody marked. A range that allowed them would miss the next one.
    return Decimal(math.ceil(2 * (quiet if quiet <= width.most else usual))) / 2
