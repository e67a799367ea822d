"""What the watcher does with saves, wishes and the clock."""

import threading
import time
from datetime import UTC, datetime

import pytest

from ondatra_tui.results import ModelResult, Progress, Remedy
from ondatra_tui.workspace.events import Finished, HistoryChanged, Started, Waiting
from ondatra_tui.workspace.watch import run_queue
from ondatra_tui.workspace.watch.run_queue import RunRequest
from tests.engine.feeds import KEYLESS, Feed
from tests.harness import PATIENCE, count

ENDLESS = "SELECT sum(hash(i)) AS x FROM range(1000000000000) t(i)"


@pytest.fixture(autouse=True)
def _short_quiet(monkeypatch):
    monkeypatch.setattr(run_queue, "QUIET_SECONDS", 0.05)


def next_(watch, kind):
    return watch.event(lambda event: isinstance(event, kind))


def test_saves_of_every_style_rerun_what_they_affect_and_no_more(project):
    file = project.model("s.a", count(1))
    project.model("s.b", "FROM s.a")
    project.model("s.other", count(1))
    with project.watch() as watch:
        next_(watch, Finished)
        project.write("models/s/a.sql.tmp", count(2)).replace(file)
        assert next_(watch, Started).keys == {"s.a", "s.b"}
        watch.until("s.b", rows=2)
        project.model("s.a", count(9), "audit: row_count < 5")
        watch.until("s.b", status="blocked")
        file.write_text("")
        project.model("s.a", count(3))
        watch.until("s.b", rows=3)
        project.model("new.c", "FROM s.b")
        watch.until("new.c", rows=3)


def test_a_newer_save_cancels_a_runaway_query_and_so_does_cancel(project):
    project.model("s.a", ENDLESS)
    with project.watch() as watch:
        next_(watch, Progress)
        project.model("s.a", count(2))
        watch.until("s.a", rows=2)
        project.model("s.a", ENDLESS)
        watch.event(lambda event: isinstance(event, Progress) and event.running)
        watch.watcher.cancel()
        assert next_(watch, Finished).run is None


def test_saves_wait_while_paused(project):
    project.model("s.a", count(1))
    with project.watch() as watch:
        next_(watch, Finished)
        watch.watcher.pause(True)
        project.model("s.a", count(2))
        with pytest.raises(AssertionError):
            watch.until("s.a", timeout=0.3)
        watch.watcher.pause(False)
        watch.until("s.a", rows=2)


def test_a_save_waits_though_the_pause_came_in_the_middle_of_a_reload(project, monkeypatch):
    project.model("s.a", count(1))
    with project.watch() as watch:
        loaded, saved = watch.watcher._loaded, threading.Event()

        def pause_and_save():
            if not saved.is_set():
                watch.watcher.pause(True)
                project.model("s.a", count(2))
                saved.set()
            return loaded()

        next_(watch, Finished)
        monkeypatch.setattr(watch.watcher, "_loaded", pause_and_save)
        project.write("models/s/notes.txt", "")
        assert saved.wait(PATIENCE)
        with watch.between_turns:
            assert project.column("SELECT count(*) FROM s.a") == [1]
        watch.watcher.pause(False)
        watch.until("s.a", rows=2)


@pytest.mark.parametrize("edited", ["raw.e", "s.e"])
def test_an_edit_that_only_adds_rows_is_held_until_it_is_undone(project, edited):
    queries = {"raw.e": count(3), "raw.between": "FROM raw.e", "s.e": "FROM raw.between"}

    def save(name, more=""):
        project.model(name, queries[name] + more, *["kind: append"] * (name == "s.e"))

    for name in queries:
        save(name)
    with project.watch() as watch:
        watch.until("s.e", rows=3)
        save(edited, " UNION ALL SELECT 99")
        assert "1 row is waiting" in watch.until("s.e", status="held", rows=3).message
        save(edited)
        watch.until("s.e", status="ok", rows=3)


def test_a_new_setting_counts_as_an_edit(project):
    project.model("s.e", "SELECT to_timestamp(0)::TIMESTAMP AS ts", *KEYLESS)
    with project.watch() as watch:
        watch.until("s.e", rows=1)
        project.write("config/zone.sql", "SET TimeZone = 'Asia/Tokyo'")
        watch.until("s.e", status="held", rows=1)


def test_a_full_refresh_stands_for_further_edits_until_data_arrives(project):
    feed = Feed(project, *KEYLESS)
    feed.put("ts,v 1,1")

    def edit(factor, *checks):
        feed.edit(f"SELECT ts, v * {factor} AS v FROM 'e.csv'", *KEYLESS, *checks)

    with project.watch() as watch:
        watch.until("s.e", rows=1)
        edit(2, "audit: v < 2")
        watch.until("s.e", status="held")
        watch.watcher.request(RunRequest("s.e", remedy=Remedy.FULL_REFRESH))
        watch.until("s.e", status="failed")
        for factor in (3, 4):
            edit(factor)
            watch.until("s.e", written=True)
        feed.put("ts,v 2,1")
        watch.until("s.e", rows=2)
        edit(5)
        watch.until("s.e", status="held", rows=2)


def test_a_full_refresh_does_not_cover_rows_that_came_forward_only(project):
    project.model("s.e", "SELECT 1 AS ts", *KEYLESS)
    with project.watch() as watch:
        watch.until("s.e", rows=1)
        watch.watcher.request(RunRequest("s.e", remedy=Remedy.FULL_REFRESH))
        watch.until("s.e", written=True)
        with watch.between_turns:
            watch.watcher.pause(True)
        project.model("s.e", "SELECT 2 AS ts", *KEYLESS)
        assert watch.watcher._saved.wait(PATIENCE)
        watch.watcher.request(RunRequest("s.e", remedy=Remedy.FORWARD_ONLY))
        watch.until("s.e", rows=2)
        watch.watcher.pause(False)
        project.model("s.e", "SELECT 3 AS ts", *KEYLESS)
        watch.until("s.e", status="held", rows=2)


def test_a_rejected_rerun_of_unknown_inputs_can_be_accepted(project):
    project.model("s.a", "SELECT now()::TEXT AS t", "audit: distribution(t) STABLE")
    project.run()
    with project.watch() as watch:
        watch.until("s.a", status="failed")
        watch.watcher.request(RunRequest("s.a", accepted=set(watch.watcher.workspace.project().models["s.a"].checks)))
        watch.until("s.a", written=True, status="ok")


def test_every_reruns_only_the_models_whose_inputs_cannot_be_known(project):
    project.model("s.clock", "SELECT now() AS t")
    project.model("s.plain", count(1))
    with project.watch(every=0.1) as watch:
        for _ in range(3):
            watch.until("s.clock", written=True)
    assert [each.model_name for each in watch.heard if isinstance(each, ModelResult) and each.written].count(
        "s.plain"
    ) == 1


def test_freshness_goes_stale_with_nothing_saved(project):
    project.model("s.b", "FROM s.a")
    project.model("s.a", "SELECT TIMESTAMP '2026-01-01 00:00:00' AS ts", "audit: freshness(ts, 1h)")
    with project.watch() as watch:
        watch.until("s.b", status="blocked")
        watch.watcher.workspace.set_clock(datetime(2026, 1, 1, 0, 59, 59, 500_000, UTC))
        watch.watcher.rerun(["s.a"])
        watch.until("s.b", status="ok")
        watch.watcher.workspace.set_clock(datetime(2026, 1, 1, 1, 0, 1, tzinfo=UTC))
        watch.until("s.a", status="failed", rolled_back=False)
        watch.until("s.b", status="blocked")


def test_half_a_copy_is_never_loaded(project, monkeypatch):
    monkeypatch.setattr(run_queue, "QUIET_SECONDS", 3600)
    project.model("raw.e", "FROM 'e.csv'")
    feed = Feed(project, *KEYLESS, query="FROM raw.e")
    feed.put("ts,v 1,wh")
    with project.watch() as watch:
        assert next_(watch, Waiting).routine
        with watch.between_turns:
            feed.put("ts,v 1,whole")
            monkeypatch.setattr(run_queue, "QUIET_SECONDS", 0.05)
        watch.until("s.e", status="ok")
    assert feed.stored() == [(1, "whole")]


def test_another_programs_write_and_another_processs_run_show_up(project):
    project.sql("CREATE TABLE src AS FROM range(1)")
    project.model("s.copy", "FROM src")
    project.model("s.other", count(1))
    with project.watch() as watch:
        next_(watch, HistoryChanged)
        with watch.between_turns:
            project.sql("INSERT INTO src VALUES (1)")
            project.model("s.other", count(2))  # a pass that takes the file before the write was noticed
        watch.until("s.copy", rows=2)
        next_(watch, HistoryChanged)
        with watch.between_turns:
            project.sql("INSERT INTO src VALUES (2)")
        watch.until("s.copy", rows=3)
        next_(watch, HistoryChanged)
        with watch.between_turns:
            project.run("--force")
        assert next_(watch, HistoryChanged).elsewhere


@pytest.mark.parametrize(
    ("path", "saved"),
    [("models/a.sql", count(3)), ("config/m.sql", "CREATE MACRO n() AS 3;"), ("d.csv", "x\n1\n2\n3\n")],
)
def test_a_save_that_leaves_the_file_away_for_a_moment_raises_no_alarm(project, path, saved):
    project.model("a", count(1))
    project.write("config/m.sql", "CREATE MACRO n() AS 1;")
    project.write("d.csv", "x\n1\n")
    project.model("b", "FROM a, range(n()), 'd.csv'")
    with project.watch() as watch:
        next_(watch, Finished)
        (project.root / path).unlink()
        time.sleep(0.25)
        project.write(path, saved)
        watch.until("main.b", rows=3)
        assert {event.status for event in watch.heard if isinstance(event, ModelResult)} == {"ok"}
