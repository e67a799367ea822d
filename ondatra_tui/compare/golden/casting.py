"""Casts a golden file's cells to numbers, dates and other types, however people format them.
Each cell is normalized first, since DuckDB's casts alone silently round 0.3 to an INTEGER, read 01-02-24 as the
year 1, and drop an offset or a PM."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import ZONED, is_float, is_number, is_time, scale
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import one_line

_TEXT = re.compile(r'VARCHAR|"?NULL"?|ENUM\(.*\)', re.DOTALL)
_SECOND_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP": 6, ZONED: 6, "TIMESTAMP_NS": 9}

_NO_VALUE = r"('', 'null', '\n', 'na', 'n/a', '#n/a')"
_THOUSANDS = " '’\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_TWO_WAY_NUMBER = r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*"
_TWO_WAY_DATE = r"\s*\d\d?[-/ ]\d\d?[-/ ]\d{4}.*"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ZONE = r"Z|UTC|[-+]\d\d(?::?\d\d)?"
_MOMENT = rf"^([^:]*?)(?:[T,\s]+({_CLOCK}(?:[\s\x{{202f}}]?[AaPp][Mm])?)\s?({_ZONE})?)?$"
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"
_DAYS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y%m%d"]
_HALF_DAYS = ["%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p"]


class _Column(NamedTuple):
    """One column of a golden file, with its target type."""

    name: str
    type: str
    cell: str  # its name among the cells

    @property
    def spelling(self) -> str:
        return f"{self.cell}_respelled"


class Cells(NamedTuple):
    """A golden file's cells as text: the row's `place`, then c0, c1 and so on for `columns`."""

    relation: str
    columns: Mapping[str, str]
    locate: Callable[[Connection, int, str], str]  # names the file and line of a row, given one of its cells
    expect_point: bool  # 1.234 has a decimal point, unless the file shows otherwise


class Caster:
    """Gives the cells of one golden file their types."""

    def __init__(self, conn: Connection, cells: Cells) -> None:
        self.conn, self.cells = conn, cells
        self.table, _ = conn.stage(f"FROM {cells.relation}")

    def typed(self) -> str:
        """Return a temporary table of the values, or raise an error about a cell that cannot be read."""
        columns = [_Column(*column, f"c{index}") for index, column in enumerate(self.cells.columns.items())]
        mark = self._decimal_mark([column for column in columns if is_number(column.type)])
        if odd := [column for column in columns if not self._is_plain(column, mark)]:
            spellings = ", ".join(f"{self._respelled(column, mark)} AS {column.spelling}" for column in odd)
            self.table, _ = self.conn.stage(f"SELECT *, {spellings} FROM {self.table}")
        values = (
            f"{self._value(one) if one in odd else _plain_value(one)} AS {identifier(one.name)}" for one in columns
        )
        return self.conn.stage(f"SELECT {', '.join(values)} FROM {self.table}")[0]

    def _is_plain(self, column: _Column, mark: str) -> bool:
        """Return whether the column is already in DuckDB's format, and so needs no normalizing."""
        if _TEXT.fullmatch(column.type):
            return True
        differs = f"{_plain_value(column)}::VARCHAR IS DISTINCT FROM cell"
        return not (is_number(column.type) and mark == ",") and self._find([column], differs) is None

    def _respelled(self, column: _Column, mark: str) -> str:
        cell = f"trim({column.cell})"
        if is_number(column.type):
            return f"coalesce({_number(cell, mark)}, {_number(cell, _OTHER_MARK[mark])})"
        if is_time(column.type):
            return _moment(cell, self._day_order(column), zoned=column.type == ZONED)
        return _clock(cell) if column.type == "TIME" else _other(cell, column.type)

    def _value(self, column: _Column) -> str:
        value = f"TRY_CAST({column.spelling} AS {column.type})"
        unread = f"{value if is_float(column.type) else column.spelling} IS NULL"
        if bad_cell := self._find([column], f"{unread} AND lower(trim(cell)) NOT IN {_NO_VALUE}"):
            example = "a date like 2024-12-31" if is_time(column.type) else f"of type {column.type}"
            raise InputError(f"{bad_cell} is not {'a number' if is_number(column.type) else example}")
        fits = f"{value} IS NOT NULL AND {_lossless(column, value)}"
        if self._find([column], f"{column.spelling} IS NOT NULL AND NOT ({fits})") is None:
            return value
        # Only text can hold both sides: DECIMAL(38,2) with DECIMAL(38,3) gives DECIMAL(38,2).
        return f"if({fits}, {value}::VARCHAR, {column.spelling})"

    def _decimal_mark(self, numbers: list[_Column]) -> str:
        """Infer the decimal mark. Only a cell like 1.234 is ambiguous, and the file's other numbers decide it."""
        doubt = self._find(numbers, _matches("cell", _TWO_WAY_NUMBER))
        if doubt is None:
            return "."
        marks = self._possible(numbers, {mark: _number("trim(cell)", mark) for mark in ".,"})
        if len(marks) == 1:
            return marks[0]
        grouped = f"{_matches('cell', _TWO_WAY_NUMBER)} AND contains(cell, ',')"
        if self.cells.expect_point and (doubt := self._find(numbers, grouped)) is None:
            return "."
        raise InputError(
            f"{doubt} may have decimals or a thousands separator; "
            "drop the separator, or add a zero to the decimals, as in 1.2340"
        )

    def _day_order(self, column: _Column) -> str:
        """Infer the day order for dates like 01/02/2024 from the column's other dates. With dots the day is first."""
        readings = {order: _moment("trim(cell)", order, zoned=False) for order in (_DAY_FIRST, _MONTH_FIRST)}
        two_way = _matches("cell", _TWO_WAY_DATE)
        if self._find([column], two_way) is None:
            return _DAY_FIRST
        orders = self._possible([column], readings)
        if len(orders) == 1:
            return orders[0]
        if doubt := self._find([column], f"{two_way} AND {' IS DISTINCT FROM '.join(readings.values())}"):
            raise InputError(f"{doubt} may have the day or the month first; write dates like 2024-12-31")
        return _DAY_FIRST

    def _possible(self, columns: list[_Column], readings: Mapping[str, str]) -> list[str]:
        """Return those of two interpretations that can parse every cell that the other can."""
        either = f"coalesce({', '.join(readings.values())})"
        return [
            name
            for name, reading in readings.items()
            if self._find(columns, f"if({reading} IS NULL, {either} IS NOT NULL, false)") is None
        ]

    def _find(self, columns: list[_Column], condition: str) -> str | None:
        """Describe the first `cell` that meets the condition, as the start of a message."""
        for column in columns:
            cells = f"SELECT *, {column.cell} AS cell FROM {self.table} WHERE {column.cell} IS NOT NULL"
            for row, cell in self.conn.rows(f"SELECT place, cell FROM ({cells}) WHERE {condition} LIMIT 1"):
                return f"{self.cells.locate(self.conn, row, cell)}: '{one_line(cell, 60)}' in column {column.name}"
        return None


def _plain_value(column: _Column) -> str:
    return column.cell if _TEXT.fullmatch(column.type) else f"TRY_CAST({column.cell} AS {column.type})"


def _lossless(column: _Column, value: str) -> str:
    """Build the condition that casting the column's text to `value` neither rounded nor cut it."""
    spelling = column.spelling
    if column.type == "DATE":
        return f"NOT {_matches(spelling, r'.*[ T].*[1-9].*')}"
    if is_number(column.type) and not is_float(column.type):
        same = f"TRY_CAST({spelling} AS DOUBLE) = {value}::VARCHAR::DOUBLE"
        return f"if(contains({spelling}, 'e'), {same}, {_ends_within(spelling, scale(column.type))})"
    return _ends_within(spelling, _SECOND_DIGITS[column.type]) if is_time(column.type) else "true"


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
    day = "regexp_replace(part.day, '[-/.,\\s]+', ' ', 'g')"
    formats = ", ".join(map(literal, [order, *_DAYS]))
    # %Y would take 24 for a year, and only the author knows the century.
    has_year = _matches("part.day", r".*\b\d{4}\b.*|\d{8}")
    date = f"if({has_year}, try_strptime({day}, [{formats}])::DATE::VARCHAR, NULL)"
    local = f"{date} || ' ' || if(part.clock = '', '00:00:00', {_clock('part.clock')})"
    instant = f"TRY_CAST({local} || replace(part.zone, 'UTC', 'Z') AS TIMESTAMPTZ){'' if zoned else '::TIMESTAMP'}"
    parts = f"regexp_extract({cell}, {literal(_MOMENT)}, ['day', 'clock', 'zone'])"
    moment = f"list_transform([{parts}], lambda part: if(part.zone = '', {local}, {instant}::VARCHAR))[1]"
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
    numbers = r"list_filter(regexp_extract_all({}, '\d+(\.\d+)?')::DOUBLE[], lambda number: number > 0)"
    return f"if({numbers.format(cell)} = {numbers.format(value + '::VARCHAR')}, {cell}, NULL)"
