"""Measures the change patterns, which compare a window with an earlier one, or a table with its baseline."""

import json
from collections import defaultdict
from collections.abc import Mapping, Set
from itertools import pairwise
from typing import Any

from ondatra_tui.checks.analyzers.base import GROUP, SLICE, WINDOW, count
from ondatra_tui.checks.analyzers.change import STEPS, Baseline, Shift, Summary, category_change, combined
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.measure.scope import WHOLE, RowScope, Slice, Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_number

Summaries = Mapping[Slice, Summary]


def baseline_of(table: MeasuredTable, metric: Metric) -> Baseline:
    """The row count or histogram of the whole table or of each group, for a later run to compare with."""
    summaries = _summaries(table, metric, table.scope_of(metric))
    return {json.dumps(group): one for (_, group), one in summaries.items()} if metric.by else summaries[WHOLE]


def baseline_changes(metric: Metric, before: Baseline, after: Baseline) -> dict[Slice, Measurement]:
    def summaries(baseline: Any) -> Summaries:
        if not metric.by or isinstance(baseline, int):
            return {WHOLE: baseline}
        groups = ((json.loads(group), summary) for group, summary in baseline.items())
        return {(0, tuple(group) if isinstance(group, list) else group): summary for group, summary in groups}

    return _compared(metric, summaries(before), summaries(after), {0})


def window_changes(table: MeasuredTable, metric: Metric, windows: Windows) -> dict[Slice, Measurement]:
    """Compares each window with that of VERSUS. A metric without a window is compared with the period before."""
    if metric.window:
        earlier = windows._replace(shift=metric.window.versus, pooled_with=None)
    else:
        earlier = windows._replace(numbers=(windows.numbers[0] - windows.step, *windows.numbers))
    scope, earlier_scope = table.scope_of(metric, windows), table.scope_of(metric, earlier)
    if metric.columns and not is_number(table.fields[metric.columns[0]]):
        return _category_changes(table, metric, earlier_scope, scope)
    before = after = _summaries(table, metric, earlier_scope)
    if metric.window:
        after = _summaries(table, metric, scope)
    else:
        before = {(number + windows.step, group): summary for (number, group), summary in after.items()}
    return _compared(metric, before, after, set(windows.numbers))


def _compared(metric: Metric, before: Summaries, after: Summaries, numbers: Set[int]) -> dict[Slice, Measurement]:
    compare = PATTERNS[metric.pattern].compare
    assert compare
    nothing: Summary = {} if metric.columns else 0
    slices = {*after} if metric.columns else {*after, *before}  # a group that is gone has 0 rows, and no distribution
    return {at: compare(before.get(at, nothing), after.get(at, nothing)) for at in slices if at[0] in numbers}


def _summaries(table: MeasuredTable, metric: Metric, scope: RowScope) -> Summaries:
    """The row count of each window and group, or the histogram of the metric's column there."""
    if not metric.columns:
        return {at: values[count()] for at, values in table.aggregate_slices(scope, []).items()}
    table.refuse_many_groups(scope)
    histograms = defaultdict[Slice, Any](dict, {(at, 0): {} for at in scope.numbers if not scope.group})
    for at, group, number, text, rows in table.conn.rows(_histogram_query(table, metric, scope.sliced())):
        histograms[at, group][text if number is None else number] = rows
    for group in {group for _, group in histograms} if scope.cumulative else ():
        for earlier, at in pairwise(scope.numbers):
            if (earlier, group) in histograms:
                histograms[at, group] = combined(histograms[earlier, group], histograms[at, group])
    return histograms


def _histogram_query(table: MeasuredTable, metric: Metric, rows: str) -> str:
    """Each row of the query has a window, a group, a number or a text, and a row count."""
    name = table.find(metric.columns[0])
    if not is_number(table.fields[name]):
        return f"SELECT {SLICE}, NULL, {identifier(name)}::VARCHAR COLLATE C, count(*) FROM {rows} GROUP BY ALL"
    # Each step is named by its lowest value: a frequent value opens a step, and so never moves.
    return f"""
        WITH counts AS (SELECT {SLICE}, {identifier(name)}::DOUBLE AS v, count(*) AS n FROM {rows} GROUP BY ALL),
        steps AS (
            SELECT *, count(*) OVER own AS kinds,
                ceil((sum(n) OVER (own ORDER BY v ASC))::DOUBLE * {STEPS} / sum(n) OVER own) AS step
            FROM counts WHERE isfinite(v) WINDOW own AS (PARTITION BY {SLICE}))
        SELECT {SLICE}, min(v), NULL, sum(n) FROM steps
        GROUP BY {SLICE}, CASE WHEN kinds > {STEPS} THEN step ELSE v END
        UNION ALL SELECT {SLICE}, NULL, v::VARCHAR, n FROM counts WHERE v IS NULL OR NOT isfinite(v)"""


def _category_changes(
    table: MeasuredTable, metric: Metric, earlier: RowScope, scope: RowScope
) -> dict[Slice, Measurement]:
    """Compares each window's categories in SQL, since there may be millions. Each row of the query is a `Shift`."""
    table.refuse_many_groups(earlier)
    table.refuse_many_groups(scope)
    assert scope.windows
    text, step = f"{identifier(table.find(metric.columns[0]))}::VARCHAR COLLATE C", scope.windows.step
    if metric.window:
        query = f"""
            SELECT {SLICE}, min(v), was, now, count(*) FROM (
                SELECT {SLICE}, v, count(*) - count(later) AS was, count(later) AS now FROM (
                    SELECT {SLICE}, {text} AS v, NULL AS later FROM {earlier.sliced()}
                    UNION ALL SELECT {SLICE}, {text}, true FROM {scope.sliced()})
                GROUP BY {SLICE}, v)
            GROUP BY {SLICE}, was, now, v IS NULL"""
    else:  # a category's total stands from one period in which it has rows to the next
        query = f"""
            WITH counts AS (SELECT {SLICE}, {text} AS v, count(*) AS n FROM {earlier.sliced()} GROUP BY ALL),
            totals AS (
                SELECT *, sum(n) OVER own AS now, lead({WINDOW}, 1, {scope.windows.last + 1}) OVER own AS until
                FROM counts WINDOW own AS (PARTITION BY {GROUP}, v ORDER BY {WINDOW} ASC ROWS UNBOUNDED PRECEDING)),
            alike AS (
                SELECT {SLICE}, until, n, now, min(v) AS name, count(*) AS kinds FROM totals
                GROUP BY {SLICE}, until, n, now, v IS NULL)
            SELECT period, {GROUP}, min(name), now - if(period = {WINDOW}, n, 0) AS was, now, sum(kinds)
            FROM (SELECT *, unnest(range({WINDOW}, until, {step})) AS period FROM alike)
            WHERE period >= {scope.numbers[0]} GROUP BY period, {GROUP}, was, now, name IS NULL"""
    shifts = defaultdict[Slice, list[Shift]](list, {(at, 0): [] for at in scope.numbers if not scope.group})
    for at, group, *shift in table.conn.rows(query):
        shifts[at, group].append(Shift(*shift))
    return {at: category_change(own) for at, own in shifts.items() if not scope.group or any(one.after for one in own)}
