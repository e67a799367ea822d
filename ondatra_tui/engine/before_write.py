"""Reads from the committed table and its state what the checks will need once a write has hidden them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.check import Check, Metric
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Span, Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.acceptance import acceptance_key, committed_marks
from ondatra_tui.engine.check_runner import CheckRunner
from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.plan import StoredTable, next_state
from ondatra_tui.engine.verdicts import cache_key
from ondatra_tui.measure.ledger import measure_spans
from ondatra_tui.measure.measurer import RuleMeasurer
from ondatra_tui.measure.previous import PreviousTable
from ondatra_tui.project.model import Model
from ondatra_tui.store.state.model_state import ModelState
from ondatra_tui.write.incremental import Delta


def before_write(checker: CheckRunner, stored: StoredTable, delta: Delta | None, *, by_edit: bool) -> PreviousTable:
    """The committed table as a write's checks see it. Without a `delta`, the write replaces all rows."""
    model, state, failures = checker.model, stored.state, checker.failures
    if state is None or (stored.relation and stored.fingerprint is None):
        return PreviousTable(written=True, rejected_since=checker.context.contents.rejected_since(model.key))
    rows_remain = state.kind.stores_rows and (state.kind.is_incremental or not stored.altered)
    counts = committed_counts(model, state)
    baselines, periods, marks = {**state.baselines, **counts}, dict(state.periods), committed_marks(model, state)
    to_scan = {check: metric for check, metric in _change_metrics(model).items() if metric.key not in counts}
    windowed = {check: check.rule.metric for check in model.checks if check.rule and check.rule.metric.window}
    if stored.relation and rows_remain and (to_scan or (windowed and not delta) or failures.committed_windows):
        measurer = checker.measurer(model.relation, PreviousTable(), state.version.rows)
        baselines |= _baselines(checker, measurer, to_scan)
        for request in () if delta else set(measurer.windows.period_requests.values()):
            step = partial(measurer.windows.periods, request)
            if taken := failures.attempt(checker.conn, f"committed periods {request.key}", step):
                periods[request.key] = taken
        for check, metric in windowed.items():
            if not delta and metric in measurer.windows.period_requests and checker.prepare(check) is not None:
                marks |= measurer.windows.committed_strays(metric)
            if (spans := failures.committed_windows.get(metric)) and checker.prepare(check) is not None:
                measure = partial(measure_spans, measurer.runner, {metric: spans})
                measured = failures.attempt(checker.conn, f"committed {metric.key}", measure) or {}
                marks[metric.key] = (*measured.get(metric, ()), *marks.get(metric.key, ()))
    return PreviousTable(
        baselines,
        stored.newest,
        periods,
        added=delta.added if delta else None,
        removed=delta.removed if delta and delta.removed_rows else None,
        written=True,
        by_edit=by_edit and bool(state.version.rows),  # after an empty table, every row is past the last commit
        due=due_windows(model, state, checker.context.clock.now, unchanged=False),
        committed=marks,
        empty=not state.version.rows,
        readable=bool(stored.relation and rows_remain and state.version.rows),
    )


def has_new_data(checker: CheckRunner, stored: StoredTable, inputs: Inputs) -> bool:
    """Whether data may have arrived since the last commit, as against only an edit."""
    old = stored.state and stored.state.version
    if old and checker.model.kind.is_external:  # its rows have not been read yet, so only an edit rules it out
        return old.upstream_hash == checker.context.project.lineages[checker.model.key]
    return (
        not old
        or next_state(checker.context, checker.model, stored, inputs, old).version.source_hash != old.source_hash
    )


def committed_counts(model: Model, state: ModelState) -> dict[str, Baseline]:
    """The baselines that are the whole table's row count, which the state knows without a scan."""
    metrics = _change_metrics(model).values()
    return {metric.key: state.version.rows for metric in metrics if not (metric.columns or metric.where or metric.by)}


def due_windows(model: Model, state: ModelState, now: datetime, *, unchanged: bool) -> dict[str, list[Span]]:
    """By metric key, the windows that were open, and those that stop a write until they pass or are accepted.

    While the table is `unchanged`, every failure stands.
    """
    due = defaultdict[str, list[Span]](list)
    for check in model.checks:
        if check.rule and check.rule.metric.window and (entry := state.cached.get(cache_key(model, check))):
            result = evaluate(check, entry.measurements, now, state.marks.get(acceptance_key(check), ()))
            failing = result.failures if unchanged or (check.blocking and result.verdict is Verdict.FAIL) else ()
            still_open = (one for one in entry.measurements if one.open_until)
            due[check.rule.metric.key] += {one.window for one in (*failing, *still_open) if one.window}
    return due


def failing_since(results: Iterable[CheckResult], earlier: Mapping[str, datetime]) -> dict[str, datetime]:
    """By time column, the start of the earliest window that has stopped a first build."""
    since = dict(earlier)
    for result in results:
        window = result.check.rule and result.check.rule.metric.window
        if window and result.check.blocking and result.verdict is Verdict.FAIL and (span := result.failures[0].window):
            column = window.column.lower()
            since[column] = min(span.start, since.get(column, span.start))
    return since


def _baselines(checker: CheckRunner, measurer: RuleMeasurer, metrics: Mapping[Check, Metric]) -> dict[str, Baseline]:
    baselines: dict[str, Baseline] = {}
    for check, metric in metrics.items():
        if checker.prepare(check) is not None:
            step = partial(measurer.runner.baselines, metric)
            baselines |= checker.failures.attempt(checker.conn, f"baseline {metric.key}", step) or {}
    return baselines


def _change_metrics(model: Model) -> dict[Check, Metric]:
    """The checks that compare with the last commit, and not with an earlier window."""
    metrics = {check: check.rule.metric for check in model.checks if check.rule}
    return {
        check: metric for check, metric in metrics.items() if PATTERNS[metric.pattern].compare and not metric.window
    }
