"""The watcher keeps up when no file system event reaches it, and reports only what a change affected."""

import shutil

import pytest

from ondatra_tui.results import Outcome, Progress
from ondatra_tui.workspace import lookout, poller, watcher
from ondatra_tui.workspace.events import Finished, Trouble
from tests.harness import count


@pytest.fixture(autouse=True)
def _no_events(monkeypatch):
    monkeypatch.setattr(lookout.Lookout, "keep", lambda self, wanted: None)
    monkeypatch.setattr(poller, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(watcher, "_RETRY_SECONDS", 0.05)


def finished(watch):
    watch.event(lambda event: isinstance(event, Finished))


@pytest.mark.file_only
def test_models_config_and_data_files_are_polled(p):
    p.write("config/macros.sql", "CREATE MACRO least_x() AS 0;")
    p.write("data/1.csv", "x\n1\n")
    p.model("s.a", "FROM 'data/*.csv' WHERE x > least_x()")
    with p.watch() as watch:
        finished(watch)
        p.write("data/2.csv", "x\n2\n3\n")
        watch.until("s.a", rows=3)
        p.write("config/macros.sql", "CREATE MACRO least_x() AS 1;")
        watch.until("s.a", rows=2)
        p.model("s.b", "FROM s.a")
        watch.until("s.b", rows=2)


def test_a_polled_save_cancels_a_runaway_query(p):
    p.model("s.a", "SELECT sum(hash(i)) AS x FROM range(1000000000000) t(i)")
    with p.watch() as watch:
        watch.event(lambda event: isinstance(event, Progress))
        p.model("s.a", count(2))
        watch.until("s.a", rows=2)


@pytest.mark.file_only
def test_watching_goes_on_when_the_project_folder_comes_back(p):
    p.model("s.a", count(1))
    with p.watch() as watch:
        finished(watch)
        with watch.watcher.workspace.database._turn:  # the run has let go of its files
            shutil.rmtree(p.root)
        watch.event(lambda event: isinstance(event, Trouble) and "is gone" in event.message)
        p.model("s.a", count(2))
        watch.until("s.a", rows=2)
    assert (p.root / ".ondatra/.gitignore").exists()


@pytest.mark.file_only
def test_an_outside_write_reports_only_the_models_that_it_affects(p):
    p.sql("CREATE TABLE source AS SELECT 1 AS x")
    p.model("s.reader", "FROM source")
    p.model("s.other", count(1))
    p.model("s.broken", count(1), "audit: row_count > 5")
    with p.watch() as watch:
        finished(watch)
        with watch.watcher.workspace.database._turn:
            p.sql("INSERT INTO source VALUES (2)")
        watch.heard.clear()
        finished(watch)
    assert [(event.model, event.rows) for event in watch.heard if isinstance(event, Outcome)] == [("s.reader", 2)]


@pytest.mark.file_only
def test_a_glob_that_matches_our_own_files_is_not_rerun_by_its_own_run(p):
    p.model("s.a", "SELECT filename FROM read_blob('**')")
    with p.watch() as watch:
        finished(watch)
        with pytest.raises(AssertionError):
            watch.until("s.a", timeout=1)
