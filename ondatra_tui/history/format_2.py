"""Migrates a history from format 1: points get their extremes, and windows move onto the calendar."""

import re
import sqlite3
from collections import defaultdict
from datetime import datetime, timedelta

from ondatra_tui.checks.clock import DAY, HOUR
from ondatra_tui.checks.measurement import to_plain
from ondatra_tui.checks.observation import extremes
from ondatra_tui.history.redaction import to_json
from ondatra_tui.history.rows import VALUE_COLUMNS, measurements_of

_WINDOW = re.compile(r"\) over (\d+)s of ")
_NEW_COLUMNS = ("readings TEXT", "open INTEGER NOT NULL DEFAULT 0", "low FLOAT", "high FLOAT", "high_percent FLOAT")
_INDEXES = (
    # It holds all that tells whether an observation passes, so the rows of those that do need not be read.
    "idx_measurements_evidence ON measurements "
    "(series_id, superseded, epoch, id, observation, low, high, high_percent)",
    "idx_measurements_edits ON measurements (series_id) WHERE edit AND NOT rolled_back",
    "idx_measurements_open ON measurements (series_id, superseded, open) WHERE open",
)


def migrate_measurements(db: sqlite3.Connection) -> None:
    db.execute("DROP INDEX idx_measurements_series_id_epoch")
    for column in _NEW_COLUMNS:
        db.execute(f"ALTER TABLE measurements ADD COLUMN {column}")
    # A percentage is raised a hair, so that rounding never hides a failure.
    db.execute(
        """UPDATE measurements SET low = value, high = value,
            high_percent = iif(value = 0, 0, 100.000000001 * value / base)
        WHERE value_text IS NULL"""
    )
    for index in _INDEXES:
        db.execute(f"CREATE INDEX {index}")
    for series, measure in db.execute("SELECT id, measure FROM series").fetchall():
        if window := _WINDOW.search(measure):
            _move_onto_calendar(db, series, int(window[1]))


def _move_onto_calendar(db: sqlite3.Connection, series: int, seconds: int) -> None:
    """Format 1 dated a window by its newest value. Observations that now share a date become one."""
    unit = timedelta(seconds=next((unit for unit in (DAY, HOUR) if not seconds % unit), seconds))
    rows = db.cursor()
    rows.row_factory = sqlite3.Row
    rows.execute(
        f"""SELECT {VALUE_COLUMNS}, id, at, observation, edit, reconstructed, rolled_back, incident
        FROM measurements WHERE series_id = ? AND superseded = 0 ORDER BY epoch, id""",
        (series,),
    )
    moves, windows = [], defaultdict(list)
    for row in rows.fetchall():
        end = datetime.fromisoformat(row["at"])
        date = end - (end.replace(tzinfo=None) - datetime(1970, 1, 1)) % unit
        if date != end:
            moves.append((date.isoformat(), date.timestamp(), row["id"]))
        if row["observation"]:
            windows[date.date() if unit.days else date].append(row)
    db.executemany("UPDATE measurements SET at = ?, epoch = ? WHERE id = ?", moves)
    for shared in windows.values():
        if len(shared) > 1:
            _merge(db, shared)


def _merge(db: sqlite3.Connection, rows: list[sqlite3.Row]) -> None:
    """Keep the last-recorded row, with the extremes and the flags of all."""
    *earlier, kept = sorted(row["id"] for row in rows)
    readings = [to_plain(one) for one in extremes([one for row in rows for one in measurements_of(row)])]
    flags = (any(row[flag] for row in rows) for flag in ("edit", "rolled_back", "incident"))
    db.executemany("UPDATE measurements SET superseded = 1 WHERE id = ?", zip(earlier))
    db.execute(
        """UPDATE measurements SET readings = ?, edit = ?, rolled_back = ?, incident = ?, reconstructed = ?,
            low = NULL, high = NULL, high_percent = NULL
        WHERE id = ?""",
        (to_json(readings), *flags, all(row["reconstructed"] for row in rows), kept),
    )
