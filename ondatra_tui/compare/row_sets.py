"""Operations on relations as bags of rows, which fall into groups by some identifying columns."""

from collections.abc import Mapping

from ondatra_tui.compare.prefilter import without_aligned, without_shared
from ondatra_tui.compare.row_diff import ROW_NOISE, comparable, difference, names
from ondatra_tui.compare.table_diff import LARGE_ROWS
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.connection import Connection


class RowSets:
    """Compares rows on the `compared` columns, and groups by `identity`. Without that, all rows are one group."""

    def __init__(
        self, conn: Connection, compared: Mapping[str, str], identity: Mapping[str, str], *, exact: bool = False
    ) -> None:
        self.conn = conn
        self.compared = compared
        self.identity = identity
        self.tolerance = None if exact else ROW_NOISE

    @property
    def same_identity(self) -> str:
        """The condition that the rows `a` and `b` are of one group."""
        cells = (
            [f"TRY_CAST({side}.{identifier(name)} AS {type_})" for side in "ab"]
            for name, type_ in self.identity.items()
        )
        return " AND ".join(" IS NOT DISTINCT FROM ".join(pair) for pair in cells) or "true"

    def staged(self, rows: str) -> str:
        return self.conn.stage(f"FROM {rows}")[0]

    def minus(self, rows: str, others: str) -> str:
        """Stages the rows that `others` lacks, copy for copy."""
        diff = difference(self.conn, rows, others, self.compared, self.tolerance)
        return self.conn.stage(diff.whole_rows(rows, 1) if diff.left else f"FROM {rows} LIMIT 0")[0]

    def within(self, rows: str, others: str) -> str:
        """The rows of the groups that `others` has."""
        return f"(SELECT a.* FROM {rows} AS a SEMI JOIN {others} AS b ON {self.same_identity})"

    def outside(self, rows: str, others: str, condition: str = "true") -> str:
        """The rows `a` for which `others` has no row `b` of their group that meets the condition."""
        return f"(SELECT a.* FROM {rows} AS a ANTI JOIN {others} AS b ON {self.same_identity} AND {condition})"

    def differing(self, left: str, right: str, rows: tuple[int, int]) -> str:
        """The compared columns of the rows that only one side has. `rows` are the sizes of the sides."""
        conn, columns = self.conn, self.compared
        sides = f"(SELECT {comparable(columns)} FROM {left})", f"(SELECT {comparable(columns)} FROM {right})"
        if min(rows) >= LARGE_ROWS:
            aligned = without_aligned(conn, *sides, columns) if rows[0] == rows[1] else None
            sides = aligned or without_shared(conn, *sides, columns) or sides
        return f"(SELECT {names(columns)} FROM {difference(conn, *sides, columns, self.tolerance).table})"
