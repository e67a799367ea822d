"""No error in a dialog or a worker ends the dashboard."""

import pytest

from tests.harness import count, rows
from tests.ui.driver import dashboard


@pytest.mark.parametrize(
    ("where", "keys"),
    [
        ("ui.dialogs.sql.page_query", [":", "enter"]),
        ("ui.dialogs.sql.SqlDialog.paint", [":"]),
        ("ui.dialogs.sql.SqlDialog.on_input_submitted", [":", "enter"]),
        ("ui.dialogs.sql.SqlDialog._run", [":", "enter"]),
        ("ui.dialogs.sql.QueryField.action_recall", [":", "up"]),
        ("workspace.watch.watcher.Watcher.rerun", ["r"]),
    ],
)
async def test_a_bug_is_reported_and_the_watcher_goes_on(project, monkeypatch, where, keys):
    def broken(*_, **__):
        raise KeyError("a bug")

    project.model("t", count(1))
    async with dashboard(project, size=(160, 24), with_bugs=True) as user:
        monkeypatch.setattr(f"ondatra_tui.{where}", broken)
        await user.press(*keys)
        await user.sees("KeyError: 'a bug'")
        await user.press("escape")
        project.model("t", count(77))
        await user.sees("77 rows")


@pytest.mark.file_only
async def test_the_prompt_runs_a_pivot_without_access_to_other_files(project):
    project.write("config/a.sql", f"SET allowed_directories = ['{project.root}']; SET enable_external_access = false;")
    project.model("t", rows("k, v", "'north', 4321"))
    async with dashboard(project) as user:
        await user.press(":")
        user.app.screen.field.value = "PIVOT t ON k USING sum(v)"
        await user.press("enter")
        await user.sees("1 row ·", "north", "4")
