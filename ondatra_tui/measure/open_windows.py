"""Measures an open window together with an earlier one, since a few rows say little about a mean or a share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import pools
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.values import MetricRequest
from ondatra_tui.measure.windows import recent_windows

_ANY_SERIES = None


def pool_open_windows(
    runner: MetricRunner, rules: Mapping[Metric, Sequence[Rule]], measured: dict[Metric, list[Measurement]]
) -> None:
    """Measures each open window together with the latest window that held rows and passed."""
    candidates: dict[MetricRequest, None] = {}
    for metric, measurements in measured.items():
        if metric.window and any(map(pools, rules[metric])):
            column = runner.table.window_column(metric.window)
            for number in {column.calendar.number(one.window) for one in measurements if one.window and one.open_until}:
                if earlier := [other for other in recent_windows(runner.table, column, number) if other < number]:
                    indexes = tuple((number - other) // column.calendar.units for other in earlier)
                    candidates[MetricRequest(metric, Windows(column, number, indexes))] = None
    partners = {
        request: _partners(runner, rules, request, ones) for request, ones in runner.run(list(candidates)).items()
    }
    pooling = {
        (request, at): MetricRequest(
            replace(request.metric, expected=False), request.windows._replace(indexes=(0,), pooled_with=at)
        )
        for request, by_series in partners.items()
        for at in {at for at, _ in by_series.values()}
        if request.windows
    }
    results = runner.run(list(pooling.values()))
    for (request, at), pooled_request in pooling.items():
        by_series, pooled = partners[request], {}
        for one in results[pooled_request]:
            partner = by_series.get(one.slice[1:]) or by_series.get(_ANY_SERIES)
            if partner and partner[0] == at:
                pooled[one.slice] = one._replace(open_until=None, expected=partner[1].expected)
        measured[request.metric] = [
            one._replace(pooled=pooled.get(one.slice, one.pooled)) for one in measured[request.metric]
        ]


def _partners(
    runner: MetricRunner, rules: Mapping[Metric, Sequence[Rule]], request: MetricRequest, earlier: Iterable[Measurement]
) -> dict[object, tuple[int, Measurement]]:
    """For each group and column, the index and the measurement of the latest earlier window that passed."""
    metric, windows = request
    assert windows
    calendar, now = windows.column.calendar, runner.table.clock.now
    pooling = list(filter(pools, rules[metric]))
    partners: dict[object, tuple[int, Measurement]] = {}
    most_passed = defaultdict[object, int](lambda: 1)
    for one in earlier:
        # A warning that fires every day must not leave an audit of the same metric without a partner.
        passed = sum(evaluate_one(rule, one, now) is Verdict.PASS for rule in pooling)
        if one.window and passed >= most_passed[series := one.slice[1:]]:
            most_passed[series] = passed
            partners[series] = (windows.last - calendar.number(one.window)) // calendar.units, one
            if metric.by and PATTERNS[metric.pattern].counts_rows:  # a group without offenders is not listed
                partners[_ANY_SERIES] = partners[series]
    return partners
