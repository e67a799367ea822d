"""The forms that a value of a guessed type can have, and the type that keeps all the forms found in a column.

DuckDB's casts accept more than they keep: `0x1F` becomes 31, and a TIMESTAMP drops an offset.
"""

import re
from collections.abc import Set
from enum import StrEnum, auto

from ondatra_tui.sources.csv.calls import Options
from ondatra_tui.sources.csv.dates import OPTIONS, open_formats
from ondatra_tui.sources.csv.layout import TEXT, CsvLayout
from ondatra_tui.sql.quoting import identifier, literal

NUMBERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "BIGNUM", "DOUBLE"}
WITH_ZONE = "TIMESTAMP WITH TIME ZONE"
_MOMENTS = {"DATE", "TIMESTAMP", WITH_ZONE}


class Form(StrEnum):
    """How a value is written."""

    WHOLE = auto()  # 12
    DECIMAL = auto()  # 1.5, 2.5E3 or 1e+05
    POWER = auto()  # 2e5, a number that says nothing of the others in its column
    EXPONENT = auto()  # 12E3, which may be a code
    LONG = auto()  # an id or an amount that a DOUBLE would change
    PRECISE = auto()  # more decimals than a DOUBLE keeps, or than a time does
    WORD = auto()  # NaN or Infinity
    DAY = auto()
    CLOCK = auto()  # a time of day, with or without a date
    ZONED = auto()
    OTHER = auto()  # a cast accepts it, and changes it
    INVALID = auto()  # no cast accepts it


Cases = list[tuple[str, Form]]
"""Conditions on a value. The first that holds gives its form."""

_DECIMAL = "|".join(
    [
        r"0?\.0*\d{1,17}0*",
        *(rf"[1-9]\d{{{digits - 1}}}\.\d{{0,{17 - digits}}}0*" for digits in range(1, 14)),
        r"(0|[1-9]\d*)?\.\d*[eE][-+]?0?\d\d?|(0|[1-9]\d*)[eE][-+]0?\d\d?|0\.",
    ]
)
_WORD = "(?i)-?(nan|inf|infinity)"
_DAY = r"(\d{4}-\d\d-\d\d|(1[6-9]|2[01])\d\d[-/. ]\d\d?[-/. ]\d\d?)"
_CLOCK = r"\d\d?:\d\d?(:\d\d?(\.\d{0,6}0*)?)?"
_PRECISE_CLOCK = r"\d\d?:\d\d?:\d\d?\.\d{7,}"
_OFFSET = r" ?(Z|[-+]\d\d(:?\d\d){0,2})"
_AMBIGUOUS_ZONE = " ([ABCINS]ST|ACT|ART|ECT)"  # DuckDB takes BST for the time in Bangladesh


def found_forms(name: str, type_: str, layout: CsvLayout, given: Options) -> str | None:
    """Build the aggregate that `decoded` turns into a column's forms, if its type can change a value."""
    value = identifier(name)
    option = OPTIONS.get(type_, OPTIONS["TIMESTAMP"])
    if type_ in NUMBERS:
        if "thousands" in given:
            value = f"replace({value}, {given['thousands']}, '')"
        if "decimal_separator" in given:
            value = f"replace({value}, {given['decimal_separator']}, '.')"
        cases = _number_cases(value, type_)
    elif type_ == "TIME":
        cases = _time_cases(value)
    elif type_ not in _MOMENTS or option in given:
        return None
    elif type_ != WITH_ZONE and (format_ := open_formats(layout).get(option)):
        cases = _formatted_cases(value, type_, format_)
    else:
        cases = _moment_cases(value, type_, layout.formats.get("dateformat", "%Y-%m-%d"))
    whens = " ".join(f"WHEN {condition} THEN {_bit(form)}" for condition, form in cases)
    return f"bit_or(CASE WHEN {identifier(name)} IS NULL THEN 0 {whens} ELSE {_bit(Form.OTHER)} END)"


def decoded(bits: int | None) -> list[Form]:
    return [form for form in Form if _bit(form) & (bits or 0)]


def _bit(form: Form) -> int:
    return 1 << list(Form).index(form)


def _matches(value: str, pattern: str) -> str:
    return f"regexp_full_match({value}, {literal(f' *(?:{pattern}) *')})"


def _number_cases(value: str, type_: str) -> Cases:
    """The usual form comes first, as a test that is cheaper than a pattern and that most values pass."""
    short = f"strlen({value}) <= 15"
    unpadded = f"({value} >= '1' OR starts_with({value}, '0.'))"  # no sign, and no 01.10
    plain = " AND ".join(f"NOT contains({value}, '{mark}')" for mark in "_eE")
    usual_decimal = (f"{short} AND contains({value}, '.') AND {unpadded} AND {plain}", Form.DECIMAL)
    usual_whole = (f"{short} AND TRY_CAST({value} AS BIGINT)::{TEXT} = {value}", Form.WHOLE)
    whole = (_matches(value, r"-?(0|[1-9]\d{0,14})"), Form.WHOLE)
    decimal = (_matches(value, f"-?({_DECIMAL})"), Form.DECIMAL)
    number = f"TRY_CAST({value} AS DOUBLE)"
    large = _matches(value, r"-?[1-9]\d{13,}(\.\d*)?")
    kept = f"TRY_CAST({number}::{TEXT} AS DECIMAL(38, 6)) = TRY_CAST({value} AS DECIMAL(38, 6))"
    long = (_matches(value, r"-?[1-9]\d+"), Form.LONG)
    return [
        *([usual_decimal, decimal, whole] if type_ == "DOUBLE" else [usual_whole, whole, long, decimal]),
        (f"{large} AND {kept}", Form.DECIMAL),
        (large, Form.LONG),
        (_matches(value, r"-?(0|[1-9]\d*)?\.\d+"), Form.PRECISE),
        (_matches(value, r"-?[1-9]e\d\d?|0e0"), Form.POWER),
        (_matches(value, _WORD), Form.WORD),
        (f"{number} IS NULL AND TRY_CAST({value} AS BIGINT) IS NULL", Form.INVALID),
        (f"isinf({number}) OR {number} = 0", Form.OTHER),  # beyond a DOUBLE's range, or a code such as 0E5
        (_matches(value, r"-?[1-9]\d*[eE]\d+"), Form.EXPONENT),
        (_matches(value, r"-?(0|[1-9]\d*)?\.?\d*[eE][-+]?\d{3}"), Form.DECIMAL),
    ]


def _time_cases(value: str) -> Cases:
    return [
        (_matches(value, _CLOCK), Form.CLOCK),
        (_matches(value, _PRECISE_CLOCK), Form.PRECISE),
        (f"TRY_CAST({value} AS TIME) IS NULL", Form.INVALID),
    ]


def _formatted_cases(value: str, type_: str, format_: str) -> Cases:
    """A format refuses what does not fit it, except that `%Y` takes 26 for the year 26."""
    short_year = _matches(value, r"\d\d?\D\d\d?\D\d{1,3}( .*)?") if "%Y" in format_ else "false"
    return [(f"NOT {short_year}", Form.DAY if type_ == "DATE" else Form.CLOCK)]


def _moment_cases(value: str, type_: str, date_format: str) -> Cases:
    valid = f"TRY_CAST({value} AS TIMESTAMP) IS NOT NULL"
    day = re.sub("%.", "__", date_format.replace("%Y", "____"))
    usual = {
        "DATE": (f"{value} LIKE {literal(day)}", Form.DAY),
        "TIMESTAMP": (f"{value} LIKE '____-__-_____:__:__'", Form.CLOCK),
    }
    clock = (_matches(value, f"{_DAY}[ T]{_CLOCK}( UTC)?"), Form.CLOCK)
    zoned = (f"{_matches(value, f'{_DAY}[ T]{_CLOCK}{_OFFSET}')} AND {valid}", Form.ZONED)
    return [
        *([zoned, (f"{clock[0]} AND {valid}", Form.CLOCK)] if type_ == WITH_ZONE else [usual[type_], clock, zoned]),
        (_matches(value, f"{_DAY}[ T]{_PRECISE_CLOCK}{f'({_OFFSET})?' * (type_ == WITH_ZONE)}"), Form.PRECISE),
        (f"{_matches(value, _DAY)} AND {valid}", Form.DAY),
        (_matches(value, _WORD), Form.WORD),
        (_matches(value, f".*{_AMBIGUOUS_ZONE}"), Form.OTHER),
        (f"{_matches(value, f'{_DAY}[ T].*:.*')} AND TRY_CAST({value} AS TIMESTAMPTZ) IS NOT NULL", Form.ZONED),
        (_matches(value, rf"{_DAY}\D.*"), Form.OTHER),  # the reader drops the rest
        (f"TRY_CAST({value} AS DATE) IS NULL", Form.INVALID),
    ]


def fitting_type(guessed: str, found: Set[str], stored: str | None, given: Options) -> tuple[str, Form | None]:
    """Choose the type for a column with these forms. Also return the form that calls for a note, if one does."""
    if Form.OTHER in found:
        return TEXT, Form.OTHER
    if found & set(Form) == {Form.WORD}:  # only earlier deliveries can tell `Nan` from a name
        if stored in NUMBERS:
            return "DOUBLE", None
        return (guessed, None) if stored in _MOMENTS else (TEXT, Form.WORD)
    precise = Form.PRECISE if Form.PRECISE in found else None
    if guessed in NUMBERS:
        decimals = found & {Form.DECIMAL, Form.PRECISE}
        if Form.EXPONENT in found and not decimals and stored != "DOUBLE":
            return TEXT, Form.EXPONENT
        if guessed == "DOUBLE" or decimals or found & {Form.POWER, Form.EXPONENT, Form.WORD}:
            return (TEXT, Form.LONG) if Form.LONG in found else ("DOUBLE", precise)
    elif guessed == WITH_ZONE or Form.ZONED in found:
        if Form.INVALID in found and "ignore_errors" not in given:  # DuckDB 1.5 would read it as NULL
            return TEXT, Form.INVALID
        return WITH_ZONE, precise
    elif guessed == "DATE" and found & {Form.CLOCK, Form.PRECISE}:
        return "TIMESTAMP", precise
    return guessed, precise
