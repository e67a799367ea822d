"""Tokenizes SQL that is a Jinja template, without rendering it."""

import re
from collections.abc import Iterator

from ondatra_tui.sql.tokens import Token, tokenize

_COMMENT_OR_TAG = re.compile(r"(?P<comment>--[^\r\n]*)|\{#.*?#\}|\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)


def tokenize_template(text: str) -> Iterator[Token]:
    """Tokenize the text around the tags, so that `{# don't #}` opens no string."""
    return tokenize(_COMMENT_OR_TAG.sub(lambda match: match["comment"] or " " * len(match[0]), text))
