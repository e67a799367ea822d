"""What each kind of model has to hold, worked out in plain Python.

A row is (id, ts, v, x). Only a wide delivery has the column x, and it is None elsewhere.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

KINDS = {
    "keyless": ("kind: append", "incremental: ts"),
    "keyed": ("kind: append", "unique_key: id"),
    "merge": ("kind: merge", "unique_key: id"),
    "dated": ("kind: merge", "unique_key: id", "incremental: ts"),
    "partition": ("kind: partition", "group_key: ts"),
    "table": (),
    "view": ("kind: view",),
}
WITH_KEY = {"keyed", "merge", "dated"}
REPLACED = {"table", "view"}


def narrow(rows):
    return Counter((*row[:3], None) for row in rows.elements())


class Upstream(NamedTuple):
    """The file's (id, ts, v), and the edit and the setting that change v on its way through the model upstream."""

    source: tuple = ((0, 0, 1),)
    wide: bool = False
    factor: int = 1
    zone: int = 0

    @property
    def rows(self):
        return Counter(
            (id_, ts, v * self.factor + self.zone, ts % 2 if self.wide else None) for id_, ts, v in self.source
        )

    def edited_since(self, old):
        return self.zone != old.zone or (self.factor != old.factor and (self.rows, self.wide) != (old.rows, old.wide))


@dataclass
class Expected:
    """One model: what its file says, and what its table has to hold."""

    kind: str
    factor: int = 1
    limit: int = 100
    broken: bool = False
    rows: Counter | None = None
    wide: bool = False
    built_with: int = 1
    built_from: Upstream | None = None
    floor: int | None = None

    def query(self, schema):
        key = "0" if self.kind == "keyless" else "id"  # so that it meets twins
        source = "nothing" if self.broken else "raw"
        return f"SELECT * REPLACE ({key} AS id, v * {self.factor} AS v) FROM {schema}.{source}"

    def result(self, upstream):
        keyless = self.kind == "keyless"
        return Counter((0 if keyless else id_, ts, v * self.factor, x) for id_, ts, v, x in upstream.rows.elements())

    def left_out(self, upstream):
        """How many rows of the result the table does not hold."""
        return (self.result(upstream) - (self.rows if upstream.wide else narrow(self.rows))).total()

    def run(self, upstream, way=None):
        """Gives the status, and moves on if the run commits."""
        result, wide, floor = self.result(upstream), upstream.wide, None
        if self.kind in WITH_KEY:
            result = Counter(set(result))
        if self.kind == "dated":  # only the newest version of a key counts
            result = Counter(row for row in result if row[1] == max(ts for id_, ts, *_ in result if id_ == row[0]))
        if self.broken or (self.kind in WITH_KEY and len({row[0] for row in result}) < len(result)):
            return "error"
        rows, writes = result, True
        if self.rows is None or way == "full_refresh" or self.kind in REPLACED:
            pass
        elif self.factor != self.built_with and way != "forward_only":
            if self.stakes(result, wide)[0]:
                return "held"
        elif self.rows or not result:
            if way == "forward_only":
                floor = max((row[1] for row in self.rows), default=None)
            elif self.kind == "keyless" and upstream.edited_since(self.built_from) and all(self.stakes(result, wide)):
                return "held"
            else:
                floor = self.floor
            if (rows := self.loaded(result, wide, floor)) is None:
                return "error"
            wide = self.wide or (wide and bool(result))
            writes = (rows, wide) != (self.rows, self.wide)
        passes = all(row[2] < self.limit for row in rows)
        if passes or not writes:
            self.rows, self.wide, self.floor, self.built_with, self.built_from = (
                rows,
                wide,
                floor,
                self.factor,
                upstream,
            )
        return "ok" if passes else "failed"

    def stakes(self, result, wide):
        """The stored rows that a rebuild would lose, and the result's rows that are waiting."""
        stored, result = (self.rows, result) if wide and self.wide else (narrow(self.rows), narrow(result))
        return self.rows if self.wide and not wide else stored - result, result - stored

    def loaded(self, result, wide, floor):
        if self.kind == "keyless":
            unknown = [
                row for row in (narrow(result) - narrow(self.rows)).elements() if floor is None or row[1] > floor
            ]
            if {row[1] for row in unknown} & {row[1] for row in narrow(self.rows) - narrow(result)}:
                return None
            return self.rows + Counter((id_, ts, v, ts % 2 if wide else None) for id_, ts, v, _ in unknown)
        if self.kind == "partition":
            stored = self.rows if wide else narrow(self.rows)
            replaced = {row[1] for row in (result - stored) + (stored - result)} & {row[1] for row in result}
            staying = Counter(row for row in self.rows.elements() if row[1] not in replaced)
            return staying + Counter(row for row in result.elements() if row[1] in replaced)
        by_key = {row[0]: row for row in self.rows}
        for row in result:
            old = by_key.setdefault(row[0], row)
            if self.kind == "merge" or (self.kind == "dated" and row[1] >= old[1]):
                by_key[row[0]] = row if wide else (*row[:3], old[3])
        return Counter(by_key.values())
