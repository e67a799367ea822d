"""SQL for the rows that a check judges: a whole table, its windows, or all that came before each period's end."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import DERIVED, GROUP, WINDOW
from ondatra_tui.checks.clock import DAY, MICROS, MONTH, utc_moment
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.sql.quoting import identifier, typed_nulls
from ondatra_tui.sql.types import is_time

Slice = tuple[int, Hashable]
"""The number of a window, and the values of a group. Either is 0 where there are none."""
WHOLE: Slice = (0, 0)


class TimeColumn(NamedTuple):
    """A time column as SQL, on one calendar."""

    calendar: Calendar
    name: str
    type: str
    time: str
    """Its values in microseconds on the calendar's axis."""
    cutoff: int
    """Later values are ahead of the clock, and lie in no window."""

    def between(self, start: int, end: int) -> str:
        """The condition for a time from `start` up to `end`."""
        exact = f"{self.time} >= {start} AND {self.time} < {min(end, self.cutoff + 1)}"
        if not is_time(self.type) or self.type.endswith("_NS"):
            return exact
        # Only a condition on the bare column lets DuckDB skip row groups. The margin covers any time zone.
        low, high = (utc_moment(time).date() for time in (start - DAY * MICROS, end + 2 * DAY * MICROS))
        has_dates = 1 < low.year <= high.year < 9999
        return f"{identifier(self.name)} BETWEEN '{low}' AND '{high}' AND {exact}" if has_dates else exact

    @property
    def in_no_window(self) -> str:
        return f"NOT coalesce({self.time} <= {self.cutoff}, false)"

    @property
    def in_units(self) -> "TimeColumn":
        """The column on the calendar whose windows are single units."""
        return self._replace(calendar=self.calendar._replace(units=1))

    def last_windows(self, last: int, count: int) -> "Windows":
        """So many consecutive windows, up to the one numbered `last`."""
        step = self.calendar.units
        return Windows(self, tuple(range(last - (count - 1) * step, last + 1, step)))

    def windows(self, numbers: Iterable[int]) -> list["Windows"]:
        """These windows, in as few sets as can each be scanned at once. Windows that overlap cannot share a scan."""
        aligned = defaultdict[int, list[int]](list)
        for number in sorted(numbers):
            aligned[number % self.calendar.units].append(number)
        return [Windows(self, tuple(run)) for run in aligned.values()]


class Windows(NamedTuple):
    """Windows of a time column that do not overlap."""

    column: TimeColumn
    numbers: tuple[int, ...]
    """Oldest first, and a multiple of `step` apart."""
    cumulative: bool = False
    """A window stands for the table as it was at its end. Rows with no place in time count in the newest."""
    pooled_with: int | None = None
    """The number of an earlier window whose rows count as those of the last."""
    shift: int = 0
    """Moves every edge this many seconds back, or months in multiples of MONTH."""

    @property
    def step(self) -> int:
        return self.column.calendar.units

    @property
    def last(self) -> int:
        return self.numbers[-1]

    def end(self, number: int) -> int:
        calendar = self.column.calendar
        if calendar.unit == MONTH:
            return calendar.end(number - self.shift // MONTH)
        return calendar.end(number) - self.shift * MICROS

    @property
    def holding(self) -> str:
        """SQL for the number of the window that holds a row, if that is no later than the last."""
        unit, time = self.column.calendar.unit, self.column.time
        back = f"({self.end(self.last) - 1} - {time}) // {self.step * unit * MICROS}"
        if unit == MONTH:
            month = f"12 * year(make_timestamp({time})) + month(make_timestamp({time})) - 1"
            back = f"({self.last - self.shift // MONTH} - ({month})) // {self.step}"
        return f"({self.last} - {self.step} * ({back}))"

    @property
    def counted_in(self) -> str:
        """SQL for the number under which a row counts."""
        if self.cumulative:
            placed = f"{self.column.time} < {min(self.end(self.last), self.column.cutoff + 1)}"
            return f"CASE WHEN {placed} THEN greatest({self.holding}, {self.numbers[0]}) ELSE {self.last} END"
        return self.holding if self.pooled_with is None else str(self.last)

    @property
    def covers(self) -> str:
        """SQL for whether a row is in one of the windows."""
        numbers = self.numbers if self.pooled_with is None else (self.pooled_with, *self.numbers)
        within = self.column.between(self.end(numbers[0] - self.step), self.end(self.last))
        if len(numbers) * self.step > self.last - numbers[0]:
            return within
        return f"{within} AND {self.holding} IN ({', '.join(map(str, numbers))})"


class RowScope(NamedTuple):
    """The rows of a relation that match a filter and lie in some windows. Users' SQL may call them by `alias`."""

    relation: str
    alias: str
    where: str | None = None
    windows: Windows | None = None
    group: str | None = None
    """SQL for a row's BY values."""

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.windows.numbers if self.windows else (0,)

    @property
    def cumulative(self) -> bool:
        return self.windows is not None and self.windows.cumulative

    def rows(self, window_expr: str | None = None) -> str:
        """A relation of the rows. Unless they are simply all, it has each row's window number and group."""
        windows = self.windows
        conditions = [windows.covers] if windows and not windows.cumulative else []
        conditions += [f"({self.where})"] if self.where else []
        if not windows and not conditions and not window_expr and not self.group:
            return f"{self.relation} AS {self.alias}"
        number = windows.counted_in if windows else 0
        rows = f"SELECT *, {number} AS {WINDOW}, {self.group or 0} AS {GROUP} FROM {self.relation} AS {self.alias}"
        rows += f" WHERE {' AND '.join(conditions)}" if conditions else ""
        if window_expr:
            rows = f"SELECT *, {window_expr} AS {DERIVED} FROM ({rows})"
        return f"({rows}) AS {self.alias}"

    def sliced(self, window_expr: str | None = None) -> str:
        """As `rows`, but always with the window number and the group."""
        return (self if self.where or self.windows or self.group else self._replace(where="true")).rows(window_expr)

    def one(self, number: int) -> "RowScope":
        """The rows of one window."""
        if not (windows := self.windows):
            return self
        if not windows.cumulative:
            return self._replace(windows=windows._replace(numbers=(number,)))
        by_then = f"{windows.column.time} < {windows.end(number)}" if number < windows.last else "true"
        return self._replace(where=f"({self.where or 'true'}) AND {by_then}", windows=None)


def with_null_columns(relation: str, columns: Mapping[str, str]) -> str:
    return f"(SELECT *, {typed_nulls(columns)} FROM {relation})"
