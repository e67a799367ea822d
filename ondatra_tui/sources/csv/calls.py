"""Finds the places where SQL text reads CSV files, and writes such calls."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.tokens import KEYWORDS, Token, TokenKind, strip_comments, tokenize

Options = Mapping[str, str]
"""Options of read_csv by name, each value as SQL."""

_CSV_PATH = re.compile(r"(?i)\.[ct]sv(\.gz|\.zst)?$")
_SYNONYMS = {"sep": "delim", "dtypes": "types", "column_types": "types", "column_names": "names"}
_IMPLY_FROM = {"SUMMARIZE", "DESCRIBE"}
_BEFORE_TABLE = _IMPLY_FROM | {"FROM", "TABLE", "JOIN", "PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER"}
_FUNCTIONS_WITH_FROM = {"TRIM", "EXTRACT", "SUBSTRING", "OVERLAY"}
_OTHER_CLAUSES = {"SELECT", "WHERE", "GROUP", "ORDER", "HAVING", "QUALIFY", "WINDOW", "LIMIT", "VALUES"}
_AFTER_TABLE = {"NATURAL", "POSITIONAL", "WINDOW", "OFFSET", "FETCH", "TABLESAMPLE", "PIVOT", "UNPIVOT"}
_NOT_ALIASES = (KEYWORDS | _AFTER_TABLE) - {"AS"}
_OPENING, _CLOSING = {"(", "[", "{"}, {")", "]", "}"}


class Call(NamedTuple):
    """One read of CSV files: a call of read_csv, or a path in place of a table."""

    start: int
    end: int
    source: str  # the path, glob or list, as SQL
    options: Options
    alias: str | None  # the name that DuckDB gives it, if the query gives none
    lead: str = ""  # the SQL that must precede a function in this place
    numbered: bool = False  # whether it ends in WITH ORDINALITY


def is_csv(path: str) -> bool:
    return _CSV_PATH.search(path) is not None


def arguments(source: str, options: Options) -> str:
    return ", ".join([source, *(f"{name} = {value}" for name, value in options.items())])


def read_csv(source: str, options: Options) -> str:
    return f"read_csv({arguments(source, options)})"


def escape_glob(path: str) -> str:
    return re.sub(r"([*?[])", r"[\1]", path)


def text_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def path_list(paths: list[str]) -> str:
    """Build a list that matches exactly these files, although DuckDB takes each path in a list for a glob."""
    return text_list(map(escape_glob, paths))


def struct(types: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: {literal(type_)}" for name, type_ in types.items()) + "}"


def find_calls(sql: str) -> Iterator[Call]:
    tokens = strip_comments(tokenize(sql))
    words = [*(token.word for token in tokens), ""]
    table_places = set(_table_places(words))
    resume = 0
    for index, token in enumerate(tokens):
        if index < resume:
            continue
        function = token.value.lower() if words[index + 1] == "(" else ""
        if function in {"read_csv", "read_csv_auto"} or (
            function == "query_table" and _is_lone_path(tokens, index + 2)
        ):
            parts, resume = _split_arguments(tokens, index + 2)
            if numbered := words[resume : resume + 2] == ["WITH", "ORDINALITY"]:
                resume += 2
            first = index
            while words[first - 1] == ".":  # as in system.main.read_csv
                first -= 2
            if parts[0]:
                name = _implicit_alias(parts[0][0].value) if function == "query_table" else function
                alias = None if _has_alias(tokens, first, resume) else name
                start, end = tokens[first].start, tokens[resume - 1].end
                yield Call(start, end, _text(parts[0]), _options(parts[1:]), alias, numbered=numbered)
        elif index in table_places and token.kind in {TokenKind.STRING, TokenKind.QUOTED} and is_csv(token.value):
            alias = None if _has_alias(tokens, index, index + 1) else _implicit_alias(token.value)
            lead = "FROM " if words[index - 1] in {*_IMPLY_FROM, "TABLE"} else ""
            start = tokens[index - 1].start if words[index - 1] == "TABLE" else token.start
            yield Call(start, token.end, literal(token.value), {}, alias, lead)


def _is_lone_path(tokens: list[Token], index: int) -> bool:
    """Whether the only argument that starts here is the path of a CSV file."""
    return [token.text for token in tokens[index + 1 : index + 2]] == [")"] and is_csv(tokens[index].value)


def _table_places(words: list[str]) -> Iterator[int]:
    """The indexes at which a table's name may stand, so that a string there is a path."""
    clauses = [""]  # for each open bracket: FROM, the function that it belongs to, or nothing
    table_next = False
    for index, word in enumerate(words):
        before = words[index - 1]
        if table_next:
            yield index
        in_expression = before == "DISTINCT" or clauses[-1] in _FUNCTIONS_WITH_FROM
        if word in _OPENING:
            clauses.append("FROM" if table_next else before if before in _FUNCTIONS_WITH_FROM else "")
        elif word in _CLOSING and len(clauses) > 1:
            clauses.pop()
        elif word in _OTHER_CLAUSES or (word == "FROM" and not in_expression):
            clauses[-1] = "FROM" if word == "FROM" else ""
        table_next = (word in _BEFORE_TABLE and not in_expression) or (
            clauses[-1] == "FROM" and word in {",", "(", ":"}
        )


def _split_arguments(tokens: list[Token], start: int) -> tuple[list[list[Token]], int]:
    """The tokens of each argument, and the index after the closing bracket."""
    parts: list[list[Token]] = [[]]
    depth = 0
    for index in range(start, len(tokens)):
        text = tokens[index].text
        depth += (text in _OPENING) - (text in _CLOSING)
        if depth < 0:
            return parts, index + 1
        if text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(tokens[index])
    return parts, len(tokens)


def _options(parts: list[list[Token]]) -> Options:
    options = {}
    for name, *value in filter(None, parts):
        while value and value[0].text in {":", "=", ">"}:
            del value[0]
        options[_SYNONYMS.get(name.value.lower(), name.value.lower())] = _text(value) or "true"
    return options


def _text(tokens: list[Token]) -> str:
    """The tokens on one line, without comments."""
    ends = [tokens[0].start, *(token.end for token in tokens)] if tokens else []
    return "".join(
        token.text if token.start == end else f" {token.text}" for token, end in zip(tokens, ends, strict=False)
    )


def _has_alias(tokens: list[Token], start: int, end: int) -> bool:
    if start and tokens[start - 1].text == ":":
        return True
    return end < len(tokens) and tokens[end].kind is not TokenKind.SYMBOL and tokens[end].word not in _NOT_ALIASES


def _implicit_alias(path: str) -> str:
    if re.search(r"[*?[]", path):
        return path
    return next(filter(None, re.split(r"[/\\]", path)[-1].split(".")))
