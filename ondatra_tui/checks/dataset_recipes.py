"""Analyzers for table-level patterns: size, freshness, reconciliation and schema."""

import math
from datetime import UTC
from decimal import Decimal

from ondatra_tui.checks.check import Number
from ondatra_tui.checks.clock import DAY, MICROS, spelled
from ondatra_tui.checks.reading import Reading, failed
from ondatra_tui.checks.recipe import Recipe, Subject, constant, count, count_where, extreme, values_of
from ondatra_tui.checks.statistic_recipes import EXACT, NOT_FINITE, is_numeric, summed, tidy
from ondatra_tui.sql.types import ZONED
from ondatra_tui.text import counted

FLOAT_NOISE = 1e-9


def row_count(_: Subject) -> Recipe:
    return Recipe((count(),), Reading)


def freshness(subject: Subject) -> Recipe:
    # A zoned timestamp is already an instant, and the wall clock is ambiguous in the hour that repeats in autumn.
    clock = subject.clock._replace(zone=UTC) if subject.type == ZONED else subject.clock
    micros = clock.micros(subject.name, subject.type)
    lasts = DAY * MICROS if subject.type == "DATE" else 0

    def finish(newest: int | None, ahead: int) -> Reading:
        ignored = f"; ignored {counted(ahead, 'value')} over a day ahead of the clock" if ahead else ""
        if newest is None:
            return failed(f"{subject.name} has no values{ignored}")
        note = f"newest {spelled(clock.moment(newest))}{ignored}"
        return Reading(since=clock.moment(newest + lasts).timestamp(), note=note)

    newest = extreme("max", f"CASE WHEN {micros} <= {clock.horizon} THEN {micros} END")
    return Recipe((newest, count_where(f"{micros} > {clock.horizon}")), finish)


def reconcile_count(subject: Subject) -> Recipe:
    return Recipe((count(), constant(f"(SELECT count(*) FROM {subject.arguments[0]})")), _reconciled)


def reconcile_sum(subject: Subject) -> Recipe:
    theirs = constant(f"(SELECT sum(other.value) FROM {values_of(*subject.arguments)})")
    if is_numeric(subject):
        return Recipe((summed(subject), theirs), _reconciled)
    parts = (count(subject.column), theirs)
    return Recipe(parts, lambda filled, other: subject.not_a_number if filled else _reconciled(0, other))


def _reconciled(ours: Number | None, theirs: Number | None) -> Reading:
    ours, theirs = ours or 0, theirs or 0
    note = f"{tidy(ours):,} here, {tidy(theirs):,} there"
    if not isinstance(ours, float) and not isinstance(theirs, float):
        gap = EXACT.abs(EXACT.subtract(ours, theirs))
        return Reading(int(gap) if gap == int(gap) else gap, EXACT.abs(theirs), note=note)
    if not (math.isfinite(ours) and math.isfinite(theirs)):
        return failed(f"a sum {NOT_FINITE}")
    if math.isclose(ours, theirs, rel_tol=FLOAT_NOISE):
        return Reading(0, math.fabs(theirs), note=note)
    gap = abs(Decimal(str(tidy(ours))) - Decimal(str(tidy(theirs))))
    return Reading(float(gap), math.fabs(theirs), note=note)


def column_exists(subject: Subject) -> Recipe:
    (name,) = subject.names
    exists = name in subject.table
    return Recipe((), lambda: Reading(int(exists), note="" if exists else f"there is no column {name}"))


def column_type(subject: Subject) -> Recipe:
    (wanted,) = subject.arguments
    actual = subject.type

    def finish(named: str) -> Reading:
        any_precision = named.startswith("DECIMAL") and wanted.isalpha()
        same = actual.startswith("DECIMAL") and actual.endswith(")") if any_precision else actual == named
        return Reading(int(same), note=f"{subject.name} is {actual}")

    return Recipe((constant(f"typeof(NULL::{wanted})"),), finish)
