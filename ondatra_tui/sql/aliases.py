"""Spells out the names that queries give to expressions.

It goes by tokens and ignores scopes, so some spellings are wrong or no SQL at all. The caller has to bind each one.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, product

from ondatra_tui.sql.references import CURSOR_VARIABLE
from ondatra_tui.sql.tokens import BRACKETS, TokenKind, joined, strip_comments, tokenize
from ondatra_tui.sql.types import fold

_BEFORE_EXPRESSION = {",", "SELECT", "DISTINCT", "WHERE", "HAVING", "AND", "OR"}
_DEPTH, _MOST_SPELLINGS = 3, 32


class Aliases:
    """The expressions that some queries select under each name. incr_last_value names what it is compared with."""

    def __init__(self, queries: Iterable[str]) -> None:
        self._expressions = defaultdict[str, dict[str, None]](dict)
        tokens = [token for query in queries for token in strip_comments(tokenize(query))]
        words = [*(fold(token.value) for token in tokens), ""]
        starts = [0]  # where the current expression begins, in each open bracket
        for at, token in enumerate(tokens):
            name = None
            if token.word == "AS":
                name = words[at + 1]
            elif token.text in {">", ">="} and words[at + 1 : at + 4] == ["getvariable", "(", CURSOR_VARIABLE]:
                name = CURSOR_VARIABLE
            elif token.word in BRACKETS:
                starts.append(at + 1)
            elif token.word in BRACKETS.values() and len(starts) > 1:
                starts.pop()
            elif token.word in _BEFORE_EXPRESSION:
                starts[-1] = at + 1
            elif words[at + 1] in {",", "from"} and words[at - 1] not in {"as", ".", ":"}:
                name = words[at]
            if name and at > starts[-1]:
                self._expressions[name][joined(tokens[starts[-1] : at])] = None

    def spelled_out(self, expression: str, within: tuple[str, ...] = ()) -> list[str]:
        """The expression, and each variant with names spelled out. `within` are the expressions that it is part of."""
        choices, end = [], 0
        for token in tokenize(expression):
            is_name = len(within) < _DEPTH and token.kind in {TokenKind.WORD, TokenKind.QUOTED}
            meanings = [one for one in self._expressions[fold(token.value)] if is_name and one not in within]
            inner = (f"({text})" for one in meanings for text in self.spelled_out(one, (*within, one)))
            choices += [[expression[end : token.start]], [token.text, *islice(inner, _MOST_SPELLINGS)]]
            end = token.end
        return list(map("".join, islice(product(*choices), _MOST_SPELLINGS)))
