"""Records a run's measurements, and decides which count as observations of new data."""

import sqlite3
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.check import Level
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, insert, update
from ondatra_tui.history.incidents import remember_day
from ondatra_tui.history.points import measurement_row, series_id
from ondatra_tui.history.redaction import metric_name
from ondatra_tui.results import CheckBacktest, ModelResult, TableVersion

Measured = TypeVar("Measured", CheckResult, CheckBacktest)


class _Cause(NamedTuple):
    """The cause of a new measurement: new data, an edit, both, or neither if another table or a file changed."""

    observation: bool
    edit: bool


def by_metric(checks: Iterable[Measured]) -> dict[str, Measured]:
    """Pick one result for each metric. A constraint may have seen only new rows, so other checks take precedence."""
    ordered = sorted(checks, key=lambda result: result.check.level not in {Level.CONSTRAINT, Level.QUARANTINE})
    return {result.check.key: result for result in ordered if result.check.key and result.measurements}


def last_seen_columns(version: TableVersion, newest: Measurement, *, committed: bool = True) -> dict[str, object]:
    """Return the columns in which a series records the table version that it last measured."""
    seen: dict[str, object] = {
        "last_content": version.fingerprint,
        "last_arrival": version.source_hash,
        "last_value": _value_digest(newest),
    }
    if committed:
        seen |= {"committed_content": version.fingerprint, "committed_lineage": version.upstream_hash}
    return seen


def _value_digest(measurement: Measurement) -> str:
    return digest(measurement.value, measurement.newest_at)


def record_measurements(db: HistoryConnection, model_result: ModelResult, result_id: int, now: datetime) -> None:
    """Record the measurements that differ from what each series last saw. Repeating the call adds nothing."""
    if (version := model_result.version) is None:
        return
    known = {
        row["measure"]: row for row in db.execute("SELECT * FROM series WHERE model = ?", (model_result.model_key,))
    }
    for key, result in by_metric(model_result.checks).items():
        measurements = [
            window for window in result.measurements if window.fixed_verdict not in {Verdict.SKIPPED, Verdict.ERROR}
        ]
        if not measurements:
            continue
        last = known.get(metric_name(key))
        series = last["id"] if last else series_id(db, model_result.model_key, key)
        seen = last_seen_columns(version, measurements[-1], committed=not model_result.rolled_back)
        if cause := _cause(last, version, measurements[-1]):
            flags = {"observation": cause.observation, "edit": cause.edit, "rolled_back": model_result.rolled_back}
            for measurement in measurements:
                marked = cause.observation and _replace_window(db, series, measurement)
                row = (
                    measurement_row(
                        series, _aged(measurement, now), measurement.window.date if measurement.window else now
                    )
                    | flags
                )
                insert(db, "measurements", row | {"result_id": result_id, "incident": model_result.incident or marked})
            seen["last_result_id"] = result_id
        elif last and not model_result.rolled_back:
            _mark_committed(db, last, incident=model_result.incident)
        update(db, "series", series, seen)
        if result.verdict is Verdict.ACCEPTED and model_result.incident:
            _remember_windows(db, model_result.model_key, list(result.accepted_now))


def _cause(last: sqlite3.Row | None, version: TableVersion, newest: Measurement) -> _Cause | None:
    """Return the cause of a measurement, or None if the history already has it."""
    if last is None or last["last_content"] is None:
        return _Cause(observation=True, edit=False)
    if last["last_content"] == version.fingerprint:
        return None if last["last_value"] == _value_digest(newest) else _Cause(observation=False, edit=False)
    # Returning to the committed rows after a rollback is not new data, though a window gets its point back.
    is_new = last["committed_content"] != version.fingerprint
    return _Cause(
        observation=last["last_arrival"] != version.source_hash and (is_new or newest.window is not None),
        edit=is_new and last["committed_lineage"] not in {version.upstream_hash, None},
    )


def _aged(measurement: Measurement, now: datetime) -> Measurement:
    if measurement.newest_at is None:
        return measurement
    return measurement._replace(value=max(0.0, now.timestamp() - measurement.newest_at))


def _replace_window(db: HistoryConnection, series: int, measurement: Measurement) -> bool:
    """Supersede the old point of a window that was measured again, and return whether it was an incident."""
    if measurement.window is None:
        return False
    replaced = db.execute(
        """UPDATE measurements SET superseded = 1
        WHERE series_id = ? AND epoch = ? AND observation AND NOT superseded RETURNING incident""",
        (series, measurement.window.date.timestamp()),
    ).fetchall()
    return any(row["incident"] for row in replaced)


def _mark_committed(db: HistoryConnection, last: sqlite3.Row, *, incident: bool) -> None:
    """Clear `rolled_back` on the last measurements, now that the same data has committed."""
    if incident or last["committed_content"] != last["last_content"]:
        db.execute(
            "UPDATE measurements SET rolled_back = 0, incident = incident OR ? WHERE result_id = ? AND +series_id = ?",
            (incident, last["last_result_id"], last["id"]),  # the + keeps SQLite from walking the whole series
        )


def _remember_windows(db: HistoryConnection, model: str, measurements: list[Measurement]) -> None:
    for day in {measurement.window.date.date() for measurement in measurements if measurement.window}:
        remember_day(db, model, day)
