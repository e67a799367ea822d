"""Rewrites values so that those which differ only by chance are equal: by the order of keys, or by noise around 0."""

from collections.abc import Mapping, Sequence
from typing import Any

from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_float
from ondatra_tui.store.connection import Connection, duckdb


def canonical(conn: Connection, columns: Mapping[str, str], tables: Sequence[str]) -> str:
    """Return a select list for these columns of the tables."""
    floats = [identifier(name) for name, type_ in columns.items() if is_float(type_)]
    largest = ", ".join(f"coalesce(max(abs({name})) FILTER (isfinite({name})), 0)" for name in floats)
    whole = " UNION ALL ".join(f"SELECT {', '.join(floats)} FROM {table}" for table in tables)
    sizes = dict(zip(floats, conn.row(f"SELECT {largest} FROM ({whole})") if floats else (), strict=True))
    return ", ".join(
        f"{_value(name, duckdb().sqltype(type_), sizes.get(name, 0), 0)} AS {name}"
        for name, type_ in zip(map(identifier, columns), columns.values(), strict=True)
    )


def _value(value: str, type_: Any, size: float, depth: int) -> str:
    """`size` is the largest number in the value's column."""
    if not any(word in str(type_) for word in ("DOUBLE", "FLOAT", "MAP(", "JSON")):
        return value
    item = f"_ondatra_item{depth}"
    match type_.id:
        case "float" | "double":
            # Where terms cancel, what is left is tiny and has only a few significant bits.
            residue = f"{value} / pow(2, floor(log2(abs({value}))) - 16) % 1 = 0"
            tiny = f"abs({value}) <= {min(1e-14 * size, 1e-9)!r}::DOUBLE"
            small = f"CASE WHEN {tiny} THEN 0 WHEN {residue} THEN 0 ELSE {value} END"
            return f"CASE WHEN abs({value}) < 1e-6 THEN {small} ELSE {value} END"
        case "varchar":  # JSON. A VARIANT would round a number of over 18 digits
            in_order = f"coalesce(variant_normalize({value}::VARIANT)::JSON, {value})"
            return rf"CASE WHEN NOT regexp_matches({value}, '\d{{19}}') THEN {in_order} ELSE {value} END"
        case "list" | "array":
            inner = _value(item, type_.children[0][1], size, depth + 1)
            return f"list_transform({value}, lambda {item}: {inner})::{type_}"
        case "map":
            inner = _value(f"{item}.value", type_.children[1][1], size, depth + 1)
            entries = f"list_transform(map_entries({value}), lambda {item}: {{key: {item}.key, value: {inner}}})"
            return f"map_from_entries(list_sort({entries}, 'ASC'))"
        case "struct":
            fields = ", ".join(
                _value(f"struct_extract_at({value}, {place})", field, size, depth)
                for place, (_, field) in enumerate(type_.children, 1)
            )
            return f"CASE WHEN {value} IS NOT NULL THEN row({fields})::{type_} END"
    return value
