"""Atomic, reversible edits to a project's files, such as rewriting one check."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from io import StringIO
from pathlib import Path
from tempfile import mkstemp

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.errors import RefusedError
from ondatra_tui.project.native import directives
from ondatra_tui.sql.tokens import tokenize, tokenize_template

_BOM = "\ufeff"


@dataclass(frozen=True)
class Edit:
    """A replacement of whole lines in a file. It still applies if other lines change in the meantime."""

    root: Path
    path: str
    line: int
    before: tuple[str, ...]
    after: tuple[str, ...]

    @property
    def diff(self) -> list[str]:
        before, after = ([line.rstrip("\r\n") for line in lines] for lines in (self.before, self.after))
        return list(unified_diff(before, after, n=0, lineterm=""))[3:]

    def inverse(self) -> "Edit":
        return Edit(self.root, self.path, self.line, self.after, self.before)

    def apply(self) -> None:
        """Replace the file atomically, following any symlink and keeping its mode."""
        bom, lines = _read_editable(self.root, self.path)
        span = slice(self.line - 1, self.line - 1 + len(self.before))
        if tuple(lines[span]) != self.before:
            raise _file_changed_error(self.path, self.line)
        lines[span] = self.after
        target = (self.root / self.path).resolve()
        try:
            if not os.access(target, os.W_OK) or not target.stat().st_mode & 0o222:
                raise RefusedError(f"{self.path} is read-only")
            _replace(target, (bom + "".join(lines)).encode())
        except OSError as error:
            raise RefusedError(f"cannot write {self.path}: {error.strerror}") from None


@dataclass(frozen=True)
class NewFile(Edit):
    """The creation of a file that holds the lines in `after`. A file that exists is never replaced."""

    def apply(self) -> None:
        target = self.root / self.path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("x", encoding="utf-8") as file:
                file.writelines(self.after)
        except OSError as error:
            raise RefusedError(f"cannot write {self.path}: {error.strerror}") from None


def _replace(target: Path, content: bytes) -> None:
    descriptor, draft = mkstemp(dir=target.parent, prefix=".", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


def _read_editable(root: Path, path: str) -> tuple[str, list[str]]:
    """Return the file's BOM and its lines with their original line endings."""
    try:
        text = (root / path).read_bytes().decode()
    except (OSError, UnicodeDecodeError) as error:
        raise RefusedError(f"cannot read {path}: {error}") from None
    bom = _BOM if text.startswith(_BOM) else ""
    return bom, StringIO(text.removeprefix(_BOM), newline="").readlines()


def _file_changed_error(path: str, line: int) -> RefusedError:
    return RefusedError(f"{path}:{line} changed since it was read, so the file was left alone")


def rewrite_file(root: Path, path: str, rewrite: Callable[[str], str]) -> Edit | None:
    """The edit that rewrites a file's text, in its own line endings, or creates it. None if nothing would change."""
    exists = (root / path).exists()
    before = tuple(_read_editable(root, path)[1] if exists else ())
    ending = "\r\n" if before and before[0].endswith("\r\n") else "\n"
    after = tuple(StringIO(rewrite("".join(before).replace("\r\n", "\n")).replace("\n", ending), newline=""))
    return (Edit if exists else NewFile)(root, path, 1, before, after) if after != before else None


def rewrite_check(root: Path, path: str, check: Check, level: Level, text: str, *, templated: bool = False) -> Edit:
    _, lines = _read_editable(root, path)
    whole = "".join(lines)
    assert check.line
    tokens = tokenize_template(whole) if templated else tokenize(whole)
    directive = next((item for item in directives(whole, tokens) if item.line == check.line), None)
    if directive is None or (directive.name, directive.value) != (check.level, check.text):
        raise _file_changed_error(path, check.line)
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
    _, lines = _read_editable(root, path)
    if not lines:
        raise _file_changed_error(path, 1)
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
