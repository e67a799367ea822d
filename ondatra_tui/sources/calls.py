"""Finds the places where SQL reads files, and writes such calls."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ondatra_tui.sql.parser import Node, parse
from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.tokens import Token, TokenKind, joined, strip_comments, tokenize
from ondatra_tui.store.connection import Connection

Options = Mapping[str, str]
"""A reader's options by name, each value as SQL."""

CSV, JSON, PARQUET = "read_csv", "read_json", "read_parquet"
_SUFFIXES = {"csv": CSV, "tsv": CSV, "json": JSON, "jsonl": JSON, "ndjson": JSON, "parquet": PARQUET}
_FUNCTIONS = {CSV: CSV, "read_csv_auto": CSV, PARQUET: PARQUET, "parquet_scan": PARQUET} | dict.fromkeys(
    [JSON, "read_json_auto", "read_ndjson", "read_ndjson_auto"], JSON
)
_SYNONYMS = dict.fromkeys(["sep", "separator", "delimiter"], "delim") | {
    "dtypes": "types",
    "column_types": "types",
    "column_names": "names",
    "date_format": "dateformat",
    "timestamp_format": "timestampformat",
    "null": "nullstr",
}
_SETTLING_OPTIONS = {"schema", "encryption_config", "geojson", "array", "case_insensitive_keys"}
_MARK = "_ondatra_call_"


class Call(NamedTuple):
    """One read of files: a call of a reader, or a path in place of a table."""

    start: int
    end: int
    reader: str  # CSV, JSON or PARQUET
    source: str  # the path, glob or list, as SQL
    options: Options
    alias: str | None  # the name that DuckDB gives it, if the query gives none
    lead: str = ""  # the SQL that must precede a function in this place
    numbered: bool = False  # whether it ends in WITH ORDINALITY

    @property
    def format(self) -> str:
        return self.reader.removeprefix("read_")

    @property
    def guesses(self) -> bool:
        """Whether it leaves anything for DuckDB to guess that we can examine."""
        settling = _SETTLING_OPTIONS | ({"columns"} if self.reader == JSON else set())
        return is_on(self.options, "auto_detect", default=True) and not self.options.keys() & settling


def is_on(options: Options, name: str, *, default: bool = False) -> bool:
    return options.get(name, str(default)).strip("'").lower() not in {"false", "0"}


def reader_of(path: str) -> str | None:
    """The reader that DuckDB picks for a path."""
    suffix = re.search(r"\.(\w+?)(\.gz|\.zst)?$", path.lower())
    return _SUFFIXES.get(suffix[1]) if suffix else None


def call_sql(function: str, source: str, options: Options) -> str:
    return f"{function}({', '.join([source, *(f'{name} = {value}' for name, value in options.items())])})"


def escape_glob(path: str) -> str:
    return re.sub(r"([*?[])", r"[\1]", path)


def text_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def path_list(paths: Iterable[str]) -> str:
    """Build a list that matches exactly these files, although DuckDB takes each path in a list for a glob."""
    return text_list(map(escape_glob, paths))


def struct(types: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: {literal(type_)}" for name, type_ in types.items()) + "}"


def find_calls(conn: Connection, sql: str, queries_of: Callable[[str], Iterable[str]] | None = None) -> list[Call]:
    """Find the reads in a query, or in text from which `queries_of` takes the queries.

    Whatever may be a read gets a mark for a name, and DuckDB's parse tree says which marks stand for tables.
    The positions in the tree would not do, as DuckDB 2 gives none after TABLE, DESCRIBE or SUMMARIZE.
    """
    if not any(word in sql.lower() for word in (*_SUFFIXES, "query_table")):  # each reader's name holds a suffix
        return []
    tokens = strip_comments(tokenize(sql))
    calls = {index: call for index in range(len(tokens)) if (call := _possible_call(conn, tokens, index))}
    if not calls:
        return []
    for index in reversed(calls):
        token = tokens[index]
        quote = "'" if token.kind is TokenKind.STRING else " "
        sql = f"{sql[: token.start]}{quote}{_MARK}{index}{quote}{sql[token.end :]}"
    trees = [parse(query, conn.value) for query in (queries_of(sql) if queries_of else [sql])]
    found = {
        int(name.removeprefix(_MARK)): "alias" in table
        for table in _tables(trees)
        for name in (table.get("schema_name"), table.get("table_name"), table.get("function", {}).get("function_name"))
        if name and name.startswith(_MARK)
    }
    return [calls[index]._replace(alias=None) if found[index] else calls[index] for index in sorted(found)]


def _tables(trees: list[Any]) -> Iterator[Node]:
    while trees:
        node = trees.pop()
        if isinstance(node, dict) and node.get("type") in ("BASE_TABLE", "TABLE_FUNCTION"):
            yield node
        trees += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def _possible_call(conn: Connection, tokens: list[Token], index: int) -> Call | None:
    """The read that starts at this token, if a table may stand there."""
    token, after = tokens[index], tokens[index + 1 : index + 4]
    if token.kind in {TokenKind.SYMBOL, TokenKind.NUMBER}:
        return None
    if after and after[0].text == "(" and token.value.lower() in {*_FUNCTIONS, "query_table"}:
        return _function_call(tokens, index)
    path, end = token.value, token.end
    if len(after) > 1 and after[0].text == "." and after[1].text.lower() in _SUFFIXES:  # as in FROM sales.csv
        more = tokens[index + 3 : index + 5]
        end = more[1].end if [part.word for part in more] in ([".", "GZ"], [".", "ZST"]) else after[1].end
        path += "".join(part.text for part in tokens[index + 1 : index + 5] if part.end <= end)
        table = f"(lower(table_schema || '.' || table_name) = lower({literal(path)}))"
        if not os.path.isfile(path) or conn.rows(f"FROM information_schema.tables WHERE {table}"):
            return None
    if not (reader := reader_of(path)):
        return None
    before = tokens[index - 1]
    lead = "FROM " if before.word in {"SUMMARIZE", "DESCRIBE", "TABLE"} else ""
    start = before.start if before.word == "TABLE" else token.start
    return Call(start, end, reader, literal(path), {}, _implicit_alias(path), lead)


def _function_call(tokens: list[Token], index: int) -> Call | None:
    name = alias = tokens[index].value.lower()
    (source, *rest), end = _split_arguments(tokens, index + 2)
    reader = _FUNCTIONS.get(name)
    if name == "query_table" and len(source) == 1 and not rest:
        reader, alias = reader_of(source[0].value), _implicit_alias(source[0].value)
    if not (reader and source):
        return None
    options = {"format": "'newline_delimited'"} if "ndjson" in name else {}
    for key, *value in filter(None, rest):
        while value and value[0].text in {":", "=", ">"}:
            del value[0]
        options[_SYNONYMS.get(key.value.lower(), key.value.lower())] = joined(value) or "true"
    if numbered := [token.word for token in tokens[end : end + 2]] == ["WITH", "ORDINALITY"]:
        end += 2
    while tokens[index - 1].text == ".":  # as in system.main.read_csv
        index -= 2
    return Call(tokens[index].start, tokens[end - 1].end, reader, joined(source), options, alias, numbered=numbered)


def _split_arguments(tokens: list[Token], start: int) -> tuple[list[list[Token]], int]:
    """The tokens of each argument, and the index after the closing bracket."""
    parts: list[list[Token]] = [[]]
    depth = 0
    for index in range(start, len(tokens)):
        text = tokens[index].text
        depth += (text in {"(", "[", "{"}) - (text in {")", "]", "}"})
        if depth < 0:
            return parts, index + 1
        if text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(tokens[index])
    return parts, len(tokens)


def _implicit_alias(path: str) -> str:
    if re.search(r"[*?[]", path):
        return path
    return next(filter(None, re.split(r"[/\\]", path)[-1].split(".")), path)
