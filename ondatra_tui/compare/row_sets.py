"""Operations on relations as bags of rows, which fall into groups by some identifying columns."""

from collections.abc import Mapping

from ondatra_tui.compare.row_diff import ROW_NOISE, comparable, difference, names
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.fingerprint import Fingerprint

_PARTS = 100_000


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

    def differing(self, left: str, right: str, time: str | None) -> str:
        """The compared columns of the rows that only one side has.

        Parts whose fingerprints are equal are left out first. A part is a day, if there is a `time` column.
        """
        columns = self.compared
        part = (
            f"TRY_CAST({identifier(time)} AS DATE)" if time else f"hash({names(self.identity or columns)}) % {_PARTS}"
        )
        sides = [f"(SELECT {comparable(columns)} FROM {side})" for side in (left, right)]
        figures = ", ".join(aggregate.sql for aggregate in Fingerprint.aggregates(columns))
        both = " UNION ALL ".join(f"SELECT {part} AS _ondatra_part, {figures} FROM {side} GROUP BY 1" for side in sides)
        unmatched = "AS t(_ondatra_part, size, content) GROUP BY _ondatra_part, size, content HAVING count(*) = 1"
        parts = self.staged(f"(SELECT _ondatra_part FROM ({both}) {unmatched})")
        left, right = (
            f"(FROM {side} SEMI JOIN {parts} ON {part} IS NOT DISTINCT FROM _ondatra_part)" for side in sides
        )
        return f"(SELECT {names(columns)} FROM {difference(self.conn, left, right, columns, self.tolerance).table})"
