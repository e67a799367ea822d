"""The SQL prompt."""

from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType

from ondatra_tui.compare.export import RowPages
from ondatra_tui.errors import Cancelled, as_user_error
from ondatra_tui.project.model import Model
from ondatra_tui.results import RowSet
from ondatra_tui.sql.tokens import joined, strip_comments, tokenize
from ondatra_tui.text import name_list, pluralize, safe
from ondatra_tui.ui.dialogs.base import Dialog, Field
from ondatra_tui.ui.formatting import prose, with_key_hints
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.widgets.grid import NO_ROWS, RowGrid
from ondatra_tui.ui.widgets.lines import Paragraphs, set_border_titles
from ondatra_tui.workspace.actions.rows import page_query
from ondatra_tui.workspace.events import ErrorEvent, Event
from ondatra_tui.workspace.task import Task

_MOST_ROWS = 1_000_000


class QueryField(Field):
    """The input for a query, which recalls earlier ones."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", "run", key_display="enter", tooltip="run the query"),
        Binding("up", "recall(-1)", "earlier", tooltip="an earlier query"),
        Binding("down", "recall(1)", "later", tooltip="a later query"),
    ]

    def __init__(self, first: str, earlier: list[str]) -> None:
        super().__init__(first, "SELECT …")
        self.earlier, self._recalled = earlier, len(earlier)

    def remember(self) -> None:
        self.earlier[:] = [*(query for query in self.earlier if query != self.value), self.value]
        self._recalled = len(self.earlier) - 1

    def action_recall(self, by: int) -> None:
        if 0 <= self._recalled + by < len(self.earlier):
            self._recalled += by
            self.value = self.earlier[self._recalled]
            self.action_end()

    def on_paste(self, event: events.Paste) -> None:
        """Join the lines, since Input keeps only the first. A comment is dropped, or it would hide the rest."""
        if len(event.text.splitlines()) > 1:
            event.text = joined(strip_comments(tokenize(event.text)))


class SqlDialog(Dialog[None]):
    """Runs queries on the tables. While a write is rejected they run in a trial, and so see its rows."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,shift+tab", "app.focus_next", "rows or query", tooltip="go to the rows, or back to the query"),
        Binding("h,left", "pan(-1)", "left", tooltip="scroll the rows left"),
        Binding("l,right", "pan(1)", "scroll", key_display="←→", tooltip="scroll the rows right"),
        Binding("escape,q", "close", "close", tooltip="cancel a running query, or else close the prompt"),
    ]

    def __init__(self, controller: DashboardController, model: Model | None, earlier: list[str]) -> None:
        """A query of `model` is proposed, and `earlier` is the list in which queries are remembered."""
        self.controller, first = controller, _query_of(model) if model else ""
        self.field, self.remarks, self.grid = QueryField(first, earlier), Paragraphs(), RowGrid(self.repaint)
        self.rows: RowSet | RowPages = NO_ROWS
        self.problems: list[str] = []
        self.querying = False
        self.rejected = controller.state.rolled_back
        super().__init__("SQL", self.field, self.remarks, self.grid)

    def on_mount(self) -> None:
        self.set_focus(self.field)

    def on_unmount(self) -> None:
        """Earlier rows are not closed but dropped, since an open record may still be reading them."""
        if isinstance(self.rows, RowPages):
            self.rows.close()

    def on_input_submitted(self) -> None:
        if self.field.value.strip() and not self.querying:
            self.field.remember()
            self.querying, self.problems, self.rejected = True, [], self.controller.state.rolled_back
            self.repaint()
            self.run_worker(self._run(self.field.value))

    def paint(self) -> None:
        palette = self.palette
        problems = (Text(prose(problem), palette.bad) for problem in self.problems)
        self.remarks.show(self._state(), *problems)
        self.grid.fill(id(self.rows), self.rows, (), palette)
        set_border_titles(self.frame, "SQL", Text(self.grid.position if self.grid.has_focus else "", palette.muted))
        actions = ["record", "scroll"] if self.grid.has_focus else ["run", "earlier"]
        self.keybar.offer([*actions, "rows or query"], ["close"])

    def action_pan(self, direction: int) -> None:
        self.grid.pan(direction)

    def action_close(self, result: None = None) -> None:
        if self.querying:
            self.controller.cancel()
        else:
            self.answer(None)

    def _state(self) -> Text:
        palette = self.palette
        if self.querying:
            return with_key_hints("Running… `esc` cancels it", palette)
        size = ""
        if isinstance(self.rows, RowPages):
            size = f"{'the first ' if self.rows.count == _MOST_ROWS else ''}{pluralize(self.rows.count, 'row')} · "
        if not self.rejected:
            return Text.assemble(size, ("the stored tables", palette.muted))
        return Text.assemble(size, (f"as if {name_list(self.rejected)} had not been rolled back", palette.warning))

    async def _run(self, sql: str) -> None:
        def work(task: Task) -> RowPages:
            def listen(event: Event) -> None:
                if isinstance(event, ErrorEvent):
                    self.problems.append(safe(event.message))
                task.listener(event)

            pages = page_query(replace(task, listener=listen), sql, _MOST_ROWS, in_trial=bool(self.rejected))
            self.controller.reads.files.add(pages)
            return pages

        try:
            self.rows = await self.controller.perform("querying", work, self.controller.state.trial_options)
        except Cancelled:
            self.rows, self.problems = NO_ROWS, ["Cancelled"]
        except Exception as error:  # noqa: BLE001
            self.rows, self.problems = NO_ROWS, [str(as_user_error(error)), *self.problems]
        self.querying = False
        self.call_later(self.repaint)


def _query_of(model: Model) -> str:
    """A query of the whole table, with quotes only if its name needs them."""
    plain = model.relation.replace('"', "")
    needs_quotes = not all(part.isidentifier() for part in plain.split("."))
    return f"FROM {model.relation if needs_quotes else plain}"
