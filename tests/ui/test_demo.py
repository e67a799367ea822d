"""The demo keeps the promises that its first screen makes."""

import pytest

from ondatra_tui.demo.build import build_demo, next_day
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.workspace.events import null_listener
from ondatra_tui.workspace.run import Run
from tests.harness import Project
from tests.ui.driver import dashboard


async def test_four_keys_promote_a_warning_and_the_second_day_is_rolled_back_until_the_third(tmp_path):
    workspace = build_demo(tmp_path / "shop", null_listener)
    async with dashboard(Project(workspace.root), size=(80, 24)) as user:
        await user.sees("▸! mart.orders", "▸! warn  distribution(status)", "noisy")
        for key, shown in [("t", "u suggestion"), ("u", "P promote"), ("P", "enter promote"), ("enter", "▸✓ audit")]:
            await user.press(key)
            await user.sees(shown)

    project, failures = workspace.project(), []
    for _ in range(3):
        next_day(workspace.root)
        outcomes = Run(workspace, project, project.models.keys(), RunOptions(), null_listener).execute("demo")
        failures.append([key for key, each in outcomes.items() if each.rolled_back])
    workspace.close()
    assert failures == [[], ["raw.orders"], []]


def test_an_interrupted_build_leaves_the_folder_empty(tmp_path):
    def interrupt(progress):
        if progress.done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_demo(tmp_path / "shop", interrupt)
    assert not list((tmp_path / "shop").iterdir())
