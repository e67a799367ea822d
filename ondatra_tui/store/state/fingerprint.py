"""Fingerprints a table by its columns, its row count and the sum of its row hashes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate, count
from ondatra_tui.hashing import digest
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.connection import Connection

PARTIAL = "~"
"""Begins a fingerprint that leaves out some columns, and so cannot show that two tables are the same."""

_NARROW = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|BOOLEAN|FLOAT|DOUBLE|DATE|TIMESTAMP[ \w]*|DECIMAL\((\d|1[0-8]),\d+\)"
)


class Fingerprint(NamedTuple):
    """A table's content in brief. It is stored and compared as its text."""

    columns_hash: str
    rows: int
    hash_sum: int

    def __str__(self) -> str:
        return f"{self.columns_hash}:{self.rows}:{self.hash_sum}"

    @classmethod
    def parse(cls, text: str) -> "Fingerprint":
        columns_hash, rows, hash_sum = text.split(":")
        return cls(columns_hash, int(rows), int(hash_sum))

    @classmethod
    def of(cls, conn: Connection, relation: str) -> "Fingerprint":
        columns = conn.columns(relation)
        aggregates = ", ".join(aggregate.sql for aggregate in cls.aggregates(columns))
        return cls.from_aggregates(columns, *conn.row(f"SELECT {aggregates} FROM {relation}"))

    @staticmethod
    def aggregates(columns: Mapping[str, str]) -> tuple[Aggregate, Aggregate]:
        return count(), Aggregate(f"sum({Fingerprint.row_hash(columns) if columns else 0})")

    @staticmethod
    def row_hash(columns: Mapping[str, str]) -> str:
        # Hashed twice, since hash(a, b) ends in an XOR, and sums of those could miss values that swap rows.
        return f"hash(hash({', '.join([*exact_values(columns), *_shifted(columns)])}))"

    @classmethod
    def from_aggregates(cls, columns: Mapping[str, str], rows: int, hash_sum: int | None) -> "Fingerprint":
        return cls(digest(*columns.items(), *(["shifted"] if _shifted(columns) else [])), rows, hash_sum or 0)

    def as_partial(self, *context: object) -> "Fingerprint":
        """Marks a fingerprint that leaves out some columns. It equals only those with the same `context`."""
        return self._replace(columns_hash=PARTIAL + digest(self.columns_hash, *context))

    def apply_delta(self, added: "Fingerprint", removed: "Fingerprint | None" = None) -> "Fingerprint | None":
        """The fingerprint with these rows added and removed, or None if they have other columns."""
        if added.columns_hash != self.columns_hash:
            return None
        _, rows, hash_sum = removed or ("", 0, 0)
        return self._replace(rows=self.rows + added.rows - rows, hash_sum=self.hash_sum + added.hash_sum - hash_sum)


def wide_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """The columns that are costly to hash, such as text and lists."""
    return {name: type_ for name, type_ in columns.items() if not _NARROW.fullmatch(type_)}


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
    return [f"'....'::BLOB || {value}" for value in exact_values(wide_columns(columns))]
