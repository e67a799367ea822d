"""Opening a history: several at once, on an old SQLite, and on any path."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import PureWindowsPath

import pytest

from ondatra_tui.history.database import History, HistoryError, insert, sqlite_uri


def write_run(path):
    with History(path).writing() as db:
        return insert(db, "runs", {"trigger": "run"})


def test_many_threads_can_open_a_new_history_at_once(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        for attempt in range(10):
            assert sorted(pool.map(write_run, [tmp_path / f"{attempt}.sqlite"] * 6)) == [1, 2, 3, 4, 5, 6]


def test_an_old_sqlite_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(HistoryError, match=r"needs SQLite 3\.35"):
        write_run(tmp_path / "h.sqlite")


def test_a_path_may_hold_the_special_characters_of_a_uri(tmp_path):
    path = tmp_path / "a b?c#d%41é" / "h.sqlite"
    assert write_run(path) == 1 and path.stat().st_size


@pytest.mark.parametrize(
    ("path", "uri"), [(r"\\nas\data\h.sqlite", "file:////nas/data/h.sqlite"), (r"C:\a b\h", "file:///C:/a%20b/h")]
)
def test_a_windows_path_makes_a_uri_without_a_host(path, uri):
    assert sqlite_uri(PureWindowsPath(path)) == uri
