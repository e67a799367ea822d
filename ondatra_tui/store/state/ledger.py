"""A model's ledger: a table in the state that has a row for each committed window of each windowed check."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from ondatra_tui.sql.quoting import literal
from ondatra_tui.store.connection import Connection

T = TypeVar("T")

_LISTED_NUMBERS = 200


class Coverage(NamedTuple):
    """What the ledger knows of one series."""

    first: int | None = None
    """From this window up to `newest`, one without an entry was empty."""
    newest: int | None = None
    ahead: int | None = None
    """The first time that was ahead of the clock. Once it has come, a window has rows that the ledger lacks."""


class Ledger:
    """Reads a model's entries as they are needed. Changes are kept in memory until the model's state commits."""

    def __init__(self, conn: Connection, table: str | None = None, coverage: Mapping[str, Coverage] = {}) -> None:
        """`table` is None if there is none yet."""
        self.conn = conn
        self.table = table
        self.coverage = dict(coverage)
        self.changes: dict[str, dict[int, str | None]] = {}
        """By series and window number, the JSON of each entry to write, or None for one to delete."""
        self._stored = set(coverage)  # the series whose stored entries still hold
        self._dropped = False

    @property
    def has_changes(self) -> bool:
        return self._dropped or any(self.changes.values())

    def read(self, series: str, kind: type[T], numbers: Collection[int] | None = None) -> dict[int, T]:
        """The entries with these numbers, or all."""
        if series not in self.coverage or (numbers is not None and not numbers):
            return {}
        entries: dict[int, str | None] = {}
        if series in self._stored:
            condition = "true" if numbers is None else _among(numbers)
            query = f"SELECT number, entry FROM {self.table} WHERE series = {literal(series)} AND {condition}"
            entries.update(self.conn.rows(query))
        entries |= self.changes.get(series, {})
        wanted, decoder = entries.keys() if numbers is None else set(numbers), msgspec.json.Decoder(kind)
        return {number: decoder.decode(entry) for number, entry in entries.items() if entry and number in wanted}

    def update(self, series: str, coverage: Coverage, entries: Mapping[int, Any]) -> None:
        """Sets a series' coverage and some of its entries. An entry of None is deleted."""
        self.coverage[series] = coverage
        encoded = {number: entry and msgspec.json.encode(entry).decode() for number, entry in entries.items()}
        self.changes.setdefault(series, {}).update(encoded)

    def keep_only(self, kept: Iterable[str]) -> None:
        """Forgets every other series."""
        for series in self.coverage.keys() - set(kept):
            del self.coverage[series]
            self.changes.pop(series, None)
            self._stored.discard(series)
            self._dropped = True

    def write(self, table: str) -> None:
        """Stores the changes in this table, which is created if need be."""
        if not self.table:
            self.conn.rows(f"CREATE TABLE {table} (series VARCHAR, number BIGINT, entry VARCHAR)")
        elif self.has_changes:
            alike = defaultdict[str, list[str]](list)  # by their windows, since a long OR is slow to plan
            for series in filter(self.changes.get, self._stored):
                alike[_among(self.changes[series])].append(literal(series))
            gone = [f"series NOT IN ({', '.join(map(literal, ['', *self._stored]))})"]
            gone += [f"(series IN ({', '.join(names)}) AND {numbers})" for numbers, names in alike.items()]
            self.conn.rows(f"DELETE FROM {table} WHERE {' OR '.join(gone)}")
        # One text is parsed far quicker than a list of values, and JSON holds no line end.
        lines = "\n".join(
            f"{series}\t{number}\t{entry}"
            for series, entries in self.changes.items()
            for number, entry in entries.items()
            if entry
        )
        if lines:
            fields = f"SELECT string_split(unnest(string_split({literal(lines)}, chr(10))), chr(9)) AS field"
            self.conn.rows(f"INSERT INTO {table} SELECT field[1], field[2]::BIGINT, field[3] FROM ({fields})")


def _among(numbers: Collection[int]) -> str:
    """SQL for whether a window has one of these numbers. Many of them are parsed quicker as one text."""
    listed = ", ".join(map(str, numbers))
    values = listed if len(numbers) <= _LISTED_NUMBERS else f"SELECT unnest('[{listed}]'::BIGINT[])"
    return f"number IN ({values})"
