"""Runs one model's checks: prepares what they read, and has them measured."""

from collections.abc import Iterable, Sequence, Set

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.measurement import errored
from ondatra_tui.engine.inputs import check_inputs_hash
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.verdicts import cache_key
from ondatra_tui.errors import InputError
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.measurer import RuleMeasurer
from ondatra_tui.measure.previous import PreviousTable
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.sources.reader import verify_check
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import CachedMeasurements


class CheckRunner:
    """Measures the checks of one model during one run."""

    def __init__(
        self, context: RunContext, model: Model, conn: Connection, failures: KnownFailures, unsettled: Set[str]
    ) -> None:
        self.context = context
        self.model = model
        self.conn = conn
        self.failures = failures
        self.waiting = [
            check
            for check in (model.checks if model.check_reads else ())
            if not check.blocking and any(key in unsettled and key != model.key for key in model.reads_of(check).tables)
        ]
        """The warnings that name a model which has yet to run."""
        self.judged: dict[Check, MeasuredTable] = {}
        """The rows on which each check was measured: the table, a load's new rows, or a result that is held."""

    def ready_checks(self) -> list[Check]:
        return [check for check in self.model.checks if check not in self.waiting]

    def stop_waiting(self) -> list[Check]:
        """Return the warnings that were waiting."""
        waited, self.waiting = self.waiting, []
        return waited

    def measurer(
        self,
        relation: str,
        previous: PreviousTable,
        rows: int = 0,
        label: str = "the table",
        columns: Columns | None = None,
    ) -> RuleMeasurer:
        conn, clock = self.conn, self.context.clock
        table = MeasuredTable(conn, relation, self.model.table, columns or conn.columns(relation), clock, rows)
        metrics = [check.rule.metric for check in self.model.checks if check.rule]
        return RuleMeasurer(table, previous, self.failures, metrics, label)

    def measure(
        self, measurer: RuleMeasurer, checks: Iterable[Check], also: Sequence[Aggregate] = ()
    ) -> dict[str, CachedMeasurements]:
        """The measurements by cache key, each with a hash of whatever else its check reads."""
        hashes = {check: self.prepare(check) for check in checks if check.rule and check.level is not Level.QUARANTINE}
        self.judged |= dict.fromkeys(hashes, measurer.table)
        measured = measurer.measure([check.rule for check in hashes if check.rule and hashes[check] is not None], also)
        cached = {}
        for check, inputs_hash in hashes.items():
            if check.rule and inputs_hash is not None:
                entry = measured[check.rule.metric]._replace(inputs_hash=inputs_hash)
            else:
                entry = CachedMeasurements((errored(self.failures.messages[_preparation(check)]),), "?")
            cached[cache_key(self.model, check)] = entry
        return cached

    def prepare_quarantines(self) -> None:
        """Prepares the checks that the write itself applies. Raises InputError if one cannot read its inputs."""
        for check in self.model.quarantines:
            if self.prepare(check) is None:
                raise InputError(f"@quarantine: {self.failures.messages[_preparation(check)]}", check.line)

    def prepare(self, check: Check) -> str | None:
        """Creates the macros that a check calls, and gives the hash of its inputs. None if either fails."""
        if check.key not in self.model.check_reads:
            return check.rule.metric.non_ascii if check.rule else ""  # an edit from Δ to δ leaves the key alone

        def prepare() -> str:
            self.context.make_macros(self.conn, self.model.reads_of(check))
            verify_check(self.conn, self.context.project, self.model, check)
            return check_inputs_hash(self.context, self.model, check, self.conn)[0]

        return self.failures.attempt(self.conn, _preparation(check), prepare)


def _preparation(check: Check) -> str:
    """The name under which a failure to prepare this check is recorded."""
    return f"reads {check.key}"
