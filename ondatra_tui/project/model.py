"""A model, as read from its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.sql.quoting import identifier


class Kind(StrEnum):
    """A model's kind, which decides how it is materialized."""

    TABLE = "table"
    VIEW = "view"
    APPEND = "append"
    MERGE = "merge"
    PARTITION = "partition"

    @property
    def is_incremental(self) -> bool:
        """Whether the kind is incremental, so that its table may hold rows that exist nowhere else."""
        return self not in {Kind.TABLE, Kind.VIEW}


class ModelError(NamedTuple):
    """An error that stops a model from running."""

    message: str
    line: int | None = None
    unused_key_only: bool = False  # whether the only error is a key or incremental column on a kind that takes none


class Dependencies(NamedTuple):
    """The dependencies of a query or a check, including those reached through macros."""

    tables: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    macro_digest: str = ""
    volatile: bool = False
    """Whether an input cannot be tracked: the clock, a URL, a variable, or an unknown function or type."""
    possible_tables: tuple[str, ...] = ()  # macro arguments, which are dependencies if they name a model
    catalog_tables: tuple[str, ...] = ()
    """Tables named as `catalog.schema.name`. Linking moves those of the project's own database to `tables`."""
    bare_tables: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    types: tuple[str, ...] = ()  # the types that are not built in
    ordered: bool = False  # whether the result depends on the order in which its tables store their rows
    arguments: tuple[str, ...] = ()
    """The arguments of unknown functions. They may name tables if one of those functions is a macro in the database."""

    @property
    def has_inputs(self) -> bool:
        return bool(self.tables or self.catalog_tables or self.files or self.macros or self.volatile)


@dataclass(frozen=True)
class Model:
    """One SQL file, with its query, directives and checks."""

    key: str  # the name in lower case, used for all lookups
    schema: str
    table: str
    path: str  # relative to the project
    text: str = ""
    query: str = ""  # the text up to the query's last token, so that line numbers match the file's
    kind: Kind = Kind.TABLE
    keys: tuple[str, ...] = ()  # @unique_key, or @group_key for a partition
    cursor_column: str | None = None
    initial_cursor: str | None = None
    description: str = ""
    checks: tuple[Check, ...] = ()
    reads: Dependencies = field(default_factory=Dependencies)
    check_reads: Mapping[str, Dependencies] = field(
        default_factory=dict
    )  # by metric key, for checks that read other data
    logic_hash: str = ""  # a hash of all that determines the rows: query, macros, kind, keys and incremental column
    problem: ModelError | None = None

    @property
    def name(self) -> str:
        return f"{self.schema}.{self.table}"

    @property
    def relation(self) -> str:
        return identifier(self.schema, self.table)

    def reads_of(self, check: Check) -> Dependencies:
        return self.check_reads.get(check.key or "", _NOTHING)

    def location(self, line: int | None = None) -> str:
        return f"{self.path}:{line}" if line else self.path


_NOTHING = Dependencies()
