"""Decides which of a model's checks need measuring, on which rows and against which baseline."""

from collections.abc import Callable, Iterable, Mapping, Set
from functools import partial

from ondatra_tui.checks.check import Check, Measure, Rule
from ondatra_tui.checks.reading import Reading, Verdict, unmeasured
from ondatra_tui.engine.inputs import gather
from ondatra_tui.engine.options import Context
from ondatra_tui.engine.plan import Stored
from ondatra_tui.engine.verdicts import identity, judged, judges_new_rows, slot
from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind, Model, Reads
from ondatra_tui.results import CheckResult
from ondatra_tui.sql.tokens import digest
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.gauge import Gauge
from ondatra_tui.warehouse.state import Baseline, Kept
from ondatra_tui.warehouse.survey import Faults, Past, Survey, is_change


def rules(checks: Iterable[Check]) -> list[Rule]:
    return [check.rule for check in checks if check.rule]


class Examiner:
    """Measures one model's checks, reusing cached measurements that are still valid."""

    def __init__(
        self, context: Context, model: Model, cursor: Callable[[], Cursor], faults: Faults, unsettled: Set[str]
    ) -> None:
        self.context = context
        self.model = model
        self.cursor = cursor
        self.faults = faults
        self.waiting = [
            check
            for check in (model.checks if model.check_reads else ())
            if not check.gates and any(key in unsettled and key != model.key for key in model.reads_of(check).tables)
        ]
        """The warnings that name a model which has yet to settle."""

    def ready_checks(self) -> list[Check]:
        return [check for check in self.model.checks if check not in self.waiting]

    def stop_waiting(self) -> list[Check]:
        """Gives the warnings that were waiting."""
        waited, self.waiting = self.waiting, []
        return waited

    def make_macros(self, reads: Reads) -> None:
        self.context.session.instance.make_macros(self.cursor(), self.context.project.macros_for(reads))

    def survey(self, relation: str, past: Past, rows: int = 0, columns: Columns | None = None) -> Survey:
        cursor = self.cursor()
        gauge = Gauge(cursor, relation, self.model.table, columns or cursor.columns(relation), self.context.clock)
        gauge.size = rows
        return Survey(gauge, self.faults, past)

    def measure(
        self, survey: Survey, checks: Iterable[Check], *, overview: bool = False, content: bool = False
    ) -> dict[str, Kept]:
        """Readings by slot, stamped with whatever else their checks read."""
        stamps = {check: self._ready(survey, check) for check in checks if check.rule}
        taken = survey.take(
            rules(check for check, stamp in stamps.items() if stamp is not None), overview=overview, content=content
        )
        return {
            slot(self.model, check): Kept((unmeasured(self.faults.known[f"reads {check.key}"]),), "?")
            if stamp is None
            else taken[check.key or ""]._replace(stamp=stamp)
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
        inputs = gather(self.context, self.model, reads, self.cursor)
        return digest(reads.macro_digest, *(stamp.content for stamp in inputs.stamps.values())), inputs.volatile

    def still_holds(self, check: Check, kept: Kept | None) -> bool:
        """Whether readings of an unchanged table may stand."""
        if kept is None or not self._holds_in_time(check, kept):
            return False
        if check.key not in self.model.check_reads:
            return kept.stamp in {"", _spelling(check)}
        try:
            stamp, volatile = self._stamp(check)
        except Invalid:
            return False
        return stamp == kept.stamp and not volatile

    def _holds_in_time(self, check: Check, kept: Kept) -> bool:
        """An error of a constraint or audit is tried again, and the clock may have passed a value that was ahead."""
        if check.gates and kept.readings[-1].verdict is Verdict.ERROR:
            return False
        (newest, ahead), clock = kept.horizons, self.context.clock
        return (newest is None or newest <= clock.horizon) and (ahead is None or clock.horizon < ahead)

    def carried_over(self, old: Mapping[str, Kept], new: Mapping[str, Kept]) -> dict[str, Kept]:
        """The readings that a rewrite with identical content leaves as they were: those that look at the past."""
        carried = {}
        for check in self.model.checks:
            key = slot(self.model, check)
            if not check.rule or key not in old or judges_new_rows(self.model, check):
                continue
            looks_back = check.rule.measure.window or is_change(check.rule.measure)
            same_inputs = new.get(key, old[key]).stamp == old[key].stamp and not self.model.reads_of(check).volatile
            if looks_back and same_inputs and self._holds_in_time(check, old[key]):
                carried[key] = old[key]
        return carried

    def baselines(self, stored: Stored) -> dict[str, Baseline]:
        """What the change patterns compare with. It has to be taken before the write, which hides the old rows."""
        state, checks = stored.state, self._change_checks()
        if not checks or state is None or (stored.relation and stored.content is None):
            return {}
        known = {**state.baselines, **self.committed_counts(stored)}
        to_scan = {check: measure for check, measure in checks.items() if not _counts_all_rows(measure)}
        rows_remain = state.kind is not Kind.VIEW and (state.kind.accumulates or not stored.altered)
        if to_scan and stored.relation and rows_remain:
            survey = self.survey(self.model.relation, Past())
            for check, measure in to_scan.items():
                if self._ready(survey, check) is not None:
                    level = survey.guarded(f"baseline {measure.key}", partial(_level, survey.gauge, measure))
                    known |= {} if level is None else {measure.key: level}
        return known

    def committed_counts(self, stored: Stored) -> dict[str, Baseline]:
        """The baselines that the state knows without a scan."""
        counts = filter(_counts_all_rows, self._change_checks().values())
        return {measure.key: stored.state.version.rows for measure in counts} if stored.state else {}

    def _change_checks(self) -> dict[Check, Measure]:
        """Those that compare with the last commit, and not with an earlier window."""
        measures = {check: check.rule.measure for check in self.model.checks if check.rule}
        return {check: measure for check, measure in measures.items() if is_change(measure) and not measure.window}

    def verdicts(
        self, kept: Mapping[str, Kept], accepted: tuple[str, ...], lacking: Iterable[str] = ()
    ) -> tuple[tuple[CheckResult, ...], tuple[str, ...]]:
        """Each check's result, and all that stands accepted: what did before, and what this run was told to.

        The table keeps the columns that its latest delivery was `lacking`, but they fail `column_exists`.
        """
        kept = {**kept, **_missing_columns(self.model, lacking)}
        model, lines = self.model, self.context.options.accept.get(self.model.key, ())
        wanted = {*accepted, *(identity(check) for check in model.checks if check.line in lines and check.rule)}
        results = judged(model, kept, self.context.clock.now, wanted, "there were no rows to write")
        used = {identity(result.check) for result in results if result.verdict is Verdict.ACCEPTED}
        return results, tuple(sorted({*accepted, *used}))


def _spelling(check: Check) -> str:
    """The stamp of a check that reads only its own table. It shows an edit from Δ to δ, which leaves the key alone."""
    return check.rule.measure.non_ascii if check.rule else ""


def _missing_columns(model: Model, lacking: Iterable[str]) -> dict[str, Kept]:
    """Failing readings for each `column_exists` that names one of these columns."""
    return {
        rule.measure.key: Kept((Reading(0, note=f"the delivery lacks the column {name}"),))
        for name in lacking
        for rule in rules(model.checks)
        if rule.measure.pattern == "column_exists" and fold(rule.measure.columns[0]) == fold(name)
    }


def _counts_all_rows(measure: Measure) -> bool:
    return measure.pattern == "row_count_change" and not measure.where


def _level(gauge: Gauge, measure: Measure) -> Baseline:
    return next(gauge.levels(measure, None))
