"""Records what begins and ceases to fail in a run."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime

import msgspec

from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.evaluate import CheckResult, evaluate, evaluate_one
from ondatra_tui.checks.measurement import Measurement, Span, Verdict
from ondatra_tui.checks.messages import place
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, update
from ondatra_tui.history.encoding import metric_name
from ondatra_tui.history.grouping import group_failures
from ondatra_tui.history.incidents import Failure, Outcome, read_failures
from ondatra_tui.history.observations import link_failure
from ondatra_tui.project.project import Project
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Status

CheckId = tuple[str, str, int]
Untried = Mapping[str, tuple[date, date] | None]
"""The models with a write waiting, here or in production, that a run left alone: all of it, or all but these days."""
STOPPED = {Status.HELD, Status.ERROR}


class FailureRecorder:
    """Follows one run's results, upstream models first. Without a project, no model is upstream of another."""

    def __init__(
        self, db: HistoryConnection, project: Project | None, run_id: int, now: datetime, untried: Untried
    ) -> None:
        self._db, self._project, self._run_id, self._now, self._untried = db, project, run_id, now, untried
        self._seen: list[Failure] = []  # all that fails in this run
        self._redefined: set[str] = set()

    def follow(self, result: ModelResult, *, redefined: bool = False, saved: bool = False) -> None:
        """Compare a result with the model's standing failures. `saved` says that a save in `watch` redefined it."""
        if result.status is Status.BLOCKED:
            return
        standing = self._standing(result, everything=redefined)
        if not standing and result.status is Status.OK and not any(map(_is_news, result.checks)):
            return
        if redefined:
            self._redefined.add(result.model_key)
        checks = _by_id(result.model_key, result.checks)
        for failure in self._failures(result, checks):
            failure.saved = saved
            known = standing.pop(failure.key, None)
            if known and self._outgrows_verdict(known, failure):
                self._end(known, Outcome.MENDED)
            elif known:
                self._renew(known, failure)
            self._seen.append(failure)
        by_measure = defaultdict[str, list[CheckResult]](list)
        for (_, measure, _), ran in checks.items():
            by_measure[measure].append(ran)
        for failure in standing.values():
            if self._has_ended(failure, result, by_measure[failure.measure]) and not self._is_untried(failure, result):
                self._end(failure, Outcome.UNDONE if failure.saved and saved else Outcome.MENDED)

    def finish(self) -> None:
        """Store the new failures in their incidents."""
        if self._project:
            self._end_deleted_models(self._project)
        if any(not one.id or one.outcome or one.model in self._redefined for one in self._seen):
            group_failures(self._db, self._project, self._seen)
        for failure in self._seen:
            if failure.id and failure.measure:
                link_failure(self._db, failure)

    def _end_deleted_models(self, project: Project) -> None:
        """End their failures. Where one was the root, the first model that still fails takes its place."""
        deleted, models = "model NOT IN (SELECT value FROM json_each(?))", json.dumps(list(project.models))
        for failure in read_failures(self._db, f"outcome IS NULL AND {deleted}", models):
            self._end(failure, Outcome.UNDONE if failure.saved else Outcome.MENDED)
        first = "SELECT model FROM failures WHERE incident_id = incidents.id AND outcome IS NULL ORDER BY id"
        self._db.execute(f"UPDATE incidents SET model = ({first}) WHERE {deleted} AND EXISTS ({first})", (models,))

    def _outgrows_verdict(self, known: Failure, failure: Failure) -> bool:
        """Whether another group or column fails after the day that was judged, which is a new incident."""
        judged = self._project.judged_days.get(known.model, {}) if self._project else {}
        is_later = not known.start and known.day in judged and failure.day not in judged
        return is_later and not set(failure.parts.split()) <= set(known.parts.split())

    def _standing(self, result: ModelResult, *, everything: bool) -> dict[str, Failure]:
        """Read the model's standing failures, but not those of windows that are older than any that it judged."""
        windows = (one.window for ran in result.checks for one in ran.measurements if one.window)
        since = date.min if everything else min((window.start.date() for window in windows), default=date.max)
        where = 'model = ? AND outcome IS NULL AND ("end" IS NULL OR rolled_back OR "end" >= ?)'
        return {one.key: one for one in read_failures(self._db, where, result.model_key, since.isoformat())}

    def _failures(self, result: ModelResult, checks: dict[CheckId, CheckResult]) -> Iterator[Failure]:
        base = Failure(
            run_id=self._run_id,
            model=result.model_key,
            name=result.model_name,
            at=self._now,
            rolled_back=result.rolled_back or self._is_refused(result),
        )
        if result.status in STOPPED:
            message = f"{result.status}: {_first_line(result.message)}"
            yield msgspec.structs.replace(base, parts=result.status.value, message=message, blocking=True)
        for (_, measure, position), ran in checks.items():
            for span, failing in _failing_windows(ran).items():
                failure = msgspec.structs.replace(
                    base, measure=measure, position=position, text=redact(ran.check.text), blocking=ran.check.blocking
                )
                if span:
                    failure.start, failure.end, failure.at = span
                if ran.accepted_now and not result.rolled_back:
                    failure.outcome = Outcome.ACCEPTED
                self._describe(failure, ran, failing)
                yield failure

    def _is_refused(self, result: ModelResult) -> bool:
        """Whether a view, another program's rows or dbt's build failed. No rollback tells, but they are rejected."""
        model = self._project and self._project.models.get(result.model_key)
        if model and model.dbt and model.dbt.in_copy:
            return result.status is Status.ERROR
        return bool(model and result.live and (result.measured or not (result.written or model.kind.stores_rows)))

    def _describe(self, failure: Failure, ran: CheckResult, failing: Sequence[Measurement]) -> None:
        failure.parts = " ".join(sorted({digest(place(one, window=False))[:8] for one in failing}))
        if not failing:
            failure.message = _first_line(ran.message)
            return
        worst, where = failing[0], place(failing[0], window=False)
        message = ran.message if worst is ran.reported else evaluate(ran.check, [worst], self._now).message
        failure.message = " · ".join(filter(None, [_first_line(message).partition(" · ")[0], redact(where)]))
        if explained := next((cause for cause in worst.causes[:1] if cause.column), None):
            failure.cause = redact(", ".join(filter(None, [where, explained.text])))

    def _renew(self, known: Failure, failure: Failure) -> None:
        """Carry a standing failure on with what this run saw of it."""
        failure.id, failure.incident_id, failure.run_id = known.id, known.incident_id, known.run_id
        failure.at, failure.saved, failure.cause = known.at, known.saved, failure.cause or known.cause
        failure.rolled_back &= known.rolled_back  # once it has been committed, withdrawing a write does not end it
        failure.parts = " ".join(sorted({*known.parts.split(), *failure.parts.split()}))
        if known.id and failure != known:
            update(self._db, "failures", known.id, failure.row)

    def _has_ended(self, failure: Failure, result: ModelResult, checks: Sequence[CheckResult]) -> bool:
        """Whether a failure that this run did not see is over. What the run did not judge stays as it was.

        All the `checks` of its metric have to agree, since an edit may have changed their order.
        """
        if not failure.measure:
            return True
        if not checks:
            # While a model or one of its checks cannot be read, a check may only seem to be gone.
            model = self._project and self._project.models.get(failure.model)
            readable = model and not model.problem and all(check.rule for check in model.checks)
            return bool(model and readable and failure.measure not in map(_measure, model.checks))
        return all(self._is_mended(failure, result, ran) for ran in checks)

    def _is_untried(self, failure: Failure, result: ModelResult) -> bool:
        """Whether it stopped a write that this run did not try again, as dbt's is only tried by a build."""
        if failure.saved or (failure.measure and not failure.rolled_back):
            return False
        if failure.model in self._untried:
            restated = self._untried[failure.model]
            return not (restated and failure.start and restated[0] <= failure.day <= restated[1])
        model = self._project and self._project.models.get(failure.model)
        has_changed = result.measured or failure.model in self._redefined
        if has_changed or not (failure.rolled_back and model and model.dbt) or model.dbt.in_copy:
            return False
        was_built = "SELECT 1 FROM results WHERE model = ? AND run_id = ? AND (rolled_back OR status = 'error')"
        return bool(self._db.execute(was_built, (failure.model, failure.run_id)).fetchone())

    def _is_mended(self, failure: Failure, result: ModelResult, ran: CheckResult) -> bool:
        if not (rule := ran.check.rule) or ran.verdict is Verdict.ERROR:
            return False
        if failure.rolled_back and result.status is Status.OK:  # the rejected rows were withdrawn or put right
            return True
        if result.rolled_back and not failure.rolled_back:  # a rejected write mends nothing that is in the table
            return False
        if failure.start is None:  # also that of a windowed check that could not be measured
            return ran.verdict is Verdict.PASS or (ran.verdict is Verdict.FAIL and bool(rule.metric.window))
        judged = [one for one in ran.measurements if one.window and one.window.start == failure.start]
        return bool(judged) and all(self._passes(rule, one) for one in judged)

    def _passes(self, rule: Rule, one: Measurement) -> bool:
        """Whether a value is within its limits, and not merely tolerated. With no rows left, none can offend."""
        return evaluate_one(rule, one, self._now) is Verdict.PASS or one.fixed_verdict is Verdict.SKIPPED

    def _end(self, failure: Failure, outcome: Outcome) -> None:
        self._db.execute("UPDATE failures SET outcome = ? WHERE id = ?", (outcome, failure.id))


def result_for(failure: Failure, results: Sequence[CheckResult]) -> CheckResult | None:
    """Find the check that failed among its model's results."""
    return _by_id(failure.model, results).get(failure.check)


def _by_id(model: str, results: Sequence[CheckResult]) -> dict[CheckId, CheckResult]:
    counts, by_id = Counter[str](), {}
    for ran in results:
        counts[measure := _measure(ran.check)] += 1
        by_id[model, measure, counts[measure]] = ran
    return by_id


def _is_news(ran: CheckResult) -> bool:
    return ran.is_bad or bool(ran.accepted_now)


def _measure(check: Check) -> str:
    return metric_name(check.key or check.text)


def _failing_windows(ran: CheckResult) -> dict[Span | None, list[Measurement]]:
    """The measurements that fail or have just been accepted, by window. A check with an error has none."""
    windows = defaultdict[Span | None, list[Measurement]](list)
    for one in ran.accepted_now or (ran.failures if ran.verdict is Verdict.FAIL else ()):
        windows[one.window].append(one)
    return {None: []} if _is_news(ran) and not windows else windows


def _first_line(message: str | None) -> str:
    """The later lines of an error may quote a whole row."""
    return redact(message or "").partition("\n")[0]
