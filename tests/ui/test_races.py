"""Keys, saves and loads that come at an awkward moment. Each test holds one thread at that moment."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from textual import events

from ondatra_tui.project.edit import Edit
from ondatra_tui.results import Progress
from ondatra_tui.ui import app
from ondatra_tui.ui.dialogs import sql
from ondatra_tui.ui.state import reads
from ondatra_tui.workspace import run
from tests.harness import PATIENCE, count
from tests.ui.driver import dashboard


@contextmanager
def held(owner, name):
    """Calls of this function wait until the block ends. It gives an event that the first of them sets."""
    function, reached, released = getattr(owner, name), threading.Event(), threading.Event()

    def late(*args, **kwargs):
        reached.set()
        released.wait(PATIENCE)
        return function(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, late)
        try:
            yield reached
        finally:
            released.set()


def type_ahead(user, *keys):
    for key in keys:
        user.app.post_message(events.Key(key, key if len(key) == 1 else None))


@pytest.mark.parametrize(("key", "shown"), [("P", "it is failing now"), ("t", "would have fired on 1 of 2")])
async def test_an_action_judges_the_verdict_on_screen_though_it_is_not_recorded_yet(project, key, shown):
    project.write("a.csv", "x\n1\n")
    project.model("a", "FROM 'a.csv'", "warning: max(x) < 5")
    async with dashboard(project) as user:
        with held(run, "record_run"):
            project.write("new.csv", "x\n9\n").replace(project.root / "a.csv")
            await user.sees("! warning")
            await user.press(key)
            await user.sees("waiting for the run to end")
        await user.sees(shown)


async def test_the_screen_keeps_up_when_a_frame_is_due_at_once(project, monkeypatch):
    project.model("a", count(1))
    async with dashboard(project) as user:
        await user.sees("table · 1 row")
        await user.until(lambda: not user.app._woken)
        monkeypatch.setattr(app, "time", SimpleNamespace(monotonic=lambda: 0.0))
        user.app._rest_until = 1e-12
        project.model("a", count(2))
        await user.sees("table · 2 rows")


async def test_keys_that_are_typed_ahead_leave_the_warnings_only_once(project):
    project.model("a", count(1), "warning: row_count > 0")
    async with dashboard(project) as user:
        await user.press("w")
        type_ahead(user, "enter", "escape", "question_mark")
        await user.sees("tune the check's threshold")
        assert user.app.screen_stack[:-1] == [user.app.overview]


async def test_a_dialog_takes_a_key_as_it_opens_and_a_repaint_after_it_closed(project):
    project.model("a", count(1))
    async with dashboard(project) as user:
        user.app.action_help()
        dialog = user.app.screen
        await user.app.run_action("turn", dialog)
        await user.sees("[Patterns]")
        await user.press("escape")
        await user.until(lambda: not dialog.children)
        dialog.repaint()
        await user.sees("1 Models", without=["[Patterns]"])


async def test_a_command_that_is_chosen_twice_at_once_leaves_the_main_screen(project):
    project.model("apples", count(1))
    project.model("pears", count(1))
    async with dashboard(project) as user:
        await user.press("ctrl+p", *"pears")
        await user.sees("Go to main.pears", without=["Go to main.apples"])
        type_ahead(user, "enter", "enter")
        await user.sees("2 Checks · main.pears", without=["Go to"])


async def test_an_undo_waits_for_the_edit_that_it_undoes(project):
    file = project.model("a", count(1), "audit: row_count > 0")
    original = file.read_text()
    async with dashboard(project) as user:
        await user.press("D")
        with held(Edit, "apply"):
            type_ahead(user, "y")
            await user.sees("z undoes it")
            await user.pilot.press("z")
        await user.sees("Undone: demoted")
        await user.until(lambda: not user.app.workers)
    assert file.read_text() == original


async def test_an_open_record_outlasts_the_rows_that_a_query_replaces(project):
    project.model("a", count(3))
    async with dashboard(project) as user:
        await user.press(":", "enter")
        await user.sees("3 rows · the stored tables")
        prompt = user.app.screen
        with held(sql, "page_query"):
            await user.press("enter", "tab", "enter")
            await user.sees("Row 1 of 3")
        await user.until(lambda: not prompt.querying)
        await user.press("l")
        await user.sees("Row 2 of 3")


async def test_a_model_may_be_deleted_before_its_offending_rows_are_read(project):
    file = project.model("a", count(20), "constraint: id < 10")
    async with dashboard(project) as user:
        cache = user.app.controller.reads._offending
        with held(reads, "read_offending_rows") as reading:
            await user.press("]", "]")
            await user.until(reading.is_set)
            file.unlink()
            await user.sees("No models yet")
        await user.until(lambda: cache.idle)
        project.model("b", count(2))
        await user.sees("The stored table · 2 rows")


async def test_a_model_may_be_deleted_while_it_is_tuned(project):
    file = project.model("a", count(1), "warning: row_count > 0")
    async with dashboard(project) as user:
        await user.press("t")
        file.unlink()
        await user.settles()
        await user.press("P")
        await user.sees("models/a.sql is gone")


async def test_a_loader_may_read_the_results_while_new_ones_arrive(project):
    project.model("a", count(1), "audit: row_count > 5")
    async with dashboard(project) as user:
        state = user.app.controller.state
        results = iter(state.results)
        state.apply(replace(state.results["main.a"], model_key="main.b"))
        assert list(results) == ["main.a"]
        assert state.trial_options.volatile == {"main.a", "main.b"}


async def test_the_warnings_take_keys_while_their_readiness_is_being_worked_out(project):
    project.model("a", count(1), "warning: row_count > 0", "warning: max(id) < 7")
    async with dashboard(project) as user:
        with held(reads, "records") as reading:
            await user.press("w", "j")
            await user.until(reading.is_set)
            await user.sees("Warnings · reading…", "▸✓ main.a max(id) < 7", "passes")
        await user.sees("Warnings · 2 collecting", "▸✓ main.a max(id) < 7", without=["reading…"])


async def test_progress_that_arrives_after_its_job_was_dropped_does_not_block_the_next(project):
    class Late(Progress):
        pass

    project.model("a", count(1))
    async with dashboard(project) as user:
        controller, reported = user.app.controller, threading.Event()

        def work(task):
            task.listener(Late("", 0, 1))
            reported.set()

        with held(Late, "_replace") as reporting:
            job = asyncio.create_task(controller.perform("querying", work))
            await user.until(reporting.is_set)
            job.cancel()  # as when its dialog is closed
            await user.until(job.done)
        await user.until(reported.is_set)
        assert controller.job is None
