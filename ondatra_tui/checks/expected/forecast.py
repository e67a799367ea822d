"""Forecasts each window of some series from the windows before it, and learns how far off that usually is.

Every estimate is a median, or leaves outliers out, and looks back on a bounded stretch. So an outlier moves nothing,
and the last 20 periods of a series give the same result as the whole of it.
"""

from typing import NamedTuple

import numpy as np

from ondatra_tui.checks.expected.samples import Array, Mask, Past, Positions, Sample, shifted
from ondatra_tui.checks.expected.scales import COUNT_KNEE, DEFAULT_WIDTH, Scale
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS

_LEEWAY = 0.04  # added to every deviation, as a share of the value, so that a steady series may still move a little
_STEP_LEEWAY = 0.15
_SLOT_PERIODS = 8
_LEVEL_VALUES, _MAX_LEVEL_PERIODS = 7, 3
_ERROR_PERIODS, _MAX_ERROR_PERIODS = 4, 8
_MIN_ERRORS = 5
_LARGEST_ERROR = 1e18  # its square fits in single precision
_UNKNOWN = 0.25  # the deviation, as a share of the value, until there are enough errors to learn it from
_OUTLIER = 3.0  # an error of over this many times the errors' upper quartile is left out
_DIP = 1.25  # towards the upper limit, a dip counts as at most this many times a large rise
_SLOT_WEIGHT = 0.2  # the share of the variance that comes from the window's own slot
_CARRY_OVER, _CARRY_LIMIT = 0.3, 4.0  # this share of the last error recurs, if it was within this many deviations
_FEW_ROWS = 6  # counts below this are too small to show a season
_BURST = 2.5  # the deviations that the largest recent burst makes
_MOSTLY_ZERO = 0.3  # with this share of zeros, the other values are no outliers


class Method(NamedTuple):
    """A way to forecast: the value or its step from the last one, with errors on some scale."""

    scale: Scale
    by_step: bool = False

    @property
    def relative(self) -> bool:
        """Whether a slot's effect is a factor, and not a difference."""
        return self.by_step or self.scale in {Scale.COUNT, Scale.RATIO}


class Series(NamedTuple):
    """Some series, and what is known of the windows whose ranges are wanted."""

    values: Array
    counts: Mask
    """For each wanted window, whether the values vary like counts."""
    chance: Array
    """For each wanted window, the most that chance moves a whole number by, as one deviation. 0 for other numbers."""
    rows: Array | None = None
    """For a mean or a share, the rows that each value is taken over."""
    wanted_rows: Array | None = None

    def select(self, which: Positions | slice) -> "Series":
        return Series._make(None if part is None else part[which] for part in self)


def estimate(series: Series, method: Method, past: Past, at: Positions) -> tuple[Array, Array, Array]:
    """Return the expected value of the windows `at`, or NaN, and the usual deviations below and above it.

    On the ratio scale, a window that is expected to be 0 has its deviations in plain units.
    """
    scale, previous = method.scale, shifted(series.values)
    values = series.values - previous if method.by_step else series.values
    forecasts, levels, scatters = _forecast(values, past, method)
    errors = distance(scale, forecasts, values)
    if scale is Scale.RATIO:  # as a ratio, 0 is very far from anything
        errors = np.where(values == 0, errors.clip(-1, 1), errors)
    shortfall: Array | float = 1.0
    if series.rows is not None and series.wanted_rows is not None:
        usual = past.recent(np.where(series.rows > 0, series.rows, np.nan), past.positions, 1).quantile(0.5)
        errors, shortfall = errors / _shortfall(usual, series.rows), _shortfall(usual[:, at], series.wanted_rows)

    # Windows that are expected to be empty keep their errors apart, or they would narrow the others' range.
    empty, expected = (forecasts == 0) & method.relative, forecasts[:, at]
    errors, bursts = np.where(empty, np.nan, errors), np.where(empty, errors, np.nan)
    sample = _recent_errors(errors, past, at)
    learned = _usual_errors(sample)
    if scale is Scale.LINEAR:
        zeros, known = (past.count(holds, at, _ERROR_PERIODS) for holds in (values == 0, ~np.isnan(values)))
        learned = np.where(zeros > _MOSTLY_ZERO * known, np.maximum(learned, _burst(sample)), learned)
    in_slot = np.minimum(abs(distance(scale, expected, expected + scatters[:, at])), _OUTLIER * learned)
    learned = np.where(np.isnan(in_slot), learned, np.sqrt((1 - _SLOT_WEIGHT) * learned**2 + _SLOT_WEIGHT * in_slot**2))
    learned = np.where(sample.size < _MIN_ERRORS, abs(distance(scale, expected, expected * (1 + _UNKNOWN))), learned)
    if (some := empty[:, at].any(axis=1)).any():
        burst = _burst(_recent_errors(bursts[some], past, at))
        learned[:, some] = np.where(empty[some][:, at], burst, learned[:, some])
    down, up = _with_room(learned * shortfall, method, expected, levels[:, at], series)

    last_error = np.nan_to_num(shifted(errors)[:, at])
    after_outlier = abs(last_error) > _CARRY_LIMIT * np.minimum(down, up)
    carries = ~after_outlier & (last_error != 0) & (expected != 0)
    expected = np.where(carries, scale.move(expected, _CARRY_OVER * last_error, np), expected)
    if method.by_step:  # the step from a missing or a wrong value says nothing
        expected = np.where(after_outlier, np.nan, previous[:, at] + expected)
    return expected, down, up


def distance(scale: Scale, expected: Array, values: Array) -> Array:
    """Return the distances on a scale. There is no ratio to 0, so there the distance is the value."""
    distances = scale.distance(expected, values, np)
    return np.where(expected == 0, values, distances) if scale is Scale.RATIO else distances


def _forecast(values: Array, past: Past, method: Method) -> tuple[Array, Array, Array]:
    """Return each window's forecast, its level without the effect of its slot, and the slot's own scatter.

    A factor of 0 marks a slot that is always empty, which says nothing about the level.
    """
    relative, smallest_level = method.relative, _FEW_ROWS if method.scale is Scale.COUNT else 0
    remove, apply, neutral = (np.divide, np.multiply, 1.0) if relative else (np.subtract, np.add, 0.0)
    # Each value is compared with the period that ends with it. The whole first period shares one.
    ends = np.maximum(past.positions + 1, np.searchsorted(past.age[:-1], past.period))
    typical = past.recent(np.where(relative & (values == 0), np.nan, values), ends, 1).middle()
    observed = np.where((abs(typical) < smallest_level) & ~np.isnan(values), neutral, remove(values, typical))

    own = past.in_slot(observed, _SLOT_PERIODS)
    # Half of two or four may be outliers, so of the two middle effects the milder one counts.
    milder = np.clip(neutral, own.at(own.size // 2 - 1), own.at(own.size // 2))
    effects = np.where((own.size == 2) | (own.size == 4), milder, own.middle())
    scatters = np.where(own.size > 6, own.at(own.size - 3) - own.values[..., 2], np.nan)

    adjusted = remove(values, np.where(own.size > 0, effects, np.nan_to_num(observed, nan=neutral)))
    adjusted[np.isinf(adjusted)] = np.nan
    levels = past.recent(adjusted, past.positions, 1, _LEVEL_VALUES, _MAX_LEVEL_PERIODS).middle()
    levels[:, past.age[:-1] < past.period] = np.nan
    forecasts = apply(levels, np.where(own.size > 0, effects, neutral))
    if method.scale in {Scale.PERCENT, Scale.CHANGE}:
        forecasts = forecasts.clip(0, 100 if method.scale is Scale.PERCENT else None)
    return forecasts, levels, scatters * levels if relative else scatters


def _recent_errors(errors: Array, past: Past, at: Positions) -> Sample:
    single = errors.clip(-_LARGEST_ERROR, _LARGEST_ERROR).astype(np.float32)  # which sorts four times as fast
    return past.recent(single, at, _ERROR_PERIODS, MIN_WINDOWS, _MAX_ERROR_PERIODS)


def _usual_errors(errors: Sample) -> Array:
    """Return the usual error for the lower limit and for the upper one, which past dips must not loosen."""
    sizes = abs(errors.values)
    sizes.sort()
    largest = _OUTLIER * Sample(sizes, errors.size).quantile(0.75)[..., None]
    dip = _DIP * (errors.quantile(0.9) - np.minimum(errors.quantile(0.5), 0))[..., None]
    shallow: Array = np.abs(np.maximum(errors.values, -dip))
    down = _root_mean_square(sizes, largest)
    return np.stack([down, np.fmin(down, _root_mean_square(shallow, np.minimum(largest, _OUTLIER * dip)))])


def _burst(errors: Sample) -> Array:
    """Return the deviations below and above for a value that rests at 0, by which its recent bursts would pass."""
    highest = errors.at(errors.size - 1)
    bursts: Array = np.stack([np.maximum(highest, -errors.values[..., 0]), highest.clip(0)], dtype=float)
    return np.nan_to_num(bursts / _BURST)


def _root_mean_square(errors: Array, largest: Array) -> Array:
    counted = errors <= largest
    kept = np.where(counted, errors, 0)
    mean: Array = np.einsum("...i,...i", kept, kept) / np.count_nonzero(counted, axis=-1)
    return np.sqrt(mean, dtype=float)


def _shortfall(usual_rows: Array, rows: Array) -> Array:
    """Return how many times more a window's mean varies by chance, for having fewer rows than is usual."""
    return np.where((rows > 0) & (rows < usual_rows), np.sqrt(usual_rows / rows), 1.0)


def _with_room(learned: Array, method: Method, expected: Array, level: Array, series: Series) -> Array:
    """Return the deviations to use: the learned ones, but no less than chance alone would give, and some leeway."""
    scale, rows, share = method.scale, series.wanted_rows, _STEP_LEEWAY if method.by_step else _LEEWAY
    chance: Array | float
    leeway: Array | float
    if scale is Scale.COUNT:
        # Rows that arrive at random vary by the root of their number. Those that follow a timetable have shown that
        # they vary less, and get that much less room, though at least three rows a deviation.
        randomness = np.maximum(3 * learned[0] * np.sqrt(level + COUNT_KNEE), 3 / np.sqrt(expected + 1))
        chance, leeway = 0.5 / np.sqrt(expected + COUNT_KNEE) * np.minimum(randomness, 1), share / 2
    elif scale is Scale.PERCENT:
        chance = share / 2 if rows is None else np.where(rows > 0, 0.5 / np.sqrt(rows), share / 2)
        leeway = share / 4
    else:
        reach = DEFAULT_WIDTH * np.minimum(np.sqrt(abs(expected) + 1), series.chance)
        chance = abs(distance(scale, expected, np.stack([expected - reach, expected + reach]))) / DEFAULT_WIDTH
        plain = (scale is Scale.LINEAR) | ((scale is Scale.RATIO) & (expected == 0))
        leeway = np.where(plain, np.hypot(share * np.where(expected == 0, level, expected), 1e-9), share)
    deviations: Array = np.hypot(np.maximum(learned, chance), leeway)
    return deviations
