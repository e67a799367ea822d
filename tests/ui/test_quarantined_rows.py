"""Quarantine in the dashboard."""

from tests.engine.feeds import KEYED, Feed
from tests.ui.driver import dashboard


async def test_rows_shows_what_earlier_loads_set_aside_and_a_key_confirms_its_release(project):
    feed = Feed(project, *KEYED, "quarantine: v > 0")
    feed.load("id,v 1,5 2,-4242")
    feed.load("id,v 3,5")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press("]", "]")
        await user.sees("1 quarantined row · v > 0", "-4242")
        feed.edit("FROM 'e.csv'", *KEYED, "quarantine: v > -9999")
        await user.sees("O confirms it", "lets 1 quarantined row")
        await user.press("O")
        await user.sees("Forward only")
        await user.press("y")
        await user.sees("released 1 row from quarantine")


async def test_x_confirms_a_load_that_takes_most_of_a_group(project):
    feed = Feed(project, "kind: partition", "group_key: day")
    feed.load("day,v " + " ".join(f"1,{n}" for n in range(12)))
    feed.put("day,v 1,99")
    async with dashboard(project) as user:
        await user.sees("X discards them", "day = 1 from 12")
        await user.press("X")
        await user.sees("discards the other rows")
        await user.press("y")
        await user.sees("partition · 1 row")


async def test_the_promote_dialog_offers_quarantine_for_a_row_pattern(project):
    file = project.model("s.t", "SELECT i - 1 AS v FROM range(9) t(i)", "warning: v >= 0")
    async with dashboard(project) as user:
        await user.sees("! warning")
        await user.press("P")
        await user.sees("+ -- @constraint: v >= 0", "it is failing now")
        await user.press("tab", "tab")
        await user.sees("+ -- @quarantine: v >= 0", "sets offending rows aside", without=["it is failing now"])
        await user.press("!")
        await user.sees("set aside 1 row")
    assert file.read_text().startswith("-- @quarantine: v >= 0")
