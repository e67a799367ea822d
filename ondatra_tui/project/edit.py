"""An atomic, reversible edit to a model's file."""

import os
import re
import shutil
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from tempfile import mkstemp

from ondatra_tui.errors import RefusedError

BOM = "\ufeff"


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
        bom, lines = read_editable(self.root, self.path)
        span = slice(self.line - 1, self.line - 1 + len(self.before))
        if tuple(lines[span]) != self.before:
            raise file_changed_error(self.path, self.line)
        lines[span] = self.after
        return bom + "".join(lines)

    def apply(self) -> None:
        """Replace the file atomically, following any symlink and keeping its mode."""
        target = (self.root / self.path).resolve()
        content = self.result().encode()
        try:
            if not os.access(target, os.W_OK) or not target.stat().st_mode & 0o222:
                raise RefusedError(f"{self.path} is read-only")
            _replace(target, content)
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


def read_editable(root: Path, path: str) -> tuple[str, list[str]]:
    """Return the file's BOM and its lines with their original line endings."""
    try:
        text = (root / path).read_bytes().decode()
    except (OSError, UnicodeDecodeError) as error:
        raise RefusedError(f"cannot read {path}: {error}") from None
    bom = BOM if text.startswith(BOM) else ""
    return bom, split_lines(text.removeprefix(BOM))


def split_lines(text: str) -> list[str]:
    """Split text into lines with their endings. Unlike `str.splitlines`, it knows only those that editors do."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def file_changed_error(path: str, line: int) -> RefusedError:
    return RefusedError(f"{path}:{line} changed since it was read, so the file was left alone")
