"""The refusal of a write that puts stored rows at risk, and the counts of the rows that it would lose."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_tui.compare.row_diff import difference
from ondatra_tui.project.model import Model
from ondatra_tui.results import Remedy
from ondatra_tui.sql.types import is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import and_more, one_line, pluralize
from ondatra_tui.write.column_types import common_type
from ondatra_tui.write.staging import Staged

REBUILD = {Remedy.FULL_REFRESH: "rebuilds the table"}
REBUILD_OR_KEEP = REBUILD | {Remedy.FORWARD_ONLY: "keeps the rows, and applies the new logic from here"}


class Held(Exception):
    """Raised when a write would damage rows that may exist nowhere else. `trial` is the result held back."""

    def __init__(self, message: str, remedies: dict[Remedy, str], trial: Staged | None = None) -> None:
        super().__init__(message)
        self.remedies = remedies
        self.trial = trial


class RebuildImpact(NamedTuple):
    """The rows that replacing a table with a result would lose and add."""

    rows_stored: int
    rows_lost: int
    rows_added: int
    cause: str = ""
    added: str | None = None  # a relation of the added rows, in the stored columns

    def __str__(self) -> str:
        stake = f"{self.rows_lost:,} of {pluralize(self.rows_stored, 'stored row')}"
        return f"puts {stake} at stake{self.cause and f' ({self.cause})'}, and {waiting(self.rows_added)}"


def rebuild_impact(conn: Connection, stored: Staged, result: Staged) -> RebuildImpact:
    if not stored.rows:
        return RebuildImpact(0, 0, result.rows)
    compared = {}
    cause = ""
    for name, type_ in stored.columns.items():
        if name not in result.columns:
            cause = f"the result lacks the column {name}"
        elif common := common_type(conn, name, stored.side(name), result.side(name)):
            compared[name] = common
        else:
            cause = f"{name} would change from {type_} to {result.columns[name]}"
    if not compared:
        return RebuildImpact(stored.rows, stored.rows, result.rows, cause)
    diff = difference(conn, result.relation, stored.relation, compared)
    return RebuildImpact(stored.rows, stored.rows if cause else diff.right, diff.left, cause, diff.only_left)


def lost_rows(conn: Connection, model: Model, stored: Staged, result: Staged) -> int:
    """Counts the keys that the result lacks, or without a key the rows that days, groups or cursor values lose."""
    identities = [model.keys] if model.unique_key else [model.keys, tuple(filter(None, [model.cursor_column]))]
    counted = [
        {name: common_type(conn, name, stored.side(name), result.side(name)) or "VARCHAR" for name in identity}
        for identity in identities
        if identity and all(name in stored.columns and name in result.columns for name in identity)
    ]
    time = None if model.unique_key else model.time_column(stored.columns)
    if time and is_time(stored.columns[time]) and is_time(result.columns.get(time, "")):
        counted.append({time: "DATE"})
    drops = (difference(conn, result.relation, stored.relation, columns, tolerance=None).right for columns in counted)
    return max(0, stored.rows - result.rows, *drops)


def shrinking(groups: Sequence[tuple[str, int, int]]) -> str:
    """List the first of some groups or days, each given with its rows before and after."""
    counts = "; ".join(f"{one_line(group, 60)} from {old:,} to {new:,}" for group, old, new in groups[:3])
    return counts + and_more(len(groups), 3)


def waiting(rows: int) -> str:
    return f"{pluralize(rows, 'row')} {'is' if rows == 1 else 'are'} waiting"
