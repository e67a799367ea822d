"""What makes one incident, when it closes, and what `--on-change` hears of it."""

import json
import shutil

import pytest

from tests.harness import Project, count
from tests.history.shop import DAILY, FEED, build, day, deliver, listed, notices, told


def test_an_outage_is_one_incident_until_its_day_is_mended(project):
    build(project, raw=[f"warning: row_count > 15 {DAILY}", f"warning: sum(v) > 150 {DAILY}"], days=9)
    deliver(project, 9, groups="a")
    (line,) = notices(project, 9)
    assert (line["model"], line["event"], [line["incident"]]) == ("main.raw", "opened", project.json("incidents"))
    assert (line["incident"]["checks"], line["incident"]["cause"][:19]) == (3, "g = b: rows 10 → 0,")
    deliver(project, 10)
    assert (told(project, 10), listed(project)) == ([], [("raw", 9, 9, "raw mart")])
    assert "1 open incident" in project.call("status").stdout
    assert [line["incidents"] for line in project.json("status")] == [1, 1]
    deliver(project, 9)
    assert (told(project, 10), listed(project)) == ([("raw", "closed")], [])
    assert listed(project, "--all") == [("raw", 9, 9, "raw mart")]


def test_consecutive_windows_are_one_incident_and_others_are_not(project):
    build(project)
    deliver(project, 3, 4, 6, groups="a")
    deliver(project, 5)
    assert told(project, 6) == [("raw", "opened")] * 2
    deliver(project, 7, groups="a")
    assert (told(project, 7), listed(project)) == ([], [("raw", 6, 7, "raw mart"), ("raw", 3, 4, "raw mart")])
    deliver(project, 5, groups="a")
    assert (told(project, 7), listed(project, "--all")) == ([], [("raw", 3, 7, "raw mart")])


@pytest.mark.parametrize("check", [f"row_count_change < 30% {DAILY}", "min(v) > 5 OVER LAST 3d OF d"])
def test_mending_a_day_closes_the_failures_of_later_windows_that_rest_on_it(project, check):
    build(project, raw=[f"warning: {check}"], mart=[])
    deliver(project, 3, groups="a", v=1)
    assert told(project, 3) == [("raw", "opened")]
    for number in (4, 5):
        deliver(project, number)
        assert told(project, number) == []
    deliver(project, 3)
    assert told(project, 5) == [("raw", "closed")]


def test_an_edit_that_mends_an_old_window_closes_it(project):
    build(project, raw=[f"warning: min(v) > 5 {DAILY}"])
    deliver(project, 3, v=1)
    deliver(project, 4)
    assert told(project, 4) == [("raw", "opened")]
    project.model("raw", f"SELECT * REPLACE (greatest(v, 10) AS v) {FEED}", f"warning: min(v) > 5 {DAILY}")
    assert told(project, 4) == [("raw", "closed")]


def test_it_closes_when_the_rows_that_fail_a_view_are_withdrawn(project):
    build(project, raw=["kind: view", f"audit: min(v) > 5 {DAILY}", f"warning: mean(v) > 5 {DAILY}"])
    deliver(project, 3, v=1)
    assert told(project, 3) == [("raw", "opened")]
    (project.root / "in/3.csv").unlink()
    assert told(project, 3) == [("raw", "closed")]


def test_a_value_that_is_only_tolerated_does_not_close_it(project):
    build(project)
    deliver(project, 3, groups="a")
    deliver(project, 4)
    told(project, 4)
    project.write("in/late.csv", f"id,d,g,v\nlate,{day(3)},a,10\n")
    assert (told(project, 4), listed(project)) == ([], [("raw", 3, 3, "raw mart")])


def test_a_failure_without_a_window_joins_the_incident_of_its_run_and_its_verdict(project):
    build(project, mart=["warning: min(v) > 150"])
    deliver(project, 3, groups="a")
    assert (told(project, 3), listed(project)) == ([("raw", "opened")], [("raw", 3, 3, "raw mart")])
    project.json("incident", "raw", day(3))
    assert (told(project, 3), project.json("history", "mart")[-1]["incident"]) == ([("raw", "closed")], True)


def test_a_failure_that_has_stood_for_days_explains_no_new_one(project):
    project.model("raw", count(3), "warning: id > 0")
    project.model("mart", "FROM raw")
    assert told(project, 0) == [("raw", "opened")]
    project.model("mart", "FROM raw", "audit: row_count > 5")
    assert (told(project, 5), listed(project)) == ([("mart", "opened")], [("mart", 6, 6, "mart"), ("raw", 1, 1, "raw")])


def test_what_began_downstream_before_an_outage_stays_apart_from_it(project):
    build(project, mart=[f"warning: max(v) < 250 {DAILY}"])
    for number, groups in ((3, "ab"), (4, "a"), (5, "ab")):
        deliver(project, number, groups=groups, v=30)
        told(project, number)
    assert listed(project) == [("mart", 3, 5, "mart"), ("raw", 4, 4, "raw")]


def test_a_cause_that_is_found_later_becomes_the_root(project):
    build(project, raw=[])
    deliver(project, 3, groups="a")
    assert told(project, 3) == [("mart", "opened")]
    (before,) = project.json("incidents")
    project.model("raw", FEED, f"warning: row_count > 15 {DAILY}")
    assert (told(project, 3), listed(project, "--all")) == ([("raw", "grew")], [("raw", 3, 3, "raw mart")])
    assert project.json("incidents", "mart")[0]["id"] == before["id"]


def test_two_causes_with_one_model_below_them_are_two_incidents(project):
    for name in "ab":
        project.model(name, count(3), "warning: id > 0")
    project.model("both", "FROM a UNION ALL FROM b", "warning: id > 0")
    assert sorted(told(project, 0)) == [("a", "opened"), ("b", "opened")]


def test_a_model_in_error_or_held_opens_one(project):
    project.model("log", count(3), "kind: append")
    assert told(project, 0) == []
    project.model("log", "SELECT nonsense", "kind: append")
    assert told(project, 1) == [("log", "opened")]
    project.model("log", count(2), "kind: append")
    told(project, 2)
    (incident,) = project.json("incidents")
    assert (incident["first"], incident["cause"][:5], incident["checks"]) == (str(day(2)), "held:", 0)
    assert told(project, 2, "log", "--full-refresh") == [("log", "closed")]


def test_it_closes_when_the_rejected_rows_are_withdrawn(project):
    build(project, raw=[f"audit: row_count > 15 {DAILY}", f"warning: sum(v) > 150 {DAILY}"])
    deliver(project, 3, groups="a")
    assert told(project, 3) == [("raw", "opened")]
    (project.root / "in/3.csv").unlink()
    assert told(project, 3) == [("raw", "closed")]


def test_accepting_closes_it_with_the_warnings_that_follow_but_not_an_audit_downstream(project):
    build(project, raw=[f"audit: row_count > 15 {DAILY}"])
    project.model("strict", "FROM raw", f"audit: sum(v) > 150 {DAILY}")
    told(project, 2)
    deliver(project, 3, groups="a")
    told(project, 3)
    assert told(project, 3, "raw", "--accept", "row_count") == [("raw", "closed")]
    assert (told(project, 3), listed(project)) == ([("strict", "opened")], [("strict", 3, 3, "strict")])
    assert listed(project, "raw", "--all") == [("raw", 3, 3, "raw mart")]
    assert not (project.root / "incidents.toml").exists()


def test_accepting_one_day_does_not_settle_a_warning_on_the_next(project):
    build(project, raw=[f"audit: row_count > 15 {DAILY}", f"warning: min(v) > 0 {DAILY}"], mart=[])
    deliver(project, 3, groups="a")
    told(project, 3, "raw", "--accept", "row_count")
    deliver(project, 4, v=-1)
    assert (told(project, 4), listed(project)) == ([("raw", "opened")], [("raw", 4, 4, "raw")])


def test_a_verdict_does_not_accept_an_audit_and_covers_no_later_day(project):
    build(project, raw=[f"audit: row_count > 15 {DAILY}"])
    deliver(project, 3, groups="a")
    told(project, 3)
    project.json("incident", "raw", day(3))
    assert (told(project, 3), project.run()["main.raw"]["status"]) == ([("raw", "closed")], "failed")
    deliver(project, 4, groups="a")
    assert (told(project, 4), listed(project)) == ([("raw", "opened")], [("raw", 4, 4, "raw")])


def test_an_outage_that_was_marked_beforehand_never_opens_and_clearing_opens_it(project):
    build(project)
    project.json("incident", "raw", day(3), day(4))
    for number in (3, 4):
        deliver(project, number, groups="a")
        assert told(project, number) == []
    project.json("incident", "raw", day(4), "--clear")
    assert (told(project, 4), listed(project)) == ([("raw", "opened")], [("raw", 3, 4, "raw mart")])


@pytest.mark.parametrize(
    ("flags", "verdict", "after"), [((), "real", "ready"), (("--false-alarm",), "false alarm", "noisy")]
)
def test_one_verdict_settles_every_check_that_fired(project, flags, verdict, after):
    def readiness():
        return [
            json.loads(line)["checks"][0]["readiness"] for line in project.call("status", "--json").stdout.splitlines()
        ]

    build(project, days=40)
    for model in ("raw", "mart"):
        project.json("backtest", model)
    deliver(project, 40, groups="a")
    told(project, 40)
    assert readiness() == ["review", "review"]
    project.json("incident", "raw", day(40), "--note", "the till was down", *flags)
    (incident,) = project.json("incidents", "--all")
    assert (incident["open"], incident["verdict"], incident["note"]) == (False, verdict, "the till was down")
    assert readiness() == [after, after]


def test_a_verdict_travels_with_the_project_and_covers_each_window_that_holds_its_day(project, tmp_path):
    project.model("raw", FEED, f"warning: row_count > 15 {DAILY}", "warning: min(v) > 5 OVER LAST 7d OF d")
    deliver(project, *range(40))
    deliver(project, 20, 21, groups="a", v=1)
    project.json("incident", "raw", day(20), day(21))
    shutil.copytree(project.root, tmp_path / "clone", ignore=shutil.ignore_patterns(".ondatra", "*.duckdb"))
    clone = Project(tmp_path / "clone")
    clone.json("backtest", "raw")
    assert clone.json("tune", "raw", "row_count")[0]["readiness"] == "ready"
    assert {point["incident"] for point in clone.json("history", "raw", "min") if point["breach"]} == {True}


def test_another_column_makes_it_grow_and_a_lost_column_is_noted_once(project):
    project.model("o", "FROM 'd.csv'", "warning: COLUMNS(*) NOT NULL")
    events = []
    for text in ("id,x,y\n1,1,1\n2,,1\n", "id,x,y\n,1,1\n2,,1\n", "id,x\n,1\n2,\n", "id,x\n,1\n2,\n"):
        project.write("d.csv", text)
        events.append([event for _, event in told(project, 0)])
    assert events == [["opened"], ["grew"], ["noted"], []]


def test_a_new_column_is_noted_only_for_the_model_that_it_came_to(project):
    project.model("raw", "FROM 'd.csv'")
    project.model("mart", "FROM raw")
    for text, lines in (("id\n1\n", []), ("id,x\n1,1\n", [("raw", "noted")])):
        project.write("d.csv", text)
        assert told(project, 0) == lines


def test_a_model_that_stops_on_a_day_with_a_verdict_is_noted_once(project):
    build(project)
    project.json("incident", "raw", day(3))
    project.model("mart", "SELECT nothing FROM raw")
    assert [told(project, 2), told(project, 3), listed(project)] == [[("mart", "noted")], [], []]


def test_each_delivery_that_puts_rows_in_quarantine_is_noted_once(project):
    build(project, raw=["kind: append", "unique_key: id", "quarantine: v > 0"], mart=[])
    events = []
    for number in (3, 4):
        project.write(f"in/{number}.csv", f"id,d,g,v\nbad{number},{day(number)},a,-1\n")
        events += [told(project, number), told(project, number, "--force")]
    assert events == [[("raw", "noted")], [], [("raw", "noted")], []]


def test_a_damaged_history_does_not_silence_a_failure(project):
    project.model("raw", count(3), "audit: id > 0")
    project.call("status")
    next(project.root.glob(".ondatra/history*.sqlite")).write_bytes(b"no database" * 100)
    assert [told(project, 0), told(project, 0)] == [[("raw", "opened")], []]


def test_a_rejected_write_that_passes_a_check_does_not_mend_the_table(project):
    checks = "warning: min(x) > 0", "audit: max(x) < 9"
    project.model("raw", "FROM 'd.csv'", *checks)
    for number, x in enumerate((-1, 20)):
        project.write("d.csv", f"x\n{x}\n")
        assert told(project, 5 * number) == [("raw", "opened")]


def test_incidents_with_different_notes_stay_apart(project):
    build(project)
    for number in (3, 4, 5):
        deliver(project, number, groups="a")
        told(project, number)
        project.json("incident", "raw", day(number), "--note", f"cause {number}")
    assert [one["note"] for one in project.json("incidents", "--all")] == ["cause 5", "cause 4", "cause 3"]


@pytest.mark.parametrize("gone", ["check", "model"])
def test_it_closes_when_its_check_or_model_is_removed(project, gone):
    project.model("other", count(1))
    file = project.model("raw", count(3), "warning: id > 0")
    told(project, 0)
    file.unlink() if gone == "model" else project.model("raw", count(3))
    assert (told(project, 0), listed(project)) == ([("raw", "closed")], [])


def test_the_next_model_becomes_the_root_when_the_root_is_renamed(project):
    build(project)
    deliver(project, 3, groups="a")
    deliver(project, 4)
    told(project, 4)
    (project.root / "models/raw.sql").rename(project.root / "models/feed.sql")
    project.model("mart", "SELECT d, sum(v) AS v FROM feed GROUP BY ALL", f"warning: min(v) > 150 {DAILY}")
    told(project, 4)
    assert listed(project) == [("mart", 3, 3, "mart raw")]
    project.json("incident", "feed", str(day(3)))
    assert listed(project) == []


def test_it_stays_open_when_another_check_of_the_same_metric_comes_or_goes(project):
    strict, loose = (f"warning: row_count > {limit} {DAILY}" for limit in (15, 1))
    build(project, raw=[strict], mart=[])
    deliver(project, 3, groups="a")
    deliver(project, 4)
    told(project, 4)
    for checks in ([loose, strict], [strict]):
        project.model("raw", FEED, *checks)
        assert ("raw", "closed") not in told(project, 4)
        assert listed(project) == listed(project, "--all") == [("raw", 3, 3, "raw")]


def test_a_verdict_does_not_cover_a_column_that_fails_on_a_later_day(project):
    build(project, raw=["warning: COLUMNS(*) NOT NULL"], mart=[])
    deliver(project, 3, v="")
    told(project, 3)
    project.json("incident", "raw", str(day(4)))
    deliver(project, 4)
    assert told(project, 4) == [("raw", "closed")]
    deliver(project, 5, groups=[""])
    assert (told(project, 5), listed(project)) == ([("raw", "opened")], [("raw", 6, 6, "raw")])


def test_the_cause_of_a_short_window_has_its_time(project):
    project.model("raw", "SELECT TIMESTAMP '2026-03-01 14:30' AS t, -1 AS v", "warning: v > 0 OVER LAST 1h OF t")
    told(project, 0)
    assert project.json("incidents")[0]["cause"].endswith(" · at 14:00")


def test_a_failure_that_a_save_causes_and_a_save_mends_leaves_no_incident(project):
    project.model("raw", count(3))
    project.model("mart", "FROM raw", "audit: row_count > 2")
    with project.watch() as watching:
        watching.until("main.mart")
        for query, model, status in [
            ("nonsense", "raw", "error"),
            (count(1), "mart", "failed"),
            (count(4), "mart", "ok"),
        ]:
            project.model("raw", query)
            watching.until(f"main.{model}", status=status)
            watching.event(lambda event: hasattr(event, "run"))
            assert len(listed(project, "--all")) == (status != "ok")


def test_nor_does_a_save_of_a_model_that_only_a_check_reads(project):
    project.model("dim", count(3))
    project.model("raw", count(3), "warning: id REFERENCES dim(id)")
    with project.watch() as watching:
        watching.until("main.raw")
        watching.event(lambda event: hasattr(event, "run"))
        for rows, incidents in [(1, 1), (3, 0)]:
            project.model("dim", count(rows))
            watching.until("main.raw")
            watching.event(lambda event: hasattr(event, "run"))
            assert len(listed(project, "--all")) == incidents


def test_a_failure_that_data_causes_in_watch_leaves_one_although_a_save_mends_it(project):
    project.model("raw", "FROM 'd.csv'", "audit: x > 0")
    project.write("d.csv", "x\n1\n")
    with project.watch() as watching:
        watching.until("main.raw")
        project.write("d.csv", "x\n-1\n")
        watching.until("main.raw", status="failed")
        project.model("raw", "SELECT abs(x) AS x FROM 'd.csv'", "audit: x > 0")
        watching.until("main.raw", status="ok")
    assert [one["open"] for one in project.json("incidents", "--all")] == [False]


@pytest.mark.parametrize(
    ("rows", "check", "readiness"),
    [(1000, "id NOT NULL", "ready"), (999, "id NOT NULL", "collecting"), (1000, "id NOT NULL BY g", "ready"),
     (1000, "id > 0", "collecting"),
     (1000, "max(id) < 5000", "collecting")],
)  # fmt: skip
def test_a_row_pattern_that_never_fired_is_ready_after_a_thousand_rows(project, rows, check, readiness):
    for query in (f"SELECT id, id % 5 AS g, {edit} AS edit FROM ({count(rows)})" for edit in range(2)):
        project.model("static", query, f"warning: {check}")
        project.run()
        (line,) = project.json("status")
        assert [line["checks"][0]["readiness"], project.json("tune", "static", "1")[0]["readiness"]] == [readiness] * 2


def test_restating_another_day_does_not_close_the_incident_of_a_rejected_load(project):
    build(project, raw=("kind: append", "unique_key: id", f"audit: row_count > 15 {DAILY}"))
    deliver(project, 3, groups="a")
    assert told(project, 3) == [("raw", "opened")]
    assert project.call("restate", "raw", str(day(1))).exit_code == 0
    assert listed(project) == [("raw", 3, 3, "raw")]
    deliver(project, 3)
    assert project.call("restate", "raw", str(day(3))).exit_code == 0 and listed(project) == []
    assert told(project, 3) == [("raw", "closed")] and len(listed(project, "--all")) == 1


def test_the_cause_is_a_failure_that_still_stands(project):
    build(project, raw=(f"warning: min(v) > 5 {DAILY}",), mart=())
    deliver(project, 3, v=1)
    deliver(project, 4, v=2)
    project.run()
    deliver(project, 3)
    project.run()
    assert project.json("incidents")[0]["cause"].endswith(": 2, needs > 5")
