"""The engine's state for each table that it built. It is committed with the data, in the schema _ondatra."""

import json
from collections import UserDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.measurement import Measurement, from_plain, to_plain
from ondatra_tui.checks.windows.marks import Mark
from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.model import Kind
from ondatra_tui.results import TableVersion
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.backends.base import COMMON_STATE_TABLE
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.ledger import Coverage

FORMAT = 3
SCHEMA = "_ondatra"
QUARANTINE_PREFIX = "quarantine/"  # of the tables in that schema that hold quarantined rows; no model's key has a slash
LEDGER_PREFIX = "ledger/"
REJECTED = " rejected"
"""A suffix to a model's key. That row says from when on windows have stopped a write since the last commit."""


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
    """If the measurements were chosen for certain limits, the keys of the checks with those limits."""


class Cache(UserDict[str, CachedMeasurements]):
    """Each check's last measurements, by its cache key."""


class Baselines(UserDict[str, Baseline]):
    """By metric key, what a change pattern without a window compares with."""


Marks = Mapping[str, tuple[Mark, ...]]
"""Accepted marks are under their audit's key with its limits, and the others under the key of their metric."""


class FileRead(NamedTuple):
    """What earlier deliveries established about the files of one path or glob."""

    columns: Mapping[str, str] = {}  # their types; a column that has had no values has none
    date_order: str | None = None  # such as `mdy`
    decimal_mark: str | None = None
    types_before_text: Mapping[str, str] = {}  # of the columns in which the last delivery had a stray word
    seen_until: int = 0  # when the last of the files changed, in nanoseconds
    nullable: Sequence[str] = ()  # of the columns that some file lacks, those that another has NULLs in
    absent: Sequence[str] = ()  # and those that no other has NULLs in
    lacking: Sequence[str] = ()  # the absent ones that the newest files lack


class ChangedTimes(NamedTuple):
    """The earliest and the latest time of the rows that loads have changed, as one model downstream reckons time."""

    first: str
    last: str
    type: str
    same_column: bool  # whether they are values of that model's cursor
    token: int  # tells this record from earlier ones


class LoadState(NamedTuple):
    """The facts about earlier loads that an incremental model's next load needs."""

    watermark: str | None = None  # the watermark at the last --forward-only
    added_columns: tuple[tuple[str, ...], ...] = ()
    """Columns that an append gained, load by load. Its earlier rows have NULL there."""
    lacking: Mapping[str, str] = {}  # the columns that the latest delivery lacked, and their types
    retired: tuple[str, ...] = ()  # the table's columns that an edit removed from the result, so no delivery needs them
    file_reads: Mapping[str, FileRead] = {}
    """By a hash of the path as the query writes it. Models of every kind have these."""
    quarantined: int = 0  # the rows in quarantine, of a plain table too
    changed: Mapping[str, ChangedTimes] = {}  # by model downstream that filters on its cursor
    seen: Mapping[str, int] = {}  # by model upstream, the token of the last of its changes that a load here has met
    missed: tuple[date, date] | None = None  # the first and the last day of the changes that loads could not take
    cursor_limit: int | None = None  # stored cursor values after this time were ahead of the clock when they came


class AggregateStates(NamedTuple):
    """Counts, sums, extremes and moments of a whole incremental table, which its next load brings up to date."""

    basis: str = ""  # a hash of the fingerprint and the settings for which they hold
    states: Mapping[str, tuple[int | float | Decimal | None, ...]] = {}  # by a hash of the aggregate and its filter


class Origin(NamedTuple):
    """A model in production: a hash of its logic, of all logic upstream and of the settings, and its rows."""

    logic: str
    fingerprint: str


@dataclass(frozen=True)
class ModelState:
    """The stored state of one model: its logic hash, input versions and cached measurements."""

    kind: Kind
    logic_hash: str
    inputs: Mapping[str, InputVersion]
    version: TableVersion
    cached: Cache = field(default_factory=Cache)
    marks: Marks = field(default_factory=dict)
    ledger: Mapping[str, Coverage] = field(default_factory=dict)
    """The series that its ledger holds."""
    baselines: Baselines = field(default_factory=Baselines)
    """Of a view, whose earlier rows are gone."""
    loads: LoadState = field(default_factory=LoadState)
    aggregates: AggregateStates = field(default_factory=AggregateStates)
    origin: Origin | None = None
    """Under --from, once an edit has reached the model: what it is in production."""


def encode(state: ModelState) -> str:
    # The standard library writes the text, since msgspec would store a NaN as null.
    return json.dumps(msgspec.to_builtins(state, enc_hook=_to_plain), separators=(",", ":"))


def decode(encoded: str) -> ModelState:
    return msgspec.convert(json.loads(encoded), ModelState, dec_hook=_from_plain)


def _to_plain(part: Cache | Baselines) -> object:
    if isinstance(part, Baselines):
        return {key: _as_pairs(baseline) for key, baseline in part.items()}
    return {key: [list(map(to_plain, measurements)), *rest] for key, (measurements, *rest) in part.items()}


def _from_plain(kind: type, plain: Any) -> Cache | Baselines:
    if kind is Baselines:
        return Baselines({key: _from_pairs(pairs) for key, pairs in plain.items()})
    return Cache(
        (key, CachedMeasurements(tuple(map(from_plain, measurements)), inputs_hash, tuple(span), tuple(limits)))
        for key, (measurements, inputs_hash, span, limits) in plain.items()
    )


def _as_pairs(baseline: Baseline) -> object:
    """A mapping is stored as pairs, since a histogram's keys may be numbers."""
    return baseline if isinstance(baseline, int) else [(key, _as_pairs(part)) for key, part in baseline.items()]


def _from_pairs(plain: Any) -> Any:
    return plain if isinstance(plain, int) else {key: _from_pairs(part) for key, part in plain}


def read_states(conn: Connection, tables: Iterable[str]) -> dict[str, str]:
    """Read each model's encoded state. A model's own table overrides the common one, as after a move to a lake."""
    states: dict[str, str] = {}
    for table in sorted(tables, key=COMMON_STATE_TABLE.__ne__):
        place = identifier(conn.state_catalog, SCHEMA, table)
        # The format is read first, since a newer one may have other columns.
        newest = conn.value(f"SELECT coalesce(max(format), 0) FROM {place}")
        if newest > FORMAT:
            raise UnavailableError(
                f"the database has format {newest}, and this release reads {FORMAT}; upgrade ondatra-tui"
            )
        for model, format_, state in conn.rows(f"SELECT model, format, state FROM {place}"):
            if format_ < FORMAT:
                from ondatra_tui.upgrades import upgrade_state

                state = upgrade_state(format_, state)
            states[model] = state
    return states
