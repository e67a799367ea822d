import pytest

from ondatra_tui.history import points
from ondatra_tui.workspace.evidence import replay_of


def values(p, check="max"):
    return [line["value"] for line in p.json("history", "s.a", check)]


def arrive(p, *rows, args=()):
    p.write("a.csv", "d,x\n" + "".join(f"2026-01-{day:02},{x}\n" for day, x in rows))
    return p.run(*args)


def test_only_new_data_is_evidence_and_edits_are_marked(p):
    p.model("s.a", "FROM 'a.csv'", "warning: max(x) < 3")
    for x in (0, 5, 5, 1):
        arrive(p, (1, x))
    p.run("--force")
    p.model("s.a", "SELECT d, x + 1 AS x FROM 'a.csv'", "warning: max(x) < 3")
    p.run()
    assert values(p) == [0, 5, 1]
    assert [line["edit"] for line in p.json("history", "s.a", "max", "--all")] == [False, False, False, True]


def test_a_chart_gets_the_latest_edits_and_each_days_last_before_those(p, monkeypatch):
    monkeypatch.setattr(points, "_LATEST_SAVES", 2)
    for x, day in enumerate((1, 1, 1, 2, 2, 2, 2)):
        p.model("s.a", f"SELECT {x} AS x", "warning: max(x) < 9")
        p.run("--now", f"2026-01-0{day}T10:0{x}")
    workspace = p.workspace()
    model = workspace.project().models["s.a"]
    assert replay_of(workspace, model, model.checks[0]).values == [0, 2, 4, 5, 6]
    assert [line["value"] for line in p.json("history", "s.a", "max", "--all")] == list(range(7))


def test_history_survives_a_new_threshold_level_spelling_and_line(p):
    p.model("s.a", "FROM 'a.csv'", "warning: max(x) < 3")
    arrive(p, (1, 1))
    p.model("s.a", "FROM 'a.csv'", "description: moved", 'audit: MAX( "X" ) BETWEEN 0 AND 9')
    arrive(p, (1, 2))
    assert values(p) == [1, 2]


def test_a_window_measured_again_replaces_its_point_and_gets_it_back_after_a_rollback(p):
    p.model("s.a", "FROM 'a.csv'", "audit: max(x) < 9 OVER LAST 1d OF d")
    arrive(p, (1, 1))
    arrive(p, (1, 1), (2, 2), (3, 3))
    arrive(p, (1, 1), (2, 2), (3, 50))
    assert values(p) == [1, 2, 50]
    arrive(p, (1, 1), (2, 2), (3, 3))
    assert values(p) == [1, 2, 3]


def test_a_rolled_back_attempt_counts_once_and_accepting_it_makes_it_an_incident(p):
    p.model("s.a", "FROM 'a.csv'", "audit: max(x) < 3")
    arrive(p, (1, 1))
    arrive(p, (1, 7))
    p.run()
    assert [line["rolled_back"] for line in p.json("history", "s.a", "max")] == [False, True]
    p.run("s.a", "--accept", "max")
    assert [(line["rolled_back"], line["incident"]) for line in p.json("history", "s.a", "max")][1:] == [(False, True)]


@pytest.mark.parametrize("number", ["9007199254740993", "12345678901234567.891"])
def test_a_replay_judges_exact_numbers_as_the_run_did(p, number):
    p.model("s.a", f"SELECT {number} AS x", f"warning: max(x) = {number}")
    p.run()
    assert p.json("tune", "s.a", "max")[0]["breaches"] == 0
