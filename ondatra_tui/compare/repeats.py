"""Finds the columns in which the rows of repeated keys differ."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize


class RepeatedKeys(NamedTuple):
    """How many keys repeat, and for each column in which their rows differ, in how many keys it does."""

    total: int
    differing: dict[str, int]

    @property
    def summary(self) -> str:
        keys = pluralize(self.total, "repeated key")
        if not self.differing:
            return f"{keys}, whose rows are identical" if self.total else "no key repeats"
        columns = (name if count == self.total else f"{name} ({count:,})" for name, count in self.differing.items())
        return f"{keys}, whose rows differ in {', '.join(columns)}"


def repeated_keys(conn: Connection, relation: str, key: Sequence[str], groups: Sequence[str]) -> RepeatedKeys:
    """Keys repeat within `groups`. One with a NULL in it repeats no other, but elsewhere NULL differs from a value."""
    others = {name: identifier(name) for name in conn.columns(relation) if identifier(name) not in key}
    differs = [f"min({column}) <> max({column}) OR count({column}) NOT IN (0, count(*))" for column in others.values()]
    complete = " AND ".join(f"{column} IS NOT NULL" for column in key)
    keys = (
        f"SELECT {', '.join(['true', *differs])} FROM {relation} WHERE {complete} GROUP BY {', '.join([*groups, *key])}"
    )
    count, *counts = conn.row(f"SELECT coalesce(count_if(COLUMNS(*)), 0) FROM ({keys} HAVING count(*) > 1)")
    by_frequency = sorted(zip(others, counts, strict=True), key=lambda column: -column[1])
    return RepeatedKeys(count, {name: keys for name, keys in by_frequency if keys})
