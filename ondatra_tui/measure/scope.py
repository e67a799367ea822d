"""SQL for the rows that a check judges: a whole table, its windows, or all that came before each period's end."""

from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import DERIVED, GROUP, WINDOW_INDEX
from ondatra_tui.checks.clock import DAY, MICROS, MONTH, utc_moment
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_time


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
        if not is_time(self.type) or self.type == "TIMESTAMP_NS":
            return exact
        # Only a condition on the bare column lets DuckDB skip row groups. The margin covers any time zone.
        low, high = (utc_moment(time).date() for time in (start - DAY * MICROS, end + 2 * DAY * MICROS))
        has_dates = 1 < low.year <= high.year < 9999
        return f"{identifier(self.name)} BETWEEN '{low}' AND '{high}' AND {exact}" if has_dates else exact

    @property
    def in_no_window(self) -> str:
        return f"NOT coalesce({self.time} <= {self.cutoff}, false)"


class Windows(NamedTuple):
    """Windows of a time column, each known by its index: how many steps it lies before the window `last`."""

    column: TimeColumn
    last: int
    indexes: tuple[int, ...] = (0,)
    """The windows that are wanted, oldest first."""
    cumulative: bool = False
    """A window stands for the table as it was at its end. Rows with no place in time count in the newest."""
    pooled_with: int | None = None
    """The index of a window whose rows count as those of `last`."""
    shift: int = 0
    """Moves every edge this many microseconds back."""

    def number(self, index: int) -> int:
        return self.last - index * self.column.calendar.units

    def end(self, index: int) -> int:
        return self.column.calendar.end(self.number(index)) - self.shift

    def earlier(self, seconds: int) -> "Windows":
        """The windows that these are compared with."""
        if self.column.calendar.unit == MONTH:
            return self._replace(last=self.last - seconds // MONTH, pooled_with=None)
        return self._replace(shift=seconds * MICROS, pooled_with=None)

    @property
    def steps_back(self) -> str:
        """SQL for the index of a row that is no later than the window `last`."""
        calendar, time = self.column.calendar, self.column.time
        if calendar.unit != MONTH:
            return f"({self.end(0) - 1} - {time}) // {calendar.units * calendar.unit * MICROS}"
        month = f"12 * year(make_timestamp({time})) + month(make_timestamp({time})) - 1"
        return f"({self.last} - ({month})) // {calendar.units}"

    @property
    def window_index(self) -> str:
        """SQL for the index under which a row counts."""
        if self.cumulative:
            placed = f"{self.column.time} < {min(self.end(0), self.column.cutoff + 1)}"
            return f"CASE WHEN {placed} THEN least({self.steps_back}, {self.indexes[0]}) ELSE 0 END"
        return self.steps_back if self.pooled_with is None else "0"

    @property
    def covers(self) -> str:
        """SQL for whether a row is in one of the wanted windows."""
        indexes = self.indexes if self.pooled_with is None else (self.pooled_with, *self.indexes)
        within = self.column.between(self.end(indexes[0] + 1), self.end(indexes[-1]))
        if len(indexes) > indexes[0] - indexes[-1]:
            return within
        return f"{within} AND {self.steps_back} IN ({', '.join(map(str, indexes))})"


class RowScope(NamedTuple):
    """The rows of a relation that match a filter and lie in some windows. Users' SQL may call them by `alias`."""

    relation: str
    alias: str
    where: str | None = None
    windows: Windows | None = None
    group: str | None = None
    """SQL for a row's BY values."""

    @property
    def indexes(self) -> tuple[int, ...]:
        return self.windows.indexes if self.windows else (0,)

    @property
    def cumulative(self) -> bool:
        return self.windows is not None and self.windows.cumulative

    def rows(self, window_expr: str | None = None) -> str:
        """A relation of the rows. Unless they are simply all, it has each row's window index and group."""
        windows = self.windows
        conditions = [windows.covers] if windows and not windows.cumulative else []
        conditions += [f"({self.where})"] if self.where else []
        if not windows and not conditions and not window_expr and not self.group:
            return f"{self.relation} AS {self.alias}"
        index = windows.window_index if windows else 0
        rows = f"SELECT *, {index} AS {WINDOW_INDEX}, {self.group or 0} AS {GROUP} FROM {self.relation} AS {self.alias}"
        rows += f" WHERE {' AND '.join(conditions)}" if conditions else ""
        if window_expr:
            rows = f"SELECT *, {window_expr} AS {DERIVED} FROM ({rows})"
        return f"({rows}) AS {self.alias}"

    def indexed(self, window_expr: str | None = None) -> str:
        """As `rows`, but always with the window index and the group."""
        return (self if self.where or self.windows or self.group else self._replace(where="true")).rows(window_expr)

    def one(self, index: int) -> "RowScope":
        """The rows of one window."""
        if not (windows := self.windows):
            return self
        if not windows.cumulative:
            return self._replace(windows=windows._replace(indexes=(index,)))
        by_then = f"{windows.column.time} < {windows.end(index)}" if index else "true"
        return self._replace(where=f"({self.where or 'true'}) AND {by_then}", windows=None)
