"""Advice on columns that DuckDB read, but perhaps not as the type that was meant."""

import re

from ondatra_tui.sources.csv.calls import text_list
from ondatra_tui.sources.csv.layout import TEXT
from ondatra_tui.sql.quoting import literal
from ondatra_tui.store.connection import Connection

_PLAIN_NUMBER = r"[-+]?(0|[1-9][0-9]*)(\.[0-9]+)?"
_NUMBER_OPTIONS = {
    "thousands = ','": r"[-+]?\d{1,3}(,\d{3})*\.\d+|[-+]?\d{1,3}(,\d{3}){2,}|[-+]?\d{1,3}",
    "decimal_separator = ',' (or thousands = ',')": r"[-+]?\d{1,3}(,\d{3})?",
    "decimal_separator = ','": r"[-+]?\d+(,\d+)?",
    "decimal_separator = ',', thousands = '.'": r"[-+]?\d{1,3}(\.\d{3})*(,\d+)?",
    "thousands = ' '": r"[-+]?\d{1,3}( \d{3})*(\.\d+)?",
    "decimal_separator = ',', thousands = ' '": r"[-+]?\d{1,3}( \d{3})*(,\d+)?",
    "thousands = ''''": r"[-+]?\d{1,3}('\d{3})*(\.\d+)?",
}
_DOTTED_THOUSANDS = r"-?(0|[1-9]\d{0,2}(\.\d{3})?)"
_ANY_NUMBER = r"[-+−($€£]*\s?\d{1,3}(\s?\d{3})*([.,]\d+)?(\s?[-)%$€£]| [^\W\d]{1,3})?"
_DAY_OR_MONTH = r"(\d\d?|[^\W\d]{3,9}\.?)"
_ANY_DATE = (
    rf"(\d\d?[/. -]+{_DAY_OR_MONTH}[/. -](19|20)\d\d|(19|20)\d\d[/.-]\d\d?[/.-]\d\d?|\d\d?(/\d\d?/|-[A-Za-z]{{3}}-)\d\d"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([ T,]+\d\d?:\d\d.{0,16})?"
)
_DATE_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y-%m-%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_DATE_NAME = re.compile(r"(^|[\W_])(?i:date|day|datetime|timestamp)($|[\W_])|[a-z]Date$|_(?i:at|on)$")
_TIME_NAME = re.compile(r"(?i)^time$|hour|clock|start|begin|(^|_)end|open|clos|arriv|depart|(^|_)at$")
_VERSION_NAME = re.compile(r"(?i)(^|[\W_])(version|release)$")
_SERIAL_DATE = r"[345]\d{4}(\.\d+)?"  # the years 1982 to 2064


def all_match(pattern: str, values: list[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, values))


def confirmation(name: str, type_: str = TEXT) -> str:
    """The option with which a query confirms a column's type, and so ends the advice on it."""
    return f"types = {{{literal(name)}: {literal(type_)}}}"


def advise(conn: Connection, name: str, type_: str, raw: list[str], *, decimal_commas: bool) -> str | None:
    """Return the advice for a column, given its guessed type, its first values, and whether a dot may group digits."""
    values = [value.strip() for value in raw]
    if decimal_commas and all_match(_DOTTED_THOUSANDS, values) and any("." in value for value in values):
        return (
            f"the dots in {name} may mark thousands, but are not read so. Pass read_csv decimal_separator = ',', "
            f"thousands = '.' if they do, or else {confirmation(name, type_)}"
        )
    if type_ == TEXT:
        return _on_dates(conn, name, values) or _on_numbers(name, values) or _on_spaces(name, raw)
    if other := _other_meaning(name, type_, values):
        return f"{other}. Pass read_csv {confirmation(name)} if they are, or else {confirmation(name, type_)}"
    if _DATE_NAME.search(name) and all_match(_SERIAL_DATE, values):
        return (
            f"the numbers in {name} look like a spreadsheet's serial dates, which count days from 1899-12-30. "
            f"Save them as dates, or pass read_csv {confirmation(name, type_)} and convert them in the query"
        )
    return None


def _other_meaning(name: str, type_: str, values: list[str]) -> str | None:
    """Say what else the values may be, if their type is only the likelier reading."""
    if type_ == "DATE" and all_match(r"\d\d?\.\d\d?\.\d\d?", values) and min(map(len, values)) < len("31.12.26"):
        return f"the values of {name} are read as dates, but may be version numbers"
    if type_ == "DOUBLE" and _VERSION_NAME.search(name) and any(re.fullmatch(r"\d+\.\d+0", one) for one in values):
        return f"the values of {name} are read as numbers, so that 1.10 is 1.1, but may be version numbers"
    if type_ == "TIME" and all_match(r"\d\d?:\d\d?", values) and not _TIME_NAME.search(name):
        return f"the values of {name} are read as times of day, but may be minutes and seconds, or ratios"
    if type_ == "BOOLEAN" and set(values) == {"T", "F"}:
        return f"T and F in {name} are read as true and false, but may be codes"
    return None


def _most_match(pattern: str, values: list[str]) -> bool:
    return sum(re.fullmatch(pattern, value) is not None for value in values) > len(values) * 2 / 3


def _on_dates(conn: Connection, name: str, values: list[str]) -> str | None:
    if not _most_match(_ANY_DATE, values):
        return None
    formats = [date + time for date in _DATE_FORMATS for time in _TIME_FORMATS]
    tests = ", ".join(f"bool_and(try_strptime(value, {literal(format_)}) IS NOT NULL)" for format_ in formats)
    fits = conn.row(f"SELECT {tests} FROM unnest({text_list(values)}) AS sample(value)")
    options = [
        f"{'timestampformat' if ':' in format_ else 'dateformat'} = {literal(format_)}"
        for format_, fit in zip(formats, fits, strict=True)
        if fit
    ]
    if options:
        return f"the dates in {name} stay text. Pass {' or '.join(options)} to read_csv"
    return (
        f"the dates in {name} stay text, as no usual format fits them all. Pass read_csv dateformat, nullstr for a "
        f"word that means no value, or {confirmation(name)} and convert them in the query"
    )


def _on_numbers(name: str, values: list[str]) -> str | None:
    if all_match(r"[-+]?[0-9.]+", values) and not all_match(r"[^.]*\.?[^.]*", values):
        return None  # versions or addresses
    if all_match(rf"{_PLAIN_NUMBER}([eE][-+]?\d+)?", values) and any(re.match(r"\+\d+\.", one) for one in values):
        return (
            f"the numbers in {name} stay text, as some have a plus sign. "
            f"Pass read_csv {confirmation(name, 'DOUBLE')} to convert them, or {confirmation(name)} to confirm it"
        )
    if all_match(r"[-+]?[0-9]+(\.[0-9]+)?", values):
        return None  # codes with leading zeros
    if option := next((option for option, pattern in _NUMBER_OPTIONS.items() if all_match(pattern, values)), None):
        return f"the numbers in {name} stay text. Pass {option} to read_csv"
    if _most_match(_PLAIN_NUMBER, values) or _most_match(_ANY_NUMBER, values):
        return (
            f"the numbers in {name} stay text, as some values are no plain numbers. Pass read_csv nullstr for a "
            f"word that means no value, or {confirmation(name)} and convert them in the query"
        )
    return None


def _on_spaces(name: str, raw: list[str]) -> str | None:
    confirm = confirmation(name)
    if all(value.startswith(" ") for value in raw):
        return f"every value of {name} starts with a space, which is kept. Pass read_csv delim = ', ' or {confirm}"
    if any(value != value.strip() for value in raw):
        return f"spaces around values of {name} are kept. Pass read_csv {confirm}, and use trim() to remove them"
    return None
