"""The options of a run, and the context that its models share."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ondatra_tui.checks.clock import Clock
from ondatra_tui.project.project import Project
from ondatra_tui.warehouse.db.session import Session


@dataclass(frozen=True)
class RunOptions:
    """The options of one run. Models are named by key."""

    force: Set[str] = frozenset()
    full_refresh: Set[str] = frozenset()
    forward_only: Set[str] = frozenset()
    accept: Mapping[str, Set[int]] = field(default_factory=dict)
    """The lines of the audits that this one write may fail."""
    dry_run: bool = False
    now: datetime | None = None
    volatile: Set[str] | None = None
    """The models that are rerun if their inputs cannot be known. None stands for all."""
    protect_rows: bool = False
    """Edits may be half finished, so none may change accumulated rows."""
    quiet_seconds: float = 0.0
    """How long a file has to lie still before it may feed accumulated rows."""
    refreshed_at: Mapping[str, str] = field(default_factory=dict)
    """A confirmed full refresh stands for further edits while the model's arrival stays this one."""

    def reruns_volatile(self, key: str) -> bool:
        return self.volatile is None or key in self.volatile or key in self.force


class RunContext(NamedTuple):
    """The project, session, options and clock that all models in a run share."""

    project: Project
    session: Session
    options: RunOptions
    clock: Clock
