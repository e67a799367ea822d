"""Converts measurements to and from history rows."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from operator import itemgetter

from ondatra_tui.checks.check import Number, Value
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.history.database import HistoryConnection, insert
from ondatra_tui.history.redaction import metric_name
from ondatra_tui.redaction import redact
from ondatra_tui.results import HistoryPoint

_LATEST_SAVES = 100
_EXACT_DIGITS = 39  # DuckDB's maximum; a number with more digits is a quotient, and was never exact


def series_id(db: HistoryConnection, model: str, key: str) -> int:
    """Return the id of a series, creating it if it is new."""
    row = {"model": model, "measure": metric_name(key)}
    existing = db.execute("SELECT id FROM series WHERE model = :model AND measure = :measure", row).fetchone()
    return existing["id"] if existing else insert(db, "series", row)


def measurement_row(series: int, measurement: Measurement, at: datetime) -> dict[str, object]:
    return {
        "series_id": series,
        "at": at.isoformat(),
        "epoch": at.timestamp(),
        **dict(zip(("value", "value_text", "value_type"), _cells(measurement), strict=True)),
        "base": None if measurement.denominator is None else float(measurement.denominator),
        "note": redact(measurement.note) or None,
    }


def _cells(measurement: Measurement) -> tuple[float | None, str | None, str | None]:
    """Encode the value. A number that a float would round is also kept as text, so that a replay matches the run."""
    value = measurement.value
    if value is None or isinstance(value, float):
        return value, None, None
    if isinstance(value, str):
        return None, redact(value), "time" if measurement.temporal else "text"
    rounded = Decimal(str(float(value))) != value or abs(float(value)) >= 2**53
    if rounded and len(Decimal(value).as_tuple().digits) <= _EXACT_DIGITS:
        return float(value), str(value), "exact"
    return float(value), None, None


def _number(value: float | None) -> Number | None:
    return int(value) if value is not None and value.is_integer() and abs(value) < 2**53 else value


def _value(number: float | None, text: str | None, type_: str | None) -> Value | None:
    if text is None:
        return _number(number)
    return Decimal(text) if type_ == "exact" else text


def points(db: HistoryConnection, model: str, key: str, *, everything: bool = False) -> list[HistoryPoint]:
    """Read all observations, oldest first. Other points are thinned for charts unless `everything` is set."""
    rows = db.execute(
        """SELECT at, value, value_text, value_type, base, note,
            id, observation, edit, reconstructed, rolled_back, incident
        FROM measurements WHERE series_id = (SELECT id FROM series WHERE model = ? AND measure = ?) AND NOT superseded
        ORDER BY epoch, id""",
        (model, metric_name(key)),
    ).fetchall()
    return list(_points(rows if everything else _thinned(rows)))


def _thinned(rows: list[sqlite3.Row]) -> list[sqlite3.Row]:
    """Thin the points that saves add, which are not observations. Of older ones, keep each day's last of each kind."""
    older = sorted((row for row in rows if not row["observation"]), key=itemgetter("id"))[:-_LATEST_SAVES]
    last = {(row["at"][:10], row["edit"], row["rolled_back"], row["incident"]): row["id"] for row in older}
    dropped = {row["id"] for row in older}.difference(last.values())
    return [row for row in rows if row["id"] not in dropped] if dropped else rows


def _points(rows: list[sqlite3.Row]) -> Iterator[HistoryPoint]:
    for at, number, text, type_, base, note, order, seen, edit, reconstructed, rolled_back, incident in rows:
        measurement = Measurement(_value(number, text, type_), _number(base), note=note or "", temporal=type_ == "time")
        flags = seen == 1, edit == 1, reconstructed == 1, rolled_back == 1, incident == 1
        yield HistoryPoint(datetime.fromisoformat(at), measurement, *flags, order)
