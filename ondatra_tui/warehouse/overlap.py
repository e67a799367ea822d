"""Setting aside the rows that two large relations share, which is quicker than counting each row on both sides."""

from collections.abc import Mapping

from ondatra_tui.warehouse import fingerprint
from ondatra_tui.warehouse.cursor import Cursor


def without_shared(cursor: Cursor, left: str, right: str, columns: Mapping[str, str]) -> tuple[str, str] | None:
    """What remains of each. None if they share few rows, or hold one of those a different number of times."""
    pairs = zip(*(fingerprint.exact_values(columns, side) for side in ("a.", "b.")), strict=True)
    identical = " AND ".join(f"({a}) IS NOT DISTINCT FROM ({b})" for a, b in pairs)
    sums = ", ".join(f"coalesce({part.sql}, 0)" for part in fingerprint.parts(columns))

    def totals(relation: str, less: str | None = None) -> tuple[int, ...]:
        figures = cursor.row(f"SELECT {sums} FROM {relation}")
        return tuple(a - b for a, b in zip(figures, totals(less), strict=True)) if less else figures

    def unmatched(relation: str, other: str) -> tuple[str, int]:
        return cursor.stage(f"SELECT a.* FROM {relation} AS a ANTI JOIN {other} AS b ON {identical}")

    only_left, unknown = unmatched(left, right)
    shared = totals(left, less=only_left)
    if shared[0] < unknown:
        return None
    if shared == totals(right):
        return only_left, f"(FROM {right} WHERE false)"
    only_right, _ = unmatched(right, left)
    return (only_left, only_right) if shared == totals(right, less=only_right) else None
