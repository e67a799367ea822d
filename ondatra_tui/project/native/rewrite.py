"""Edits one directive in a model's file and leaves the rest untouched."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.errors import RefusedError
from ondatra_tui.project.edit import Edit, file_changed_error, read_editable
from ondatra_tui.project.native.directives import directives
from ondatra_tui.sql.tokens import tokenize, tokenize_template


def rewrite_check(root: Path, path: str, check: Check, level: Level, text: str, *, templated: bool = False) -> Edit:
    _, lines = read_editable(root, path)
    whole = "".join(lines)
    assert check.line
    tokens = tokenize_template(whole) if templated else tokenize(whole)
    directive = next((item for item in directives(whole, tokens) if item.line == check.line), None)
    if directive is None or (directive.name, directive.value) != (check.level, check.text):
        raise file_changed_error(path, check.line)
    offset = sum(map(len, lines[: check.line - 1]))
    name_start, name_end, start, end = (position - offset for position in (*directive.name_span, *directive.value_span))
    old = lines[check.line - 1]
    name = old[name_start:name_end]
    if level is not check.level:
        name = level.upper() if name.isupper() else level.title() if name.istitle() else level
    new = old[:name_start] + name + old[name_end:start] + text + old[end:]
    return Edit(root, path, check.line, (old,), (new,))


def add_warnings(root: Path, path: str, texts: Sequence[str]) -> Edit:
    if not path.lower().endswith(".sql"):
        raise RefusedError(f"{path} is not a SQL file, so it cannot hold checks; put them on a model that reads it")
    _, lines = read_editable(root, path)
    if not lines:
        raise file_changed_error(path, 1)
    whole = "".join(lines)
    heading = next(
        (index for index, line in enumerate(lines) if not line.lstrip().startswith("--") and line.strip()),
        len(lines),
    )
    line = max((item.line for item in directives(whole, tokenize(whole)) if item.line <= heading), default=0)
    if re.match(r"\s*\{[{%#]-", "".join(lines[line:])):  # this Jinja tag would join the next line to our comment
        line = len(lines)
    ending = re.search(r"\r\n?|\n", lines[max(line - 1, 0)])
    added = tuple(f"-- @warning: {text}{ending[0] if ending else os.linesep}" for text in texts)
    if line == len(lines):  # an external model has no query, and may lack its last line end too
        last = lines[-1] if ending else lines[-1] + os.linesep
        return Edit(root, path, line, (lines[-1],), (last, *added))
    return Edit(root, path, line + 1, (lines[line],), (*added, lines[line]))
