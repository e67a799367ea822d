"""Advice on CSV columns that are read without loss, but perhaps not as the type that was meant."""

import re

from ondatra_tui.sources.calls import struct, text_list
from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.types import TEXT
from ondatra_tui.store.connection import Connection

_NUMBER_OPTIONS = {
    "thousands = ','": r"\d{1,3}(,\d{3})*\.\d+|\d{1,3}(,\d{3}){2,}|\d{1,3}",
    "decimal_separator = ',' (or thousands = ',')": r"\d{1,3}(,\d{3})?",
    "decimal_separator = ','": r"\d+(,\d+)?",
    "decimal_separator = ',', thousands = '.'": r"\d{1,3}(\.\d{3})*(,\d+)?",
    "thousands = ' '": r"\d{1,3}( \d{3})*(\.\d+)?",
    "decimal_separator = ',', thousands = ' '": r"\d{1,3}( \d{3})*(,\d+)?",
    "thousands = ''''": r"\d{1,3}('\d{3})*(\.\d+)?",
}
_ANY_NUMBER = r"[-+−($€£]*\s?(\d+|\d{1,3}([\s.,]\d{3})+)([.,]\d+)?([eE][-+]\d+)?(\s?[-)%$€£]| [^\W\d]{1,3})?"
_DAY_OR_MONTH = r"(\d\d?|[^\W\d]{3,9}\.?)"
_ANY_DATE = (
    rf"(\d\d?[/. -]+{_DAY_OR_MONTH}[/. -](19|20)\d\d|(19|20)\d\d[/.-]\d\d?[/.-]\d\d?|\d\d?(/\d\d?/|-[A-Za-z]{{3}}-)\d\d"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([ T,]+\d\d?:\d\d.{0,24})?"
)
_DATE_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y-%m-%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_DATE_NAME = re.compile(r"(^|[\W_])(?i:date|day|datetime|timestamp)($|[\W_])|[a-z]Date$|_(?i:at|on)$")
_SERIAL_DATE = r"[345]\d{4}(\.\d+)?"  # the years 1982 to 2064


def confirmation(name: str, type_: str = TEXT) -> str:
    """The option with which a query confirms a column's type, and so ends the advice on it."""
    return f"types = {struct({name: type_})}"


def read_as_text(name: str, likely: str) -> str:
    """Advise on a column of text that would be of the `likely` type, but for some of its values."""
    return (
        f"{name} is read as text, as a {likely} would change or refuse some of its values. Pass read_csv "
        f"{confirmation(name)} to confirm it, nullstr for a word that means no value, or a type or dateformat"
    )


def advise(conn: Connection, name: str, type_: str, guess: str, values: list[str]) -> str:
    """Advise on a column, given its type, the one that DuckDB guessed, and its first values."""
    if type_ == TEXT:
        return _on_text(conn, name, values) or (read_as_text(name, guess) if guess != TEXT else "")
    if _DATE_NAME.search(name) and _share(_SERIAL_DATE, values) == 1:
        return (
            f"the numbers in {name} look like a spreadsheet's serial dates, which count days from 1899-12-30. "
            f"Save them as dates, or pass read_csv {confirmation(name, type_)} and convert them in the query"
        )
    return ""


def _on_text(conn: Connection, name: str, raw: list[str]) -> str:
    values = [value.strip() for value in raw]
    if _share(_ANY_DATE, values) > 2 / 3:
        options = " or ".join(_date_options(conn, values))
        return (
            f"the dates in {name} are read as text. Pass {options} to read_csv"
            if options
            else read_as_text(name, "date")
        )
    if _share(r"(?a)[-+]?\d+|\d+(\.\d+)?|\d+(\.\d+){2,}", values) < 1:  # not codes, versions or addresses
        for option, pattern in _NUMBER_OPTIONS.items():
            if _share(f"(?a)-?({pattern})", values) == 1 > _share(r"-?[\d.]+", values):
                return f"the numbers in {name} are read as text. Pass {option} to read_csv"
        if _share(_ANY_NUMBER, values) > 2 / 3:
            return read_as_text(name, "number")
    remedy = "delim = ', ' or " * all(value.startswith(" ") for value in raw) + confirmation(name)
    return f"spaces around values of {name} are kept. Use trim(), and pass read_csv {remedy}" if raw != values else ""


def _share(pattern: str, values: list[str]) -> float:
    return sum(map(bool, map(re.compile(pattern).fullmatch, values))) / len(values)


def _date_options(conn: Connection, values: list[str]) -> list[str]:
    formats = [date + time for date in _DATE_FORMATS for time in _TIME_FORMATS]
    tests = ", ".join(f"bool_and(coalesce(year(try_strptime(value, {literal(one)})), 0) > 99)" for one in formats)
    fits = conn.row(f"SELECT {tests} FROM unnest({text_list(values)}) AS sample(value)")
    return [
        f"{'timestampformat' if ':' in format_ else 'dateformat'} = {literal(format_)}"
        for format_, fit in zip(formats, fits, strict=True)
        if fit
    ]
