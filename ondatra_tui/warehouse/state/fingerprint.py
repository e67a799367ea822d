"""Fingerprints a table by its columns, its row count and the sum of its row hashes."""

import re
from collections.abc import Iterable, Mapping

from ondatra_tui.checks.analyzers.base import Aggregate, count
from ondatra_tui.hashing import digest
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.warehouse.db.connection import Connection

_NARROW = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|BOOLEAN|FLOAT|DOUBLE|DATE|TIMESTAMP[ \w]*|DECIMAL\((\d|1[0-8]),\d+\)"
)


def parts(columns: Mapping[str, str]) -> tuple[Aggregate, Aggregate]:
    return count(), _summed([*exact_values(columns), *_shifted(columns)])


def exact_values(columns: Mapping[str, str], prefix: str = "") -> list[str]:
    """Convert each column to a number or bytes that are equal only for identical values."""
    return [_exact(prefix + identifier(name), type_) for name, type_ in columns.items()]


def _exact(column: str, type_: str) -> str:
    """Convert a column to a sort key if needed, which tells all values apart at three times the cost.
    hash() confuses [] with NULL, a month with 30 days, wide numbers, and text that a collation treats as equal."""
    if type_ == "VARCHAR":
        return f"encode({column})"
    return column if _NARROW.fullmatch(type_) else f"create_sort_key({column}, 'ASC NULLS LAST')"


def _shifted(columns: Mapping[str, str]) -> list[str]:
    """hash() takes bytes eight at a time, and changes late in two such words often cancel out: 'ORD-0000-LN-0002' and
    'ORD-0009-LN-0009' collide. Hashed again four bytes further on, every byte comes early in a word once."""
    wide = {name: type_ for name, type_ in columns.items() if not _NARROW.fullmatch(type_)}
    return [f"'....'::BLOB || {value}" for value in exact_values(wide)]


def _summed(values: Iterable[str]) -> Aggregate:
    # Hashed twice, since hash(a, b) ends in an XOR, and sums of those could miss values that swap rows.
    return Aggregate(f"sum(hash(hash({', '.join(values)})))")


def spell(columns: Mapping[str, str], rows: int, hashes: int | None) -> str:
    method = ["shifted"] if _shifted(columns) else []
    return f"{digest(*columns.items(), *method)}:{rows}:{hashes or 0}"


def rows_in(content: str) -> int:
    return int(content.split(":")[1])


def take(conn: Connection, relation: str, committed: str = "") -> str:
    """Compute a fingerprint. One committed without the shifted bytes stays valid while the table is unchanged."""
    columns = conn.columns(relation)
    unshifted = digest(*columns.items())
    if _shifted(columns) and committed.startswith(unshifted):
        rows, hashes = conn.row(f"SELECT count(*), {_summed(exact_values(columns)).sql} FROM {relation}")
        if committed == f"{unshifted}:{rows}:{hashes or 0}":
            return committed
    return spell(columns, *conn.row(f"SELECT {', '.join(part.sql for part in parts(columns))} FROM {relation}"))


def moved(content: str, added: str, removed: str | None) -> str | None:
    """Update a fingerprint from those of the added and removed rows. Return None if the columns changed."""
    (columns, rows, hashes), *changes = (text.split(":") for text in (content, added, removed) if text)
    totals = [int(rows), int(hashes)]
    for sign, (changed_columns, *figures) in zip((1, -1), changes, strict=False):
        if changed_columns != columns:
            return None
        totals = [total + sign * int(figure) for total, figure in zip(totals, figures, strict=True)]
    return f"{columns}:{totals[0]}:{totals[1]}"
