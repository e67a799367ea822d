"""Draws a history as a sparkline for a table row."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import median_low

from rich.text import Text

from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.scale import drawable

_BARS = "▁▂▃▄▅▆▇█"
# The full height stands for at least this many usual steps between neighbours, and this part of the usual value.
_NOISE_STEPS, _LEAST_CHANGE = 24, 0.1
_THRESHOLD_REACH = 5


def sparkline(
    values: Sequence[float | None],
    width: int,
    palette: Palette,
    breaches: Sequence[bool] = (),
    thresholds: Sequence[float] = (),
) -> Text:
    """Draw the last `width` values, newest on the right. Noise stays nearly flat; without colour a breach is `!`."""
    recent = [drawable(value) for value in values[max(len(values) - width, 0) :]]
    flags = breaches[len(values) - len(recent) :] or [False] * len(recent)
    low, span = _extent([value for value in recent if value is not None], thresholds)
    line = Text(" " * (width - len(recent)), no_wrap=True)
    # A run of like bars is appended at once, since `status` draws thousands of sparklines.
    for (breach, missing), run in groupby(zip(flags, recent, strict=True), lambda pair: (pair[0], pair[1] is None)):
        bars = "".join("·" if value is None else _bar((value - low) / span) for _, value in run)
        if breach:
            line.append(bars if palette.coloured else "!" * len(bars), palette.breach)
        else:
            line.append(bars, palette.muted if missing else palette.line)
    return line


def _bar(height: float) -> str:
    return _BARS[0 if height <= 0 else -1 if height >= 1 else int(height * len(_BARS))]


def _extent(values: Sequence[float], thresholds: Sequence[float]) -> tuple[float, float]:
    """The value at the foot of a bar, and the range that a full bar stands for."""
    if not values:
        return 0, 1
    low, high = min(values), max(values)
    # Differences of differences: a steady climb has none, so it is not mistaken for noise.
    steps = [after - before for before, after in pairwise(values)]
    noise = median_low([abs(after - before) for before, after in pairwise(steps)] or [0]) / 2
    span = max(high - low, noise * _NOISE_STEPS, abs(median_low(values)) * _LEAST_CHANGE) or 1
    near = [limit for limit in thresholds if low - span * _THRESHOLD_REACH <= limit <= high + span * _THRESHOLD_REACH]
    bottom, top = min([low, *near]), max([high, *near])
    span = max(span, top - bottom)
    # Spare room goes mostly above, and a steady value lands inside a bar's range rather than on the edge of two.
    foot = bottom - (span - (top - bottom)) * 0.3125
    return max(foot, 0) if bottom >= 0 else foot, span
