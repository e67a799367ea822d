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
    def accumulates(self) -> bool:
        """Whether the kind is incremental, so that its table may hold rows that exist nowhere else."""
        return self not in {Kind.TABLE, Kind.VIEW}


class Problem(NamedTuple):
    """An error that stops a model from running."""

    message: str
    line: int | None = None
    stray_key: bool = False  # whether the only error is a key or incremental column on a kind that takes none


class Reads(NamedTuple):
    """The dependencies of a query or a check, including those reached through macros."""

    tables: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    macro_digest: str = ""
    volatile: bool = False
    """Whether an input cannot be tracked: the clock, a URL, a variable, or an unknown function or type."""
    maybe: tuple[str, ...] = ()  # macro arguments, which are dependencies if they name a model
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
    cursor: str | None = None
    initial: str | None = None
    description: str = ""
    checks: tuple[Check, ...] = ()
    reads: Reads = field(default_factory=Reads)
    check_reads: Mapping[str, Reads] = field(default_factory=dict)  # by metric key, for checks that read other data
    logic: str = ""  # a hash of all that determines the rows: query, macros, kind, keys and incremental column
    problem: Problem | None = None

    @property
    def name(self) -> str:
        return f"{self.schema}.{self.table}"

    @property
    def relation(self) -> str:
        return identifier(self.schema, self.table)

    def reads_of(self, check: Check) -> Reads:
        return self.check_reads.get(check.key or "", _NOTHING)

    def place(self, line: int | None = None) -> str:
        return f"{self.path}:{line}" if line else self.path


_NOTHING = Reads()
