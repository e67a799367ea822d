"""A hand-written SQL tokenizer, so that stored hashes do not depend on DuckDB's version."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from ondatra_tui.hashing import digest


class TokenKind(StrEnum):
    """The kind of a SQL token."""

    COMMENT = "comment"
    STRING = "string"
    QUOTED = "quoted"
    NUMBER = "number"
    WORD = "word"
    SYMBOL = "symbol"


class Token(NamedTuple):
    """A SQL token and its position in the text."""

    kind: TokenKind
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def word(self) -> str:
        """The text to compare with a keyword or symbol. Strings and quoted names keep their quotes, so never match."""
        return self.text.upper()

    @property
    def value(self) -> str:
        """A string or a name without its quotes."""
        mark = self.text[0]
        if mark in "'\"`":
            return self.text[1:-1].replace(mark * 2, mark)
        return self.text


BRACKETS = {"(": ")", "[": "]", "{": "}", "CASE": "END"}

_TOKEN = re.compile(
    r"""(?P<comment>--[^\r\n]*)
      | (?P<block>/\*)
      | (?P<string>[eE]'(?:[^'\\]++|\\.|'')*+' | '(?:[^']++|'')*+' | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z))
      | (?P<quoted>"(?:[^"]++|"")*+" | `(?:[^`]++|``)*+`)
      | (?P<number>(?:[0-9][0-9_]*+(?:\.[0-9_]*+)?|\.[0-9][0-9_]*+)(?:[eE][-+]?[0-9]++)?)
      | (?P<word>(?:\w|[^\x00-\x7f\s])(?:[\w$]|[^\x00-\x7f\s])*+)
      | (?P<symbol>->>?|<<|>>|<=|>=|<>|!=|==|\S)""",
    re.VERBOSE | re.DOTALL,
)
_BLOCK_EDGE = re.compile(r"/\*|\*/")
_TOKEN_KINDS = {lexeme.value: lexeme for lexeme in TokenKind}

# Listed here and not read from DuckDB, because stored hashes must not change when DuckDB gains a keyword.
_KEYWORDS = (
    "ALL AND ANTI AS ASC ASOF BETWEEN BY CASE CROSS DESC DISTINCT ELSE END EXCEPT EXCLUDE FALSE FILTER FROM FULL GROUP "
    "HAVING ILIKE IN INNER INTERSECT INTERVAL IS JOIN LEFT LIKE LIMIT NOT NULL ON OR ORDER OUTER OVER PARTITION "
    "QUALIFY RIGHT SELECT SEMI THEN TRUE UNION USING VALUES WHEN WHERE WITH"
)
KEYWORDS = frozenset(_KEYWORDS.split())


def tokenize(text: str) -> Iterator[Token]:
    """Split text into tokens, including line comments. Block comments and spaces are skipped."""
    position = 0
    while position < len(text):
        start, position = position, len(text)
        for match in _TOKEN.finditer(text, start):
            if match.lastgroup == "block":
                position = _block_end(text, match.end())
                break
            yield Token(_TOKEN_KINDS[match.lastgroup or ""], match[0], match.start())


def _block_end(text: str, position: int) -> int:
    depth = 1
    for edge in _BLOCK_EDGE.finditer(text, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)


def joined(tokens: Sequence[Token]) -> str:
    """The tokens on one line, with a space wherever anything stood between two."""
    gaps = ["", *(" " * (after.start != before.end) for before, after in pairwise(tokens))]
    return "".join(gap + token.text for gap, token in zip(gaps, tokens, strict=False))


def strip_comments(tokens: Iterable[Token]) -> list[Token]:
    """Drop comments and trailing semicolons."""
    kept = [token for token in tokens if token.kind is not TokenKind.COMMENT]
    while kept and kept[-1].text == ";":
        kept.pop()
    return kept


def statements(text: str) -> Iterator[list[Token]]:
    current: list[Token] = []
    for token in [*strip_comments(tokenize(text)), Token(TokenKind.SYMBOL, ";", len(text))]:
        if token.text != ";":
            current.append(token)
        elif current:
            yield current
            current = []


def logic_digest(tokens: list[Token]) -> str:
    """Hash a query, ignoring comments, spacing, and the case of keywords and function names."""
    following = [token.text for token in tokens[1:]] + [""]
    return digest(
        *(
            token.word if token.kind is TokenKind.WORD and (after == "(" or token.word in KEYWORDS) else token.text
            for token, after in zip(tokens, following, strict=False)
        )
    )


def canonical(expression: str) -> str:
    """Normalize an expression's case, spacing and needless quotes."""
    spelled = []
    for token in strip_comments(tokenize(expression)):
        if token.kind is TokenKind.STRING:
            spelled.append(token.text)
        else:
            text = token.value if token.kind is TokenKind.QUOTED and token.value.isidentifier() else token.text
            spelled.append({"!=": "<>", "==": "="}.get(text, text.lower()))
    return " ".join(spelled)


def conjuncts(condition: str) -> list[str]:
    """Split a condition into the parts that all have to hold."""
    parts, start, depth, in_between = [], 0, 0, False
    for token in strip_comments(tokenize(condition)):
        depth += (token.word in BRACKETS) - (token.word in BRACKETS.values())
        if depth:
            continue
        if token.word == "OR":
            return [condition]
        if token.word == "AND" and not in_between:
            parts.append(condition[start : token.start].strip())
            start = token.end
        in_between = token.word == "BETWEEN" or (in_between and token.word != "AND")
    return [*parts, condition[start:].strip()]


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


_COMMENT_OR_TAG = re.compile(r"(?P<comment>--[^\r\n]*)|\{#.*?#\}|\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)


def tokenize_template(text: str) -> Iterator[Token]:
    """Tokenize the text around the tags, so that `{# don't #}` opens no string."""
    return tokenize(_COMMENT_OR_TAG.sub(lambda match: match["comment"] or " " * len(match[0]), text))
