"""Quarantined rows with text that does not fit a stored column. They are kept apart, so that the others stay typed."""

from ondatra_tui.compare.row_diff import difference
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.write.incremental import IncrementalLoad
from ondatra_tui.write.quarantine.settlement import union
from ondatra_tui.write.staging import Staged


def settle_misfits(load: IncrementalLoad, stored: Staged | None, delivered: Staged | None) -> tuple[str | None, str]:
    """The misfits that are new in this load, and all that are in quarantine after it."""
    kept = _outliving(load, stored.relation, load.offered) if stored else None
    if not delivered:
        assert kept
        return None, kept
    rows = delivered.relation
    if load.model.unique_key:
        rows = _outliving(load, rows, load.offered)
        rows = _outliving(load, rows, load.stored, load.is_older("a", "b") if load.updates_rows else "true")
    if not (stored and kept):
        return rows, rows
    shared = dict.fromkeys((name for name in delivered.columns if name in stored.columns), "VARCHAR")
    new = f"({difference(load.conn, rows, stored.relation, shared).whole_rows(rows, 1)})"
    return new, union(_outliving(load, kept, rows), rows if load.keys else new)


def _outliving(load: IncrementalLoad, rows: str, others: str, supersedes: str = "") -> str:
    """Those of `rows`, called a, that no row b in `others` supersedes. By default any does that is not older."""
    if not load.keys:
        return rows
    same_key = " AND ".join(f"a.{key}::VARCHAR = b.{key}::VARCHAR" for key in map(identifier, load.keys))
    supersedes = supersedes or f"NOT {load.is_older('b', 'a')}"
    return f"(SELECT a.* FROM {rows} AS a ANTI JOIN {others} AS b ON {same_key} AND {supersedes})"
