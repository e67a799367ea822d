import random

import pytest

from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.workspace.actions.backtest import backtest
from ondatra_tui.workspace.task import Task
from tests.harness import Project

DAYS = 7
MEASURES = [
    "row_count > 0",
    "row_count_change < 20%",
    "mean(x) < 50",
    "median(x) < 50",
    "stddev(x) < 50",
    "max(x) < 90",
    "x UNIQUE",
    "x NULL_PERCENT < 5",
    "x SEQUENTIAL",
    "distribution(c) STABLE(0.1)",
    "metric(sum(x) / count(*)) < 50",
]
CHECKS = [
    *(f"warning: {each}" for each in MEASURES),
    *(f"warning: {each} OVER LAST 1d OF d" for each in MEASURES),
    "warning: sum(x) > 0 WHERE c = 'a'",
    "warning: row_count_change < 20% OVER LAST 1d OF d VERSUS 2d AGO",
    "constraint: x < 50 ALLOW 1000",
]
HOURS = "SELECT TIMESTAMP '2026-01-01' + to_hours(i) AS ts, {x} AS x FROM range(240) t(i)"


def series(project):
    found = {}
    for line in project.json("history", "s.e"):
        found.setdefault(line["text"], []).append(line["value"])
    return found


@pytest.mark.parametrize(("seed", "kind"), [(1, "table"), (2, "append")])
def test_it_gives_the_values_of_real_day_by_day_runs(tmp_path, seed, kind):
    chance = random.Random(seed)
    daily, at_once = Project(tmp_path / "daily"), Project(tmp_path / "at_once")
    for each in (daily, at_once):
        each.model("s.e", "FROM 'data/*.csv'", f"kind: {kind}", *CHECKS)
    for day in range(1, DAYS + 1):
        xs = [1, 2, *(chance.choice(["", *range(100)]) for _ in range(chance.randint(3, 30)))]
        text = "d,x,c\n" + "".join(f"2026-01-{day:02},{x},{chance.choice('aabc')}\n" for x in xs)
        for each in (daily, at_once):
            each.write(f"data/{day}.csv", text)
        assert daily.run().code == 0
    at_once.run()
    next(at_once.root.glob(".ondatra/history*.sqlite")).unlink()
    at_once.json("backtest", "s.e")
    real, reconstructed = series(daily), series(at_once)
    assert len(real) == len(CHECKS)
    for text, values in real.items():
        # The run that loaded everything at once judged all rows as new, and a real observation wins its period.
        end = -1 if text.startswith("x < 50") and kind == "append" else None
        assert reconstructed[text][:end] == pytest.approx(values[:end]), text


@pytest.mark.parametrize("seed", range(3))
def test_texts_that_sql_compares_drift_as_much_as_the_same_numbers(project, seed):
    chance = random.Random(seed)
    days = [day for day in range(1, 21) for _ in range(chance.choice([0, 1, 4, 30]))]
    rows = "".join(f"2026-01-{day:02},{chance.choice(['', *range(6)])},{chance.choice(['', 1, 2])}\n" for day in days)
    project.write("a.csv", f"d,n,g\n{rows}")
    qualifiers = [
        f"{window} {groups} {where}"
        for window in ("", "OVER LAST 1d OF d", "OVER LAST 2d OF d VERSUS 3d AGO")
        for groups, where in (("", ""), ("BY g", ""), ("", "WHERE g = 1"))
    ]
    checks = [f"warning: distribution({column}) STABLE(0.1) {rest}" for column in "nv" for rest in qualifiers]
    project.model("s.e", "SELECT *, n::VARCHAR AS v FROM 'a.csv'", *checks)
    workspace = project.workspace()
    loaded = workspace.project()
    result = backtest(Task(workspace, loaded), loaded.models["s.e"], BacktestRange())
    measured = [check.measurements for check in result.checks]
    assert measured[: len(qualifiers)] == measured[len(qualifiers) :]
    assert all(any(one.value for one in measurements) for measurements in measured)


def test_no_period_counts_twice_and_marks_outlive_an_edit(project):
    checks = "warning: max(x) < 9 OVER LAST 1d OF ts", "warning: row_count > 0"
    for x in (1, 1, 2):
        project.model("s.e", HOURS.format(x=x), *checks)
        assert [line["observations"] for line in project.json("backtest", "s.e")] == [10, 10]
        if x == 1:
            project.json("incident", "s.e", "2026-01-03")
    points = project.json("history", "s.e", "max")
    assert [(line["value"], line["incident"]) for line in points] == [(2, day == 2) for day in range(10)]


def test_the_table_as_it_stands_is_one_point_on_a_text_column_too(project):
    project.model("s.e", f"SELECT ts::VARCHAR AS ts FROM ({HOURS.format(x=1)})", "warning: row_count > 0")
    assert project.json("backtest", "s.e", "--by", "ts")[0]["observations"] == 10


def test_what_cannot_be_reconstructed_says_so_and_stops_nothing_else(project):
    checks = "freshness(ts, 1d)", "row_count > 0 OVER LAST 1d OF typo", "row_count > 0"
    project.model("s.e", HOURS.format(x=1), *(f"warning: {each}" for each in checks))
    fresh, typo, plain = project.json("backtest", "s.e", "--last", "4", "--step", "2d")
    assert "cannot be reconstructed" in fresh["message"] and "typo" in typo["message"]
    assert plain["observations"] == 4


@pytest.mark.parametrize(("args", "said"), [(["--last", "5001"], "5,000"), ([], "--by: ts, x")])
def test_a_refusal_names_its_reason(project, args, said):
    project.model("s.e", HOURS.format(x="DATE '2026-01-01'"), "warning: row_count > 0")
    done = project.call("backtest", "s.e", *args)
    assert done.exit_code == 1 and said in done.stderr


def test_a_backtest_reads_a_failing_table_as_another_program_left_it(project):
    query = "SELECT DATE '2026-03-01' + i::INT AS day, i AS x, i AS y FROM range(5) t(i)"
    project.model("s.a", query, "kind: append", "unique_key: day", "audit: max(x) < 9")
    project.run()
    project.sql("UPDATE s.a SET x = 10; ALTER TABLE s.a DROP y")
    assert project.call("backtest", "s.a").exit_code == 0
