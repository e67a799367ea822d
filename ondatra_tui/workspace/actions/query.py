"""What the dashboard reads from a committed table: its first rows and its time columns."""

from contextlib import suppress

from ondatra_tui.compare.preview import excerpt
from ondatra_tui.errors import InputError, RefusedError
from ondatra_tui.measure.backtest import time_column
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import Progress, RowSet
from ondatra_tui.sql.types import is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.query_pool import run_cancellable
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.workspace import Workspace

_PREVIEW_ROWS = 100


def preview(workspace: Workspace, project: Project, model: Model, listener: Listener) -> RowSet:
    """Return the first rows of a model's committed table, with long cells cut. Raises if it has none."""
    with workspace.session(project, listener, wait=0, read_only=True) as session:
        if model.relation_key not in session.contents.relations and not model.source:
            raise RefusedError(f"{model.name} has no table yet")

        def read(conn: Connection) -> RowSet:
            with suppress(InputError):  # only a view needs them, and will say so
                session.pool.make_macros(conn, project.macros_for(model.reads))
            return excerpt(conn, conn.columns(model.relation), model.relation, _PREVIEW_ROWS)

        return run_cancellable(session, read, lambda part: listener(Progress(f"reading {model.name}", 0, 1, part)))


def time_columns(workspace: Workspace, project: Project, model: Model, listener: Listener) -> tuple[list[str], bool]:
    """Return the time columns that a backtest can use, and whether the first is the obvious choice."""
    with workspace.session(project, listener, read_only=True) as session:
        state = session.contents.state(model.key)
    if state is None:
        raise RefusedError(f"{model.name} has no table yet")
    names = [name for name, type_ in state.version.columns if is_time(type_)]
    try:
        evident = time_column(model, state.version)
    except RefusedError:
        if not names:
            raise
        return names, False
    return [evident, *(name for name in names if name.lower() != evident.lower())], True
