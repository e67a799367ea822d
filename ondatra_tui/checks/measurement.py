"""Data types for measurements and verdicts."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple

from ondatra_tui.checks.check import Number, Value

Row = Mapping[str, object]


class Verdict(StrEnum):
    """The result of evaluating one check."""

    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    SKIPPED = "skipped"
    ACCEPTED = "accepted"


class Measurement(NamedTuple):
    """One measurement of a table, or of one window of it."""

    value: Value | None = None
    denominator: Number | None = None  # the denominator of a percentage: the rows checked, or the other table's value
    fixed_verdict: Verdict | None = (
        None  # set if no threshold applies: there were no values, or nothing to compare with
    )
    note: str = ""
    end: datetime | None = None  # the end of the window
    newest_at: float | None = None  # for freshness, the time that the age counts from, to reevaluate it without a scan
    temporal: bool = False  # whether the value is a date or a time, as text
    sample: tuple[Row, ...] = ()


def skipped(why: str) -> Measurement:
    return Measurement(fixed_verdict=Verdict.SKIPPED, note=why)


def failed(why: str) -> Measurement:
    return Measurement(fixed_verdict=Verdict.FAIL, note=why)


def errored(why: str) -> Measurement:
    return Measurement(fixed_verdict=Verdict.ERROR, note=why)


def round_float_noise(value: float) -> float:
    """Round off a computed float's last digits, which vary with row order and thread count."""
    return float(f"{value:.15g}")


def to_plain(measurement: Measurement) -> dict[str, Any]:
    """Encode a measurement for JSON. The model state and the history both store this form, so it must stay stable."""
    parts = {
        "value": measurement.value, "base": measurement.denominator, "verdict": measurement.fixed_verdict,
        "note": measurement.note, "end": measurement.end, "since": measurement.newest_at,
        "temporal": measurement.temporal, "sample": measurement.sample,
    }  # fmt: skip
    plain = {
        name: {"decimal": str(part)} if isinstance(part, Decimal) else part
        for name, part in parts.items()
        if part is not None and (part or name in {"value", "base", "since"})
    }
    return plain | {"end": measurement.end.isoformat()} if measurement.end else plain


def from_plain(plain: Mapping[str, Any]) -> Measurement:
    value, base = (
        Decimal(part["decimal"]) if isinstance(part, dict) else part for part in map(plain.get, ("value", "base"))
    )
    return Measurement(
        value,
        base,
        Verdict(plain["verdict"]) if "verdict" in plain else None,
        plain.get("note", ""),
        datetime.fromisoformat(plain["end"]) if "end" in plain else None,
        plain.get("since"),
        plain.get("temporal", False),
        tuple(plain.get("sample", ())),
    )
