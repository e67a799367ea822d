"""Opens a trial on a workspace's database."""

from collections.abc import Iterator, Set
from contextlib import contextmanager

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.engine.trial import Trial, trial_run
from ondatra_tui.project.project import Project
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.run import run_context
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace


@contextmanager
def open_trial(
    workspace: Workspace,
    project: Project,
    keys: Set[str],
    listener: Listener,
    options: RunOptions | None = None,
    wait: float = WAIT_SECONDS,
) -> Iterator[Trial]:
    """Build these models and all upstream whatever their checks say. Nothing is committed or put in the history."""
    with workspace.session(project, listener, wait) as session:
        context = run_context(workspace, project, options or RunOptions(), session)
        with trial_run(context, keys, listener) as trial:
            yield trial
