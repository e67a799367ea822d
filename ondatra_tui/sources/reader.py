"""Has the files that SQL reads examined, and rewrites it so that they are read right, or raises InputError."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Self

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import InputError, NullKey
from ondatra_tui.hashing import digest
from ondatra_tui.project.config import macro_queries
from ondatra_tui.project.files import PRIVATE_FOLDER, FileStamp
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.project.project import Project
from ondatra_tui.redaction import redact
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sources.calls import CSV, JSON, PARQUET, Call, call_sql, find_calls, is_on, reader_of, struct
from ondatra_tui.sources.reading import Reading, some_files
from ondatra_tui.sources.versions import MISSING, Files, matching_files, stamp_files
from ondatra_tui.sql.quoting import identifier, literal, typed_nulls
from ondatra_tui.sql.references import CURSOR_VARIABLE, Dependencies
from ondatra_tui.sql.tokens import TokenKind, line_at, tokenize
from ondatra_tui.sql.types import NULL_TYPE, TEXT, Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.state.model_state import FileRead, InputVersion, ModelState

Queries = Callable[[str], Iterable[str]]
States = Callable[[str], ModelState | None]
_TAKE_NO_FILES = {"glob", "read_blob", "read_text"}  # these give no rows, and no error, if nothing matches
_REPEATED_KEY = r'(?s)JSON transform error in file "(.*?)", in .*(?:has duplicate key (".*?")|keys must be unique)'
_SETTLING_OPTIONS = {CSV: "columns and auto_detect = false", JSON: "columns", PARQUET: "union_by_name = true"}


class InputChangedDuringRead(Exception):
    """Raised when an input file changed while it was being read."""


class Delivery:
    """The files of one write of a model. `adding` says that its rows join stored ones."""

    def __init__(
        self, conn: Connection, project: Project, model: Model, state: ModelState | None = None, *, adding: bool = False
    ) -> None:
        self._conn, self._project, self._model, self._state, self._adding = conn, project, model, state, adding
        self._table = Columns(state.version.columns if state else ())
        self._edited = state is not None and state.logic_hash != model.logic_hash
        self._readings: list[Reading] = []
        self._stamped: Mapping[str, Files] = {}  # by pattern, the files that need no second look
        self._state_of: States = lambda _: None  # of the models upstream and downstream
        self.query = model.query
        """The model's query, with the options that read its files right."""
        self.notes: list[Note] = []
        self.reads: dict[str, FileRead] = {}
        """What the next delivery needs to know of this one. It is committed with the rows."""

    def gaps(self) -> tuple[set[str], set[str]]:
        """The columns that are NULL just where a file lacks them, and those of them that the newest files lack."""
        states = map(self._state_of, self._project.feeders.get(self._model.key, ()))
        staged = (state.loads.file_reads for state in states if state and not state.kind.is_incremental)
        reads = [read for own in (self.reads, *staged) for read in own.values()]
        return {name for read in reads for name in read.absent}, {name for read in reads for name in read.lacking}

    def _loads(self, words: set[str]) -> Iterator[tuple[Model, Columns, set[str]]]:
        """Each incremental model that takes these rows, its stored columns, and the words of the queries on the way."""
        project, model = self._project, self._model
        if model.kind.is_incremental:
            yield model, self._table if self._adding else Columns(), words
            return
        for load in (project.models[key] for key in project.fed.get(model.key, ())):
            state, path = self._state_of(load.key), project.downstream([model.key]) & {*project.feeders[load.key]}
            tokens = (token for key in (*path, load.key) for token in tokenize(project.models[key].query))
            yield load, Columns(state.version.columns if state else ()), words | {one.value.lower() for one in tokens}

    @contextmanager
    def read(self, files: Mapping[str, Files], state_of: States = lambda _: None) -> Iterator[Self]:
        """Examine the model's files, for a query that runs inside this block.

        Raises InputChangedDuringRead if one of the `files` changed meanwhile. An error from such a read is void.
        """
        conn, project, model = self._conn, self._project, self._model
        self._stamped, self._state_of = {} if project.config.moves_paths else files, state_of
        shadowed = []  # the macros that get options which suit only this model's files
        try:
            for macro in (project.config.macros[name] for name in model.reads.macros):
                try:
                    fixed = macro.qualified or model.kind.is_view
                    definition = self.rewritten(macro.definition, macro_queries, fixed=fixed)
                except InputError as error:
                    raise InputError(f"{error} ({macro.statement.path}:{macro.statement.line})") from None
                if definition != macro.definition:
                    conn.rows(f"CREATE OR REPLACE TEMP MACRO {definition}")
                    shadowed.append(macro)
            self.query = model.query if model.kind.is_external else self.rewritten(model.query)
            yield self
        except NullKey as error:
            if paths := self._files_with_null(error.column):
                raise InputError(f"{error}. {error.column} is empty in {paths}") from None
            raise
        except QueryFailed as error:
            if repeated := re.search(_REPEATED_KEY, str(error)):  # DuckDB's advice would drop values
                path, key = repeated[1], f"the key {repeated[2]}" if repeated[2] else "a key"
                raise InputError(f"{path}: an object has {key} twice. Mend it, or use read_json_objects") from None
            raise
        finally:
            for macro in shadowed:
                with suppress(QueryFailed):  # the transaction is aborted, and its rollback restores the macro
                    conn.rows(f"CREATE OR REPLACE TEMP MACRO {macro.definition}")
            for pattern, before in files.items():
                if stamp_files(project.folder_of(pattern), pattern).stamp != before.stamp:
                    raise InputChangedDuringRead(pattern)

    def rewritten(self, sql: str, queries_of: Queries | None = None, *, fixed: bool = False) -> str:
        """Add options to each read of files, keeping the SQL's line numbers.
        SQL that is `fixed` will run as it is written, so it is refused if the options would change what it reads."""
        for call in reversed(find_calls(self._conn, sql, queries_of)):
            try:
                replacement = self._replacement(call, sql, fixed=fixed)
            except InputError as error:
                raise InputError(str(error), line_at(sql, call.start)) from None
            except OSError as error:
                raise InputError(f"{error.filename}: {error.strerror}", line_at(sql, call.start)) from None
            if replacement and not fixed:
                alias = f" AS {identifier(call.alias)}" if call.alias else ""
                newlines = "\n" * (sql.count("\n", call.start, call.end) - replacement.count("\n"))
                sql = f"{sql[: call.start]}{call.lead}{replacement}{newlines}{alias}{sql[call.end :]}"
        return sql

    def _files_with_null(self, column: str) -> str:
        """Name the files in which a row has no value in a column of this name. It reads them again."""
        reads = (reading.relation(reading.parts, filename=True) for reading in self._readings)
        paths = {
            path
            for read in reads
            if all(name in self._conn.columns(read) for name in (column, "filename"))
            for (path,) in self._conn.rows(f"SELECT DISTINCT filename FROM {read} WHERE {identifier(column)} IS NULL")
        }
        return some_files(sorted(paths)) if paths else ""

    def _replacement(self, call: Call, sql: str, *, fixed: bool) -> str | None:
        """Return the SQL to read in place of this call, or None to leave it as it is."""
        key = digest(call.source)
        if earlier := self._state.loads.file_reads.get(key) if self._state else None:
            self.reads[key] = earlier
        if (stamps := self._stamps(call)) is None:
            return None
        tokens = list(tokenize(f"{sql}\n{self._model.query}"))
        words = {token.value.lower() for token in tokens}
        # A format's module compiles patterns that the other formats do not need.
        module = import_module(f"{__package__}.{call.format}")
        reading: Reading = getattr(module, f"{call.format.title()}Reading")(
            self._conn,
            call,
            stamps,
            earlier or FileRead(),
            self._stored_types(call, earlier),
            keeps_text=self._adding and not self._edited,
            lasting=self._model.kind.is_view or fixed,
            names=words | set(map(str.lower, self._table)),
            strings={token.value.strip("% ").lower() for token in tokens if token.kind is TokenKind.STRING},
        )
        allow_copies = all(load.unique_key or "filename" in named for load, _, named in self._loads(words))
        reading.prepare(self._project.root / PRIVATE_FOLDER / "files", allow_copies=allow_copies)
        if not reading.parts:
            return self._empty(call, list(stamps), earlier.columns if earlier else self._table)
        self._note_lacking_columns(reading, words)
        self._readings.append(reading)
        self.reads[key] = self._with_earlier_types(reading.memory, reading.stored)
        self.notes += [note for note in reading.notes if note not in self.notes]
        uses_filename = "filename" in words - set(map(str.lower, reading.memory.columns))
        replacement = reading.relation(reading.parts, keep_glob=True, filename=uses_filename)
        # A check is misled only by the columns that it names.
        if fixed and not reading.is_right_as_written(set() if self._model.key else words):
            raise InputError(
                f"{reading.parts[0].paths[0]}: DuckDB would misread it, and no options can be added where it is read. "
                f"Write {redact(replacement)} there"
            )
        return replacement

    def _note_lacking_columns(self, reading: Reading, words: set[str]) -> None:
        """Note the columns that the delivery lacks, or raise if a merge would lose their stored values."""
        earlier, is_meant = reading.earlier, reading.is_on("union_by_name")
        for name, path in reading.lacking_columns().items():
            text = f"the delivery lacks the column {name}, which is not in {path}"
            # A merge keeps the stored values only of a column that it takes under its own name.
            merges = ((stored, named) for load, stored, named in self._loads(words) if load.kind is Kind.MERGE)
            if not is_meant and any(
                stored and name.lower() in named and name not in stored for stored, named in merges
            ):
                raise InputError(f"{text}. Pass union_by_name = true to {reading.call.reader} to read it as NULL")
            is_known = name in (self._state.loads.retired if self._state and self._adding else earlier.lacking)
            if not is_known and (earlier.seen_until or not is_meant):
                reading.notes.append(Note(NoteKind.SCHEMA, text))

    def _stamps(self, call: Call) -> dict[str, FileStamp] | None:
        """Each file's stamp by its path, in DuckDB's order. None if the call is not to be examined."""
        if not call.guesses or not (patterns := self._patterns(call)):
            return None
        stamps: dict[str, FileStamp] = {}
        for pattern in patterns:
            folder, stamped = self._project.folder_of(pattern), self._stamped.get(pattern)
            found = matching_files(self._conn, folder, pattern, call.format, stamped)
            if found is None or not (found or is_on(call.options, "allow_empty")):  # DuckDB will say so
                return None
            stamps |= found
        return stamps

    def _patterns(self, call: Call) -> list[str]:
        """The local paths and globs of a call, where they are known before it runs."""
        first, *more = tokenize(call.source)
        patterns: list[str] | str | None = None
        if first.kind is TokenKind.STRING and first.text[0] == "'" and not more:
            patterns = first.value
        elif CURSOR_VARIABLE not in call.source.lower():
            try:
                patterns = self._conn.value(f"SELECT {call.source}")
            except QueryFailed:
                if self._conn.aborted:
                    raise
                passed = [path for path in self._model.reads.files if reader_of(path) == call.reader]
                patterns = passed if len(passed) == 1 and not more else None  # a macro's parameter
        patterns = [patterns] if isinstance(patterns, str) else patterns
        if not isinstance(patterns, list):
            text = f"{call.reader}({redact(call.source)}) was not examined, as only the running query knows its files"
            if not (call.reader == PARQUET and "union_by_name" in call.options):
                self.notes.append(Note(NoteKind.FILE, f"{text}. Pass it {_SETTLING_OPTIONS[call.reader]}"))
            return []
        patterns = [str(pattern).removeprefix("file://") for pattern in patterns]
        return [] if any("://" in pattern for pattern in patterns) else patterns

    def _stored_types(self, call: Call, earlier: FileRead | None) -> Columns:
        """The type of each column's values so far, if it has had any. An edit lets a rebuilt table start afresh."""
        if not earlier:
            return Columns(
                (name, type_)
                for name, type_ in self._table.items()
                if type_ not in (TEXT, "JSON", NULL_TYPE)
                or (self._adding and (type_ == TEXT) == (call.reader == CSV) and self._has_values(name))
            )
        # A stray word that did not reach the table, as it went into quarantine, has not changed its column.
        before = {
            name: type_ for name, type_ in earlier.types_before_text.items() if self._table.get(name, TEXT) != TEXT
        }
        unknown = {"", TEXT} if self._edited and not self._adding else {""}
        return Columns((name, type_) for name, type_ in {**earlier.columns, **before}.items() if type_ not in unknown)

    def _has_values(self, name: str) -> bool:
        return self._conn.exists(self._model.relation, f"{identifier(name)} IS NOT NULL")

    def _with_earlier_types(self, read: FileRead, stored: Columns) -> FileRead:
        before = {name: stored[name] for name, type_ in read.columns.items() if type_ == TEXT != stored.get(name, TEXT)}
        now = Columns(read.columns.items())
        texts = {name: TEXT for name, type_ in stored.items() if type_ == TEXT and self._adding and name not in now}
        return read._replace(columns={**read.columns, **texts}, types_before_text=before)

    def _empty(self, call: Call, paths: list[str], columns: Mapping[str, str]) -> str | None:
        """Build a relation with no rows and the columns of the last delivery."""
        self.notes.append(Note(NoteKind.FILE, f"{paths[0]} is empty" if paths else f"no file matches {call.source}"))
        if not columns or "columns" in call.options:
            return None
        types = {name: type_ or TEXT for name, type_ in columns.items()}
        if not paths:
            return f"(SELECT {typed_nulls(types)} LIMIT 0)"
        options = {name: value for name, value in call.options.items() if re.match("filename|hive_", name)}
        options |= {"columns": struct(types), "auto_detect": "false"}
        return f"(FROM {call_sql(CSV, call.source, options)} LIMIT 0)"


@contextmanager
def read_query(conn: Connection, project: Project, sql: str, reads: Dependencies) -> Iterator[str]:
    """Examine the files of a query that is no model's, and give the SQL to run inside this block."""
    with Delivery(conn, project, Model("", "", "", "", query=sql, reads=reads)).read({}) as delivery:
        yield delivery.query


def verify_check(conn: Connection, project: Project, model: Model, check: Check) -> None:
    """Raise if DuckDB would misread a file that the check names, since a check's SQL runs as it is written."""
    delivery = Delivery(conn, project, Model("", "", "", "", query=check.text, reads=model.reads_of(check)))
    for expression in check.rule.expressions if check.rule else ():
        delivery.rewritten(f"SELECT ({expression}\n)", fixed=True)


def archived_pattern(
    conn: Connection, model: Model, state: ModelState, stamps: Mapping[str, InputVersion]
) -> str | None:
    """The pattern that matches no file, if that is only because an incremental model's loaded files were taken away.

    The missing file may instead be a lookup table, without which new rows cannot be loaded. That stays an error. So no
    other file may have changed if a single file is missing, nor any table, and no other glob if a glob is empty.
    """
    changed = [
        name
        for name, stamp in stamps.items()
        if stamp.fingerprint not in {MISSING, state.inputs.get(name, stamp).fingerprint}
        if not name.startswith("quarantine")
    ]
    for pattern in () if _TAKE_NO_FILES.intersection(model.reads.functions) else model.reads.files:
        name = f"file {pattern}"
        if stamps[name].fingerprint != MISSING or name not in state.inputs:  # or else an edit has just named it
            continue
        blocking = list(filter(glob.has_magic, changed)) if glob.has_magic(pattern) else changed
        if not blocking and not conn.exists(f"glob({literal(pattern)})"):
            return pattern
    return None
