"""Edits one directive in a model's file and leaves the rest untouched."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from tempfile import mkstemp

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.errors import Refused
from ondatra_tui.project.directives import directives
from ondatra_tui.sql.tokens import tokenize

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

    def result(self) -> str:
        bom, lines = _read(self.root, self.path)
        span = slice(self.line - 1, self.line - 1 + len(self.before))
        if tuple(lines[span]) != self.before:
            raise _changed(self.path, self.line)
        lines[span] = self.after
        return bom + "".join(lines)

    def apply(self) -> None:
        """Replace the file atomically, following any symlink and keeping its mode."""
        target = (self.root / self.path).resolve()
        content = self.result().encode()
        try:
            if not os.access(target, os.W_OK) or not target.stat().st_mode & 0o222:
                raise Refused(f"{self.path} is read-only")
            _replace(target, content)
        except OSError as error:
            raise Refused(f"cannot write {self.path}: {error.strerror}") from None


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


def _read(root: Path, path: str) -> tuple[str, list[str]]:
    """Return the file's BOM and its lines with their original line endings."""
    try:
        text = (root / path).read_bytes().decode()
    except (OSError, UnicodeDecodeError) as error:
        raise Refused(f"cannot read {path}: {error}") from None
    return _BOM * text.startswith(_BOM), re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text.removeprefix(_BOM))


def _changed(path: str, line: int) -> Refused:
    return Refused(f"{path}:{line} changed since it was read, so the file was left alone")


def rewrite_check(root: Path, path: str, check: Check, level: Level, text: str) -> Edit:
    _, lines = _read(root, path)
    whole = "".join(lines)
    directive = next((item for item in directives(whole, tokenize(whole)) if item.line == check.line), None)
    if directive is None or (directive.name, directive.value) != (check.level, check.text):
        raise _changed(path, check.line)
    offset = sum(map(len, lines[: check.line - 1]))
    name_start, name_end, start, end = (position - offset for position in (*directive.name_span, *directive.value_span))
    old = lines[check.line - 1]
    name = old[name_start:name_end]
    if level is not check.level:
        name = level.upper() if name.isupper() else level.title() if name.istitle() else level
    new = old[:name_start] + name + old[name_end:start] + text + old[end:]
    return Edit(root, path, check.line, (old,), (new,))


def add_warnings(root: Path, path: str, texts: Sequence[str]) -> Edit:
    _, lines = _read(root, path)
    if not lines:
        raise _changed(path, 1)
    whole = "".join(lines)
    heading = next(
        (index for index, line in enumerate(lines) if not line.lstrip().startswith("--") and line.strip()), 0
    )
    line = max((item.line for item in directives(whole, tokenize(whole)) if item.line <= heading), default=0)
    ending = re.search(r"\r\n?|\n", lines[max(line - 1, 0)])
    added = tuple(f"-- @warning: {text}{ending[0] if ending else os.linesep}" for text in texts)
    return Edit(root, path, line + 1, (lines[line],), (*added, lines[line]))
