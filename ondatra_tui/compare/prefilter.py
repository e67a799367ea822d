"""Filters out the rows that two large relations share, which is quicker than counting each row on both sides."""

from collections.abc import Mapping

from ondatra_tui.compare.row_diff import comparable, matched, names, unmatched
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.fingerprint import Fingerprint, exact_values

_PROBE_ROWS = 2048


def without_aligned(conn: Connection, left: str, right: str, columns: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the rest of two equally long relations, less the rows that are equal and in the same position.

    That needs no hash table, and suits an edit to an expression. None if the first rows show that it does not pay.
    """
    identical = _identical(columns)

    def unequal(limit: str) -> str:
        return f"(FROM {left} {limit}) AS a POSITIONAL JOIN (FROM {right} {limit}) AS b WHERE NOT ({identical})"

    if 2 * conn.count(unequal(f"LIMIT {_PROBE_ROWS}")) > _PROBE_ROWS:
        return None
    cells = {side: {f"{side}{at}": identifier(name) for at, name in enumerate(columns)} for side in "ab"}
    both = ", ".join(f"{side}.{name} AS {alias}" for side in cells for alias, name in cells[side].items())
    rest, _ = conn.stage(f"SELECT {both} FROM {unequal('')}")
    only_left, only_right = (", ".join(f"{alias} AS {name}" for alias, name in cells[side].items()) for side in cells)
    return f"(SELECT {only_left} FROM {rest})", f"(SELECT {only_right} FROM {rest})"


def without_shared(conn: Connection, left: str, right: str, columns: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the rest of each side, or None if they share few rows or hold a shared row a different number of times."""
    identical = _identical(columns)

    def content(relation: str) -> Fingerprint:
        return Fingerprint.of(conn, f"(SELECT {names(columns)} FROM {relation})")

    only_left, unknown = conn.stage(unmatched(left, right, identical))
    wanted = content(left)
    if wanted.rows < 2 * unknown:
        return None
    stored, added = content(right), content(only_left)
    if stored.apply_delta(added) == wanted:
        return only_left, f"(FROM {right} WHERE false)"
    only_right, _ = conn.stage(unmatched(right, left, identical))
    return (only_left, only_right) if stored.apply_delta(added, content(only_right)) == wanted else None


def without_equal_parts(conn: Connection, left: str, right: str, columns: Mapping[str, str], part: str) -> list[str]:
    """Return the rest of each side, less the parts whose fingerprints are equal. It suits a change to a few days."""
    sides = [f"(SELECT {comparable(columns)} FROM {side})" for side in (left, right)]
    figures = ", ".join(aggregate.sql for aggregate in Fingerprint.aggregates(columns))
    both = " UNION ALL ".join(f"SELECT {part} AS _ondatra_part, {figures} FROM {side} GROUP BY 1" for side in sides)
    unequal = "AS t(_ondatra_part, size, content) GROUP BY _ondatra_part, size, content HAVING count(*) = 1"
    parts, _ = conn.stage(f"SELECT _ondatra_part FROM ({both}) {unequal}")
    return [matched(side, parts, f"{part} IS NOT DISTINCT FROM _ondatra_part") for side in sides]


def _identical(columns: Mapping[str, str]) -> str:
    pairs = zip(*(exact_values(columns, side) for side in ("a.", "b.")), strict=True)
    return " AND ".join(f"({a}) IS NOT DISTINCT FROM ({b})" for a, b in pairs)
