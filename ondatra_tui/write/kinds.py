"""One class for each incremental kind. A kind's traits are its row in the table `Kind`, in project/model.py."""

from ondatra_tui.compare.row_diff import difference, same
from ondatra_tui.project.model import Kind
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.write.account import Account
from ondatra_tui.write.incremental import Delta, IncrementalLoad
from ondatra_tui.write.watermark import ahead_of_clock


class Append(IncrementalLoad):
    """Adds the rows whose key is new. One that has no key is a `KeylessAppend`."""

    kind = Kind.APPEND

    def delta(self, state: LoadState) -> Delta:
        matched, known = self._with_keys_of(self.stored, self.result)
        added, loaded = self.conn.stage(
            f"SELECT a.* FROM {self.result} AS a ANTI JOIN {matched} AS b ON {same(self.keys)}"
        )
        differing = self._count_pairs(matched, self.differs) if known else 0
        return Delta(added, Account(loaded, self.rows - loaded - differing, differing=differing))


class Merge(IncrementalLoad):
    """Replaces rows by key, but for unchanged and older ones. A column that the result lacks keeps its values."""

    kind = Kind.MERGE
    updates_rows = True

    def is_older(self, row: str, other: str) -> str:
        if not (cursor := self.model.cursor_column):
            return "false"
        position = identifier(cursor)
        ahead = ahead_of_clock(f"{other}.{position}", self.columns[cursor], self.clock)
        return f"coalesce({row}.{position} < {other}.{position} AND NOT {ahead}, false)"

    def delta(self, state: LoadState) -> Delta:
        matched, known = self._with_keys_of(self.stored, self.result)
        is_older = self.is_older("a", "b")
        older = self._count_pairs(matched, is_older) if known and self.model.cursor_column else 0
        cells = ", ".join(f"{'a' if name in self.brought else 'b'}.{identifier(name)}" for name in self.columns)
        added, loaded = self.conn.stage(
            f"SELECT {cells} FROM {self.result} AS a LEFT JOIN {matched} AS b ON {same(self.keys)} "
            f"WHERE {self.differs} AND NOT {is_older}"
        )
        account = Account(loaded, self.rows - loaded - older, older=older)
        return Delta(added, account, *self._with_keys_of(matched, added))


class Partition(IncrementalLoad):
    """Replaces the groups in which the result differs from the table."""

    kind = Kind.PARTITION

    def delta(self, state: LoadState) -> Delta:
        matched, _ = self._with_keys_of(self.stored, self.result)
        differing = difference(self.conn, self.result, matched, self.brought, tolerance=None).table
        added, loaded = self._with_keys_of(self.result, differing)
        return Delta(added, Account(loaded, self.rows - loaded), *self._with_keys_of(matched, differing))


LOADS = {load.kind: load for load in IncrementalLoad.__subclasses__()}
