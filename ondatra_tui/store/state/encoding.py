"""Converts a model's state to and from JSON."""

import json
from typing import Any

import msgspec

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.measurement import from_plain, to_plain
from ondatra_tui.store.state.model_state import Baselines, Cache, CachedMeasurements, ModelState


def encode(state: ModelState) -> str:
    # The standard library writes the text, since msgspec would store a NaN as null.
    return json.dumps(msgspec.to_builtins(state, enc_hook=_to_plain), separators=(",", ":"))


def decode(encoded: str) -> ModelState:
    return msgspec.convert(json.loads(encoded), ModelState, dec_hook=_from_plain)


def _to_plain(part: Cache | Baselines) -> object:
    if isinstance(part, Baselines):
        return {key: _as_pairs(baseline) for key, baseline in part.items()}
    return {key: [list(map(to_plain, measurements)), *rest] for key, (measurements, *rest) in part.items()}


def _from_plain(kind: type, plain: Any) -> Cache | Baselines:
    if kind is Baselines:
        return Baselines({key: _from_pairs(pairs) for key, pairs in plain.items()})
    return Cache(
        (key, CachedMeasurements(tuple(map(from_plain, measurements)), inputs_hash, tuple(span), tuple(limits)))
        for key, (measurements, inputs_hash, span, limits) in plain.items()
    )


def _as_pairs(baseline: Baseline) -> object:
    """A mapping is stored as pairs, since a histogram's keys may be numbers."""
    return baseline if isinstance(baseline, int) else [(key, _as_pairs(part)) for key, part in baseline.items()]


def _from_pairs(plain: Any) -> Any:
    return plain if isinstance(plain, int) else {key: _from_pairs(part) for key, part in plain}
