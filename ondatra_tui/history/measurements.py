"""Records a run's measurements, and decides which count as observations of new data."""

import sqlite3
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.check import Level
from ondatra_tui.checks.reading import Reading, Verdict
from ondatra_tui.history.database import Connection, insert, update
from ondatra_tui.history.incidents import remember_day
from ondatra_tui.history.points import measurement_row, series_id
from ondatra_tui.history.secrecy import measure_name
from ondatra_tui.results import CheckResult, Outcome, Reconstruction, Version
from ondatra_tui.sql.tokens import digest

Measured = TypeVar("Measured", CheckResult, Reconstruction)


class _Cause(NamedTuple):
    """The cause of a new measurement: new data, an edit, both, or neither if another table or a file changed."""

    observation: bool
    edit: bool


def by_measure(checks: Iterable[Measured]) -> dict[str, Measured]:
    """Pick one result for each metric. A constraint may have seen only new rows, so other checks take precedence."""
    ordered = sorted(checks, key=lambda result: result.check.level is not Level.CONSTRAINT)
    return {result.check.key: result for result in ordered if result.check.key and result.readings}


def sight(version: Version, newest: Reading, *, committed: bool = True) -> dict[str, object]:
    """Return the columns in which a series records the table version that it last measured."""
    seen: dict[str, object] = {
        "last_content": version.content,
        "last_arrival": version.arrival,
        "last_value": _value_digest(newest),
    }
    return seen | {"committed_content": version.content, "committed_lineage": version.lineage} if committed else seen


def _value_digest(reading: Reading) -> str:
    return digest(reading.value, reading.since)


def record_measurements(db: Connection, outcome: Outcome, result_id: int, now: datetime) -> None:
    """Record the measurements that differ from what each series last saw. Repeating the call adds nothing."""
    if (version := outcome.version) is None:
        return
    known = {row["measure"]: row for row in db.execute("SELECT * FROM series WHERE model = ?", (outcome.key,))}
    for key, result in by_measure(outcome.checks).items():
        readings = [window for window in result.readings if window.verdict not in {Verdict.SKIPPED, Verdict.ERROR}]
        if not readings:
            continue
        last = known.get(measure_name(key))
        series = last["id"] if last else series_id(db, outcome.key, key)
        seen = sight(version, readings[-1], committed=not outcome.rolled_back)
        if cause := _cause(last, version, readings[-1]):
            flags = {
                "observation": cause.observation,
                "edit": cause.edit,
                "rolled_back": outcome.rolled_back,
                "result_id": result_id,
            }
            for reading in readings:
                marked = cause.observation and _replace_window(db, series, reading)
                row = measurement_row(series, _aged(reading, now), reading.end or now)
                insert(db, "measurements", row | flags | {"incident": outcome.incident or marked})
            seen["last_result_id"] = result_id
        elif last and not outcome.rolled_back:
            _land(db, last, incident=outcome.incident)
        update(db, "series", series, seen)
        if result.verdict is Verdict.ACCEPTED and outcome.incident:
            _remember_windows(db, outcome.key, readings)


def _cause(last: sqlite3.Row | None, version: Version, newest: Reading) -> _Cause | None:
    """Return the cause of a measurement, or None if the history already has it."""
    if last is None or last["last_content"] is None:
        return _Cause(observation=True, edit=False)
    if last["last_content"] == version.content:
        return None if last["last_value"] == _value_digest(newest) else _Cause(observation=False, edit=False)
    # Returning to the committed rows after a rollback is not new data, though a window gets its point back.
    is_new = last["committed_content"] != version.content
    return _Cause(
        observation=last["last_arrival"] != version.arrival and (is_new or newest.end is not None),
        edit=is_new and last["committed_lineage"] not in {version.lineage, None},
    )


def _aged(reading: Reading, now: datetime) -> Reading:
    return reading if reading.since is None else reading._replace(value=max(0.0, now.timestamp() - reading.since))


def _replace_window(db: Connection, series: int, reading: Reading) -> bool:
    """Supersede the old point of a window that was measured again, and return whether it was an incident."""
    if reading.end is None:
        return False
    replaced = db.execute(
        """UPDATE measurements SET superseded = 1
        WHERE series_id = ? AND epoch = ? AND observation AND NOT superseded RETURNING incident""",
        (series, reading.end.timestamp()),
    ).fetchall()
    return any(row["incident"] for row in replaced)


def _land(db: Connection, last: sqlite3.Row, *, incident: bool) -> None:
    """Clear `rolled_back` on the last measurements, now that the same data has committed."""
    if incident or last["committed_content"] != last["last_content"]:
        db.execute(
            "UPDATE measurements SET rolled_back = 0, incident = incident OR ? WHERE result_id = ? AND +series_id = ?",
            (incident, last["last_result_id"], last["id"]),  # the + keeps SQLite from walking the whole series
        )


def _remember_windows(db: Connection, model: str, readings: list[Reading]) -> None:
    for day in {reading.end.date() for reading in readings if reading.end}:
        remember_day(db, model, day)
