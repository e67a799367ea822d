"""Works out, for each incremental kind, what a load does to the rows that are in quarantine already."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ondatra_tui.compare.row_diff import difference, names, same
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.write.incremental import IncrementalLoad
from ondatra_tui.write.quarantine.table import FAILED_CHECKS
from ondatra_tui.write.schema_evolution import Side, has_values


class SettledLoad(NamedTuple):
    """The rows of a load and of the quarantine, as relations. `set_aside` and `kept` have their failed checks."""

    added: str
    removed: str | None
    set_aside: str  # the offending rows that were not in quarantine before
    kept: str  # the quarantined rows that stay
    released: int = 0


class Settlement(ABC):
    """Settles a load with the quarantined rows, of which some are still `failing` and some are now `passing`."""

    def __init__(self, load: IncrementalLoad, failing: str, passing: str, state: LoadState) -> None:
        self.load = load
        self.conn = load.conn
        self.failing = failing
        self.passing = passing
        self.late_columns = {*load.new_columns, *(name for group in state.added_columns for name in group)}

    @abstractmethod
    def settle(self, clean: str, offending: str, removed: str | None) -> SettledLoad:
        """Takes the rows that the load would add, split by the checks, and those that it would remove."""

    def without(self, rows: str, known: str) -> str:
        """The rows that `known` lacks, copy for copy. One from before a column came is recognised without it."""
        compared = {
            name: type_
            for name, type_ in self.load.brought.items()
            if name not in self.late_columns or has_values(self.conn, name, Side(self.quarantined, type_))
        }
        return f"({difference(self.conn, rows, known, compared or self.load.columns).whole_rows(rows, 1)})"

    @property
    def quarantined(self) -> str:
        return union(self.failing, self.passing)

    def _join(self, rows: str, how: str, other: str, condition: str = "true") -> str:
        """Those of `rows`, called a, that have (SEMI) or lack (ANTI) a row b in `other` with their key."""
        return f"(SELECT a.* FROM {rows} AS a {how} JOIN {other} AS b ON {same(self.load.keys)} AND ({condition}))"


class ByValue(Settlement):
    """For an append without a key. No correction can be recognised, so a quarantined row stays even if it passes."""

    def settle(self, clean: str, offending: str, removed: str | None) -> SettledLoad:
        added, set_aside = self.without(clean, self.passing), self.without(offending, self.failing)
        return SettledLoad(added, removed, set_aside, self.quarantined)


class ByKey(Settlement):
    """For a unique key. A later row with its key replaces a quarantined row, which is loaded if it passes first."""

    def settle(self, clean: str, offending: str, removed: str | None) -> SettledLoad:
        load = self.load
        differs, newer = load.differs, load.is_older("b", "a")
        failing = self._join(self.failing, "ANTI", load.offered, f"{differs} AND NOT {newer}")
        passing = self._join(self.passing, "ANTI", load.offered, f"NOT {newer}")
        # The table may have the key too, as when someone has corrected the row by hand.
        outdated = f"NOT ({differs}) OR {load.is_older('a', 'b')}" if load.updates_rows else "true"
        failing, passing = (self._join(rows, "ANTI", load.stored, outdated) for rows in (failing, passing))

        filled = " AND ".join(f"{names([name])} IS NOT NULL" for name in load.model.identifying_columns)
        loadable = f"{filled} AND count(*) OVER (PARTITION BY {names(load.keys)}) = 1"
        released, count = self.conn.stage(f"SELECT * EXCLUDE ({FAILED_CHECKS}) FROM {passing} QUALIFY {loadable}")
        kept = union(failing, f"(FROM {passing} QUALIFY NOT ({loadable}))")
        added = union(self._join(clean, "ANTI", released), released)
        set_aside = self._join(self._join(offending, "ANTI", released), "ANTI", failing)
        return SettledLoad(added, self._join(load.stored, "SEMI", added), set_aside, kept, count)


class ByGroup(Settlement):
    """For a partition. A delivered group is sorted afresh, unless it equals its stored and quarantined rows."""

    def settle(self, clean: str, offending: str, removed: str | None) -> SettledLoad:
        assert removed
        load, offered = self.load, union(clean, offending)
        failing = self._join(self.failing, "SEMI", offered)
        changed = difference(self.conn, offered, union(removed, failing), load.brought, tolerance=None).table
        kept = union(self._join(self.quarantined, "ANTI", load.offered), self._join(failing, "ANTI", changed))
        added, removed, set_aside = (self._join(rows, "SEMI", changed) for rows in (clean, removed, offending))
        return SettledLoad(added, removed, set_aside, kept)


def completed_from(load: IncrementalLoad, added: str, quarantined: str) -> str:
    """The rows to add, where a delivery for a quarantined key takes the columns that it lacks from that row."""
    known = load.one_for_each_key(quarantined)
    pairs = f"{load.offered} AS a JOIN {known} AS b ON {same(load.keys)} AND NOT {load.is_older('a', 'b')}"
    completed = f"(SELECT {load.merged_cells} FROM {pairs})"
    if not load.updates_rows:
        completed = f"(SELECT a.* FROM {completed} AS a ANTI JOIN {load.stored} AS b ON {same(load.keys)})"
    return union(f"(SELECT a.* FROM {added} AS a ANTI JOIN {completed} AS b ON {same(load.keys)})", completed)


def settlement_for(load: IncrementalLoad, failing: str, passing: str, state: LoadState) -> Settlement:
    method = ByKey if load.model.unique_key else ByGroup if load.keys else ByValue
    return method(load, failing, passing, state)


def union(*relations: str) -> str:
    return f"({' UNION ALL BY NAME '.join(f'FROM {relation}' for relation in relations)})"
