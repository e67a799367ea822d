"""The command palette: every action by name, and every model."""

from collections.abc import Callable, Iterator
from functools import partial

from textual.binding import Binding
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from ondatra_tui.text import safe
from ondatra_tui.ui.dialogs.help import key_names
from ondatra_tui.ui.screens.base import ON_A_CHECK, ON_A_MODEL, ON_THE_WATCHER, SQL_PROMPT, BaseScreen
from ondatra_tui.ui.screens.overview import PANES, Overview

_NAMED_KEYS = {"w", "i", "plus", "space"}


class CommandProvider(Provider):
    """Provides actions and models to the command palette."""

    async def discover(self) -> Hits:
        for name, command in self._actions():
            yield DiscoveryHit(Content(name), command, text=name)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for name, command in [*self._actions(), *self._models()]:
            if score := matcher.match(name):
                yield Hit(score, Content(name), command, text=name)  # the matcher's own highlight reads markup

    def _actions(self) -> Iterator[tuple[str, Callable[[], object]]]:
        if not isinstance(self.screen, BaseScreen):
            return
        panes = [pane for pane in PANES if pane.key in _NAMED_KEYS and isinstance(self.screen, Overview)]
        help_and_quit = Binding("question_mark", "app.help", "help"), Binding("q", "app.quit", "quit")
        for binding in [*ON_A_CHECK, *ON_A_MODEL, *ON_THE_WATCHER, *panes, SQL_PROMPT, *help_and_quit]:
            what = binding.tooltip or binding.description
            command = partial(self.app.run_action, binding.action, self.screen)
            yield f"{what[0].upper()}{what[1:]}  ({key_names(binding)[0]})", command
        yield "Theme: change the colours", self.app.search_themes

    def _models(self) -> Iterator[tuple[str, Callable[[], object]]]:
        if isinstance(screen := self.screen, Overview):
            for entry in map(screen.controller.state.entry, screen.controller.state.keys):
                yield f"Go to {safe(entry.name, 80)}", partial(screen.go_to, entry.key)
