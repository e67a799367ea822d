"""Analyzers for the row patterns, which count failing rows, and for the column patterns."""

import re
from collections.abc import Callable
from datetime import UTC

from ondatra_tui.checks.clock import DAY, MICROS
from ondatra_tui.checks.reading import Reading, steady
from ondatra_tui.checks.recipe import BUCKET, DERIVED, Part, Recipe, Subject, count, count_where, distinct, values_of
from ondatra_tui.errors import Invalid
from ondatra_tui.sql.types import ZONED, is_float, is_integer, is_number, is_time

_NUMBER = re.compile(r"[-+]?(\d++\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
EMAIL = r"[^@\s.]+(\.[^@\s.]+)*@[^@\s.]+(\.[^@\s.]+)+"
UUID = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def offending(condition: str, derived: str | None = None) -> Recipe:
    return Recipe((count_where(condition), count()), Reading, f"WHERE {condition}", derived)


def holds(template: str) -> Callable[[Subject], Recipe]:
    """Fail rows where the template is false. It may use {text}, the column as text, and the arguments {0}, {1}..."""

    def recipe(subject: Subject) -> Recipe:
        text = subject.text if subject.names else ""
        return offending(f"NOT ({template.format(*subject.arguments, text=text)})")

    return recipe


def spelled_like(regex: str) -> Callable[[Subject], Recipe]:
    return lambda subject: offending(f"NOT regexp_full_match({subject.text}, '{regex}')")


def not_null(subject: Subject) -> Recipe:
    parts = (count(subject.column), count())
    return Recipe(parts, lambda filled, rows: Reading(rows - filled, rows), f"WHERE {subject.column} IS NULL")


def not_empty(subject: Subject) -> Recipe:
    return offending(rf"{subject.column} IS NULL OR regexp_full_match({subject.text}, '[\s\v\pZ]*')")


def compared(subject: Subject) -> Recipe:
    op, other = subject.arguments
    if op not in {"=", "<>"} and _text_against_number(subject, other):
        return _only_if_empty(subject)
    return _comparison(subject, f"{subject.column} {op} ({other})", other)


def between(subject: Subject) -> Recipe:
    low, high = subject.arguments
    if _text_against_number(subject, low, high):
        return _only_if_empty(subject)
    return _comparison(subject, f"{subject.column} BETWEEN ({low}) AND ({high})", low, high)


def _text_against_number(subject: Subject, *others: str) -> bool:
    return subject.type == "VARCHAR" and any(map(_NUMBER.fullmatch, others))


def _only_if_empty(subject: Subject) -> Recipe:
    """Accept a column of the wrong type only if it has no values: a CSV reader types such a column as text."""
    parts = (count(subject.column), count())
    return Recipe(parts, lambda filled, rows: subject.not_a_number if filled else Reading(0, rows))


def listed(op: str) -> Callable[[Subject], Recipe]:
    def recipe(subject: Subject) -> Recipe:
        items = list(subject.arguments)
        if is_number(subject.type):  # as text, 1.5 would be rounded to fit an integer column
            items = [item[1:-1] if _NUMBER.fullmatch(item[1:-1]) else item for item in items]
        column, values = subject.text if subject.type.startswith("ENUM") else subject.column, ", ".join(items)
        if op == "IN" and subject.type == "VARCHAR":
            # list_position looks up each value of a compressed column once, while IN tests every row. Values with no
            # exact match fall through to IN, which knows the column's collation.
            unlisted = f"list_position([{values}], {column} COLLATE C) IS NULL"
            return offending(f"CASE WHEN {unlisted} THEN {column} NOT IN ({values}) END")
        return _comparison(subject, f"{column} {op} ({values})")

    return recipe


def _comparison(subject: Subject, condition: str, *others: str) -> Recipe:
    """Build a comparison that NaN fails. DuckDB sorts NaN above every number, so it would pass as large."""
    suspects = [subject.column] if is_float(subject.type) else []
    if is_number(subject.type):
        suspects += [f"TRY_CAST(({other}) AS DOUBLE)" for other in others if not _NUMBER.fullmatch(other)]
    return offending(" OR ".join([f"NOT ({condition})", *(f"isnan({suspect})" for suspect in suspects)]))


def referencing(subject: Subject) -> Recipe:
    key = "other.value::VARCHAR" if subject.type == "VARCHAR" else "other.value"
    keys = f"SELECT {key} FROM {values_of(*subject.arguments)} WHERE other.value IS NOT NULL"
    return offending(f"{subject.column} IS NOT NULL AND {subject.column} NOT IN ({keys})")


def _keys(subject: Subject) -> tuple[Part, Part, str]:
    """Return the number of rows with a complete key, the number of keys, and the condition for a complete key."""
    whole = " AND ".join(f"{column} IS NOT NULL" for column in subject.columns)
    if len(subject.names) == 1:
        return count(subject.column), distinct(subject.column, subject.name), whole
    key = f"CASE WHEN {whole} THEN row({', '.join(subject.columns)}) END"
    return count_where(whole), distinct(key), whole


def _repeats(subject: Subject) -> str:
    return f"row_number() OVER (PARTITION BY {', '.join(subject.columns)}) > 1"


def unique(subject: Subject) -> Recipe:
    filled, keys, whole = _keys(subject)
    return Recipe(
        (filled, keys, count()),
        lambda filled, keys, rows: Reading(filled - keys, rows),
        f"WHERE {whole} QUALIFY {_repeats(subject)}",
    )


def primary_key(subject: Subject) -> Recipe:
    _, keys, whole = _keys(subject)
    offenders = f"QUALIFY NOT ({whole}) OR {_repeats(subject)}"
    return Recipe((keys, count()), lambda keys, rows: Reading(rows - keys, rows), offenders)


def sequential(subject: Subject) -> Recipe:
    (step,) = subject.arguments
    value = subject.column
    if is_time(subject.type):
        # Count hours between instants and days on the wall clock, so that a daylight saving change is not a gap.
        by_instant = subject.type == ZONED and step.endswith("s") and int(step[:-1]) % DAY
        value = (subject.clock._replace(zone=UTC) if by_instant else subject.clock).micros(subject.name, subject.type)
        step = f"{step[:-1]}::HUGEINT * {MICROS}" if step.endswith("s") else f"{step}::DOUBLE * {DAY * MICROS}"
    elif step.endswith("s"):
        raise Invalid(f"a step with a unit needs a date or a timestamp, and {subject.name} is {subject.type}")
    elif is_float(subject.type):
        step = f"{step} * (1 + 1e-9)"
    elif is_integer(subject.type):
        value += "::HUGEINT"
    elif not is_number(subject.type):
        value += "::DECIMAL(38,9)"
    previous = f"lag({value}) OVER (PARTITION BY {BUCKET} ORDER BY {value} ASC)"
    return offending(f"{DERIVED} > {step}", f"{value} - {previous}")


def no_overlap(subject: Subject) -> Recipe:
    """A range with a NULL end is open-ended, so every later one starts inside it."""
    start, end = subject.columns
    order = f"{start} ASC NULLS LAST, {end} ASC NULLS LAST"
    earlier = f"OVER (PARTITION BY {BUCKET} ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    inside = f"{start} < max({end}) {earlier} OR bool_or({end} IS NULL) {earlier}"
    return offending(f"{start} IS NOT NULL AND {DERIVED}", inside)


def _share(recipe: Recipe) -> Recipe:
    def finish(*values: int) -> Reading:
        counted = recipe.finish(*values)
        assert isinstance(counted.value, int) and isinstance(counted.base, int)
        share = steady(100 * counted.value / counted.base) if counted.base else 0.0
        return Reading(share, note=f"{counted.value:,} of {counted.base:,} rows")

    return recipe._replace(finish=finish)


def null_percent(subject: Subject) -> Recipe:
    return _share(not_null(subject))


def duplicate_percent(subject: Subject) -> Recipe:
    return _share(unique(subject))


def distinct_count(subject: Subject) -> Recipe:
    return Recipe((_keys(subject)[1],), Reading)


def filled_count(subject: Subject) -> Recipe:
    return Recipe((count(subject.column),), Reading)
