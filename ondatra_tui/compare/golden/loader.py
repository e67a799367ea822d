"""Loads a golden file into a temporary table, in the types of the table that it is compared with.
Any failed statement would abort the write transaction, so cells enter DuckDB as text, which cannot fail."""

import csv
import glob
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb

from ondatra_tui.compare.golden.casting import Cells
from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.text import did_you_mean, one_line, pluralize

_CELLS = "temp.main.ondatra_golden_cells"
_HEADER_WITHIN = 50  # lines
_BATCH = 200_000  # rows
# A file of one column has no separator, and a comma in it belongs to the value.
_NO_SEPARATOR = "\x1f"
_SEPARATORS = (_NO_SEPARATOR, ",", ";", "\t", "|")
# Rows travel to DuckDB as one string, far faster than as parameters. Files that hold a NUL are refused.
_NEXT_CELL, _NEXT_ROW = "\0,", "\0;"

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class _Header:
    """The header line of a golden CSV file."""

    line: int
    separator: str
    cells: list[str]

    @property
    def padded(self) -> bool:
        """Whether the names have spaces around them, in which case spaces around values are padding too."""
        return any(cell.strip() not in ("", cell) for cell in self.cells)


def load_golden(cursor: duckdb.DuckDBPyConnection, path: str, columns: Mapping[str, str], into: str) -> list[str]:
    """Create the temporary table `into` from the file, and return the names of its columns.
    `columns` gives the compared table's types. A column of `into` has that type, or is VARCHAR if a value would be
    rounded or cut to fit. An empty cell is NULL, never ''."""
    stage = _stage_parquet if path.lower().endswith(".parquet") else _stage_text
    try:
        cells = stage(cursor, path, columns)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    cells.move_to(into)
    return list(cells.columns)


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


def _stage_parquet(cursor: duckdb.DuckDBPyConnection, path: str, columns: Mapping[str, str]) -> Cells:
    Path(path).stat()
    source = f"read_parquet({literal(glob.escape(path))}, hive_partitioning = false)"
    with cursor.cursor() as trial:  # a damaged file fails here, outside the caller's transaction
        try:
            trial.execute(f"SELECT max(hash(COLUMNS(*))) FROM {source}").fetchall()
            header = trial.sql(f"FROM {source}").columns
        except duckdb.Error as error:
            raise InputError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
    named = _named(header, columns, path)
    texts = ", ".join(f"nullif({identifier(name)}::VARCHAR, '') AS c{index}" for index, name in enumerate(header))
    cursor.execute(f"CREATE OR REPLACE TEMP TABLE {_CELLS} AS SELECT row_number() OVER () line, {texts} FROM {source}")
    return Cells(cursor, _CELLS, named, f"{path}, row ", expect_point=True)


def _stage_text(cursor: duckdb.DuckDBPyConnection, path: str, columns: Mapping[str, str]) -> Cells:
    text = _read(path)
    header = _find_header(text, path, columns)
    places = [place for place, cell in enumerate(header.cells) if cell.strip()]
    named = _named([header.cells[place] for place in places], columns, f"{path}:{header.line}")

    slots = ", ".join(f"c{index} VARCHAR" for index in range(len(places)))
    cursor.execute(f"CREATE OR REPLACE TEMP TABLE {_CELLS} (line BIGINT, {slots})")
    texts = ", ".join(f"nullif(cells[{place + 2}], '')" for place in places)
    split = "SELECT string_split(unnest(string_split(?, ?)), ?) AS cells"
    rows = _rows(text, path, header)
    while batch := _NEXT_ROW.join(islice(rows, _BATCH)):
        cursor.execute(f"INSERT INTO {_CELLS} SELECT cells[1], {texts} FROM ({split})", [batch, _NEXT_ROW, _NEXT_CELL])
    # Spreadsheets that write decimal commas separate with semicolons or tabs.
    return Cells(cursor, _CELLS, named, f"{path}:", expect_point=header.separator not in ";\t")


def _read(path: str) -> str:
    advice = 'is not UTF-8 text; save the file as "CSV UTF-8"'
    try:
        text = Path(path).read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: byte {error.object[error.start]:#04x} {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: byte 0x00 {advice}")
    # If every line ends in CRLF, line breaks inside cells were converted too, so convert them back.
    return text.replace("\r\n", "\n") if text.count("\n") == text.count("\r\n") else text


def _find_header(text: str, path: str, columns: Mapping[str, str]) -> _Header:
    """The first line, and the separator, that name the most columns. Titles and `sep=;` lie above it."""
    names = {_folded(name) for name in columns}
    lines = enumerate(islice(io.StringIO(text[:1_000_000], newline=""), _HEADER_WITHIN), start=1)
    candidates = [
        _Header(number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=skip)))
        for number, line in lines
        if line.strip(' \r\n"' + "".join(_SEPARATORS))
        for separator in _SEPARATORS
        for skip in (False, True)
    ]
    if not candidates:
        raise InputError(f"{path} has no header; its first line must name the columns")

    def score(header: _Header) -> tuple[int, int]:
        known = len(names.intersection(map(_folded, header.cells)))
        return known, 0 if known else len(header.cells)

    return max(candidates, key=score)


def _rows(text: str, path: str, header: _Header) -> Iterator[str]:
    """Each row below the header that is not blank, as its line number and its cells in one string."""
    lines = islice(io.StringIO(text, newline=""), header.line, None)
    padded = header.padded or f'{header.separator} "' in text.split("\n", header.line)[header.line - 1]
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=padded, strict=True)
    width = len(header.cells)
    regular = all(cell.strip() for cell in header.cells)
    line = first = header.line + 1
    try:
        for row in reader:
            # A lone "" is how a file of one column tells a NULL from a blank line.
            if "".join(row).strip() or (width == 1 and row == [""]):
                if len(row) != width or not regular:
                    _check_shape(row, header, f"{path}:{line}")
                yield f"{line}{_NEXT_CELL}{_NEXT_CELL.join(map(str.strip, row) if padded else row)}"
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}:{line}: a quoted value is not closed where its cell ends ({error})") from None


def _check_shape(row: list[str], header: _Header, where: str) -> None:
    """A row needs a cell under each name, and may have only empty ones elsewhere."""
    names = header.cells
    if any(map(str.strip, names[len(row) :])):
        shown = one_line(header.separator.join(row), 60)
        raise InputError(f"{where}: '{shown}' has {pluralize(len(row), 'cell')}, but the header has {len(names)}")
    for place, cell in enumerate(row):
        if cell.strip() and not (place < len(names) and names[place].strip()):
            raise InputError(
                f"{where}: '{one_line(cell, 60)}' is in cell {place + 1}, which has no name in the header; "
                "remove it, or quote the value that it belongs to"
            )
