"""Splits a check's rows by every column with few values, in one scan."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ondatra_tui.checks.analyzers.base import WINDOW_INDEX
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.types import is_integer

MAX_VALUES = 60
_MAX_COLUMNS = 12
_PROBED_ROWS = 20_000
_ROWS_PER_VALUE = 3  # with fewer, the values are names or ids

Split = dict[str, dict[Any, dict[bool, Sequence[Any]]]]
"""The aggregates' values by column, by value, and by whether the rows are those of the newest window."""


def segment_columns(table: MeasuredTable, scope: RowScope, excluded: Iterable[str]) -> list[str]:
    """The columns that seem to have few values in these rows: labels before numbers, then those with the fewest.

    Where two segments explain a failure equally well, the one of the earlier column is named first.
    """
    if scope not in table.few_valued:
        table.few_valued[scope] = _few_valued(table, scope)
    taken = {name.lower() for name in excluded}
    chosen = [name for name in table.few_valued[scope] if name.lower() not in taken][:_MAX_COLUMNS]
    return sorted(chosen, key=lambda name: is_integer(table.columns[name]))


def _few_valued(table: MeasuredTable, scope: RowScope) -> list[str]:
    """Each value sets a bit. A DISTINCT for every column would take time in the square of their number."""
    names = [
        name
        for name, type_ in table.columns.items()
        if type_ in {"VARCHAR", "BOOLEAN"} or type_.startswith("ENUM") or is_integer(type_)
    ]
    counts = (f"bit_count(bitstring_agg((hash({table.group_key(name)}) & 65535)::INT, 0, 65535))" for name in names)
    probed = f"(FROM {scope.rows()} LIMIT {_PROBED_ROWS})"
    rows, *distinct = table.conn.row(f"SELECT {', '.join(['count(*)', *counts])} FROM {probed}")
    most = min(MAX_VALUES, rows / _ROWS_PER_VALUE)
    few = [(values, name) for values, name in zip(distinct, names, strict=True) if rows and values <= most]
    return [name for _, name in sorted(few, key=lambda pair: (pair[0] == 1, pair[0]))]


def split(table: MeasuredTable, scope: RowScope, columns: Sequence[str], aggregates: Sequence[str]) -> Split:
    """Leaves out a column that turns out to have one value, or many."""
    if not columns:
        return {}
    keys, newest = list(map(table.group_key, columns)), f"{WINDOW_INDEX} = 0"
    sets = ", ".join(f"({newest}, {key})" for key in keys)
    which = " ".join(f"WHEN grouping({key}) = 0 THEN {at}" for at, key in enumerate(keys))
    rows = table.conn.rows(
        f"SELECT CASE {which} END, {newest}, {', '.join([*keys, *aggregates])} "
        f"FROM {scope.indexed()} GROUP BY GROUPING SETS ({sets}) ORDER BY ALL"
    )
    by_column: Split = defaultdict(lambda: defaultdict(dict))
    for at, is_newest, *cells in rows:
        by_column[columns[at]][cells[at]][is_newest] = cells[len(keys) :]
    return {column: values for column, values in by_column.items() if 1 < len(values) <= MAX_VALUES}
