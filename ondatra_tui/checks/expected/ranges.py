"""The ranges that `AS EXPECTED` draws for all the groups of a check. Runs, backtests and suggestions share them."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from math import isnan

import numpy as np

from ondatra_tui.checks.expected.forecast import Method, Series, distance, estimate
from ondatra_tui.checks.expected.samples import LARGEST_SAMPLE, Array, Mask, Past, Positions, shifted
from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH, ExpectedRange, Scale
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS, PLAIN_PERIOD, Season, Timeline
from ondatra_tui.checks.patterns import Explained, Pattern
from ondatra_tui.text import Unit

_SCALES = list(Scale)
_SMALLEST, _LARGEST = 1e-60, 1e60  # ratios and products of numbers between these stay finite
_VALUES_AT_ONCE = 100_000  # series are taken in batches, whose samples then fit in a few megabytes
_PRESENT_PERIODS, _SHAPE_PERIODS, _TOTAL_PERIODS, _WIDTH_PERIODS = 20, 8, 4, 8
_RISES_PER_FALL = 7  # in a running total
_CHANCE_IN_A_SUM, _CHANCE_IN_A_NUMBER = 3.0, 0.3  # the latter lets a whole number be one off
_FENCE = 5  # the default width lies this many interquartile ranges above the worst scores' upper quartile
_SIZE_CLASS = 4  # groups are classed by the powers of this


class SeriesKind(Enum):
    """What a series measures, which decides how it may vary."""

    COUNT = auto()
    SUM = auto()
    MEAN = auto()
    NUMBER = auto()
    PERCENT = auto()
    CHANGE = auto()

    @classmethod
    def of(cls, pattern: Pattern) -> "SeriesKind":
        if pattern.unit is Unit.PERCENT:
            return cls.CHANGE if pattern.compare else cls.PERCENT
        if pattern.unit is Unit.ROWS:
            return cls.COUNT
        if pattern.explained_by is Explained.TOTAL or pattern.custom_sql:
            return cls.SUM
        return cls.MEAN if pattern.name == "mean" else cls.NUMBER

    @property
    def adds_up(self) -> bool:
        return self in {SeriesKind.COUNT, SeriesKind.SUM}


@np.errstate(all="ignore")
def expected_ranges(
    values: Array,
    kind: SeriesKind,
    timeline: Timeline,
    wanted: Sequence[int],
    rows: Array | None = None,
    judged_rows: Array | None = None,
) -> Iterator[list[ExpectedRange | None]]:
    """For each `wanted` position of the timeline, give each group's range, or None if under 14 earlier ones teach it.

    `values` has a row for each group of one check and column, and a column for each window of the timeline. They are
    the values that teach, and NaN where a window has none. A count or a sum is 0 where a window has no rows.

    `rows`, of the same shape, gives a mean or a share of few rows room for chance. A count or a sum ignores it, since
    missing rows are the fault to catch. `judged_rows` has a column for each wanted window, if its rows have changed.
    """
    usable = (abs(values) < _LARGEST) & np.asarray(timeline.teaches)
    values = np.where(usable, np.where(abs(values) < _SMALLEST, 0.0, values), np.nan)
    seasons = [*timeline.seasons, Season(PLAIN_PERIOD, [0] * len(timeline.teaches))]
    pasts = [Past(timeline.teaches, *season) for season in seasons]

    # The default width of a group depends on how all the groups scored in some earlier windows.
    judged = np.asarray(wanted, np.intp)
    earlier = np.arange(pasts[0].start(judged, _WIDTH_PERIODS).min(), judged.max()) if len(values) > 1 else judged[:0]
    at = np.concatenate([judged, earlier])
    series = _series(values, kind, pasts[0], at)
    if rows is not None and not kind.adds_up:
        wanted_rows = np.hstack([rows[:, judged] if judged_rows is None else judged_rows, rows[:, earlier]])
        series = series._replace(rows=np.where(usable, rows, np.nan), wanted_rows=wanted_rows)

    batch = 1 + _VALUES_AT_ONCE // (values.shape[1] * min(pasts[0].period, LARGEST_SAMPLE))
    parts = np.empty((4, len(values), len(at)))
    for some in (slice(first, first + batch) for first in range(0, len(values), batch)):
        parts[:, some] = _draw(series.select(some), kind, pasts, at)

    widths = np.full((2, len(values), len(judged)), DEFAULT_WIDTH)
    if len(earlier):
        sizes = abs(parts[0]) if kind.adds_up else np.ones_like(parts[0])
        sizes = sizes if series.wanted_rows is None else series.wanted_rows
        scores = _scores(parts[..., len(judged) :], values[:, earlier])
        widths = np.fmax(widths, _group_widths(scores, sizes, pasts[0], judged, earlier))
    return map(_as_ranges, np.concatenate([parts[..., : len(judged)], widths]).T)


def _as_ranges(parts: Array) -> list[ExpectedRange | None]:
    return [
        None if isnan(expected) else ExpectedRange(expected, down, _SCALES[int(scale)], up, below, above)
        for expected, down, up, scale, below, above in parts.tolist()
    ]


def _series(values: Array, kind: SeriesKind, past: Past, at: Positions) -> Series:
    whole = (past.count(values > np.floor(values), at, _SHAPE_PERIODS) == 0) & (kind is not SeriesKind.MEAN)
    # A sum of whole numbers varies like a count, unless negative ones show that the measure has a sign.
    negatives = past.count(values < 0, at, _SHAPE_PERIODS)
    counts = (kind is SeriesKind.COUNT) | (kind.adds_up & whole & (negatives == 0) & (negatives.sum(axis=0) <= 1))
    return Series(values, counts, whole * (_CHANCE_IN_A_SUM if kind.adds_up else _CHANCE_IN_A_NUMBER))


def _draw(series: Series, kind: SeriesKind, pasts: Sequence[Past], at: Positions) -> Array:
    """Return the expected value, the deviations below and above, and the scale of each of the windows `at`."""
    parts = np.full((4, len(series.values), len(at)), np.nan)
    undrawn = pasts[0].count(~np.isnan(series.values), at, _PRESENT_PERIODS) >= MIN_WINDOWS
    for method, suits in _methods(series, kind, pasts[0], at):
        for past in pasts:
            # A window follows the longest season that has come round twice.
            chosen = undrawn & suits & ((past.age[at] >= 2 * past.period) | (past is pasts[-1]))
            if not (some := np.flatnonzero(chosen.any(axis=1))).size:
                continue
            expected, down, up = estimate(series.select(some), method, past, at)
            plain = (method.scale is Scale.RATIO) & (expected == 0)
            scales = np.where(plain, _SCALES.index(Scale.LINEAR), _SCALES.index(method.scale))
            suits = suits & ~chosen
            chosen[some] &= ~np.isnan(expected)
            parts[:, chosen] = np.stack([expected, down, up, scales])[:, chosen[some]]
            undrawn &= ~chosen
        if not undrawn.any():
            break
    return parts


def _methods(series: Series, kind: SeriesKind, past: Past, at: Positions) -> Iterator[tuple[Method, Mask | np.bool_]]:
    """Yield the ways to forecast, each with the windows that it suits. The first that gives a range counts."""
    if kind in {SeriesKind.PERCENT, SeriesKind.CHANGE}:
        yield Method(Scale[kind.name]), np.True_
        return
    values, previous = series.values, shifted(series.values)
    growth = (values - previous) * np.sign(previous)
    rises, falls = (past.count(holds, at, _TOTAL_PERIODS) for holds in (growth > 0, growth < 0))
    yield Method(Scale.LINEAR, by_step=True), rises > _RISES_PER_FALL * np.maximum(falls, 1)

    yield Method(Scale.COUNT), series.counts

    # Ratios mean nothing for values on both sides of zero, or for ones that are often 0 in no regular rhythm.
    below, above = (past.count(holds, at, _SHAPE_PERIODS) for holds in (values < 0, values > 0))
    filled = np.sign(np.abs(values))
    irregular = past.count(abs(filled - shifted(filled, past.period)) == 1, at, _SHAPE_PERIODS) > past.period
    yield Method(Scale.LINEAR), irregular | ((below > 1) & (above > 1))
    yield Method(Scale.RATIO), np.True_


def _scores(parts: Array, values: Array) -> Array:
    """Return how many usual deviations each value lies above the expected one, negative if it is below."""
    expected, down, up, scales = parts
    distances = np.full(values.shape, np.nan)
    for index, scale in enumerate(Scale):
        own = scales == index
        distances[own] = distance(scale, expected[own], values[own])
    distances /= np.where(distances > 0, up, down)
    return distances


def _group_widths(scores: Array, sizes: Array, past: Past, judged: Positions, earlier: Positions) -> Array:
    """Return widths below and above that lie well beyond the score which the worst group usually has.

    Groups that are much smaller than a group do not count for it, since they come and go by nature.
    """
    classes = np.floor(np.log(np.fmax(sizes, _SMALLEST)) / np.log(_SIZE_CLASS))
    own_classes, earlier_classes = classes[:, : len(judged)], classes[:, len(judged) :]
    widths, worst = np.empty((2, *own_classes.shape)), np.full((2, len(past.positions)), np.nan)
    for size_class in np.unique(own_classes):
        peers = np.where(earlier_classes >= size_class - 1, scores, np.nan)
        worst[:, earlier] = np.maximum([-np.fmin.reduce(peers), np.fmax.reduce(peers)], 1)
        sample = past.recent(worst, judged, _WIDTH_PERIODS)
        low, high = sample.quantile(0.25), sample.quantile(0.75)
        np.copyto(widths, (high + _FENCE * (high - low))[:, None], where=own_classes == size_class)
    return widths
