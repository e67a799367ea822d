"""Keeps very large SQL cheap to parse. A parse tree takes hundreds of times the memory of its text."""

import re

from ondatra_tui.errors import InputError
from ondatra_tui.sql.tokens import BRACKETS, KEYWORDS, line_at, tokenize

TOO_DEEP = "the SQL is nested beyond what the parser takes (a limit of about 1,000 levels, fewer for subqueries)"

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


def strip_literal_rows(sql: str) -> str:
    """Strip the middle of long VALUES and number lists from large SQL. They name nothing, and line numbers are kept."""
    if len(sql) < _LARGE:
        return sql
    return re.sub(_FILLER, lambda match: "\n" * match[1].count("\n") if match[1] else match[0], sql)


def refuse_deep_nesting(sql: str) -> None:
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
            raise InputError(TOO_DEEP, line_at(sql, token.start))
