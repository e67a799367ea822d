"""Gets a query's parse tree from DuckDB, without binding or running it."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import pairwise
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.tokens import BRACKETS, KEYWORDS, Token, line_at, strip_comments, tokenize

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Node = dict[str, Any]

ONE_QUERY = "expected one read-only query, such as SELECT"

_AFTER_PIVOT_COLUMNS = {"USING", "GROUP", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT", ")"}
_TREE = "SELECT json_serialize_sql(?::VARCHAR, skip_null := true, skip_empty := true)"
_LONG = 10_000  # characters
_lock = Lock()

# A parse tree takes hundreds of times the memory of its text, so very large SQL is cut down or refused first.
_TOO_DEEP = "the SQL is nested beyond what the parser takes (a limit of about 1,000 levels, fewer for subqueries)"
_LARGE = 100_000  # characters
_MAX_DEPTH = 1000
_OPERATORS = frozenset("+-*/|:")
_MAX_CHAIN = 10 * _MAX_DEPTH

_STRING = r"'(?:[^']++|'')*+'"
_NUMBER = r"-?\d[\d.]*+"
_CONSTANT = rf"\s*+(?:{_NUMBER}|NULL|TRUE|FALSE|(?:DATE |TIMESTAMP )?{_STRING})\s*+"
_ROW = rf"\({_CONSTANT}(?:,{_CONSTANT})*+\)"
# Strings outside a row stay, since they may name files. Strings, names and comments are matched to step over them.
_FILLER = rf"""(?is)((?:,\s*+(?:{_NUMBER}|{_ROW})\s*+(?=,))++)|{_STRING}|"[^"]*+"|--[^\n]*+|/\*.*?(?:\*/|\Z)"""


@cache
def _connection() -> "DuckDBPyConnection":
    import duckdb

    connection = duckdb.connect(config={"threads": 1})
    connection.execute(f"PREPARE tree AS {_TREE}")  # planning it takes longer than most queries do to parse
    return connection


def start_early() -> None:
    """Start DuckDB on another core, while the caller goes on with its imports."""

    def start() -> None:
        with _lock, suppress(Exception):  # its first user will meet the same error
            _connection().execute("SELECT count(*) FROM duckdb_views()").fetchall()  # slow the first time

    import_module("duckdb")
    Thread(target=start).start()


def fresh_database() -> "DuckDBPyConnection":
    """Return an empty in-memory DuckDB. Starting one is slow, so the parser's own is handed over if it exists."""
    with _lock:
        connection = _connection()
        _connection.cache_clear()
    connection.execute("RESET threads").fetchall()
    return connection


def parse(sql: str, value_of: Callable[[str], str] | None = None) -> Node:
    """The tree of one query. An error's line counts within `sql`. `value_of` spares starting a DuckDB for it."""
    refuse_nul(sql)
    sql = _strip_literal_rows(sql)
    _refuse_deep_nesting(sql)
    text = _with_pivot_values(sql) if "pivot" in sql.lower() else sql
    # DuckDB 1.5 reads a constant in time that is quadratic in its quotes, so long text is bound.
    query, bound = (_TREE, [text]) if len(text) > _LONG else (f"EXECUTE tree({literal(text)})", None)
    if value_of and not bound:
        serialized = value_of(_TREE.replace("?", literal(text)))
    else:
        with _lock:
            ((serialized,),) = _connection().execute(query, bound).fetchall()
    try:
        tree = json.loads(serialized)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    if tree["error"]:
        raise _error(tree, text)
    if len(tree.get("statements", ())) != 1:
        raise InputError(ONE_QUERY)
    node: Node = tree["statements"][0]["node"]
    return node


def refuse_nul(text: str) -> None:
    """Reject NUL characters, which DuckDB takes for the end of the text. UTF-16 files are full of them."""
    if "\0" in text:
        raise InputError("the text holds a NUL character; save it as UTF-8", line_at(text, text.index("\0")))


def _error(tree: Node, text: str) -> InputError:
    message: str = tree["error_message"]
    cause = message.partition(" at or near ")[0]  # what follows is the user's own text
    if "Only SELECT" in cause or "needs a SELECT" in cause:
        return InputError(ONE_QUERY)
    if any(sign in cause.lower() for sign in ("depth", "memory exhausted", "stack")):
        return InputError(_TOO_DEEP)
    if "position" not in tree:
        return InputError(message)
    position = int(tree["position"])
    if "location" in tree:  # DuckDB 2, which counts in bytes
        position = len(text.encode()[:position].decode(errors="ignore"))
    return InputError(message, line_at(text.rstrip(), position))


def _with_pivot_values(sql: str) -> str:
    """Add `IN (0)` to each dynamic PIVOT, which otherwise has no parse tree. The tables named stay the same."""
    tokens = strip_comments(tokenize(sql))
    ends = [
        end
        for index, token in enumerate(tokens)
        if token.word in {"PIVOT", "PIVOT_WIDER"} and (index == 0 or tokens[index - 1].word not in {".", ",", "SELECT"})
        for end in _open_pivot_columns(tokens[at] for at in range(index + 1, len(tokens)))
    ]
    return " IN (0)".join(sql[start:end] for start, end in pairwise([0, *sorted(set(ends)), len(sql)]))


def _open_pivot_columns(tokens: Iterable[Token]) -> list[int]:
    """Where each column after this PIVOT's ON ends, unless it lists its values."""
    ends: list[int] = []
    depth = joins = end = 0
    in_columns = listed = False
    for token in tokens:
        word = token.word if depth == 0 else ""
        if in_columns and (word == "," or word in _AFTER_PIVOT_COLUMNS):
            ends += [] if listed else [end]
            listed = False
            if word != ",":
                return ends
        elif in_columns:
            listed |= word == "IN"
        elif word in {")", "FROM", "WHERE"}:
            return []
        elif word == "JOIN":
            joins += 1
        elif word in {"ON", "USING"} and joins:
            joins -= 1
        elif word == "ON":
            in_columns = True
        depth += (token.text in "([{") - (token.text in ")]}")
        end = token.end
    return [*ends, end] if in_columns and not listed else ends


def _strip_literal_rows(sql: str) -> str:
    """Strip the middle of long VALUES and number lists from large SQL. They name nothing, and line numbers are kept."""
    if len(sql) < _LARGE:
        return sql
    return re.sub(_FILLER, lambda match: "\n" * match[1].count("\n") if match[1] else match[0], sql)


def _refuse_deep_nesting(sql: str) -> None:
    """Reject deep nesting, which takes DuckDB 2 gigabytes or minutes to reject. Each + in a + b + c is one level."""
    if len(sql) < _MAX_CHAIN and sum(map(sql.upper().count, BRACKETS)) <= _MAX_DEPTH:
        return
    closers = set(BRACKETS.values())
    depth = chain = 0
    for token in tokenize(sql):
        word = token.word
        depth = max(0, depth + (word in BRACKETS) - (word in closers))
        chain = 0 if word == "," or word in KEYWORDS else chain + (word in _OPERATORS)
        if depth > _MAX_DEPTH or chain > _MAX_CHAIN:
            raise InputError(_TOO_DEEP, line_at(sql, token.start))
