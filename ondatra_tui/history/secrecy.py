"""Redacts credentials from users' text before the history stores it."""

import json

from ondatra_tui.sql.tokens import digest
from ondatra_tui.text import masked


def measure_name(key: str) -> str:
    """Redact a metric's key. Keys that differ only in the redacted part stay distinct."""
    name = masked(key)
    return name if name == key else f"{name} #{digest(key)[:6]}"


def to_json(value: object) -> str:
    """Encode as JSON, redacting each string first: redacting the encoded text could remove a quote."""
    return json.dumps(_masked(value))


def _masked(value: object) -> object:
    match value:
        case str():
            return masked(value)
        case [*items]:
            return [_masked(item) for item in items]
        case {**cells}:
            return {masked(str(name)): _masked(cell) for name, cell in cells.items()}
    return value
