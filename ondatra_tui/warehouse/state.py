"""What the engine knows of each table that it built. It commits with the data, in the schema _ondatra."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ondatra_tui.checks.change import Shape
from ondatra_tui.checks.reading import Reading, from_plain, to_plain
from ondatra_tui.errors import Unusable
from ondatra_tui.project.model import Kind
from ondatra_tui.results import Version
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.stores import COMMON_STATE_TABLE

FORMAT = 1
SCHEMA = "_ondatra"

Baseline = int | Shape


class Input(NamedTuple):
    """A table, file or glob that a model read. See `Version` for the last two."""

    content: str
    arrival: str
    lineage: str = ""


class Kept(NamedTuple):
    """A check's readings, and how long they hold."""

    readings: tuple[Reading, ...]
    stamp: str = ""
    """Of the other tables, files and macros that it read."""
    horizons: tuple[int | None, int | None] = (None, None)
    """While the clock's horizon stays between these two, the same values count as being ahead of it."""


class CsvRead(NamedTuple):
    """What earlier deliveries settled about the CSV files that one path or glob stands for."""

    columns: Mapping[str, str]
    """Their types. A column that has had no values has none."""
    date_order: str | None
    """Such as `mdy`."""


class LoadState(NamedTuple):
    """What the next load of an accumulating model has to know about the earlier ones."""

    loaded_up_to: str | None = None
    """After --forward-only on a keyless append: the cursor value up to which all counts as loaded."""
    late_columns: tuple[tuple[str, ...], ...] = ()
    """Columns that an append gained, load by load. Its earlier rows have NULL there."""
    lacking: tuple[str, ...] = ()
    """The table's columns that the latest delivery lacked."""
    retired: tuple[str, ...] = ()
    """The table's columns that an edit took out of the result, so that no delivery is expected to have them."""
    csv_reads: Mapping[str, CsvRead] = {}
    """By a digest of the path as the query writes it. Models of every kind have these."""


@dataclass(frozen=True)
class State:
    kind: Kind
    logic: str
    inputs: Mapping[str, Input]
    version: Version
    kept: Mapping[str, Kept] = field(default_factory=dict)
    accepted: tuple[str, ...] = ()
    """Audits that fail on this content, and were accepted."""
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    """For a view's change patterns, since its earlier rows are gone."""
    loads: LoadState = field(default_factory=LoadState)


def create(cursor: Cursor, table: str) -> None:
    cursor.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(cursor.catalog, SCHEMA)}")
    cursor.rows(f"CREATE TABLE {_place(cursor, table)} (model VARCHAR, format INTEGER, state VARCHAR)")


def read(cursor: Cursor, tables: Iterable[str]) -> dict[str, str]:
    """Each model's state, still encoded. A model's own table overrides the common one, as after a move to a lake."""
    states: dict[str, str] = {}
    for table in sorted(tables, key=COMMON_STATE_TABLE.__ne__):
        # The format is read first, since a newer one may have other columns.
        newest = cursor.value(f"SELECT coalesce(max(format), 0) FROM {_place(cursor, table)}")
        if newest > FORMAT:
            raise Unusable(f"the database has format {newest}, and this release reads {FORMAT}; upgrade ondatra-tui")
        states.update(cursor.rows(f"SELECT model, state FROM {_place(cursor, table)}"))
    return states


def write(cursor: Cursor, table: str, key: str, encoded: str, *, exists: bool) -> None:
    place, model, state = _place(cursor, table), literal(key), literal(encoded)
    if exists:
        # Compared as bytes, since default_collation may call two models' names equal.
        cursor.rows(f"UPDATE {place} SET format = {FORMAT}, state = {state} WHERE encode(model) = encode({model})")
    else:
        cursor.rows(f"INSERT INTO {place} VALUES ({model}, {FORMAT}, {state})")


def _place(cursor: Cursor, table: str) -> str:
    return identifier(cursor.catalog, SCHEMA, table)


def encode(state: State) -> str:
    kept = {key: ([to_plain(each) for each in readings], *rest) for key, (readings, *rest) in state.kept.items()}
    baselines = {key: each if isinstance(each, int) else list(each.items()) for key, each in state.baselines.items()}
    plain = {**vars(state), "version": vars(state.version), "kept": kept, "baselines": baselines}
    del plain["loads"]
    return json.dumps(plain | state.loads._asdict(), separators=(",", ":"))


def decode(encoded: str) -> State:
    data = json.loads(encoded)
    version = data["version"]
    return State(
        Kind(data["kind"]),
        data["logic"],
        {name: Input(*each) for name, each in data["inputs"].items()},
        Version(**{**version, "columns": tuple(map(tuple, version["columns"]))}),
        {
            key: Kept(tuple(map(from_plain, each)), stamp, tuple(span))
            for key, (each, stamp, span) in data["kept"].items()
        },
        tuple(data["accepted"]),
        {key: each if isinstance(each, int) else dict(each) for key, each in data["baselines"].items()},
        LoadState(
            data["loaded_up_to"],
            tuple(map(tuple, data["late_columns"])),
            tuple(data.get("lacking", ())),
            tuple(data.get("retired", ())),
            {key: CsvRead(*read) for key, read in data.get("csv_reads", {}).items()},
        ),
    )
