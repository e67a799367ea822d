"""Defines the rows that a check measures: a whole table, its windows, or all rows before each period's end."""

from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import DERIVED, WINDOW_INDEX


class Windows(NamedTuple):
    """Equal windows that step back from `origin`, numbered from 0. All times are in microseconds."""

    time: str
    """SQL for a row's time."""
    origin: int
    step: int
    indexes: tuple[int, ...]
    """The periods that are wanted, oldest first."""
    cumulative: bool = False
    """A period stands for the table as it was at its end. Rows with no place in time count in the newest."""

    @property
    def window_index(self) -> str:
        """SQL for the period in which a row came."""
        back = f"({self.origin} - {self.time}) // {self.step}"
        if not self.cumulative:
            return back
        return f"CASE WHEN {self.time} <= {self.origin} THEN least({back}, {self.indexes[0]}) ELSE 0 END"

    @property
    def covers(self) -> str:
        """SQL for whether a row came in the oldest period or since."""
        return f"{self.time} <= {self.origin} AND {self.time} > {self.end(self.indexes[0] + 1)}"

    def end(self, index: int) -> int:
        return self.origin - index * self.step


class RowScope(NamedTuple):
    """The rows to measure. Users' SQL may refer to them by `alias`."""

    relation: str
    alias: str
    where: str | None = None
    windows: Windows | None = None

    @property
    def indexes(self) -> tuple[int, ...]:
        return self.windows.indexes if self.windows else (0,)

    @property
    def cumulative(self) -> bool:
        return self.windows is not None and self.windows.cumulative

    def rows(self, window_expr: str | None = None) -> str:
        """A relation of the rows. Unless they are simply all, it has each row's index."""
        windows = self.windows
        conditions = [f"({self.where})"] if self.where else []
        if windows and not windows.cumulative:
            conditions.append(windows.covers)
        if not windows and not conditions and not window_expr:
            return f"{self.relation} AS {self.alias}"
        rows = (
            f"SELECT *, {windows.window_index if windows else 0} AS {WINDOW_INDEX} FROM {self.relation} AS {self.alias}"
        )
        rows += f" WHERE {' AND '.join(conditions)}" if conditions else ""
        if window_expr:
            rows = f"SELECT *, {window_expr} AS {DERIVED} FROM ({rows})"
        return f"({rows}) AS {self.alias}"

    def indexed(self) -> str:
        """As `rows`, but sure to have the index column."""
        return (self if self.where or self.windows else self._replace(where="true")).rows()

    def one(self, index: int) -> "RowScope":
        """Only this period."""
        if not (windows := self.windows):
            return self
        if not windows.cumulative:
            return self._replace(windows=windows._replace(indexes=(0,), origin=windows.end(index)))
        by_then = f"{windows.time} <= {windows.end(index)}" if index else "true"
        return RowScope(self.relation, self.alias, f"({self.where or 'true'}) AND {by_then}")
