"""The forms in which the history stores text and JSON. Credentials are redacted first."""

import json
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import msgspec

from ondatra_tui.hashing import digest
from ondatra_tui.redaction import redact

T = TypeVar("T", bound=NamedTuple)


def metric_name(key: str) -> str:
    """Redact a metric's key. Keys that differ only in the redacted part stay distinct."""
    name = redact(key)
    return name if name == key else f"{name} #{digest(key)[:6]}"


def to_json(value: object) -> str:
    """Encode as JSON, redacting each string first: redacting the encoded text could remove a quote."""
    return json.dumps(_redact_nested(value))


def from_object(stored: Mapping[str, object], cls: type[T]) -> T:
    """Decode a named tuple. It is stored as an object, so that people can read and query it."""
    return msgspec.convert([stored[name] for name in cls._fields if name in stored], cls)


def _redact_nested(value: object) -> object:
    match value:
        case str():
            return redact(value)
        case [*items]:
            return [_redact_nested(item) for item in items]
        case {**cells}:
            return {redact(str(name)): _redact_nested(cell) for name, cell in cells.items()}
    return value
