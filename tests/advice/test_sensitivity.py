import random

import pytest

from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.advice.tuning import suggest_tuning
from tests.advice.test_replay import replay

DAYS = "SELECT DATE '2026-01-01' + d::INT AS day FROM range(60) t(d), range(120) u(n) WHERE n < 100 + d * 7 % 11"


@pytest.mark.parametrize(
    ("text", "typical", "percents", "said"),
    [
        ("row_count BETWEEN 78 AND 131", 100, (22, 31), "catches a drop of 22%, or a rise of 31%"),
        ("row_count BETWEEN 0 AND 150", 100, (None, 50), "catches a rise of 50%, and can never fire on a drop"),
        ("row_count > 0", 100, (100, None), "catches a drop of 100%, and can never fire on a rise"),
        ("row_count >= 0", 100, (None, None), "can never fire"),
        ("mean(x) BETWEEN -12 AND -9.95", -10, (20, 0.5), "catches a drop of 20%, or a rise of 0.5%"),
        ("sum(x) > -37", 100, (137, None), "catches a drop past -37, and can never fire on a rise"),
        ("x NULL_PERCENT < 64", 2, (None, 3100), "catches a rise past 64%, and can never fire on a drop"),
        ("x NOT NULL", 0, (None, 0), "catches any offending row"),
        ("x NOT NULL ALLOW 5", 0, (None, None), "catches a rise past 5"),
        ("x NOT NULL ALLOW 100%", 0, (None, None), "can never fire"),
        ("row_count_change < 20%", 3, (20, 20), "catches a drop of 20%, or a rise of 20%"),
        ("row_count_change < 150%", 3, (None, 150), "catches a rise of 150%, and can never fire on a drop"),
    ],
)
def test_a_threshold_says_what_it_catches(text, typical, percents, said):
    drop, rise, caught = sensitivity(replay((9, typical), (20, 900, "incident"), text=text))
    assert ((drop and drop.percent, rise and rise.percent), caught) == (percents, said)


@pytest.mark.parametrize(("empty_one_in", "above_zero"), [(60, True), (7, False)])
def test_a_suggested_volume_is_above_zero_unless_empty_days_are_normal(empty_one_in, above_zero):
    rng = random.Random(1)
    days = [(1, rng.randint(200, 1000) if day % empty_one_in else 0) for day in range(60)]
    low, _ = suggest_tuning(replay(*days, text="row_count BETWEEN 1 AND 2")).limits
    assert (low > 0) == above_zero and low < 200


def test_tuning_and_promoting_an_expected_range_move_its_width(project):
    file = project.model("s.a", DAYS, "warning: row_count AS EXPECTED OVER LAST 1d OF day")
    project.json("backtest", "s.a")
    assert all(point["low"] < point["expected"] < point["high"] for point in project.json("history", "s.a"))
    (usual,) = project.json("tune", "s.a", "1")
    (wider,) = project.json("tune", "s.a", "1", "--to", "6.5", "--write")
    assert 0 < usual["smallest_drop"] < wider["smallest_drop"] and usual["suggested"][0] >= 3.5
    assert f"It {wider['catches']}." in project.call("promote", "s.a", "1").stdout
    assert "@audit: row_count AS EXPECTED(6.5) OVER" in file.read_text()
