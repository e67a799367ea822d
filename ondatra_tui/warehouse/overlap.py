"""Setting aside the rows that two large relations share, in a third of the time that comparing them takes."""

from collections.abc import Mapping

from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.fingerprint import row_hash


def without_shared(cursor: Cursor, left: str, right: str, columns: Mapping[str, str]) -> tuple[str, str] | None:
    """What remains of each. None if they share few rows, or hold one of those a different number of times.

    Rows are matched by their hashes, and what is set aside must then add up alike on both sides. It does not if a
    new row was taken for a shared one.
    """
    hashed = row_hash(columns)

    def totals(relation: str, less: str | None = None) -> tuple[int, ...]:
        figures = cursor.row(f"SELECT count(*), coalesce(sum({hashed}), 0) FROM {relation}")
        return tuple(a - b for a, b in zip(figures, totals(less), strict=True)) if less else figures

    def unmatched(relation: str, other: str) -> tuple[str, int]:
        hashes = f"(SELECT {hashed} AS _ondatra_hash FROM {other})"
        return cursor.stage(f"SELECT a.* FROM {relation} AS a ANTI JOIN {hashes} ON _ondatra_hash = {hashed}")

    only_left, unknown = unmatched(left, right)
    shared = totals(left, less=only_left)
    if shared[0] < unknown:
        return None
    if shared == totals(right):
        return only_left, f"(FROM {right} WHERE false)"
    only_right, _ = unmatched(right, left)
    return (only_left, only_right) if shared == totals(right, less=only_right) else None
