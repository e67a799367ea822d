"""Decides which of the measurements in a model's state are still valid, so that they need no scan."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import DAY, MICROS, Clock, wall_micros
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.windows import holiday_of
from ondatra_tui.engine.acceptance import acceptance_key
from ondatra_tui.engine.verdicts import cache_key
from ondatra_tui.project.model import Model
from ondatra_tui.store.state.model_state import CachedMeasurements

Cache = Mapping[str, CachedMeasurements]
_KEPT = 50


def valid_at(clock: Clock, check: Check, cached: CachedMeasurements) -> bool:
    """False for a blocking check's error, which is retried, and once a window closes or a future time comes."""
    if check.blocking and cached.measurements[-1].fixed_verdict is Verdict.ERROR:
        return False
    if cached.limits and acceptance_key(check) not in cached.limits:
        return False
    metric = check.rule and check.rule.metric
    if (
        metric
        and metric.expected
        and any(one.holiday != holiday_of(clock, metric, one.window) for one in cached.measurements)
    ):
        return False
    newest, ahead = cached.valid_between
    return (newest is None or newest <= clock.future_cutoff) and (ahead is None or clock.future_cutoff < ahead)


def carried_over(model: Model, clock: Clock, old: Cache, new: Cache) -> dict[str, CachedMeasurements]:
    """The measurements that look at the past, which a rewrite with identical content leaves as they were."""
    carried = {}
    for check in model.checks:
        key = cache_key(model, check)
        if not check.rule or key not in old or model.judges_new_rows(check):
            continue
        looks_back = check.rule.metric.window or PATTERNS[check.rule.metric.pattern].compare
        same_inputs = new.get(key, old[key]).inputs_hash == old[key].inputs_hash and not model.reads_of(check).volatile
        if looks_back and same_inputs and valid_at(clock, check, old[key]):
            carried[key] = old[key]
    return carried


def surviving(
    model: Model, clock: Clock, cached: Cache, *, altered: bool, new_settings: bool
) -> dict[str, CachedMeasurements]:
    """The measurements that another program's write, or new settings such as a time zone, have not invalidated."""
    valid = {} if altered or new_settings else dict(cached)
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


def trimmed(model: Model, now: datetime, cached: Cache) -> dict[str, CachedMeasurements]:
    """The measurements to store. Of very many, only those that fail, are open or are reported stay."""
    stored = {}
    for key, entry in cached.items():
        measurements = entry.measurements
        if len(measurements) > _KEPT or any(one.open_until for one in measurements):
            checks = [check for check in model.checks if cache_key(model, check) == key]
            # Other limits would keep other measurements, or pool an open window with another one.
            entry = entry._replace(limits=tuple(map(acceptance_key, checks)))
            if len(measurements) > _KEPT:
                entry = entry._replace(
                    measurements=_notable(checks, measurements, now), valid_between=_until_stale(checks, entry, now)
                )
        stored[key] = entry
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


def _notable(checks: Iterable[Check], measurements: Sequence[Measurement], now: datetime) -> tuple[Measurement, ...]:
    results = [evaluate(check, measurements, now) for check in checks]
    notable = {id(one) for result in results for one in (*result.failures, result.reported)}
    notable.update(map(id, {one.window: one for one in measurements if one.open_until}.values()))
    return tuple(one for one in measurements if id(one) in notable)
