"""Dates such as 04/01/2026, whose order of day and month has to be settled."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, Self

from ondatra_tui.sql.quoting import literal

_DATE = re.compile(r" *(\d\d?|1[6-9]\d\d|2[01]\d\d)([-/. ])\d\d?\2(\d\d?|\d{4})( \d\d?:\d\d:\d\d( [AP]M)?)?", re.ASCII)
_PREFIX = "date|"


class DateForm(NamedTuple):
    """How such a date is written, and the orders in which it can be read."""

    separator: str
    year: str  # %Y or %y
    clock: str  # the format of what follows the day
    orders: str  # such as `dmy mdy`
    differs: str  # not empty if those orders give different days

    def __str__(self) -> str:
        return _PREFIX + "|".join(self)

    @classmethod
    def among(cls, findings: Iterable[str]) -> list[Self]:
        return [cls(*finding.split("|")[1:]) for finding in findings if finding.startswith(_PREFIX)]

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
