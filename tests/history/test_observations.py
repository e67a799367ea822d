import pytest

from ondatra_tui.history import points
from ondatra_tui.workspace.actions.history import replay_of


def values(project, check="max"):
    return [line["value"] for line in project.json("history", "s.a", check)]


def arrive(project, *rows, args=()):
    project.write("a.csv", "d,x\n" + "".join(f"2026-01-{day:02},{x}\n" for day, x in rows))
    return project.run(*args)


def test_only_new_data_is_evidence_and_edits_are_marked(project):
    project.model("s.a", "FROM 'a.csv'", "warning: max(x) < 3")
    for x in (0, 5, 5, 1):
        arrive(project, (1, x))
    project.run("--force")
    project.model("s.a", "SELECT d, x + 1 AS x FROM 'a.csv'", "warning: max(x) < 3")
    project.run()
    assert values(project) == [0, 5, 1]
    assert [line["edit"] for line in project.json("history", "s.a", "max", "--all")] == [False, False, False, True]


def test_a_chart_gets_the_latest_edits_and_each_days_last_before_those(project, monkeypatch):
    monkeypatch.setattr(points, "_LATEST_SAVES", 2)
    for x, day in enumerate((1, 1, 1, 2, 2, 2, 2)):
        project.model("s.a", f"SELECT {x} AS x", "warning: max(x) < 9")
        project.run("--now", f"2026-01-0{day}T10:0{x}")
    workspace = project.workspace()
    model = workspace.project().models["s.a"]
    assert replay_of(workspace, model, model.checks[0]).values == [0, 2, 4, 5, 6]
    assert [line["value"] for line in project.json("history", "s.a", "max", "--all")] == list(range(7))


def test_history_survives_a_new_threshold_level_spelling_and_line(project):
    project.model("s.a", "FROM 'a.csv'", "warning: max(x) < 3")
    arrive(project, (1, 1))
    project.model("s.a", "FROM 'a.csv'", "description: moved", 'audit: MAX( "X" ) BETWEEN 0 AND 9')
    arrive(project, (1, 2))
    assert values(project) == [1, 2]


def test_a_window_that_was_rolled_back_has_fired_although_its_rows_were_corrected(project):
    project.model("s.a", "FROM 'a.csv'", "audit: max(x) < 9 OVER LAST 1d OF d")
    arrive(project, (1, 1))
    arrive(project, (1, 1), (2, 2), (3, 3))
    arrive(project, (1, 1), (2, 2), (3, 50))
    assert values(project) == [1, 2, 50]
    arrive(project, (1, 1), (2, 2), (3, 3))
    assert values(project) == [1, 2, 50]


def test_a_rolled_back_attempt_counts_once_and_accepting_it_makes_it_an_incident(project):
    project.model("s.a", "FROM 'a.csv'", "audit: max(x) < 3")
    arrive(project, (1, 1))
    arrive(project, (1, 7))
    project.run()
    assert [line["rolled_back"] for line in project.json("history", "s.a", "max")] == [False, True]
    project.run("s.a", "--accept", "max")
    assert [(line["rolled_back"], line["incident"]) for line in project.json("history", "s.a", "max")][1:] == [
        (False, True)
    ]


@pytest.mark.parametrize("number", ["9007199254740993", "12345678901234567.891"])
def test_a_replay_judges_exact_numbers_as_the_run_did(project, number):
    project.model("s.a", f"SELECT {number} AS x", f"warning: max(x) = {number}")
    project.run()
    assert project.json("tune", "s.a", "max")[0]["breaches"] == 0
