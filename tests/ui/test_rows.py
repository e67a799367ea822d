"""The Rows tab and the SQL prompt."""

import tempfile
import threading

import pytest
from textual import events

from ondatra_tui.ui.state import reads
from tests.harness import PATIENCE, count, rows
from tests.ui.driver import dashboard

FANNED_OUT = rows("amount, city, id", "5, 'Oslo', 2", "3, 'Rome', 1", "9, 'Bern', 3", "5, 'Riga', 2")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: list(tmp_path.glob("ondatra-rows-*"))


async def test_rows_pages_to_the_last_offending_row_and_leaves_no_file_behind(project, scratch):
    project.model("s.t", count(20_000), "constraint: id < 10")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press("]", "]")
        await user.sees("19,990 offending rows · id < 10")
        await user.press("3", "G")
        await user.sees("19998", "19999", "row 19,990 of 19,990")
        assert scratch()
    assert not scratch()


async def test_duplicates_stand_together_with_the_columns_that_differ_first(project):
    project.model("s.t", FANNED_OUT, "constraint: id UNIQUE")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press("]", "]")
        await user.sees("1 repeated key, whose rows differ in city", "id  city  amount", "2  Oslo", "2  Riga")


async def test_a_record_is_shown_whole_and_the_cursor_follows_it(project):
    project.model("s.t", "SELECT i AS id, repeat('x', 300) || 'end' || i AS note FROM range(3) t(i)", "audit: id < 0")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press("]", "]")
        await user.sees("3 offending rows")
        await user.press("3", "j", "enter")
        await user.sees("Row 2 of 3", "end1")
        await user.press("l")
        await user.sees("Row 3 of 3", "end2")
        await user.press("escape")
        await user.sees("row 3 of 3")


async def test_the_rows_follow_a_save(project):
    project.model("s.t", count(20), "constraint: id < 10")
    async with dashboard(project) as user:
        await user.press("]", "]")
        await user.sees("10 offending rows")
        project.model("s.t", count(30), "constraint: id < 10")
        await user.sees("20 offending rows")


async def test_the_prompt_sees_a_rejected_write_and_its_effect_downstream(project):
    project.model("s.t", rows("amount, id", "5, 2"), "constraint: id UNIQUE")
    project.model("s.total", "SELECT sum(amount) * 1000 AS total FROM s.t")
    project.run()
    project.model("s.t", FANNED_OUT, "constraint: id UNIQUE")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press(":", "end", *"otal", "enter")
        await user.sees("FROM s.total", "1 row · as if s.t had not been rolled back", "22000")
    assert project.column("FROM s.total") == [5000]


async def test_the_prompt_shows_an_error_and_recalls_earlier_queries(project):
    project.model("s.t", count(3))
    async with dashboard(project) as user:
        await user.press(":", *"SELECT no", "enter")
        await user.sees("Binder Error")
        await user.press("escape", ":", "enter")
        await user.sees("3 rows · the stored tables", without=["Binder Error"])
        await user.press("up")
        await user.sees("SELECT no")


async def test_a_pasted_query_keeps_all_its_lines(project):
    project.model("s.t", count(3))
    async with dashboard(project) as user:
        await user.press(":")
        user.app.post_message(events.Paste("FROM s.t -- all\nWHERE id >= 1;\n"))
        await user.sees("FROM s.t WHERE id >= 1")


async def test_escape_cancels_a_running_query(project):
    project.model("s.t", count(1))
    async with dashboard(project) as user:
        await user.press(":")
        user.app.screen.field.value = "SELECT max(hash(i)) FROM range(1000000000000) t(i)"
        await user.press("enter")
        await user.sees("Running…")
        await user.press("escape")
        await user.sees("Cancelled")


async def test_a_save_cancels_the_reading_of_offending_rows(project, monkeypatch):
    reading = threading.Event()

    def read_for_ever(conn, _query):
        reading.set()
        conn.rows("SELECT max(hash(i)) FROM range(1000000000000) t(i)")

    monkeypatch.setattr(reads, "RowPages", read_for_ever)
    project.model("s.t", count(20), "constraint: id < 10")
    async with dashboard(project) as user:
        await user.press("]", "]")
        await user.until(reading.is_set)
        await user.sees("A few offending rows", "Reading them all…")
        project.model("s.t", count(7), "constraint: id < 10")
        await user.sees("The stored table · 7 rows")


async def test_the_prompts_rows_are_removed_when_the_terminal_closes(project, scratch):
    project.model("s.t", count(20))
    async with dashboard(project) as user:
        await user.press(":", "enter")
        await user.until(lambda: user.app.screen.grid.count)
        assert scratch()
        user.app.controller.close()  # as on a hangup, which unmounts no dialog
        user.app.controller.join(PATIENCE)
        assert not scratch()


async def test_rows_that_arrive_after_the_dashboard_closed_leave_no_file_behind(project, scratch, monkeypatch):
    written, closed, kept = threading.Event(), threading.Event(), []
    read = reads.read_offending_rows

    def read_late(*args):
        kept.append(read(*args))
        written.set()
        closed.wait(20)
        return kept[-1]

    monkeypatch.setattr(reads, "read_offending_rows", read_late)
    project.model("s.t", count(20), "constraint: id < 10")
    async with dashboard(project) as user:
        await user.press("]", "]")
        await user.until(written.is_set)
        user.app.controller.close()
        closed.set()
    assert not scratch()
