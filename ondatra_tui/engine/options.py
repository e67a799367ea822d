"""The options of a run, and the context that its models share."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime

from ondatra_tui.checks.check import Check, Metric
from ondatra_tui.checks.clock import Clock
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import TableVersion
from ondatra_tui.sql.references import Dependencies
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.session import Session
from ondatra_tui.store.state.contents import StoreContents
from ondatra_tui.write.plan import Repair


@dataclass(frozen=True)
class RunOptions:
    """The options of one run. Models are named by key."""

    force: Set[str] = frozenset()
    full_refresh: Set[str] = frozenset()
    rebuild: Set[str] = frozenset()
    """The incremental models that get a full refresh unless it loses rows."""
    forward_only: Set[str] = frozenset()
    discard: Set[str] = frozenset()
    """The models that may lose stored rows."""
    restating: bool = False
    """A window that is overdue blocks no model downstream, since a repair cannot bring its rows."""
    repairs: Mapping[str, Repair] = field(default_factory=dict)
    """In a restatement, the part of each incremental model."""
    accept: Mapping[str, Set[Check]] = field(default_factory=dict)
    """The audits that this one write may fail."""
    dry_run: bool = False
    trial: bool = False
    """In a dry run, no check stops a write or blocks the models downstream."""
    now: datetime | None = None
    volatile: Set[str] | None = None
    """The models that are rerun if their inputs cannot be known. None stands for all."""
    protect_rows: bool = False
    """Edits may be half finished, so none may change accumulated rows."""
    quiet_seconds: float = 0.0
    """How long a file must be unchanged before an incremental model may load it."""
    refreshed_at: Mapping[str, str] = field(default_factory=dict)
    """By model, the source hash at a confirmed full refresh. Further edits need no confirmation until it changes."""

    def reruns_volatile(self, key: str) -> bool:
        return self.volatile is None or key in self.volatile or key in self.force


@dataclass(frozen=True, eq=False, repr=False)
class RunContext:
    """What the models of one run share."""

    project: Project
    session: Session
    options: RunOptions
    clock: Clock
    holidays: Sequence[str] = ()
    """As the settings list them."""
    from_production: bool = False
    """Whether the database is a copy of production's, in which only edits are built."""
    rolled_back: Set[str] = frozenset()
    """The models whose table is production's, and lacks a write that was stopped there."""

    @property
    def contents(self) -> StoreContents:
        return self.session.contents

    def clock_of(self, model: Model) -> Clock:
        return self.clock._replace(incidents=self.project.real_days(model.key))

    def metrics_of(self, model: Model) -> dict[Metric, str]:
        """A model's metrics, each with a hash of the settings and macros that its values depend on."""
        settings, checks = self.project.config.settings_digest, model.checks
        return {check.rule.metric: settings + model.reads_of(check).macro_digest for check in checks if check.rule}

    def make_macros(self, conn: Connection, *all_reads: Dependencies) -> None:
        """Create on a connection the macros of config/ that these queries or checks call."""
        for reads in all_reads:
            self.session.pool.make_macros(conn, self.project.macros_for(reads))

    def committed_table(self, model: Model, version: TableVersion, conn: Connection) -> MeasuredTable:
        if model.kind.is_view:
            self.make_macros(conn, model.reads)
        return MeasuredTable(
            conn, model.relation, model.table, Columns(version.columns), self.clock_of(model), version.rows
        )
