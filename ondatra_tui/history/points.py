"""Reads a check's points from the history: all of them, the latest, or only those that a rule may have fired on."""

import sqlite3
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from operator import itemgetter

from ondatra_tui.checks.check import Expectation, Rule
from ondatra_tui.history.database import HistoryConnection, insert
from ondatra_tui.history.redaction import metric_name
from ondatra_tui.history.rows import VALUE_COLUMNS, measurements_of
from ondatra_tui.results import TIMED_OBSERVATIONS, HistoryPoint, PassedObservations

_LATEST_SAVES = 100
_SELECT = f"SELECT {VALUE_COLUMNS}, at, id, observation, edit, reconstructed, rolled_back, incident FROM measurements"
_CURRENT = "series_id = :series AND superseded = 0"


def _find_series(db: HistoryConnection, model: str, key: str) -> int | None:
    row = db.execute("SELECT id FROM series WHERE model = ? AND measure = ?", (model, metric_name(key))).fetchone()
    return row[0] if row else None


def series_id(db: HistoryConnection, model: str, key: str) -> int:
    """Return the id of a series, creating it if it is new."""
    return _find_series(db, model, key) or insert(db, "series", {"model": model, "measure": metric_name(key)})


def last_edit(db: HistoryConnection, series: int | None) -> int:
    """The id of the latest point at which a committed edit changed the rows, or 0."""
    query = """SELECT coalesce(max(id), 0) FROM measurements INDEXED BY idx_measurements_edits
        WHERE series_id = ? AND edit AND NOT rolled_back"""
    return int(db.execute(query, (series,)).fetchone()[0])


def points(db: HistoryConnection, model: str, key: str, *, everything: bool = False) -> list[HistoryPoint]:
    """Read all observations, oldest first. Other points are thinned for charts unless `everything` is set."""
    query = f"{_SELECT} WHERE {_CURRENT} ORDER BY epoch, id"
    rows = db.execute(query, {"series": _find_series(db, model, key)}).fetchall()
    return _points(rows if everything else _thinned(rows))


def latest_points(db: HistoryConnection, model: str, rule: Rule, limit: int) -> list[HistoryPoint | float]:
    """Read the latest points, oldest first. Of one that surely passes with a single value, read only that value."""
    passes, limits = _surely_passes(rule)
    value = "NULL" if rule.expected or rule.percent else f"iif(low = high AND {passes}, low, NULL)"
    query = f"SELECT id, {value} FROM measurements WHERE {_CURRENT} ORDER BY epoch DESC, id DESC LIMIT {limit}"
    latest = db.execute(query, {"series": _find_series(db, model, rule.metric.key), **limits}).fetchall()
    ids = [id_ for id_, value in latest if value is None]
    rows = db.execute(f"{_SELECT} WHERE id IN ({', '.join('?' * len(ids))})", ids) if ids else ()
    read = {point.order: point for point in _points(rows)}
    return [read[id_] if value is None else value for id_, value in reversed(latest)]


def doubtful_points(db: HistoryConnection, model: str, rule: Rule) -> tuple[list[HistoryPoint], PassedObservations]:
    """Read the last edit and the observations that may fail the rule, and only count those that surely pass it."""
    passes, limits = _surely_passes(rule)
    summary = db.execute(
        f"SELECT id, observations, reconstructions, {passes} FROM series WHERE model = :model AND measure = :measure",
        {"model": model, "measure": metric_name(rule.metric.key), **limits},
    ).fetchone()
    if not summary:
        return [], PassedObservations()
    series, total, reconstructed, closed_ones_pass = summary
    values = {"series": series, "edit": last_edit(db, series), **limits}
    observed = f"{_CURRENT} AND observation"
    if closed_ones_pass:
        doubtful = f"{_SELECT} INDEXED BY idx_measurements_open WHERE {observed} AND open"
    else:
        doubtful = f"{_SELECT} WHERE {observed} AND ({passes}) IS NOT TRUE"
    read = _points(db.execute(f"{doubtful} ORDER BY epoch, id", values))
    passed = PassedObservations(total - len(read), reconstructed - sum(point.reconstructed for point in read))
    latest = f"FROM measurements WHERE {observed} AND {passes} {{}} ORDER BY epoch DESC LIMIT {TIMED_OBSERVATIONS}"
    if read:
        times = db.execute(f"SELECT epoch {latest.format('')}", values)
        passed = passed._replace(latest_times=tuple(epoch for (epoch,) in times))
    if values["edit"]:
        since = [flag for (flag,) in db.execute(f"SELECT reconstructed {latest.format('AND +id >= :edit')}", values)]
        passed = passed._replace(since_edit=len(since), reconstructed_since_edit=sum(since))
        (edit,) = _points(db.execute(f"{_SELECT} WHERE id = :edit", values))
        read.insert(0, edit._replace(is_observation=False))  # as an observation, it is read or counted
    return read, passed


@lru_cache(maxsize=1024)
def _surely_passes(rule: Rule) -> tuple[str, dict[str, float]]:
    """A condition that holds for no observation that fails the rule, nor for its series, and its parameters."""
    if any(isinstance(limit, str) for _, limit, _ in rule.thresholds):
        return "0", {}
    limits = {f"limit{at}": float(limit) for at, (_, limit, _) in enumerate(rule.thresholds)}
    if rule.expected:
        sides = {Expectation.LOW: "-low < :limit0", Expectation.HIGH: "high < :limit0"}
        return sides.get(rule.expected) or " AND ".join(sides.values()), limits
    low, high = ("NULL", "high_percent") if rule.percent else ("low", "high")
    conditions = []
    for name, (op, _, _) in zip(limits, rule.thresholds, strict=True):
        exact = {"=": f"{low} = :{name} AND {high} = :{name}", "<>": f"({low} > :{name} OR {high} < :{name})"}
        conditions.append(exact.get(op) or f"{high if op[0] == '<' else low} {op} :{name}")
    return " AND ".join(conditions) or "0", limits


def _thinned(rows: list[sqlite3.Row]) -> list[sqlite3.Row]:
    """Thin the points that saves add, which are not observations. Of older ones, keep each day's last of each kind."""
    older = sorted((row for row in rows if not row["observation"]), key=itemgetter("id"))[:-_LATEST_SAVES]
    last = {(row["at"][:10], row["edit"], row["rolled_back"], row["incident"]): row["id"] for row in older}
    dropped = {row["id"] for row in older}.difference(last.values())
    return [row for row in rows if row["id"] not in dropped] if dropped else rows


def _points(rows: Iterable[sqlite3.Row]) -> list[HistoryPoint]:
    read = []
    for row in rows:
        at, order, observation, edit, reconstructed, rolled_back, incident = row[6:]
        flags = observation == 1, edit == 1, reconstructed == 1, rolled_back == 1, incident == 1
        measurements = measurements_of(row)
        read.append(HistoryPoint(datetime.fromisoformat(at), measurements[-1], *flags, order, measurements[:-1]))
    return read
