"""How a pattern is measured: aggregates to take in a shared scan, and a function from their values to a reading."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.reading import Reading, unmeasured
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns

BUCKET = "_ondatra_bucket"
"""The column that numbers a row's window. It is 0 when the whole table is judged."""
DERIVED = "_ondatra_derived"
ROUNDED = "rounded to 15 digits"


class Part(NamedTuple):
    """One aggregate. Equal parts are computed once."""

    sql: str
    merge: str | None = None
    """The aggregate that combines this one's values over several periods, if there is one."""
    simple: bool = True
    """It is one aggregate call, and so works as a window function too."""
    distinct_of: str | None = None
    """It counts this expression's distinct values."""
    column: str | None = None
    """The column's name, if that expression is one."""
    deviation_of: str | None = None
    """It is this expression's sample standard deviation."""
    percentile_of: tuple[str, float] | None = None
    """It is this percentile of this expression."""
    cast: str = ""
    """Applied to the finished aggregate."""


def count(sql: str = "*") -> Part:
    return Part(f"count({sql})", "sum")


def count_where(condition: str) -> Part:
    return Part(f"coalesce(count_if({condition}), 0)", "sum")


def extreme(function: str, sql: str) -> Part:
    return Part(f"{function}({sql})", function)


def distinct(sql: str, column: str | None = None) -> Part:
    return Part(f"count(DISTINCT {sql})", distinct_of=sql, column=column)


def deviation(sql: str) -> Part:
    return Part(f"stddev_samp({sql})", deviation_of=sql)


def constant(sql: str) -> Part:
    """A value that does not depend on the rows."""
    return Part(sql, "max")


def values_of(table: str, column: str) -> str:
    """Another table's column, as `other.value`. By its plain name, a missing one would be looked for in this table."""
    name = re.escape(next(tokenize(column)).value)
    return f"(SELECT COLUMNS({literal(f'(?i)^{name}$')}) FROM {table}) AS other(value)"


class Recipe(NamedTuple):
    parts: tuple[Part, ...]
    finish: Callable[..., Reading]
    """Takes the parts' values, in order."""
    offenders: str | None = None
    """What follows `SELECT columns FROM rows` to give the offending rows."""
    derived: str | None = None
    """A window expression that the parts read as DERIVED. It costs a scan of its own."""
    exact: "Recipe | None" = None
    """A slower recipe, to measure with when this one gives a reading whose note is ROUNDED."""


class Subject(NamedTuple):
    """What a recipe is written for: a check's columns and arguments, on one table."""

    names: tuple[str, ...]
    arguments: tuple[str, ...]
    table: Columns
    clock: Clock

    @property
    def name(self) -> str:
        return self.table.spelling(self.names[0])

    @property
    def column(self) -> str:
        return identifier(self.name)

    @property
    def columns(self) -> list[str]:
        return [identifier(self.table.spelling(name)) for name in self.names]

    @property
    def type(self) -> str:
        return self.table[self.name]

    @property
    def not_a_number(self) -> Reading:
        return unmeasured(f"{self.name} is {self.type}, not a number")

    @property
    def text(self) -> str:
        return f"{self.column}::VARCHAR"
