"""Reads a project as it was at a git ref, and pairs its models with those of another revision.

git is only asked to read, so the checkout and the index stay as they are.
"""

import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from uuid import uuid4

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import list_files
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Loader, Project
from ondatra_tui.project.selection import select_models
from ondatra_tui.text import and_more, one_line

HEAD = "HEAD"
_FOLDERS = ("models", "config")
_FOLDER, _LINK, _SUBMODULE = "040000", "120000", "160000"
_MOST_LINKS = 40
_SET_IN_HOOKS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX"}
"""With these, git would take whichever folder it runs in for the top of the hook's repository."""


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


def revision_at(root: Path, commit: str | None) -> tuple[Project, tuple[str, ...]]:
    """Read the commit's SQL files as a project with the working one's data files. Return it, and any notes on it."""
    with checked_out(root, commit, _FOLDERS, (".sql",)) as (folder, notes):
        return replace(Loader(folder).load(), root=root), notes


@contextmanager
def checked_out(
    root: Path, commit: str | None, names: Sequence[str], suffixes: tuple[str, ...]
) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield a temporary folder with the commit's version of these files and folders, and any notes on it.

    Files that git cannot know, such as ignored secrets, are taken as they are now.
    """
    top = Path(os.fsdecode(_git(root, "rev-parse", "--show-toplevel")).removesuffix("\n")).resolve()
    files = _Commit(top, commit, suffixes).files(root, names) if commit else {}
    now = [path for name in names for path in (name, *list_files(root, name, suffixes)) if (root / path).is_file()]
    missing = {path: (root / path).resolve() for path in now if path not in files}
    outside = [path for path, real in missing.items() if not real.is_relative_to(top)]
    targets = [str(real) for path, real in missing.items() if real != root / path and path not in outside]
    listing = _git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *names, *targets)
    ignored = {Path(os.path.normpath(root / path)) for path in _split(listing)}
    for path, real in missing.items():
        if path in outside or ignored & {real, root / path, *(root / path).parents}:
            files[path] = real.read_bytes()
    with TemporaryDirectory(prefix="ondatra-ref-") as folder:
        for path, content in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content)
        what = f"{outside[0]}{and_more(len(outside), 1)}" if outside else ""
        note = f"an edit to {what} is not shown, since a link leads there out of the repository"
        yield Path(folder), (note,) if outside else ()


class _Entry(NamedTuple):
    """A file, folder, link or submodule in a commit."""

    mode: str
    id: str
    path: Path  # where a checkout has it
    repository: Path  # the top of the repository or submodule that stores it


class _Commit:
    """A commit's files as a checkout would show them: through links, into submodules, and after git's filters."""

    def __init__(self, top: Path, commit: str, suffixes: tuple[str, ...]) -> None:
        self._suffixes = suffixes
        self._top = _Entry(_FOLDER, commit, top, top)
        self._listings: dict[_Entry, dict[str, _Entry]] = {}

    def files(self, root: Path, names: Sequence[str]) -> dict[str, bytes]:
        entries = {path: entry for name in names for path, entry in self._walk(name, self._find(root / name), ())}
        contents: dict[_Entry, bytes] = {}
        for repository in {entry.repository for entry in entries.values()}:
            contents |= _contents(repository, [entry for entry in entries.values() if entry.repository == repository])
        return {path: contents[entry] for path, entry in entries.items()}

    def _walk(self, path: str, entry: _Entry | None, above: tuple[_Entry, ...]) -> Iterator[tuple[str, _Entry]]:
        if entry is None or entry in above:
            return
        if entry.mode in {_FOLDER, _SUBMODULE}:
            for name, child in self._children(entry).items():
                if not name.startswith("."):
                    target = self._find(child.path) if child.mode == _LINK else child
                    yield from self._walk(f"{path}/{name}", target, (*above, entry))
        elif path.lower().endswith(self._suffixes):
            yield path, entry

    def _find(self, path: Path, links: int = 0) -> _Entry | None:
        """Return what a path leads to, or None if that is not in the commit."""
        if links > _MOST_LINKS or not path.is_relative_to(self._top.path):
            return None
        if path == self._top.path:
            return self._top
        entry = self._children(folder).get(path.name) if (folder := self._find(path.parent, links)) else None
        if entry and entry.mode == _LINK:
            target = os.fsdecode(_git(entry.repository, "cat-file", "blob", entry.id))
            return self._find(Path(os.path.normpath(entry.path.parent / target)), links + 1)
        return entry

    def _children(self, entry: _Entry) -> dict[str, _Entry]:
        is_submodule = entry.mode == _SUBMODULE and (entry.path / ".git").exists()  # else it is empty on both sides
        if entry not in self._listings and (is_submodule or entry.mode == _FOLDER):
            repository = entry.path if is_submodule else entry.repository
            lines = (line.partition("\t") for line in _split(_git(repository, "ls-tree", "-z", entry.id)))
            self._listings[entry] = {
                name: _Entry(about.split()[0], about.split()[2], entry.path / name, repository)
                for about, _, name in lines
            }
        return self._listings.get(entry, {})


def _contents(repository: Path, entries: list[_Entry]) -> dict[_Entry, bytes]:
    """Read many files in one call. git gives wrong sizes for filtered files, so a random line separates them."""
    paths = (entry.path.relative_to(repository).as_posix().replace("\n", "?") for entry in entries)
    asked, mark = "".join(f"{entry.id} {path}\n" for entry, path in zip(entries, paths, strict=True)), uuid4().hex
    _, *contents = _git(repository, "cat-file", f"--batch={mark}", "--filters", given=asked).split(f"{mark}\n".encode())
    if len(contents) != len(entries):
        raise GitError(f"git cannot read the earlier revision, since {repository} is missing some of its objects")
    return {entry: content[:-1] for entry, content in zip(entries, contents, strict=True)}


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _git(root: Path, *arguments: str, given: str = "", may_find_none: bool = False) -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _SET_IN_HOOKS}
    command = ["git", "--literal-pathspecs", *arguments]
    try:
        done = subprocess.run(
            command, cwd=root, env=environment, input=os.fsencode(given), capture_output=True, check=False
        )
    except FileNotFoundError:
        raise GitError("git is not installed, or not on the PATH") from None
    if done.returncode and not (may_find_none and done.returncode == 1):
        cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise GitError(f"git cannot read {root}: {one_line(cause, 400)}")
    return done.stdout


class ModelPair(NamedTuple):
    """One model in both revisions. A new model has no `before`, and a deleted one no `after`."""

    before: Model | None
    after: Model | None
    edited: bool  # whether its own file or macros changed, and not only something upstream
    same_logic: bool  # whether it has to give the same rows, since no query or setting behind it changed

    @property
    def models(self) -> list[Model]:
        """Those of the two that exist, the later one first."""
        return [model for model in (self.after, self.before) if model]

    @property
    def only_quarantine_edited(self) -> bool:
        """Whether its @quarantine checks changed, and its query did not."""
        old, new = self.before, self.after
        return bool(old and new and old.logic_hash == new.logic_hash and old.quarantine_hash != new.quarantine_hash)

    @property
    def edited_checks(self) -> list[Check]:
        """The checks that were added, or whose level or text changed."""
        known = {_wording(check) for check in self.before.checks} if self.before else set()
        return [check for check in (self.after.checks if self.after else ()) if _wording(check) not in known]

    @property
    def removed_checks(self) -> list[Check]:
        """The checks whose metric the model no longer measures."""
        if not self.before or not self.after:
            return []
        kept = {check.key for check in self.after.checks}
        return [check for check in self.before.checks if check.key not in kept]


def _wording(check: Check) -> tuple[str, ...]:
    return check.level, *check.text.split()


def affected_models(before: Project, after: Project) -> dict[str, ModelPair]:
    """Each changed model and all downstream, by key in dependency order. Deleted models come last."""
    edited = {key for key in {*before.models, *after.models} if _source(before, key) != _source(after, key)}
    same_settings = before.config.settings_digest == after.config.settings_digest
    keys = before.downstream(edited & before.models.keys()) | after.downstream(edited & after.models.keys())
    deleted = {key: model for key, model in before.models.items() if key not in after.models}
    pairs = {}
    for key, model in after.models.items():
        if key in keys or not same_settings:
            old = before.models.get(key) or _take_renamed(deleted, model)
            same_logic = same_settings and before.lineages.get(key) == after.lineages[key]
            pairs[key] = ModelPair(old, model, key in edited, same_logic)
    return pairs | {key: ModelPair(model, None, True, False) for key, model in deleted.items()}


def select_in_either(before: Project, after: Project, selectors: Iterable[str], cwd: Path) -> set[str]:
    """The selected models and all downstream. A selector may name a model that has been deleted."""
    keys: set[str] = set()
    for selector in selectors:
        errors = []
        for project in (after, before):
            try:
                keys |= project.downstream(select_models(project, [selector], cwd)[1])
            except UnavailableError as error:
                errors.append(error)
        if len(errors) == 2:
            raise errors[0]
    return keys


def _source(project: Project, key: str) -> tuple[object, ...] | None:
    model = project.models.get(key)
    if model is None:
        return None
    return (
        model.text,
        model.logic_hash,
        [(*_wording(check), check.key) for check in model.checks],
        [reads.macro_digest for reads in model.check_reads.values()],
    )


def _take_renamed(deleted: dict[str, Model], new: Model) -> Model | None:
    """Remove and return the deleted model that has this new model's query, if there is one."""
    key = next((key for key, old in deleted.items() if old.logic_hash and old.logic_hash == new.logic_hash), None)
    return deleted.pop(key) if key else None
