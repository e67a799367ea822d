"""The Changes tab."""

from contextlib import asynccontextmanager

from tests.harness import count
from tests.ui.driver import dashboard
from tests.workspace.diff.test_diff_command import ORDERS, commit


async def test_outside_git_it_compares_with_the_files_as_found_until_a_key_moves_the_baseline(project):
    project.model("s.orders", ORDERS.format(10, 30), "constraint: id UNIQUE")
    project.model("s.total", "SELECT sum(amount) AS total FROM s.orders")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press("]", "]", "]")
        await user.sees("the files as watch found them", "No model has been edited")
        project.model("s.orders", ORDERS.format("if(i = 3, 987, 10)", 30), "constraint: id UNIQUE")
        await user.sees("1 changed · 30 rows", "amount  1 changed", "s.total  1 added, 1 removed", "987")
        await user.press("m")
        await user.sees("Against the files at", "No model has been edited")
        await user.press("m")
        await user.sees("1 changed · 30 rows")


@asynccontextmanager
async def diff_in_progress(project):
    """A dashboard on the Changes tab, while it builds a model at HEAD that would take hours."""
    project.model("s.t", "SELECT count(*) AS id FROM range(1_000_000_000_000) t(i) WHERE hash(i) = 1")
    commit(project)
    project.model("s.t", count(1))
    async with dashboard(project) as user:
        changes = user.app.controller.changes
        await user.press("]", "]", "]")
        await user.until(lambda: changes._comparison and changes._comparison._earlier._pool)
        yield user


async def test_it_compares_with_head_and_a_save_cancels_a_diff_in_progress(project):
    project.model("s.u", count(2))
    async with diff_in_progress(project) as user:
        await user.sees("Comparing…")
        project.model("s.u", count(77))
        await user.sees("77 rows")
        await user.press("m")
        await user.sees("No model has been edited")


async def test_turning_to_another_tab_cancels_a_diff_in_progress(project):
    async with diff_in_progress(project) as user:
        await user.press("]")
        await user.until(lambda: all(cache.idle for cache in user.app.controller.changes.caches))


async def test_it_outlasts_a_verdict_that_is_given_while_the_watcher_is_paused(project):
    project.model("s.t", count(2), "warning: row_count > 0")
    async with dashboard(project) as user:
        await user.sees("latest")
        await user.press("p", "x")
        await user.sees("as an incident")
        await user.press("]", "]", "]")
        await user.sees("No model has been edited")
