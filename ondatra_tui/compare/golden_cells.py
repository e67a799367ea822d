"""Casts a golden file's cells to numbers, dates and other types, however people format them.
Each cell is normalized first, since DuckDB's casts alone silently round 0.3 to an INTEGER, read 01-02-24 as the
year 1, and drop an offset or a PM."""

import re
from collections.abc import Callable, Mapping

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import ZONED, is_float, is_number, is_time, is_zoned, scale
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import one_line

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

PLACE = "_ondatra_place"
_CELL = "_ondatra_cell"  # the cell at hand, in a condition

Locate = Callable[[int, str], str]
"""Names the file and the line of a row, given its place and one of its cells."""


class Cells:
    """A golden file's cells, which are text until they get the types of the table that they are compared with."""

    def __init__(self, conn: Connection, query: str, types: Mapping[str, str], locate: Locate) -> None:
        """The query gives each row's PLACE, and the columns that `types` names."""
        self.conn, self.types, self.locate = conn, types, locate
        self.table, _ = conn.stage(query)

    def typed(self, *, expect_point: bool) -> str:
        """Return a temporary table of the values, or raise an error about a cell that cannot be read.
        With `expect_point`, 1.234 has a decimal point unless the file shows otherwise."""
        mark = self._decimal_mark(expect_point)
        values = {name: identifier(name) for name in self.types}
        odd: dict[str, str] = {}  # for each column that is not as DuckDB writes it, the name of its respelled copy
        for name, type_ in self.types.items():
            if not _TEXT.fullmatch(type_):
                values[name] = f"TRY_CAST({identifier(name)} AS {type_})"
                if (is_number(type_) and mark == ",") or self._find(
                    [name], f"{values[name]}::VARCHAR IS DISTINCT FROM {_CELL}"
                ):
                    odd[name] = f"_ondatra_respelled_{len(odd)}"
        if spellings := ", ".join(f"{self._respelled(name, mark)} AS {spelling}" for name, spelling in odd.items()):
            self.table, _ = self.conn.stage(f"SELECT *, {spellings} FROM {self.table}")
        values |= {name: self._value(name, spelling) for name, spelling in odd.items()}
        cells = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
        return self.conn.stage(f"SELECT {cells} FROM {self.table}")[0]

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

    def _decimal_mark(self, expect_point: bool) -> str:
        """Infer the decimal mark. Only a cell like 1.234 is ambiguous, and the file's other numbers decide it."""
        numbers = [name for name, type_ in self.types.items() if is_number(type_)]
        two_way = _matches(_CELL, _TWO_WAY_NUMBER)
        doubt = f"{two_way} AND contains({_CELL}, ',')" if expect_point else two_way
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
            for row, cell in self.conn.rows(f"SELECT {PLACE}, {_CELL} FROM ({cells}) WHERE {condition} LIMIT 1"):
                return f"{self.locate(row, cell)}: '{one_line(cell, 60)}' in column {name}"
        return None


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
