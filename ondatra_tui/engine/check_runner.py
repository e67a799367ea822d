"""Decides which of a model's checks need measuring, on which rows and against which baseline."""

from collections.abc import Callable, Iterable, Mapping, Set
from functools import partial

from ondatra_tui.checks.check import Check, Metric, Rule
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.engine.inputs import input_versions
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import StoredTable
from ondatra_tui.engine.verdicts import acceptance_key, cache_key, evaluate_checks, judges_new_rows
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Dependencies, Kind, Model
from ondatra_tui.results import CheckResult
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.measure.gauge import Gauge
from ondatra_tui.warehouse.measure.survey import KnownFailures, PreviousTable, Survey, is_change
from ondatra_tui.warehouse.state.model_state import Baseline, CachedMeasurements


def rules(checks: Iterable[Check]) -> list[Rule]:
    return [check.rule for check in checks if check.rule]


class CheckRunner:
    """Measures one model's checks, reusing cached measurements that are still valid."""

    def __init__(
        self,
        context: RunContext,
        model: Model,
        conn: Callable[[], Connection],
        faults: KnownFailures,
        unsettled: Set[str],
    ) -> None:
        self.context = context
        self.model = model
        self.conn = conn
        self.faults = faults
        self.waiting = [
            check
            for check in (model.checks if model.check_reads else ())
            if not check.blocking and any(key in unsettled and key != model.key for key in model.reads_of(check).tables)
        ]
        """The warnings that name a model which has yet to settle."""

    def ready_checks(self) -> list[Check]:
        return [check for check in self.model.checks if check not in self.waiting]

    def stop_waiting(self) -> list[Check]:
        """Gives the warnings that were waiting."""
        waited, self.waiting = self.waiting, []
        return waited

    def make_macros(self, reads: Dependencies) -> None:
        self.context.session.pool.make_macros(self.conn(), self.context.project.macros_for(reads))

    def survey(self, relation: str, past: PreviousTable, rows: int = 0, columns: Columns | None = None) -> Survey:
        conn = self.conn()
        gauge = Gauge(conn, relation, self.model.table, columns or conn.columns(relation), self.context.clock)
        gauge.size = rows
        return Survey(gauge, self.faults, past)

    def measure(
        self, survey: Survey, checks: Iterable[Check], *, overview: bool = False, content: bool = False
    ) -> dict[str, CachedMeasurements]:
        """Readings by slot, stamped with whatever else their checks read."""
        stamps = {check: self._ready(survey, check) for check in checks if check.rule}
        taken = survey.take(
            rules(check for check, stamp in stamps.items() if stamp is not None), overview=overview, content=content
        )
        return {
            cache_key(self.model, check): CachedMeasurements((errored(self.faults.known[f"reads {check.key}"]),), "?")
            if stamp is None
            else taken[check.key or ""]._replace(inputs_hash=stamp)
            for check, stamp in stamps.items()
        }

    def _ready(self, survey: Survey, check: Check) -> str | None:
        """Makes the macros that a check calls, and gives its stamp. None if either fails."""
        if check.key not in self.model.check_reads:
            return _spelling(check)

        def ready() -> str:
            self.make_macros(self.model.reads_of(check))
            return self._stamp(check)[0]

        return survey.guarded(f"reads {check.key}", ready)

    def _stamp(self, check: Check) -> tuple[str, bool]:
        reads = self.model.reads_of(check)
        inputs = input_versions(self.context, self.model, reads, self.conn)
        return digest(reads.macro_digest, *(stamp.fingerprint for stamp in inputs.stamps.values())), inputs.volatile

    def still_holds(self, check: Check, cached: CachedMeasurements | None) -> bool:
        """Whether readings of an unchanged table may stand."""
        if cached is None or not self._holds_in_time(check, cached):
            return False
        if check.key not in self.model.check_reads:
            return cached.inputs_hash in {"", _spelling(check)}
        try:
            stamp, volatile = self._stamp(check)
        except InputError:
            return False
        return stamp == cached.inputs_hash and not volatile

    def _holds_in_time(self, check: Check, cached: CachedMeasurements) -> bool:
        """An error of a constraint or audit is tried again, and the clock may have passed a value that was ahead."""
        if check.blocking and cached.measurements[-1].fixed_verdict is Verdict.ERROR:
            return False
        (newest, ahead), clock = cached.valid_between, self.context.clock
        return (newest is None or newest <= clock.future_cutoff) and (ahead is None or clock.future_cutoff < ahead)

    def carried_over(
        self, old: Mapping[str, CachedMeasurements], new: Mapping[str, CachedMeasurements]
    ) -> dict[str, CachedMeasurements]:
        """The readings that a rewrite with identical content leaves as they were: those that look at the past."""
        carried = {}
        for check in self.model.checks:
            key = cache_key(self.model, check)
            if not check.rule or key not in old or judges_new_rows(self.model, check):
                continue
            looks_back = check.rule.metric.window or is_change(check.rule.metric)
            same_inputs = (
                new.get(key, old[key]).inputs_hash == old[key].inputs_hash and not self.model.reads_of(check).volatile
            )
            if looks_back and same_inputs and self._holds_in_time(check, old[key]):
                carried[key] = old[key]
        return carried

    def baselines(self, stored: StoredTable) -> dict[str, Baseline]:
        """What the change patterns compare with. It has to be taken before the write, which hides the old rows."""
        state, checks = stored.state, self._change_checks()
        if not checks or state is None or (stored.relation and stored.fingerprint is None):
            return {}
        known = {**state.baselines, **self.committed_counts(stored)}
        to_scan = {check: metric for check, metric in checks.items() if not _counts_all_rows(metric)}
        rows_remain = state.kind is not Kind.VIEW and (state.kind.is_incremental or not stored.altered)
        if to_scan and stored.relation and rows_remain:
            survey = self.survey(self.model.relation, PreviousTable())
            for check, metric in to_scan.items():
                if self._ready(survey, check) is not None:
                    level = survey.guarded(f"baseline {metric.key}", partial(_level, survey.gauge, metric))
                    known |= {} if level is None else {metric.key: level}
        return known

    def committed_counts(self, stored: StoredTable) -> dict[str, Baseline]:
        """The baselines that the state knows without a scan."""
        counts = filter(_counts_all_rows, self._change_checks().values())
        return {metric.key: stored.state.version.rows for metric in counts} if stored.state else {}

    def _change_checks(self) -> dict[Check, Metric]:
        """Those that compare with the last commit, and not with an earlier window."""
        metrics = {check: check.rule.metric for check in self.model.checks if check.rule}
        return {check: metric for check, metric in metrics.items() if is_change(metric) and not metric.window}

    def verdicts(
        self, cached: Mapping[str, CachedMeasurements], accepted: tuple[str, ...], lacking: Iterable[str] = ()
    ) -> tuple[tuple[CheckResult, ...], tuple[str, ...]]:
        """Each check's result, and all that stands accepted: what did before, and what this run was told to.

        The table keeps the columns that its latest delivery was `lacking`, but they fail `column_exists`.
        """
        cached = {**cached, **_missing_columns(self.model, lacking)}
        model, lines = self.model, self.context.options.accept.get(self.model.key, ())
        wanted = {*accepted, *(acceptance_key(check) for check in model.checks if check.line in lines and check.rule)}
        results = evaluate_checks(model, cached, self.context.clock.now, wanted, "there were no rows to write")
        used = {acceptance_key(result.check) for result in results if result.verdict is Verdict.ACCEPTED}
        return results, tuple(sorted({*accepted, *used}))


def _spelling(check: Check) -> str:
    """The stamp of a check that reads only its own table. It shows an edit from Δ to δ, which leaves the key alone."""
    return check.rule.metric.non_ascii if check.rule else ""


def _missing_columns(model: Model, lacking: Iterable[str]) -> dict[str, CachedMeasurements]:
    """Failing readings for each `column_exists` that names one of these columns."""
    return {
        rule.metric.key: CachedMeasurements((Measurement(0, note=f"the delivery lacks the column {name}"),))
        for name in lacking
        for rule in rules(model.checks)
        if rule.metric.pattern == "column_exists" and fold(rule.metric.columns[0]) == fold(name)
    }


def _counts_all_rows(metric: Metric) -> bool:
    return metric.pattern == "row_count_change" and not metric.where


def _level(gauge: Gauge, metric: Metric) -> Baseline:
    return next(gauge.levels(metric, None))
