"""What a model's state remembers of its checks: the measurements that need no new scan, and the marks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from ondatra_tui.checks.check import Check, Level, Metric
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.evaluate import CheckResult, evaluate, evaluate_one
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.marks import Mark
from ondatra_tui.engine.inputs import UNKNOWN, check_inputs_hash
from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import Cache, CachedMeasurements, Marks, ModelState

_KEPT = 50
_KEPT_MARKS = 2000  # for each check. In an older window, the ledger's value takes the place of a mark


def cache_key(model: Model, check: Check) -> str:
    """Return the key of a check's measurements in the model's state."""
    identity = check.rule.metric.identity if check.rule else ""
    if check.level is Level.QUARANTINE:
        return f"quarantined {identity}"
    return f"written {identity}" if model.judges_new_rows(check) else identity


def _entries(model: Model, cache: Cache) -> Iterator[tuple[Check, Metric, str, CachedMeasurements]]:
    """Each check that has measurements, with its metric and their key."""
    for check in model.checks:
        if check.rule and (key := cache_key(model, check)) in cache:
            yield check, check.rule.metric, key, cache[key]


def is_measured(context: RunContext, model: Model, check: Check, cache: Cache, conn: Connection) -> bool:
    """Whether a check of an unchanged table can be evaluated without measuring it again."""
    if not check.rule or model.judges_new_rows(check):
        return True
    cached = cache.get(cache_key(model, check))
    if cached is None or not _valid_at(context.clock, check, cached):
        return False
    try:
        return check_inputs_hash(context, model, check, conn) == cached.inputs_hash != UNKNOWN
    except InputError:
        return False


def _valid_at(clock: Clock, check: Check, cached: CachedMeasurements) -> bool:
    """False for a blocking check's error, which is retried, and once a window closes or a future time comes."""
    if check.blocking and cached.measurements[-1].fixed_verdict is Verdict.ERROR:
        return False
    if cached.limits and check.key_with_limits not in cached.limits:
        return False
    newest, ahead = cached.valid_between
    return (newest is None or newest <= clock.future_cutoff) and (ahead is None or clock.future_cutoff < ahead)


def carried_over(model: Model, clock: Clock, old: Cache, new: Cache) -> Cache:
    """The measurements that look at the past, which a rewrite with identical content leaves as they were."""
    carried = Cache()
    for check, metric, key, entry in _entries(model, old):
        looks_back = (metric.window or PATTERNS[metric.pattern].compare) and not model.judges_new_rows(check)
        same_inputs = new.get(key, entry).inputs_hash == entry.inputs_hash != UNKNOWN
        if looks_back and same_inputs and _valid_at(clock, check, entry):
            carried[key] = entry
    return carried


def inputs_changed(model: Model, check: Check, cache: Cache, inputs_hash: str) -> bool:
    """Whether a table or a file that a check names may have changed since the check was last measured."""
    reads, old = model.reads_of(check), cache.get(cache_key(model, check))
    if old is None or not (reads.tables or reads.catalog_tables or reads.files):
        return False
    return model.key in reads.tables or inputs_hash == UNKNOWN or inputs_hash != old.inputs_hash


def surviving(model: Model, clock: Clock, cached: Cache, *, altered: bool, new_settings: bool) -> Cache:
    """The measurements that another program's write, or new settings such as a time zone, have not invalidated."""
    valid = Cache({} if altered or new_settings else cached)
    for check, metric, key, entry in _entries(model, cached):
        if model.judges_new_rows(check) or (PATTERNS[metric.pattern].compare and not altered):
            valid[key] = entry
        # The last load passed the constraint as it was then. A stricter one is new, and has no rows to judge.
        if model.judges_new_rows(check) and evaluate(check, entry.measurements, clock.now).verdict is Verdict.FAIL:
            del valid[key]
    return valid


def trimmed(model: Model, cached: Cache, results: Sequence[CheckResult]) -> Cache:
    """The measurements to store: those that fail, are open or are reported, and the newest window's unless many.

    An older window that passed is left out, so that an edit of a limit does not judge it.
    """
    stored, by_key = Cache(), defaultdict[str, list[CheckResult]](list)
    for result in results:
        by_key[cache_key(model, result.check)].append(result)
    for key, metric in {key: metric for _, metric, key, _ in _entries(model, cached)}.items():
        own, entry = by_key[key], cached[key]
        measurements = entry.measurements
        newest = [one for one in measurements if one.window == measurements[-1].window or one.overdue]
        still_open = {one.window: one for one in measurements if one.open_until}
        notable = {id(one) for result in own for one in (*result.failures, result.reported)}
        # With freshness, any group may fail later without a new scan.
        too_many = len(newest) > _KEPT and PATTERNS[metric.pattern].family is not Family.FRESHNESS
        notable.update(map(id, [*still_open.values(), *(newest[-1:] if too_many else newest)]))
        if too_many or still_open:  # other limits would keep others, or pool an open window with another
            entry = entry._replace(limits=tuple(result.check.key_with_limits for result in own))
        stored[key] = entry._replace(measurements=tuple(one for one in measurements if id(one) in notable))
    return stored


def due_windows(model: Model, state: ModelState, now: datetime, *, unchanged: bool) -> dict[str, list[Measurement]]:
    """By metric key, the measurements of open windows, and those that stop a write until they pass or are accepted.

    While the table is `unchanged`, every failure stands.
    """
    due = defaultdict[str, list[Measurement]](list)
    for check, metric, _, entry in _entries(model, state.cached):
        if metric.window:
            result = evaluate(check, entry.measurements, now, marks_of(check, state.marks))
            failing = result.failures if unchanged or (check.blocking and result.verdict is Verdict.FAIL) else ()
            pending = (*failing, *(one for one in entry.measurements if one.open_until))
            due[metric.key] += [one for one in pending if not one.overdue]
    return due


def marks_after_change(model: Model, marks: Marks) -> dict[str, tuple[Mark, ...]]:
    """The marks that outlast a change of the table: those on windows, of checks that the model still has."""
    keys = {key for check in model.checks if check.rule for key in (check.rule.metric.key, check.key_with_limits)}
    return {key: tuple(mark for mark in marks[key] if mark.window) for key in keys & marks.keys()}


def next_marks(marks: Marks, results: Sequence[CheckResult], now: datetime) -> Marks:
    """Drops the marks of windows that pass, and adds those that the results rest on."""
    # While an audit fails, the value that had passed there keeps an earlier window's mark from covering it.
    stopping = {one.slice for result in results if result.check.blocking for one in result.failures}
    kept = {
        key: {mark.slice: mark for mark in own if mark.accepted or not mark.ended or mark.slice in stopping}
        for key, own in marks.items()
    }
    for result in results if marks else ():
        if (rule := result.check.rule) and result.verdict is not Verdict.ERROR:
            passed = [one.slice for one in result.measurements if evaluate_one(rule, one, now) is Verdict.PASS]
            for key in kept.keys() & {rule.metric.key, result.check.key_with_limits}:
                kept[key] = {slice_: kept[key][slice_] for slice_ in kept[key].keys() - passed}
    needed = set()  # their failures are cached, and would count as new without them
    for check, mark in ((result.check, mark) for result in results for mark in result.marks):
        # An acceptance ends when a limit changes. A committed value is the same for every check of its metric.
        key = check.key_with_limits if mark.accepted else check.key or ""
        kept.setdefault(key, {})[mark.slice] = mark
        needed.add((key, mark))
    ordered = {key: sorted(own.values(), key=lambda mark: (mark.window or (), str(mark))) for key, own in kept.items()}
    return {
        key: (*(mark for mark in own[:-_KEPT_MARKS] if (key, mark) in needed), *own[-_KEPT_MARKS:])
        for key, own in ordered.items()
        if own
    }


def marks_of(check: Check, marks: Marks) -> tuple[Mark, ...]:
    return (*marks.get(check.key or "", ()), *marks.get(check.key_with_limits, ())) if marks else ()
