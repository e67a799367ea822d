"""The engine's state for each table that it built. It is committed with the data, in the schema _ondatra."""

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
    """The version of a table, file or glob that a model read. The last two fields are those of a table version."""

    content: str
    arrival: str
    lineage: str = ""


class Kept(NamedTuple):
    """A check's cached measurements, and the conditions under which they stay valid."""

    readings: tuple[Reading, ...]
    stamp: str = ""  # a hash of the other tables, files and macros that it read
    horizons: tuple[int | None, int | None] = (None, None)
    """While the clock's future cutoff stays between these two, the same values count as being in the future."""


class CsvRead(NamedTuple):
    """The types and date order that earlier deliveries established for the CSV files of one path or glob."""

    columns: Mapping[str, str]  # their types; a column that has had no values has none
    date_order: str | None  # such as `mdy`


class LoadState(NamedTuple):
    """The facts about earlier loads that an incremental model's next load needs."""

    loaded_up_to: str | None = None  # the watermark after --forward-only on a keyless append
    late_columns: tuple[tuple[str, ...], ...] = ()
    """Columns that an append gained, load by load. Its earlier rows have NULL there."""
    lacking: tuple[str, ...] = ()  # the table's columns that the latest delivery lacked
    retired: tuple[str, ...] = ()  # the table's columns that an edit removed from the result, so no delivery needs them
    csv_reads: Mapping[str, CsvRead] = {}
    """By a hash of the path as the query writes it. Models of every kind have these."""


@dataclass(frozen=True)
class State:
    """The stored state of one model: its logic hash, input versions and cached measurements."""

    kind: Kind
    logic: str
    inputs: Mapping[str, Input]
    version: Version
    kept: Mapping[str, Kept] = field(default_factory=dict)
    accepted: tuple[str, ...] = ()  # audits that fail on this content, and were accepted
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    """For a view's change patterns, since its earlier rows are gone."""
    loads: LoadState = field(default_factory=LoadState)


def create(cursor: Cursor, table: str) -> None:
    cursor.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(cursor.catalog, SCHEMA)}")
    cursor.rows(f"CREATE TABLE {_place(cursor, table)} (model VARCHAR, format INTEGER, state VARCHAR)")


def read(cursor: Cursor, tables: Iterable[str]) -> dict[str, str]:
    """Read each model's encoded state. A model's own table overrides the common one, as after a move to a lake."""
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
    kept = {key: ([to_plain(reading) for reading in readings], *rest) for key, (readings, *rest) in state.kept.items()}
    baselines = {
        key: levels if isinstance(levels, int) else list(levels.items()) for key, levels in state.baselines.items()
    }
    plain = {
        "kind": state.kind,
        "logic": state.logic,
        "inputs": state.inputs,
        "version": _encode_version(state.version),
        "kept": kept,
        "accepted": state.accepted,
        "baselines": baselines,
        "loaded_up_to": state.loads.loaded_up_to,
        "late_columns": state.loads.late_columns,
        "lacking": state.loads.lacking,
        "retired": state.loads.retired,
        "csv_reads": state.loads.csv_reads,
    }
    return json.dumps(plain, separators=(",", ":"))


def _encode_version(version: Version) -> dict[str, object]:
    return {
        "content": version.content,
        "rows": version.rows,
        "columns": version.columns,
        "arrival": version.arrival,
        "lineage": version.lineage,
        "newest": version.newest,
    }


def decode(encoded: str) -> State:
    data = json.loads(encoded)
    version = data["version"]
    return State(
        Kind(data["kind"]),
        data["logic"],
        {name: Input(*fields) for name, fields in data["inputs"].items()},
        Version(
            version["content"],
            version["rows"],
            tuple(map(tuple, version["columns"])),
            version["arrival"],
            version["lineage"],
            version["newest"],
        ),
        {
            key: Kept(tuple(map(from_plain, stored)), stamp, tuple(span))
            for key, (stored, stamp, span) in data["kept"].items()
        },
        tuple(data["accepted"]),
        {key: levels if isinstance(levels, int) else dict(levels) for key, levels in data["baselines"].items()},
        LoadState(
            data["loaded_up_to"],
            tuple(map(tuple, data["late_columns"])),
            tuple(data.get("lacking", ())),
            tuple(data.get("retired", ())),
            {key: CsvRead(*read) for key, read in data.get("csv_reads", {}).items()},
        ),
    )
