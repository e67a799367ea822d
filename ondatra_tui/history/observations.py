"""Writes the points of one series, so that a window is one observation however many runs measure it."""

import sqlite3
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.clock import DAY, HOUR
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.history.database import HistoryConnection, insert, update
from ondatra_tui.history.points import reopen
from ondatra_tui.history.rows import VALUE_COLUMNS, bare, measurements_of, time_cells, value_cells

_OBSERVATIONS = (
    f"SELECT {VALUE_COLUMNS}, id, epoch, open, edit, rolled_back, reconstructed, failure_id FROM measurements "
    "WHERE series_id = ? AND superseded = 0 AND observation"
)
_OF_RESULT = "result_id = ? AND +series_id = ?"  # the + keeps SQLite from walking the whole series


class PointFlags(NamedTuple):
    """The result that measured a point, and what the history knows about it. The fields are columns."""

    result_id: int
    observation: bool
    edit: bool
    rolled_back: bool


class SeriesWriter(NamedTuple):
    """One series, as a run at `now` adds to it. A window is known by its date, which is None without a window."""

    db: HistoryConnection
    id: int
    rule: Rule
    now: datetime

    def add(self, date: datetime | None, measurements: Sequence[Measurement], flags: PointFlags) -> None:
        """Add a point. New data in a window that has an observation joins that one."""
        measurements = self._aged(measurements)
        row = {"series_id": self.id, **time_cells(date or self.now), **flags._asdict()}
        added, replaced = int(flags.observation), 0
        if date and flags.observation and (earlier := self._observation(date)):
            before = measurements_of(earlier)
            if earlier["rolled_back"] and not {one.value for one in before} <= {one.value for one in measurements}:
                row["rolled_back"] = True  # it keeps a value that never committed
            if not flags.edit:  # an edit's id says which observations came after it
                row |= {"id": earlier["id"], "edit": earlier["edit"]}
            row["failure_id"], measurements = earlier["failure_id"], [*before, *measurements]
            added, replaced = 0, earlier["reconstructed"]
            reopen(self.db, self.id, earlier["id"])
            self.db.execute("DELETE FROM measurements WHERE id = ?", (earlier["id"],))
        insert(self.db, "measurements", row | value_cells(self.rule, measurements))
        counts = "observations = observations + ?, reconstructions = reconstructions - ?"
        self.db.execute(f"UPDATE series SET {counts} WHERE id = ?", (added, replaced, self.id))

    def close_windows(self, windows: Mapping[datetime | None, Sequence[Measurement]]) -> bool:
        """Complete the observations whose windows have closed without new rows, and return whether there were any."""
        if not self.rule.metric.window:
            return False
        waiting = {row["epoch"]: row for row in self.db.execute(f"{_OBSERVATIONS} AND open", (self.id,))}
        closed = [
            (waiting[date.timestamp()], measurements)
            for date, measurements in windows.items()
            if date and date.timestamp() in waiting and not measurements[0].open_until
        ]
        for row, measurements in closed:
            self._join(row, measurements)
        return bool(closed)

    def grow_staler(self, date: datetime | None, measurements: Sequence[Measurement]) -> None:
        """Add the present ages to the latest observation, unless an edit has changed the newest values since."""
        latest = f"{_OBSERVATIONS} ORDER BY epoch DESC, id DESC LIMIT 1"
        row = self._observation(date) if date else self.db.execute(latest, (self.id,)).fetchone()
        if row and {one.newest_at for one in measurements_of(row)} <= {one.newest_at for one in measurements}:
            self._join(row, measurements, replacing=True)

    def mark_committed(self, result_id: int) -> None:
        """Clear `rolled_back` on that result's points, now that the same data has committed."""
        self.db.execute(f"UPDATE measurements SET rolled_back = 0 WHERE {_OF_RESULT}", (result_id, self.id))

    def _observation(self, date: datetime) -> sqlite3.Row | None:
        # A day may have been recorded with the UTC offset from the other side of a clock change.
        slack = HOUR if self.rule.metric.window and not self.rule.metric.window.seconds % DAY else 0
        epochs = date.timestamp() - slack, date.timestamp() + slack
        row: sqlite3.Row | None = self.db.execute(
            f"{_OBSERVATIONS} AND epoch BETWEEN ? AND ?", (self.id, *epochs)
        ).fetchone()
        return row

    def _join(self, row: sqlite3.Row, measurements: Sequence[Measurement], *, replacing: bool = False) -> None:
        """Add measurements to an observation. With `replacing`, a group keeps only the higher of its two values."""
        joined = [*measurements_of(row), *map(bare, self._aged(measurements))]
        if replacing:
            joined = [*{one.slice: one for one in sorted(joined, key=lambda one: float(one.value or 0))}.values()]
        update(self.db, "measurements", row["id"], value_cells(self.rule, joined))
        reopen(self.db, self.id, row["id"])

    def _aged(self, measurements: Sequence[Measurement]) -> list[Measurement]:
        """The measurements, with each age fixed at what it is now."""
        return [
            one if one.newest_at is None else one._replace(value=value_of(self.rule, one, self.now))
            for one in measurements
        ]


def link_failure(db: HistoryConnection, model: str, measure: str, date: datetime | None, failure_id: int) -> None:
    """Tie a failure to its window's observation, or without a window to the point that was measured last."""
    query = "SELECT id, last_result_id FROM series WHERE model = ? AND measure = ?"
    series, result_id = db.execute(query, (model, measure)).fetchone() or (None, None)
    where = "epoch = ? AND series_id = ? AND superseded = 0" if date else _OF_RESULT
    values = (date.timestamp() if date else result_id, series)
    db.execute(f"UPDATE measurements SET failure_id = ? WHERE {where}", (failure_id, *values))
