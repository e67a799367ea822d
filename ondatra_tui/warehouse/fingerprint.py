"""A table's content in a few characters: its columns, how many rows it has, and the sum of their hashes."""

import re
from collections.abc import Mapping

from ondatra_tui.checks.recipe import Part, count
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.tokens import digest
from ondatra_tui.warehouse.cursor import Cursor

_NARROW = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|BOOLEAN|FLOAT|DOUBLE|DATE|TIMESTAMP[ \w]*|DECIMAL\((\d|1[0-8]),\d+\)"
)


def parts(columns: Mapping[str, str]) -> tuple[Part, Part]:
    return count(), Part(f"sum({row_hash(columns)})")


def row_hash(columns: Mapping[str, str]) -> str:
    # Hashed twice, since hash(a, b) ends in an XOR, and sums of those could miss values that swap rows.
    return f"hash(hash({', '.join(_hashable(*column) for column in columns.items())}))"


def _hashable(name: str, type_: str) -> str:
    """hash() confuses [] with NULL, a month with 30 days, wide numbers, and text that a collation calls equal. A sort
    key tells all values apart, at three times the cost."""
    if type_ == "VARCHAR":
        return f"encode({identifier(name)})"
    return identifier(name) if _NARROW.fullmatch(type_) else f"create_sort_key({identifier(name)}, 'ASC NULLS LAST')"


def spell(columns: Mapping[str, str], rows: int, hashes: int | None) -> str:
    return f"{digest(*columns.items())}:{rows}:{hashes or 0}"


def rows_in(content: str) -> int:
    return int(content.split(":")[1])


def take(cursor: Cursor, relation: str) -> str:
    columns = cursor.columns(relation)
    return spell(columns, *cursor.row(f"SELECT {', '.join(part.sql for part in parts(columns))} FROM {relation}"))


def moved(content: str, added: str, removed: str | None) -> str | None:
    """The fingerprint after a load, from those of its rows, or None if the columns changed. Sums add up."""
    (columns, rows, hashes), *changes = (each.split(":") for each in (content, added, removed) if each)
    totals = [int(rows), int(hashes)]
    for sign, (changed_columns, *figures) in zip((1, -1), changes, strict=False):
        if changed_columns != columns:
            return None
        totals = [total + sign * int(figure) for total, figure in zip(totals, figures, strict=True)]
    return f"{columns}:{totals[0]}:{totals[1]}"
