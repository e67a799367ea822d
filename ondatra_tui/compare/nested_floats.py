"""Splits a list, struct or map into its floats and the rest, so that the floats can be compared within a tolerance."""

from typing import Any, NamedTuple

from ondatra_tui.sql.types import is_nested
from ondatra_tui.store.connection import duckdb

_NO_FLOATS = "[]::DOUBLE[]"


class Parts(NamedTuple):
    """SQL for the two parts of a value. Values of the same shape have equally many floats, in the same places."""

    shape: str
    floats: str  # a list of DOUBLE, which may be NULL if there are none


def has_nested_floats(type_: str) -> bool:
    return is_nested(type_) and ("DOUBLE" in type_ or "FLOAT" in type_)


def parts(value: str, type_: str) -> Parts:
    """Split a value of this type into its shape and its floats."""
    return _parts(value, duckdb().sqltype(type_), 0)


def _parts(value: str, type_: Any, depth: int) -> Parts:
    match type_.id:
        case "float" | "double":
            return Parts(f"({value} IS NULL)", f"[{value}::DOUBLE]")
        case "list" | "array":
            item = f"_ondatra_item{depth}"
            inner = _parts(item, type_.children[0][1], depth + 1)
            shape, floats = (f"list_transform({value}, lambda {item}: {part})" for part in inner)
            return Parts(shape, f"flatten({floats})")
        case "map":
            values = _parts(f"map_values({value})", duckdb().list_type(type_.children[1][1]), depth)
            return Parts(f"{{keys: map_keys({value}), shapes: {values.shape}}}", values.floats)
        case "struct":
            fields = [
                _parts(f"struct_extract_at({value}, {place})", field, depth)
                for place, (_, field) in enumerate(type_.children, 1)
            ]
            shapes = "".join(f", field{place}: {field.shape}" for place, field in enumerate(fields))
            floats = ", ".join(field.floats for field in fields)
            return Parts(f"{{missing: {value} IS NULL{shapes}}}", f"flatten([{floats}])")
    return Parts(value, _NO_FLOATS)
