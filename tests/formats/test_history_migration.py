"""The migration of a history from format 1."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from ondatra_tui.history.database import History

pytestmark = pytest.mark.file_only

KILLED_AFTER_THE_LAST_STEP = """
import os, signal, sys, pathlib
from ondatra_tui import upgrades
from ondatra_tui.history import database
migrate = upgrades.upgrade_history
def migrate_and_die(db, *args):
    db.execute("PRAGMA cache_size = 0")  # so that the changes reach the disk
    migrate(db, *args)
    os.kill(os.getpid(), signal.SIGKILL)
upgrades.upgrade_history = migrate_and_die
with database.History(pathlib.Path(sys.argv[1])).reading():
    pass
"""


@pytest.fixture
def file(project):
    with zipfile.ZipFile(Path(__file__).with_name("database-1-history-1.zip")) as archive:
        archive.extractall(project.root)
    return project.root / ".ondatra/history.sqlite"


def dump(file):
    with closing(sqlite3.connect(file)) as db:
        return [*db.execute("PRAGMA user_version").fetchone(), *db.iterdump()]


def test_a_kill_in_mid_migration_leaves_format_1_whole(project, file):
    before = dump(file)
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_THE_LAST_STEP, file], check=False)
    assert (killed.returncode, dump(file)) == (-signal.SIGKILL, before)
    assert len(project.json("history", "raw.orders", "mean")) == 42
    assert dump(file)[0] == 3


def test_points_move_onto_the_calendar_and_those_of_one_day_become_one(project, file):
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(
            """INSERT INTO measurements (series_id, at, epoch, value, observation)
            SELECT id, '2024-01-05T11:30:00+00:00', 1704454200, 40, 1 FROM series WHERE model = 'accepted.volume'"""
        )
    points = project.json("history", "accepted.volume")
    assert [(point["at"][:19], point["value"], point["incident"]) for point in points] == [
        ("2024-01-05T00:00:00", 24, True)
    ]


def test_a_history_that_cannot_be_written_is_read_and_left_in_format_1(project, file, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)  # as on a read-only mount, and for root too
    assert len(project.json("history", "raw.orders", "mean")) == 42
    assert dump(file)[0] == 1


def test_the_commands_in_a_held_models_message_become_its_remedies(project, file):
    printed = "It exists.\n`ondatra-tui run raw.log --full-refresh` replaces it."
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(
            "UPDATE results SET status = 'held', message = ?, remedies = ?, notes = ? WHERE model = 'raw.log'",
            (printed, '["full-refresh"]', '["3 rows were not loaded"]'),
        )
    line = json.loads(project.call("status", "raw.log", "--json").stdout)
    assert (line["message"], line["notes"]) == (printed, ["3 rows were not loaded"])


def test_an_upgraded_history_has_the_tables_of_a_new_one(project, file, tmp_path):
    layouts = []
    for path in (file, tmp_path / "new.sqlite"):
        with History(path).reading() as db:
            layouts.append(sorted(map(tuple, db.execute("SELECT name, sql FROM sqlite_master")), key=str))
    assert layouts[0] == layouts[1]
