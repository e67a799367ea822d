"""Getting about, and what the screen does by itself."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from textual.app import App

from tests.harness import count
from tests.ui.driver import DAILY_MEAN, SALES, dashboard

pytestmark = pytest.mark.portable


async def test_an_empty_project_says_what_to_do_and_takes_every_key(project):
    async with dashboard(project, size=(80, 24)) as user:
        await user.sees("No models yet", "A model is one query in a file")
        await user.press(*"23]]vhjG+x+tPbsAFOerRzcwjPx", "enter", "escape")
        project.model("first", count(3))
        await user.sees("✓ main.first written, 3 rows (first build)")


async def test_a_bad_save_is_marked_at_its_line_and_opens_no_dialog(project):
    project.model("a", count(1))
    project.model("b", "SELECT id\nFROM a")
    async with dashboard(project) as user:
        project.model("b", "SELECT id,\n  nonsense\nFROM a")
        await user.sees("[SQL]", "✗ 2   nonsense", "┃", "▸✗ main.b")
        assert user.app.screen is user.app.overview
        project.model("b", "SELECT id FROM a")
        await user.sees("[Trend]", "▸✓ main.b")


async def test_the_selection_and_the_scroll_position_survive_updates(project):
    for number in range(14):
        project.model(f"m{number:02}", count(100), "warning: row_count > 0", "warning: id NOT NULL")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press("G", "2", "j", "]", "]", "3")
        await user.sees("The stored table")
        await user.press("G")
        await user.sees(" 99 ", without=["│ ✓ main.m01 "])
        project.model("a", "SELECT broken")
        project.model("m13", count(100), "audit: row_count > 1", "warning: row_count > 0", "warning: id NOT NULL")
        await user.sees("✗1", "row_count > 1", "▸✓ main.m13", "▸✓ warn  id NOT NULL", " 95 ", without=["│ ✓ main.m01 "])


async def test_filters_the_palette_and_the_mouse_find_a_model(project):
    project.model("apples", count(1))
    project.model("pears", count(1), "warning: row_count > 5")
    project.model("plums", count(1))
    async with dashboard(project) as user:
        await user.press("/", "p", "l", "u", "enter")
        await user.sees("/plu 1 of 3", "2 Checks · main.plums")
        await user.press("escape", "f")
        await user.sees("failing 1 of 3", "2 Checks · main.pears")
        await user.press("ctrl+p", *"appl")
        await user.sees("Go to main.apples")
        await user.press("enter")
        await user.sees("2 Checks · main.apples", "main.plums")
        await user.clicks("main.plums")
        await user.clicks("Runs")
        await user.sees("2 Checks · main.plums", "[Runs]", "first build")
        await user.clicks("? help")
        await user.sees("tune the check's threshold")
        await user.press("tab")
        await user.sees("col NOT NULL")


async def test_drift_ranks_the_column_that_moved_first_and_a_key_last(project):
    project.model("sales", SALES.replace("% 5", "% 3"), f"warning: {DAILY_MEAN}", "audit: id UNIQUE")
    project.json("backtest", "sales")
    async with dashboard(project) as user:
        await user.press("]")
        await user.sees("2024-01-01 → 2024-02-09", "▸status", "refunded 0→30%", "a key", "before")
        await user.press("right")
        await user.sees("2024-01-02 → 2024-02-09")


async def test_a_pause_holds_saves_back_and_a_run_from_elsewhere_shows_up(project):
    project.model("a", count(1))
    async with dashboard(project) as user:
        await user.press("p")
        project.model("a", count(2))
        await asyncio.sleep(0.2)
        await user.sees("paused", "table · 1 row")
        await asyncio.to_thread(subprocess.run, project.command("run"), check=True, capture_output=True)
        await user.sees("table · 2 rows")
        project.model("a", count(3))
        await user.press("p")
        await user.sees("watching", "table · 3 rows")


async def test_a_read_only_dashboard_gives_a_time_only_to_a_result_that_it_saw_arrive(project):
    project.model("a", count(1))
    project.run()
    async with dashboard(project, read_only=True) as user:
        await user.sees("last run ✓ main.a")
        project.model("a", count(2))
        await asyncio.to_thread(subprocess.run, project.command("run"), check=True, capture_output=True)
        await user.sees("table · 2 rows", without=["last run"])


async def test_a_long_query_shows_progress_over_the_last_result_and_can_be_cancelled(project):
    project.model("a", count(7))
    async with dashboard(project) as user:
        project.model("a", "SELECT sum(hash(i)) AS id FROM range(1000000000000) t(i)")
        await user.sees("0 of 1 main.a", "%", "c cancel", "table · 7 rows")
        await user.press("c")
        await user.sees("Cancelled", "watching")
    assert project.column("SELECT count(*) FROM a") == [7]


async def test_a_broken_config_and_a_damaged_history_are_shown_and_outlived(project):
    project.model("a", count(1), "warning: row_count > 0")
    project.write(".ondatra/history.sqlite", "no database" * 100)
    config = project.write("config/settings.sql", "SET nonsense = 1;")
    async with dashboard(project, settled=False) as user:
        await user.sees("config/settings.sql:1", "stopped until")
        config.write_text("")
        await user.sees("✓ main.a", "cannot use the history", without=["config/settings.sql:1"])
        await user.press("t")
        await user.sees("No history to chart", without=["Tune ·"])


@pytest.mark.file_only
async def test_it_says_who_holds_the_database_and_goes_on_by_itself(project):
    project.model("a", count(1))
    project.run()
    hold = "import duckdb; held = duckdb.connect('ondatra.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    async with dashboard(project) as user:
        with subprocess.Popen([sys.executable, "-c", hold], cwd=project.root, **pipes) as holder:
            holder.stdout.readline()
            project.model("a", count(2))
            await user.sees("waiting: ", "table · 1 row")
            holder.communicate(b"\n")
        await user.sees("watching", "table · 2 rows")


async def test_keys_work_while_the_history_is_locked(project):
    project.model("a", count(1))
    project.model("b", count(1))
    project.run()
    async with dashboard(project) as user:
        with closing(sqlite3.connect(project.root / ".ondatra/history.sqlite")) as holder:
            holder.execute("BEGIN EXCLUSIVE")
            project.model("a", count(2))
            await user.sees("main.a written, 2 rows")
            await user.press("j")
            assert "2 Checks · main.b" in user.screen


async def test_a_theme_of_ours_that_the_environment_names_colours_the_whole_screen(project, monkeypatch):
    monkeypatch.setenv("TEXTUAL_THEME", "ondatra-light")
    monkeypatch.setattr(App.theme, "_default", "ondatra-light")  # Textual reads the variable as it is imported
    async with dashboard(project) as user:
        await user.until(lambda: user.app.screen.styles.background.hex == "#FBFAF7")


async def test_the_theme_is_remembered_and_the_demo_key_is_offered_only_in_the_demo(project):
    async with dashboard(project) as user:
        assert "next day" not in user.screen
        user.app.theme = "ondatra-light"
        await user.until((project.root / ".ondatra/theme").exists)
    async with dashboard(project, next_day=lambda: "a day came") as user:
        assert user.app.theme == "ondatra-light"
        await user.sees("n next day")
        await user.press("n")
        await user.sees("A day came")
