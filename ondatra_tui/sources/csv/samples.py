"""Examines the first rows of a CSV file for facts about its columns."""

from typing import NamedTuple

from ondatra_tui.sources.csv.advice import advise, all_match
from ondatra_tui.sources.csv.calls import Options
from ondatra_tui.sources.csv.layout import CsvLayout
from ondatra_tui.store.connection import Connection

_ROWS = 200
_SHORT_DATE = r"\d\d?[/. -]\d\d?[/. -]\d{2,4}( .*)?"


class Sample(NamedTuple):
    """Facts about the first rows of a file. It holds no values, since it is cached in a file."""

    filled: list[str]  # the columns that have a value
    short_dates: list[str]  # the columns that may hold dates which do not start with a four-digit year
    advice: dict[str, str]  # advice for each column that was probably meant as another type


def sample(conn: Connection, path: str, layout: CsvLayout, given: Options) -> Sample:
    rows = conn.rows(f"FROM {layout.as_text([path], given)} LIMIT {_ROWS}")
    raw = {name: [row[index] for row in rows if row[index]] for index, name in enumerate(layout.columns)}
    filled = {name: [value.strip() for value in values] for name, values in raw.items() if values}
    # DuckDB's sample is longer, and may have found dates in a column that starts empty.
    late_dates = [name for name, type_ in layout.columns.items() if type_ in {"DATE", "TIMESTAMP"} and not raw[name]]
    # Where a comma is the decimal mark, spreadsheets separate fields with semicolons.
    commas = "thousands" not in given and (
        "decimal_separator" in given or {**layout.dialect, **given}["delim"] == "';'"
    )
    advice = {name: advise(conn, name, layout.columns[name], raw[name], decimal_commas=commas) for name in filled}
    return Sample(
        list(filled),
        [name for name, values in filled.items() if all_match(_SHORT_DATE, values)] + late_dates,
        {name: text for name, text in advice.items() if text},
    )
