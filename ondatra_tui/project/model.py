"""A model, as read from its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.sql.quoting import identifier


class Kind(StrEnum):
    TABLE = "table"
    VIEW = "view"
    APPEND = "append"
    MERGE = "merge"
    PARTITION = "partition"

    @property
    def accumulates(self) -> bool:
        """Its table holds rows that may exist nowhere else."""
        return self not in {Kind.TABLE, Kind.VIEW}


class Problem(NamedTuple):
    """Why a model cannot run."""

    message: str
    line: int | None = None
    stray_key: bool = False
    """All that is wrong is a key or a cursor on a kind that takes none."""


class Reads(NamedTuple):
    """All that a query or a check reads, through macros too."""

    tables: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    macro_digest: str = ""
    volatile: bool = False
    """Some input cannot be known: the clock, a URL, a variable, or a function or type that is not ours."""
    maybe: tuple[str, ...] = ()
    """Arguments of macros, which count if they name a model."""
    catalog_tables: tuple[str, ...] = ()
    """Named as `catalog.schema.name`. Linking moves those of the project's own database to `tables`."""
    bare_tables: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    """Those that are not built in."""
    ordered: bool = False
    """The result depends on the order in which its tables store their rows."""
    arguments: tuple[str, ...] = ()
    """Of all unknown functions. They count as `maybe` does if one of those is a macro in the database."""

    @property
    def has_inputs(self) -> bool:
        return bool(self.tables or self.catalog_tables or self.files or self.macros or self.volatile)


@dataclass(frozen=True)
class Model:
    key: str
    """The name in lower case, by which everything else finds it."""
    schema: str
    table: str
    path: str
    """Relative to the project."""
    text: str = ""
    query: str = ""
    """The text up to the query's last token, so that its lines are the file's."""
    kind: Kind = Kind.TABLE
    keys: tuple[str, ...] = ()
    """@unique_key, or @group_key for a partition."""
    cursor: str | None = None
    initial: str | None = None
    description: str = ""
    checks: tuple[Check, ...] = ()
    reads: Reads = field(default_factory=Reads)
    check_reads: Mapping[str, Reads] = field(default_factory=dict)
    """By measure key, for the checks that read more than this table."""
    logic: str = ""
    """A digest of all that decides the rows: query, macros, kind, keys and cursor."""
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
