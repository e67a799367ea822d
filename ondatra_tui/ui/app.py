"""The dashboard app: its screens, its life cycle, and the entry point for the CLI and the tests."""

import asyncio
import gc
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from threading import Thread
from typing import Any, ClassVar

from textual.app import App
from textual.await_complete import AwaitComplete
from textual.binding import BindingType
from textual.screen import Screen

from ondatra_tui.errors import OUT_OF_MEMORY, as_user_error, is_out_of_memory
from ondatra_tui.ui import themes
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.dialogs.checks import TuneDialog
from ondatra_tui.ui.dialogs.help import CommandProvider, HelpDialog
from ondatra_tui.ui.dialogs.sql import SqlDialog
from ondatra_tui.ui.screens.base import ANYWHERE, BaseScreen
from ondatra_tui.ui.screens.incidents import Incidents
from ondatra_tui.ui.screens.overview import Overview
from ondatra_tui.ui.screens.warnings import Warnings
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.workspace.notifier import Notifier
from ondatra_tui.workspace.workspace import Workspace

_HERE = Path(__file__).parent
_FRAME_SECONDS = 0.03
_QUIT_SECONDS = 1.0
_GARBAGE_THRESHOLD = 20_000
_WELCOME = "An export lacked the app's orders. x says it was real, T repairs, P promotes."
_POLL_SECONDS = 0.5


class Dashboard(App[None], inherit_bindings=False):
    """The Textual app that shows a watched project."""

    TITLE = "ondatra"
    ALLOW_SELECT = False
    # Load all at the start: a stylesheet that is loaded with its screen makes Textual reparse all the others.
    # The base styles come first, so that the others override them.
    CSS_PATH: ClassVar = [*sorted(_HERE.rglob("*.tcss"), key=lambda path: path.stem not in {"app", "base"})]
    COMMANDS: ClassVar = {CommandProvider}
    BINDINGS: ClassVar[list[BindingType]] = [*ANYWHERE]

    def __init__(
        self,
        workspace: Workspace,
        *,
        every: int | None = None,
        notifier: Notifier | None = None,
        next_day: Callable[[], str] | None = None,
        on_incidents: bool = False,
    ) -> None:
        """The demo gives `next_day`, which delivers more data, and opens on the Incidents screen."""
        super().__init__()
        self.animation_level = "none"
        self.controller = DashboardController(workspace, self._wake, every, notifier)
        self.overview = Overview(self.controller)
        self._next_day, self._on_incidents = next_day, on_incidents
        self._queries: list[str] = []
        self._woken = False
        self._rest_until = 0.0
        for theme in (themes.DARK, themes.LIGHT):
            self.register_theme(theme)
        wanted = os.environ.get("TEXTUAL_THEME") or themes.remembered_theme(workspace.root)
        self.theme = self._saved_theme = wanted if wanted and wanted in self.available_themes else themes.DARK.name
        # Textual took the name from TEXTUAL_THEME before our themes were registered, and would see no change.
        self.mutate_reactive(Dashboard.theme)

    def get_default_screen(self) -> Screen[None]:
        return self.overview

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, self._on_theme)
        self.controller.open()
        if self._on_incidents:
            self.action_incidents()
            self.controller.set_status(_WELCOME, edited=True)
        if not self.is_headless and sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)

    def on_unmount(self) -> None:
        self.controller.close()

    async def run_action(self, *args: Any, **kwargs: Any) -> bool:
        """Hold back a key that is typed ahead until the screen that it is meant for has its widgets."""
        while self.is_running and not self.screen.is_mounted:
            await asyncio.sleep(0)
        try:
            return self.is_running and await super().run_action(*args, **kwargs)
        except Exception as error:  # noqa: BLE001
            self._survive(error)
            return True

    def on_dialog_failed(self, message: Dialog.Failed) -> None:
        self._survive(message.error)

    def _survive(self, error: Exception) -> None:
        """Close any dialog, and show the error in the status line."""
        if isinstance(self.screen, Dialog):
            self.screen.answer(None)
        self.controller.set_status(str(as_user_error(error)), refusal=True)

    def pop_screen(self) -> AwaitComplete:
        """Keep the main screen. Textual's command palette closes twice if two keys reach it at once."""
        return AwaitComplete() if self.screen is self.overview else super().pop_screen()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "command_palette":
            return isinstance(self.screen, BaseScreen)
        return action != "next_day" or self._next_day is not None

    def action_help(self) -> None:
        self.push_screen(HelpDialog())

    async def action_sql(self) -> None:
        entry = self.screen.selection.entry if isinstance(self.screen, BaseScreen) else None
        await self.push_screen(SqlDialog(self.controller, entry and entry.model, self._queries))

    def action_warnings(self) -> None:
        self._toggle(Warnings(self.controller))

    def action_incidents(self) -> None:
        entry = self.screen.selection.entry if isinstance(self.screen, BaseScreen) else None
        self._toggle(Incidents(self.controller, entry and entry.key))

    def _toggle(self, screen: Screen[None]) -> None:
        """Show this screen above the main one, or leave it if it is shown already."""
        is_shown = type(self.screen) is type(screen)
        self.pop_screen()
        if not is_shown:
            self.push_screen(screen)

    def action_open(self) -> None:
        """Leave the Warnings or Incidents screen, and show its selection on the main one."""
        if isinstance(self.screen, BaseScreen) and (selection := self.screen.selection).entry:
            self.pop_screen()
            self.overview.go_to(selection.entry.key, selection.check)

    def action_next_day(self) -> None:
        async def arrive(next_day: Callable[[], str]) -> None:
            arrival = await self.controller.in_thread(next_day)
            self.controller.set_status(arrival[0].upper() + arrival[1:])

        if self._next_day:
            self.overview.following = True
            self.run_worker(self.controller.attempt(arrive(self._next_day)))

    def _fatal_error(self) -> None:
        """Replace Textual's crash report, which prints local variables that may hold rows or a password."""
        from rich.traceback import Traceback

        self.panic(f"error: {OUT_OF_MEMORY}" if is_out_of_memory(self._exception) else Traceback(width=None))

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self.call_later(self._on_woken)

    def _on_woken(self) -> None:
        """Paint the first event of a burst at once, and the rest at a limited frame rate."""
        if (wait := self._rest_until - time.monotonic()) > 0:
            # Textual skips a timer that is already due as it starts, and nothing would be painted from then on.
            asyncio.get_running_loop().call_later(wait, self.call_next, self._catch_up)
        else:
            self._catch_up()

    def _catch_up(self) -> None:
        if not self.is_running:  # a background result can arrive while the widgets are being removed
            return
        self._woken, started = False, time.monotonic()
        self.controller.drain_events()
        self._repaint()
        if self.controller.recalled and not self.controller.painted.is_set():
            self.call_after_refresh(self.controller.painted.set)
        # Wait longer after a slow paint, to leave CPU time for the engine.
        self._rest_until = time.monotonic() + max(_FRAME_SECONDS, 4 * (time.monotonic() - started))

    def _repaint(self) -> None:
        screens = [screen for screen in self.screen_stack if isinstance(screen, BaseScreen)]
        if screens and not isinstance(self.screen, TuneDialog):  # tuning covers them, and needs the time
            screens[-1].repaint()

    def _on_theme(self, _: object) -> None:
        if self.theme != self._saved_theme:
            self._saved_theme = self.theme
            themes.remember_theme(self.controller.workspace.root, self.theme)
        self._repaint()
        if isinstance(self.screen, Dialog):
            self.screen.repaint()


def show_dashboard(app: Dashboard) -> None:
    """Run the dashboard until the user quits and the terminal is restored."""
    # Each frame makes thousands of short-lived objects. At the usual threshold, collecting them drops frames.
    gc.set_threshold(_GARBAGE_THRESHOLD)
    # A terminal that reports 0×0 is 80×25 to Rich and 80×24 to Textual, which would resize between the two for ever.
    size = shutil.get_terminal_size()
    if (app.console.width, app.console.height) != (size.columns, size.lines):
        app.console.size = size.columns, size.lines

    Thread(target=_end_on_hangup, args=[app.controller], daemon=True, name="ondatra-hangup").start()
    try:
        app.run()
    finally:
        app.controller.close()
        if not app.controller.join(_QUIT_SECONDS):
            # A query that cannot be interrupted would delay the exit. Only its transaction is lost.
            os._exit(app.return_code or 0)
    if app.return_code:
        raise SystemExit(app.return_code)


def _end_on_hangup(controller: DashboardController) -> None:
    """End the program if its terminal closes.
    SIGHUP does not always come. Textual then reads the end of its input over and over, and blocks on its output."""
    descriptor = sys.stdin.fileno()
    while os.isatty(descriptor):
        time.sleep(_POLL_SECONDS)
    controller.close()
    controller.join(_QUIT_SECONDS)
    os._exit(0)
