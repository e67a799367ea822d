"""The token stream from which a check is parsed."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

from ondatra_tui.checks.clock import MONTH
from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import field_path
from ondatra_tui.sql.tokens import BRACKETS, Token, TokenKind, tokenize
from ondatra_tui.text import SECONDS, one_line

T = TypeVar("T")

QUALIFIERS = ("ALLOW", "OVER", "VERSUS", "COMPLETE AFTER", "BY", "WHERE")
_OPS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "=": "=", "==": "=", "!=": "<>", "<>": "<>"}
_LONGEST = 10_000 * 365 * SECONDS["d"]


class Mismatch(Exception):
    """Raised, with what was expected, when one form of a pattern does not match. Another form may still match."""


class TokenStream:
    """Reads the tokens of one check from left to right."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [*tokenize(text), Token(TokenKind.SYMBOL, "", len(text))]
        self.position = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    @property
    def end(self) -> int:
        """The offset at which the last consumed token ends."""
        return self.tokens[self.position - 1].end

    def found(self, position: int) -> str:
        return one_line(self.tokens[position].text, 40) or "the end of the line"

    def skip(self, word: str) -> bool:
        matches = self.next.word == word
        self.position += matches
        return matches

    def take(self, expected: str, matches: bool) -> Token:
        if not matches:
            raise Mismatch(expected)
        self.position += 1
        return self.tokens[self.position - 1]

    def expect(self, word: str) -> None:
        self.take(word, self.next.word == word)

    def name(self, expected: str = "a column") -> str:
        kind, text, _ = self.next
        return self.take(expected, kind in {TokenKind.WORD, TokenKind.QUOTED} and text != '""').value

    def dotted(self, first: str = "a table", later: str = "a name") -> list[str]:
        parts = [self.name(first)]
        while self.skip("."):
            parts.append(self.name(later))
        return parts

    def column(self) -> str:
        """Read a column's name, or the dotted path to a field of a struct."""
        parts = self.dotted("a column", "a field")
        return field_path(*parts) if parts[1:] else parts[0]

    def several(self, read: Callable[[], T]) -> list[T]:
        """Read one or more items, with commas between them."""
        items = [read()]
        while self.skip(","):
            items.append(read())
        return items

    def string(self) -> str:
        return self.take("text in single quotes", self.next.kind is TokenKind.STRING and self.next.text[0] == "'").value

    def op(self) -> str:
        return _OPS[self.take("a comparison such as >=", self.next.text in _OPS).text]

    def number(self) -> Decimal:
        sign = "-" if self.skip("-") else ""
        if not sign:
            self.skip("+")
        digits = self.take("a number", self.next.kind is TokenKind.NUMBER).text.replace("_", "")
        if len(digits) > 80 or re.search(r"[eE][-+]?0*([3-9]\d\d|\d{4,})$", digits):
            raise InputError(f"the number {one_line(digits, 20)} is out of range")
        return Decimal(sign + digits)

    def duration(self) -> Decimal:
        """Read a duration, in seconds."""
        if self.next.kind is not TokenKind.NUMBER:
            raise Mismatch("a duration such as 24h")
        amount = self.number()
        unit = SECONDS[self.take("a unit (s, m, h, d or w)", self.next.text.lower() in SECONDS).text.lower()]
        if amount * unit > _LONGEST:
            raise InputError("a duration can be 10,000 years at most")
        return amount * unit

    def period(self) -> int:
        """Read a window's or a step's length in seconds. Months count as multiples of MONTH."""
        if self.next.kind is TokenKind.NUMBER and self.tokens[self.position + 1].word == "MO":
            months = self.number()
            self.position += 1
            if months % 1 or not 1 <= months <= 120_000:
                raise InputError("a number of months has to be whole, and at least 1mo")
            return int(months) * MONTH
        seconds = self.duration()
        if seconds < 1 or seconds % 1:
            raise InputError("a period has to be a whole number of seconds, and at least 1s")
        return int(seconds)

    def expression(self, *stops: str) -> str:
        """Read SQL up to a closing bracket or one of `stops`, outside brackets. The result is safe to parenthesize."""
        first = self.position
        closers: list[str] = []
        while (token := self.next).text:
            word = "" if self.tokens[self.position - 1].text == "." and token.kind is TokenKind.WORD else token.word
            is_stop = word in stops or f"{word} {self.tokens[self.position + 1].word}" in stops
            if not closers and (word == ")" or (is_stop and self.position > first)):
                break
            if word in BRACKETS:
                closers.append(BRACKETS[word])
            elif closers and word == closers[-1]:
                closers.pop()
            elif word in {";", ")", "]", "}", "'", '"'}:
                raise InputError(f"unexpected {word} in the expression")
            self.position += 1
        if closers or self.position == first:
            raise Mismatch(closers[-1] if closers else "an expression")
        return self.text[self.tokens[first].start : self.end]

    def operand(self) -> str:
        """Read one side of a comparison. `a > 0 AND b > 0` must not be read as `a > (0 AND b > 0)`."""
        if self.next.kind is TokenKind.NUMBER and self.tokens[self.position + 1].kind is TokenKind.WORD:
            return self.take("a number", True).text  # the word is a qualifier, if a misspelled one
        return self.expression("AND", "OR", "IS", ",", *_OPS, *QUALIFIERS)
