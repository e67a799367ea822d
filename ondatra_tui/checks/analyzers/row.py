"""Analyzers for the row patterns, which count failing rows, and for the column patterns."""

import re
from collections.abc import Iterable
from datetime import UTC

from ondatra_tui.checks.analyzers.base import (
    DERIVED,
    SLICE,
    Aggregate,
    Analyzer,
    AnalyzerInput,
    AnalyzerOf,
    count,
    count_where,
    distinct,
    values_of,
)
from ondatra_tui.checks.clock import DAY, MICROS
from ondatra_tui.checks.measurement import Measurement, round_float_noise
from ondatra_tui.errors import InputError
from ondatra_tui.sql.types import is_float, is_integer, is_number, is_time, is_zoned

_NUMBER = re.compile(r"[-+]?(\d++\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_INVISIBLE = r"\pZ\p{Cc}\p{Cf}"  # spaces, control characters and zero-width marks; \s covers only ASCII
_PART = f"[^@.{_INVISIBLE}]+"
EMAIL = rf"{_PART}(\.{_PART})*@{_PART}(\.{_PART})+"
UUID = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def offending(condition: str, derived: str | None = None) -> Analyzer:
    """Count the rows that meet a condition, which may read the window expression `derived` as DERIVED."""
    offenders = count_where(condition)
    return Analyzer((offenders, count()), Measurement, f"WHERE {condition}", derived, offenders.sql)


def predicate(template: str) -> AnalyzerOf:
    """Fail rows where the template is false. It may use {text}, the column as text, and the arguments {0}, {1}..."""
    return lambda inputs: offending(f"NOT ({template.format(*inputs.arguments, text=inputs.text)})")


def matches_regex(regex: str) -> AnalyzerOf:
    return lambda inputs: offending(f"NOT regexp_full_match({inputs.text}, '{regex}')")


def _beyond(total: Aggregate, sound: Aggregate, failing_rows_sql: str, *repeated_key: str) -> Analyzer:
    """Count as offending the rows that `total` counts and `sound` does not."""

    def compute(counted: int, sound_rows: int, rows: int) -> Measurement:
        return Measurement(counted - sound_rows, rows)

    offenders = f"{total.sql} - {sound.sql}"
    return Analyzer((total, sound, count()), compute, failing_rows_sql, None, offenders, repeated_key)


def not_null(inputs: AnalyzerInput) -> Analyzer:
    return _beyond(count(), count(inputs.column), f"WHERE {inputs.column} IS NULL")


def not_empty(inputs: AnalyzerInput) -> Analyzer:
    return offending(f"{inputs.column} IS NULL OR regexp_full_match({inputs.text}, '[{_INVISIBLE}]*')")


def compared(inputs: AnalyzerInput) -> Analyzer:
    op, other = inputs.arguments
    if op not in {"=", "<>"} and inputs.type == "VARCHAR" and _NUMBER.fullmatch(other):
        return _only_if_empty(inputs)
    return _comparison(inputs, f"{inputs.column} {op} ({other})", other)


def between(inputs: AnalyzerInput) -> Analyzer:
    low, high = inputs.arguments
    if inputs.type == "VARCHAR" and any(map(_NUMBER.fullmatch, inputs.arguments)):
        return _only_if_empty(inputs)
    return _comparison(inputs, f"{inputs.column} BETWEEN ({low}) AND ({high})", low, high)


def _only_if_empty(inputs: AnalyzerInput) -> Analyzer:
    """Accept a column of the wrong type only if it has no values: a CSV reader types such a column as text."""
    parts = (count(inputs.column), count())
    return Analyzer(
        parts, lambda filled, rows: inputs.not_a_number if filled else Measurement(0, rows), offenders_sql=parts[0].sql
    )


def in_list(op: str, inputs: AnalyzerInput) -> Analyzer:
    items = list(inputs.arguments)
    if inputs.sql_casts:
        return offending(f"NOT ({inputs.column} {op} ({', '.join(items)}))")
    if is_number(inputs.type):  # as text, 1.5 would be rounded to fit an integer column
        items = [item[1:-1] if _NUMBER.fullmatch(item[1:-1]) else item for item in items]
    column, values = inputs.text if inputs.type.startswith("ENUM") else inputs.column, ", ".join(items)
    if op == "IN" and inputs.type == "VARCHAR":
        # list_position looks up each value of a compressed column once, while IN tests every row. Values with no
        # exact match fall through to IN, which knows the column's collation.
        unlisted = f"list_position([{values}], {column} COLLATE C) IS NULL"
        return offending(f"CASE WHEN {unlisted} THEN {column} NOT IN ({values}) END")
    return _comparison(inputs, f"{column} {op} ({values})")


def _comparison(inputs: AnalyzerInput, condition: str, *others: str) -> Analyzer:
    """Build a comparison that NaN fails. DuckDB sorts NaN above every number, so it would pass as large."""
    suspects = [inputs.column] if is_float(inputs.type) else []
    if is_number(inputs.type):
        suspects += [f"TRY_CAST(({other}) AS DOUBLE)" for other in others if not _NUMBER.fullmatch(other)]
    return offending(" OR ".join([f"NOT ({condition})", *(f"isnan({suspect})" for suspect in suspects)]))


def referencing(inputs: AnalyzerInput) -> Analyzer:
    """Fail rows whose columns all have a value, and match no row of the other table."""
    others = [f"other.value{at}" for at in range(len(inputs.names))]
    if inputs.sql_casts:  # a join casts text to the other side's type, which IN refuses to do
        known = f"(SELECT other.value0 AS _ondatra_key FROM {values_of(*inputs.arguments)})"
        matches = f"FROM {known} WHERE _ondatra_key = {inputs.column}"
        return offending(f"{inputs.column} IS NOT NULL AND NOT EXISTS ({matches})")
    keys = (
        f"{other}::VARCHAR" if inputs.table[name] == "VARCHAR" else other
        for name, other in zip(inputs.names, others, strict=True)
    )
    known = f"SELECT {', '.join(keys)} FROM {values_of(*inputs.arguments)} WHERE {_all_filled(others)}"
    return offending(f"{_all_filled(inputs.columns)} AND ({', '.join(inputs.columns)}) NOT IN ({known})")


def _all_filled(columns: Iterable[str]) -> str:
    return " AND ".join(f"{column} IS NOT NULL" for column in columns)


def _keys(inputs: AnalyzerInput) -> tuple[Aggregate, Aggregate, str]:
    """Return the number of rows with a complete key, the number of keys, and the condition for a complete key."""
    whole = _all_filled(inputs.columns)
    if len(inputs.names) == 1:
        return count(inputs.column), distinct(inputs.column, inputs.name), whole
    key = f"CASE WHEN {whole} THEN row({', '.join(inputs.columns)}) END"
    return count_where(whole), distinct(key, *inputs.names), whole


def _repeats(inputs: AnalyzerInput) -> str:
    return f"row_number() OVER (PARTITION BY {', '.join(inputs.columns)}) > 1"


def unique(inputs: AnalyzerInput) -> Analyzer:
    filled, keys, whole = _keys(inputs)
    return _beyond(filled, keys, f"WHERE {whole} QUALIFY {_repeats(inputs)}", *inputs.columns)


def primary_key(inputs: AnalyzerInput) -> Analyzer:
    _, keys, whole = _keys(inputs)
    return _beyond(count(), keys, f"QUALIFY NOT ({whole}) OR {_repeats(inputs)}", *inputs.columns)


def sequential(inputs: AnalyzerInput) -> Analyzer:
    (step,) = inputs.arguments
    value = inputs.column
    if is_time(inputs.type):
        # Count hours between instants and days on the wall clock, so that a daylight saving change is not a gap.
        by_instant = is_zoned(inputs.type) and step.endswith("s") and int(step[:-1]) % DAY
        value = (inputs.clock._replace(zone=UTC) if by_instant else inputs.clock).micros(inputs.name, inputs.type)
        step = f"{step[:-1]}::HUGEINT * {MICROS}" if step.endswith("s") else f"{step}::DOUBLE * {DAY * MICROS}"
    elif step.endswith("s"):
        raise InputError(f"a step with a unit needs a date or a timestamp, and {inputs.name} is {inputs.type}")
    elif is_float(inputs.type):
        step = f"{step} * (1 + 1e-9)"
    elif is_integer(inputs.type):
        value += "::HUGEINT"
    elif not is_number(inputs.type):
        value += "::DECIMAL(38,9)"
    previous = f"lag({value}) OVER (PARTITION BY {SLICE} ORDER BY {value} ASC)"
    return offending(f"{DERIVED} > {step}", f"{value} - {previous}")


def no_overlap(inputs: AnalyzerInput) -> Analyzer:
    """A range with a NULL end is open-ended, so every later one starts inside it."""
    start, end = inputs.columns
    order = f"{start} ASC NULLS LAST, {end} ASC NULLS LAST"
    earlier = f"OVER (PARTITION BY {SLICE} ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    inside = f"{start} < max({end}) {earlier} OR bool_or({end} IS NULL) {earlier}"
    return offending(f"{start} IS NOT NULL AND {DERIVED}", inside)


def percent_of_rows(counter: AnalyzerOf, inputs: AnalyzerInput) -> Analyzer:
    """Give the offending rows that another analyzer counts as a percentage."""
    analyzer = counter(inputs)

    def finish(*values: int) -> Measurement:
        offenders, rows = analyzer.compute(*values)[:2]
        assert isinstance(offenders, int) and isinstance(rows, int)
        share = round_float_noise(100 * offenders / rows) if rows else 0.0
        return Measurement(share, note=f"{offenders:,} of {rows:,} rows")

    return analyzer._replace(compute=finish)


def distinct_count(inputs: AnalyzerInput) -> Analyzer:
    return Analyzer((_keys(inputs)[1],), Measurement)


def filled_count(inputs: AnalyzerInput) -> Analyzer:
    return Analyzer((count(inputs.column),), Measurement)
