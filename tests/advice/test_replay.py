from datetime import UTC, datetime, timedelta

import pytest

from ondatra_tui.advice.replay import Replay
from ondatra_tui.advice.tuning import suggest_tuning
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.results import HistoryPoint


def replay(*stretches, text="max(x) < 9"):
    """Each stretch is a number of days, their value and any flags."""
    days = [(value, flags) for length, value, *flags in stretches for _ in range(length)]
    start = datetime(2026, 1, 1, tzinfo=UTC)
    points = [
        HistoryPoint(
            start + timedelta(n), Measurement(value), "edit" not in flags, order=n, **dict.fromkeys(flags, True)
        )
        for n, (value, flags) in enumerate(days)
    ]
    return Replay(parse_rule(text), points)


@pytest.mark.parametrize(
    ("stretches", "readiness"),
    [
        ([(29, 1)], "collecting"),
        ([(30, 1)], "ready"),
        ([(99, 1), (1, 10)], "ready"),
        ([(98, 1), (1, 10)], "review"),
        ([(98, 1), (1, 10, "false_alarm")], "noisy"),
        ([(36, 1), (4, 10)], "review"),
        ([(35, 1), (4, 10)], "noisy"),
        ([(30, 1), (2, 10)] * 3, "review"),
        ([(30, 1), (1, 10)] * 4, "noisy"),
        ([(30, 1), (1, 10)] * 3 + [(30, 1), (9, 10, "incident")], "review"),
        ([(30, 1), (5, 10, "incident")], "ready"),
        ([(30, 1), (1, 1, "edit"), (4, 1)], "collecting"),
        ([(30, 1), (1, 1, "edit"), (5, 1)], "ready"),
        ([(30, 1), (1, 1, "edit"), (1, 1, "reconstructed")], "ready"),
        ([(30, 1), (1, 10, "edit", "rolled_back")], "ready"),
    ],
)
def test_readiness_follows_the_evidence(stretches, readiness):
    assert replay(*stretches).record.readiness == readiness


def test_the_summary_gives_the_numbers():
    past = replay((361, 1, "reconstructed"), (3, 10, "reconstructed"), (1, 1))
    assert past.record.summary == "fired on 3 of 365, 364 reconstructed: about 3 failures a year"


def test_incidents_and_rollbacks_train_no_suggestion():
    assert suggest_tuning(replay((10, 5), (9, 900, "incident"), (9, 900, "rolled_back"))).limits[0] < 9
    assert "9 observations" in suggest_tuning(replay((9, 5), (9, 5, "incident"))).why_not


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("max(x) BETWEEN 99 AND 105", (99, 105)),
        ("max(x) BETWEEN 0 AND 105", (85, 105)),
        ("max(x) BETWEEN 99 AND 103", (99, 120)),
        ("max(x) BETWEEN 101 AND 103", (85, 120)),
        ("max(x) BETWEEN 200 AND 300", (85, 120)),
    ],
)
def test_a_suggestion_widens_only_a_limit_that_causes_false_alarms(text, limits):
    assert suggest_tuning(replay(*[(1, 100), (1, 104)] * 10, (1, 900, "incident"), text=text)).limits == limits
