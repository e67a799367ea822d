"""Analyzers for table-level patterns: size, freshness, reconciliation and schema."""

import math
from datetime import UTC
from decimal import Decimal

from ondatra_tui.checks.analyzers.base import Analyzer, AnalyzerInput, constant, count, count_where, extreme, values_of
from ondatra_tui.checks.analyzers.statistic import EXACT, NOT_FINITE, is_numeric, round_if_float, summed
from ondatra_tui.checks.check import Number
from ondatra_tui.checks.clock import DAY, MICROS, format_time
from ondatra_tui.checks.measurement import Measurement, failed
from ondatra_tui.sql.types import ZONED
from ondatra_tui.text import pluralize

FLOAT_NOISE = 1e-9


def row_count(_: AnalyzerInput) -> Analyzer:
    return Analyzer((count(),), Measurement)


def freshness(inputs: AnalyzerInput) -> Analyzer:
    # A zoned timestamp is already an instant, and the wall clock is ambiguous in the hour that repeats in autumn.
    clock = inputs.clock._replace(zone=UTC) if inputs.type == ZONED else inputs.clock
    micros = clock.micros(inputs.name, inputs.type)
    lasts = DAY * MICROS if inputs.type == "DATE" else 0

    def finish(newest: int | None, ahead: int) -> Measurement:
        ignored = f"; ignored {pluralize(ahead, 'value')} over a day ahead of the clock" if ahead else ""
        if newest is None:
            return failed(f"{inputs.name} has no values{ignored}")
        note = f"newest {format_time(clock.moment(newest))}{ignored}"
        return Measurement(newest_at=clock.moment(newest + lasts).timestamp(), note=note)

    newest = extreme("max", f"CASE WHEN {micros} <= {clock.future_cutoff} THEN {micros} END")
    return Analyzer((newest, count_where(f"{micros} > {clock.future_cutoff}")), finish)


def reconcile_count(inputs: AnalyzerInput) -> Analyzer:
    return Analyzer((count(), constant(f"(SELECT count(*) FROM {inputs.arguments[0]})")), _reconciled)


def reconcile_sum(inputs: AnalyzerInput) -> Analyzer:
    theirs = constant(f"(SELECT sum(other.value0) FROM {values_of(*inputs.arguments)})")
    if is_numeric(inputs):
        return Analyzer((summed(inputs), theirs), _reconciled)
    parts = (count(inputs.column), theirs)
    return Analyzer(parts, lambda filled, other: inputs.not_a_number if filled else _reconciled(0, other))


def _reconciled(ours: Number | None, theirs: Number | None) -> Measurement:
    ours, theirs = ours or 0, theirs or 0
    note = f"{round_if_float(ours):,} here, {round_if_float(theirs):,} there"
    if not isinstance(ours, float) and not isinstance(theirs, float):
        gap = EXACT.abs(EXACT.subtract(ours, theirs))
        return Measurement(int(gap) if gap == int(gap) else gap, EXACT.abs(theirs), note=note)
    if not (math.isfinite(ours) and math.isfinite(theirs)):
        return failed(f"a sum {NOT_FINITE}")
    if math.isclose(ours, theirs, rel_tol=FLOAT_NOISE):
        return Measurement(0, math.fabs(theirs), note=note)
    gap = abs(Decimal(str(round_if_float(ours))) - Decimal(str(round_if_float(theirs))))
    return Measurement(float(gap), math.fabs(theirs), note=note)


def column_exists(inputs: AnalyzerInput) -> Analyzer:
    (name,) = inputs.names
    exists = name in inputs.table
    return Analyzer((), lambda: Measurement(int(exists), note="" if exists else f"there is no column {name}"))


def column_type(inputs: AnalyzerInput) -> Analyzer:
    (wanted,) = inputs.arguments
    actual = inputs.type

    def finish(named: str) -> Measurement:
        any_precision = named.startswith("DECIMAL") and wanted.isalpha()
        same = actual.startswith("DECIMAL") and actual.endswith(")") if any_precision else actual == named
        return Measurement(int(same), note=f"{inputs.name} is {actual}")

    return Analyzer((constant(f"typeof(NULL::{wanted})"),), finish)
