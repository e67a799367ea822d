"""The dashboard on a scratch project, with its real watcher, as a user sees it."""

import asyncio
import time
from contextlib import asynccontextmanager

from ondatra_tui.ui.app import Dashboard

# Forty days of sales, whose daily mean runs from 50 to 54.
SALES = """SELECT i AS id, DATE '2024-01-01' + (i // 10)::INT AS day, 50 + (i // 10) % 5 AS price,
    ['paid', 'paid', 'paid', CASE WHEN i >= 300 THEN 'refunded' ELSE 'shipped' END][i % 4 + 1] AS status
FROM range(400) t(i)"""
DAILY_MEAN = "mean(price) < 53.5 OVER LAST 1d OF day"


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def until(self, holds, timeout=20):
        deadline = time.monotonic() + timeout
        while not holds():
            assert time.monotonic() < deadline, f"it never came:\n{self.screen}"
            await asyncio.sleep(0.03)

    async def sees(self, *texts, without=()):
        def shown():
            screen = self.screen
            return all(text in screen for text in texts) and not any(text in screen for text in without)

        await self.until(shown)

    async def settles(self):
        """Waits until the watcher has taken in the files as they are."""
        controller = self.app.controller
        await self.until(
            lambda: controller.state.project is controller.workspace.project() and not controller.state.pending
        )

    async def clicks(self, text):
        await self.sees(text)
        y, line = next((y, line) for y, line in enumerate(self.screen.splitlines()) if text in line)
        await self.pilot.click(offset=(line.index(text) + 1, y))


@asynccontextmanager
async def dashboard(project, size=(120, 36), settled=True, read_only=False, **options):
    workspace = project.workspace()
    workspace.read_only = read_only
    app = Dashboard(workspace, **options)
    try:
        async with app.run_test(size=size) as pilot:
            user = User(app, pilot)
            if settled:
                await user.settles()
            yield user
    finally:
        app.controller.close()
        assert app.controller.join(10), "a thread outlived the dashboard"
        workspace.close()
