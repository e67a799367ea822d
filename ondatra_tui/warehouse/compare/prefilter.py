"""Filters out the rows that two large relations share, which is quicker than counting each row on both sides."""

from collections.abc import Mapping

from ondatra_tui.warehouse.compare.row_diff import names
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.state.fingerprint import Fingerprint, exact_values


def without_shared(conn: Connection, left: str, right: str, columns: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the rest of each side, or None if they share few rows or hold a shared row a different number of times."""
    pairs = zip(*(exact_values(columns, side) for side in ("a.", "b.")), strict=True)
    identical = " AND ".join(f"({a}) IS NOT DISTINCT FROM ({b})" for a, b in pairs)

    def content(relation: str) -> Fingerprint:
        return Fingerprint.of(conn, f"(SELECT {names(columns)} FROM {relation})")

    def unmatched(relation: str, other: str) -> tuple[str, int]:
        return conn.stage(f"SELECT a.* FROM {relation} AS a ANTI JOIN {other} AS b ON {identical}")

    only_left, unknown = unmatched(left, right)
    wanted = content(left)
    if wanted.rows < 2 * unknown:
        return None
    stored, added = content(right), content(only_left)
    if stored.apply_delta(added) == wanted:
        return only_left, f"(FROM {right} WHERE false)"
    only_right, _ = unmatched(right, left)
    return (only_left, only_right) if stored.apply_delta(added, content(only_right)) == wanted else None
