"""Base types for analyzers: the aggregates that a pattern needs from a shared scan, and how to compute its value."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.measurement import Measurement, errored
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns, is_number

WINDOW = "_ondatra_window"  # the column of a row's window number, which is 0 when the whole table is measured
GROUP = "_ondatra_group"  # the column of a row's BY values, which is 0 without BY
SLICE = f"{WINDOW}, {GROUP}"
DERIVED = "_ondatra_derived"


class Aggregate(NamedTuple):
    """One SQL aggregate in a shared scan. Equal aggregates are computed once."""

    sql: str
    rollup: str | None = None  # the aggregate that rolls this one's values up over several periods, if any
    windowable: bool = True  # whether it is a single aggregate call, and so also works as a window function
    distinct_of: str | None = None  # the expression whose distinct values it counts
    distinct_columns: tuple[str, ...] = ()  # their names, if that expression is a plain column or a row of such
    float_sum_of: str | None = None  # the floating-point expression whose sum it is
    deviation_of: str | None = None  # the expression whose sample standard deviation it is
    percentile_of: tuple[str, float] | None = None  # the expression and fraction, if it is a percentile
    cast: str = ""  # a cast applied to the aggregate's result


def count(sql: str = "*") -> Aggregate:
    return Aggregate(f"count({sql})", "sum")


def count_where(condition: str) -> Aggregate:
    return Aggregate(f"coalesce(count_if({condition}), 0)", "sum")


def extreme(function: str, sql: str) -> Aggregate:
    return Aggregate(f"{function}({sql})", function)


def distinct(sql: str, *columns: str) -> Aggregate:
    return Aggregate(f"count(DISTINCT {sql})", distinct_of=sql, distinct_columns=columns)


def values_of(table: str, *columns: str) -> str:
    """Select another table's columns as `other.value0` and on. By bare name, a missing one would be this table's."""
    patterns = (literal(f"(?i)^{re.escape(next(tokenize(column)).value)}$") for column in columns)
    cells = ", ".join(f"COLUMNS({pattern})" for pattern in patterns)
    return f"(SELECT {cells} FROM {table}) AS other({', '.join(f'value{at}' for at in range(len(columns)))})"


class Analyzer(NamedTuple):
    """An analyzer: the aggregates that measure one metric, and the function that combines their values."""

    aggregates: tuple[Aggregate, ...]
    compute: Callable[..., Measurement]  # takes the aggregates' values, in order
    failing_rows_sql: str | None = None  # the SQL after `SELECT columns FROM rows` that selects the failing rows
    window_expr: str | None = None  # a window expression that the aggregates read as DERIVED; it needs its own scan
    offenders_sql: str | None = None  # an aggregate that counts the offending rows, for a pattern that has such
    repeated_key: tuple[str, ...] = ()  # if the failing rows are repeats, the quoted columns that they repeat


class Inexact(Exception):
    """Raised by a fast analyzer's `compute` when it would round, with the slower analyzer to use in its place."""

    def __init__(self, exact_analyzer: Analyzer) -> None:
        self.exact_analyzer = exact_analyzer


class AnalyzerInput:
    """The input to an analyzer: a metric's arguments, and its columns as the table spells them."""

    def __init__(self, metric: Metric, names: Sequence[str], table: Columns, clock: Clock) -> None:
        self.arguments, self.sql_casts, self.clock = metric.arguments, metric.sql_casts, clock
        self.names, self.table = names, table
        self.columns = list(map(identifier, names))
        # Most patterns have one column.
        self.name = names[0] if names else ""
        self.type, self.column = table.get(self.name, ""), identifier(self.name)
        self.is_numeric = is_number(self.type) or self.type == "BOOLEAN"
        self.number = f"{self.column}::INTEGER" if self.type == "BOOLEAN" else self.column
        self.text = f"{self.column}::VARCHAR"
        self.not_a_number = errored(f"{self.name} is {self.type}, not a number")


AnalyzerOf = Callable[[AnalyzerInput], Analyzer]
