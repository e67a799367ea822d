"""The watcher of `watch --read-only`, which follows the history and never opens the database."""

import time

from ondatra_tui.errors import UnavailableError
from ondatra_tui.results import ModelResult
from ondatra_tui.workspace.actions.status import last_results, reevaluate
from ondatra_tui.workspace.events import Finished, HistoryChanged, Listener, Started
from ondatra_tui.workspace.watch.watcher import Watcher
from ondatra_tui.workspace.workspace import Workspace

_TICK_SECONDS = 0.25
_REFRESH_SECONDS = 5.0
"""How often the files and the clock are looked at while no run is recorded. Freshness fails by time alone."""


class ReadOnlyWatcher(Watcher):
    """Emits the results that other processes record, as `status` would show them."""

    def __init__(self, workspace: Workspace, listener: Listener) -> None:
        super().__init__(workspace, listener)
        self._recorded: dict[str, ModelResult] = {}

    def watch(self) -> None:
        next_refresh = 0.0
        while not self._stopped.is_set():
            if not self.paused and (self._external.history_changed() or time.monotonic() >= next_refresh):
                next_refresh = time.monotonic() + _REFRESH_SECONDS
                try:
                    self._refresh()
                    self._last_error = None
                except UnavailableError as error:
                    self._report_fatal(error)
            self._stopped.wait(_TICK_SECONDS)

    def _refresh(self) -> None:
        project, now = self.workspace.project(), self.workspace.clock()
        recorded = last_results(self.workspace)
        news = {}
        for key, model in project.models.items():
            if key in recorded:
                result, shown = reevaluate(now, model, recorded[key]), self._results.get(key)
                if not shown or recorded[key] != self._recorded.get(key) or _verdicts(result) != _verdicts(shown):
                    news[key] = result
        if news or project is not self._project or self._last_error:
            self.listener(Started(project, frozenset(news)))
            for result in news.values():
                self.listener(result)
            self.listener(Finished(None, 0.0))
            self.listener(HistoryChanged())
        self._project, self._recorded = project, recorded
        self._results = {key: result for key, result in (self._results | news).items() if key in project.models}


def _verdicts(result: ModelResult) -> list[object]:
    return [result.status, *((ran.check.text, ran.check.level, ran.check.line, ran.verdict) for ran in result.checks)]
