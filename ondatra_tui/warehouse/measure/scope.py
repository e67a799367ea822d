"""Defines the rows that a check measures: a whole table, its windows, or all rows before each period's end."""

from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import BUCKET, DERIVED


class Windows(NamedTuple):
    """Equal windows that step back from `origin`, numbered from 0. All times are in microseconds."""

    time: str
    """SQL for a row's time."""
    origin: int
    step: int
    buckets: tuple[int, ...]
    """The periods that are wanted, oldest first."""
    cumulative: bool = False
    """A period stands for the table as it was at its end. Rows with no place in time count in the newest."""

    @property
    def window_index(self) -> str:
        """SQL for the period in which a row came."""
        back = f"({self.origin} - {self.time}) // {self.step}"
        if not self.cumulative:
            return back
        return f"CASE WHEN {self.time} <= {self.origin} THEN least({back}, {self.buckets[0]}) ELSE 0 END"

    @property
    def covers(self) -> str:
        """SQL for whether a row came in the oldest period or since."""
        return f"{self.time} <= {self.origin} AND {self.time} > {self.end(self.buckets[0] + 1)}"

    def end(self, bucket: int) -> int:
        return self.origin - bucket * self.step


class RowScope(NamedTuple):
    """The rows to measure. Users' SQL may refer to them by `alias`."""

    relation: str
    alias: str
    where: str | None = None
    grid: Windows | None = None

    @property
    def buckets(self) -> tuple[int, ...]:
        return self.grid.buckets if self.grid else (0,)

    def rows(self, derived: str | None = None) -> str:
        """A relation of the rows. Unless they are simply all, it has each row's bucket."""
        grid = self.grid
        conditions = [f"({self.where})"] if self.where else []
        if grid and not grid.cumulative:
            conditions.append(grid.covers)
        if not grid and not conditions and not derived:
            return f"{self.relation} AS {self.alias}"
        rows = f"SELECT *, {grid.window_index if grid else 0} AS {BUCKET} FROM {self.relation} AS {self.alias}"
        rows += f" WHERE {' AND '.join(conditions)}" if conditions else ""
        if derived:
            rows = f"SELECT *, {derived} AS {DERIVED} FROM ({rows})"
        return f"({rows}) AS {self.alias}"

    def bucketed(self) -> str:
        """As `rows`, but sure to have the bucket column."""
        return (self if self.where or self.grid else self._replace(where="true")).rows()

    def one(self, bucket: int) -> "RowScope":
        """Only this period."""
        if not (grid := self.grid):
            return self
        if not grid.cumulative:
            return self._replace(grid=grid._replace(buckets=(0,), origin=grid.end(bucket)))
        by_then = f"{grid.time} <= {grid.end(bucket)}" if bucket else "true"
        return RowScope(self.relation, self.alias, f"({self.where or 'true'}) AND {by_then}")
