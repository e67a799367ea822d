"""Restating days of an incremental model, and carrying that downstream."""

import signal
import subprocess
import sys

import pytest

from tests.write.days import BY_DAY, DAILY, FILES, LAST, RAW, archive, counts, day, deliver, restate, write_rows

MONTHLY = "SELECT date_trunc('month', d) AS m, sum(v) AS v FROM daily GROUP BY ALL"
TABLES = ["raw", "daily", "monthly", "total"]


def with_a_bad_day(project, *checks, raw=RAW):
    """Day 3 was loaded with v = 16, day 0 is archived, and day 3's file is now corrected."""
    project.model("raw", FILES, *raw)
    project.model("daily", DAILY, "kind: append", *BY_DAY, *checks)
    project.model("monthly", MONTHLY, "kind: partition", "group_key: m")
    project.model("total", "SELECT sum(v) AS v FROM raw")
    deliver(project, 0, 1, 2, 4)
    deliver(project, 3, v=16)
    assert project.run().code == 0
    archive(project, 0)
    deliver(project, 3)


def stored(project):
    return [project.sql(f"FROM {table} ORDER BY ALL") for table in TABLES]


def values(project, table="daily"):
    return project.column(f"SELECT v FROM (FROM {table} ORDER BY ALL)")


def test_a_day_is_repaired_in_every_model_and_a_dry_run_counts_the_same(project):
    with_a_bad_day(project)
    before, dry = stored(project), restate(project, "raw", 3, "--dry-run")
    assert (stored(project), dry.written()) == (before, set())
    assert dry["main.daily"]["examples"]["after"] == [{"d": str(day(3)), "v": 30}]
    real = restate(project, "raw", 3)
    for report in (dry, real):
        assert [counts(report[f"main.{name}"]) for name in TABLES] == [(0, 0, 3), (0, 0, 1), (1, 1, 0), (1, 1, 0)]
    assert (values(project), values(project, "monthly"), values(project, "total")) == ([30] * 5, [90, 60], [150])
    assert project.run().written() == restate(project, "raw", 3).written() == set()


def test_the_text_has_the_counts_and_a_dry_run_has_examples(project):
    with_a_bad_day(project)
    dry = project.call("restate", "raw", day(3), "--dry-run").stdout
    assert all(text in dry for text in ("3 changed", "was", "a dry run, so nothing was written"))
    assert f"{day(3)} of main.raw: restated in" in project.call("restate", "raw", day(3)).stdout


@pytest.mark.parametrize("check", ["max(v) < 500", "max(v) < 500 OVER LAST 1d OF d"])
def test_a_failure_downstream_leaves_every_table_until_it_is_accepted(project, check):
    with_a_bad_day(project, f"audit: {check}")
    deliver(project, 3, v=999)
    before, report = stored(project), restate(project, "raw", 3)
    assert (report.code, report["main.daily"]["status"], report.written()) == (1, "failed", set())
    assert stored(project) == before
    assert restate(project, "raw", 3, "--accept", "max(v)").code == project.run().code == 0


@pytest.mark.parametrize("archived", [[1], [1, 2, 3, 4]])
def test_a_day_whose_file_is_archived_is_emptied_only_with_discard(project, archived):
    with_a_bad_day(project, "audit: row_count > 0 OVER LAST 1d OF d")
    archive(project, *archived)
    before, report = stored(project), restate(project, "raw", 1)
    assert (report.code, stored(project)) == (1, before)
    assert f"3 of the 3 stored rows of those days: {day(1)} from 3 to 0" in report["main.raw"]["message"]
    assert counts(restate(project, "raw", 1, "--discard")["main.daily"]) == (0, 1, 0)
    assert project.run().code == 0


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (["total", 3], 1, "Restate main.raw"),
        (["theirs", 3], 1, "Repair it there"),
        (["unbuilt", 3], 1, "run main.unbuilt"),
        (["raw", 3, 2], 2, "is before the first"),
        (["raw", "yesterday"], 2, "%Y-%m-%d"),
        (["raw", 3, "--by", "v"], 1, "needs a date"),
        (["raw", 3, "--by", "dd"], 1, "there is no column dd"),
    ],
)
def test_a_refusal_says_what_to_do(project, arguments, code, advice):
    with_a_bad_day(project)
    project.model("theirs", "", "kind: external")
    project.model("unbuilt", FILES, *RAW)
    report = restate(project, *arguments)
    assert (report.code, advice in report.error) == (code, True), report.error


def test_a_held_model_is_refused_and_after_forward_only_old_days_get_the_new_logic(project):
    with_a_bad_day(project)
    project.model("raw", f"SELECT * REPLACE (v * 2 AS v) {FILES}", *RAW)
    assert "--forward-only" in restate(project, "raw", 1).error
    project.run("raw", "--forward-only")
    assert restate(project, "raw", 1, 2).code == 0
    assert values(project) == [30, 60, 60, 48, 30]


def test_days_are_those_of_the_projects_time_zone(project):
    project.write("config/zone.sql", "SET TimeZone = 'Asia/Tokyo';")
    project.model("raw", f"SELECT id, (d || ' 20:00:00+00')::TIMESTAMPTZ AS moment, v {FILES}", *RAW[:2])
    deliver(project, 0, 1)
    project.run()
    deliver(project, 0, 1, v=1)
    restate(project, "raw", 1)
    assert project.column("SELECT DISTINCT id[2] FROM raw WHERE v = 1") == ["0"]


def test_a_row_whose_date_is_corrected_moves(project):
    with_a_bad_day(project)
    write_rows(project, 3, [("r3-0", 3, "a", 10), ("r3-1", 3, "a", 10), ("r3-2", 2, "a", 10)])
    assert counts(restate(project, "raw", 3)["main.raw"]) == (0, 0, 3)
    assert values(project) == [30, 30, 40, 20, 30]
    deliver(project, 3)
    assert counts(restate(project, "raw", 3)["main.raw"]) == (0, 0, 1)
    assert values(project) == [30] * 5


def test_a_merge_keeps_a_version_that_is_newer_than_the_restated_day(project):
    project.model("raw", FILES, "kind: merge", *RAW[1:])
    write_rows(project, 0, [("a", 0, "a", 1), ("b", 0, "a", 1)])
    write_rows(project, 1, [("a", 1, "a", 2)])
    project.run()
    archive(project, 1)
    write_rows(project, 0, [("a", 0, "a", 5), ("b", 0, "a", 5)])
    restate(project, "raw", 0)
    assert values(project, "raw") == [2, 5]


def test_identical_rows_are_restated_copy_for_copy(project):
    project.model("raw", f"SELECT d, v {FILES}", "kind: append", "incremental: d")
    write_rows(project, 0, [("a", 0, "a", 1), ("b", 0, "a", 1), ("c", 0, "a", 1)])
    project.run()
    write_rows(project, 0, [("a", 0, "a", 1), ("b", 0, "a", 1), ("c", 0, "a", 2)])
    assert f"restate main.raw {day(0)}" in project.run()["main.raw"]["message"]
    assert (counts(restate(project, "raw", 0)["main.raw"]), values(project, "raw")) == ((1, 1, 0), [1, 1, 2])


def test_no_day_is_skipped_when_a_restated_one_moves_the_cursor(project):
    project.model("raw", f"{FILES} WHERE d > {LAST}", *RAW)
    project.model("daily", DAILY, "kind: append", *BY_DAY)
    deliver(project, 0)
    project.run()
    deliver(project, 1, 2, 3)
    restate(project, "raw", 2)
    assert values(project) == [30] * 3
    project.run()
    assert values(project) == [30] * 4


@pytest.mark.parametrize("stopped_by", ["audit: max(v) < 100", "error"])
def test_a_model_that_the_bad_day_stopped_goes_on_after_the_repair(project, stopped_by):
    project.model("raw", FILES, *RAW)
    query = DAILY.replace("sum(v)", "sum(v)::TINYINT")
    project.model("daily", *((query,) if stopped_by == "error" else (DAILY, stopped_by)), "kind: append", *BY_DAY)
    deliver(project, 0)
    project.run()
    deliver(project, 1, 2, 3)
    deliver(project, 2, v=999)
    assert project.run().code == 1
    deliver(project, 2)
    assert restate(project, "raw", 2).code == project.run().code == 0
    assert values(project) == [30] * 4


def test_a_change_that_a_model_downstream_missed_earlier_is_taken_too(project):
    with_a_bad_day(project, raw=("kind: merge", "unique_key: id"))
    assert "cannot take a change" in project.run()["main.daily"]["notes"][-1]
    assert counts(restate(project, "raw", 3)["main.raw"]) == (0, 0, 0)
    assert values(project, "monthly") == [90, 60]


def test_rows_downstream_stay_although_their_sources_are_gone(project):
    with_a_bad_day(project)
    project.sql(f"DELETE FROM raw WHERE d = '{day(0)}'")
    assert restate(project, "raw", 3).code == 0
    assert (values(project), values(project, "monthly")) == ([30] * 5, [90, 60])


def test_a_total_whose_sources_are_partly_gone_cannot_be_told(project):
    query = f"FROM ({MONTHLY.replace('daily', 'raw')}) WHERE m >= {LAST}"
    project.model("months", query, "kind: append", "unique_key: m", "incremental: m")
    with_a_bad_day(project)
    project.sql(f"DELETE FROM raw WHERE d = '{day(0)}'")
    deliver(project, 1, v=11)
    before, report = stored(project), restate(project, "raw", 1)
    assert (report["main.months"]["status"], stored(project)) == ("held", before)
    assert "m=2026-03-01" in report["main.months"]["message"]


def test_a_cell_that_the_repair_leaves_alone_keeps_its_stored_value(project):
    project.sql("CREATE TABLE labels AS SELECT 'old' AS label")
    query = f"SELECT *, now() AS loaded FROM ({DAILY}), labels"
    project.model("labelled", query, "kind: merge", *BY_DAY)
    with_a_bad_day(project)
    project.sql("UPDATE labels SET label = 'new'")
    project.run()
    assert restate(project, "raw", 3).code == 0
    assert len(project.sql("SELECT DISTINCT v, label, loaded::TEXT FROM labelled")) == 1


def test_a_column_of_load_times_does_not_hide_the_rows_of_a_model_without_a_key(project):
    project.model("stamped", f"SELECT *, now() AS loaded FROM ({DAILY})", "kind: append", "incremental: d")
    with_a_bad_day(project)
    assert restate(project, "raw", 3).code == 0
    assert values(project, "stamped") == [30] * 5


@pytest.mark.parametrize("moment", ["now()", "current_date"])
@pytest.mark.parametrize("directive", ["unique_key: taken", "incremental: taken"])
def test_a_snapshot_of_a_past_state_stays(project, moment, directive):
    project.model("snapshots", f"SELECT {moment} AS taken, sum(v) AS v FROM raw", "kind: append", directive)
    with_a_bad_day(project)
    assert counts(restate(project, "raw", 3)["main.snapshots"]) == (0, 0, 0)
    assert values(project, "snapshots") == [168]


def test_a_table_upstream_is_brought_up_to_date_first(project):
    project.model("staged", FILES)
    project.model("raw", "FROM staged", *RAW)
    deliver(project, 0)
    project.run()
    deliver(project, 0, v=1)
    assert restate(project, "raw", 0).written() == {"main.staged", "main.raw"}


def test_the_history_records_a_restatement_only_if_it_commits(project):
    with_a_bad_day(project, "warning: max(v) < 40 OVER LAST 1d OF d")
    deliver(project, 3, v=99)
    restate(project, "raw", 3, "--dry-run")
    assert project.json("incidents") == []
    restate(project, "raw", 3)
    assert [incident["first"] for incident in project.json("incidents")] == [str(day(3))]
    deliver(project, 3)
    restate(project, "raw", 3)
    assert project.json("incidents") == []


KILLER = """
import os, re, signal, sys
from ondatra_tui.cli import main
from ondatra_tui.store.connection import Connection

run, moment = Connection.rows, re.compile(sys.argv.pop(1))

def run_and_die(self, sql):
    rows = run(self, sql)
    if moment.match(sql):
        os.kill(os.getpid(), signal.SIGKILL)
    return rows

Connection.rows = run_and_die
main()
"""


def test_a_kill_leaves_all_tables_old_until_the_commit_and_all_new_after_it(project):
    with_a_bad_day(project)
    before = stored(project)
    for moment in ("DELETE .*raw", "INSERT .*monthly", "UPDATE .*main.total'", "COMMIT"):
        assert stored(project) == before
        command = [sys.executable, "-c", KILLER, moment, *project.arguments("restate", "raw", day(3))]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert (values(project), values(project, "monthly"), values(project, "total")) == ([30] * 5, [90, 60], [150])
    assert project.run().written() == set()


def test_a_restated_merge_keeps_the_values_of_a_column_that_the_days_file_lacks(project):
    project.model("raw", FILES, "kind: merge", "unique_key: id", "incremental: d")
    deliver(project, 0, 1, rows=1)
    project.run()
    project.write("in/1.csv", f"id,d,v\nr1-0,{day(1)},12\n")
    assert restate(project, "raw", 1).code == 0
    assert project.sql("SELECT g, v FROM raw ORDER BY d") == [("a", 10), ("a", 12)]


@pytest.mark.parametrize("kind", ["merge", "append"])
def test_wrong_late_rows_are_repaired_before_they_have_reached_a_model(project, kind):
    project.model("raw", FILES, *RAW)
    project.model("daily", DAILY, f"kind: {kind}", *BY_DAY)
    deliver(project, 0, 1, 2)
    project.run()
    deliver(project, 1, rows=1, v=999, name="late")
    project.run("raw")
    deliver(project, 1, rows=1, name="late")
    assert restate(project, "raw", 1).code == 0
    assert values(project) == [30, 40, 30]


def test_the_next_run_carries_a_repair_past_another_programs_view(project):
    project.model("raw", FILES, *RAW)
    deliver(project, 0, 1, 2)
    project.run()
    project.sql("CREATE VIEW theirs AS FROM raw")
    project.model("theirs", "", "kind: external")
    project.model("daily", DAILY.replace("raw", "theirs"), "kind: merge", *BY_DAY)
    project.run()
    deliver(project, 1, v=1)
    restate(project, "raw", 1)
    project.run()
    assert values(project) == [30, 3, 30]


def test_rows_of_the_days_that_are_stale_for_another_reason_get_a_note(project):
    with_a_bad_day(project)
    project.run("raw", "--full-refresh")
    assert f"restate main.daily {day(3)}`" in restate(project, "raw", 3)["main.daily"]["notes"][0]


@pytest.mark.parametrize("overdue", ["staged", "raw", "daily"])
def test_a_window_that_is_overdue_does_not_stop_a_repair(project, overdue):
    deadline = {overdue: ["audit: row_count > 0 OVER LAST 1d OF d COMPLETE AFTER 1h"]}
    project.model("staged", FILES, *deadline.get("staged", ()))
    project.model("raw", "FROM staged", *RAW, *deadline.get("raw", ()))
    project.model("daily", DAILY, "kind: append", *BY_DAY, *deadline.get("daily", ()))
    deliver(project, 0, 1, 2)
    assert project.run("--now", f"{day(2)}T12:00").code == 0
    deliver(project, 1, v=1)
    report = restate(project, "raw", 1, "--now", f"{day(9)}T12:00")
    assert (report.code, report[f"main.{overdue}"]["status"], values(project)) == (0, "failed", [30, 3, 30])
    assert project.run("--now", f"{day(9)}T12:00")[f"main.{overdue}"]["status"] == "failed"


def test_a_column_of_text_without_dates_cannot_say_which_rows_to_restate(project):
    project.model("raw", f"SELECT *, strftime(d, '%Y%m%d') AS day_key {FILES}", *RAW)
    deliver(project, 0, 1)
    project.run()
    report = restate(project, "raw", 1, "--by", "day_key")
    assert report.code == 1
    assert '"day_key" holds no ISO dates' in report["main.raw"]["message"]
