"""The entry point: rewrites a model's query so that its CSV files are read right, or raises InputError."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.project.config import Macro
from ondatra_tui.project.model import Model
from ondatra_tui.redaction import redact
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sources.csv.cache import Cache
from ondatra_tui.sources.csv.calls import Call, Options, find_calls, is_csv, path_list, read_csv, struct
from ondatra_tui.sources.csv.files import Group, group_files, stamp_paths
from ondatra_tui.sources.csv.layout import TEXT
from ondatra_tui.sources.csv.reading import Reading
from ondatra_tui.sources.csv.relation import relation
from ondatra_tui.sources.csv.values import files_with_null
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.references import CURSOR_VARIABLE
from ondatra_tui.sql.tokens import TokenKind, line_at, tokenize
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.model_state import CsvRead, ModelState


class CsvGuard:
    """Guards one write of one model. `adding` is true if the result joins rows that are already stored."""

    def __init__(self, conn: Connection, model: Model, state: ModelState | None, folder: Path, *, adding: bool) -> None:
        self.conn = conn
        self.model = model
        self.state = state
        self.folder = folder
        self.adding = adding
        self.notes: list[Note] = []
        self.reads: dict[str, CsvRead] = {}  # the decisions about these files, committed with the rows
        self._groups: list[tuple[Group, Options]] = []

    @contextmanager
    def macros_guarded(self, macros: Iterable[Macro]) -> Iterator[None]:
        """Shadow the macros that read CSV files, then restore them, since the options suit only this model's files."""
        shadowed = []
        try:
            for macro in macros:
                try:
                    definition = self.rewritten(macro.definition, fixed=macro.qualified or self.model.kind.is_view)
                except InputError as error:
                    raise InputError(f"{error} ({macro.statement.path}:{macro.statement.line})") from None
                if definition != macro.definition:
                    self.conn.rows(f"CREATE OR REPLACE TEMP MACRO {definition}")
                    shadowed.append(macro)
            yield
        finally:
            for macro in shadowed:
                with suppress(QueryFailed):  # the transaction is aborted, and its rollback restores the macro
                    self.conn.rows(f"CREATE OR REPLACE TEMP MACRO {macro.definition}")

    def rewritten(self, sql: str, *, fixed: bool = False) -> str:
        """Add options to each read of CSV files, keeping the SQL's line numbers.
        SQL that is `fixed` will run as it is written, so it is refused if the options would change what it reads."""
        for call in reversed(list(find_calls(sql))):
            try:
                stamps = stamp_paths(self.conn, self._patterns(call))
                replacement = self._guarded(call, stamps, sql, fixed=fixed)
                if replacement and fixed:
                    self._check_same_rows(call, replacement, list(stamps))
                    continue
            except InputError as error:
                raise InputError(str(error), line_at(sql, call.start)) from None
            except OSError as error:
                raise InputError(f"{error.filename}: {error.strerror}", line_at(sql, call.start)) from None
            if replacement:
                alias = f" AS {identifier(call.alias)}" if call.alias else ""
                newlines = "\n" * (sql.count("\n", call.start, call.end) - replacement.count("\n"))
                sql = f"{sql[: call.start]}{call.lead}{replacement}{newlines}{alias}{sql[call.end :]}"
        return sql

    def files_lacking(self, column: str) -> list[str]:
        """Find the files in which a row has no value in a column of this name. It reads them again."""
        paths: set[str] = set()
        for group, given in self._groups:
            if column.lower() in map(str.lower, group.layout.columns):
                paths.update(files_with_null(self.conn, group.paths, group.layout, given, column))
        return sorted(paths)

    def _guarded(self, call: Call, stamps: dict[str, str], sql: str, *, fixed: bool) -> str | None:
        """Return the SQL to read in place of this call, or None to leave it as it is."""
        key = digest(call.source)
        earlier = self.state.loads.csv_reads.get(key) if self.state else None
        if earlier:
            self.reads[key] = earlier
        if not stamps:
            return None
        given = {name: value for name, value in call.options.items() if not re.match("store_rejects|rejects_", name)}
        if len(given) < len(call.options):  # examining must not fill the table of rejects
            given.setdefault("ignore_errors", "true")
        cache = Cache(self.folder / f"{digest(call.source, given)}.json")
        try:
            if not (groups := group_files(self.conn, cache, stamps, given)):
                return self._empty_delivery(call, next(iter(stamps)), earlier)
            stored_type = partial(self._stored_type, earlier)
            reading = Reading(self.conn, cache, stamps, given, earlier, stored_type, rebuilding=not self.adding)
            parts = reading.parts(groups)
        finally:
            cache.save()
        self._groups += [(group, given) for group in groups]
        self.notes += [note for note in reading.notes if note not in self.notes]
        texts = (
            {name: TEXT for name, type_ in earlier.columns.items() if type_ == TEXT} if earlier and self.adding else {}
        )
        self.reads[key] = CsvRead(reading.columns | texts, reading.date_order)
        if not self.model.kind.is_view:
            parts = [part._replace(options={**part.options, **part.shortcut}) for part in parts]
        # An empty column misleads no one, so it is no reason to refuse SQL that is fixed.
        words = {token.value.lower() for token in tokenize(f"{sql}\n{self.model.query}")}
        used = words | {name for name, _ in (self.state.version.columns if self.state else ())}
        parts = [
            part._replace(spare_columns=[name for name in part.spare_columns if name not in used and not fixed])
            for part in parts
        ]
        filename = "filename" in words - set(map(str.lower, reading.columns))
        return relation(call, parts, whole=len(parts) == 1 and len(parts[0].paths) == len(stamps), filename=filename)

    def _check_same_rows(self, call: Call, replacement: str, paths: list[str]) -> None:
        guarded = replacement.replace(f"read_csv({call.source},", f"read_csv({path_list(paths)},")
        written = read_csv(path_list(paths), call.options)
        if Fingerprint.of(self.conn, guarded) != Fingerprint.of(self.conn, written):
            raise InputError(
                f"{paths[0]}: DuckDB would misread it, and no options can be added where it is read. "
                f"Write {redact(replacement)} there"
            )

    def _patterns(self, call: Call) -> list[str]:
        """The local paths and globs of a call that leaves DuckDB to guess, where they are known before it runs."""
        if call.options.get("auto_detect", "").lower() in {"false", "0"}:
            return []
        first, *more = tokenize(call.source)
        patterns: list[str] | str | None = None
        if first.kind is TokenKind.STRING and first.text[0] == "'" and not more:
            patterns = first.value
        elif CURSOR_VARIABLE not in call.source.lower():
            try:
                patterns = self.conn.value(f"SELECT {call.source}")
            except QueryFailed:
                if self.conn.aborted:
                    raise
                passed = list(filter(is_csv, self.model.reads.files))
                patterns = passed if len(passed) == 1 and not more else None  # a macro's parameter
        patterns = [patterns] if isinstance(patterns, str) else patterns
        if not isinstance(patterns, list):
            text = f"read_csv({redact(call.source)}) was not examined, as its files are not known before the query runs"
            self.notes.append(Note(NoteKind.FILE, f"{text}. Pass it columns and auto_detect = false"))
            return []
        patterns = [str(pattern).removeprefix("file://") for pattern in patterns]
        return [] if any("://" in pattern for pattern in patterns) else patterns

    def _stored_type(self, earlier: CsvRead | None, name: str) -> str | None:
        """The type of a column's values so far, if it has had any. An edit lets a rebuilt table start afresh."""
        if not self.state:
            return None
        edited = self.state.logic_hash != self.model.logic_hash
        type_ = earlier.columns.get(name) if earlier else None
        if type_ and (not edited or type_ == "BOOLEAN"):
            return type_
        type_ = dict(self.state.version.columns).get(name)
        if type_ != TEXT:
            return type_
        if not self.adding and (edited or earlier or self.model.kind.is_view):
            return None
        filled = self.conn.rows(f"SELECT 1 FROM {self.model.relation} WHERE {identifier(name)} IS NOT NULL LIMIT 1")
        return TEXT if filled else None

    def _empty_delivery(self, call: Call, path: str, earlier: CsvRead | None) -> str | None:
        """Build a relation with no rows and the columns of the last delivery."""
        self.notes.append(Note(NoteKind.FILE, f"{path} is empty"))
        columns: Mapping[str, str] = (
            earlier.columns if earlier else dict(self.state.version.columns if self.state else ())
        )
        if not columns or "columns" in call.options:
            return None
        options = {name: value for name, value in call.options.items() if re.match("filename|hive_", name)}
        typed = struct({name: type_ or TEXT for name, type_ in columns.items()})
        return f"(FROM {read_csv(call.source, options | {'columns': typed, 'auto_detect': 'false'})} LIMIT 0)"
