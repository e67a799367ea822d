"""Records what runs and backtests measure, and decides which of it are observations. No window counts twice."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.check import Level, Rule
from ondatra_tui.checks.clock import DAY, HOUR, wall_micros
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.limits import value_of
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, insert, update
from ondatra_tui.history.encoding import VALUE_COLUMNS, bare, measurements_of, metric_name, time_cells, value_cells
from ondatra_tui.history.incidents import Failure
from ondatra_tui.history.points import last_edit, recount, reopen, series_id
from ondatra_tui.results import BacktestResult, CheckBacktest, ModelResult, TableVersion

Measured = TypeVar("Measured", CheckResult, CheckBacktest)
_OBSERVATIONS = (
    f"SELECT {VALUE_COLUMNS}, id, epoch, open, edit, rolled_back, reconstructed, failure_id FROM measurements "
    "WHERE series_id = ? AND superseded = 0 AND observation"
)
_OF_RESULT = "result_id = ? AND +series_id = ?"  # the + keeps SQLite from walking the whole series


class _Cause(NamedTuple):
    """What caused a point: new data, an edit, both, or neither if another table or a file changed. They are columns."""

    observation: bool
    edit: bool


def _by_metric(checks: Iterable[Measured]) -> list[tuple[Rule, Measured]]:
    """Pick one result for each metric. A constraint may have seen only new rows, so other checks take precedence."""
    ordered = sorted(checks, key=lambda result: result.check.level not in {Level.CONSTRAINT, Level.QUARANTINE})
    picked = {rule.metric.key: (rule, one) for one in ordered if (rule := one.check.rule) and one.measurements}
    return list(picked.values())


def _by_window(measurements: Iterable[Measurement]) -> dict[datetime | None, list[Measurement]]:
    """The measurements that have a verdict to give, by the date of their window."""
    windows = defaultdict(list)
    for one in measurements:
        if one.fixed_verdict not in {Verdict.SKIPPED, Verdict.ERROR} or one.pooled:
            windows[one.window.date if one.window else None].append(one)
    return windows


def _last_seen(version: TableVersion, newest: Sequence[Measurement], *, committed: bool = True) -> dict[str, object]:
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
    for rule, result in _by_metric(model_result.checks):
        if not (windows := _by_window(result.measurements)):
            continue
        if rule.metric.by and not rule.metric.where and windows == {None: [Measurement(0, 0)]}:
            windows = {None: [Measurement(0, version.rows)]}  # a row pattern counts only the groups with offenders
        last, newest = known.get(metric_name(rule.metric.key)), [*windows.values()][-1]
        series = _SeriesWriter(db, last["id"] if last else series_id(db, model, rule.metric.key), rule, now)
        seen = _last_seen(version, newest, committed=not rolled_back)
        cause = _cause(last, version, newest)
        closed = not (cause and any(cause)) and series.close_windows(windows)
        if cause and not closed:
            for date, measurements in windows.items():
                series.add(date, measurements, cause, result_id=result_id, rolled_back=rolled_back)
            seen["last_result_id"] = result_id
        elif last and not rolled_back and last["committed_content"] != last["last_content"]:
            series.mark_committed(last["last_result_id"])
        update(db, "series", series.id, seen)


def record_staleness(db: HistoryConnection, model_result: ModelResult, now: datetime) -> None:
    """Count the age that this run saw toward the latest observation of each freshness check."""
    aging = (ran for ran in model_result.checks if any(one.newest_at is not None for one in ran.measurements))
    for rule, result in _by_metric(aging) if model_result.version else ():
        series = _SeriesWriter(db, series_id(db, model_result.model_key, rule.metric.key), rule, now)
        for date, measurements in _by_window(result.measurements).items():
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


class _SeriesWriter(NamedTuple):
    """One series, as a run at `now` adds to it. A window is known by its date, which is None without a window."""

    db: HistoryConnection
    id: int
    rule: Rule
    now: datetime

    def add(self, date: datetime | None, measurements: Sequence[Measurement], cause: _Cause, **cells: int) -> None:
        """Add a point, which has these further cells. New data in a window that has an observation joins that one."""
        measurements = self._aged(measurements)
        row = {"series_id": self.id, **time_cells(date or self.now), **cause._asdict(), **cells}
        added, replaced = int(cause.observation), 0
        if date and cause.observation and (earlier := self._observation(date)):
            before = measurements_of(earlier)
            if earlier["rolled_back"] and not {one.value for one in before} <= {one.value for one in measurements}:
                row["rolled_back"] = True  # it keeps a value that never committed
            if not cause.edit:  # an edit's id says which observations came after it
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


def record_backtest(db: HistoryConnection, backtest: BacktestResult) -> None:
    """Record a point for each period, unless a run has observed it since the last edit."""
    for rule, result in _by_metric(backtest.checks):
        series = series_id(db, backtest.key, rule.metric.key)
        periods = _Periods(rule, result, backtest.version)
        for period, failure in periods.make_room(db, series).items():
            cells = time_cells(periods.dates[period]) | value_cells(rule, periods.measurements[period])
            flags = {"observation": True, "reconstructed": True, "failure_id": failure}
            insert(db, "measurements", {"series_id": series, **cells, **flags})
        recount(db, series)
        # The current table is one of the points, so the first run that measures this check must not add it again.
        if db.execute("SELECT last_content IS NULL FROM series WHERE id = ?", (series,)).fetchone()[0]:
            update(db, "series", series, _last_seen(backtest.version, periods.measurements[result.periods[-1]]))


class _Periods:
    """One check's backtest by period. A period's number says how many steps it lies before the newest value."""

    def __init__(self, rule: Rule, result: CheckBacktest, version: TableVersion) -> None:
        self.rule, self.result, self.version = rule, result, version
        self.measurements = defaultdict[int, list[Measurement]](list)
        for period, measurement in zip(result.periods, result.measurements, strict=True):
            self.measurements[period].append(measurement)
        self.dates = {period: own[-1].window.date for period, own in self.measurements.items() if own[-1].window}
        self._by_date = {date: period for period, date in self.dates.items()}

    def make_room(self, db: HistoryConnection, series: int) -> dict[int, int | None]:
        """Supersede the observations in the backtest's range, except those that runs made since the last edit.
        Return the periods that are then without one, each with the failure that its old point was tied to."""
        edit, vacant = last_edit(db, series), dict.fromkeys(self.dates)
        observations = db.execute(
            """SELECT m.id, m.at, m.reconstructed, m.failure_id, r.newest, r.content
            FROM measurements m LEFT JOIN results r ON r.id = m.result_id
            WHERE m.series_id = ? AND m.observation AND m.superseded = 0""",
            (series,),
        )
        for row in observations.fetchall():
            period = self._period_of(row)
            if not row["reconstructed"] and row["id"] >= edit:
                vacant.pop(period, None)
            # A point reconstructed beyond the newest value came from another column, or from rows that are gone.
            elif period < self.result.span and (period >= 0 or row["reconstructed"]):
                update(db, "measurements", row["id"], {"superseded": True})
                if row["failure_id"] and period in vacant:
                    vacant[period] = row["failure_id"]
        return vacant

    def _period_of(self, observation: sqlite3.Row) -> int:
        """A run without a window is placed by its newest data, not by its clock time."""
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


def link_failure(db: HistoryConnection, failure: Failure) -> None:
    """Tie a failure to its window's observation, or without a window to the point that was measured last."""
    query = "SELECT id, last_result_id FROM series WHERE model = ? AND measure = ?"
    series, result_id = db.execute(query, (failure.model, failure.measure)).fetchone() or (None, None)
    where = "epoch = ? AND series_id = ? AND superseded = 0" if failure.start else _OF_RESULT
    values = (failure.at.timestamp() if failure.start else result_id, series)
    db.execute(f"UPDATE measurements SET failure_id = ? WHERE {where}", (failure.id, *values))
