"""Measures row patterns on strays: the rows that lie in no window, having a NULL or future time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.values import MetricRequest

_SAMPLED = 20


def strays_key(metric: Metric) -> str:
    """The key of a metric's committed strays, among the committed values of its windows."""
    return f"strays of {metric.key}"


def measure_strays(runner: MetricRunner, metric: Metric) -> list[Measurement]:
    """A windowed row pattern's measurements on the strays, for each group and column that has any."""
    request = MetricRequest(_on_strays(runner, metric))
    return [strays for strays in runner.run([request])[request] if strays.denominator]


def with_new_strays(
    runner: MetricRunner, metric: Metric, windows: Sequence[Measurement], committed: Iterable[Measurement]
) -> list[Measurement]:
    """The windows' measurements, with the strays beyond the `committed` ones counted in the newest."""
    newest, merged = windows[-1], {one.slice: one for one in windows}
    before = {strays.slice: strays for strays in committed}
    for number, strays in enumerate(measure_strays(runner, metric)):
        if old := before.get(strays.slice):
            offenders, rows = (max(0, count) for count in _combined(strays, old, -1))
            strays = strays._replace(value=offenders, denominator=max(rows, offenders))
        if not strays.denominator:
            continue
        sample = runner.failing_rows(_on_strays(runner, metric), strays) if strays.value and number < _SAMPLED else ()
        strays = strays._replace(window=newest.window, open_until=newest.open_until, sample=sample)
        merged[strays.slice] = _joined(merged[strays.slice], strays) if strays.slice in merged else strays
    return list(merged.values())


def _on_strays(runner: MetricRunner, metric: Metric) -> Metric:
    assert metric.window
    in_no_window = runner.table.window_column(metric.window).in_no_window
    return replace(metric, window=None, where=f"{in_no_window} AND ({metric.where or 'true'})")


def _combined(ours: Measurement, theirs: Measurement, sign: int = 1) -> list[int]:
    """The offending rows and the judged rows of one measurement, plus or minus those of another."""
    return [int(left or 0) + sign * int(right or 0) for left, right in zip(ours[:2], theirs[:2], strict=True)]


def _joined(measurement: Measurement, strays: Measurement) -> Measurement:
    if measurement.fixed_verdict:
        return strays
    offenders, rows = _combined(measurement, strays)
    pooled = measurement.pooled and _joined(measurement.pooled, strays)
    return measurement._replace(value=offenders, denominator=rows, pooled=pooled, sample=strays.sample)
