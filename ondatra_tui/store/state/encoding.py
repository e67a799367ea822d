"""Converts a model's state to and from JSON. The keys are part of the database's format."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.marks import ANY_FAILURE
from ondatra_tui.checks.measurement import Measurement, from_plain, to_plain
from ondatra_tui.project.model import Kind
from ondatra_tui.results import TableVersion
from ondatra_tui.store.state.model_state import (
    AggregateStates,
    CachedMeasurements,
    CsvRead,
    InputVersion,
    LoadState,
    Marks,
    ModelState,
    Periods,
)

REJECTED = " rejected"
"""A suffix to a model's key. That row of the state says from when on a first build's windows have failed."""


def encode(state: ModelState) -> str:
    kept = {key: (_to_plain(measurements), *rest) for key, (measurements, *rest) in state.cached.items()}
    baselines = {key: _encode_baseline(baseline) for key, baseline in state.baselines.items()}
    plain: dict[str, object] = {
        "kind": state.kind, "logic": state.logic_hash, "inputs": state.inputs,
        "version": _encode_version(state.version), "kept": kept, "baselines": baselines,
        "marks": _encode_marks(state.marks), "committed_marks": _encode_marks(state.committed_marks),
        "periods": {key: (list(hashes.items()), *rest) for key, (hashes, *rest) in state.periods.items()},
        "loaded_up_to": state.loads.watermark, "late_columns": state.loads.added_columns,
        "lacking": state.loads.lacking, "retired": state.loads.retired, "csv_reads": state.loads.csv_reads,
        "quarantined": state.loads.quarantined,
    }  # fmt: skip
    if state.aggregates.states:
        plain["aggregates"] = _encode_aggregates(state.aggregates)
    return json.dumps(plain, separators=(",", ":"))


def _to_plain(measurements: Iterable[Measurement]) -> list[dict[str, Any]]:
    return list(map(to_plain, measurements))


def _encode_aggregates(aggregates: AggregateStates) -> object:
    """A decimal is stored as text, and no other part of a state is."""
    return aggregates.basis, {
        key: [str(number) if isinstance(number, Decimal) else number for number in state]
        for key, state in aggregates.states.items()
    }


def _decode_aggregates(basis: str, plain: Mapping[str, list[Any]]) -> AggregateStates:
    states = {
        key: tuple(Decimal(number) if isinstance(number, str) else number for number in state)
        for key, state in plain.items()
    }
    return AggregateStates(basis, states)


def _encode_marks(marks: Marks) -> dict[str, object]:
    return {key: _to_plain(measurements) for key, measurements in marks.items()}


def _encode_baseline(baseline: Baseline) -> object:
    """A mapping is stored as pairs, since a histogram's keys may be numbers."""
    return baseline if isinstance(baseline, int) else [(key, _encode_baseline(part)) for key, part in baseline.items()]


def _decode_baseline(plain: Any) -> Any:
    return plain if isinstance(plain, int) else {key: _decode_baseline(part) for key, part in plain}


def _encode_version(version: TableVersion) -> dict[str, object]:
    return {
        "content": version.fingerprint, "rows": version.rows, "columns": version.columns,
        "arrival": version.source_hash, "lineage": version.upstream_hash, "newest": version.newest,
    }  # fmt: skip


def decode(encoded: str) -> ModelState:
    data = json.loads(encoded)
    if "accepted" in data:
        data = _from_format_1(data)
    version = data["version"]
    return ModelState(
        Kind(data["kind"]),
        data["logic"],
        {name: InputVersion(*fields) for name, fields in data["inputs"].items()},
        TableVersion(
            version["content"],
            version["rows"],
            tuple(map(tuple, version["columns"])),
            version["arrival"],
            version["lineage"],
            version["newest"],
        ),
        cached={
            key: CachedMeasurements(tuple(map(from_plain, stored)), inputs_hash, tuple(span), tuple(limits))
            for key, (stored, inputs_hash, span, limits) in data["kept"].items()
        },
        marks=_decode_marks(data["marks"]),
        committed_marks=_decode_marks(data["committed_marks"]),
        periods={key: Periods(dict(hashes), *rest) for key, (hashes, *rest) in data["periods"].items()},
        baselines={key: _decode_baseline(plain) for key, plain in data["baselines"].items()},
        loads=LoadState(
            data["loaded_up_to"],
            tuple(map(tuple, data["late_columns"])),
            dict(data.get("lacking", {})),
            tuple(data.get("retired", ())),
            {key: CsvRead(*read) for key, read in data.get("csv_reads", {}).items()},
            data.get("quarantined", 0),
        ),
        aggregates=_decode_aggregates(*data.get("aggregates", ("", {}))),
    )


def _decode_marks(plain: Mapping[str, list[dict[str, Any]]]) -> Marks:
    return {key: tuple(map(from_plain, measurements)) for key, measurements in plain.items()}


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept no accepted values. Its windows and its NO_OVERLAP were defined otherwise, so are measured anew."""
    kept = {
        key: [*entry, ()]
        for key, entry in data["kept"].items()
        if not key.startswith("no_overlap(") and not any("end" in measurement for measurement in entry[0])
    }
    marks = {key: [to_plain(ANY_FAILURE)] for key in data["accepted"]}
    return data | {"kept": kept, "marks": marks, "committed_marks": {}, "periods": {}}


def encode_rejected(since: Mapping[str, datetime]) -> str:
    return json.dumps({column: moment.isoformat() for column, moment in since.items()})


def decode_rejected(encoded: str) -> dict[str, datetime]:
    return {column: datetime.fromisoformat(moment) for column, moment in json.loads(encoded).items()}
