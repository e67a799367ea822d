"""`watch --read-only` follows other runs, and `--now` sets the clock of `status` and `watch`."""

from datetime import datetime

import pytest

from tests.ui.driver import dashboard

FRESH = "SELECT TIMESTAMP '2024-01-01 00:00' AS seen", "warning: freshness(seen, 1h)"


async def test_it_shows_what_runs_record_and_runs_nothing_itself(project):
    project.model("o", "SELECT 1 AS price", "audit: price > 0")
    async with dashboard(project, read_only=True) as user:
        await user.press("r")
        await user.sees("read-only", "nothing is run or edited")
        assert project.json("status")[0]["status"] is None
        assert project.run().written() == {"main.o"}
        await user.sees("✓1")
        project.model("o", "SELECT -1 AS price", "audit: price > 0")
        project.run()
        await user.sees("✗1", "rolled back")


async def test_it_stays_out_of_the_database_in_every_tab(project):
    project.model("o", "SELECT 1 AS price")
    project.run()
    async with dashboard(project, read_only=True) as user:
        await user.press("]", "]")
        await user.sees("leaves the database")
        await user.press(*"]]]]]")
        assert user.app.controller.workspace.database._pool is None


@pytest.mark.parametrize("option", [("--every", "5m"), ("--on-change", "true")])
def test_it_refuses_the_options_that_need_runs(project, option):
    done = project.call("watch", "--read-only", *option)
    assert (done.exit_code, "runs nothing" in done.stderr) == (2, True)


@pytest.mark.parametrize(("now", "verdict"), [("2024-01-01T00:30", "pass"), ("2024-01-01T00:30Z", "fail")])
def test_status_takes_a_time_without_a_zone_in_the_projects_zone(project, now, verdict):
    project.write("config/zone.sql", "SET TimeZone = 'Asia/Tokyo';")
    project.model("o", *FRESH)
    project.run()
    assert project.json("status", "--now", now)[0]["checks"][0]["status"] == verdict


def test_the_watcher_judges_by_the_clock_that_was_set(project):
    project.model("o", *FRESH)
    with project.watch() as watching:
        watching.until("main.o", warned=True)
        watching.watcher.workspace.set_clock(datetime(2024, 1, 1, 0, 30))
        watching.watcher.rerun(["main.o"])
        assert watching.until("main.o", warned=False).checks[0].verdict == "pass"
