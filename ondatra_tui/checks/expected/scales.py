"""An expected range, its limits and scores, and the scales on which it measures. None of it needs numpy."""

import math
from collections.abc import Callable
from enum import StrEnum
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

DEFAULT_WIDTH, WIDTH_STEP = 3.5, 0.5  # in usual deviations
COUNT_KNEE = 25  # counts vary like their square root below about this many, and like their logarithm above
_COUNT_OFFSET = 3 / 8  # Anscombe's, which evens out the variance of very small counts
_RATIO_KNEE = 0.1  # ratios turn into differences below this share of the expected value, so 0 is a finite way off
_FAR = 100.0  # keeps sinh and exp finite at any width
_MATH = SimpleNamespace(
    **vars(math), maximum=max, clip=lambda x, low, high: low if x < low else high if x > high else x
)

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
        point = _POINTS[self]
        distance: Numbers = point(lib, value, expected) - point(lib, expected, expected)
        return distance

    def move(self, expected: Numbers, distance: Numbers, lib: Any = _MATH) -> Numbers:
        """Return the value at that distance from `expected`, or the last possible one on the way there."""
        value: Numbers = _VALUES[self](lib, _POINTS[self](lib, expected, expected) + distance, expected)
        return value


# For each scale, the point on it of a value `x`, and the value at a point `p`, where `e` is expected.
_POINTS: dict[Scale, Callable[[Any, Any, Any], Any]] = {
    Scale.LINEAR: lambda lib, x, e: x,
    Scale.RATIO: lambda lib, x, e: lib.asinh(x / abs(e) / _RATIO_KNEE),
    Scale.COUNT: lambda lib, x, e: lib.copysign(lib.asinh(lib.sqrt(abs(x + _COUNT_OFFSET) / COUNT_KNEE)), x),
    Scale.PERCENT: lambda lib, x, e: lib.asin(lib.sqrt(lib.clip(x / 100, 0.0, 1.0))),
    Scale.CHANGE: lambda lib, x, e: lib.log(100 + lib.maximum(x, 0.0)),
}
_VALUES: dict[Scale, Callable[[Any, Any, Any], Any]] = {
    Scale.LINEAR: lambda lib, p, e: p,
    Scale.RATIO: lambda lib, p, e: abs(e) * _RATIO_KNEE * lib.sinh(lib.clip(p, -_FAR, _FAR)),
    Scale.COUNT: lambda lib, p, e: lib.maximum(COUNT_KNEE * lib.sinh(lib.clip(p, 0.0, _FAR)) ** 2 - _COUNT_OFFSET, 0.0),
    Scale.PERCENT: lambda lib, p, e: 100 * lib.sin(lib.clip(p, 0.0, math.pi / 2)) ** 2,
    Scale.CHANGE: lambda lib, p, e: lib.maximum(lib.exp(lib.clip(p, 0.0, _FAR)) - 100, 0.0),
}


class ExpectedRange(NamedTuple):
    """A window's expected value, and its usual deviation as a distance on `scale`."""

    expected: float
    deviation: float
    scale: Scale
    rise: float | None = None
    """The usual deviation upward, where that is another."""
    width_below: float = DEFAULT_WIDTH
    width_above: float = DEFAULT_WIDTH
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
        return score * DEFAULT_WIDTH / (self.width_above if score > 0 else self.width_below)
