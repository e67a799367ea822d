"""Parses the `-- @name: value` comments of a model. The syntax is OndatraSQL's."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ondatra_tui.checks.check import Level
from ondatra_tui.errors import InputError
from ondatra_tui.sql.tokens import Token, TokenKind, strip_comments, tokenize
from ondatra_tui.sql.types import fold
from ondatra_tui.text import did_you_mean, one_line

SETTINGS = ("kind", "unique_key", "group_key", "incremental", "incremental_initial", "table", "description")
NAMES = (*SETTINGS, *Level)
MAX_DIRECTIVE_BYTES = 64 * 2**10
OVERSIZED = "the directive is over the limit of 64 KB"

_LINE_END = re.compile(r"\r\n?|\n")
_HEAD = re.compile(r"--+\s*@\s*(?P<name>\w[\w-]*)\s*(?P<colon>:?)\s*")


class Directive(NamedTuple):
    """One `-- @name: value` comment. The spans are offsets in the file's text."""

    name: str
    value: str
    line: int
    name_span: tuple[int, int]
    value_span: tuple[int, int]
    problem: str | None = None  # an error in its name or its colon
    oversized: bool = False  # if set, `value` holds only the start of the text


def directives(text: str, tokens: Iterable[Token]) -> Iterator[Directive]:
    line, counted_to = 1, 0
    for token in tokens:
        if token.kind is TokenKind.COMMENT and (head := _HEAD.match(token.text)):
            line += len(_LINE_END.findall(text, counted_to, token.start))
            counted_to = token.start
            if directive := _directive(token, head, line):
                yield directive


def _directive(comment: Token, head: re.Match[str], line: int) -> Directive | None:
    name = head["name"].lower()
    rest = comment.text[head.end() :]
    problem = None
    if name not in NAMES:
        hint = did_you_mean(f"@{name}", [f"@{known}" for known in NAMES], 0.55 if head["colon"] else 0.8)
        if not head["colon"] and not hint:
            return None  # a remark such as "@sam knows why"
        problem = f"unknown directive @{one_line(name, 40)}{hint or '; known are @' + ', @'.join(NAMES)}"
    elif not head["colon"]:
        problem = f"@{name} needs a colon: -- @{name}: {one_line(rest, 60)}"
    oversized = len(comment.text.encode()) > MAX_DIRECTIVE_BYTES
    value = one_line(rest, 60) if oversized else _without_remark(name, rest).rstrip()
    name_span = (comment.start + head.start("name"), comment.start + head.end("name"))
    start = comment.start + head.end()
    return Directive(name, value, line, name_span, (start, start + len(value)), problem, oversized)


def _without_remark(name: str, text: str) -> str:
    if "--" not in text:
        return text
    if name == "description":  # prose, where an apostrophe opens no string
        return re.split(r"\s--\s", text)[0]
    return text[: next((token.start for token in tokenize(text) if token.kind is TokenKind.COMMENT), len(text))]


def column_list(directive: Directive) -> tuple[str, ...]:
    """The columns in `a`, `a, b` or `(a, "b c")`."""
    tokens = list(tokenize(directive.value))
    if len(tokens) > 2 and (tokens[0].text, tokens[-1].text) == ("(", ")"):
        tokens = tokens[1:-1]
    if not (names := _names(tokens, ",")):
        raise InputError(f'@{directive.name} takes column names, such as id or day, "Store Id"', directive.line)
    return tuple({fold(name): name for name in names}.values())


def table_name(text: str) -> tuple[str, ...]:
    """The parts of `name`, `schema.name` or `catalog.schema."a name"`, or none if the text is something else."""
    parts = _names(strip_comments(tokenize(text)), ".")
    return parts if len(parts) <= 3 else ()


def _names(tokens: list[Token], separator: str) -> tuple[str, ...]:
    """The names in a list with this separator, or none if the tokens are not such a list."""
    names, separators = tokens[::2], tokens[1::2]
    is_list = (
        len(names) == len(separators) + 1
        and all(name.kind in {TokenKind.WORD, TokenKind.QUOTED} and name.value for name in names)
        and all(token.text == separator for token in separators)
    )
    return tuple(name.value for name in names) if is_list else ()
