"""Converts what earlier releases stored. No other module knows of an old format."""

import json
import re
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from ondatra_tui.checks.clock import DAY
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Span, Verdict, from_plain, to_plain
from ondatra_tui.checks.observation import extremes
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.checks.windows.marks import Mark, plain_value
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import insert, update
from ondatra_tui.history.encoding import VALUE_COLUMNS, measurements_of, to_json
from ondatra_tui.history.failures import FailureRecorder
from ondatra_tui.history.incidents import Failure, Outcome, read_failures
from ondatra_tui.history.notices import notices_path, open_notices
from ondatra_tui.history.points import recount
from ondatra_tui.history.runs import encode_marks, latest_results
from ondatra_tui.history.schema import create_tables
from ondatra_tui.results import NoteKind

# The history. Format 1 dated a window by its newest value. Formats 1 and 2 had marked days in place of incidents.

_WINDOW = re.compile(r"\) over (\d+)s of ")
_REMEDY_COMMAND = r"\n`ondatra-tui run .* --(full-refresh|forward-only)` (.*)\."
_NOTICES_WAIT_SECONDS = 60


def upgrade_history(db: sqlite3.Connection, version: int, path: Path | None) -> None:
    """Convert a history in the caller's transaction, and also the notices beside its `path`, if that is given."""
    db.execute("PRAGMA cache_size = -262144")  # KiB, so that the indexes of a long history are built in memory
    old_tables = _copy_into_new_tables(db)
    _convert_results(db)
    _convert_marked_days(db)
    for series, measure in db.execute("SELECT id, measure FROM series").fetchall():
        if version == 1 and (window := _WINDOW.search(measure)):
            _move_onto_calendar(db, series, int(window[1]))
        recount(db, series)
    _convert_latest_verdicts(db)
    if path and notices_path(path).exists():
        _convert_notices(db, path)
    for name in old_tables:
        db.execute(f"DROP TABLE {name}")


def _copy_into_new_tables(db: sqlite3.Connection) -> list[str]:
    """Set the old tables aside, make today's, and copy the columns that both have. Return the old tables' names."""
    ours = ["runs", "results", "models", "verdicts", "samples", "series", "measurements", "profiles"]
    made_by_us = """type = 'index' AND name LIKE 'idx%' OR type = 'trigger' AND name LIKE 'measurement%'
        OR name IN ('observations', 'latest_verdicts')"""
    for kind, name in db.execute(f"SELECT type, name FROM sqlite_master WHERE {made_by_us}").fetchall():
        db.execute(f'DROP {kind} "{name}"')
    db.execute("PRAGMA legacy_alter_table = ON")  # so that a user's own views keep naming the tables, not the old ones
    for name in ours:
        db.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
    create_tables(db)
    shared = "SELECT name FROM pragma_table_info(?1) INTERSECT SELECT name FROM pragma_table_info('old_' || ?1)"
    for name in ours:
        columns = ", ".join(column for (column,) in db.execute(shared, [name]))
        db.execute(f"INSERT INTO {name} ({columns}) SELECT {columns} FROM old_{name} ORDER BY rowid")
    return [*(f"old_{name}" for name in ours), "incident_days", "_sqlite_migrations"]


def _convert_results(db: sqlite3.Connection) -> None:
    """dbt's tests had negative lines. Format 1 had notes without a kind, and the remedies' commands in the message."""
    for table in ("results", "verdicts"):
        db.execute(f"UPDATE {table} SET line = NULL WHERE line < 0")
    for id_, notes in db.execute("""SELECT id, notes FROM results WHERE notes LIKE '["%'""").fetchall():
        converted = [{"kind": NoteKind.ROWS, "text": text, "rows": None} for text in json.loads(notes)]
        update(db, "results", id_, {"notes": json.dumps(converted)})
    for id_, message in db.execute("SELECT id, message FROM results WHERE remedies LIKE '[%'").fetchall():
        remedies = json.dumps(dict(re.findall(_REMEDY_COMMAND, message)))
        update(db, "results", id_, {"message": re.sub(_REMEDY_COMMAND, "", message), "remedies": remedies})


def _convert_marked_days(db: sqlite3.Connection) -> None:
    """Make an accepted incident of each day that was marked as a whole, or on which a point was."""
    whole_days = set(map(tuple, db.execute("SELECT model, day FROM incident_days")))
    marked: dict[tuple[str, str], list[sqlite3.Row]] = {key: [] for key in whole_days}
    for row in db.execute(
        "SELECT model, at, m.id FROM old_measurements m JOIN series ON series.id = series_id WHERE incident"
    ):
        marked.setdefault((row["model"], row["at"][:10]), []).append(row)
    names = dict(map(tuple, db.execute("SELECT model, name FROM results WHERE id IN (SELECT result_id FROM models)")))
    for (model, day), rows in sorted(marked.items(), key=lambda item: item[0][::-1]):
        zone = datetime.fromisoformat(rows[0]["at"]).tzinfo if rows else UTC
        midnight = datetime.fromisoformat(day).replace(tzinfo=zone)
        failure = Failure(model=model, name=names.get(model, model), at=midnight, outcome=Outcome.ACCEPTED)
        failure.message = "marked as an incident, or accepted"
        if (model, day) in whole_days:
            failure.start, failure.end = midnight, midnight + timedelta(1)
        failure.incident_id = insert(db, "incidents", {"model": model, "accepted": True})
        failure_id = insert(db, "failures", failure.row)
        for row in rows:
            update(db, "measurements", row["id"], {"failure_id": failure_id})


def _window_of(newest: datetime, seconds: int) -> Span:
    calendar = Calendar.of(seconds, newest.tzinfo or UTC)
    return calendar.span(calendar.unit_of(calendar.time(newest)))


def _move_onto_calendar(db: sqlite3.Connection, series: int, seconds: int) -> None:
    """Date each point by its window. Observations that now share a date become one."""
    rows = db.execute(
        f"""SELECT {VALUE_COLUMNS}, id, at, observation, edit, reconstructed, rolled_back, failure_id
        FROM measurements WHERE series_id = ? AND superseded = 0 ORDER BY epoch, id""",
        (series,),
    )
    windows = defaultdict(list)
    for row in rows.fetchall():
        start = _window_of(datetime.fromisoformat(row["at"]), seconds).date
        update(db, "measurements", row["id"], {"at": start.isoformat(), "epoch": start.timestamp()})
        if row["observation"]:
            windows[start if seconds % DAY else start.date()].append(row)
    for shared in windows.values():
        if len(shared) > 1:
            _merge_points(db, shared)


def _merge_points(db: sqlite3.Connection, rows: list[sqlite3.Row]) -> None:
    """Keep the last-recorded row, with the extremes and the flags of all."""
    *earlier, kept = sorted(row["id"] for row in rows)
    readings = [to_plain(one) for one in extremes([one for row in rows for one in measurements_of(row)])]
    cells = {flag: any(row[flag] for row in rows) for flag in ("edit", "rolled_back")}
    cells["reconstructed"] = all(row["reconstructed"] for row in rows)
    failure = next((row["failure_id"] for row in rows if row["failure_id"]), None)
    db.executemany("UPDATE measurements SET superseded = 1 WHERE id = ?", zip(earlier))
    update(db, "measurements", kept, {**cells, "readings": to_json(readings), "failure_id": failure})


def _convert_latest_verdicts(db: sqlite3.Connection) -> None:
    """Bring each model's last readings and marks up to date, and open an incident for what is failing."""
    db.execute("UPDATE verdicts SET marks = NULL")
    query = "SELECT rowid, status, measure, readings FROM verdicts WHERE readings NOT NULL"
    for id_, status, measure, text in db.execute(query).fetchall():
        # A reading held the committed value that excused it. Format 1 kept only the newest value of a window.
        readings = [one for one in json.loads(text) if "committed" not in one or status in {"fail", "accepted"}]
        for one in readings:
            if (end := one.pop("end", None)) and (window := _WINDOW.search(measure)):
                one["window"] = [edge.isoformat() for edge in _window_of(datetime.fromisoformat(end), int(window[1]))]
        db.execute("UPDATE verdicts SET readings = ? WHERE rowid = ?", (json.dumps(readings), id_))
    results = latest_results(db)
    for model, result_id, run_id, at in db.execute(
        """SELECT models.model, result_id, run_id, at
        FROM models JOIN results ON results.id = result_id JOIN runs ON runs.id = run_id ORDER BY result_id"""
    ).fetchall():
        now, ids = datetime.fromisoformat(at), db.execute("SELECT rowid FROM verdicts WHERE result_id = ?", [result_id])
        for (id_,), ran in zip(ids.fetchall(), results[model].checks, strict=True):
            if ran.verdict is Verdict.ACCEPTED and ran.check.rule and ran.measurements:
                marks = encode_marks(evaluate(ran.check, ran.measurements, now, accept=lambda _: True))
                db.execute("UPDATE verdicts SET marks = ? WHERE rowid = ?", (marks, id_))
        recorder = FailureRecorder(db, None, run_id, now, {})
        recorder.follow(results[model])
        recorder.finish()
    db.execute(
        """UPDATE incidents SET accepted = 1 WHERE id IN (SELECT incident_id FROM old_measurements old
        JOIN measurements new USING (id) JOIN failures ON failures.id = new.failure_id WHERE old.incident)"""
    )


def _convert_notices(db: sqlite3.Connection, history: Path) -> None:
    """Take the standing failures that a sender had reported as announced, so that none is told again."""
    with closing(sqlite3.connect(notices_path(history), timeout=_NOTICES_WAIT_SECONDS)) as old:
        exists = old.execute("SELECT 1 FROM sqlite_master WHERE name = 'failures'").fetchone()
        reported = old.execute("SELECT sender, model, failures FROM failures").fetchall() if exists else []
    for sender, model, names in reported:
        told = set(json.loads(names))
        with open_notices(history, sender, _NOTICES_WAIT_SECONDS) as notices:
            standing = read_failures(db, "model = ? AND outcome IS NULL", model)
            notices.announce(failure for failure in standing if _was_reported(failure, told))


def _was_reported(failure: Failure, told: set[str]) -> bool:
    """The name of a check was a digest of its metric, which cannot be worked out once a credential in it is masked."""
    if "***" in failure.measure:
        return bool(told)
    return (digest(failure.measure, failure.position) if failure.measure else failure.parts) in told


# The database. Format 2 kept marks as measurements, and had no ledger. Format 1 kept no accepted values either.

_LOADS_SINCE_FORMAT_2 = {"lacking": {}, "retired": [], "csv_reads": {}, "quarantined": 0}


def upgrade_state(version: int, encoded: str) -> str:
    """Convert a row of the models' state. The ledger is filled from the table when its checks are next measured."""
    old = json.loads(encoded)
    if "kind" not in old or "version" not in old:  # the windows that stopped a first build, by time column
        return json.dumps(["", min(old.values(), key=datetime.fromisoformat)])
    if version == 1:
        old |= _marks_of_format_1(old)
    marks = {key: [_mark(one, accepted=True) for one in own] for key, own in old["marks"].items()}
    marks |= {key: [_mark(one, accepted=False) for one in own] for key, own in old["committed_marks"].items()}
    table = old["version"]
    new = {
        "kind": old["kind"],
        "logic_hash": old["logic"],
        "inputs": old["inputs"],
        "version": {"fingerprint": table["content"], "source_hash": table["arrival"], "upstream_hash": table["lineage"]}
        | {name: table[name] for name in ("rows", "columns", "newest")},
        "cached": {key: _cached(key, *entry) for key, entry in old["kept"].items()},
        "marks": {key: own for key, own in marks.items() if not key.startswith("strays of ")},
        "baselines": old["baselines"],
        "loads": [
            old["loaded_up_to"],
            old["late_columns"],
            *(old.get(name, default) for name, default in _LOADS_SINCE_FORMAT_2.items()),
        ],
        "aggregates": old.get("aggregates", ["", {}]),
    }
    return json.dumps(new)


def _cached(key: str, measurements: list[dict[str, Any]], inputs: str, span: list[int], limits: Any = ()) -> list[Any]:
    """A windowed check's entry expires at once, so that it is measured again. It still says which windows are due."""
    judged = [one for one in measurements if "committed" not in one] or measurements[-1:]
    return [judged, inputs, [None, 0] if _WINDOW.search(key) else span, limits]


def _mark(plain: dict[str, Any], *, accepted: bool) -> Any:
    one = from_plain(plain | {"expected": None})
    value, denominator = plain_value(one.value), plain_value(one.denominator)
    expected = plain["expected"][0] if accepted and "expected" in plain else None
    mark = Mark(value, denominator, *one.slice, expected, accepted, plain.get("ended", False))
    return msgspec.to_builtins(mark)


def _marks_of_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """What was last measured stands for what was accepted. Windows and NO_OVERLAP were defined otherwise."""
    for key, (measurements, *_) in old["kept"].items():
        for one in measurements:
            if (end := one.pop("end", None)) and (window := _WINDOW.search(key)):
                one["window"] = [edge.isoformat() for edge in _window_of(datetime.fromisoformat(end), int(window[1]))]
    marks = {
        accepted: [one | ({"value": time.time() - one["since"]} if "since" in one else {}) for one in entry[0]]
        for accepted in old["accepted"]
        for key, entry in old["kept"].items()
        if accepted.startswith(f"{key} ")
    }
    kept = {key: entry for key, entry in old["kept"].items() if not key.startswith("no_overlap(")}
    kept = {key: entry for key, entry in kept.items() if not _WINDOW.search(key)}
    return {"kept": kept, "marks": marks, "committed_marks": {}}
