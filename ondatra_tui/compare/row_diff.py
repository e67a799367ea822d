"""Finds the rows that one relation has and another lacks, counting duplicates and allowing for float noise."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers.dataset import FLOAT_NOISE
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import is_float, is_nested
from ondatra_tui.store.connection import Connection, duckdb

_SURPLUS = "_ondatra_surplus"
_FLOATS_PER_QUERY = 8
"""Each float nests the query that pairs rows two levels deeper, and DuckDB limits the depth."""

RELATIVE_NOISE = f"{FLOAT_NOISE} * {{size}}"
"""A tolerance: SQL for the largest gap between two floats of a `size` that still counts as noise."""
ROW_NOISE = f"least({RELATIVE_NOISE}, greatest(1e-4, 1e-13 * {{size}}))"
"""The tolerance for telling rows apart. It is tighter for large values, since 1e-9 of an epoch time is 1.7 seconds."""
_NO_FLOATS = "[]::DOUBLE[]"


def names(columns: Iterable[str], prefix: str = "") -> str:
    return ", ".join(prefix + identifier(column) for column in columns)


def same(columns: Iterable[str]) -> str:
    """The condition that joins relations `a` and `b` on these columns."""
    return " AND ".join(f"a.{name} = b.{name}" for name in map(identifier, columns))


def union(*relations: str) -> str:
    return f"({' UNION ALL BY NAME '.join(f'FROM {relation}' for relation in relations)})"


def matched(rows: str, others: str, condition: str) -> str:
    """Those of `rows`, called a, for which some row b of `others` meets the condition."""
    return f"(SELECT a.* FROM {rows} AS a SEMI JOIN {others} AS b ON {condition})"


def unmatched(rows: str, others: str, condition: str) -> str:
    """Those of `rows`, called a, for which no row b of `others` meets the condition."""
    return f"(SELECT a.* FROM {rows} AS a ANTI JOIN {others} AS b ON {condition})"


def sort_key(columns: Iterable[str], prefix: str = "") -> str:
    """SQL for a value that is equal only for rows that are the same in every way, whatever their collation."""
    return f"create_sort_key(row({names(columns, prefix)}), 'ASC NULLS LAST')"


class Difference(NamedTuple):
    """A row diff. `table` holds each differing row's compared columns, and how many more copies the left side has."""

    table: str
    columns: Mapping[str, str]
    left: int
    right: int

    @property
    def only_left(self) -> str:
        return f"(SELECT {names(self.columns)} FROM {self.table} WHERE {_SURPLUS} > 0)"

    @property
    def only_right(self) -> str:
        return f"(SELECT {names(self.columns)} FROM {self.table} WHERE {_SURPLUS} < 0)"

    def copies(self, side: int) -> str:
        """A relation with every surplus copy of the left (1) or right (-1) side's rows."""
        repeated = f"SELECT *, unnest(range({side} * {_SURPLUS})) FROM {self.table} WHERE {side} * {_SURPLUS} > 0"
        return f"(SELECT {names(self.columns)} FROM ({repeated}))"

    def whole_rows(self, relation: str, side: int, uncompared: Iterable[str] = ()) -> str:
        """Select the surplus rows of the left (1) or right (-1) side, preferring those with `uncompared` values."""
        if not (self.left if side > 0 else self.right):
            return f"FROM {relation} LIMIT 0"
        match = " AND ".join(
            f"{_as('a.' + identifier(name), type_)} IS NOT DISTINCT FROM b.{identifier(name)}"
            for name, type_ in self.columns.items()
        )
        order = ", ".join(f"a.{identifier(name)} IS NULL ASC" for name in uncompared)
        twins = f"PARTITION BY {names(self.columns, 'b.')} {'ORDER BY ' + order if order else ''}"
        return f"""SELECT a.* FROM {relation} AS a JOIN {self.table} AS b ON {match} AND {side} * b.{_SURPLUS} > 0
            QUALIFY row_number() OVER ({twins}) <= {side} * b.{_SURPLUS}"""


def difference(
    conn: Connection, left: str, right: str, columns: Mapping[str, str], tolerance: str | None = ROW_NOISE
) -> Difference:
    """Diff two relations, exactly or within a tolerance. Both sides must cast losslessly to the types in `columns`."""
    cells = comparable(columns)
    sides = f"SELECT {cells}, 1 AS _ondatra_side FROM {left} UNION ALL SELECT {cells}, -1 FROM {right}"
    diff = _netted(conn, sides, columns)
    floats = [name for name, type_ in columns.items() if is_float(type_) or has_nested_floats(type_)]
    if floats and diff.left and diff.right and tolerance:
        return _netted(conn, _without_near_pairs(conn, diff, floats, tolerance), diff.columns)
    return diff


def minus(
    conn: Connection, rows: str, others: str, columns: Mapping[str, str], tolerance: str | None = ROW_NOISE
) -> str:
    """Stage the rows that `others` lacks, copy for copy. They keep the columns that are not compared."""
    return conn.stage(difference(conn, rows, others, columns, tolerance).whole_rows(rows, 1))[0]


def comparable(columns: Mapping[str, str]) -> str:
    """A select list that gives these columns the types in which they are compared."""
    return ", ".join(f"{_as(identifier(name), type_)} AS {identifier(name)}" for name, type_ in columns.items())


def differs(a: str, b: str, type_: str) -> str:
    """The condition that two comparable cells differ by more than float noise."""
    return f"NOT {_alike(a, b, type_, ROW_NOISE)}"


def _as(column: str, type_: str) -> str:
    """Cast a column for comparison without its collation, which may treat 'a' and 'A' as equal."""
    return f"({column}::VARCHAR COLLATE C)" if type_ == "VARCHAR" else f"{column}::{type_}"


def _netted(conn: Connection, sides: str, columns: Mapping[str, str]) -> Difference:
    net = "sum(_ondatra_side)::BIGINT"
    table, rows = conn.stage(
        f"SELECT {names(columns)}, {net} AS {_SURPLUS} FROM ({sides}) GROUP BY ALL HAVING {net} <> 0"
    )
    if not rows:
        return Difference(table, columns, 0, 0)
    left, right = conn.row(f"SELECT sum(greatest({_SURPLUS}, 0)), sum(greatest(-{_SURPLUS}, 0)) FROM {table}")
    return Difference(table, columns, left, right)


def _alike(a: str, b: str, type_: str, tolerance: str) -> str:
    """The condition that two cells are equal but for float noise, which may be inside a nested value."""
    if not has_nested_floats(type_):
        return _near(a, b, tolerance) if is_float(type_) else f"({a} IS NOT DISTINCT FROM {b})"
    left, right = parts(a, type_), parts(b, type_)
    near = _near("_ondatra_two[1]", "_ondatra_two[2]", tolerance)
    far = f"list_filter(list_zip({left.floats}, {right.floats}), lambda _ondatra_two: NOT {near})"
    return f"({left.shape} IS NOT DISTINCT FROM {right.shape} AND coalesce(len({far}), 0) = 0)"


def _near(a: str, b: str, tolerance: str) -> str:
    gap, allowed = f"abs({a} - {b})", tolerance.format(size=f"abs({a})")
    return f"({a} IS NOT DISTINCT FROM {b} OR coalesce(isfinite({gap}) AND {gap} <= {allowed}, false))"


def _without_near_pairs(conn: Connection, diff: Difference, floats: list[str], tolerance: str) -> str:
    """Remove pairs of rows that differ only by float noise.
    Rows are grouped by their other columns, and each float splits the groups at gaps in its sorted values. The two
    sides then pair off in order. Many small steps can make a wide group, so each pair is checked too."""
    others = [identifier(name) for name in diff.columns if name not in floats]
    nested = {name: parts(identifier(name), diff.columns[name]) for name in floats if not is_float(diff.columns[name])}
    others += [value.shape for value in nested.values()]
    # Nested floats split no groups, so they are sorted in single precision first, where noise does not reorder them.
    order = ", ".join([*(f"TRY_CAST({value.floats} AS FLOAT[])" for value in nested.values()), names(floats)])
    rows = f"""SELECT {names(diff.columns)}, sign({_SURPLUS}) AS _ondatra_side,
        dense_rank() OVER ({"ORDER BY " + ", ".join(others) if others else ""}) AS _ondatra_group
        FROM (SELECT *, unnest(range(abs({_SURPLUS}))) FROM {diff.table})"""
    for done, column in enumerate(identifier(name) for name in floats if name not in nested):
        if done and done % _FLOATS_PER_QUERY == 0:
            rows = f"FROM {conn.stage(rows)[0]}"
            if conn.value(f"SELECT count(*) = count(DISTINCT (_ondatra_group, _ondatra_side)) {rows}"):
                break  # no row has a choice of partners left
        window = f"OVER (ORDER BY _ondatra_group, {column})"
        near = _near(column, f"lag({column}) {window}", tolerance)
        joined = f"_ondatra_group = lag(_ondatra_group) {window} AND {near}"
        rows = f"""SELECT * EXCLUDE (_ondatra_gap) REPLACE (sum(_ondatra_gap) {window} AS _ondatra_group)
            FROM (SELECT *, CASE WHEN {joined} THEN 0 ELSE 1 END AS _ondatra_gap FROM ({rows}))"""
    rank = f"row_number() OVER (PARTITION BY _ondatra_group, _ondatra_side ORDER BY {order})"
    ranked = f"SELECT *, {rank} AS _ondatra_rank FROM ({rows})"
    pair = "OVER (PARTITION BY _ondatra_group, _ondatra_rank)"
    close = ", ".join(
        _alike(f"(min({identifier(name)}) {pair})", f"(max({identifier(name)}) {pair})", diff.columns[name], tolerance)
        for name in floats
    )
    return f"SELECT * FROM ({ranked}) QUALIFY count(*) {pair} <> 2 OR list_contains([{close}], false)"


class Parts(NamedTuple):
    """SQL for the two parts of a value. Values of the same shape have equally many floats, in the same places."""

    shape: str
    floats: str  # a list of DOUBLE, which may be NULL if there are none


def has_nested_floats(type_: str) -> bool:
    return is_nested(type_) and ("DOUBLE" in type_ or "FLOAT" in type_)


def parts(value: str, type_: str) -> Parts:
    """Split a value of this type into its shape and its floats."""
    return _parts(value, duckdb().sqltype(type_), 0)


def members(value: str, type_: Any) -> list[tuple[str, str, Any]]:
    """The name, the SQL and the type of each field of a struct, or of each member of a union."""
    if type_.id == "union":  # its first child is the tag
        return [(name, f"union_extract({value}, {literal(name)})", own) for name, own in type_.children[1:]]
    return [(name, f"struct_extract_at({value}, {at})", own) for at, (name, own) in enumerate(type_.children, 1)]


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
        case "struct" | "union":
            fields = [_parts(field, field_type, depth) for _, field, field_type in members(value, type_)]
            shapes = "".join(f", field{place}: {field.shape}" for place, field in enumerate(fields))
            floats = ", ".join(field.floats for field in fields)
            form = f"union_tag({value})" if type_.id == "union" else f"{value} IS NULL"
            return Parts(f"{{form: {form}{shapes}}}", f"flatten([{floats}])")
    return Parts(value, _NO_FLOATS)
