"""The history's tables. Each migration raises the format by one, and a released one is never changed."""

import sqlite3

from sqlite_utils import Database, Migrations

from ondatra_tui.history.format_2 import migrate_measurements
from ondatra_tui.history.summary import add_summary

migrations = Migrations("ondatra-tui")


def migrate(connection: sqlite3.Connection) -> None:
    database = Database(connection, execute_plugins=False)
    database.enable_wal()
    # Take the write lock first. A reader of a new log holds it briefly, and a statement that has begun to read
    # cannot wait for it.
    connection.execute("BEGIN IMMEDIATE")
    migrations.apply(database)
    connection.execute("COMMIT")


@migrations()
def format_1(db: Database) -> None:
    _log_tables(db)
    _evidence_tables(db)
    _views(db)
    db.execute("PRAGMA user_version = 1")


@migrations()
def format_2(db: Database) -> None:
    migrate_measurements(db.conn)
    add_summary(db.conn)
    db.execute("ALTER TABLE verdicts ADD COLUMN marks TEXT")
    db.execute("ALTER TABLE results ADD COLUMN quarantined INTEGER NOT NULL DEFAULT 0")
    db.execute("ALTER TABLE results ADD COLUMN new_files TEXT")
    db.execute("PRAGMA user_version = 2")


def _log_tables(db: Database) -> None:
    db.table("runs").create({"id": int, "at": str, "trigger": str, "seconds": float}, pk="id")
    # A result is logged when a model did work, or when anything in its verdicts changed.
    db.table("results").create(
        {"id": int, "run_id": int, "model": str, "name": str, "path": str, "status": str, "warned": int}
        | {"written": int, "rolled_back": int, "rows": int, "message": str, "line": int, "seconds": float}
        | {"notes": str, "remedies": str, "changes": str, "newest": str, "content": str},
        pk="id",
        foreign_keys=[("run_id", "runs", "id")],
    ).create_index(["model"])
    db.table("models").create(
        {"model": str, "result_id": int, "result_digest": str, "profiled_content": str},
        pk="model",
        foreign_keys=[("result_id", "results", "id")],
    )
    db.table("verdicts").create(
        {"result_id": int, "line": int, "level": str, "text": str, "status": str, "value": float}
        | {"message": str, "measure": str, "readings": str},
        pk=("result_id", "line"),
        foreign_keys=[("result_id", "results", "id")],
    )
    db.table("samples").create({"model": str, "measure": str, "at": str, "rows": str}, pk=("model", "measure"))


def _evidence_tables(db: Database) -> None:
    # A series is one metric, whatever its check's level and threshold, with hashes of the data that it last saw.
    db.table("series").create(
        {"id": int, "model": str, "measure": str, "last_result_id": int, "last_content": str, "last_arrival": str}
        | {"last_value": str, "committed_content": str, "committed_lineage": str},
        pk="id",
        foreign_keys=[("last_result_id", "results", "id")],
    ).create_index(["model", "measure"], unique=True)
    flags = ("observation", "edit", "reconstructed", "rolled_back", "incident", "superseded")
    db.table("measurements").create(
        {"id": int, "series_id": int, "result_id": int, "at": str, "epoch": float, "value": float}
        | {"value_text": str, "value_type": str, "base": float, "note": str}
        | dict.fromkeys(flags, int),
        pk="id",
        foreign_keys=[("series_id", "series", "id"), ("result_id", "results", "id")],
        not_null=flags,
        defaults=dict.fromkeys(flags, 0),
    ).create_index(["series_id", "epoch"]).create_index(["result_id"])
    db.table("incident_days").create({"model": str, "day": str}, pk=("model", "day"))
    db.table("profiles").create(
        {"id": int, "model": str, "at": str, "epoch": float, "period_seconds": int, "rows": int, "content": str}
        | {"reconstructed": int, "rolled_back": int, "columns": str},
        pk="id",
    ).create_index(["model", "period_seconds", "epoch"])


def _views(db: Database) -> None:
    """Create views for people who query the file. No code reads them."""
    db.create_view(
        "observations",
        """SELECT model, measure, at, coalesce(value, value_text) AS value, note, reconstructed, rolled_back, incident
FROM series JOIN measurements ON series_id = series.id
WHERE observation AND NOT superseded""",
    )
    db.create_view(
        "latest_verdicts",
        """SELECT model, line, level, text, status, value, message
FROM models JOIN verdicts USING (result_id)""",
    )
