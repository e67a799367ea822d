"""Sliding windows over many series at once. An array has a row for each series and a column for each window."""

from collections.abc import Sequence
from itertools import count
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]

LARGEST_SAMPLE = 200  # short windows look back on thousands of values, and an even sample of them is enough
_MAX_SHIFT = 0.1  # a mean further than this share from the median is taken to hold an outlier


class Sample(NamedTuple):
    """For each series and position, some earlier values in ascending order, filled up with NaN."""

    values: Array
    size: Positions

    def at(self, rank: Positions) -> Array:
        width = self.values.shape[-1]
        starts = np.arange(0, self.values.size, width).reshape(rank.shape)
        return np.asarray(self.values.take(starts + np.minimum(np.maximum(rank, 0), width - 1)))

    def quantile(self, share: float) -> Array:
        return self.at((share * self.size).astype(np.intp))

    def middle(self) -> Array:
        """Return the mean of the middle three or four values, or the median if an outlier is among them."""
        lower, upper = (self.size - 1) // 2, self.size // 2
        median = self.at(upper)
        shift = self.at(lower - 1) - median + (self.at(lower) - median) + (self.at(upper + 1) - median)
        shift /= 3 + upper - lower
        return np.where((self.size > 4) & (abs(shift) < _MAX_SHIFT * abs(median)), median + shift, median)


class Past:
    """Looks back over one timeline and season. Only windows that teach count towards the length of a period."""

    def __init__(self, teaches: Sequence[bool], period: int, slots: Sequence[int]) -> None:
        self.period, self.slots = period, np.asarray(slots)
        self.positions = np.arange(len(teaches))
        self.age = np.cumsum([0, *teaches])
        """For each position, and one past the last, the number of earlier windows that teach."""

    def start(self, at: Positions, periods: int) -> Positions:
        """Return the positions that lie this many periods before `at`."""
        return np.asarray(np.searchsorted(self.age, self.age[at] - periods * self.period))

    def count(self, holds: Mask, at: Positions, periods: int) -> Positions:
        """Return in how many windows of the last periods something holds."""
        totals = _running_count(holds)
        return totals[:, at] - totals[:, self.start(at, periods)]

    def recent(self, values: Array, at: Positions, periods: int, keep: int = 0, reach: int = 0) -> Sample:
        """Return the values of the last periods. Where those are under `keep`, it goes back up to `reach` periods."""
        totals = _running_count(~np.isnan(values))
        size = totals[:, at] - totals[:, self.start(at, periods)]
        if keep:
            size = np.maximum(size, np.minimum(totals[:, at] - totals[:, self.start(at, reach)], keep))
        most = max(periods * self.period, keep)
        # A stride that shares a factor with the period would see only some times of the day.
        stride = next(n for n in count(-(-most // LARGEST_SAMPLE)) if gcd(n, self.period) == 1)
        return _last_values(values, totals, at, size, most, stride)

    def in_slot(self, values: Array, periods: int) -> Sample:
        """Return for every position the values that its own slot, such as Mondays, had in the last periods."""
        keys = self.slots * len(self.slots) + self.positions
        order = np.argsort(keys)
        at = np.argsort(order)
        start = np.searchsorted(keys[order], keys - self.positions + self.start(self.positions, periods))
        by_slot = values[:, order]
        totals = _running_count(~np.isnan(by_slot))
        return _last_values(by_slot, totals, at, np.minimum(totals[:, at] - totals[:, start], periods), periods)


def shifted(values: Array, by: int = 1) -> Array:
    """Return for each window the value of the one that lies `by` before it."""
    return np.hstack([np.full((len(values), by), np.nan), values])[:, :-by]


def _running_count(holds: Mask) -> Positions:
    totals = np.zeros((len(holds), holds.shape[1] + 1), np.intp)
    holds.cumsum(axis=1, out=totals[:, 1:])
    return totals


def _last_values(
    values: Array, totals: Positions, at: Positions, size: Positions, most: int, stride: int = 1
) -> Sample:
    """Take the last `size` values before each position, passing over NaN. `totals` is their running count."""
    packed = np.full((len(values), most + values.shape[1]), np.nan, values.dtype)
    packed[:, most:][np.arange(values.shape[1]) < totals[:, -1:]] = values[~np.isnan(values)]
    windows = sliding_window_view(packed, most, axis=1)[..., (most - 1) % stride :: stride]
    sample = windows[np.arange(len(values))[:, None], totals[:, at]]
    size, width = -(-size // stride), sample.shape[-1]
    short = (size < width) & (size * stride < totals[:, at])  # the others reach back to the filling, or are full
    sample[short] = np.where(np.arange(width) < width - size[short, None], np.nan, sample[short])
    sample.sort()
    return Sample(sample, size)
