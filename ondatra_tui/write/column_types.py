"""Chooses a stored column's type when new rows have another. No value is rounded or cut, and none turns into text."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import TEXT, ZONED, Columns, is_float, is_integer, is_nested, is_number, is_time, scale
from ondatra_tui.store.connection import Connection, duckdb

Role = Literal["value", "key", "cursor"]
"""A column's role in a load. Text can hold any value, but preserves neither equality nor order."""

_LEAF = re.compile(r"(?:^| )([A-Z_]+\b(?:\(\d+,\d+\))?)")  # a type, which may be inside a nested one
_WHOLE, _DAY, _CLOCK = r"[-+]?(0|[1-9]\d*)", r"\d{4}-\d\d-\d\d", r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_SPELLINGS = {
    "BOOLEAN": r"\w+",
    "DATE": rf"{_DAY}([ T]00:00(:00)?)?",
    "TIME": _CLOCK,
    "TIMESTAMP": rf"{_DAY}([ T]{_CLOCK})?",
    "TIMESTAMP_NS": rf"{_DAY}([ T]{_CLOCK})?",
    ZONED: rf"{_DAY}([ T]{_CLOCK} ?(Z|[-+][\d:]+)?)?",
}


class IncompatibleSchema(InputError):
    """Raised when the result does not fit the stored table, and loading it would change, lose or double values."""


class Side(NamedTuple):
    """One side of a load: a relation, and the column's type in it."""

    relation: str
    type: str


def type_after_load(conn: Connection, name: str, stored: Side, result: Side, role: Role) -> str:
    """The type that a stored column needs to take the result's values. Raises IncompatibleSchema if none fits."""
    common = common_type(conn, name, stored, result, role)
    clash = f"{name} is stored as {stored.type} and arrives as {result.type}"
    if not common:
        duty = "" if role == "value" else f" and still works as a {role}"
        raise IncompatibleSchema(f"{clash}, and no type holds the values of both{duty}")
    if common == stored.type == TEXT and _spelling_is_lost(conn, name, stored, result):
        raise IncompatibleSchema(
            f"{clash}, and as text a value could change, as NO does to false and 1.10 to 1.1. "
            "Read the column as text where it comes from, or cast it in the query"
        )
    return common


def is_retyped(conn: Connection, name: str, stored: Side, result: Side, common: str) -> bool:
    """Whether a column's new type is worth a note. Numbers or times that fit the stored type are not."""
    alike = any(is_kind(stored.type) and is_kind(result.type) for is_kind in (is_number, is_time))
    if stored.type == result.type or (alike and common == stored.type):
        return False
    return has_values(conn, name, stored) and has_values(conn, name, result)


def has_values(conn: Connection, name: str, side: Side) -> bool:
    return conn.exists(side.relation, f"{identifier(name)} IS NOT NULL")


def common_type(conn: Connection, name: str, stored: Side, result: Side, role: Role = "value") -> str | None:
    """Return a type that holds every value of this column on both sides, if there is one."""
    if stored.type == result.type:
        return stored.type
    column = identifier(name)
    # A column with no values says nothing about its type: a CSV reader calls it text.
    for side, other in ((result, stored), (stored, result)):
        if not has_values(conn, name, side):
            return other.type
    if "JSON" in stored.type:  # the type of what has been empty so far, which gives way to that of the first values
        before, after = (_filled_json(value) for value in (column, f"TRY_CAST({column}::JSON AS {result.type})"))
        if is_nested(result.type) and not conn.exists(stored.relation, f"{before} IS DISTINCT FROM {after}"):
            return result.type
    both = f"(SELECT {column} FROM {stored.relation} UNION ALL SELECT {column} FROM {result.relation})"
    wide = conn.columns(both)[name]
    candidates = [stored.type, wide] if wide == TEXT else [wide, stored.type, result.type]
    for candidate in dict.fromkeys(candidates):
        if candidate == TEXT and not _text_will_do(conn, column, stored, result, role):
            continue
        if _survives(conn, column, result, candidate) and _survives(conn, column, stored, candidate):
            return candidate
    return None


def _filled_json(value: str) -> str:
    """SQL for a value as JSON, without commas and the fields that are null."""
    return f"""regexp_replace({value}::JSON::VARCHAR, '"[^"]*":null|,', '', 'g')"""


def _survives(conn: Connection, column: str, side: Side, candidate: str) -> bool:
    there_and_back = f"TRY_CAST(TRY_CAST({column} AS {candidate}) AS {side.type})"
    return side.type == candidate or not conn.exists(side.relation, f"{there_and_back} IS DISTINCT FROM {column}")


def _spelling_is_lost(conn: Connection, name: str, stored: Side, result: Side) -> bool:
    """Whether a reader may have guessed the result's type from text that a cast would not give back."""
    may_differ = result.type == "BOOLEAN" or is_float(result.type)
    if is_time(result.type):  # it is safe if the stored text spells its times as the cast does
        column = identifier(name)
        may_differ = not conn.exists(stored.relation, f"TRY_CAST({column} AS {result.type})::{TEXT} = {column}")
    return may_differ and has_values(conn, name, result)


def _text_will_do(conn: Connection, column: str, stored: Side, result: Side, role: Role) -> bool:
    """Return whether text is safe: not if '9' would sort after '10' in a watermark, or '1.50' and '1.5' split a key."""
    if role == "value":
        return True
    if role == "cursor" and stored.type != TEXT:
        return False
    text, typed = (stored, result) if stored.type == TEXT else (result, stored)
    read = f"TRY_CAST({column} AS {typed.type})"
    respelled = f"{read}::{TEXT} <> {column}::{TEXT} AND {read} IN (SELECT {column} FROM {typed.relation})"
    if is_time(typed.type) or is_number(typed.type):
        # A reader knows more spellings than a cast does, such as 13/03/2024 and 1,5, so these may be stored keys too.
        readable = "[-+]?[0-9]+([ ,.''][0-9]{3})+" if is_integer(typed.type) else ".*[0-9].*"
        other_spelling = f"{read}::{TEXT} IS DISTINCT FROM {column}::{TEXT}"
        respelled += f" OR {other_spelling} AND regexp_full_match({column}::{TEXT}, '{readable}')"
    return not conn.exists(text.relation, respelled)


class Conversion(NamedTuple):
    """The type in which to read a column that has arrived as text, and SQL for whether a row's value does not fit."""

    type: str
    misfit: str


def guarded_columns(conn: Connection, table: str) -> Columns:
    """The columns of a table that hold numbers, times or booleans."""
    typed = {name: type_ for name, type_ in conn.columns(table).items() if _has_typed_values(type_)}
    empty = list(typed)
    for rows in (f"(FROM {table} LIMIT 100)", table):  # the first rows usually settle it
        if empty:
            counts = conn.row(f"SELECT {', '.join(f'count({identifier(name)})' for name in empty)} FROM {rows}")
            empty = [name for name, count in zip(empty, counts, strict=True) if not count]
    return Columns((name, type_) for name, type_ in typed.items() if name not in empty)


def text_conversions(conn: Connection, stored: Columns, relation: str, columns: Columns) -> dict[str, Conversion]:
    """For each stored column that a relation has as text, the stored type, or a wider one if more values fit that."""
    conversions = {}
    for name, arrived in columns.items():
        if name not in stored or stored[name] == arrived or not (TEXT in arrived or "JSON" in arrived):
            continue
        wider = ["BIGINT", "DOUBLE"] if is_number(stored[name]) else ["TIMESTAMP"] if stored[name] == "DATE" else []
        parse = duckdb().sqltype
        choices = [_conversion(identifier(name), parse(arrived), parse(type_)) for type_ in (stored[name], *wider)]
        if choices[0].misfit:
            counts = conn.row(
                f"SELECT {', '.join(f'count(*) FILTER ({one.misfit})' for one in choices)} FROM {relation}"
            )
            conversions[name] = choices[counts.index(min(counts))]
    return conversions


def _conversion(value: str, arrived: Any, stored: Any, depth: int = 0) -> Conversion:
    """Give the stored type to each part of a value that has arrived as text. Without any, there is no `misfit`."""
    if arrived.id == stored.id == "struct":
        was = dict(stored.children)
        fields = {
            name: _conversion(f"{value}[{literal(name)}]", type_, was.get(name, type_), depth)
            for name, type_ in arrived.children
        }
        types = ", ".join(f"{identifier(name)} {field.type}" for name, field in fields.items())
        return Conversion(f"STRUCT({types})", any_misfit(fields))
    if arrived.id == stored.id and arrived.id in ("list", "map"):
        item, items = f"_ondatra_item{depth}", value if arrived.id == "list" else f"map_values({value})"
        type_, misfit = _conversion(item, arrived.children[-1][1], stored.children[-1][1], depth + 1)
        type_ = f"{type_}[]" if arrived.id == "list" else f"MAP({arrived.children[0][1]}, {type_})"
        return Conversion(type_, misfit and f"coalesce(len(list_filter({items}, lambda {item}: {misfit})) > 0, false)")
    if str(arrived).rstrip("[]") in (TEXT, "JSON") and _has_typed_values(str(stored)):
        return Conversion(str(stored), _misfit(value, str(arrived), str(stored)))
    return Conversion(str(arrived), "")


def any_misfit(conversions: Mapping[str, Conversion]) -> str:
    return " OR ".join(conversion.misfit for conversion in conversions.values() if conversion.misfit)


def as_converted(relation: str, conversions: Mapping[str, Conversion]) -> str:
    """A query for the rows whose values all fit, in the types that they fit."""
    cells = ", ".join(
        f"{identifier(name)}::{conversion.type} AS {identifier(name)}" for name, conversion in conversions.items()
    )
    return f"SELECT * REPLACE ({cells}) FROM {relation} WHERE NOT ({any_misfit(conversions)})"


def _has_typed_values(type_: str) -> bool:
    return any(is_number(leaf) or is_time(leaf) or leaf in _SPELLINGS for leaf in _LEAF.findall(type_))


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
