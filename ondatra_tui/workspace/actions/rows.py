"""Reads every row that offends a check, those of a rejected write too."""

from typing import TypeVar

from ondatra_tui.checks.check import Check
from ondatra_tui.compare.repeats import RepeatedKeys
from ondatra_tui.engine.offending import offending_rows
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.store.connection import Connection
from ondatra_tui.workspace.actions.sql import Reader
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.trial import open_trial
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace

T = TypeVar("T")


def read_offending_rows(
    workspace: Workspace,
    project: Project,
    model: Model,
    check: Check,
    read: Reader[T],
    listener: Listener,
    options: RunOptions,
    wait: float = WAIT_SECONDS,
) -> tuple[T, RepeatedKeys | None]:
    """Return what `read` makes of the rows, and how the rows of repeated keys differ if the check is on a key."""
    keys = {model.key, *(project.models.keys() & model.reads_of(check).tables)}
    with open_trial(workspace, project, keys, listener, options, wait) as trial:

        def job(conn: Connection) -> tuple[T, RepeatedKeys | None]:
            rows = offending_rows(trial, trial.context.project.models[model.key], check, conn)
            return read(conn, rows.query), rows.repeats

        return trial.run(job, "finding the offending rows")
