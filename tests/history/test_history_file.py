import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from ondatra_tui.history.database import History
from ondatra_tui.history.profiles import read_profiles, record_profiles
from ondatra_tui.results import Profile

pytestmark = pytest.mark.portable


@pytest.fixture
def file(project):
    project.model("s.a", "SELECT 1 AS x", "warning: max(x) < 1")
    project.run()
    (file,) = project.root.glob(".ondatra/history*.sqlite")
    return file


def query(file, sql):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(sql).fetchall()


def test_its_views_read_plainly(file):
    assert query(file, "SELECT model, measure, value FROM observations") == [("s.a", "max(x)", 1)]
    assert query(file, "SELECT text, status FROM latest_verdicts") == [("max(x) < 1", "fail")]


def test_it_is_private_and_ignored_by_git(file):
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert (file.parent / ".gitignore").read_text() == "*\n"


def test_a_newer_format_is_refused_untouched(project, file):
    query(file, "PRAGMA user_version = 99")
    before = file.read_bytes()
    done = project.call("run", "--force")
    assert done.exit_code == 2 and "format 99" in done.stderr
    assert file.read_bytes() == before


def test_a_locked_damaged_or_deleted_history_changes_no_verdict(project, file, monkeypatch):
    def verdicts():
        report = project.run("--force")
        return report.code, report.checks("s.a")

    monkeypatch.setattr("ondatra_tui.history.database._LOCK_WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(file)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert verdicts() == (0, ["fail"])
    file.write_bytes(b"no database" * 100)
    assert verdicts() == (0, ["fail"])
    assert "move it away" in project.call("status").stderr
    file.unlink()
    assert verdicts() == (0, ["fail"])


def test_another_programs_database_is_left_alone(project, tmp_path):
    query(tmp_path / "theirs.db", "CREATE TABLE notes (text)")
    assert project.call("--history", tmp_path / "theirs.db", "status").exit_code == 2
    assert query(tmp_path / "theirs.db", "SELECT name FROM sqlite_master") == [("notes",)]


def test_it_keeps_five_short_rows_of_the_latest_failure_only(project, file):
    for letter in "ab":
        project.model("s.a", f"SELECT repeat('{letter}', 500) AS x FROM range(9)", "warning: x LENGTH < 3")
        project.run()
    ((rows,),) = query(file, "SELECT rows FROM samples WHERE measure LIKE 'length%'")
    assert rows.count("b" * 200) == 5 and "b" * 201 not in rows and "aaa" not in rows


def test_it_keeps_the_latest_thousand_profiles(tmp_path):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    with History(tmp_path / "h.sqlite").writing() as db:
        record_profiles(db, "s.a", "", [Profile(start + timedelta(n), n, ()) for n in range(1005)])
        assert [each.rows for each in read_profiles(db, "s.a", periods=False, limit=2000)] == list(range(5, 1005))


def test_it_is_read_without_a_log_where_none_can_be_made(file, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: False)  # as on a read-only mount, and for root too
    with History(file).reading() as db:
        assert db.execute("SELECT count(*) FROM observations").fetchone()[0] == 1
        assert not list(file.parent.glob("*-wal"))
