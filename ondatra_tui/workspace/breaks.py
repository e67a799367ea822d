"""Tells which models downstream break when a model loses or retypes a column."""

from collections.abc import Callable
from dataclasses import replace

from ondatra_tui.engine.options import RunContext
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Note, NoteKind, Progress, Status
from ondatra_tui.workspace.events import ErrorEvent, Listener


class BreakReporter:
    """Passes a run's results on, and gives a note to each model that a change of columns upstream breaks.

    No verdict waits for it. Only blocked models are reported late, once their queries have been bound.
    """

    def __init__(self, project: Project, listener: Listener) -> None:
        self.project = project
        self.listener = listener
        self._changed: dict[str, ModelResult] = {}
        self._downstream: set[str] = set()
        self._blocked: list[ModelResult] = []
        self._noted: dict[str, ModelResult] = {}

    def __call__(self, event: ModelResult | Progress) -> None:
        if isinstance(event, ModelResult):
            key = event.model_key
            if key in self._downstream and event.status is Status.BLOCKED:
                self._blocked.append(event)
                return
            if key in self._downstream and self._failed_on_column(event):
                event = self._with_note(event, event.line)
            if _column_changes(event):
                self._changed[key] = event
                self._downstream |= self.project.downstream(self.project.children[key])
        self.listener(event)

    def finish(self, context: RunContext, results: dict[str, ModelResult], cancelled: Callable[[], bool]) -> None:
        """Report the models that were blocked or outside the run, and add the notes to `results`."""
        outside = self._downstream - results.keys()
        if (self._blocked or outside) and not cancelled():
            from ondatra_tui.workspace.binding import find_breaks

            breaks = find_breaks(context, results, self._changed.keys(), cancelled)
            for key, (line, message) in breaks.items():
                if key in outside:
                    model = self.project.models[key]
                    self.listener(ErrorEvent(f"{model.name} was not run. {self._text(key, line, message)}"))
                elif results[key].status is Status.BLOCKED:
                    self._with_note(results[key], line, message)
        results |= self._noted
        for result in self._blocked:
            self.listener(results[result.model_key])

    def _causes(self, key: str) -> list[ModelResult]:
        upstream = self.project.upstream(self.project.parents[key])
        return [result for changed, result in self._changed.items() if changed in upstream]

    def _failed_on_column(self, result: ModelResult) -> bool:
        if result.status is not Status.ERROR:
            return False
        message = result.message or ""
        names = (name for cause in self._causes(result.model_key) for name in _column_changes(cause))
        return "Binder Error" in message or any(name.lower() in message.lower() for name in names)

    def _with_note(self, result: ModelResult, line: int | None, message: str = "") -> ModelResult:
        note = Note(NoteKind.BREAK, self._text(result.model_key, line, message))
        self._noted[result.model_key] = replace(result, notes=(*result.notes, note), line=line)
        return self._noted[result.model_key]

    def _text(self, key: str, line: int | None, message: str) -> str:
        causes = self._causes(key)
        # A model that only passes a change on is no cause of its own.
        changes = {change: cause.model_name for cause in reversed(causes) for change in _column_changes(cause).values()}
        why = ", ".join(f"{name} {change}" for change, name in changes.items())
        text = f"{self.project.models[key].location(line)} breaks after {why}"
        return f"{text}: {message}" if message else text


def _column_changes(result: ModelResult) -> dict[str, str]:
    """Describe each column that a write removed or retyped, by name."""
    return {
        name: f"lost {name}" if after is None else f"retyped {name} to {after}"
        for name, before, after in (result.changes.columns if result.changes else ())
        if before is not None
    }
