"""What the formats share: each examines a call's files, and then says how to read them."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ondatra_tui import __version__
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.project.files import FileStamp
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sources.calls import Call, Options, call_sql, is_on, path_list
from ondatra_tui.sources.findings import Batch, Findings, Remarks, Shape
from ondatra_tui.sources.versions import change_time
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection, duckdb
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import FileRead
from ondatra_tui.text import one_line, pluralize

T = TypeVar("T")
K = TypeVar("K")
FILE = "_ondatra_file"  # the column that names a row's file while it is examined
ROWS = "rows"  # the finding that files have rows
_ROUND_ROWS, _ROUND_BYTES = 2000, 1 << 20
Holders = list[tuple[Batch, str]]
"""The batches that have a column, and how each spells its name."""


class Part(NamedTuple):
    """Files that one call can read together, and what is done to its rows."""

    paths: list[str]
    options: Options
    replace: Mapping[str, str] = {}  # by column, the expression that converts it
    exclude: Sequence[str] = ()
    where: str = ""

    def select(self, read: str) -> str:
        converted = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in self.replace.items())
        exclude = f" EXCLUDE ({', '.join(map(identifier, self.exclude))})" if self.exclude else ""
        changed, where = converted and f" REPLACE ({converted})", self.where and f" WHERE {self.where}"
        return f"SELECT *{exclude}{changed} FROM {read}{where}"


@dataclass(eq=False, repr=False)
class Reading(ABC):
    """One call's reading of its files."""

    conn: Connection
    call: Call
    stamps: Mapping[str, FileStamp]
    earlier: FileRead
    stored: Columns  # the types that earlier deliveries gave the columns
    keeps_text: bool  # whether a column of text stays so whatever it holds, as its rows join stored ones
    lasting: bool  # whether the SQL is kept, as a view's is, and so may meet files that were not examined
    names: Set[str]  # the names that the query or the stored table has, in lower case
    strings: Set[str]  # the query's strings, in lower case

    def __post_init__(self) -> None:
        # Examining must not fill the table of rejects.
        self.given = {name: value for name, value in self.call.options.items() if "rejects" not in name}
        if len(self.given) < len(self.call.options):
            self.given.setdefault("ignore_errors", "true")
        self.notes: list[Note] = []
        self.memory = self.earlier._replace(columns={})  # what the next delivery will know of this one
        self.examples: dict[tuple[str, str, str], str] = {}  # a value for each file, column and form
        self.remarks: Remarks = defaultdict(dict)
        self.batches: list[Batch] = []  # those that have rows, or else one that has columns
        self.parts: list[Part] = []

    def prepare(self, cache_folder: Path, *, allow_copies: bool) -> None:
        """Examine the files that are new, and set the `parts` in which to read them all. Empty files give none."""
        cache = cache_folder / f"{digest(self.call.reader, self.call.source, self.call.options)}.json"
        with Findings.cached(cache, f"{__version__} {duckdb().__version__}", self.stamps) as findings:
            self.remarks = findings.remarks
            findings.complete(self.examine)
            place = {path: place for place, path in enumerate(self.stamps)}.__getitem__
            batches = sorted(findings.batches, key=lambda batch: min(map(place, batch.paths)))
            with_columns = [batch for batch in batches if batch.shape.fields]
            self.batches = [batch for batch in batches if batch.shape.forms] or with_columns[:1]
            if not allow_copies:
                self._refuse_copies()
            parts = self.plan() if self.batches else []
        self.parts = [part._replace(paths=sorted(part.paths, key=place)) for part in parts]

    @abstractmethod
    def examine(self, paths: list[str]) -> Iterator[Batch]:
        """Find what these files hold. The largest comes first."""

    @abstractmethod
    def plan(self) -> list[Part]:
        """Say how to read the batches, and set `memory`. Raise if they cannot be read right."""

    def explain(self, path: str, error: str) -> str:
        """Word DuckDB's failure to read a file."""
        return error

    @contextmanager
    def explained(self, paths: list[str]) -> Iterator[None]:
        try:
            yield
        except QueryFailed as error:
            named = re.findall(r"file = (.*)|[Ff]ile [\"'](.*?)[\"'](?!\w)", str(error))
            path = next((name for pair in named for name in pair if name in paths), paths[0])
            raise InputError(f"{path}: {self.explain(path, str(error))}") from None

    def learn(self, query: Callable[[], str | None], take: Callable[[str, list[Any]], None], first: int) -> None:
        """Pass `take` the rows of each file that are unlike all before them, until there are no more.

        `query` selects a file and the cells of those rows. It changes as more is learned. So DuckDB checks every row,
        and only a few of them reach Python.
        """
        limit, last = first, None
        while sql := query():
            limit *= 10 if sql == last else 1
            rows = self.conn.rows(f"{sql} LIMIT {limit}")
            for path, own in grouped(rows, lambda row: row[0]).items():
                take(path, [row[1:] for row in own])
            if len(rows) < limit:
                return
            if sql != last:
                limit = max(1, min(_ROUND_ROWS, _ROUND_BYTES // len(repr(rows[0]))))
            last = sql

    def found(self, shape: Shape, name: str, form: str, path: str, value: str) -> None:
        if form not in shape.forms:
            shape.forms[form] = path
            self.examples[path, name, form] = value

    def refusal(self, shape: Shape, name: str, form: str, problem: str, option: str) -> InputError:
        """Make the error that names a file, a column, a value of this form, and the option that settles the matter."""
        path = shape.forms[form]
        if (path, name, form) not in self.examples:  # the cache holds no values
            again = replace(self)  # a copy, so that its remarks are not cached
            list(again.examine([path]))
            self.examples = again.examples
        value = one_line(self.examples.get((path, name, form), ""), 60)
        return InputError(f"{path}: {problem} in {name}, as in {value}. Pass {option} to {self.call.reader}")

    def note(self, path: str, text: str, rows: int | None = None) -> None:
        self.notes.append(Note(NoteKind.FILE, f"{path}: {text}", rows))

    def newest(self, paths: Iterable[str]) -> str:
        return max(filter(None, paths), key=lambda path: (change_time(self.stamps[path]), path))

    def options_without(self, *names: str) -> dict[str, str]:
        return {name: value for name, value in self.call.options.items() if name not in names}

    def is_on(self, option: str) -> bool:
        return is_on(self.given, option)

    def remember(self, **facts: Any) -> None:
        self.memory = self.memory._replace(**facts)

    def relation(self, parts: list[Part], *, keep_glob: bool = False, filename: bool = False) -> str:
        """Build the read. A glob can be kept if one part has all its files, so that a view keeps seeing new ones.
        `filename` asks for that virtual column, which a subquery would hide."""
        call, whole = self.call, keep_glob and len(parts[0].paths) == len(self.stamps)
        more = {"filename": "true"} if filename else {}
        sources = [call.source if whole else path_list(part.paths) for part in parts]
        if len(parts) == 1 and not any(parts[0][2:]) and (keep_glob or not filename):
            return call_sql(call.reader, sources[0], parts[0].options) + " WITH ORDINALITY" * call.numbered
        reads = (
            call_sql(call.reader, source, {**more, **part.options}) for part, source in zip(parts, sources, strict=True)
        )
        union = " UNION ALL BY NAME ".join(map(Part.select, parts, reads))
        return f"(SELECT *, row_number() OVER () AS ordinality FROM ({union}))" if call.numbered else f"({union})"

    def is_right_as_written(self, used: Set[str]) -> bool:
        """Whether the call gives the values of the parts without help, in the `used` columns or else in all."""
        call, conn = self.call, self.conn
        if self.parts == [Part(list(self.stamps), call.options)]:
            return True
        right = self.relation(self.parts)
        written = call_sql(call.reader, path_list(self.stamps), call.options) + " WITH ORDINALITY" * call.numbered
        columns: Mapping[str, str] = conn.columns(right)
        columns = {name: type_ for name, type_ in columns.items() if name.lower() in used} or columns
        if not all(map(conn.columns(written).__contains__, columns)):
            return False
        casts = (f"TRY_CAST({identifier(name)} AS {type_}) AS {identifier(name)}" for name, type_ in columns.items())
        wanted = Fingerprint.of(conn, f"(SELECT {', '.join(map(identifier, columns))} FROM {right})")
        return wanted == Fingerprint.of(conn, f"(SELECT {', '.join(casts)} FROM {written})")

    def holders(self) -> dict[str, Holders]:
        """Each column, as the first batch that has it spells it."""
        fields = ((batch, name) for batch in self.batches for name in batch.shape.fields)
        return {holders[0][1]: holders for holders in grouped(fields, lambda field: fold(field[1])).values()}

    def _refuse_copies(self) -> None:
        """Refuse two files with the same bytes and some rows."""
        digests = self.remarks["digest"]  # empty for a file without rows
        paths = sorted((path for batch in self.batches for path in batch.paths), key=lambda path: (len(path), path))
        same_size = grouped(paths, lambda path: self.stamps[path][0])
        originals: dict[object, str] = {}
        for path in (path for alike in same_size.values() if len(alike) > 1 for path in alike):
            if path not in digests:
                with open(path, "rb") as file:
                    digests[path] = hashlib.file_digest(file, "sha256").hexdigest()[:32]
            partitions = re.findall(r"[^/\\]+=[^/\\]*[/\\]", path)  # the same bytes give other rows in another one
            first = originals.setdefault((digests[path], *partitions), path)
            if first != path and digests[path]:
                if self.conn.exists(call_sql(self.call.reader, path_list([path]), self.given)):
                    raise InputError(
                        f"{path} is a copy of {first}, so its rows would be loaded twice. Remove one, give an append a "
                        "@unique_key, or select filename if both are meant"
                    )
                digests[path] = ""

    def lacking_columns(self) -> dict[str, str]:
        """Find the columns that were never NULL, and that a new file lacks although one before it has them.
        Each is given with such a file. What was found is remembered."""
        earlier, batches = self.earlier, self.batches
        times = {path: change_time(self.stamps[path]) for batch in batches for path in batch.paths}
        new = {path for path, time in times.items() if time > earlier.seen_until}
        nullable: list[str] = []
        absent: list[str] = []
        lacking: dict[str, str] = {}
        for name, holders in self.holders().items():
            if len(holders) == len(batches) or not self.memory.columns.get(name):
                continue
            having = {path for batch, _ in holders for path in batch.paths}
            after = min(having) if having <= new else ""  # new files count as having come in the order of their names
            without = [path for path in new - having if path > after]
            if name in earlier.nullable:
                nullable.append(name)
            elif without or name in earlier.absent:
                has_null = self._has_null(having & new if name in earlier.absent else having, name)
                (nullable if has_null else absent).append(name)
                lacking |= {name: max(without)} if without and not has_null else {}
        still = list(lacking) if new else [name for name in earlier.lacking if name in absent]
        self.remember(seen_until=max(times.values()), nullable=nullable, absent=absent, lacking=still)
        return lacking

    def _has_null(self, paths: set[str], name: str) -> bool:
        subsets = (part._replace(paths=[path for path in part.paths if path in paths]) for part in self.parts)
        return any(
            self.conn.exists(self.relation([part]), f"{identifier(name)} IS NULL") for part in subsets if part.paths
        )


def shape_of(holders: Holders) -> Shape:
    return Shape.union([batch.shape.fields[name] for batch, name in holders])


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def merged(parts: Iterable[Part]) -> list[Part]:
    """Join the parts that are read in the same way."""
    alike = grouped(parts, lambda part: repr(part[1:])).values()
    return [first._replace(paths=[path for part in (first, *rest) for path in part.paths]) for first, *rest in alike]


def some_files(paths: Sequence[str]) -> str:
    return paths[0] + (f" and {pluralize(len(paths) - 1, 'other file')}" if len(paths) > 1 else "")
