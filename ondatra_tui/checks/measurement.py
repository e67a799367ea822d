"""A measured value and the rows that it is about, before any threshold is applied."""

from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple

from ondatra_tui.checks.check import Number, Value
from ondatra_tui.checks.expected.scales import ExpectedRange, Scale

Row = Mapping[str, object]
Group = tuple[tuple[str, Any], ...]
"""Each BY column with its value: a whole number, a boolean, text or None."""


class Verdict(StrEnum):
    """The outcome of one check."""

    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    SKIPPED = "skipped"
    ACCEPTED = "accepted"


class Span(NamedTuple):
    """A window's edges, the end being outside it, and the date by which it is known."""

    start: datetime
    end: datetime
    date: datetime


class Cause(NamedTuple):
    """The segment that explains most of a failure. Without a column, it says that none does."""

    column: str | None
    value: Any
    text: str


class Measurement(NamedTuple):
    """One metric's value on a table, or on one window, group or selected column of it."""

    value: Value | None = None
    denominator: Number | None = None
    """The base of a percentage: the rows judged, or the other table's figure."""
    fixed_verdict: Verdict | None = None
    """Set when no threshold can matter: there were no values, or nothing to compare with."""
    note: str = ""
    window: Span | None = None
    newest_at: float | None = None
    """For freshness, the moment that the age counts from, so that it can be evaluated again without a scan."""
    temporal: bool = False
    """The value is a date or a time, as text."""
    sample: tuple[Row, ...] = ()
    lacks_rows: bool = False
    """More rows could mend it: there were no values, or the row count dropped."""
    open_until: datetime | None = None
    """Set while the window's rows are still due."""
    pooled: "Measurement | None" = None
    """For an open window, the metric over it and the latest window that passed."""
    overdue: bool = False
    """Its window's deadline has passed, and no rows that late have come."""
    live: bool = False
    """Rows of this window were committed before it could be judged in full."""
    group: Group = ()
    column: str | None = None
    """The column that it is about, of those that COLUMNS(…) selects."""
    expected: ExpectedRange | None = None
    holiday: str | None = None
    """The name of the holiday on which a window with an expected range falls."""
    causes: tuple[Cause, ...] = ()

    @property
    def slice(self) -> tuple[Span | None, Group, str | None]:
        """Identifies the rows and the column that it is about."""
        return self.window, self.group, self.column


def skipped(why: str) -> Measurement:
    return Measurement(fixed_verdict=Verdict.SKIPPED, note=why)


def failed(why: str) -> Measurement:
    return Measurement(fixed_verdict=Verdict.FAIL, note=why)


def no_values(why: str) -> Measurement:
    return Measurement(fixed_verdict=Verdict.FAIL, note=why, lacks_rows=True)


def errored(why: str) -> Measurement:
    return Measurement(fixed_verdict=Verdict.ERROR, note=why)


def round_float_noise(value: float) -> float:
    """A computed float without its last digits, which vary with row order and thread count."""
    return float(f"{value:.15g}")


def to_plain(measurement: Measurement) -> dict[str, Any]:
    """The measurement for JSON, without its defaults. Both stores keep this form, so it is part of their formats."""
    fields = zip(_FIELDS, measurement, Measurement(), strict=True)
    return {key: _WRITERS[key](part) if key in _WRITERS else part for key, part, default in fields if part != default}


def from_plain(plain: Mapping[str, Any]) -> Measurement:
    given = ((key, part) for key, part in plain.items() if key in _FIELDS and part is not None)
    return Measurement(**{_FIELDS[key]: _READERS[key](part) if key in _READERS else part for key, part in given})


_RENAMED = {"denominator": "base", "newest_at": "since", "fixed_verdict": "verdict"}
_FIELDS = {_RENAMED.get(name, name): name for name in Measurement._fields}
_WRITERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("value", "base"), lambda part: {"decimal": str(part)} if isinstance(part, Decimal) else part),
    "window": lambda span: [moment.isoformat() for moment in span],
    "open_until": datetime.isoformat,
    "pooled": to_plain,
    "group": dict,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("value", "base"), lambda part: Decimal(part["decimal"]) if isinstance(part, dict) else part),
    "verdict": Verdict,
    "window": lambda edges: Span(*map(datetime.fromisoformat, edges)),
    "sample": tuple,
    "open_until": datetime.fromisoformat,
    "pooled": from_plain,
    "group": lambda group: tuple(group.items()),
    "expected": lambda parts: ExpectedRange(*parts)._replace(scale=Scale(parts[2])),
    "causes": lambda causes: tuple(Cause(*cause) for cause in causes),
}
