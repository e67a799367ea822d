"""Reads the SQL in config/: settings, secrets, ATTACH statements and macros."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import dropwhile, pairwise
from operator import or_
from pathlib import Path
from typing import NamedTuple

from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.project.files import file_stamp, read_sql, sql_files
from ondatra_tui.redaction import redact
from ondatra_tui.sql.references import Dependencies, is_data_file, references
from ondatra_tui.sql.tokens import Token, TokenKind, logic_digest, statements, strip_comments, tokenize

_MACRO = re.compile(r"CREATE (OR REPLACE )?(TEMP |TEMPORARY )?(MACRO|FUNCTION) (IF NOT EXISTS )?")
_CLOCK_SETTINGS = {"timezone", "calendar"}
_LOADS_DATA = {"FROM", "IMPORT", "TABLE", "VARIABLE"}
_SETUP = {"SET", "RESET", "PRAGMA", "INSTALL", "LOAD", "ATTACH", "DETACH", "SECRET"}
_NO_EFFECT_ON_ROWS = re.compile(r"(?i)threads|memory|directory|progress|key|secret|password|token")


class Statement(NamedTuple):
    """One SQL statement from config/."""

    path: str
    line: int
    sql: str
    tokens: list[Token]

    @property
    def per_connection(self) -> bool:
        """Whether it sets something that a new connection does not inherit."""
        words = {token.word for token in self.tokens[:4]}
        return self.tokens[0].word in {"SET", "RESET", "PRAGMA"} or (
            bool(words & {"TEMP", "TEMPORARY"}) and "SECRET" not in words
        )

    @property
    def setting(self) -> str | None:
        """The lower-case name of the setting that this statement sets or resets."""
        head, *rest = self.tokens[:3]
        names = [token.value.lower() for token in rest if token.word not in {"GLOBAL", "SESSION", "LOCAL"}]
        return names[0] if head.word in {"SET", "RESET", "PRAGMA"} and names and names[0] != "variable" else None

    @property
    def is_global(self) -> bool:
        return self.setting is not None and self.tokens[1].word == "GLOBAL"

    def opens_with(self, keywords: Set[str]) -> bool:
        """Whether one of these is among its first words, as SECRET is in CREATE OR REPLACE SECRET."""
        return any(token.word in keywords for token in self.tokens[:5])

    def redacted_error(self, cause: str) -> str:
        """Format an error with its file, line and cause, but no source text, which may hold a password."""
        cause = re.sub(r"(?s) at or near .*", "", redact(cause))
        for value in sorted(self._values(), key=len, reverse=True):
            # DuckDB may echo a value in another case, or quote only one line of it.
            for part in filter(None, map(str.strip, [redact(value), *value.splitlines()])):
                whole_word = rf"(?<!\w){re.escape(part)}(?!\w)"
                cause = re.sub(whole_word if len(part) < 6 else re.escape(part), "…", cause, flags=re.IGNORECASE)
        return f"{self.path}:{self.line}: {cause}"

    def _values(self) -> Iterator[str]:
        """List the possible passwords: quoted text anywhere, and bare words that are a setting's or option's value.
        Other bare words are names, without which an error could not be understood."""
        has_options = self.opens_with(_SETUP)
        in_value = False
        for index, token in enumerate(self.tokens):
            before = [earlier.word for earlier in self.tokens[max(0, index - 2) : index]]
            follows_option = len(before) == 2 and before[0] in {"(", ","} and before[1] != "TYPE"
            is_name = "FROM" in before[-1:] or self.tokens[min(index + 1, len(self.tokens) - 1)].text == "("
            if token.kind is TokenKind.STRING and token.text[0] != "'":
                yield re.sub(r"(?s)^(\$\w*\$)(.*?)\1?$|^[eE]'(.*)'$", r"\2\3", token.text)
            elif token.kind in {TokenKind.STRING, TokenKind.QUOTED}:
                yield token.value
            elif has_options and token.kind is not TokenKind.SYMBOL and (in_value or follows_option) and not is_name:
                yield token.text
            in_value = token.text not in {",", ")"} and (in_value or follows_option or token.word in {"=", "TO"})


class Macro(NamedTuple):
    """A macro that is defined in config/."""

    statement: Statement
    definition: str  # the text from the macro's name onward
    reads: Dependencies
    qualified: bool


@dataclass(frozen=True)
class Config:
    """A project's parsed config/ folder."""

    statements: tuple[Statement, ...] = ()
    macros: Mapping[str, Macro] = field(default_factory=dict)

    @cached_property
    def settings_digest(self) -> str:
        """A hash of the settings that could change a query's result."""
        settings = [statement for statement in self.statements if statement.per_connection]
        kept = [setting for setting in settings if not _NO_EFFECT_ON_ROWS.search(setting.tokens[:2][-1].text)]
        # Tables that were built while a global time zone or calendar was still ignored have other settings.
        marks = ["global" for statement in kept if statement.is_global and statement.setting in _CLOCK_SETTINGS]
        return digest(*(logic_digest(setting.tokens) for setting in kept), *marks) if kept else ""

    @cached_property
    def definitions_digest(self) -> str:
        """A hash of the types, tables and views that config/ creates."""
        made = [statement for statement in self.statements if not statement.opens_with(_SETUP)]
        return digest(*(logic_digest(statement.tokens) for statement in made)) if made else ""

    @cached_property
    def moves_paths(self) -> bool:
        """Whether DuckDB may resolve a relative path somewhere other than in the project."""
        return any(statement.setting in {"file_search_path", "home_directory"} for statement in self.statements)

    def may_use_name(self, name: str) -> bool:
        """Return whether config/ could give this name to another database or to a schema."""
        return any(
            Path(token.value).name.lower().partition(".")[0] == name
            for statement in self.statements
            if {"ATTACH", "SCHEMA"} & {token.word for token in statement.tokens[:4]}
            for token in statement.tokens
        )

    @property
    def attaches(self) -> bool:
        return any(statement.tokens[0].word == "ATTACH" for statement in self.statements)

    @cached_property
    def attached_files(self) -> tuple[str, ...]:
        """The paths of the local databases that config/ attaches, or of their catalogs, and of their logs."""
        addresses = (
            next((token.value for token in statement.tokens if token.kind is TokenKind.STRING), "")
            for statement in self.statements
            if statement.tokens[0].word == "ATTACH"
        )
        paths = (re.sub(r"^(\w{2,}:)+", "", address) for address in addresses if address and "://" not in address)
        return tuple(os.path.expanduser(path + log) for path in paths for log in ("", ".wal", "-wal"))

    def attached_version(self, folder_of: Callable[[str], Path]) -> str:
        """A hash that changes when another program writes to a local database that config/ attaches."""
        stamps = (file_stamp(folder_of(path) / path) for path in self.attached_files)
        return digest(*(stamp for stamp in stamps if stamp and stamp[0]))

    @property
    def loads_data(self) -> bool:
        """Whether config/ loads data, in which case running it again may give a different setup."""
        return any(token.word in _LOADS_DATA for statement in self.statements for token in statement.tokens)

    def needed(self, functions: Iterable[str]) -> list[str]:
        """Return the macros among these functions and those that they call, in dependency order."""
        order: dict[str, None] = {}
        seen: set[str] = set()

        def visit(name: str) -> None:
            if name in self.macros and name not in seen:
                seen.add(name)
                for called in sorted(self.macros[name].reads.functions):
                    visit(called)
                order[name] = None

        for name in sorted(functions):
            visit(name)
        return list(order)

    def resolve(self, direct: Dependencies) -> Dependencies:
        """Add what the macros that a query calls refer to. Any other unknown function or type makes it volatile."""
        names = self.needed(direct.functions)
        macros = [self.macros[name] for name in names]
        whole = reduce(or_, (macro.reads for macro in macros), direct)
        if readers := tuple(name for name in whole.table_functions if name not in self.macros):
            whole |= Dependencies(files=tuple(filter(is_data_file, whole.arguments)))
        return whole._replace(
            table_functions=readers,
            volatile=whole.volatile or bool(readers or whole.types or {*whole.unknown_functions} - {*names}),
            macros=tuple(names),
            macro_digest=digest(*(logic_digest(macro.statement.tokens) for macro in macros)) if macros else "",
        )

    def reads_data(self, name: str) -> bool:
        """Return whether a macro reads data. DuckDB binds a macro at creation, so that data must exist first."""
        reads = self.resolve(Dependencies(functions=(name,)))
        return not self.macros[name].qualified and bool(reads.tables or reads.catalog_tables or reads.files)


def load_config(root: Path, earlier: Mapping[str, str] | None = None) -> Config:
    """Read config/. `earlier` has SQL to run before it, by the file that it comes from."""
    earlier = earlier or {}
    plain: list[Statement] = []
    macros: dict[str, Macro] = {}
    for path in (*earlier, *sql_files(root, "config")):
        try:
            text = earlier[path] if path in earlier else read_sql(root / path)
        except InputError as error:
            raise UnavailableError(f"{path}:{error.line or 1}: {error}") from None
        line, start = 1, 0
        for tokens in statements(text):
            line, start = line + text.count("\n", start, tokens[0].start), tokens[0].start
            statement = Statement(path, line, text[start : tokens[-1].end], tokens)
            if head := _MACRO.match(" ".join(token.word for token in tokens[:9]) + " "):
                name, macro = _macro(statement, text, tokens[head[0].count(" ") :])
                macros[name] = macro
            else:
                plain.append(statement)
    return Config(tuple(plain), macros)


def _macro(statement: Statement, text: str, tokens: list[Token]) -> tuple[str, Macro]:
    opening = next((index for index, token in enumerate(tokens) if token.text == "("), 0)
    definition = text[tokens[0].start : tokens[-1].end]
    try:
        if not opening:
            raise InputError("expected CREATE MACRO name(parameters) AS …")
        reads = reduce(or_, map(references, macro_queries(definition)), Dependencies())
    except InputError as error:
        raise UnavailableError(statement.redacted_error(str(error))) from None
    if reads.table_functions:  # a parameter's default may name a table
        defaults = (after.value for before, after in pairwise(tokens) if before.text == "=" and after.text[0] == "'")
        reads |= Dependencies(arguments=tuple(sorted(filter(None, defaults))))
    return tokens[opening - 1].value.lower(), Macro(statement, definition, reads, qualified=opening > 1)


def macro_queries(text: str) -> Iterator[str]:
    """Each overload's body, as a query. An overload starts with `(parameters) AS`, at the start or after a comma."""
    tokens = list(dropwhile(lambda token: token.text != "(", strip_comments(tokenize(text))))
    starts: list[tuple[int, int]] = []
    depth = opened = 0
    for index, token in enumerate(tokens[:-2]):
        opened = index if depth == 0 else opened
        depth += (token.text == "(") - (token.text == ")")
        if token.text == ")" and depth == 0 and tokens[index + 1].word == "AS":
            # In a table macro, `, (a + b) AS total` is part of the select list.
            in_query = bool(starts) and tokens[starts[0][1]].word == "TABLE" and tokens[index + 2].word != "TABLE"
            if opened == 0 or (tokens[opened - 1].text == "," and not in_query):
                starts.append((opened, index + 2))
    for (_, first), (following, _) in zip(starts, [*starts[1:], (len(tokens) + 1, 0)], strict=False):
        end = tokens[following - 2].end
        is_table = tokens[first].word == "TABLE"
        yield text[tokens[first].end : end] if is_table else f"SELECT ({text[tokens[first].start : end]})"
