"""Examines the first rows of a CSV file for facts about its columns."""

import re
from typing import NamedTuple

from ondatra_tui.warehouse.csv.calls import Options
from ondatra_tui.warehouse.csv.layout import TEXT, CsvLayout
from ondatra_tui.warehouse.db.connection import Connection

_ROWS = 200
_SHORT_DATE = r"\d\d?[/. -]\d\d?[/. -]\d{2,4}( .*)?"
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d+)?")
_NUMBER_OPTIONS = {
    "thousands = ','": r"[-+]?\d{1,3}(,\d{3})*\.\d+|[-+]?\d{1,3}(,\d{3}){2,}|[-+]?\d{1,3}",
    "decimal_separator = ',' (or thousands = ',')": r"[-+]?\d{1,3}(,\d{3})?",
    "decimal_separator = ','": r"[-+]?\d+(,\d+)?",
    "decimal_separator = ',', thousands = '.'": r"[-+]?\d{1,3}(\.\d{3})*(,\d+)?",
    "thousands = ' '": r"[-+]?\d{1,3}( \d{3})*(\.\d+)?",
    "decimal_separator = ',', thousands = ' '": r"[-+]?\d{1,3}( \d{3})*(,\d+)?",
    "thousands = ''''": r"[-+]?\d{1,3}('\d{3})*(\.\d+)?",
}
_ANY_NUMBER = r"[-+−($€£]*\s?\d{1,3}(\s?\d{3})*([.,]\d+)?\s?[-)%$€£]?"


class Sample(NamedTuple):
    """Facts about the first rows of a file. It holds no values, since it is cached in a file."""

    filled: list[str]  # the columns that have a value
    short_dates: list[str]  # the columns that may hold dates which do not start with a four-digit year
    long_integers: list[str]  # the columns of integers, some with more digits than a DOUBLE keeps
    advice: dict[str, str]  # advice for each text column that was probably meant as another type


def sample(conn: Connection, path: str, layout: CsvLayout, given: Options) -> Sample:
    rows = conn.rows(f"FROM {layout.as_text([path], given)} LIMIT {_ROWS}")
    raw = {name: [row[index] for row in rows if row[index]] for index, name in enumerate(layout.columns)}
    filled = {name: [value.strip() for value in values] for name, values in raw.items() if values}
    # DuckDB's sample is longer, and may have found dates in a column that starts empty.
    late_dates = [name for name, type_ in layout.columns.items() if type_ in {"DATE", "TIMESTAMP"} and not raw[name]]
    return Sample(
        list(filled),
        [name for name, values in filled.items() if _all_match(_SHORT_DATE, values)] + late_dates,
        [name for name, values in filled.items() if max(map(len, values)) > 15 and _all_match(r"-?\d+", values)],
        {name: text for name in filled if layout.columns[name] == TEXT and (text := _advice(name, raw[name]))},
    )


def _all_match(pattern: str, values: list[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, values))


def _advice(name: str, raw: list[str]) -> str | None:
    values = [value.strip() for value in raw]
    confirm = f"types = {{{name!r}: 'VARCHAR'}}"
    if _all_match(r"[-+]?[0-9.]+", values) and not _all_match(r"[^.]*\.?[^.]*", values):
        return None  # versions or addresses
    if _all_match(r"[-+]?[0-9]+(\.[0-9]+)?", values):
        return None  # codes with leading zeros
    if option := next((option for option, pattern in _NUMBER_OPTIONS.items() if _all_match(pattern, values)), None):
        return f"the numbers in {name} stay text. Pass {option} to read_csv"
    plain = sum(value.isascii() and _PLAIN_NUMBER.fullmatch(value) is not None for value in values)
    if plain > len(values) * 2 / 3 or _all_match(_ANY_NUMBER, values):
        return (
            f"the numbers in {name} stay text, as some values are no plain numbers. "
            f"Pass read_csv nullstr for a word that means no value, or {confirm} and convert them in the query"
        )
    if all(value.startswith(" ") for value in raw):
        return f"every value of {name} starts with a space, which is kept. Pass read_csv delim = ', ' or {confirm}"
    return None
