"""Only what changed is done, and other programs' writes count as changes."""

import os
import shutil

import pytest

from ondatra_tui.write.writers import Writer
from tests.engine.feeds import KEYLESS, MERGE, Feed, verdicts
from tests.harness import count


def test_a_change_goes_downstream_only_as_far_as_it_changes_content(project):
    project.write("data/1.csv", "id\n1\n")
    project.model("raw.a", "FROM read_csv('data/*.csv')")
    project.model("s.positive", "FROM raw.a WHERE id > 0", "kind: view")
    project.model("s.total", "WITH positive AS (FROM s.positive) SELECT sum(id) AS n FROM positive")
    assert len(project.run().written()) == 3
    assert project.run().written() == set()
    file = project.write("data/2.csv", "id\n-5\n")
    assert project.run().written() == {"raw.a", "s.positive"}
    before = file.stat()
    os.utime(project.write("data/2.csv", "id\n15\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    project.run()
    assert project.column("FROM s.total") == [16]
    file.unlink()
    project.run()
    assert project.column("FROM s.total") == [1]


def test_a_model_whose_inputs_cannot_be_known_runs_every_time(project):
    project.model("s.clock", "SELECT year(now()) > 0 AS x")
    project.model("s.after", "FROM s.clock")
    project.run()
    assert project.run().written() == {"s.clock"}


def test_an_edit_to_checks_judges_the_stored_table_and_a_failure_there_blocks(project):
    project.model("s.a", "SELECT -1 AS x", "warning: min(x) >= 0")
    project.model("s.b", "FROM s.a")
    project.run()
    project.model("s.a", "select  -1 AS x -- tidy", "audit: min(x) >= 0")
    report = project.run()
    assert (report.statuses(), report.written()) == ({"s.a": "failed", "s.b": "blocked"}, set())
    assert project.run("s.a", "--accept", "min").checks("s.a") == ["accepted"]
    assert project.run().code == 0


def test_an_unchanged_table_goes_stale_and_a_new_time_zone_is_judged_anew(project):
    project.model("s.a", "SELECT TIMESTAMP '2026-03-01 12:00:00' AS ts", "kind: append", "audit: freshness(ts, 1h)")
    assert project.run("--now", "2026-03-01T12:30:00Z").values("s.a") == [1800]
    assert project.run("--now", "2026-03-01T14:00:00Z").checks("s.a") == ["fail"]
    project.write("config/zone.sql", "SET TimeZone = 'Asia/Tokyo'")
    assert project.run("--now", "2026-03-01T12:30:00Z").values("s.a") == [9.5 * 3600]


def test_a_check_is_measured_again_when_its_golden_file_or_other_table_changes(project):
    project.write("expected.csv", "id\n0\n")
    project.model("s.other", count(1))
    project.model("s.a", count(1), "warning: golden('expected.csv')", "warning: reconcile_count(s.other)")
    project.run()
    project.write("expected.csv", "id\n0\n1\n")
    project.model("s.other", count(4))
    report = project.run()
    assert (report.values("s.a"), report.written()) == ([1, 3], {"s.other"})


def test_deleting_the_history_changes_no_verdict(project):
    for size in (10, 20):
        project.model("s.a", count(size), "warning: row_count_change < 5%")
        before = project.run()
    shutil.rmtree(project.root / ".ondatra")
    after = project.run()
    assert (after["s.a"]["checks"], after.written()) == (before["s.a"]["checks"], set())


def test_a_source_is_followed_and_never_replaced_unasked(project):
    project.sql("CREATE SCHEMA raw; CREATE TABLE raw.t AS SELECT 1 AS x")
    project.model("s.a", "FROM raw.t")
    project.run()
    project.sql("UPDATE raw.t SET x = 2")
    project.run()
    project.model("raw.t", "SELECT 3 AS x")
    assert project.run().statuses() == {"raw.t": "held", "s.a": "blocked"}
    assert project.sql("FROM raw.t, s.a") == [(2, 2)]
    assert project.run("raw.t", "--full-refresh").written() == {"raw.t"}


def test_a_table_that_another_program_drops_or_alters_is_rebuilt_and_one_that_it_replaces_is_its_own(project):
    for name in ("dropped", "updated", "altered", "replaced", "untouched", "orphan"):
        file = project.model(f"s.{name}", count(2))
    project.run()
    file.unlink()
    project.sql(
        "DROP TABLE s.dropped; UPDATE s.updated SET id = 9; ALTER TABLE s.altered ADD COLUMN x INT;"
        "CREATE OR REPLACE TABLE s.replaced AS SELECT 5 AS id"
    )
    report = project.run()
    assert (report.written(), report["s.replaced"]["status"]) == ({"s.dropped", "s.updated", "s.altered"}, "held")
    assert project.sql("SELECT count(*), max(r.id) FROM s.orphan, s.replaced r") == [(2, 5)]


def test_altered_accumulated_rows_are_kept_and_audited_again_and_dropped_ones_are_held(project):
    feed = Feed(project, *KEYLESS, "audit: min(ts) > 0")
    project.model("s.after", "FROM s.e")
    feed.load("ts,v 1,a")
    project.sql("INSERT INTO s.e VALUES (-1, 'by hand')")
    line = feed.run()
    assert (verdicts(line), line["rows"]) == (["fail"], 2)
    project.sql("UPDATE s.e SET ts = 5 WHERE ts < 0")
    assert project.run()["s.after"]["rows"] == 2
    project.sql("DROP TABLE s.e")
    assert feed.run()["status"] == feed.run("--forward-only")["status"] == "held"
    assert feed.run("--full-refresh")["rows"] == 1


@pytest.mark.parametrize(("directives", "column"), [(KEYLESS, "ts"), (MERGE, "id")])
def test_a_load_is_held_if_another_program_dropped_the_key_or_cursor(project, directives, column):
    feed = Feed(project, *directives)
    feed.load("id,ts 1,1")
    project.sql(f"ALTER TABLE s.e DROP COLUMN {column}")
    assert feed.load("id,ts 1,1 2,2")["status"] == "held"


def rewrite_after_each_read(monkeypatch, feed, deliveries):
    carry_out, deliveries = Writer.apply, iter(deliveries)

    def read_and_rewrite(writer, plan):
        write = carry_out(writer, plan)
        if writer.model.key == "s.e" and (text := next(deliveries, None)):
            feed.put(text)
        return write

    monkeypatch.setattr(Writer, "apply", read_and_rewrite)


@pytest.mark.parametrize("query", ["FROM 'e.csv'", "FROM raw.view"])
def test_a_file_that_changed_while_it_was_read_is_read_again(project, monkeypatch, query):
    project.model("raw.view", "FROM 'e.csv'", "kind: view")
    feed = Feed(project, *KEYLESS, query=query)
    rewrite_after_each_read(monkeypatch, feed, ["ts,v 1,whole"])
    feed.load("ts,v 1,wh")
    assert feed.stored() == [(1, "whole")]


@pytest.mark.parametrize("args", [(), ("--dry-run",)])
def test_a_file_that_never_lies_still_is_an_error(project, monkeypatch, args):
    feed = Feed(project, *KEYLESS)
    rewrite_after_each_read(monkeypatch, feed, (f"ts,v 1,{'x' * n}" for n in range(1, 99)))
    assert "e.csv kept changing" in feed.load("ts,v 1,a", *args)["message"]
