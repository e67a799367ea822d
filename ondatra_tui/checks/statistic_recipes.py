"""Analyzers for statistics, such as a mean, a percentile or a user's own aggregate."""

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from typing import Any

from ondatra_tui.checks.check import Number
from ondatra_tui.checks.reading import Reading, failed, skipped, steady, unmeasured
from ondatra_tui.checks.recipe import (
    BUCKET,
    DERIVED,
    ROUNDED,
    Part,
    Recipe,
    Subject,
    count,
    deviation,
    extreme,
)
from ondatra_tui.sql.types import is_float, is_number, is_time, scale
from ondatra_tui.text import quantity

EXACT = Context(prec=60)
_DOUBLES_TELL_APART = 10**14
NOT_FINITE = "holds a NaN or an infinity"
_CANCELS_TO = 100
"""A difference of floats that is a hundredth of them has lost two of their 15 digits, and a deviation shows 12."""
_SMALL_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT"}


def _number(subject: Subject) -> str:
    return f"{subject.column}::INTEGER" if subject.type == "BOOLEAN" else subject.column


def is_numeric(subject: Subject) -> bool:
    return is_number(subject.type) or subject.type == "BOOLEAN"


def summed(subject: Subject) -> Part:
    # Kahan summation gives the same total whatever the order of the rows.
    return (
        Part(f"fsum({subject.column})", "fsum") if is_float(subject.type) else Part(f"sum({_number(subject)})", "sum")
    )


def _statistic(subject: Subject, parts: tuple[Part, ...], finish: Callable[..., Reading], order: str = "") -> Recipe:
    """Build a statistic that fails on no values, NaN or infinity. The callback takes the count first."""
    nothing = failed(f"{subject.name} has no values")
    if not is_numeric(subject):
        return Recipe((count(subject.column),), lambda filled: subject.not_a_number if filled else nothing)
    edges = (extreme("min", subject.column), extreme("max", subject.column)) if is_float(subject.type) else ()

    def guarded(filled: int, *values: Any) -> Reading:
        if not filled:
            return nothing
        if not all(math.isfinite(value) for value in values if isinstance(value, float)):
            return failed(f"{subject.name} {NOT_FINITE}")
        return finish(filled, *values[len(edges) :])

    finite = f"isfinite({subject.column})"
    ranking = f"{finite} ASC, {order}" if edges else order
    offenders = f"WHERE {subject.column} IS NOT NULL ORDER BY {ranking}" if order else f"WHERE NOT {finite}"
    return Recipe((count(subject.column), *edges, *parts), guarded, offenders if order or edges else None)


def tidy(value: Number) -> Number:
    return steady(value) if isinstance(value, float) else value


def _mean(total: Number, filled: int) -> Number:
    return total / filled if isinstance(total, float) else EXACT.divide(total, filled)


def total(subject: Subject) -> Recipe:
    return _statistic(subject, (summed(subject),), lambda _, total: Reading(tidy(total)))


def mean(subject: Subject) -> Recipe:
    return _statistic(subject, (summed(subject),), lambda filled, total: Reading(tidy(_mean(total, filled))))


def _with_deviation(
    subject: Subject, parts: tuple[Part, ...], finish: Callable[..., Reading], order: str = ""
) -> Recipe:
    """Build a statistic whose callback takes the count and then the sample standard deviation.
    Sums of squares are far quicker than DuckDB's own method, and are used wherever they lose no digit that is shown."""
    value = _number(subject)

    def from_squares(filled: int, total: Any, squares: Any, *values: Any) -> Reading:
        if filled == 1:
            return finish(filled, None, *values)
        scatter = filled * squares - total * total
        if isinstance(scatter, float) and not (1e-200 < squares < 1e200 and scatter * _CANCELS_TO > filled * squares):
            return Reading(note=ROUNDED)
        return finish(filled, math.sqrt(scatter / (filled * (filled - 1))), *values)

    def by_squares(squares: Part) -> Recipe:
        return _statistic(subject, (summed(subject), squares, *parts), from_squares, order)

    if subject.type in _SMALL_INTEGERS:
        return by_squares(Part(f"sum({value}::BIGINT * {value})", "sum"))
    if not is_float(subject.type):
        return _statistic(subject, (deviation(value), *parts), finish, order)
    finite = f"CASE WHEN isfinite({value}) THEN {value} END"  # DuckDB raises on a NaN, which would cost the whole scan
    exact = _statistic(subject, (deviation(finite), *parts), finish, order)
    quick = by_squares(Part(f"fsum({value}::DOUBLE * {value})", "fsum"))

    def unless_overflowed(*values: Any) -> Reading:
        reading = quick.finish(*values)
        return Reading(note=ROUNDED) if reading.note.endswith(NOT_FINITE) else reading

    return quick._replace(finish=unless_overflowed, exact=exact)


def stddev(subject: Subject) -> Recipe:
    def finish(_: int, spread: float | None) -> Reading:
        return skipped("one value has no spread") if spread is None else Reading(float(f"{spread:.12g}"))

    return _with_deviation(subject, (), finish)


def zscore(subject: Subject) -> Recipe:
    def finish(filled: int, spread: float | None, low: Number, high: Number, total: Number) -> Reading:
        if low == high or not spread:
            return Reading(0)
        centre = Decimal(_mean(total, filled))
        return Reading(float(f"{float(max(Decimal(high) - centre, centre - Decimal(low))) / spread:.12g}"))

    value = _number(subject)
    parts = (extreme("min", value), extreme("max", value), summed(subject))
    return _with_deviation(subject, parts, finish, f"abs({value} - avg({value}) OVER ()) DESC")


def percentile(subject: Subject) -> Recipe:
    """Compute a percentile in doubles, since DuckDB rounds an interpolated decimal to the column's scale."""
    (fraction,) = subject.arguments
    value = _number(subject)
    part = Part(f"quantile_cont({value}::DOUBLE, {fraction})", percentile_of=(f"{value}::DOUBLE", float(fraction)))
    if is_float(subject.type) or not is_numeric(subject):
        return _statistic(subject, (part,), lambda _, result: Reading(steady(result) if result % 1 else result))
    places = scale(subject.type) + len(fraction.partition(".")[2])

    def finish(_: int, result: float, low: Number, high: Number) -> Reading:
        if max(-low, high) * 10**places >= _DOUBLES_TELL_APART:
            return Reading(result, note=ROUNDED)
        return Reading(Decimal(f"{result:.{places}f}"))

    quick = _statistic(subject, (part, extreme("min", value), extreme("max", value)), finish)
    return quick._replace(exact=_exact_percentile(subject))


def _exact_percentile(subject: Subject) -> Recipe:
    """Sort the column to find the two values that the percentile lies between."""
    (fraction,) = subject.arguments
    value, own = _number(subject), f"PARTITION BY {BUCKET}"

    def finish(filled: int, low: int | Decimal, high: int | Decimal) -> Reading:
        with localcontext(EXACT):
            return Reading(low + (high - low) * (Decimal(fraction) * (filled - 1) % 1))

    rank = f"row_number() OVER ({own} ORDER BY {value} ASC NULLS LAST) - 1"
    sides = (extreme(f, f"CASE WHEN {DERIVED} {op} 0 THEN {value} END") for f, op in (("max", "<="), ("min", ">=")))
    past_it = f"{rank} - {fraction} * (count({value}) OVER ({own}) - 1)"
    return _statistic(subject, tuple(sides), finish)._replace(derived=past_it)


def edge(function: str) -> Callable[[Subject], Recipe]:

    def recipe(subject: Subject) -> Recipe:
        order = f"{subject.column} {'DESC' if function == 'max' else 'ASC'}"
        part = extreme(function, _number(subject))
        as_text = part._replace(cast="::VARCHAR")
        if subject.type == "FLOAT":  # as a double, its 0.1 would be 0.10000000149
            return _statistic(subject, (as_text,), lambda _, text: Reading(float(text)), order)
        temporal = is_time(subject.type) or subject.type == "TIME"
        if not temporal and not subject.type.startswith(("VARCHAR", "ENUM", "UUID")):
            return _statistic(subject, (part,), lambda _, value: Reading(value), order)

        def finish(text: str | None) -> Reading:
            return failed(f"{subject.name} has no values") if text is None else Reading(text, temporal=temporal)

        return Recipe((as_text,), finish, f"WHERE {subject.column} IS NOT NULL ORDER BY {order}")

    return recipe


def metric(subject: Subject) -> Recipe:
    def finish(value: object) -> Reading:
        if value is None:
            return failed("the expression gives NULL")
        if not isinstance(value, int | float | Decimal):
            return unmeasured(f"the expression gives {quantity(str(value))}, not a number")
        if isinstance(value, float) and not math.isfinite(value):
            return failed(f"the expression gives {value}")
        return Reading(int(value) if isinstance(value, bool) else tidy(value))

    return Recipe((Part(f"({subject.arguments[0]})", simple=False),), finish)
