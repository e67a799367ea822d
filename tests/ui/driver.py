"""The dashboard on a scratch project, with its real watcher, as a user sees it."""

import asyncio
import time
from contextlib import asynccontextmanager
from unittest.mock import patch

from ondatra_tui import errors
from ondatra_tui.ui.app import Dashboard
from tests.harness import PATIENCE

# Forty days of sales, whose daily mean runs from 50 to 54.
SALES = """SELECT i AS id, DATE '2024-01-01' + (i // 10)::INT AS day, 50 + (i // 10) % 5 AS price,
    ['paid', 'paid', 'paid', CASE WHEN i >= 300 THEN 'refunded' ELSE 'shipped' END][i % 4 + 1] AS status
FROM range(400) t(i)"""
DAILY_MEAN = "mean(price) < 53.5 OVER LAST 1d OF day"


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot
        self._at_work = 0
        in_thread = app.controller.in_thread

        async def counted(*work):
            self._at_work += 1
            try:
                return await in_thread(*work)
            finally:
                self._at_work -= 1

        app.controller.in_thread = counted

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    async def press(self, *keys):
        """Each key has its effect before the next, unless that is a job with progress, which may never end."""
        for key in keys:
            await self.pilot.press(key)
            await self._rests()

    async def _rests(self):
        """Pilot takes the app for idle when it uses no processor time, as on a machine that gives it none."""
        app, deadline, quiet_steps = self.app, time.monotonic() + PATIENCE, 0
        while quiet_steps < 20:
            assert time.monotonic() < deadline, f"it never came to rest:\n{self.screen}"
            working = self._at_work and not app.controller.job
            busy = working or any(node.message_queue_size for node in (app, *app._registry))
            quiet_steps = 0 if busy else quiet_steps + 1
            await asyncio.sleep(0.005 if working else 0)

    async def until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < deadline, f"it never came:\n{self.screen}"
            await asyncio.sleep(0.03)

    async def sees(self, *texts, without=()):
        def shown():
            screen = self.screen
            return all(text in screen for text in texts) and not any(text in screen for text in without)

        await self.until(shown)

    async def settles(self):
        """Waits until the watcher has taken in the files as they are, and the screen has heard the end of its run."""
        controller = self.app.controller

        def settled():
            shown = controller.state.project
            taken_in = shown and not controller.workspace.project().edited_since(shown)
            return taken_in and not (controller.state.pending or controller.watcher._run or controller._inbox)

        await self.until(settled)

    async def clicks(self, text):
        await self.sees(text)
        y, line = next((y, line) for y, line in enumerate(self.screen.splitlines()) if text in line)
        await self.pilot.click(offset=(line.index(text) + 1, y))
        await self._rests()


@asynccontextmanager
async def dashboard(project, size=(120, 36), settled=True, read_only=False, with_bugs=False, **options):
    workspace = project.workspace()
    workspace.read_only = read_only
    app = Dashboard(workspace, **options)
    try:
        with patch.object(errors, "InternalError", wraps=errors.InternalError) as survived:
            async with app.run_test(size=size) as pilot:
                user = User(app, pilot)
                if settled:
                    await user.settles()
                yield user
        if survived.called and not with_bugs:
            raise survived.call_args.args[0]
    finally:
        app.controller.close()
        assert app.controller.join(PATIENCE), "a thread outlived the dashboard"
        workspace.close()
