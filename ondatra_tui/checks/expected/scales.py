"""An expected range, its limits and scores, and the scales on which it measures. None of it needs numpy."""

import math
from enum import StrEnum
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

DEFAULT_WIDTH = "3.5"  # in usual deviations
COUNT_KNEE = 25  # counts vary like their square root below about this many, and like their logarithm above
_COUNT_OFFSET = 3 / 8  # Anscombe's, which evens out the variance of very small counts
_RATIO_KNEE = 0.1  # ratios turn into differences below this share of the expected value, so 0 is a finite way off
_FARTHEST = 100.0  # keeps sinh and exp finite at any width
_MATH = SimpleNamespace(**vars(math), maximum=max, clip=lambda value, low, high: min(max(value, low), high))

Numbers = TypeVar("Numbers", bound=Any)
"""A float, or an array of them if `lib` is numpy."""


class Scale(StrEnum):
    """A way to measure from an expected value, such that chance is about the same size everywhere."""

    LINEAR = "linear"  # plain differences, for numbers around zero
    RATIO = "ratio"  # close to the logarithm of the ratio, so half is as far as double; 0 is never expected
    COUNT = "count"  # the square root of small counts, and half the logarithm of large ones
    PERCENT = "percent"  # the arcsine of a share's square root
    CHANGE = "change"  # the logarithm of an unsigned percent change's factor

    def distance(self, expected: Numbers, value: Numbers, lib: Any = _MATH) -> Numbers:
        """Return how far `value` is above `expected`, negative if it is below."""
        distance: Numbers = self._point(expected, value, lib) - self._point(expected, expected, lib)
        return distance

    def move(self, expected: Numbers, distance: Numbers, lib: Any = _MATH) -> Numbers:
        """Return the value at that distance from `expected`, or the last possible one on the way there."""
        value: Numbers = self._value(expected, self._point(expected, expected, lib) + distance, lib)
        return value

    def _point(self, expected: Any, value: Any, lib: Any) -> Any:
        match self:
            case Scale.RATIO:
                return lib.asinh(value / abs(expected) / _RATIO_KNEE)
            case Scale.COUNT:
                return lib.copysign(lib.asinh(lib.sqrt(abs(value + _COUNT_OFFSET) / COUNT_KNEE)), value)
            case Scale.PERCENT:
                return lib.asin(lib.sqrt(lib.clip(value / 100, 0.0, 1.0)))
            case Scale.CHANGE:
                return lib.log(100 + lib.maximum(value, 0.0))
        return value

    def _value(self, expected: Any, point: Any, lib: Any) -> Any:
        match self:
            case Scale.RATIO:
                return abs(expected) * _RATIO_KNEE * lib.sinh(lib.clip(point, -_FARTHEST, _FARTHEST))
            case Scale.COUNT:
                return lib.maximum(COUNT_KNEE * lib.sinh(lib.clip(point, 0.0, _FARTHEST)) ** 2 - _COUNT_OFFSET, 0.0)
            case Scale.PERCENT:
                return 100 * lib.sin(lib.clip(point, 0.0, math.pi / 2)) ** 2
            case Scale.CHANGE:
                return lib.maximum(lib.exp(lib.clip(point, 0.0, _FARTHEST)) - 100, 0.0)
        return point


class ExpectedRange(NamedTuple):
    """A window's expected value, and its usual deviation as a distance on `scale`."""

    expected: float
    deviation: float
    scale: Scale
    rise: float | None = None
    """The usual deviation upward, where that is another."""
    width_below: float = float(DEFAULT_WIDTH)
    width_above: float = float(DEFAULT_WIDTH)
    """The widths for a check that names none, which are greater where it has many groups."""

    def limits(self, width: float | None = None) -> tuple[float, float]:
        """Return the lowest and the highest value that lie within `width` usual deviations."""
        below, above = (self.width_below, self.width_above) if width is None else (width, width)
        down, up = -below * self.deviation, above * (self.rise or self.deviation)
        return self.scale.move(self.expected, down), self.scale.move(self.expected, up)

    def score(self, value: float) -> float:
        """Return how many usual deviations `value` is above the expected one, negative if it is below."""
        distance = self.scale.distance(self.expected, value)
        return distance / (self.rise if self.rise and distance > 0 else self.deviation)

    def default_score(self, value: float) -> float:
        """Return the score, scaled so that the default limits of every group lie at `DEFAULT_WIDTH`."""
        score = self.score(value)
        return score * float(DEFAULT_WIDTH) / (self.width_above if score > 0 else self.width_below)
