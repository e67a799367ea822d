"""What run, status and the JUnit report say of notes, live rows and lost files."""

import ntpath
import os
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PureWindowsPath
from threading import Thread
from xml.etree import ElementTree

import pytest

from ondatra_tui.history.runs import latest_results, record_run, run_log
from ondatra_tui.project.selection import relative_path
from ondatra_tui.results import ModelResult, Note, NoteKind, Status
from tests.harness import count

NOTE = Note(NoteKind.ROWS, "3 rows were sent twice", 3)


def test_a_view_over_bad_data_says_that_the_rows_are_live(project):
    project.model("s.t", count(2))
    project.model("s.v", "FROM s.t", "kind: view", "audit: max(id) < 5")
    project.run()
    project.model("s.t", count(9))
    for _ in range(2):
        line = project.run()["s.v"]
        assert (line["status"], line["live"], line["rolled_back"], line["rows"]) == ("failed", True, False, 9)
    for command in ("run", "status"):
        output = project.call(command).stdout
        assert "bad rows are live" in output and "rolled back" not in output
    project.model("s.t", count(2))
    assert project.run().code == project.call("status").exit_code == 0


def test_a_bad_edit_of_a_view_is_rolled_back(project):
    project.model("s.v", count(2), "kind: view", "audit: max(id) < 5")
    project.run()
    project.model("s.v", count(9), "kind: view", "audit: max(id) < 5")
    line = project.run()["s.v"]
    assert (line["live"], line["rolled_back"], line["rows"]) == (False, True, 2)


def test_a_note_is_kept_once_though_nothing_else_changed_and_status_shows_it(project):
    project.model("s.a", count(2))
    quiet = ModelResult("s.a", "s.a", "models/s/a.sql", Status.OK, rows=2)
    noted = replace(quiet, notes=(NOTE,))
    with project.workspace().history.writing() as db:
        for outcome in (quiet, noted, noted, quiet):
            record_run(db, datetime.now(UTC), "run", 0, [outcome])
        assert [entry.result.notes for entry in run_log(db, "s.a")] == [(NOTE,), ()]
        assert latest_results(db)["s.a"].notes == (NOTE,)
    assert f"note: {NOTE.text}" in project.call("status").stdout
    [line] = project.json("status")
    assert (line["notes"], line["note_details"]) == ([NOTE.text], [{"kind": "rows", "text": NOTE.text, "rows": 3}])


@pytest.mark.parametrize("keep_cache", [True, False])
def test_status_without_a_history_reads_the_database(project, keep_cache):
    project.model("s.a", count(2), "warning: row_count > 5")
    project.run()
    project.model("s.new", count(1))
    for file in project.root.glob(".ondatra/history*"):
        file.unlink()
    if not keep_cache:
        shutil.rmtree(project.root / ".ondatra")
    built, new = project.json("status")
    assert (built["status"], built["rows"], built["checks"][0]["value"], new["status"]) == ("ok", 2, 2, None)


def test_junit_has_a_text_for_each_failure_and_a_time_for_each_case(project):
    project.model("s.a", count(1), "audit: row_count > 5")
    project.run("--junit", project.root / "j.xml")
    report = ElementTree.parse(project.root / "j.xml")
    assert "measured 1" in report.find(".//failure").text
    assert [float(case.get("time")) >= 0 for case in report.iter("testcase")] == [True, True]


@pytest.mark.parametrize("wrong", [["nope"], ["--now", "never"], ["--full-refresh"]])
def test_a_run_that_cannot_start_leaves_no_green_report(project, wrong):
    project.model("s.a", count(1))
    project.run("--junit", project.root / "j.xml")
    assert project.run(*wrong, "--junit", project.root / "j.xml").code == 2
    assert ElementTree.parse(project.root / "j.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize("command", [["run", "--junit"], ["run", "--nope", "--junit"], ["report", "--output"]])
def test_a_report_replaces_only_a_report(project, command):
    project.model("s.a", count(1))
    before = (model := project.root / "models/s/a.sql").read_text()
    done = project.call(*command, model)
    assert done.exit_code and model.read_text() == before


@pytest.mark.parametrize(
    ("command", "first", "last"),
    [
        (["report", "--output"], "<!doctype html>", "</html>"),
        (["run", "--junit"], "<?xml", "</testsuites>"),
        (["sql", "FROM s.a", "--output"], "id\n0", "1"),
        (["rows", "s.a", "1", "--output"], "id", "0"),
    ],
)
def test_a_dash_gives_standard_output_to_the_file_alone(project, monkeypatch, command, first, last):
    project.model("s.a", count(2), "warning: id > 0")
    project.run()
    monkeypatch.chdir(project.root)
    printed = project.call(*command, "-").stdout.strip().lower()
    assert printed.startswith(first) and printed.endswith(last) and not (project.root / "-").exists()
    assert project.call(*command, "-", "--json").exit_code == 2


def test_a_path_on_another_windows_drive_stays_whole(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", ntpath.relpath)
        path = relative_path(PureWindowsPath("D:/shop.duckdb"), PureWindowsPath("C:/shop"))
    assert path == r"D:\shop.duckdb"


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't start new thread")])
def test_running_out_of_memory_is_one_message(project, monkeypatch, error):
    def refuse(thread):
        raise error

    project.model("s.a", count(1))
    project.run()
    monkeypatch.setattr(Thread, "start", refuse)
    done = project.call("run", "--force")
    assert done.exit_code == 2 and done.stderr.startswith("error: out of memory")


@pytest.mark.file_only
def test_sql_creates_no_database(project):
    assert project.call("sql", "SELECT 1").exit_code == 2
    assert not list(project.root.glob("*.duckdb"))
