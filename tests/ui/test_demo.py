"""The demo keeps the promises that its first screen makes."""

from functools import partial
from types import SimpleNamespace

import pytest

from ondatra_tui.demo import build_demo, next_day
from ondatra_tui.workspace.events import null_listener
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task
from tests.ui.driver import dashboard


async def test_five_keys_judge_and_repair_the_outage_and_promote_the_warning_that_stops_the_next(tmp_path):
    shop = tmp_path / "shop"
    demo = SimpleNamespace(workspace=partial(build_demo, shop, null_listener))
    async with dashboard(demo, size=(80, 24), next_day=partial(next_day, shop), on_incidents=True) as user:
        await user.sees(
            "3 incidents", "↳ channel = app: rows 140 → 0", "review · ", "x real", "lacked the app's orders"
        )
        for key, *shown in [
            ("x", "2 incidents", "ready · ", "T restate"),
            ("T", "raw.orders: ", "y yes"),
            ("y", "real, mended", "P promote"),
            ("P", "enter promote"),
            ("enter", "Promoted to @audit"),
        ]:
            await user.press(key)
            await user.sees(*shown)
            await user.settles()

    workspace = demo.workspace()
    project, failures = workspace.project(), []
    for _ in range(5):
        next_day(workspace.root)
        outcomes = Run(Task(workspace, project), project.models.keys()).execute("demo")
        failures.append([key for key, each in outcomes.items() if each.rolled_back])
    workspace.close()
    assert failures == [[], ["raw.orders"], [], ["raw.orders"], []]


def test_an_interrupted_build_leaves_the_folder_empty(tmp_path):
    def interrupt(progress):
        if progress.done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_demo(tmp_path / "shop", interrupt)
    assert not list((tmp_path / "shop").iterdir())
