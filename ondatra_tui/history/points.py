"""Reads a check's points: for a replay or a sparkline, or only those that do not pass, which is all a record needs.

Python judges every point but the plain numbers that are sure to pass. For a long history, the `records` table remembers
which points did not pass a rule, so that only newer ones have to be judged. Whoever changes a point calls `reopen`.
"""

import json
import math
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

from ondatra_tui import __version__
from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.measurement import Verdict, skipped
from ondatra_tui.checks.observation import furthest_out, passing_range
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, insert
from ondatra_tui.history.encoding import VALUE_COLUMNS, measurements_of, metric_name
from ondatra_tui.results import TIMED_OBSERVATIONS, HistoryPoint, PassedObservations

MAX_OBSERVATIONS = 10_000
"""Only the latest so many are evidence, which bounds the time of every replay."""
_WORTH_CACHING = 1_000
"""A reader writes to the history only if it had to judge more points than this."""
_LATEST_SAVES = 100
_COLUMNS = f"{VALUE_COLUMNS}, at, id, observation, edit, reconstructed, rolled_back, failure_id"
_SELECT = f"SELECT {_COLUMNS} FROM measurements"
_SURE_TO_PASS = "coalesce(readings IS NULL AND value_text IS NULL AND value BETWEEN :low AND :high, 0)"
_CURRENT = "series_id = :id AND superseded = 0 AND epoch >= :since"


class _Series(NamedTuple):
    """A series, with the counts of the observations that are evidence and the time of the oldest."""

    id: int | None = None
    observations: int = 0
    reconstructions: int = 0
    since: float = -math.inf


def _series(db: HistoryConnection, model: str, key: str) -> _Series:
    query = "SELECT id, observations, reconstructions FROM series WHERE model = ? AND measure = ?"
    series = _Series(*db.execute(query, (model, metric_name(key))).fetchone() or ())
    if series.observations <= MAX_OBSERVATIONS:
        return series
    latest = f"SELECT * FROM measurements WHERE {_CURRENT} AND observation ORDER BY epoch DESC LIMIT {MAX_OBSERVATIONS}"
    counts = db.execute(f"SELECT count(*), sum(reconstructed), min(epoch) FROM ({latest})", series._asdict())
    return _Series(series.id, *counts.fetchone())


def series_id(db: HistoryConnection, model: str, key: str) -> int:
    """Return the id of a series, creating it if it is new."""
    return _series(db, model, key).id or insert(db, "series", {"model": model, "measure": metric_name(key)})


def recount(db: HistoryConnection, series: int) -> None:
    """Count a series' observations afresh, and drop its cached records, after a change to many of its points."""
    db.execute("DELETE FROM records WHERE series_id = ?", (series,))
    db.execute(
        """UPDATE series SET (observations, reconstructions) = (SELECT count(*), total(reconstructed)
        FROM measurements WHERE series_id = ?1 AND superseded = 0 AND observation) WHERE id = ?1""",
        (series,),
    )


def reopen(db: HistoryConnection, series: int, point: int) -> None:
    """Have this point, and those after it, judged again."""
    db.execute("UPDATE records SET judged_to = ?2 - 1 WHERE series_id = ?1 AND judged_to >= ?2", (series, point))


def last_edit(db: HistoryConnection, series: int | None) -> int:
    """The id of the latest point at which a committed edit changed the rows, or 0."""
    query = """SELECT coalesce(max(id), 0) FROM measurements INDEXED BY idx_measurements_edits
        WHERE series_id = ? AND edit AND NOT rolled_back"""
    return int(db.execute(query, (series,)).fetchone()[0])


def points(db: HistoryConnection, model: str, key: str, everything: bool = False) -> list[HistoryPoint]:
    """Read the points that are evidence, oldest first, with the others thinned for a chart. Or read `everything`."""
    series = _series(db, model, key)
    values = {"id": series.id, "since": -math.inf if everything else series.since}
    rows = db.execute(f"{_SELECT} WHERE {_CURRENT} ORDER BY epoch, id", values).fetchall()
    return list(map(_point, rows if everything else _thinned(rows)))


def latest_points(db: HistoryConnection, model: str, rule: Rule, limit: int) -> list[HistoryPoint | float]:
    """Read the latest points, oldest first. Of a plain value that is sure to pass, read only that."""
    low, high = passing_range(rule)
    values = _series(db, model, rule.metric.key)._asdict() | {"low": low, "high": high}
    latest = f"measurements WHERE {_CURRENT} ORDER BY epoch DESC, id DESC LIMIT {limit}"
    rows = db.execute(f"SELECT {_COLUMNS}, {_SURE_TO_PASS} FROM {latest}", values)
    return [row[0] if row[-1] else _point(row) for row in reversed(rows.fetchall())]


class RecordReader:
    """Reads the little that each check's record needs. `keep` then caches what had to be judged."""

    def __init__(self, db: HistoryConnection) -> None:
        self._db = db
        self._judged = 0
        self._records: list[Mapping[str, object]] = []

    def doubtful_points(self, model: str, rule: Rule) -> tuple[list[HistoryPoint], PassedObservations]:
        """Read the last edit and the observations that do not pass the rule, and only count the others."""
        db, series = self._db, _series(self._db, model, rule.metric.key)
        ids = self._not_passing(series, rule)
        values = series._asdict() | {"ids": json.dumps(ids), "edit": last_edit(db, series.id)}
        listed = "id IN (SELECT value FROM json_each(:ids))"
        query = f"{_SELECT} WHERE {listed} AND observation AND +epoch >= :since ORDER BY epoch, id"
        read = list(map(_point, db.execute(query, values))) if ids else []
        reconstructed = series.reconstructions - sum(point.reconstructed for point in read)
        passed = PassedObservations(series.observations - len(read), reconstructed)
        latest = f"""SELECT epoch, reconstructed, iif(rolled_back, 0, base) FROM measurements
            WHERE {_CURRENT} AND observation AND NOT {listed} {{}} ORDER BY epoch DESC LIMIT {TIMED_OBSERVATIONS}"""
        if read:
            passed = passed._replace(latest_times=tuple(row[0] for row in db.execute(latest.format(""), values)))
        if values["edit"] or series.observations < TIMED_OBSERVATIONS:
            since = db.execute(latest.format("AND +id >= :edit"), values).fetchall()
            flags, rows = sum(row[1] for row in since), int(sum(row[2] or 0 for row in since))
            passed = passed._replace(since_edit=len(since), reconstructed_since_edit=flags, rows_since_edit=rows)
        for edit in map(_point, db.execute(f"{_SELECT} WHERE id = :edit", values)) if values["edit"] else ():
            # As an observation it is read or counted already, so it only marks the place.
            marker = edit._replace(measurement=skipped(""), others=(), is_observation=False)
            read.insert(0, marker if edit.is_observation else edit)
        return read, passed

    def keep(self) -> None:
        """Cache the records. This fails at once if the history is read-only, or has been written since it was read."""
        with suppress(sqlite3.OperationalError):
            for record in self._records if self._judged > _WORTH_CACHING else ():
                insert(self._db, "records", record, replace=True)

    def _not_passing(self, series: _Series, rule: Rule) -> list[int]:
        """The ids of the points that do not pass. Only those that are newer than the cached record are judged."""
        db, record = self._db, {"series_id": series.id, "rule": _rule_digest(rule)}
        query = "SELECT judged_to, not_passing FROM records WHERE series_id = :series_id AND rule = :rule"
        judged_to, cached = db.execute(query, record).fetchone() or (0, "[]")
        ids = [id_ for id_ in json.loads(cached) if id_ <= judged_to]
        index = "series_id" if judged_to else "series_id_superseded_epoch"
        new = f"measurements INDEXED BY idx_measurements_{index} WHERE {_CURRENT} AND id > :judged_to"
        low, high = passing_range(rule)
        values = series._asdict() | {"judged_to": judged_to, "low": low, "high": high}
        count, last = db.execute(f"SELECT count(*), max(id) FROM {new}", values).fetchone()
        if count:
            rows = db.execute(f"SELECT {VALUE_COLUMNS}, id FROM {new} AND NOT {_SURE_TO_PASS}", values)
            ids += [row[-1] for row in rows if furthest_out(rule, measurements_of(row))[1] is not Verdict.PASS]
            self._judged += count
            self._records.append(record | {"judged_to": last, "not_passing": json.dumps(ids)})
        return ids


def _rule_digest(rule: Rule) -> str:
    """Hash all that decides a verdict on a series' point, which includes the release that judged it."""
    limits = [(op, limit) for op, limit, _ in rule.thresholds]
    return digest(__version__, limits, rule.percent, rule.expected, rule.tolerates_a_few)


def _thinned(rows: list[sqlite3.Row]) -> list[sqlite3.Row]:
    """Thin the points that saves add, which are not observations. Of older ones, keep each day's last of each kind."""
    older = sorted((row for row in rows if not row["observation"]), key=itemgetter("id"))[:-_LATEST_SAVES]
    last = {(row["at"][:10], row["edit"], row["rolled_back"]): row["id"] for row in older}
    dropped = {row["id"] for row in older}.difference(last.values())
    return [row for row in rows if row["id"] not in dropped] if dropped else rows


def _point(row: sqlite3.Row) -> HistoryPoint:
    at, order, observation, edit, reconstructed, rolled_back, failure = row[6:13]
    flags = observation == 1, edit == 1, reconstructed == 1, rolled_back == 1, False
    *others, last = measurements_of(row)
    return HistoryPoint(datetime.fromisoformat(at), last, *flags, order, tuple(others), failure)
