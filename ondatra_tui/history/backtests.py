"""Records a backtest in the history, so that no period counts twice."""

import json
import sqlite3
from collections import defaultdict
from datetime import datetime

from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.clock import wall_micros
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.history.database import HistoryConnection, insert, update
from ondatra_tui.history.encoding import time_cells, value_cells
from ondatra_tui.history.observations import by_metric, last_seen_columns
from ondatra_tui.history.points import last_edit, recount, series_id
from ondatra_tui.results import BacktestResult, CheckBacktest, TableVersion


def record_backtest(db: HistoryConnection, backtest: BacktestResult) -> None:
    for rule, result in by_metric(backtest.checks):
        series = series_id(db, backtest.key, rule.metric.key)
        periods = _Periods(rule, result, backtest.version)
        _add_points(db, series, periods)
        recount(db, series)
        # The current table is one of the points, so the first run that measures this check must not add it again.
        if db.execute("SELECT last_content IS NULL FROM series WHERE id = ?", (series,)).fetchone()[0]:
            update(db, "series", series, last_seen_columns(backtest.version, periods.measurements[result.periods[-1]]))


class _Periods:
    """One check's backtest by period. A period's number says how many steps it lies before the newest value."""

    def __init__(self, rule: Rule, result: CheckBacktest, version: TableVersion) -> None:
        self.rule, self.result, self.version = rule, result, version
        self.measurements = defaultdict[int, list[Measurement]](list)
        self.dates: dict[int, datetime] = {}
        for period, measurement in zip(result.periods, result.measurements, strict=True):
            assert measurement.window
            self.measurements[period].append(measurement)
            self.dates[period] = measurement.window.date
        self._by_date = {date: period for period, date in self.dates.items()}

    def of(self, observation: sqlite3.Row) -> int:
        """The period of an observation. A run without a window is placed by its newest data, not by its clock time."""
        at = datetime.fromisoformat(observation["at"])
        if (self.rule.metric.window or observation["reconstructed"]) and at in self._by_date:
            return self._by_date[at]
        reached = wall_micros(at)
        if not self.rule.metric.window:
            if observation["content"] == self.version.fingerprint:
                return 0
            reached = json.loads(observation["newest"] or "{}").get(self.result.column, reached)
        calendar, latest = Calendar.of(self.result.step), self.result.periods[-1]
        units_back = calendar.unit_of(wall_micros(self.dates[latest])) - calendar.unit_of(reached)
        return latest + units_back // calendar.units


def _add_points(db: HistoryConnection, series: int, periods: _Periods) -> None:
    taken, failures = _supersede(db, series, periods)
    for period, at in periods.dates.items():
        if period not in taken:
            flags = {"observation": True, "reconstructed": True, "failure_id": failures.get(period)}
            cells = time_cells(at) | value_cells(periods.rule, periods.measurements[period])
            insert(db, "measurements", {"series_id": series, **cells, **flags})


def _supersede(db: HistoryConnection, series: int, periods: _Periods) -> tuple[set[int], dict[int, int]]:
    """Supersede the observations in the backtest's range, except those that runs made since the last edit.
    Return the periods of the observations kept, and the failure that each superseded period was tied to."""
    edit = last_edit(db, series)
    observations = db.execute(
        """SELECT m.id, m.at, m.reconstructed, m.failure_id, r.newest, r.content
        FROM measurements m LEFT JOIN results r ON r.id = m.result_id
        WHERE m.series_id = ? AND m.observation AND m.superseded = 0""",
        (series,),
    ).fetchall()
    taken: set[int] = set()
    failures: dict[int, int] = {}
    for row in observations:
        period = periods.of(row)
        if not row["reconstructed"] and row["id"] >= edit:
            taken.add(period)
        # A point reconstructed beyond the newest value came from another column, or from rows that are gone.
        elif period < periods.result.span and (period >= 0 or row["reconstructed"]):
            update(db, "measurements", row["id"], {"superseded": True})
            if row["failure_id"]:
                failures[period] = row["failure_id"]
    return taken, failures
