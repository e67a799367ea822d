"""What `tune` suggests."""

from dataclasses import replace

import pytest

from ondatra_tui.advice.tuning import suggest_tuning
from ondatra_tui.checks.syntax.grammar import parse_rule, with_limits
from tests.advice.test_replay import replay
from tests.harness import rows

USUAL = [(1, 100), (1, 104)] * 6


def suggested(*stretches, text="max(x) < 110"):
    past = replay(*stretches, text=text)
    return replace(past, rule=parse_rule(with_limits(text, suggest_tuning(past).limits)))


def test_a_false_alarm_passes_the_suggestion_and_an_outlier_without_a_verdict_does_not():
    assert len(suggested(*USUAL * 5, (1, 300), (1, 900)).fired) == 2
    assert [point.measurement.value for point in suggested(*USUAL * 5, (1, 300, "false_alarm"), (1, 900)).fired] == [
        900
    ]


@pytest.mark.parametrize(("text", "outlier"), [("max(x) < 110", 200), ("mean(x) BETWEEN 90 AND 110", 40)])
def test_a_suggestion_is_widened_until_it_is_not_noisy(text, outlier):
    assert suggested(*[*USUAL, (1, outlier)] * 8, text=text).record.readiness == "ready"


def test_there_is_no_suggestion_where_only_rollbacks_make_it_noisy():
    assert "noisy" in suggest_tuning(replay(*[*USUAL, (1, 900, "rolled_back")] * 8)).why_not


@pytest.mark.parametrize(
    ("text", "usual", "weekly"), [("row_count >= 5", 100, 0), ("sum(x) > 5", 100, 0), ("x NULL_PERCENT <= 5", 20, 100)]
)
def test_a_threshold_that_could_never_fire_is_not_suggested(text, usual, weekly):
    suggestion = suggest_tuning(replay(*[(6, usual), (1, weekly)] * 9, text=text))
    assert suggestion.limits is None and "never fire" in suggestion.why_not


@pytest.mark.parametrize("level", ["warning", "audit"])
@pytest.mark.parametrize(
    ("values", "listed", "new"), [(["'a'", "'it''s'", "'z'"], "'a'", ["it's", "z"]), (["7"], "1, 2", [7])]
)
def test_the_new_values_are_offered_for_a_list(project, level, values, listed, new):
    file = project.model("s.t", rows("g", *values), f"{level}: g IN ({listed}) WHERE g IN (g)")
    assert project.run().checks("s.t") == ["fail"]
    assert project.json("tune", "s.t", "1")[0]["new_values"] == new
    assert "Saved." in project.call("tune", "s.t", "1", "--write").stdout
    assert "ALLOW" not in file.read_text() and project.run().checks("s.t") == ["pass"]


def test_a_width_is_suggested_for_groups_only_if_it_fires_less_than_the_default(project):
    sales = """SELECT DATE '2026-01-01' + d::INT AS day, g, exp(hash(d, g) % 100 / 100) AS v
        FROM range(90) t(d), range(30) u(g)"""
    project.model("s.t", sales, "warning: sum(v) AS EXPECTED OVER LAST 1d OF day BY g")
    project.json("backtest", "s.t")
    (line,) = project.json("tune", "s.t", "1", "--write")
    assert (line["breaches"], line["written"]) == (0, False)
