"""An exact count of distinct values, which is the dearest part of most scans."""

from ondatra_tui.checks.recipe import Part, extreme
from ondatra_tui.sql.types import Columns, is_integer

LARGE = 200_000
"""Above this many rows a hash table is quicker alone than in the shared scan."""

_MAX_BITS = 2**29
_BITS_A_ROW = 64


class DistinctCount:
    """Integers that lie close together are ticked off in a bit string, and need no hash table."""

    def __init__(self, part: Part, columns: Columns, rows: int) -> None:
        """`rows` is 0 where it is not known."""
        self.part, self.rows = part, rows
        self.column = part.distinct_of or ""
        type_ = columns[part.column] if part.column else ""
        self.ticks = rows > 0 and is_integer(type_) and type_ not in {"UBIGINT", "HUGEINT", "UHUGEINT"}
        self.mask = min(2 ** rows.bit_length(), _MAX_BITS) - 1

    @property
    def shared(self) -> list[Part]:
        """What it asks of the scan that all checks share. The range is not known yet, so the bit string wraps round."""
        if self.ticks:
            wrapped = _ticked(f"{self.column}::BIGINT & {self.mask}", 0, self.mask)
            return [extreme("min", self.column), extreme("max", self.column), wrapped]
        return [] if self.rows > LARGE else [self.part]

    def finish(self, figures: list[int]) -> int | Part:
        """The count, from the values of `shared`, or else the part that gives it in a scan of its own."""
        if not self.ticks:
            return figures[0] if figures else self.part
        low, high, ticked = figures
        if low is None:
            return 0
        if high - low <= self.mask:  # no two values can have shared a bit
            return ticked
        dense = high - low < min(_MAX_BITS, _BITS_A_ROW * self.rows)
        return _ticked(f"{self.column}::BIGINT", low, high) if dense else self.part


def _ticked(value: str, low: int, high: int) -> Part:
    return Part(f"bit_count(bitstring_agg({value}, ({low})::BIGINT, ({high})::BIGINT))")
