"""The forms in which the history stores text, JSON and a point's measurements. Credentials are redacted first."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple, TypeVar

import msgspec

from ondatra_tui.checks.check import Number, Rule
from ondatra_tui.checks.measurement import Measurement, from_plain, to_plain
from ondatra_tui.checks.observation import extremes, furthest_out
from ondatra_tui.hashing import digest
from ondatra_tui.redaction import redact

T = TypeVar("T", bound=NamedTuple)
VALUE_COLUMNS = "value, value_text, value_type, base, note, readings"
_HAVE_COLUMNS = {"value", "base", "note", "temporal"}
_EXACT_DIGITS = 39  # DuckDB's maximum; a number with more digits is a quotient, and was never exact


def metric_name(key: str) -> str:
    """Redact a metric's key. Keys that differ only in the redacted part stay distinct."""
    name = redact(key)
    return name if name == key else f"{name} #{digest(key)[:6]}"


def to_json(value: object) -> str:
    """Encode as JSON, redacting each string first: redacting the encoded text could remove a quote."""
    return json.dumps(_redact_nested(value))


def from_object(stored: Mapping[str, object], cls: type[T]) -> T:
    """Decode a named tuple. It is stored as an object, so that people can read and query it."""
    return msgspec.convert([stored[name] for name in cls._fields if name in stored], cls)


def _redact_nested(value: object) -> object:
    match value:
        case str():
            return redact(value)
        case [*items]:
            return [_redact_nested(item) for item in items]
        case {**cells}:
            return {redact(str(name)): _redact_nested(cell) for name, cell in cells.items()}
    return value


def time_cells(at: datetime) -> dict[str, object]:
    return {"at": at.isoformat(), "epoch": at.timestamp()}


def value_cells(rule: Rule, measurements: Sequence[Measurement]) -> dict[str, object]:
    """The cells for a point's measurements, of which only the extremes are kept."""
    kept = extremes(measurements)
    shown, _ = furthest_out(rule, measurements)
    if shown not in kept:  # a limit such as `<> 0` fails a value that is no extreme
        kept.append(shown)
    readings = [to_plain(bare(one)) for one in kept]
    plain = len(readings) == 1 and readings[0].keys() <= _HAVE_COLUMNS
    return {
        **dict(zip(("value", "value_text", "value_type"), _encode(shown), strict=True)),
        "base": None if shown.denominator is None else float(shown.denominator),
        "note": redact(shown.note) or None,
        "readings": None if plain else to_json(readings),
        "open": all(one.open_until for one in kept),
    }


def bare(measurement: Measurement) -> Measurement:
    """The measurement without its sample rows, and without its window, which the point's date stands for."""
    pooled = measurement.pooled and bare(measurement.pooled)
    return measurement._replace(window=None, sample=(), live=False, pooled=pooled)


def _encode(measurement: Measurement) -> tuple[float | None, str | None, str | None]:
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


def measurements_of(row: sqlite3.Row) -> tuple[Measurement, ...]:
    """The measurements of a row that begins with `VALUE_COLUMNS`."""
    number, text, type_, base, note, readings = row[:6]
    if readings:
        return tuple(map(from_plain, json.loads(readings)))
    value = _number(number) if text is None else Decimal(text) if type_ == "exact" else text
    return (Measurement(value, _number(base), None, note or "", temporal=type_ == "time"),)


def _number(value: float | None) -> Number | None:
    return int(value) if value is not None and value.is_integer() and abs(value) < 2**53 else value
