"""The watcher keeps up when no file system event reaches it, and reports only what a change affected."""

import shutil

import pytest

from ondatra_tui.results import ModelResult, Progress
from ondatra_tui.workspace.events import ErrorEvent, Finished
from ondatra_tui.workspace.watch import monitors, watcher
from tests.harness import count


@pytest.fixture(autouse=True)
def _no_events(monkeypatch):
    monkeypatch.setattr(monitors.FileMonitor, "update_watches", lambda self, patterns: None)
    monkeypatch.setattr(monitors, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(watcher, "_RETRY_SECONDS", 0.05)


def finished(watch):
    watch.event(lambda event: isinstance(event, Finished))


@pytest.mark.file_only
def test_models_config_and_data_files_are_polled(project):
    project.write("config/macros.sql", "CREATE MACRO least_x() AS 0;")
    project.write("data/1.csv", "x\n1\n")
    project.model("s.a", "FROM 'data/*.csv' WHERE x > least_x()")
    with project.watch() as watch:
        finished(watch)
        project.write("data/2.csv", "x\n2\n3\n")
        watch.until("s.a", rows=3)
        project.write("config/macros.sql", "CREATE MACRO least_x() AS 1;")
        watch.until("s.a", rows=2)
        project.model("s.b", "FROM s.a")
        watch.until("s.b", rows=2)


def test_a_polled_save_cancels_a_runaway_query(project):
    project.model("s.a", "SELECT sum(hash(i)) AS x FROM range(1000000000000) t(i)")
    with project.watch() as watch:
        watch.event(lambda event: isinstance(event, Progress))
        project.model("s.a", count(2))
        watch.until("s.a", rows=2)


@pytest.mark.file_only
def test_watching_goes_on_when_the_project_folder_comes_back(project):
    project.model("s.a", count(1))
    with project.watch() as watch:
        finished(watch)
        with watch.watcher.workspace.database._turn:  # the run has let go of its files
            shutil.rmtree(project.root)
        watch.event(lambda event: isinstance(event, ErrorEvent) and "is gone" in event.message)
        project.model("s.a", count(2))
        watch.until("s.a", rows=2)
    assert (project.root / ".ondatra/.gitignore").exists()


@pytest.mark.file_only
def test_an_outside_write_reports_only_the_models_that_it_affects(project):
    project.sql("CREATE TABLE source AS SELECT 1 AS x")
    project.model("s.reader", "FROM source")
    project.model("s.other", count(1))
    project.model("s.broken", count(1), "audit: row_count > 5")
    with project.watch() as watch:
        finished(watch)
        with watch.watcher.workspace.database._turn:
            project.sql("INSERT INTO source VALUES (2)")
        watch.heard.clear()
        finished(watch)
    assert [(event.model_name, event.rows) for event in watch.heard if isinstance(event, ModelResult)] == [
        ("s.reader", 2)
    ]


@pytest.mark.file_only
def test_a_glob_that_matches_our_own_files_is_not_rerun_by_its_own_run(project):
    project.model("s.a", "SELECT filename FROM read_blob('**')")
    with project.watch() as watch:
        finished(watch)
        with pytest.raises(AssertionError):
            watch.until("s.a", timeout=1)
