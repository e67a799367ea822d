"""Chooses an incremental table's column types when new rows have different ones. No value is rounded or cut."""

from enum import Enum, auto
from typing import NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_float, is_integer, is_nested, is_number, is_time
from ondatra_tui.store.connection import Connection

_TEXT = "VARCHAR"


class IncompatibleSchema(InputError):
    """Raised when the result does not fit the stored table, and loading it would change, lose or double values."""


class Role(Enum):
    """A column's role in a load. Text can hold any value, but preserves neither equality nor order."""

    VALUE = auto()
    KEY = auto()
    CURSOR = auto()


class Side(NamedTuple):
    """One side of a load: a relation, and the column's type in it."""

    relation: str
    type: str


def type_after_load(conn: Connection, name: str, stored: Side, result: Side, role: Role) -> str:
    """The type that a stored column needs to take the result's values. Raises IncompatibleSchema if none fits."""
    common = common_type(conn, name, stored, result, role)
    clash = f"{name} is stored as {stored.type} and arrives as {result.type}"
    if not common:
        duty = "" if role is Role.VALUE else f" and still works as a {role.name.lower()}"
        raise IncompatibleSchema(f"{clash}, and no type holds the values of both{duty}")
    if common == _TEXT and _spelling_is_lost(conn, identifier(name), stored, result):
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
    return _exists(conn, side, f"{identifier(name)} IS NOT NULL")


def common_type(conn: Connection, name: str, stored: Side, result: Side, role: Role = Role.VALUE) -> str | None:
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
        if is_nested(result.type) and not _exists(conn, stored, f"{before} IS DISTINCT FROM {after}"):
            return result.type
    both = f"(SELECT {column} FROM {stored.relation} UNION ALL SELECT {column} FROM {result.relation})"
    wide = conn.columns(both)[name]
    candidates = [stored.type, wide] if wide == _TEXT else [wide, stored.type, result.type]
    for candidate in dict.fromkeys(candidates):
        if candidate == _TEXT and not _text_will_do(conn, column, stored, result, role):
            continue
        if _survives(conn, column, result, candidate) and _survives(conn, column, stored, candidate):
            return candidate
    return None


def _filled_json(value: str) -> str:
    """SQL for a value as JSON, without commas and the fields that are null."""
    return f"""regexp_replace({value}::JSON::VARCHAR, '"[^"]*":null|,', '', 'g')"""


def _survives(conn: Connection, column: str, side: Side, candidate: str) -> bool:
    there_and_back = f"TRY_CAST(TRY_CAST({column} AS {candidate}) AS {side.type})"
    return side.type == candidate or not _exists(conn, side, f"{there_and_back} IS DISTINCT FROM {column}")


def _spelling_is_lost(conn: Connection, column: str, stored: Side, result: Side) -> bool:
    """Whether a reader may have guessed the type from text that a cast would not give back."""
    filled = f"{column} IS NOT NULL"
    if stored.type != _TEXT:
        return False
    if is_time(result.type):  # it is safe if the stored text spells its times as the cast does
        if _exists(conn, stored, f"TRY_CAST({column} AS {result.type})::{_TEXT} = {column}"):
            return False
    elif not (result.type == "BOOLEAN" or is_float(result.type)):
        return False
    return _exists(conn, result, filled)


def _text_will_do(conn: Connection, column: str, stored: Side, result: Side, role: Role) -> bool:
    """Return whether text is safe: not if '9' would sort after '10' in a watermark, or '1.50' and '1.5' split a key."""
    if role is Role.VALUE:
        return True
    if role is Role.CURSOR and stored.type != _TEXT:
        return False
    text, typed = (stored, result) if stored.type == _TEXT else (result, stored)
    read = f"TRY_CAST({column} AS {typed.type})"
    respelled = f"{read}::{_TEXT} <> {column}::{_TEXT} AND {read} IN (SELECT {column} FROM {typed.relation})"
    if is_time(typed.type) or is_number(typed.type):
        # A reader knows more spellings than a cast does, such as 13/03/2024 and 1,5, so these may be stored keys too.
        readable = "[-+]?[0-9]+([ ,.''][0-9]{3})+" if is_integer(typed.type) else ".*[0-9].*"
        other_spelling = f"{read}::{_TEXT} IS DISTINCT FROM {column}::{_TEXT}"
        respelled += f" OR {other_spelling} AND regexp_full_match({column}::{_TEXT}, '{readable}')"
    return not _exists(conn, text, respelled)


def _exists(conn: Connection, side: Side, condition: str) -> bool:
    return bool(conn.value(f"SELECT EXISTS (FROM {side.relation} WHERE {condition})"))
