"""Works out what a load does to the rows that are in quarantine already. That depends on what identifies a row."""

from typing import NamedTuple

from ondatra_tui.compare.row_diff import difference, minus, names, union, unmatched
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.write.incremental import IncrementalLoad
from ondatra_tui.write.staging import Staged


class SettledLoad(NamedTuple):
    """The rows of a load and of the quarantine, as relations. `set_aside` and `kept` have their failed checks."""

    added: str
    removed: str | None
    set_aside: str  # the offending rows that were not in quarantine before
    kept: str  # the quarantined rows that stay
    released: int = 0


class Settlement:
    """Settles a load with the quarantined rows, of which some are still `failing` and some are now `passing`."""

    def __init__(self, load: IncrementalLoad, failing: str, passing: str, state: LoadState) -> None:
        self.load = load
        self.failing = failing
        self.passing = passing
        self.quarantined = union(failing, passing)
        self.late_columns = {*load.new_columns, *(name for group in state.added_columns for name in group)}

    def settle(self, clean: str, offending: str, removed: str | None) -> SettledLoad:
        """Takes the rows that the load would add, split by the checks, and those that it would remove."""
        if self.load.model.unique_key:
            return self._by_key(clean, offending)
        if removed:
            return self._by_group(clean, offending, removed)
        # Without a key no correction can be recognised, so a quarantined row stays even if it passes.
        added, set_aside = self.without(clean, self.passing), self.without(offending, self.failing)
        return SettledLoad(added, None, set_aside, self.quarantined)

    def without(self, rows: str, known: str) -> str:
        """The rows that `known` lacks, copy for copy. One from before a column came is recognised without it."""
        conn = self.load.conn
        compared = {
            name: type_
            for name, type_ in self.load.brought.items()
            if name not in self.late_columns or conn.exists(self.quarantined, f"{identifier(name)} IS NOT NULL")
        }
        return minus(conn, rows, known, compared or self.load.columns)

    def _by_key(self, clean: str, offending: str) -> SettledLoad:
        """A later row with its key replaces a quarantined row, which is loaded if it passes first."""
        load, outside = self.load, self.load.outside
        differs, newer = load.differs, load.is_older("b", "a")
        failing = outside(self.failing, load.offered, f"{differs} AND NOT {newer}")
        passing = outside(self.passing, load.offered, f"NOT {newer}")
        # The table may have the key too, as when someone has corrected the row by hand.
        outdated = f"NOT ({differs}) OR {load.is_older('a', 'b')}" if load.updates_rows else "true"
        failing, passing = (outside(rows, load.stored, outdated) for rows in (failing, passing))

        filled = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in load.model.identifying_columns)
        loadable = f"{filled} AND count(*) OVER (PARTITION BY {names(load.keys)}) = 1"
        released, count = load.conn.stage(f"SELECT {names(load.columns)} FROM {passing} QUALIFY {loadable}")
        kept = union(failing, f"(FROM {passing} QUALIFY NOT ({loadable}))")
        added = union(outside(clean, released), released)
        set_aside = outside(outside(offending, released), failing)
        return SettledLoad(added, load.within(load.stored, added), set_aside, kept, count)

    def _by_group(self, clean: str, offending: str, removed: str) -> SettledLoad:
        """A delivered group is sorted afresh, unless it equals its stored and quarantined rows."""
        load, offered = self.load, union(clean, offending)
        failing = load.within(self.failing, offered)
        changed = difference(load.conn, offered, union(removed, failing), load.brought, tolerance=None).table
        kept = union(load.outside(self.quarantined, load.offered), load.outside(failing, changed))
        added, removed, set_aside = (load.within(rows, changed) for rows in (clean, removed, offending))
        return SettledLoad(added, removed, set_aside, kept)


def settle_misfits(
    load: IncrementalLoad, stored: Staged | None, delivered: Staged | None
) -> tuple[list[str], list[str]]:
    """Of the rows with text that does not fit a stored column, those that are new in quarantine and those that stay."""

    def outliving(rows: str, others: str, supersedes: str = f"NOT {load.is_older('b', 'a')}") -> str:
        same_key = " AND ".join(f"a.{key}::VARCHAR = b.{key}::VARCHAR" for key in map(identifier, load.keys))
        return unmatched(rows, others, f"{same_key} AND {supersedes}") if load.keys else rows

    if not delivered:
        return [], [outliving(stored.relation, load.offered)] if stored else []
    rows = delivered.relation
    if load.model.unique_key:
        rows = outliving(rows, load.offered)
        rows = outliving(rows, load.stored, load.is_older("a", "b") if load.updates_rows else "true")
    if not stored:
        return [rows], [rows]
    shared = {name: "VARCHAR" for name in delivered.columns if name in stored.columns}
    new = minus(load.conn, rows, stored.relation, shared)
    return [new], [outliving(outliving(stored.relation, load.offered), rows), rows if load.keys else new]
