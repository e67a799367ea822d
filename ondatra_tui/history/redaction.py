"""Redacts credentials from users' text before the history stores it."""

import json

from ondatra_tui.hashing import digest
from ondatra_tui.redaction import redact


def metric_name(key: str) -> str:
    """Redact a metric's key. Keys that differ only in the redacted part stay distinct."""
    name = redact(key)
    return name if name == key else f"{name} #{digest(key)[:6]}"


def to_json(value: object) -> str:
    """Encode as JSON, redacting each string first: redacting the encoded text could remove a quote."""
    return json.dumps(_redact_nested(value))


def _redact_nested(value: object) -> object:
    match value:
        case str():
            return redact(value)
        case [*items]:
            return [_redact_nested(item) for item in items]
        case {**cells}:
            return {redact(str(name)): _redact_nested(cell) for name, cell in cells.items()}
    return value
