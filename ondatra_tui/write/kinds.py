"""One class for each incremental kind. A kind's traits are its row in the table `Kind`, in project/model.py."""

from ondatra_tui.compare.row_diff import difference, names, same
from ondatra_tui.project.model import Kind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.write.account import Account
from ondatra_tui.write.holds import ShrunkGroups
from ondatra_tui.write.incremental import Delta, IncrementalLoad

_LARGE_GROUP = 10


class Append(IncrementalLoad):
    """Adds the rows whose key is new. One that has no key is a `KeylessAppend`."""

    def delta(self, state: LoadState) -> Delta:
        matched, known = self._with_keys_of(self.stored, self.result)
        added, loaded = self.conn.stage(
            f"SELECT a.* FROM {self.result} AS a ANTI JOIN {matched} AS b ON {same(self.keys)}"
        )
        differing = self._count_pairs(matched, self.differs) if known else 0
        if differing:
            pairs = f"{self.result} AS a JOIN {matched} AS b ON {same(self.keys)} AND {self.differs}"
            self.ignored_days = self.days_of(f"(SELECT a.* FROM {pairs} UNION ALL SELECT b.* FROM {pairs})")
        return Delta(added, Account(loaded, self.rows - loaded - differing, differing=differing))


class Merge(IncrementalLoad):
    """Replaces rows by key, but for unchanged and older ones. A column that the result lacks keeps its values."""

    def delta(self, state: LoadState) -> Delta:
        matched, known = self._with_keys_of(self.stored, self.result)
        is_older = self.is_older("a", "b")
        older = self._count_pairs(matched, is_older) if known and self.model.cursor_column else 0
        added, loaded = self.conn.stage(
            f"SELECT {self.merged_cells} FROM {self.result} AS a LEFT JOIN {matched} AS b ON {same(self.keys)} "
            f"WHERE {self.differs} AND NOT {is_older}"
        )
        account = Account(loaded, self.rows - loaded - older, older=older)
        return Delta(added, account, *self._with_keys_of(matched, added))


class Partition(IncrementalLoad):
    """Replaces the groups in which the result differs from the table."""

    def delta(self, state: LoadState) -> Delta:
        matched, _ = self._with_keys_of(self.stored, self.result)
        differing = difference(self.conn, self.result, matched, self.brought, tolerance=None).table
        added, loaded = self._with_keys_of(self.result, differing)
        return Delta(added, Account(loaded, self.rows - loaded), *self._with_keys_of(matched, differing))

    def shrunk_groups(self, delta: Delta) -> ShrunkGroups:
        """The groups of ten or more rows of which this load would take over half."""
        label = " || ', ' || ".join(f"{literal(f'{key} = ')} || {identifier(key)}::VARCHAR" for key in self.keys)
        keys, rows = names(self.keys), "_ondatra_rows"
        old, new = (
            f"(SELECT {keys}, count(*) AS {rows} FROM {side} GROUP BY ALL)" for side in (delta.removed, delta.added)
        )
        groups = self.conn.rows(
            f"SELECT {label}, a.{rows}, b.{rows} FROM {old} AS a JOIN {new} AS b USING ({keys}) "
            f"WHERE a.{rows} >= {_LARGE_GROUP} AND b.{rows} * 2 < a.{rows} ORDER BY ALL ASC"
        )
        return ShrunkGroups(groups)


LOADS = {Kind.APPEND: Append, Kind.MERGE: Merge, Kind.PARTITION: Partition}
