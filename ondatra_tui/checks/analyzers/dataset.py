"""Analyzers for the patterns that measure a table as a whole: statistics, size, freshness, reconciliation, schema."""

import math
from collections.abc import Callable
from datetime import UTC
from decimal import Context, Decimal, localcontext
from typing import Any

from ondatra_tui.checks.analyzers.base import (
    DERIVED,
    SLICE,
    Aggregate,
    Analyzer,
    AnalyzerInput,
    Inexact,
    count,
    count_where,
    extreme,
    values_of,
)
from ondatra_tui.checks.check import Number
from ondatra_tui.checks.clock import DAY, MICROS, format_time
from ondatra_tui.checks.measurement import Measurement, errored, failed, no_values, round_float_noise, skipped
from ondatra_tui.sql.types import exact_text, is_float, is_time, is_zoned, scale
from ondatra_tui.text import format_value, pluralize

EXACT = Context(prec=60)
FLOAT_NOISE = 1e-9
_DOUBLES_TELL_APART = 10**14
_NOT_FINITE = "holds a NaN or an infinity"
_SMALL_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT"}


def _summed(inputs: AnalyzerInput) -> Aggregate:
    if is_float(inputs.type):  # Kahan summation gives the same total whatever the order of the rows
        return Aggregate(f"fsum({inputs.column})", "fsum", float_sum_of=inputs.column)
    return Aggregate(f"sum({inputs.number})", "sum")


def _statistic(
    inputs: AnalyzerInput, parts: tuple[Aggregate, ...], finish: Callable[..., Measurement], order: str = ""
) -> Analyzer:
    """Build a statistic that fails on no values, NaN or infinity. The callback takes the count first."""
    nothing = no_values(f"{inputs.name} has no values")
    if not inputs.is_numeric:
        return Analyzer((count(inputs.column),), lambda filled: inputs.not_a_number if filled else nothing)
    edges = (extreme("min", inputs.column), extreme("max", inputs.column)) if is_float(inputs.type) else ()

    def guarded(filled: int, *values: Any) -> Measurement:
        if not filled:
            return nothing
        if not all(math.isfinite(value) for value in values if isinstance(value, float)):
            return failed(f"{inputs.name} {_NOT_FINITE}")
        return finish(filled, *values[len(edges) :])

    finite = f"isfinite({inputs.column})"
    ranking = f"{finite} ASC, {order}" if edges else order
    offenders = f"WHERE {inputs.column} IS NOT NULL ORDER BY {ranking}" if order else f"WHERE NOT {finite}"
    return Analyzer((count(inputs.column), *edges, *parts), guarded, offenders if order or edges else None)


def _rounded(value: Number) -> Number:
    return round_float_noise(value) if isinstance(value, float) else value


def _mean(total: Number, filled: int) -> Number:
    return total / filled if isinstance(total, float) else EXACT.divide(total, filled)


def total(inputs: AnalyzerInput) -> Analyzer:
    return _statistic(inputs, (_summed(inputs),), lambda _, total: Measurement(_rounded(total)))


def mean(inputs: AnalyzerInput) -> Analyzer:
    return _statistic(inputs, (_summed(inputs),), lambda filled, total: Measurement(_rounded(_mean(total, filled))))


def _with_deviation(
    inputs: AnalyzerInput, aggregates: tuple[Aggregate, ...], compute: Callable[..., Measurement], order: str = ""
) -> Analyzer:
    """A statistic whose `compute` takes the sample standard deviation after the count."""
    value = inputs.number
    if inputs.type not in _SMALL_INTEGERS:
        # DuckDB raises on a NaN, which would abort the whole scan.
        finite = f"CASE WHEN isfinite({value}) THEN {value} END" if is_float(inputs.type) else value
        deviation = Aggregate(f"stddev_samp({finite})", deviation_of=finite)
        return _statistic(inputs, (deviation, *aggregates), compute, order)

    # For small integers a sum of squares is exact, and five times faster.
    def from_squares(filled: int, total: int, squares: int, *values: Any) -> Measurement:
        spread = math.sqrt((filled * squares - total * total) / (filled * (filled - 1))) if filled > 1 else None
        return compute(filled, spread, *values)

    squares = Aggregate(f"sum({value}::BIGINT * {value})", "sum")
    return _statistic(inputs, (_summed(inputs), squares, *aggregates), from_squares, order)


def stddev(inputs: AnalyzerInput) -> Analyzer:
    def finish(_: int, spread: float | None) -> Measurement:
        return skipped("one value has no spread") if spread is None else Measurement(float(f"{spread:.12g}"))

    return _with_deviation(inputs, (), finish)


def zscore(inputs: AnalyzerInput) -> Analyzer:
    def finish(filled: int, spread: float | None, low: Number, high: Number, total: Number) -> Measurement:
        if low == high or not spread:
            return Measurement(0)
        centre = Decimal(_mean(total, filled))
        return Measurement(float(f"{float(max(Decimal(high) - centre, centre - Decimal(low))) / spread:.12g}"))

    value = inputs.number
    parts = (extreme("min", value), extreme("max", value), _summed(inputs))
    return _with_deviation(inputs, parts, finish, f"abs({value} - avg({value}) OVER ()) DESC")


def percentile(inputs: AnalyzerInput) -> Analyzer:
    """Compute a percentile in doubles, since DuckDB rounds an interpolated decimal to the column's scale."""
    value, (fraction,) = inputs.number, inputs.arguments
    part = Aggregate(f"quantile_cont({value}::DOUBLE, {fraction})", percentile_of=(f"{value}::DOUBLE", float(fraction)))
    if is_float(inputs.type) or not inputs.is_numeric:
        return _statistic(inputs, (part,), lambda _, result: Measurement(_rounded(result) if result % 1 else result))
    places = scale(inputs.type) + len(fraction.partition(".")[2])

    def finish(_: int, result: float, low: Number, high: Number) -> Measurement:
        if max(-low, high) * 10**places >= _DOUBLES_TELL_APART:
            raise Inexact(_exact_percentile(inputs, fraction))
        return Measurement(Decimal(f"{result:.{places}f}"))

    return _statistic(inputs, (part, extreme("min", value), extreme("max", value)), finish)


def _exact_percentile(inputs: AnalyzerInput, fraction: str) -> Analyzer:
    """Sort the column to find the two values that the percentile lies between."""
    value, own = inputs.number, f"PARTITION BY {SLICE}"

    def finish(filled: int, low: int | Decimal, high: int | Decimal) -> Measurement:
        with localcontext(EXACT):
            return Measurement(low + (high - low) * (Decimal(fraction) * (filled - 1) % 1))

    rank = f"row_number() OVER ({own} ORDER BY {value} ASC NULLS LAST) - 1"
    sides = (extreme(f, f"CASE WHEN {DERIVED} {op} 0 THEN {value} END") for f, op in (("max", "<="), ("min", ">=")))
    past_it = f"{rank} - {fraction} * (count({value}) OVER ({own}) - 1)"
    return _statistic(inputs, tuple(sides), finish)._replace(window_expr=past_it)


def min_or_max(function: str, inputs: AnalyzerInput) -> Analyzer:
    order = f"{exact_text(inputs.column, inputs.type)} {'DESC' if function == 'max' else 'ASC'}"
    part = extreme(function, exact_text(inputs.number, inputs.type))
    as_text = part._replace(cast="::VARCHAR")
    if inputs.type == "FLOAT":  # as a double, its 0.1 would be 0.10000000149
        return _statistic(inputs, (as_text,), lambda _, text: Measurement(float(text)), order)
    temporal = is_time(inputs.type) or inputs.type == "TIME"
    if not temporal and not inputs.type.startswith(("VARCHAR", "ENUM", "UUID")):
        return _statistic(inputs, (part,), lambda _, value: Measurement(value), order)

    def finish(text: str | None) -> Measurement:
        return no_values(f"{inputs.name} has no values") if text is None else Measurement(text, temporal=temporal)

    return Analyzer((as_text,), finish, f"WHERE {inputs.column} IS NOT NULL ORDER BY {order}")


def custom_metric(inputs: AnalyzerInput) -> Analyzer:
    def finish(value: object) -> Measurement:
        if value is None:
            return no_values("the expression gives NULL")
        if not isinstance(value, int | float | Decimal):
            return errored(f"the expression gives {format_value(str(value))}, not a number")
        if isinstance(value, float) and not math.isfinite(value):
            return failed(f"the expression gives {value}")
        return Measurement(int(value) if isinstance(value, bool) else _rounded(value))

    return Analyzer((Aggregate(f"({inputs.arguments[0]})", windowable=False),), finish)


def row_count(_: AnalyzerInput) -> Analyzer:
    return Analyzer((count(),), Measurement)


def freshness(inputs: AnalyzerInput) -> Analyzer:
    # A zoned timestamp is already an instant, and the wall clock is ambiguous in the hour that repeats in autumn.
    clock = inputs.clock._replace(zone=UTC) if is_zoned(inputs.type) else inputs.clock
    micros = clock.micros(inputs.name, inputs.type)
    lasts = DAY * MICROS if inputs.type == "DATE" else 0

    def finish(newest: int | None, ahead: int) -> Measurement:
        ignored = f"; ignored {pluralize(ahead, 'value')} over a day ahead of the clock" if ahead else ""
        if newest is None:
            return failed(f"{inputs.name} has no values{ignored}")
        note = f"newest {format_time(clock.moment(newest).astimezone(inputs.clock.zone))}{ignored}"
        return Measurement(newest_at=clock.moment(newest + lasts).timestamp(), note=note)

    newest = extreme("max", f"CASE WHEN {micros} <= {clock.future_cutoff} THEN {micros} END")
    return Analyzer((newest, count_where(f"{micros} > {clock.future_cutoff}")), finish)


def reconcile_count(inputs: AnalyzerInput) -> Analyzer:
    return Analyzer((count(), Aggregate(f"(SELECT count(*) FROM {inputs.arguments[0]})", "max")), _reconciled)


def reconcile_sum(inputs: AnalyzerInput) -> Analyzer:
    theirs = Aggregate(f"(SELECT sum(other.value0) FROM {values_of(*inputs.arguments)})", "max")
    if inputs.is_numeric:
        return Analyzer((_summed(inputs), theirs), _reconciled)
    parts = (count(inputs.column), theirs)
    return Analyzer(parts, lambda filled, other: inputs.not_a_number if filled else _reconciled(0, other))


def _reconciled(ours: Number | None, theirs: Number | None) -> Measurement:
    ours, theirs = ours or 0, theirs or 0
    note = f"{_rounded(ours):,} here, {_rounded(theirs):,} there"
    if not isinstance(ours, float) and not isinstance(theirs, float):
        gap = EXACT.abs(EXACT.subtract(ours, theirs))
        return Measurement(int(gap) if gap == int(gap) else gap, EXACT.abs(theirs), note=note)
    if not (math.isfinite(ours) and math.isfinite(theirs)):
        return failed(f"a sum {_NOT_FINITE}")
    if math.isclose(ours, theirs, rel_tol=FLOAT_NOISE):
        return Measurement(0, math.fabs(theirs), note=note)
    gap = abs(Decimal(str(_rounded(ours))) - Decimal(str(_rounded(theirs))))
    return Measurement(float(gap), math.fabs(theirs), note=note)


def column_exists(inputs: AnalyzerInput) -> Analyzer:
    exists = inputs.name in inputs.table
    return Analyzer((), lambda: Measurement(int(exists), note="" if exists else f"there is no column {inputs.name}"))


def column_type(inputs: AnalyzerInput) -> Analyzer:
    (wanted,) = inputs.arguments
    actual = inputs.type

    def finish(named: str) -> Measurement:
        any_precision = named.startswith("DECIMAL") and wanted.isalpha()
        same = actual.startswith("DECIMAL") and actual.endswith(")") if any_precision else actual == named
        return Measurement(int(same), note=f"{inputs.name} is {actual}")

    return Analyzer((Aggregate(f"typeof(NULL::{wanted})", "max"),), finish)
