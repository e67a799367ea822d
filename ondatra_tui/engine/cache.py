"""Decides which of the measurements in a model's state are still valid, so that they need no scan."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import DAY, MICROS, Clock, wall_micros
from ondatra_tui.checks.evaluate import CheckResult, evaluate
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.engine.inputs import check_inputs_hash
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.verdicts import cache_key
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import Cache, CachedMeasurements

_KEPT = 50


def is_measured(context: RunContext, model: Model, check: Check, cache: Cache, conn: Connection) -> bool:
    """Whether a check of an unchanged table can be evaluated without measuring it again."""
    if not check.rule or model.judges_new_rows(check):
        return True
    cached = cache.get(cache_key(model, check))
    if cached is None or not _valid_at(context.clock, check, cached):
        return False
    try:
        return check_inputs_hash(context, model, check, conn) == (cached.inputs_hash, False)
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
    for check in model.checks:
        key = cache_key(model, check)
        if not check.rule or key not in old or model.judges_new_rows(check):
            continue
        looks_back = check.rule.metric.window or PATTERNS[check.rule.metric.pattern].compare
        same_inputs = new.get(key, old[key]).inputs_hash == old[key].inputs_hash and not model.reads_of(check).volatile
        if looks_back and same_inputs and _valid_at(clock, check, old[key]):
            carried[key] = old[key]
    return carried


def surviving(model: Model, clock: Clock, cached: Cache, *, altered: bool, new_settings: bool) -> Cache:
    """The measurements that another program's write, or new settings such as a time zone, have not invalidated."""
    valid = Cache({} if altered or new_settings else cached)
    for check in model.checks:
        key = cache_key(model, check)
        if not check.rule or key not in cached:
            continue
        if model.judges_new_rows(check):
            # The last load passed the constraint as it was then. A stricter one is new, and has no rows to judge.
            valid[key] = cached[key]
            if evaluate(check, cached[key].measurements, clock.now).verdict is Verdict.FAIL:
                del valid[key]
        elif PATTERNS[check.rule.metric.pattern].compare and not altered:
            valid[key] = cached[key]
    return valid


def trimmed(model: Model, cached: Cache, results: Sequence[CheckResult], clock: Clock) -> Cache:
    """The measurements to store: those that fail, are open or are reported, and the newest window's unless many.

    An older window that passed is left out, so that an edit of a limit does not judge it.
    """
    stored = Cache()
    for key in dict.fromkeys(cache_key(model, check) for check in model.checks if cache_key(model, check) in cached):
        entry, own = cached[key], [result for result in results if cache_key(model, result.check) == key]
        measurements, checks = entry.measurements, [result.check for result in own]
        newest = [one for one in measurements if one.window == measurements[-1].window or one.overdue]
        still_open = {one.window: one for one in measurements if one.open_until}
        notable = {id(one) for result in own for one in (*result.failures, result.reported)}
        notable.update(map(id, [*still_open.values(), *(newest if len(newest) <= _KEPT else newest[-1:])]))
        if len(newest) > _KEPT:
            entry = entry._replace(valid_between=_until_stale(checks, entry, clock.now))
        if len(newest) > _KEPT or still_open:  # other limits would keep others, or pool an open window with another
            entry = entry._replace(limits=tuple(check.key_with_limits for check in checks))
        stored[key] = entry._replace(measurements=tuple(one for one in measurements if id(one) in notable))
    return stored


def _until_stale(checks: Iterable[Check], entry: CachedMeasurements, now: datetime) -> tuple[int | None, int | None]:
    """The entry's validity, ended when the next group goes stale, since the groups that are still fresh are dropped."""
    newest, ahead = entry.valid_between
    arrivals = [one.newest_at for one in entry.measurements if one.newest_at is not None]
    ages = [float(check.rule.thresholds[0].limit) for check in checks if check.rule] if arrivals else []
    waits = [wait for arrival in arrivals for age in ages if (wait := arrival + age - now.timestamp()) >= 0]
    if not waits:
        return newest, ahead
    stale = wall_micros(datetime.fromtimestamp(now.timestamp() + min(*waits, DAY), now.tzinfo)) + DAY * MICROS + 1
    return newest, min(stale, ahead or stale)
