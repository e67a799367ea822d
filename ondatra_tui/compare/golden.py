"""Compares a table with a golden file, whose cells are cast to the table's types however people format them.

Each cell is normalized first, since DuckDB's casts alone silently round 0.3 to an INTEGER, read 01-02-24 as the
year 1, and drop an offset or a PM.
"""

import csv
import os
import re
from collections.abc import Mapping, Sequence

from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.compare import preview
from ondatra_tui.compare.row_diff import RELATIVE_NOISE, Difference, difference
from ondatra_tui.errors import InputError
from ondatra_tui.sources import csv_layout
from ondatra_tui.sources.calls import PARQUET, call_sql, path_list, reader_of
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import ZONED, Columns, is_float, is_number, is_time, is_zoned, scale
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.text import did_you_mean, one_line

# A file of one column has no separator, and a comma in it belongs to the value.
_SEPARATORS = "\x1f,;\t|"
_SPARE_CELLS = 8
_SHORT_ROW = "fewer cells than the header, or a quote that is not closed"
_TEXT = re.compile(r'VARCHAR|"?NULL"?|ENUM\(.*\)', re.DOTALL)
_SECOND_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP": 6, ZONED: 6, "TIMESTAMP_NS": 9, "TIMESTAMPTZ_NS": 9}

_NO_VALUE = r"('', 'null', '\n', 'na', 'n/a', '#n/a')"
_THOUSANDS = " '’\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_TWO_WAY_NUMBER = r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*"
_TWO_WAY_DATE = r"\s*\d\d?[-/ ]\d\d?[-/ ]\d{4}.*"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ZONE = r"Z|UTC|[-+]\d\d(?::?\d\d)?"
_MOMENT = rf"^([^:]*?)(?:[T,\s]+({_CLOCK}(?:[\s\x{{202f}}]?[AaPp][Mm])?)\s?({_ZONE})?)?$"
_DAYS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y%m%d"]
_HALF_DAYS = ["%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p"]

_PLACE = "_ondatra_place"  # the number of a row
_CELL = "_ondatra_cell"  # the cell at hand, in a condition


def compare_with_golden(conn: Connection, path: str, relation: str, columns: Columns) -> Measurement:
    """Count the missing and the extra rows, with a sample of them."""
    expected = GoldenFile(conn, path, columns).load()
    diff, base = _difference(conn, relation, expected), conn.count(expected)
    if not diff.left + diff.right:
        return Measurement(0, base)
    sample = preview.sample(conn, {"(row is)": "VARCHAR", **diff.columns}, _unmatched_rows(diff))
    note = f"{diff.right:,} missing, {diff.left:,} extra"
    seen = ", ".join(
        rf"regexp_replace(nfc_normalize({identifier(name)}::VARCHAR), '[\s\pZ]', '', 'g')" for name in diff.columns
    )
    if conn.exists(f"(SELECT {seen} FROM {diff.only_left} INTERSECT SELECT {seen} FROM {diff.only_right})"):
        note += "; some differ only in spaces, or in how their accents are encoded"
    return Measurement(diff.left + diff.right, base, note=note, sample=sample)


def missing_and_extra_rows(conn: Connection, path: str, relation: str, columns: Columns) -> str:
    """A query of the rows that only the table or only its golden file has."""
    return f"FROM {_unmatched_rows(_difference(conn, relation, GoldenFile(conn, path, columns).load()))}"


def _difference(conn: Connection, relation: str, expected: str) -> Difference:
    compared = conn.columns(expected)
    # A spreadsheet cannot tell empty text from NULL.
    cells = (
        f"nullif({identifier(name)}::VARCHAR, '') AS {identifier(name)}" if type_ == "VARCHAR" else identifier(name)
        for name, type_ in compared.items()
    )
    return difference(conn, f"(SELECT {', '.join(cells)} FROM {relation})", expected, compared, RELATIVE_NOISE)


def _unmatched_rows(diff: Difference) -> str:
    odd = f"""SELECT 'extra' AS "(row is)", * FROM {diff.only_left}
        UNION ALL SELECT 'missing', * FROM {diff.only_right}"""
    return f"({odd}) ORDER BY {', '.join(f'{identifier(name)} ASC' for name in diff.columns)}"


class GoldenFile:
    """A golden file. Its cells are text until they get the types of the `columns` that they are compared with."""

    def __init__(self, conn: Connection, path: str, columns: Mapping[str, str]) -> None:
        self.conn, self.path, self.columns = conn, path, columns
        self.types: dict[str, str] = {}  # of the columns that the header names
        self.header_line, self.separator = 0, ","  # a Parquet file has no lines

    def load(self) -> str:
        """Return a temporary table of the file's rows, or raise an error about a cell that cannot be read.
        A column is VARCHAR if a value would be rounded or cut to fit its type. An empty cell is NULL, never ''."""
        self.table, _ = self.conn.stage(self._cells())
        mark = self._decimal_mark()
        values = {name: identifier(name) for name in self.types}
        odd: dict[str, str] = {}  # for each column that is not as DuckDB writes it, the name of its respelled copy
        for name, type_ in self.types.items():
            if not _TEXT.fullmatch(type_):
                values[name] = f"TRY_CAST({identifier(name)} AS {type_})"
                is_respelled = f"{values[name]}::VARCHAR IS DISTINCT FROM {_CELL}"
                if (is_number(type_) and mark == ",") or self._find([name], is_respelled):
                    odd[name] = f"_ondatra_respelled_{len(odd)}"
        if spellings := ", ".join(f"{self._respelled(name, mark)} AS {spelling}" for name, spelling in odd.items()):
            self.table, _ = self.conn.stage(f"SELECT *, {spellings} FROM {self.table}")
        values |= {name: self._value(name, spelling) for name, spelling in odd.items()}
        cells = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
        return self.conn.stage(f"SELECT {cells} FROM {self.table}")[0]

    def _cells(self) -> str:
        """Build a query for each row's place, and for its cells as text."""
        path, is_parquet = self.path, reader_of(self.path) == PARQUET
        # A failed statement would abort the write's transaction, so the file is first read on a connection of its own.
        with self.conn.translating() as raw, raw.cursor() as cursor:
            trial = Connection(cursor)
            try:
                os.stat(path)
                query = self._parquet_cells(trial) if is_parquet else self._text_cells(trial)
                trial.rows(f"SELECT max(hash(COLUMNS(*))) FROM ({query})")
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}") from None
            except QueryFailed as error:
                cause = str(error) if is_parquet else csv_layout.explanation(path, str(error))
                raise InputError(f"{path}: {cause.partition(', or pass')[0]}") from None  # it takes no options
        return query

    def _parquet_cells(self, conn: Connection) -> str:
        source = call_sql(PARQUET, path_list([self.path]), {"hive_partitioning": "false"})
        self._name_columns(list(conn.columns(source)), self.path)
        texts = (f"nullif(#{place}::VARCHAR, '') AS {identifier(name)}" for place, name in enumerate(self.types, 1))
        return f"SELECT row_number() OVER () AS {_PLACE}, {', '.join(texts)} FROM {source}"

    def _text_cells(self, conn: Connection) -> str:
        lines = csv_layout.head(conn, self.path, {"ignore_errors": "false"})
        if "\0" in "".join(lines):
            raise InputError(f"{self.path}: the file is not UTF-8. Save it as UTF-8")
        self.header_line, self.separator, header = _find_header(lines, self.path, self.columns)
        places = [place for place, cell in enumerate(header) if cell.strip()]
        self._name_columns([header[place] for place in places], f"{self.path}:{self.header_line}")
        dialect = {"delim": literal(self.separator), "quote": "'\"'", "escape": "'\"'", "skip": str(self.header_line)}
        # A cell that a row lacks is NULL here, and an empty one is ''.
        dialect |= {"header": "false", "null_padding": "true", "parallel": "false", "nullstr": "chr(1)"}
        dialect |= {"strict_mode": str(len(line_ends := csv_layout.line_ends(self.path)) < 2)}
        names = [f"c{place}" for place in range(len(header) + _SPARE_CELLS)]
        read = f"(SELECT *, row_number() OVER () AS place FROM {csv_layout.as_text([self.path], dialect, names, {})})"
        # A lone "" is how a file of one column tells a NULL from a blank line.
        rows = f"{read} WHERE (trim(concat({', '.join(names)}), ' \t') <> '' OR {len(header) == 1} AND c0 = '')"
        unnamed = ", ".join(name for place, name in enumerate(names) if place not in places)
        ragged = f"c{places[-1]} IS NULL AS short FROM {rows} AND (short OR trim(concat({unnamed})) <> '')"
        for row, start, is_short in conn.rows(f"SELECT place, c0, {ragged} LIMIT 1"):
            problem = _SHORT_ROW if is_short else "a cell with no name in the header; remove or quote it"
            raise InputError(f"{self._line_of(conn, row, start)}: the row has {problem}")
        # If every line ends in CRLF, line breaks inside cells were converted too.
        cell = "replace({}, chr(13) || chr(10), chr(10))" if line_ends == {b"\r\n"} else "{}"
        is_padded = any(name.strip() not in ("", name) for name in header)
        if is_padded or f'{self.separator} "' in lines[self.header_line - 1]:
            cell = f"trim({cell})"
        named = zip(places, map(identifier, self.types), strict=True)
        texts = ", ".join(f"nullif({cell.format(names[place])}, '') AS {name}" for place, name in named)
        return f"SELECT place AS {_PLACE}, {texts} FROM {rows}"

    def _name_columns(self, header: Sequence[str], where: str) -> None:
        spellings = {_folded(name): name for name in self.columns}
        for cell in header:
            name = cell if cell in self.columns else spellings.get(_folded(cell))
            if name is None:
                hint = did_you_mean(cell.strip(), self.columns) or "; the header must name the table's columns"
                raise InputError(f"{where}: the table has no column '{one_line(cell.strip(), 60)}'{hint}")
            if name in self.types:
                raise InputError(f"{where}: the header names {name} twice")
            self.types[name] = self.columns[name]

    def _respelled(self, name: str, mark: str) -> str:
        cell, type_ = f"trim({identifier(name)})", self.types[name]
        if is_number(type_):
            return f"coalesce({_number(cell, mark)}, {_number(cell, _OTHER_MARK[mark])})"
        if is_time(type_):
            return _moment(cell, self._day_order(name), zoned=is_zoned(type_))
        return _clock(cell) if type_ == "TIME" else _other(cell, type_)

    def _value(self, name: str, spelling: str) -> str:
        type_ = self.types[name]
        value = f"TRY_CAST({spelling} AS {type_})"
        unread = f"{value if is_float(type_) else spelling} IS NULL"
        if bad_cell := self._find([name], f"{unread} AND lower(trim({_CELL})) NOT IN {_NO_VALUE}"):
            example = "a date like 2024-12-31" if is_time(type_) else f"of type {type_}"
            raise InputError(f"{bad_cell} is not {'a number' if is_number(type_) else example}")
        fits = f"{value} IS NOT NULL AND {_lossless(spelling, value, type_)}"
        if not self._find([name], f"{spelling} IS NOT NULL AND NOT ({fits})"):
            return value
        # Only text can hold both sides: DECIMAL(38,2) with DECIMAL(38,3) gives DECIMAL(38,2).
        return f"if({fits}, {value}::VARCHAR, {spelling})"

    def _decimal_mark(self) -> str:
        """Infer the decimal mark. Only a cell like 1.234 is ambiguous, and the file's other numbers decide it."""
        numbers = [name for name, type_ in self.types.items() if is_number(type_)]
        two_way = _matches(_CELL, _TWO_WAY_NUMBER)
        # Spreadsheets that write decimal commas separate with semicolons or tabs.
        doubt = two_way if self.separator in ";\t" else f"{two_way} AND contains({_CELL}, ',')"
        readings = {mark: _number(f"trim({_CELL})", mark) for mark in ".,"}
        remedy = "drop the separator, or add a zero to the decimals, as in 1.2340"
        return self._choose(numbers, readings, two_way, doubt, f"may have decimals or a thousands separator; {remedy}")

    def _day_order(self, name: str) -> str:
        """Infer the day order for dates like 01/02/2024 from the column's other dates. With dots the day is first."""
        readings = {order: _moment(f"trim({_CELL})", order, zoned=False) for order in ("%d %m %Y", "%m %d %Y")}
        two_way = _matches(_CELL, _TWO_WAY_DATE)
        doubt = f"{two_way} AND {' IS DISTINCT FROM '.join(readings.values())}"
        return self._choose(
            [name], readings, two_way, doubt, "may have the day or the month first; write dates like 2024-12-31"
        )

    def _choose(self, names: list[str], readings: Mapping[str, str], two_way: str, doubt: str, problem: str) -> str:
        """Of two readings of the `two_way` cells, choose the only one that reads all cells, or else the first.
        That is refused if a cell is in `doubt`."""
        if self._find(names, two_way):
            either = f"coalesce({', '.join(readings.values())}) IS NOT NULL"
            possible = [
                way for way, read in readings.items() if not self._find(names, f"if({read} IS NULL, {either}, false)")
            ]
            if len(possible) == 1:
                return possible[0]
            if cell := self._find(names, doubt):
                raise InputError(f"{cell} {problem}")
        return next(iter(readings))

    def _find(self, names: list[str], condition: str) -> str | None:
        """Describe the first cell of these columns that meets the condition, as the start of a message."""
        for name in names:
            cells = f"SELECT *, {identifier(name)} AS {_CELL} FROM {self.table} WHERE {identifier(name)} IS NOT NULL"
            for row, cell in self.conn.rows(f"SELECT {_PLACE}, {_CELL} FROM ({cells}) WHERE {condition} LIMIT 1"):
                return f"{self._line_of(self.conn, row, cell)}: '{one_line(cell, 60)}' in column {name}"
        return None

    def _line_of(self, conn: Connection, row: int, cell: str) -> str:
        """Name the line of a row with this cell. Blank lines and line breaks in cells put it below the row's number."""
        if not self.header_line:
            return f"{self.path}, row {row}"
        lines = f"(SELECT line, row_number() OVER () AS number FROM {csv_layout.read_lines(self.path, {})})"
        first = self.header_line + row
        has_cell = f"number >= {first} AND contains(line, {literal(cell.partition(chr(10))[0])})"
        return f"{self.path}:{conn.value(f'SELECT min(number) FROM {lines} WHERE {has_cell}') or first}"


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


def _folded(name: str) -> str:
    return name.strip().casefold()


def _lossless(spelling: str, value: str, type_: str) -> str:
    """Build the condition that casting some text to `value` neither rounded nor cut it."""
    if type_ == "DATE":
        return f"NOT {_matches(spelling, r'.*[ T].*[1-9].*')}"
    if is_number(type_) and not is_float(type_):
        same = f"TRY_CAST({spelling} AS DOUBLE) = {value}::VARCHAR::DOUBLE"
        return f"if(contains({spelling}, 'e'), {same}, {_ends_within(spelling, scale(type_))})"
    return _ends_within(spelling, _SECOND_DIGITS[type_]) if is_time(type_) else "true"


def _ends_within(text: str, digits: int) -> str:
    return "NOT " + _matches(text, rf".*\.\d{{{digits},}}[1-9].*")


def _matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _number(cell: str, mark: str) -> str:
    """The cell as a number with this decimal mark, or NULL."""
    thousands = _THOUSANDS + _OTHER_MARK[mark]
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}"
    pattern = rf"(?i)[-+−]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)"
    digits = f"translate({cell}, {literal(mark + '−E' + thousands)}, '.-e')"
    return f"if({_matches(cell, pattern)}, {digits}, NULL)"


def _moment(cell: str, order: str, *, zoned: bool) -> str:
    """The cell as a timestamp, or NULL. For a column without a zone, an offset is turned into local time."""
    day, clock, zone = "_ondatra_part.day", "_ondatra_part.clock", "_ondatra_part.zone"
    formats = ", ".join(map(literal, [order, *_DAYS]))
    # %Y would take 24 for a year, and only the author knows the century.
    has_year = _matches(day, r".*\b\d{4}\b.*|\d{8}")
    spaced = rf"regexp_replace({day}, '[-/.,\s]+', ' ', 'g')"
    date = f"if({has_year}, try_strptime({spaced}, [{formats}])::DATE::VARCHAR, NULL)"
    local = f"{date} || ' ' || if({clock} = '', '00:00:00', {_clock(clock)})"
    instant = f"TRY_CAST({local} || replace({zone}, 'UTC', 'Z') AS TIMESTAMPTZ){'' if zoned else '::TIMESTAMP'}"
    parts = f"regexp_extract({cell}, {literal(_MOMENT)}, ['day', 'clock', 'zone'])"
    moment = f"list_transform([{parts}], lambda _ondatra_part: if({zone} = '', {local}, {instant}::VARCHAR))[1]"
    return f"if({cell} IN ('infinity', '-infinity'), {cell}, {moment})"


def _clock(cell: str) -> str:
    """The cell as a time of day, or NULL. A fraction of a second keeps all its digits."""
    formats = ", ".join(map(literal, _HALF_DAYS))
    half_day = f"try_strptime(regexp_replace({cell}, '[\\s\u202f]', ''), [{formats}])::TIME::VARCHAR"
    whole_day = f"TRY_CAST(split_part({cell}, '.', 1) AS TIME)::VARCHAR || regexp_extract({cell}, '\\.\\d+')"
    return f"if({_matches(cell, _CLOCK)}, {whole_day}, {half_day})"


def _other(cell: str, kind: str) -> str:
    """The cell if DuckDB can cast it, and keeps the numbers inside a list, struct or map as they are."""
    value = f"TRY(CAST({cell} AS {kind}))"
    if not kind.endswith(("]", ")")):
        return f"if({value} IS NULL, NULL, {cell})"
    numbers = r"list_filter(regexp_extract_all({}, '\d+(\.\d+)?')::DOUBLE[], lambda _ondatra_n: _ondatra_n > 0)"
    return f"if({numbers.format(cell)} = {numbers.format(value + '::VARCHAR')}, {cell}, NULL)"
