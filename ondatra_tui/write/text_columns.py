"""Guards against text where it does harm: in a column of numbers, times or booleans, and in a cursor."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import ZONED, Columns, is_float, is_nested, is_number, is_time, scale
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import one_line

_TEXT = "VARCHAR"
_FIELD = re.compile(r'(?:^|("[^"]*"|\w+) )([A-Z]+\b(?:\(\d+,\d+\))?)')  # a field of a struct, and its type
_WHOLE, _DAY, _CLOCK = r"[-+]?(0|[1-9]\d*)", r"\d{4}-\d\d-\d\d", r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_SPELLINGS = {
    "BOOLEAN": r"\w+",
    "DATE": rf"{_DAY}([ T]00:00(:00)?)?",
    "TIME": _CLOCK,
    "TIMESTAMP": rf"{_DAY}([ T]{_CLOCK})?",
    ZONED: rf"{_DAY}([ T]{_CLOCK} ?(Z|[-+][\d:]+)?)?",
}
_NOT_ISO = (
    r"^(\d\d?[-/.]\d\d?[-/.]\d\d|\d{4}[/.]\d\d?[/.]\d|\d{4}-(\d\d?-)?\d\b|\d{4}-\d\d-\d\d[ T](\d:|.*[ap]m$))"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d"
)
_ISO_DIGITS = r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?"


class Reading(NamedTuple):
    """The type in which to read a column that has arrived as text, and SQL for whether a row's value does not fit."""

    type: str
    misfit: str


def guarded_columns(conn: Connection, table: str) -> Columns:
    """The columns of a table that hold numbers, times or booleans."""
    typed = {name: type_ for name, type_ in conn.columns(table).items() if _typed_fields(type_)}
    empty = list(typed)
    for rows in (f"(FROM {table} LIMIT 100)", table):  # the first rows usually settle it
        if empty:
            counts = conn.row(f"SELECT {', '.join(f'count({identifier(name)})' for name in empty)} FROM {rows}")
            empty = [name for name, count in zip(empty, counts, strict=True) if not count]
    return Columns((name, type_) for name, type_ in typed.items() if name not in empty)


def text_readings(conn: Connection, stored: Columns, relation: str, columns: Columns) -> dict[str, Reading]:
    """For each stored column that a relation has as text, the stored type, or a wider one if more values fit that."""
    readings = {}
    for name, type_ in columns.items():
        if name in stored and _typed_fields(stored[name]) & _text_fields(type_):
            wider = ["BIGINT", "DOUBLE"] if is_number(stored[name]) else ["TIMESTAMP"] if stored[name] == "DATE" else []
            choices = [Reading(one, _misfit(identifier(name), type_, one)) for one in (stored[name], *wider)]
            counts = conn.row(
                f"SELECT {', '.join(f'count(*) FILTER ({one.misfit})' for one in choices)} FROM {relation}"
            )
            readings[name] = choices[counts.index(min(counts))]
    return readings


def any_misfit(readings: Mapping[str, Reading]) -> str:
    return " OR ".join(reading.misfit for reading in readings.values())


def as_read(relation: str, readings: Mapping[str, Reading]) -> str:
    """A query for the rows whose values all fit, in the types that they fit."""
    cells = ", ".join(f"{identifier(name)}::{reading.type} AS {identifier(name)}" for name, reading in readings.items())
    return f"SELECT * REPLACE ({cells}) FROM {relation} WHERE NOT ({any_misfit(readings)})"


def _typed_fields(type_: str) -> set[str]:
    return {name for name, leaf in _FIELD.findall(type_) if is_number(leaf) or is_time(leaf) or leaf in _SPELLINGS}


def _text_fields(type_: str) -> set[str]:
    return {name for name, leaf in _FIELD.findall(type_) if leaf == _TEXT}


def _misfit(column: str, text_type: str, type_: str) -> str:
    """A cast alone would round 1.5 to 2 and read 007 as 7, so the text has to be a plain spelling of its value."""
    value = f"TRY_CAST({column} AS {type_})"
    fits = f"TRY_CAST({value} AS {text_type}) = {column}"
    if is_float(type_):
        digits = f"len(trim(regexp_replace({column}, '[eE].*|\\D', '', 'g'), '0')) <= {15 if type_ == 'DOUBLE' else 6}"
        spelling = rf"{_WHOLE}(\.\d*)?([eE][-+]?\d\d?)?"
    else:
        digits = "true"
        spelling = rf"{_WHOLE}(\.\d{{0,{scale(type_)}}}0*)?" if is_number(type_) else _SPELLINGS.get(type_, "")
    if spelling and not is_nested(text_type):
        fits += f" OR {value} IS NOT NULL AND {digits} AND regexp_full_match(trim({column}), '{spelling}')"
    return f"({column} IS NOT NULL AND NOT coalesce({fits}, false))"


def check_text_cursor(conn: Connection, name: str, *relations: str) -> None:
    """Raises InputError if a cursor is text that does not sort as its values do."""
    values = " UNION ALL ".join(f"SELECT {identifier(name)}::VARCHAR AS v FROM {relation}" for relation in relations)
    date, number, smallest, lengths, prefixes, not_days = conn.row(
        f"SELECT min(v) FILTER (regexp_matches(v, {literal(_NOT_ISO)}, 'i')), "
        r"bool_and(regexp_full_match(v, '\D*\d+|-?\d+\.\d+')), min(v), count(DISTINCT len(v)), "
        r"count(DISTINCT regexp_extract(v, '^\D*')), "
        f"count_if(NOT regexp_full_match(v, {literal(_ISO_DIGITS)})) FROM ({values})"
    )
    unpadded = number and prefixes == 1 and not_days and (lengths > 1 or re.match(r"[1-9]|0$", smallest))
    if date or unpadded:
        what, cast = ("dates that are not ISO", "strptime") if date else ("numbers that are not padded", "::BIGINT")
        raise InputError(
            f"@incremental {name} is text with {what}, such as {one_line(literal(date or smallest), 60)}. "
            f"That sorts in the wrong order, so rows would be missed. Cast it in the query, as with {cast}"
        )
