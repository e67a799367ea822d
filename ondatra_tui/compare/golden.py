"""Compares a table with a golden file, which is read in the table's types."""

import csv
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.compare import preview
from ondatra_tui.compare.golden_cells import PLACE, Cells
from ondatra_tui.compare.row_diff import RELATIVE_NOISE, Difference, difference
from ondatra_tui.errors import InputError
from ondatra_tui.sources import csv_layout
from ondatra_tui.sources.calls import PARQUET, call_sql, path_list, reader_of
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.text import did_you_mean, one_line

# A file of one column has no separator, and a comma in it belongs to the value.
_SEPARATORS = "\x1f,;\t|"
_SPARE_CELLS = 8
_SHORT_ROW = "fewer cells than the header, or a quote that is not closed"


class _Layout(NamedTuple):
    """A query for a file's cells as text, with the type that each column is to have."""

    query: str
    types: Mapping[str, str]
    header_line: int = 0  # a Parquet file has no lines
    separator: str = ","


def compare_with_golden(conn: Connection, path: str, relation: str, columns: Columns) -> Measurement:
    """Count the missing and the extra rows, with a sample of them."""
    expected, compared, diff = _difference(conn, path, relation, columns)
    base = conn.count(expected)
    if not diff.left + diff.right:
        return Measurement(0, base)
    sample = preview.sample(conn, {"(row is)": "VARCHAR", **compared}, _unmatched_rows(compared, diff))
    note = f"{diff.right:,} missing, {diff.left:,} extra"
    if _look_alike(conn, compared, diff.only_left, diff.only_right):
        note += "; some differ only in spaces, or in how their accents are encoded"
    return Measurement(diff.left + diff.right, base, note=note, sample=sample)


def missing_and_extra_rows(conn: Connection, path: str, relation: str, columns: Columns) -> str:
    """A query of the rows that only the table or only its golden file has."""
    _, compared, diff = _difference(conn, path, relation, columns)
    return f"FROM {_unmatched_rows(compared, diff)}"


def _difference(conn: Connection, path: str, relation: str, columns: Columns) -> tuple[str, Columns, Difference]:
    """The golden file's table, its columns, and how the relation differs from it."""
    expected = load_golden(conn, path, columns)
    compared = conn.columns(expected)
    # A spreadsheet cannot tell empty text from NULL.
    cells = (
        f"nullif({identifier(name)}::VARCHAR, '') AS {identifier(name)}" if type_ == "VARCHAR" else identifier(name)
        for name, type_ in compared.items()
    )
    diff = difference(conn, f"(SELECT {', '.join(cells)} FROM {relation})", expected, compared, RELATIVE_NOISE)
    return expected, compared, diff


def _unmatched_rows(compared: Columns, diff: Difference) -> str:
    odd = f"""SELECT 'extra' AS "(row is)", * FROM {diff.only_left}
        UNION ALL SELECT 'missing', * FROM {diff.only_right}"""
    return f"({odd}) ORDER BY {', '.join(f'{identifier(name)} ASC' for name in compared)}"


def _look_alike(conn: Connection, columns: Columns, left: str, right: str) -> bool:
    """Whether a missing row and an extra one would look the same on a screen."""
    seen = ", ".join(
        rf"regexp_replace(nfc_normalize({identifier(name)}::VARCHAR), '[\s\pZ]', '', 'g')" for name in columns
    )
    return bool(conn.rows(f"SELECT {seen} FROM {left} INTERSECT SELECT {seen} FROM {right} LIMIT 1"))


def load_golden(conn: Connection, path: str, columns: Mapping[str, str]) -> str:
    """Return a temporary table of the file's rows. `columns` gives the compared table's types.
    A column has that type, or is VARCHAR if a value would be rounded or cut to fit. An empty cell is NULL, never ''."""
    is_parquet = reader_of(path) == PARQUET
    # A failed statement would abort the write's transaction, so the file is first read on a connection of its own.
    with conn.translating() as raw, raw.cursor() as cursor:
        trial = Connection(cursor)
        try:
            os.stat(path)
            layout = (_parquet_cells if is_parquet else _text_cells)(trial, path, columns)
            trial.rows(f"SELECT max(hash(COLUMNS(*))) FROM ({layout.query})")
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None
        except QueryFailed as error:
            cause = str(error) if is_parquet else csv_layout.explanation(path, str(error))
            raise InputError(f"{path}: {cause.partition(', or pass')[0]}") from None  # it takes no options
    cells = Cells(conn, layout.query, layout.types, partial(_line_of, conn, path, layout.header_line))
    # Spreadsheets that write decimal commas separate with semicolons or tabs.
    return cells.typed(expect_point=layout.separator not in ";\t")


def _named(header: Sequence[str], columns: Mapping[str, str], where: str) -> dict[str, str]:
    spellings = {_folded(name): name for name in columns}
    named: dict[str, str] = {}
    for cell in header:
        name = cell if cell in columns else spellings.get(_folded(cell))
        if name is None:
            hint = did_you_mean(cell.strip(), columns) or "; the header must name the table's columns"
            raise InputError(f"{where}: the table has no column '{one_line(cell.strip(), 60)}'{hint}")
        if name in named:
            raise InputError(f"{where}: the header names {name} twice")
        named[name] = columns[name]
    return named


def _folded(name: str) -> str:
    return name.strip().casefold()


def _parquet_cells(conn: Connection, path: str, columns: Mapping[str, str]) -> _Layout:
    source = call_sql(PARQUET, path_list([path]), {"hive_partitioning": "false"})
    named = _named(list(conn.columns(source)), columns, path)
    texts = (f"nullif(#{place}::VARCHAR, '') AS {identifier(name)}" for place, name in enumerate(named, 1))
    return _Layout(f"SELECT row_number() OVER () AS {PLACE}, {', '.join(texts)} FROM {source}", named)


def _text_cells(conn: Connection, path: str, columns: Mapping[str, str]) -> _Layout:
    lines = csv_layout.head(conn, path, {"ignore_errors": "false"})
    if "\0" in "".join(lines):
        raise InputError(f"{path}: the file is not UTF-8. Save it as UTF-8")
    number, separator, header = _find_header(lines, path, columns)
    places = [place for place, cell in enumerate(header) if cell.strip()]
    named = _named([header[place] for place in places], columns, f"{path}:{number}")
    is_padded = any(cell.strip() not in ("", cell) for cell in header) or f'{separator} "' in lines[number - 1]
    dialect = {"delim": literal(separator), "quote": "'\"'", "escape": "'\"'", "skip": str(number), "header": "false"}
    # A cell that a row lacks is NULL here, and an empty one is ''.
    dialect |= {"null_padding": "true", "parallel": "false", "nullstr": "chr(1)"}
    dialect |= {"strict_mode": str(len(line_ends := csv_layout.line_ends(path)) < 2)}
    names = [f"c{place}" for place in range(len(header) + _SPARE_CELLS)]
    read = f"(SELECT *, row_number() OVER () AS place FROM {csv_layout.as_text([path], dialect, names, {})})"
    # A lone "" is how a file of one column tells a NULL from a blank line.
    is_null = f"{len(header) == 1} AND c0 = ''"
    rows = f"{read} WHERE (trim(concat({', '.join(names)}), ' \t') <> '' OR {is_null})"
    unnamed = ", ".join(name for place, name in enumerate(names) if place not in places)
    ragged = (
        f"SELECT place, c0, c{places[-1]} IS NULL AS short FROM {rows} AND (short OR trim(concat({unnamed})) <> '')"
    )
    for row, start, is_short in conn.rows(f"{ragged} LIMIT 1"):
        problem = _SHORT_ROW if is_short else "a cell with no name in the header; remove or quote it"
        raise InputError(f"{_line_of(conn, path, number, row, start)}: the row has {problem}")
    # If every line ends in CRLF, line breaks inside cells were converted too.
    cell = "replace({}, chr(13) || chr(10), chr(10))" if line_ends == {b"\r\n"} else "{}"
    cell = f"nullif({f'trim({cell})' if is_padded else cell}, '')"
    texts = ", ".join(
        f"{cell.format(names[place])} AS {identifier(name)}" for place, name in zip(places, named, strict=True)
    )
    return _Layout(f"SELECT place AS {PLACE}, {texts} FROM {rows}", named, number, separator)


def _find_header(lines: list[str], path: str, columns: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The first line, and the separator, that name the most columns. Titles and `sep=;` lie above it."""
    names = {_folded(name) for name in columns}
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=skip)))
        for number, line in enumerate(lines, start=1)
        if line.strip(f' "{_SEPARATORS}')
        for separator in _SEPARATORS
        for skip in (False, True)
    ]
    if not candidates:
        raise InputError(f"{path} has no header; its first line must name the columns")

    def score(cells: list[str]) -> tuple[int, int]:
        known = len(names.intersection(map(_folded, cells)))
        return known, 0 if known else len(cells)

    return max(candidates, key=lambda candidate: score(candidate[2]))


def _line_of(conn: Connection, path: str, header: int, row: int, cell: str) -> str:
    """Name the line of a row with this cell. Blank lines and line breaks in cells put it below the row's number."""
    if not header:
        return f"{path}, row {row}"
    lines = f"(SELECT line, row_number() OVER () AS number FROM {csv_layout.read_lines(path, {})})"
    has_cell = f"number >= {header + row} AND contains(line, {literal(cell.partition(chr(10))[0])})"
    return f"{path}:{conn.value(f'SELECT min(number) FROM {lines} WHERE {has_cell}') or header + row}"
