"""Counts the rows and cells that differ between two versions of a table, matching rows by a key if there is one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ondatra_tui.compare.prefilter import without_aligned, without_shared
from ondatra_tui.compare.preview import SAMPLE_ROWS, excerpt
from ondatra_tui.compare.row_diff import Difference, comparable, difference, differs, members, names, unmatched
from ondatra_tui.diff_results import RowExamples, TableDiff
from ondatra_tui.results import RowSet
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import is_float
from ondatra_tui.store.connection import Connection, duckdb

LARGE_ROWS = 50_000
"""From this size it pays to set the shared rows aside first."""
_RANK = "_ondatra_rank"


def table_diff(conn: Connection, before: str, after: str, columns: Mapping[str, str], key: Sequence[str]) -> TableDiff:
    """Compare two relations on `columns`, to whose types both must cast losslessly.

    Equal rows cancel first. What is left of a key on both sides then pairs off as changed rows, so a key may be
    repeated or NULL.
    """
    rows_before, rows_after = conn.count(before), conn.count(after)
    counts = TableDiff(rows_before, rows_after, rows_after, rows_before, key=tuple(key))
    if not columns or not rows_before or not rows_after:
        added, removed = (excerpt(conn, conn.columns(side), side, SAMPLE_ROWS) for side in (after, before))
        return replace(counts, examples=RowExamples(added, removed))
    # As values, a month equals 30 days.
    columns = {name: "VARCHAR" if "INTERVAL" in type_ else type_ for name, type_ in columns.items()}
    left, right = (f"(SELECT {comparable(columns)} FROM {side})" for side in (after, before))
    cells = _canonical(conn, columns, [left, right])
    if min(rows_before, rows_after) >= LARGE_ROWS:
        aligned = without_aligned(conn, left, right, columns) if rows_before == rows_after else None
        left, right = aligned or without_shared(conn, left, right, columns) or (left, right)
    diff = difference(conn, f"(SELECT {cells} FROM {left})", f"(SELECT {cells} FROM {right})", columns)
    counts = replace(counts, added=diff.left, removed=diff.right)
    if key and diff.left and diff.right:
        return _paired_by_key(conn, diff, counts)
    examples = RowExamples(*(_first(conn, columns, diff.copies(side), [*key, *columns]) for side in (1, -1)))
    return replace(counts, examples=examples)


def _paired_by_key(conn: Connection, diff: Difference, counts: TableDiff) -> TableDiff:
    columns, key = diff.columns, counts.key
    rank = f"row_number() OVER (PARTITION BY {names(key)} ORDER BY {_ascending(list(columns))}) AS {_RANK}"
    new, old = (conn.stage(f"SELECT *, {rank} FROM {diff.copies(side)}")[0] for side in (1, -1))
    match = " AND ".join(f"a.{name} IS NOT DISTINCT FROM b.{name}" for name in map(identifier, [*key, _RANK]))
    tests = [differs(f"a.{identifier(name)}", f"b.{identifier(name)}", type_) for name, type_ in columns.items()]
    joined, any_cell = f"{new} AS a JOIN {old} AS b ON {match}", " OR ".join(tests)
    tallies = ", ".join(f"count(*) FILTER ({test})" for test in [any_cell, *tests])
    pairs, changed, *cells = conn.row(f"SELECT count(*), {tallies} FROM {joined}")
    order = [*key, _RANK]
    added, removed = (_first(conn, columns, unmatched(*sides, match), order) for sides in ((new, old), (old, new)))
    was, now = (_first(conn, columns, f"(SELECT {side}.* FROM {joined} WHERE {any_cell})", order) for side in "ba")
    return replace(
        counts,
        added=diff.left - pairs,
        removed=diff.right - pairs,
        changed=changed,
        cells={name: count for name, count in zip(columns, cells, strict=True) if count},
        examples=RowExamples(added, removed, was, now),
    )


def _first(conn: Connection, columns: Mapping[str, str], relation: str, order: Sequence[str]) -> RowSet:
    return excerpt(conn, columns, f"{relation} ORDER BY {_ascending(order)}", SAMPLE_ROWS)


def _ascending(columns: Sequence[str]) -> str:
    return ", ".join(f"{identifier(name)} ASC NULLS LAST" for name in dict.fromkeys(columns))


def _canonical(conn: Connection, columns: Mapping[str, str], tables: Sequence[str]) -> str:
    """A select list that removes what is no change: float noise around zero, and the order of keys in a map or JSON."""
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
            fields = ", ".join(_value(field, own, size, depth) for _, field, own in members(value, type_))
            return f"CASE WHEN {value} IS NOT NULL THEN row({fields})::{type_} END"
        case "union":
            held = {name: _value(member, own, size, depth) for name, member, own in members(value, type_)}
            cases = (f"WHEN {literal(tag)} THEN union_value({identifier(tag)} := {held[tag]})::{type_}" for tag in held)
            return f"CASE union_tag({value}) {' '.join(cases)} END"
    return value
