"""Which windows a run judges."""

import pytest

from tests.engine.feeds import KEYED, MERGE, Feed, verdicts

DAILY = "audit: mean(x) < 10 OVER LAST 1d OF d"


def days(**values):
    """days(d1=5, d3=7) has rows for the first and the third of January."""
    return " ".join(["id,d,x", *(f"{name[1]},2026-01-0{name[1]},{x}" for name, x in values.items())])


def test_a_rejected_day_cannot_slip_in_behind_a_good_one(project):
    feed = Feed(project, DAILY)
    feed.load(days(d1=1))
    assert verdicts(feed.load(days(d1=1, d2=99))) == ["fail"]
    line = feed.load(days(d1=1, d2=99, d3=50, d4=1))
    assert (verdicts(line), line["checks"][0]["value"]) == (["fail"], 99)
    assert verdicts(feed.run("--accept", "mean")) == verdicts(feed.run("--force")) == ["accepted"]
    assert verdicts(feed.load(days(d1=1, d2=99, d3=50, d4=1, d5=1))) == ["pass"]


def test_a_first_build_and_a_rebuild_judge_only_the_newest_window(project):
    feed = Feed(project, *KEYED, DAILY)
    assert verdicts(feed.load(days(d1=99, d2=1))) == ["pass"]
    feed.edit("SELECT *, 1 AS more FROM 'e.csv'")
    assert verdicts(feed.run()) == verdicts(feed.run("--full-refresh")) == ["pass"]


@pytest.mark.parametrize("kind", [("kind: table",), KEYED])
def test_after_an_empty_table_every_window_holds_new_rows(project, kind):
    feed = Feed(project, *kind, "warning: mean(x) < 10 OVER LAST 1d OF d")
    feed.load("id,d,x")
    assert verdicts(feed.load(days(d1=99, d2=1))) == ["fail"]


def test_a_late_row_has_its_window_judged_even_if_an_edit_brings_it_in(project):
    feed = Feed(project, *KEYED, DAILY)
    feed.load(days(d2=1, d3=1))
    assert verdicts(feed.load(days(d1=99, d2=1, d3=1))) == ["fail"]
    feed.edit("SELECT *, 1 AS more FROM 'e.csv'")
    assert verdicts(feed.run()) == ["fail"]


@pytest.mark.parametrize("kind", [MERGE, ("kind: partition", "group_key: d")])
def test_a_corrected_day_is_judged_and_an_untouched_one_is_not(project, kind):
    feed = Feed(project, *kind, DAILY)
    feed.load(days(d1=99, d2=1, d3=1))
    assert verdicts(feed.load(days(d1=99, d2=2, d3=1))) == ["pass"]
    assert verdicts(feed.load(days(d1=99, d2=50, d3=1))) == ["fail"]


def test_a_missing_day_is_zero_rows_for_the_counts_and_skipped_by_the_rest(project):
    window = "OVER LAST 1d OF d"
    feed = Feed(project, f"warning: row_count > 0 {window}", f"warning: row_count_change < 5% {window}", DAILY)
    assert verdicts(feed.load(days(d1=1, d2=1))) == ["pass"] * 3
    line = feed.load(days(d1=1, d2=1, d4=1))
    assert [(check["status"], check["value"]) for check in line["checks"]] == [("fail", 0), ("fail", 100), ("pass", 1)]
