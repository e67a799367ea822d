"""Users' text as the history keeps it: without credentials."""

import json

from ondatra_tui.sql.tokens import digest
from ondatra_tui.text import masked


def measure_name(key: str) -> str:
    """A measure's key. Two that differ only in what is masked stay apart."""
    name = masked(key)
    return name if name == key else f"{name} #{digest(key)[:6]}"


def to_json(value: object) -> str:
    """Each text is masked on its own, as a mask laid over the encoded whole could swallow a quote."""
    return json.dumps(_masked(value))


def _masked(value: object) -> object:
    match value:
        case str():
            return masked(value)
        case [*items]:
            return [_masked(each) for each in items]
        case {**cells}:
            return {masked(str(name)): _masked(each) for name, each in cells.items()}
    return value
