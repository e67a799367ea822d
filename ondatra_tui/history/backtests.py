"""Records a backtest in the history, so that no period counts twice."""

import json
import sqlite3
from collections.abc import Iterator, Set
from datetime import date, datetime

from ondatra_tui.checks.clock import MICROS, wall_micros
from ondatra_tui.history.database import HistoryConnection, tables, update
from ondatra_tui.history.incidents import incident_days
from ondatra_tui.history.measurements import by_metric, last_seen_columns
from ondatra_tui.history.points import measurement_row, series_id
from ondatra_tui.results import BacktestResult, CheckBacktest, TableVersion


def record_backtest(db: HistoryConnection, backtest: BacktestResult) -> None:
    days = incident_days(db, backtest.key)
    rows: list[dict[str, object]] = []
    for key, backtested in by_metric(backtest.checks).items():
        series = series_id(db, backtest.key, key)
        rows += _new_rows(db, series, backtested, backtest.version, days)
        # The current table is one of the points, so the first run that measures this check must not add it again.
        if db.execute("SELECT last_content IS NULL FROM series WHERE id = ?", (series,)).fetchone()[0]:
            update(db, "series", series, last_seen_columns(backtest.version, backtested.measurements[-1]))
    tables(db).table("measurements").insert_all(rows)


def _new_rows(
    db: HistoryConnection, series: int, result: CheckBacktest, version: TableVersion, days: Set[date]
) -> Iterator[dict[str, object]]:
    taken, incidents = _supersede(db, series, result, version)
    for period, measurement in zip(result.periods, result.measurements, strict=True):
        if period not in taken and measurement.window:
            incident = period in incidents or measurement.window.date.date() in days
            flags = {"observation": True, "reconstructed": True, "incident": incident}
            yield measurement_row(series, measurement, measurement.window.date) | flags


def _supersede(
    db: HistoryConnection, series: int, result: CheckBacktest, version: TableVersion
) -> tuple[set[int], set[int]]:
    """Supersede the observations in the backtest's range, except those that runs made since the last edit.
    Return the periods of the observations kept, and the periods that were marked as incidents."""
    edits = "SELECT coalesce(max(id), 0) FROM measurements WHERE series_id = ? AND edit AND NOT rolled_back"
    last_edit = db.execute(edits, (series,)).fetchone()[0]
    observations = db.execute(
        """SELECT m.id, m.at, m.reconstructed, m.incident, r.newest, r.content
        FROM measurements m LEFT JOIN results r ON r.id = m.result_id
        WHERE m.series_id = ? AND m.observation AND NOT m.superseded""",
        (series,),
    ).fetchall()
    taken: set[int] = set()
    incidents: set[int] = set()
    for row in observations:
        period = _period(row, result, version)
        if not row["reconstructed"] and row["id"] >= last_edit:
            taken.add(period)
        # A point reconstructed beyond the newest value came from another column, or from rows that are gone.
        elif period < result.span and (period >= 0 or row["reconstructed"]):
            update(db, "measurements", row["id"], {"superseded": True})
            if row["incident"]:
                incidents.add(period)
    return taken, incidents


def _period(row: sqlite3.Row, result: CheckBacktest, version: TableVersion) -> int:
    """Return how many steps back an observation lies. A run is placed by its newest data, not by its clock time."""
    reached = wall_micros(datetime.fromisoformat(row["at"]))
    if result.check.rule and not result.check.rule.metric.window:
        if row["content"] == version.fingerprint:
            return 0
        reached = json.loads(row["newest"] or "{}").get(result.column, reached)
    return (version.newest[result.column] - reached) // (result.step * MICROS)
