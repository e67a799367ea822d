"""The forms in which values are written, and the type that keeps all the forms of a column.

DuckDB's casts accept more than they keep: `0x1F` becomes 31, and a TIMESTAMP drops an offset. So a value counts as a
number or a time only if it has one of these forms. Python and DuckDB both run the patterns.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from enum import StrEnum, auto
from typing import NamedTuple, Self

from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.types import TEXT, ZONED, is_number, is_time
from ondatra_tui.store.connection import duckdb


class Form(StrEnum):
    """How a value is written."""

    WHOLE = auto()  # 12
    LONG = auto()  # a BIGINT that a DOUBLE would change
    HUGE = auto()
    DECIMAL = auto()  # 1.5, 2.5E3 or 1e+05
    POINT = auto()  # a DECIMAL in a file that cannot have decimal commas, which says nothing of files that can
    PRECISE = auto()  # more digits than a DOUBLE keeps
    POWER = auto()  # 2e5, a number that says nothing of the others in its column
    EXPONENT = auto()  # 12E3, which may be a code
    INFINITY = auto()
    NAN = auto()
    DOT_THREE = auto()  # 1.200
    DOTS = auto()  # 1.200.000
    COMMA_THREE = auto()  # 1,200
    COMMA = auto()  # 10,50
    DOT_COMMA = auto()  # 1.200,50
    DAY = auto()
    CLOCK = auto()  # a date with a time of day
    NANOSECONDS = auto()
    OFFSET = auto()
    ZONE = auto()  # a zone by its name
    TIME = auto()
    MINUTES = auto()  # 3:45, which may be a duration or a ratio
    BOOLEAN = auto()
    FLAG = auto()  # NO, T or F, which may be codes
    LITTLE_T = auto()
    LITTLE_F = auto()
    UUID = auto()
    DOUBTFUL = auto()  # 1.2.10 or 1.10, where it may be a version; such a value has another form too
    TEXT = auto()


_MAX_BIGINT = str(2**63 - 1)
_LONG = [r"[1-9]\d{15,17}", r"[1-8]\d{18}", _MAX_BIGINT] + [
    rf"{_MAX_BIGINT[:place]}[0-{int(digit) - 1}]\d{{{18 - place}}}"
    for place, digit in enumerate(_MAX_BIGINT)
    if place and digit != "0"
]
_POWER_OF_TEN = r"([012]?\d\d?|30[0-7])"
_DECIMAL = [
    r"0?\.0*\d{1,17}0*|0\.",
    *(rf"[1-9]\d{{{whole - 1}}}\.(\d{{0,2}}|\d{{4,{17 - whole}}}0*)" for whole in range(1, 4)),
    *(rf"[1-9]\d{{{whole - 1}}}\.\d{{0,{17 - whole}}}0*" for whole in range(4, 14)),
    r"([1-9]\d{13,14}|[1-8]\d{15})\.0*",
    rf"(0|[1-9]\d*)?\.\d{{1,18}}0*[eE][-+]?{_POWER_OF_TEN}",  # NumPy writes a DOUBLE with 18 decimals
    rf"(0|[1-9]\d*)[eE][-+]{_POWER_OF_TEN}",
]
NUMBERS: dict[Form, str] = {
    Form.WHOLE: r"-?(0|[1-9]\d{0,14})",
    Form.LONG: f"-?({'|'.join(_LONG)})",
    Form.HUGE: r"-?[1-9]\d{18,37}",
    Form.DECIMAL: f"-?({'|'.join(_DECIMAL)})",
    Form.DOT_THREE: r"-?[1-9]\d{0,2}\.\d{3}",
    Form.PRECISE: rf"-?(0|[1-9]\d{{0,12}})?\.\d+([eE][-+]?{_POWER_OF_TEN})?",
    Form.POWER: r"-?[1-9]e\d\d?|0e0",
    Form.EXPONENT: rf"-?[1-9]\d*[eE]{_POWER_OF_TEN}",
    Form.INFINITY: "-?(?i:infinity)",
    Form.NAN: "-?(?i:nan|inf)",
}
DECIMAL_COMMAS: dict[Form, str] = {
    Form.COMMA_THREE: r"-?[1-9]\d{0,2},\d{3}",
    Form.COMMA: NUMBERS[Form.DECIMAL].replace(r"\.", ","),
    Form.DOTS: r"-?[1-9]\d{0,2}(\.\d{3}){2,4}",
    Form.DOT_COMMA: r"-?[1-9]\d{0,2}(\.\d{3}){1,3},\d{1,5}",
}

_HOUR = r"([01]?\d|2[0-3]):[0-5]?\d"
_SECOND = r":[0-5]?\d(\.\d{1,6}0*)?"
_ZONES = r"[A-Z][a-z]+/[A-Za-z_/-]+|UTC|GMT|[CEW]ET|[EHJMP]ST"  # DuckDB takes BST for the time in Bangladesh


def _day(year: str, separator: str, zero: str) -> str:
    """Build the pattern of the days that exist."""
    usual = rf"({zero}[1-9]|1[0-2])-({zero}[1-9]|1\d|2[0-8])|({zero}[13-9]|1[0-2])-(29|30)|({zero}[13578]|1[02])-31"
    leap_year = r"\d\d(0[48]|[2468][048]|[13579][26])|2000"
    return re.sub(r"(?<=[)2])-(?=[(\d])", separator, rf"({year})-({usual})|({leap_year})-{zero}2-29")


def moments(day: str) -> dict[Form, str]:
    """Build the patterns of dates and timestamps whose days are written in this way."""
    # DuckDB 1.5 cannot read a zone that follows the minutes.
    seconds = _SECOND if duckdb().__version__.startswith("1.") else f"({_SECOND})?"
    return {
        Form.DAY: f"({day})",
        Form.CLOCK: f"({day})[ T]({_HOUR}({_SECOND}( UTC)?)?|24:00:00)",
        Form.NANOSECONDS: rf"({_day('(1[7-9]|2[01])[0-9][0-9]', '-', '0')})[ T]{_HOUR}:[0-5]\d\.\d{{7,9}}0*",
        Form.OFFSET: rf"({day})[ T]{_HOUR}{seconds}(Z|[-+][01]\d(:?[0-5]\d)?)",
    }


ISO_DAY = _day(r"\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000", "-", "0")
ANY_DAY = "|".join([ISO_DAY, *(_day(r"(1[6-9]|2[01])\d\d", separator, "0?") for separator in "-/ ")])
ZONE = f"({ANY_DAY})[ T]{_HOUR}{_SECOND} ({_ZONES})"
TIMES = {Form.TIME: _HOUR + _SECOND, Form.MINUTES: _HOUR}
BOOLEANS = {Form.BOOLEAN: "(?i:true|false|yes)", Form.FLAG: "(?i:no)|T|F", Form.LITTLE_T: "t", Form.LITTLE_F: "f"}

INTEGERS = {Form.WHOLE, Form.LONG, Form.HUGE}
_WORDS = {Form.INFINITY, Form.NAN}
_MOMENTS = {Form.DAY, Form.CLOCK, Form.NANOSECONDS, Form.OFFSET, Form.ZONE, Form.INFINITY}
_FLOAT = re.compile(r"-?(0|[1-9]\d*)(\.\d+|(\.\d+)?e[-+]\d{1,3})", re.ASCII)
_DATE = re.compile(r" *(\d\d?|1[6-9]\d\d|2[01]\d\d)([-/. ])\d\d?\2(\d\d?|\d{4})( \d\d?:\d\d:\d\d( [AP]M)?)?", re.ASCII)
_DATE_PREFIX = "date|"


def classifier(patterns: Mapping[Form, str]) -> Callable[[str], Form]:
    """Make a function that gives the first of these forms that a value has, or else TEXT."""
    match = re.compile("|".join(f"(?P<{form}>{pattern})" for form, pattern in patterns.items()), re.ASCII).fullmatch

    def classify(value: str) -> Form:
        form = Form(found.lastgroup or "") if (found := match(value)) else Form.TEXT
        unlisted = form in (Form.PRECISE, Form.TEXT) and Form.DECIMAL in patterns and _FLOAT.fullmatch(value)
        return Form.DECIMAL if unlisted and Decimal(repr(float(value))) == Decimal(value) else form

    return classify


def decimal_marks(found: Iterable[str]) -> str:
    """The decimal marks that numbers of these forms prove."""
    forms = set(found)
    return "," * bool(forms & {Form.COMMA, Form.DOTS, Form.DOT_COMMA}) + "." * (Form.DECIMAL in forms)


def fitting_type(found: Set[str], stored: str | None) -> str:
    """Choose the type that keeps values of these forms. Where they have a second meaning, the stored type decides."""
    stored, forms = stored or TEXT, set(found) - {Form.DOUBTFUL}
    if not forms:
        return stored
    if Form.DOUBTFUL in found and stored == TEXT:
        return TEXT
    if forms <= _WORDS:  # `Nan` is also a name
        return "DOUBLE" if is_number(stored) else stored if is_time(stored) and forms <= _MOMENTS else TEXT
    if forms <= INTEGERS:
        return "HUGEINT" if Form.HUGE in forms else "BIGINT"
    if forms <= NUMBERS.keys() - {Form.LONG, Form.HUGE}:
        may_be_codes = Form.EXPONENT in forms and not forms & {Form.DECIMAL, Form.PRECISE}
        return TEXT if may_be_codes and stored != "DOUBLE" else "DOUBLE"
    if forms <= _MOMENTS:
        if forms & {Form.OFFSET, Form.ZONE}:
            return TEXT if Form.NANOSECONDS in forms else ZONED
        return "TIMESTAMP_NS" if Form.NANOSECONDS in forms else "TIMESTAMP" if Form.CLOCK in forms else "DATE"
    if forms <= TIMES.keys() and (Form.TIME in forms or stored == "TIME"):
        return "TIME"
    if forms <= BOOLEANS.keys():
        is_certain = Form.BOOLEAN in forms or {Form.LITTLE_T, Form.LITTLE_F} <= forms
        return "BOOLEAN" if is_certain or stored == "BOOLEAN" else TEXT
    return "UUID" if forms == {Form.UUID} else TEXT


class DateForm(NamedTuple):
    """How a date such as 04/01/2026 is written, and the orders in which it can be read."""

    separator: str
    year: str  # %Y or %y
    clock: str  # the format of what follows the day
    orders: str  # such as `dmy mdy`
    differs: str  # not empty if those orders give different days

    def __str__(self) -> str:
        return _DATE_PREFIX + "|".join(self)

    @classmethod
    def among(cls, findings: Iterable[str]) -> list[Self]:
        return [cls(*finding.split("|")[1:]) for finding in findings if finding.startswith(_DATE_PREFIX)]

    @classmethod
    def of(cls, value: str) -> Self | None:
        if not (match := _DATE.fullmatch(value)):
            return None
        first, separator, last, clock, half = match.groups()
        year = "%Y" if 4 in (len(first), len(last)) else "%y"
        form = cls(separator, year, " %I:%M:%S %p" if half else " %H:%M:%S" if clock else "", "", "")
        if (separator, year) == (" ", "%y"):
            return None
        days = {}
        for order in ["ymd"] if len(first) == 4 else ["dmy", "mdy", "ymd"] if len(last) > 1 else []:
            with suppress(ValueError):
                days[order] = datetime.strptime(value.strip(), form.format(order))
        return form._replace(orders=" ".join(days), differs="!" * (len(set(days.values())) > 1)) if days else None

    @property
    def year_first(self) -> bool:
        """After a year of four digits, the month always comes first."""
        return (self.year, self.orders) == ("%Y", "ymd")

    @property
    def option(self) -> str:
        return "timestampformat" if self.clock else "dateformat"

    def like(self, findings: Iterable[str]) -> list[Self]:
        """Those of the findings that must have the same order as this."""
        kind = (self.separator, self.year_first)
        return [form for form in self.among(findings) if (form.separator, form.year_first) == kind]

    def format(self, order: str) -> str:
        fields = {"d": "%d", "m": "%m", "y": self.year}
        return self.separator.join(fields[letter] for letter in order) + self.clock

    def test(self, value: str) -> str:
        """Build the condition that a value is written like this, and rules out none of these orders."""
        first, *others = (f"try_strptime({value}, {literal(self.format(order))})" for order in self.orders.split())
        tests = [
            f"{first} IS NOT NULL",
            *(f"{other} {'IS NOT NULL' if self.differs else f'= {first}'}" for other in others),
        ]
        # `%Y` takes 26 for the year 26.
        return " AND ".join([*tests, f"{first} >= TIMESTAMP '1000-01-01'"] if self.year == "%Y" else tests)


def possible_orders(forms: Iterable[DateForm]) -> list[str]:
    """The orders that none of these dates rules out."""
    ruled = [form.orders for form in forms if not form.year_first]
    return [order for order in ("dmy", "mdy", "ymd") if all(order in orders for orders in ruled)]


def choose_order(own: list[DateForm], others: list[DateForm], earlier: str | None) -> str | None:
    """Settle a column's order by its own dates, the other dates, an earlier delivery, or custom."""
    if own[0].year_first or not (orders := possible_orders(own)):
        return "ymd" if own[0].year_first else None
    for hints in (possible_orders(others), [earlier], ["dmy"] if own[0].separator == "." else []):
        orders = [order for order in orders if order in hints] or orders
    return orders[0] if len(orders) == 1 or not any(form.differs for form in own) else None
