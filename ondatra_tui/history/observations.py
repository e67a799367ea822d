"""Records a run's measurements, and decides which are observations. A window is one, however many runs measure it."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.check import Level, Rule
from ondatra_tui.checks.clock import DAY, HOUR
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, insert, update
from ondatra_tui.history.encoding import VALUE_COLUMNS, bare, measurements_of, metric_name, time_cells, value_cells
from ondatra_tui.history.points import reopen, series_id
from ondatra_tui.results import CheckBacktest, ModelResult, TableVersion

Measured = TypeVar("Measured", CheckResult, CheckBacktest)
_OBSERVATIONS = (
    f"SELECT {VALUE_COLUMNS}, id, epoch, open, edit, rolled_back, reconstructed, failure_id FROM measurements "
    "WHERE series_id = ? AND superseded = 0 AND observation"
)
_OF_RESULT = "result_id = ? AND +series_id = ?"  # the + keeps SQLite from walking the whole series


class _Cause(NamedTuple):
    """The cause of a new measurement: new data, an edit, both, or neither if another table or a file changed."""

    observation: bool
    edit: bool


def by_metric(checks: Iterable[Measured]) -> list[tuple[Rule, Measured]]:
    """Pick one result for each metric. A constraint may have seen only new rows, so other checks take precedence."""
    ordered = sorted(checks, key=lambda result: result.check.level not in {Level.CONSTRAINT, Level.QUARANTINE})
    picked = {rule.metric.key: (rule, one) for one in ordered if (rule := one.check.rule) and one.measurements}
    return list(picked.values())


def by_window(measurements: Iterable[Measurement]) -> dict[datetime | None, list[Measurement]]:
    """The measurements that have a verdict to give, by the date of their window."""
    windows = defaultdict(list)
    for one in measurements:
        if one.fixed_verdict not in {Verdict.SKIPPED, Verdict.ERROR} or one.pooled:
            windows[one.window.date if one.window else None].append(one)
    return windows


def last_seen_columns(
    version: TableVersion, newest: Sequence[Measurement], *, committed: bool = True
) -> dict[str, object]:
    """Return the columns in which a series records the table version that it last measured."""
    seen: dict[str, object] = {
        "last_content": version.fingerprint,
        "last_arrival": version.source_hash,
        "last_value": _value_digest(newest),
    }
    if committed:
        seen |= {"committed_content": version.fingerprint, "committed_lineage": version.upstream_hash}
    return seen


def _value_digest(measurements: Iterable[Measurement]) -> str:
    return digest(*(part for one in measurements for part in (one.value, one.newest_at)))


def record_measurements(db: HistoryConnection, model_result: ModelResult, result_id: int, now: datetime) -> None:
    """Record the measurements that differ from what each series last saw. Repeating the call adds nothing."""
    if (version := model_result.version) is None:
        return
    model, rolled_back = model_result.model_key, model_result.rolled_back
    known = {row["measure"]: row for row in db.execute("SELECT * FROM series WHERE model = ?", (model,))}
    for rule, result in by_metric(model_result.checks):
        if not (windows := by_window(result.measurements)):
            continue
        if rule.metric.by and not rule.metric.where and windows == {None: [Measurement(0, 0)]}:
            windows = {None: [Measurement(0, version.rows)]}  # a row pattern counts only the groups with offenders
        last, newest = known.get(metric_name(rule.metric.key)), [*windows.values()][-1]
        series = SeriesWriter(db, last["id"] if last else series_id(db, model, rule.metric.key), rule, now)
        seen = last_seen_columns(version, newest, committed=not rolled_back)
        cause = _cause(last, version, newest)
        closed = not (cause and any(cause)) and series.close_windows(windows)
        if cause and not closed:
            for date, measurements in windows.items():
                series.add(date, measurements, PointFlags(result_id, *cause, rolled_back))
            seen["last_result_id"] = result_id
        elif last and not rolled_back and last["committed_content"] != last["last_content"]:
            series.mark_committed(last["last_result_id"])
        update(db, "series", series.id, seen)


def record_staleness(db: HistoryConnection, model_result: ModelResult, now: datetime) -> None:
    """Count the age that this run saw toward the latest observation of each freshness check."""
    aging = (ran for ran in model_result.checks if any(one.newest_at is not None for one in ran.measurements))
    for rule, result in by_metric(aging) if model_result.version else ():
        series = SeriesWriter(db, series_id(db, model_result.model_key, rule.metric.key), rule, now)
        for date, measurements in by_window(result.measurements).items():
            series.grow_staler(date, measurements)


def _cause(last: sqlite3.Row | None, version: TableVersion, newest: Sequence[Measurement]) -> _Cause | None:
    """Return the cause of a measurement, or None if the history already has it."""
    if last is None or last["last_content"] is None:
        return _Cause(observation=True, edit=False)
    if last["last_content"] == version.fingerprint:
        return None if last["last_value"] == _value_digest(newest) else _Cause(observation=False, edit=False)
    # Returning to the committed rows after a rollback is not new data, though it joins its window's observation.
    is_new = last["committed_content"] != version.fingerprint
    return _Cause(
        observation=last["last_arrival"] != version.source_hash and (is_new or newest[0].window is not None),
        edit=is_new and last["committed_lineage"] not in {version.upstream_hash, None},
    )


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
