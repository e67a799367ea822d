"""A model, as read from its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.hashing import digest
from ondatra_tui.redaction import redact
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.references import Dependencies, table_key
from ondatra_tui.sql.types import Columns, is_time


class Traits(NamedTuple):
    """The ways in which a kind differs from a plain table."""

    is_view: bool = False
    is_incremental: bool = False  # it adds to its table, which may then hold rows that exist nowhere else
    directives: tuple[str, ...] = ()  # those that it takes, of @unique_key, @group_key, @incremental and @table
    needs_key: bool = False
    is_external: bool = False  # another program builds its table, which we only check


class Kind(StrEnum):
    """The table of kinds. Each incremental one also has a class in write/kinds.py."""

    TABLE = "table"
    VIEW = "view", Traits(is_view=True)
    APPEND = "append", Traits(is_incremental=True, directives=("unique_key", "incremental"))
    MERGE = "merge", Traits(is_incremental=True, directives=("unique_key", "incremental"), needs_key=True)
    PARTITION = "partition", Traits(is_incremental=True, directives=("group_key",), needs_key=True)
    EXTERNAL = "external", Traits(is_external=True, directives=("table",))

    def __new__(cls, value: str, *_: Traits) -> Self:
        kind = str.__new__(cls, value)
        kind._value_ = value
        return kind

    def __init__(self, _: str, traits: Traits = Traits()) -> None:  # noqa: B008
        self.is_view, self.is_incremental, self.directives, self.needs_key, self.is_external = traits
        self.stores_rows = not (self.is_view or self.is_external)  # so the last commit's rows can still be read
        self.key_directive = "group_key" if "group_key" in self.directives else "unique_key"


class ModelError(NamedTuple):
    """An error that stops a model from running."""

    message: str
    line: int | None = None
    unused_key_only: bool = False  # whether the only error is a key or incremental column on a kind that takes none


@dataclass(frozen=True, kw_only=True)
class ImportedCheck(Check):
    """A check that another tool's file declares. We never edit it, and it has no line."""

    path: str
    name: str
    how_to_change: str
    rows_query: str = ""  # the query of its offending rows, if it is judged by its own SQL
    verdict: Verdict = Verdict.ERROR  # if it has no rule: the one that its tool gave, which `problem` explains


class DbtNode(NamedTuple):
    """What a model has because dbt builds it. Its file is then a Jinja template."""

    unique_id: str
    aliases: tuple[str, ...]  # dbt's names for it, which select it too, in lower case
    build_hint: str  # a sentence on how to build its table, for when that is missing
    caveat: str = ""  # a note for each result, such as that its table predates an edit
    skipped: bool = False  # whether dbt left it unbuilt after an error upstream. Nothing else blocks it
    in_copy: bool = False  # whether its table was built in a copy of the target, which a failure keeps unpublished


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
    check_reads: Mapping[str, Dependencies] = field(default_factory=dict)  # by metric key, where it reads other data
    logic_hash: str = ""  # a hash of all that determines the rows: query, macros, kind, keys and incremental column
    problem: ModelError | None = None
    source: tuple[str, ...] = ()  # the parts of @table, where an external model checks a table of another name
    catalog: str = ""  # the database to name in SQL, where a database has its schema's name
    dbt: DbtNode | None = None

    @property
    def name(self) -> str:
        return f"{self.schema}.{self.table}"

    @property
    def is_built_elsewhere(self) -> bool:
        """Whether it is external, and its table is built by a program that we cannot run, as we can dbt."""
        return self.kind.is_external and not self.dbt

    @property
    def relation(self) -> str:
        """The SQL name of the table or view that its checks read."""
        return identifier(*(self.source or filter(None, (self.catalog, self.schema, self.table))))

    @property
    def relation_key(self) -> str:
        return table_key(*self.source) if self.source else self.key

    @property
    def unique_key(self) -> tuple[str, ...]:
        return self.keys if self.kind.key_directive == "unique_key" else ()

    @property
    def declared_keys(self) -> list[tuple[str, ...]]:
        """The columns that are declared to identify a row, the surest first."""
        metrics = (check.rule.metric for check in self.checks if check.rule and not check.rule.qualified)
        unique = [metric for metric in metrics if PATTERNS[metric.pattern].implies_unique]
        unique.sort(key=lambda metric: not PATTERNS[metric.pattern].forbids_null_key)
        return [key for key in (self.unique_key, *(metric.columns for metric in unique)) if key]

    @property
    def identifying_columns(self) -> tuple[str, ...]:
        """The keys and the cursor, which no row of an incremental model may lack."""
        return (*self.keys, self.cursor_column) if self.cursor_column else self.keys

    @property
    def all_reads(self) -> tuple[Dependencies, ...]:
        """What its query and its checks read."""
        return self.reads, *self.check_reads.values()

    @property
    def quarantines(self) -> list[Check]:
        return [check for check in self.checks if check.level is Level.QUARANTINE and check.rule]

    @property
    def quarantine_hash(self) -> str:
        """A hash of its @quarantine checks, which decide its rows together with its logic. Empty if it has none."""
        parts = [(check.text, self.reads_of(check).macro_digest) for check in self.quarantines]
        return digest(*parts) if parts else ""

    def time_column(self, columns: Columns) -> str | None:
        """The cursor, the group key, a window's column or the only time column, whichever of these is first a time."""
        times = [name for name, type_ in columns.items() if is_time(type_)]
        windows = [check.rule.metric.window.column for check in self.checks if check.rule and check.rule.metric.window]
        named = [self.cursor_column or "", *(() if self.unique_key else self.keys)]
        found = [name for name in named if is_time(columns.get(name, ""))] + [one for one in windows if one in columns]
        return columns.resolve(found[0]) if found else times[0] if len(times) == 1 else None

    def why_not_quarantine(self, check: Check) -> str | None:
        """The reason why this model cannot set aside the rows that fail a check, if there is one."""
        if not self.kind.stores_rows:
            what = "a view" if self.kind.is_view else "an external model"
            return f"quarantine is not for {what}, since ondatra-tui writes none of its rows; make it an @audit"
        if self.key in self.reads_of(check).tables:
            return f"it reads {self.name} itself, so it does not judge each row alone; make it a @constraint"
        return None

    def judges_new_rows(self, check: Check) -> bool:
        """Whether a check looks only at the rows being written, and those are not the whole table."""
        if check.level is Level.QUARANTINE:
            return True
        if check.level is not Level.CONSTRAINT or not self.kind.is_incremental or check.rule is None:
            return False
        return PATTERNS[check.rule.metric.pattern].family is Family.ROW

    def reads_of(self, check: Check) -> Dependencies:
        return self.check_reads.get(check.key or "", Dependencies())

    def location(self, line: int | None = None) -> str:
        return str(Place(self.path, line))

    def place_of(self, check: Check) -> str:
        return str(place_of(check, self.path))

    def declared(self, recorded: Check) -> Check | None:
        """The check of this model that one from the history stands for, whose text has its credentials redacted."""
        wanted = recorded.line, recorded.level, redact(recorded.text)
        return next((check for check in self.checks if (check.line, check.level, redact(check.text)) == wanted), None)


class Place(NamedTuple):
    """A file, and the line in it if that is known."""

    path: str
    line: int | None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


def place_of(check: Check, model_path: str) -> Place:
    """Where a check is declared."""
    return Place(check.path if isinstance(check, ImportedCheck) else model_path, check.line)
