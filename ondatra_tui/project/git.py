"""Reads a project as it was at a git ref. git is only asked to read, so the checkout and the index stay as they are."""

import os
import subprocess
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import sql_files
from ondatra_tui.project.project import Loader, Project
from ondatra_tui.text import one_line

HEAD = "HEAD"
_FOLDERS = ("models", "config")
_LINK, _SUBMODULE = "120000", "160000"


class GitError(UnavailableError):
    """Raised when git is missing, the project is in no repository, or git fails."""


def commit_of(root: Path, ref: str) -> str | None:
    """The id of the commit that a ref names, or None for the HEAD of a repository with no commit yet."""
    commit = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", may_find_none=True)
    if not commit and ref != HEAD:
        raise GitError(
            f"git knows no commit, branch or tag {one_line(ref)}; a shallow clone may have to fetch it first"
        )
    return commit.decode().strip() or None


def project_at(root: Path, commit: str | None) -> Project:
    """The project that the commit's files describe. It reads the same data files as the working project."""
    with TemporaryDirectory(prefix="ondatra-ref-") as folder:
        for path, content in _files_at(root, commit).items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content)
        return replace(Loader(Path(folder)).load(), root=root)


def _files_at(root: Path, commit: str | None) -> dict[str, bytes]:
    """The SQL files of a commit. What git cannot know, such as an ignored file of secrets, is taken as it is now."""
    listing = _paths(_git(root, "ls-tree", "-r", "-z", commit, "--", *_FOLDERS)) if commit else []
    modes = {path: about.split()[0] for about, _, path in (entry.partition("\t") for entry in listing)}
    wanted = [path for path in modes if path.lower().endswith(".sql") and "\n" not in path and "/." not in path]
    files = _contents(root, commit, wanted) if commit else {}
    ignored = _paths(_git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *_FOLDERS))
    elsewhere = (*ignored, *(path for path, mode in modes.items() if mode in {_LINK, _SUBMODULE}))
    folders = tuple(f"{path.rstrip('/')}/" for path in elsewhere)
    for path in (path for folder in _FOLDERS for path in sql_files(root, folder)):
        if path not in files and f"{path}/".startswith(folders) and (root / path).is_file():
            files[path] = (root / path).read_bytes()
    return files


def _contents(root: Path, commit: str, paths: list[str]) -> dict[str, bytes]:
    """Read many files in one call. A link that leads out of the repository is left out."""
    prefix = os.fsdecode(_git(root, "rev-parse", "--show-prefix")).removesuffix("\n")
    requests = os.fsencode("".join(f"{commit}:{prefix}{path}\n" for path in paths))
    answers = BytesIO(_git(root, "cat-file", "--batch", "--follow-symlinks", given=requests))
    files = {}
    for path in paths:
        *_, kind, size = answers.readline().split()
        if not size.isdigit():
            raise GitError(f"git cannot read {one_line(path)} at {commit[:12]}")
        content = answers.read(int(size) + 1)[:-1]
        if kind == b"blob":
            files[path] = content
    return files


def _paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _git(root: Path, *arguments: str, given: bytes = b"", may_find_none: bool = False) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=root, input=given, capture_output=True, check=False)
    except FileNotFoundError:
        raise GitError("git is not installed, or not on the PATH") from None
    if done.returncode and not (may_find_none and done.returncode == 1):
        cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise GitError(f"git cannot read {root}: {one_line(cause, 400)}")
    return done.stdout
