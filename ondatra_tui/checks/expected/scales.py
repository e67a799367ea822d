"""The scales on which a deviation is measured, and the limits and scores of an expected range."""

from abc import ABC, abstractmethod
from enum import StrEnum
from math import asin, asinh, copysign, exp, log, pi, sin, sinh, sqrt
from typing import NamedTuple

DEFAULT_WIDTH = "3.5"  # in usual deviations
COUNT_KNEE = 25  # counts vary like their square root below about this many, and like their logarithm above
_COUNT_OFFSET = 3 / 8  # Anscombe's, which evens out the variance of very small counts
_RATIO_KNEE = 0.1  # ratios turn into differences below this share of the expected value, so 0 is a finite way off
_RATIO_ORIGIN = asinh(1 / _RATIO_KNEE)
_FARTHEST = 100.0  # keeps sinh finite at any width


class _Scale(ABC):
    """A way to measure from an expected value, such that a step up is as likely as the same step down."""

    @abstractmethod
    def distance(self, expected: float, value: float) -> float:
        """Return how far `value` is above `expected`, negative if it is below."""

    @abstractmethod
    def move(self, expected: float, distance: float) -> float:
        """Return the value at that distance from `expected`, or the last possible one on the way there."""


class LinearScale(_Scale):
    """Plain differences, for numbers around zero."""

    def distance(self, expected: float, value: float) -> float:
        return value - expected

    def move(self, expected: float, distance: float) -> float:
        return expected + distance


class RatioScale(_Scale):
    """Close to the logarithm of the ratio, so that half is as far as double. The expected value is never 0."""

    def distance(self, expected: float, value: float) -> float:
        away_from_zero = asinh(value / expected / _RATIO_KNEE) - _RATIO_ORIGIN
        return away_from_zero if expected > 0 else -away_from_zero

    def move(self, expected: float, distance: float) -> float:
        if abs(distance) > _FARTHEST:
            distance = copysign(_FARTHEST, distance)
        return expected * _RATIO_KNEE * sinh(_RATIO_ORIGIN + (distance if expected > 0 else -distance))


class CountScale(_Scale):
    """The square root of small counts, and half the logarithm of large ones."""

    def distance(self, expected: float, value: float) -> float:
        start = asinh(sqrt((expected + _COUNT_OFFSET) / COUNT_KNEE))
        return asinh(sqrt((value + _COUNT_OFFSET) / COUNT_KNEE)) - start

    def move(self, expected: float, distance: float) -> float:
        point = asinh(sqrt((expected + _COUNT_OFFSET) / COUNT_KNEE)) + distance
        count = COUNT_KNEE * sinh(point if point < _FARTHEST else _FARTHEST) ** 2 - _COUNT_OFFSET if point > 0 else 0.0
        return count if count > 0 else 0.0


class PercentScale(_Scale):
    """The arcsine of a share's square root, on which chance is the same size at 1% as at 50%."""

    def distance(self, expected: float, value: float) -> float:
        return _angle(value) - _angle(expected)

    def move(self, expected: float, distance: float) -> float:
        angle = _angle(expected) + distance
        return 0.0 if angle <= 0 else 100.0 if angle >= pi / 2 else 100 * sin(angle) ** 2


class ChangeScale(_Scale):
    """The logarithm of an unsigned percent change's factor, so that 0% is as far from 10% as 100% is from 120%."""

    def distance(self, expected: float, value: float) -> float:
        return log((100 + max(value, 0.0)) / (100 + expected))

    def move(self, expected: float, distance: float) -> float:
        return max((100 + expected) * exp(min(distance, _FARTHEST)) - 100, 0.0)


def _angle(percent: float) -> float:
    return 0.0 if percent <= 0 else pi / 2 if percent >= 100 else asin(sqrt(percent / 100))


class Scale(StrEnum):
    """The way in which a range measures from its expected value."""

    LINEAR = "linear"
    RATIO = "ratio"
    COUNT = "count"
    PERCENT = "percent"
    CHANGE = "change"

    def distance(self, expected: float, value: float) -> float:
        return _SCALES[self].distance(expected, value)

    def move(self, expected: float, distance: float) -> float:
        return _SCALES[self].move(expected, distance)


LINEAR, RATIO, COUNT, PERCENT, CHANGE = Scale
_SCALES = dict(zip(Scale, (LinearScale(), RatioScale(), CountScale(), PercentScale(), ChangeScale()), strict=True))
SCALES = {scale.value: scale for scale in Scale}


class ExpectedRange(NamedTuple):
    """A window's expected value, and its usual deviation as a distance on `scale`."""

    expected: float
    deviation: float
    scale: Scale


def limits(record: ExpectedRange, width: float) -> tuple[float, float]:
    """Return the lowest and the highest value that lie within `width` usual deviations."""
    expected, deviation, scale = record
    return scale.move(expected, -width * deviation), scale.move(expected, width * deviation)


def score(record: ExpectedRange, value: float) -> float:
    """Return how many usual deviations `value` is above the expected one, negative if it is below."""
    expected, deviation, scale = record
    return scale.distance(expected, float(value)) / deviation
