"""The engine's state for each table that it built. It is committed with the data, in the schema _ondatra."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.model import Kind
from ondatra_tui.results import TableVersion
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.backends.base import COMMON_STATE_TABLE
from ondatra_tui.store.connection import Connection

FORMAT = 2
SCHEMA = "_ondatra"
QUARANTINE_PREFIX = "quarantine/"  # of the tables in that schema that hold quarantined rows; no model's key has a slash


class InputVersion(NamedTuple):
    """The version of a table, file or glob that a model read. The hashes are those of a table version."""

    fingerprint: str
    source_hash: str
    upstream_hash: str = ""
    changed_at: float = 0.0  # for files, when the last of them changed


class CachedMeasurements(NamedTuple):
    """A check's cached measurements, and the conditions under which they stay valid."""

    measurements: tuple[Measurement, ...]
    inputs_hash: str = ""  # a hash of the other tables, files and macros that it read
    valid_between: tuple[int | None, int | None] = (None, None)
    """While the clock's future cutoff stays between these two, the same values count as being in the future."""
    limits: tuple[str, ...] = ()
    """If the measurements were chosen for certain limits, the acceptance keys of the checks that have those."""


class Periods(NamedTuple):
    """A fingerprint of the rows in each day, hour or month, by its number. None stands for rows that lie in none."""

    hashes: Mapping[int | None, int]
    oldest: int | None = None
    known_from: int | None = None  # the first period, if earlier ones were left out


Marks = Mapping[str, tuple[Measurement, ...]]


class CsvRead(NamedTuple):
    """The types and date order that earlier deliveries established for the CSV files of one path or glob."""

    columns: Mapping[str, str]  # their types; a column that has had no values has none
    date_order: str | None  # such as `mdy`


class LoadState(NamedTuple):
    """The facts about earlier loads that an incremental model's next load needs."""

    watermark: str | None = None  # the watermark after --forward-only on a keyless append
    added_columns: tuple[tuple[str, ...], ...] = ()
    """Columns that an append gained, load by load. Its earlier rows have NULL there."""
    lacking: Mapping[str, str] = {}  # the columns that the latest delivery lacked, and their types
    retired: tuple[str, ...] = ()  # the table's columns that an edit removed from the result, so no delivery needs them
    csv_reads: Mapping[str, CsvRead] = {}
    """By a hash of the path as the query writes it. Models of every kind have these."""
    quarantined: int = 0  # the rows in quarantine, of a plain table too


class AggregateStates(NamedTuple):
    """Counts, sums, extremes and moments of a whole incremental table, which its next load brings up to date."""

    basis: str = ""  # a hash of the fingerprint and the settings for which they hold
    states: Mapping[str, tuple[Any, ...]] = {}  # by a hash of the aggregate and its filter


@dataclass(frozen=True)
class ModelState:
    """The stored state of one model: its logic hash, input versions and cached measurements."""

    kind: Kind
    logic_hash: str
    inputs: Mapping[str, InputVersion]
    version: TableVersion
    cached: Mapping[str, CachedMeasurements] = field(default_factory=dict)
    marks: Marks = field(default_factory=dict)
    """The accepted failures of each audit, by its acceptance key."""
    committed_marks: Marks = field(default_factory=dict)
    """By metric key, the values of old windows that were beyond a limit before any audit judged them."""
    periods: Mapping[str, Periods] = field(default_factory=dict)
    """For a view's windowed checks, as `baselines` is for its change patterns."""
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    """For a view's change patterns, since its earlier rows are gone."""
    loads: LoadState = field(default_factory=LoadState)
    aggregates: AggregateStates = field(default_factory=AggregateStates)


def create(conn: Connection, table: str) -> None:
    conn.rows(f"CREATE SCHEMA IF NOT EXISTS {identifier(conn.state_catalog, SCHEMA)}")
    conn.rows(f"CREATE TABLE {_place(conn, table)} (model VARCHAR, format INTEGER, state VARCHAR)")


def read(conn: Connection, tables: Iterable[str]) -> dict[str, str]:
    """Read each model's encoded state. A model's own table overrides the common one, as after a move to a lake."""
    states: dict[str, str] = {}
    for table in sorted(tables, key=COMMON_STATE_TABLE.__ne__):
        # The format is read first, since a newer one may have other columns.
        newest = conn.value(f"SELECT coalesce(max(format), 0) FROM {_place(conn, table)}")
        if newest > FORMAT:
            raise UnavailableError(
                f"the database has format {newest}, and this release reads {FORMAT}; upgrade ondatra-tui"
            )
        states.update(conn.rows(f"SELECT model, state FROM {_place(conn, table)}"))
    return states


def write(conn: Connection, table: str, key: str, encoded: str, *, exists: bool) -> None:
    place, model, state = _place(conn, table), literal(key), literal(encoded)
    if exists:
        # Compared as bytes, since default_collation may call two models' names equal.
        conn.rows(f"UPDATE {place} SET format = {FORMAT}, state = {state} WHERE encode(model) = encode({model})")
    else:
        conn.rows(f"INSERT INTO {place} SELECT {model}, {FORMAT}, {state}")


def _place(conn: Connection, table: str) -> str:
    return identifier(conn.state_catalog, SCHEMA, table)
