import random
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from ondatra_tui.checks.observation import furthest_out
from ondatra_tui.presentation.charts.palette import MONO
from ondatra_tui.presentation.charts.series import spark_of
from ondatra_tui.workspace.actions.history import recent_points, records, replays

FEED = "FROM read_csv('a.csv', columns = {ts: 'TIMESTAMP', g: 'INT', x: 'DOUBLE'})"


def deliver(project, rows, now, *args):
    """Each row is a day and hour of January, a group and a value."""
    project.write("a.csv", "ts,g,x\n" + "".join(f"2026-01-{d:02} {h:02}:00:00,{g},{x}\n" for d, h, g, x in rows))
    return project.run("--now", f"2026-01-{now}", *args)


def history(project, *keys, check="1"):
    return [tuple(line[key] for key in keys) for line in project.json("history", "s.a", check)]


def query(project, sql):
    (file,) = project.root.glob(".ondatra/history*.sqlite")
    with closing(sqlite3.connect(file)) as db:
        return db.execute(sql).fetchone()[0]


def test_a_window_that_failed_once_has_fired_and_a_new_threshold_meets_its_extremes(project):
    project.model("s.a", FEED, "warning: row_count BETWEEN 3 AND 9 OVER LAST 1d OF ts")
    for count in (2, 4, 6):
        deliver(project, [(1, 0, 0, 1)] * count, "01T12:00")
    assert history(project, "value", "breach") == [(2, True)]
    breaches = [project.json("tune", "s.a", "1", "--to", "2", "--to", high)[0]["breaches"] for high in ("5", "6")]
    assert breaches == [1, 0]


def test_a_window_that_waits_is_no_evidence_until_it_closes(project):
    project.model("s.a", FEED, "warning: row_count >= 3 OVER LAST 1d OF ts COMPLETE AFTER 0h")
    deliver(project, [(1, 9, 0, 1)], "01T10:00")
    assert history(project, "value") == []
    project.run("--now", "2026-01-02T01:00")
    assert history(project, "at", "value", "breach") == [("2026-01-01T00:00:00Z", 1, True)]


def test_freshness_keeps_the_stalest_moment_that_a_run_saw_and_not_that_of_a_dry_run(project):
    project.model("s.a", FEED, "warning: freshness(ts, 30h)")
    deliver(project, [(1, 5, 0, 1)], "01T06:00")
    for now in ("01T22:00", "01T08:00"):
        project.run("--now", f"2026-01-{now}")
    project.run("--now", "2026-01-09", "--dry-run")
    deliver(project, [(2, 5, 0, 1)], "02T07:00")
    assert history(project, "value") == [(17 * 3600,), (2 * 3600,)]


def test_an_edit_that_makes_a_table_stale_is_no_evidence(project):
    project.model("s.a", FEED, "warning: freshness(ts, 30h)")
    deliver(project, [(1, 5, 0, 1), (9, 5, 0, 1)], "09T06:00")
    project.model("s.a", f"{FEED} WHERE day(ts) = 1", "warning: freshness(ts, 30h)")
    for _ in range(2):
        project.run("--now", "2026-01-09T07:00")
    assert history(project, "value") == [(3600,)]


def test_only_the_accepted_failure_becomes_an_incident(project):
    project.model("s.a", FEED, "audit: max(x) < 9 OVER LAST 1d OF ts", "warning: min(x) > 0")
    deliver(project, [(1, 0, 0, 1)], "01T12:00")
    deliver(project, [(1, 0, 0, 1), (2, 0, 0, 50), (3, 0, 0, 1)], "03T12:00")
    assert project.run("s.a", "--now", "2026-01-03T12:00", "--accept", "max").code == 0
    assert history(project, "incident", "rolled_back") == [(False, False), (True, False), (False, False)]
    assert history(project, "incident", check="2") == [(False,), (False,)]


def test_a_retry_stores_neither_points_nor_verdicts_again(project):
    project.model("s.a", FEED, "audit: max(x) < 9 OVER LAST 1d OF ts")
    deliver(project, [(1, 0, 0, 1)], "01T12:00")
    deliver(project, [(day, 0, 0, day) for day in range(1, 20)], "20T12:00")
    stored = "SELECT (SELECT count(*) FROM measurements) || ' ' || (SELECT count(*) FROM verdicts)"
    before = query(project, stored)
    assert project.run("--now", "2026-01-20T13:00").code == 1
    assert query(project, stored) == before


def test_many_groups_fire_once_and_take_little_room(project):
    project.model("s.a", FEED, "warning: mean(x) BETWEEN 1 AND 995 OVER LAST 1d OF ts BY g")
    deliver(project, [(1, 0, group, group) for group in range(1000)], "01T12:00")
    assert history(project, "value", "group", "breach") == [(999, {"g": 999}, True)]
    assert query(project, "SELECT sum(length(readings)) FROM measurements") < 300
    assert query(project, "SELECT sum(length(readings)) FROM verdicts") < 2000


def test_a_streak_of_firings_is_dated_and_an_audit_shows_its_record(project):
    project.model("s.a", FEED, "warning: max(x) < 9 OVER LAST 1d OF ts", "audit: min(x) > 0 OVER LAST 1d OF ts")
    deliver(project, [(day, 0, 0, x) for day, x in enumerate((50, 1, 50, 50), 1)], "04T12:00")
    project.json("backtest", "s.a")
    status = project.call("status").stdout
    assert "firing since 3 Jan · fired on 3 of 4" in status and "fired on 0 of 4" in status


@pytest.mark.parametrize(
    ("check", "limits"),
    [
        ("row_count {}", ["> 3", "BETWEEN 2 AND 5", "= 4", "<> 4", "<= 6", "< 99", "<> 99"]),
        ("mean(x) {}", ["< 6", ">= 4.5", "BETWEEN -1 AND 99"]),
        ("x < 8 ALLOW {}", ["0", "1", "25%", "99", "100%"]),
        ("row_count {}", ["AS EXPECTED(0.5)", "NOT BELOW EXPECTED(0.5)", "NOT ABOVE EXPECTED(0.5)"]),
    ],
)
@pytest.mark.parametrize("groups", ["", "BY g"])
def test_the_record_and_the_sparkline_that_the_cache_shortens_equal_a_whole_replays(project, check, limits, groups):
    rng = random.Random(0)
    rows = [(d, rng.randrange(24), n % 2, rng.randrange(10)) for d in range(1, 29) for n in range(rng.randrange(16))]
    directives = [f"warning: {check.format(limit)} OVER LAST 1d OF ts {groups}" for limit in limits]
    for last, edit in ((24, ""), (25, ""), (25, " WHERE x > 0"), (27, " WHERE x > 0"), (28, " WHERE x > 0")):
        project.model("s.a", FEED + edit, *directives)
        deliver(project, [row for row in rows if row[0] <= last], f"{last}T12:00")
        if last == 24:
            project.json("backtest", "s.a")
        whole = assert_shortcuts_equal_replays(project, "s.a")
    assert any(replay.fired for replay in whole)


def test_the_summary_follows_windows_that_close_and_points_that_a_backtest_supersedes(project):
    checks = [f"warning: {check} OVER LAST 1d OF ts COMPLETE AFTER 0h" for check in ("row_count >= 2", "max(x) < 9")]
    project.model("s.a", FEED, *checks)
    rows = [(day, hour, 0, 1) for day in range(1, 9) for hour in (1, 2)]
    deliver(project, [*rows, (9, 1, 0, 50)], "09T03:00")
    assert [len(replay.fired) for replay in assert_shortcuts_equal_replays(project, "s.a")] == [0, 1]
    project.run("--now", "2026-01-10T01:00")
    assert [len(replay.fired) for replay in assert_shortcuts_equal_replays(project, "s.a")] == [1, 1]
    for _ in range(2):
        project.json("backtest", "s.a")
        assert [len(replay.observations) for replay in assert_shortcuts_equal_replays(project, "s.a")] == [9, 9]


def test_only_the_latest_observations_are_evidence_and_history_lists_all(project, monkeypatch):
    monkeypatch.setattr("ondatra_tui.history.points.MAX_OBSERVATIONS", 5)
    project.model("s.a", FEED, "warning: max(x) < 9 OVER LAST 1d OF ts")
    rows = [(day, 0, 0, 50 if day in {2, 6} else 1) for day in range(1, 12)]
    counts = []
    for last in (1, 6, 9, 11):
        deliver(project, rows[:last], f"{last:02}T12:00")
        (replay,) = assert_shortcuts_equal_replays(project, "s.a")
        counts.append((replay.record.fired, replay.record.observations))
    assert counts == [(0, 1), (2, 5), (1, 5), (0, 5)]
    assert len(project.json("history", "s.a", "max", "--all")) == 11


def test_a_record_judges_no_plain_value_that_is_within_the_limits(project):
    project.model("s.a", FEED, "warning: max(x) < 9 OVER LAST 1d OF ts")
    for last in (1, 4):
        deliver(project, [(day, 0, 0, 9 if day == 3 else 1) for day in range(1, last + 1)], "09T12:00")
    workspace = project.workspace()
    with patch("ondatra_tui.history.points.furthest_out", wraps=furthest_out) as judge:
        (record,) = records(workspace, [("s.a", workspace.project().models["s.a"].checks[0].rule)]).values()
    assert (record.observations, record.fired, judge.call_count) == (4, 1, 1)


def assert_shortcuts_equal_replays(project, key):
    workspace = project.workspace()
    checks = workspace.project().models[key].checks
    rules = [(key, check.rule) for check in checks]
    whole = list(replays(workspace, [(key, check) for check in checks]).values())
    with patch("ondatra_tui.history.points._WORTH_CACHING", 0):
        for _ in range(2):  # the second is read from the cache alone
            read = records(workspace, rules).values()
            assert list(map(vars, read)) == [vars(past.record) for past in whole]
    sparks = [spark_of(recent, 20, MONO) for recent in recent_points(workspace, rules, 20).values()]
    assert sparks == [spark_of(replay, 20, MONO) for replay in whole]
    return whole
