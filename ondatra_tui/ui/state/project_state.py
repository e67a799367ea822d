"""The state of every model, built up from the watcher's events."""

import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.workspace.events import ErrorEvent, Event, Finished, Started, Waiting

_LONG_SECONDS = 0.15


class LastResultsLoaded(NamedTuple):
    """An event with results loaded from the history: at startup, and after another process has run."""

    results: Mapping[str, ModelResult]


class ModelRow(NamedTuple):
    """One model's row. `model` is None while the project loads, and there is no result until it has run."""

    key: str
    name: str
    model: Model | None
    result: ModelResult | None

    @property
    def checks(self) -> tuple[CheckResult, ...]:
        if self.result:
            return self.result.checks
        checks = self.model.checks if self.model else ()
        return tuple(CheckResult(check, Verdict.SKIPPED, message="not measured yet") for check in checks)

    @property
    def is_ok(self) -> bool:
        return self.result is not None and self.result.status is Status.OK

    @property
    def troubled(self) -> bool:
        return self.result is not None and (self.result.status is not Status.OK or self.result.warned)


class Priority(IntEnum):
    """A result's priority. The status line reports the highest of a run."""

    ROUTINE = 0
    WRITTEN = 1
    BLOCKED = 2
    STILL_WARNED = 3
    NOTED = 4
    EDITED = 5
    NEWLY_WARNED = 6
    STOPPED = 7


class Headline(NamedTuple):
    """The result that the status line reports."""

    at: datetime | None  # None if it may have happened before the dashboard was opened
    result: ModelResult
    priority: Priority
    is_news: bool  # whether the model had come out otherwise before


class ProjectState:
    """The project's models, their latest results and the current run's progress."""

    def __init__(self, *, read_only: bool) -> None:
        self._read_only = read_only
        self.project: Project | None = None
        self.results: Mapping[str, ModelResult] = {}  # replaced and never changed, since other threads iterate over it
        self.headline: Headline | None = None
        self.last_run: Finished | None = None
        self.waiting: str | None = None
        self.fatal: str | None = None  # the error that stops all runs
        self.pending: set[str] = set()  # the models that the current run has not finished
        self.unrecorded: set[str] = set()  # those whose latest verdict is not in the history yet
        self.in_run: frozenset[str] = frozenset()
        self._edited: set[str] = set()
        self._top_priority = -1
        self._started = 0.0
        self._tick: Progress | None = None

    @property
    def keys(self) -> list[str]:
        """The models' keys, in dependency order."""
        return list(self.project.models if self.project else self.results)

    @property
    def most_checks(self) -> int:
        """The largest number of checks on any model, so that a pane's height need not change with the selection."""
        models = self.project.models if self.project else self.results
        return max((len(model.checks) for model in models.values()), default=0)

    @property
    def rolled_back(self) -> list[str]:
        return [result.model_name for result in self.results.values() if result.rolled_back]

    @property
    def trial_options(self) -> RunOptions:
        """The options with which a trial repeats the watcher's last attempts, and reruns nothing else."""
        stopped = frozenset(key for key, result in self.results.items() if result.status is not Status.OK)
        return RunOptions(protect_rows=True, volatile=stopped)

    def entry(self, key: str) -> ModelRow:
        model, result = self.project.models.get(key) if self.project else None, self.results.get(key)
        return ModelRow(key, model.name if model else result.model_name if result else key, model, result)

    @property
    def progress(self) -> Progress | None:
        """The current run's progress, or None until it has lasted long enough to be worth showing."""
        if not self.pending or time.monotonic() - self._started < _LONG_SECONDS:
            return None
        total = len(self.in_run)
        return (self._tick or Progress("", 0, total))._replace(done=total - len(self.pending), total=total)

    def apply(self, event: Event | LastResultsLoaded) -> None:
        match event:
            case LastResultsLoaded(results):
                self._recall(results)
            case Started(project, keys):
                self._start(project, keys)
            case ModelResult():
                self._settle(event)
            case Progress():
                self._tick, self.waiting = event, None
            case Waiting(why):
                self.waiting = why
            case Finished():
                self.clear_run()
                self.fatal, self.unrecorded = None, set()
                self.last_run = event if event.run else self.last_run
            case ErrorEvent(message, fatal=True):
                self.clear_run()
                self.fatal = message

    def clear_run(self) -> None:
        self.pending, self.waiting, self._tick = set(), None, None

    def _recall(self, results: Mapping[str, ModelResult]) -> None:
        self._top_priority = -1
        results = {key: result for key, result in results.items() if not self.project or key in self.project.models}
        for result in filter(self._is_news, results.values()):
            self._report(result)
        self.results = {**self.results, **results}

    def _start(self, project: Project, keys: frozenset[str]) -> None:
        old = self.project.models if self.project else project.models
        self._edited |= {key for key in keys if key not in old or old[key].text != project.models[key].text}
        self.clear_run()
        self.project, self.in_run, self.pending = project, keys, set(keys)
        self.results = {key: result for key, result in self.results.items() if key in project.models}
        self._top_priority, self._started = -1, time.monotonic()
        if self.headline and self.headline.result.model_key not in project.models:
            self.headline = None

    def _settle(self, result: ModelResult) -> None:
        self._report(result)
        if not (result.notes or result.written or result.rolled_back or self._is_news(result)):
            known = self.results[result.model_key]  # as in the history, a run that did nothing keeps the last notes
            result = replace(result, notes=known.notes, new_files=known.new_files)
        self.results = {**self.results, result.model_key: result}
        self.pending.discard(result.model_key)
        self.unrecorded.add(result.model_key)
        self._edited.discard(result.model_key)
        self._tick = self.waiting = self.fatal = None

    def _report(self, result: ModelResult) -> None:
        if (priority := self._prioritize(result)) > self._top_priority:
            is_news = self._is_news(result)
            at = datetime.now() if self.project and (is_news or not self._read_only) else None
            self.headline, self._top_priority = Headline(at, result, priority, is_news), priority

    def _is_news(self, result: ModelResult) -> bool:
        known = self.results.get(result.model_key)
        return known is None or _outcome(known) != _outcome(result)

    def _prioritize(self, result: ModelResult) -> Priority:
        before = self.results.get(result.model_key)
        if result.status not in {Status.OK, Status.BLOCKED}:
            return Priority.STOPPED
        if result.warned and not (before and (before.warned or before.status is not Status.OK)):
            return Priority.NEWLY_WARNED
        if result.model_key in self._edited:
            return Priority.EDITED
        if result.notes and not (before and before.notes == result.notes):
            return Priority.NOTED
        if result.warned:
            return Priority.STILL_WARNED
        if result.status is Status.BLOCKED:
            return Priority.BLOCKED
        return Priority.WRITTEN if result.written else Priority.ROUTINE


def _outcome(result: ModelResult) -> tuple[object, ...]:
    return result.status, result.rows, [check.verdict for check in result.checks]
