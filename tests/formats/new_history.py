"""Writes the script that creates a history. After a change to the migrations: `python -m tests.formats.new_history`."""

import sqlite3
from contextlib import closing

from ondatra_tui.history.database import NEW_HISTORY
from ondatra_tui.history.schema import migrate


def script():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrate(db)
        made = [sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid")]
        applied = [
            f"INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES ({values}, datetime())"
            for (values,) in db.execute("SELECT printf('%Q, %Q', migration_set, name) FROM _sqlite_migrations")
        ]
        (version,) = db.execute("PRAGMA user_version").fetchone()
    statements = [
        "PRAGMA journal_mode = WAL", "BEGIN IMMEDIATE", *made, *applied, f"PRAGMA user_version = {version}", "COMMIT",
    ]  # fmt: skip
    return "-- Generated from schema.py by `python -m tests.formats.new_history`.\n" + ";\n".join(statements) + ";\n"


if __name__ == "__main__":
    NEW_HISTORY.write_text(script(), encoding="utf-8")
