"""Decides which of the measurements in a model's state are still valid, so that they need no scan."""

from collections.abc import Mapping

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.engine.verdicts import cache_key, judges_new_rows
from ondatra_tui.project.model import Model
from ondatra_tui.warehouse.state.model_state import CachedMeasurements

Cache = Mapping[str, CachedMeasurements]
_KEPT_WINDOWS = 400


def valid_at(clock: Clock, check: Check, cached: CachedMeasurements) -> bool:
    """False for a blocking check's error, which is retried, and once the clock passes a value that was ahead of it."""
    if check.blocking and cached.measurements[-1].fixed_verdict is Verdict.ERROR:
        return False
    newest, ahead = cached.valid_between
    return (newest is None or newest <= clock.future_cutoff) and (ahead is None or clock.future_cutoff < ahead)


def carried_over(model: Model, clock: Clock, old: Cache, new: Cache) -> dict[str, CachedMeasurements]:
    """The measurements that look at the past, which a rewrite with identical content leaves as they were."""
    carried = {}
    for check in model.checks:
        key = cache_key(model, check)
        if not check.rule or key not in old or judges_new_rows(model, check):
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
        if judges_new_rows(model, check):
            # The last load passed the constraint as it was then. A stricter one is new, and has no rows to judge.
            valid[key] = cached[key]
            if evaluate(check, cached[key].measurements, clock.now).verdict is Verdict.FAIL:
                del valid[key]
        elif PATTERNS[check.rule.metric.pattern].compare and not altered:
            valid[key] = cached[key]
    return valid


def trimmed(cached: CachedMeasurements) -> CachedMeasurements:
    """After a long catch-up, keeps the latest windows and any earlier one that has sample rows."""
    early, late = cached.measurements[:-_KEPT_WINDOWS], cached.measurements[-_KEPT_WINDOWS:]
    return cached._replace(measurements=(*(window for window in early if window.sample), *late))
