"""The types in which Parquet keeps DuckDB's values exactly, for a lake and for exported files."""

from typing import Any

from ondatra_tui.sql.quoting import identifier

_STAND_INS = {
    # Parquet would hold these two as DOUBLE, and sum() of any integer is one. Past 38 digits the cast raises.
    "hugeint": "DECIMAL(38,0)",
    "uhugeint": "DECIMAL(38,0)",
    "time with time zone": "VARCHAR",  # it would lose its offset
    "time_ns": "VARCHAR",
    "enum": "VARCHAR",
    "bit": "VARCHAR",
    "bignum": "VARCHAR",
    "null": "INTEGER",
}
_LONGEST_INTERVAL_HOURS = 2**32 // 3_600_000
"""Parquet counts the part of an interval below its days in milliseconds, and in 32 bits."""


def parquet_type(type_: Any, interval: str = "INTERVAL") -> str:
    """Return the type with a stand-in for each part that Parquet lacks, and with `interval` for each interval."""
    if type_.id not in {"list", "array", "map", "struct"}:
        return interval if type_.id == "interval" else _STAND_INS.get(type_.id, str(type_))
    children = [(field, child) for field, child in type_.children if not isinstance(child, int)]
    kept = [parquet_type(child, interval) for _, child in children]
    if type_.id != "array" and kept == [str(child) for _, child in children]:
        return str(type_)
    if type_.id == "struct":
        fields = (f"{identifier(field)} {child}" for (field, _), child in zip(children, kept, strict=True))
        return f"STRUCT({', '.join(fields)})"
    return f"MAP({', '.join(kept)})" if type_.id == "map" else f"{kept[0]}[]"


def holds_intervals(type_: Any) -> bool:
    return parquet_type(type_) != parquet_type(type_, "VARCHAR")


def interval_fits(value: str) -> str:
    """SQL for whether Parquet keeps this interval unrounded."""
    return f"microsecond({value}) % 1000 = 0 AND hour({value}) < {_LONGEST_INTERVAL_HOURS}"
