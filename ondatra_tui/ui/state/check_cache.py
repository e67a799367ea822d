"""The base of the caches that read the database for the selected check, and give way to any run."""

from collections.abc import Callable
from typing import Generic, TypeVar

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import Cancelled, InputError, RefusedError, UserError
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.ui.state.background_cache import BackgroundCache
from ondatra_tui.ui.state.project_state import ProjectState
from ondatra_tui.workspace.events import Event, Listener
from ondatra_tui.workspace.workspace import Workspace

V = TypeVar("V")
_KEPT_CHECKS = 4


class CheckCache(Generic[V]):
    """Keeps a value for each of the last few checks that were looked at, or the reason why it cannot be had."""

    def __init__(self, workspace: Workspace, state: ProjectState, arrived: Callable[[], None]) -> None:
        self._workspace, self._state = workspace, state
        self._wanted: tuple[str, Project, Model, Check] | None = None
        self.cache = BackgroundCache[V | str](self._read, arrived, max_size=_KEPT_CHECKS)

    def close(self) -> None:
        self._wanted = None

    def _request(self, key: str, model: Model, check: Check) -> V | UserError | str | None:
        """Return the value, or None while it loads. `key` has to change whenever the value may have."""
        assert self._state.project
        self._wanted = key, self._state.project, model, check  # by the time of the load, the model may be deleted
        return self.cache.get(key)

    def _load(self, project: Project, model: Model, check: Check, listener: Listener) -> V:
        raise NotImplementedError

    def _read(self, key: str) -> V | str:
        def still_wanted() -> tuple[Project, Model, Check]:
            if not (wanted := self._wanted) or wanted[0] != key or self._state.pending:
                raise Cancelled
            return wanted[1:]

        def give_way(_: Event) -> None:
            still_wanted()

        try:
            return self._load(*still_wanted(), give_way)
        except (InputError, RefusedError) as error:  # unlike a busy database, these are not worth another try
            return str(error)
