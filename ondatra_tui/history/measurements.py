"""Records a run's measurements, and decides which count as observations of new data."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.check import Level, Rule
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, update
from ondatra_tui.history.encoding import metric_name
from ondatra_tui.history.observations import PointFlags, SeriesWriter
from ondatra_tui.history.points import series_id
from ondatra_tui.results import CheckBacktest, ModelResult, TableVersion

Measured = TypeVar("Measured", CheckResult, CheckBacktest)


class _Cause(NamedTuple):
    """The cause of a new measurement: new data, an edit, both, or neither if another table or a file changed."""

    observation: bool
    edit: bool


def by_metric(checks: Iterable[Measured]) -> list[tuple[Rule, Measured]]:
    """Pick one result for each metric. A constraint may have seen only new rows, so other checks take precedence."""
    ordered = sorted(checks, key=lambda result: result.check.level not in {Level.CONSTRAINT, Level.QUARANTINE})
    picked = {rule.metric.key: (rule, one) for one in ordered if (rule := one.check.rule) and one.measurements}
    return list(picked.values())


def by_window(measurements: Iterable[Measurement]) -> dict[datetime | None, list[Measurement]]:
    """The measurements that have a verdict to give, by the date of their window."""
    windows = defaultdict(list)
    for one in measurements:
        if one.fixed_verdict not in {Verdict.SKIPPED, Verdict.ERROR} or one.pooled:
            windows[one.window.date if one.window else None].append(one)
    return windows


def last_seen_columns(
    version: TableVersion, newest: Sequence[Measurement], *, committed: bool = True
) -> dict[str, object]:
    """Return the columns in which a series records the table version that it last measured."""
    seen: dict[str, object] = {
        "last_content": version.fingerprint,
        "last_arrival": version.source_hash,
        "last_value": _value_digest(newest),
    }
    if committed:
        seen |= {"committed_content": version.fingerprint, "committed_lineage": version.upstream_hash}
    return seen


def _value_digest(measurements: Iterable[Measurement]) -> str:
    return digest(*(part for one in measurements for part in (one.value, one.newest_at)))


def record_measurements(db: HistoryConnection, model_result: ModelResult, result_id: int, now: datetime) -> None:
    """Record the measurements that differ from what each series last saw. Repeating the call adds nothing."""
    if (version := model_result.version) is None:
        return
    model, rolled_back = model_result.model_key, model_result.rolled_back
    known = {row["measure"]: row for row in db.execute("SELECT * FROM series WHERE model = ?", (model,))}
    for rule, result in by_metric(model_result.checks):
        if not (windows := by_window(result.measurements)):
            continue
        if rule.metric.by and not rule.metric.where and windows == {None: [Measurement(0, 0)]}:
            windows = {None: [Measurement(0, version.rows)]}  # a row pattern counts only the groups with offenders
        last, newest = known.get(metric_name(rule.metric.key)), [*windows.values()][-1]
        series = SeriesWriter(db, last["id"] if last else series_id(db, model, rule.metric.key), rule, now)
        seen = last_seen_columns(version, newest, committed=not rolled_back)
        cause = _cause(last, version, newest)
        closed = not (cause and any(cause)) and series.close_windows(windows)
        if cause and not closed:
            for date, measurements in windows.items():
                series.add(date, measurements, PointFlags(result_id, *cause, rolled_back))
            seen["last_result_id"] = result_id
        elif last and not rolled_back and last["committed_content"] != last["last_content"]:
            series.mark_committed(last["last_result_id"])
        update(db, "series", series.id, seen)


def record_staleness(db: HistoryConnection, model_result: ModelResult, now: datetime) -> None:
    """Count the age that this run saw toward the latest observation of each freshness check."""
    aging = (ran for ran in model_result.checks if any(one.newest_at is not None for one in ran.measurements))
    for rule, result in by_metric(aging) if model_result.version else ():
        series = SeriesWriter(db, series_id(db, model_result.model_key, rule.metric.key), rule, now)
        for date, measurements in by_window(result.measurements).items():
            series.grow_staler(date, measurements)


def _cause(last: sqlite3.Row | None, version: TableVersion, newest: Sequence[Measurement]) -> _Cause | None:
    """Return the cause of a measurement, or None if the history already has it."""
    if last is None or last["last_content"] is None:
        return _Cause(observation=True, edit=False)
    if last["last_content"] == version.fingerprint:
        return None if last["last_value"] == _value_digest(newest) else _Cause(observation=False, edit=False)
    # Returning to the committed rows after a rollback is not new data, though it joins its window's observation.
    is_new = last["committed_content"] != version.fingerprint
    return _Cause(
        observation=last["last_arrival"] != version.source_hash and (is_new or newest[0].window is not None),
        edit=is_new and last["committed_lineage"] not in {version.upstream_hash, None},
    )
