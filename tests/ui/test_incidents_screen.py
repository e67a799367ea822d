"""The Incidents screen, and the ways to it."""

import pytest

from tests.history.shop import DAILY, build, day, deliver, told
from tests.ui.driver import dashboard


@pytest.fixture
def shop(project):
    build(project, days=9)
    deliver(project, 9, groups="a")
    told(project, 9)
    return project


async def test_a_failure_downstream_points_to_its_root_and_one_key_gives_each_verdict(shop):
    async with dashboard(shop, size=(80, 24)) as user:
        await user.sees("1 incident ")
        await user.press("G")
        await user.sees(f"↑ starts in main.raw, {day(9)}")
        await user.press("i")
        await user.sees("1 open", "↳ g = b: rows 10 → 0", "2 checks in main.raw, main.mart")
        for key, verdict in [("a", "false alarm"), ("x", "real"), ("z", "false alarm"), ("a", None)]:
            await user.press(key)
            await user.sees(f" {verdict or 'open'} │", f"{int(not verdict)} open")
            assert shop.json("incidents", "--all")[0]["verdict"] == verdict
        await user.press("tab", "j", "enter")
        await user.sees("Checks · main.mart")


async def test_the_key_of_a_list_opens_it_from_the_other_and_leads_back_to_the_main_screen(shop):
    async with dashboard(shop, size=(80, 24)) as user:
        for key, title in [("i", "Incidents ·"), ("w", "Warnings ·"), ("i", "Incidents ·"), ("i", "1 Models")]:
            await user.press(key)
            await user.sees(f"─ {title}")


async def test_a_verdict_and_its_undoing_show_while_the_watcher_is_paused(shop):
    async with dashboard(shop, size=(80, 24)) as user:
        await user.sees("1 incident ")
        await user.press("p", "i")
        await user.sees("paused", "1 open")
        await user.press("x")
        await user.sees(" real │", "0 open")
        await user.press("z")
        await user.sees(" open │", "1 open")


async def test_a_note_goes_with_a_verdict_and_stays_text(shop):
    async with dashboard(shop) as user:
        await user.press("i")
        await user.sees("1 open")
        await user.press("N")
        await user.sees("A note goes with a verdict")
        await user.press("x")
        await user.sees("0 open")
        await user.press("N", *"[b]q:", "enter")
        await user.sees("“[b]q:”")
    assert shop.json("incidents", "--all")[0]["note"] == "[b]q:"


async def test_a_verdict_that_is_typed_into_the_file_closes_the_incident(shop):
    async with dashboard(shop) as user:
        await user.sees("1 incident ")
        shop.write("incidents.toml", f'[[incident]]\nmodel = "raw"\nfirst = {day(9)}\n')
        await user.sees("watching", without=["1 incident  "])


async def test_the_screen_takes_its_keys_when_there_are_no_incidents(project):
    project.model("raw", "SELECT 1 AS id")
    async with dashboard(project) as user:
        await user.press("i", "tab", "j", "enter", "l", "x")
        await user.sees("There have been no incidents", "No incident is selected")


async def test_a_new_incident_comes_into_view_above_the_selected_one(shop):
    for number in (11, 13):
        deliver(shop, number - 1)
        deliver(shop, number, groups="a")
        told(shop, number)
    async with dashboard(shop, size=(80, 24)) as user:
        await user.press("i")
        await user.sees("3 open")
        deliver(shop, 14)
        deliver(shop, 15, groups="a")
        await user.sees("4 open", f" ! {day(15)}", f"▸! {day(13)}")


async def test_restating_is_not_the_next_step_for_a_load_that_was_rolled_back(project):
    build(project, raw=("kind: append", f"audit: row_count > 15 {DAILY}"))
    deliver(project, 3, groups="a")
    async with dashboard(project) as user:
        await user.press("i")
        await user.sees("1 open")
        await user.press("x")
        await user.sees("0 open")
        assert "restate" not in user.app.screen.offers()[1]
