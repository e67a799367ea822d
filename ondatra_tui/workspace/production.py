"""The private copy of a production project's database and history, in which commands work under --from."""

import filecmp
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path, PurePath

from ondatra_tui.engine.inputs import whole_logic
from ondatra_tui.errors import UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import History, HistoryError
from ondatra_tui.history.failures import STOPPED
from ondatra_tui.history.runs import latest_results
from ondatra_tui.project.config import Config
from ondatra_tui.project.files import PRIVATE_FOLDER, is_project
from ondatra_tui.project.project import Project
from ondatra_tui.sources.versions import stamp_files
from ondatra_tui.store.backends.file import FileStore
from ondatra_tui.store.copies import Copy
from ondatra_tui.store.database import Database, WaitCallback
from ondatra_tui.store.state.contents import StoreContents
from ondatra_tui.store.state.model_state import LEDGER_PREFIX, QUARANTINE_PREFIX, REJECTED, SCHEMA


class Production:
    """Another project, whose files are only ever read."""

    def __init__(self, root: Path, checkout: Path) -> None:
        self.root = root.expanduser().resolve()
        if not is_project(self.root):
            raise UnavailableError(f"--from names {self.root}, which has neither models/ nor dbt_project.yml")
        if self.root == checkout:
            raise UnavailableError(f"--from names this very project, {self.root}; give it in another checkout")
        self.folder = checkout / PRIVATE_FOLDER / "from"
        self.files = DataFiles(checkout, self.root, self.folder / "files")
        self._copies: list[Copy] = []
        self._rolled_back = self.folder / "rolled-back"

    def copy_of(self, path: Path) -> Path:
        """Where the copy of one of production's files is kept. The first one is the database."""
        self._copies.append(Copy(path, self.folder))
        return self._copies[-1].path

    @property
    def database(self) -> Copy:
        return self._copies[0]

    def rolled_back(self, history: History, contents: StoreContents) -> set[str]:
        """The unedited models whose last write production stopped. They are noted before our runs are recorded."""
        with suppress(HistoryError, OSError):
            if not self._rolled_back.exists():
                with history.reading() as db:
                    keys = [key for key, ran in latest_results(db).items() if ran.rolled_back or ran.status in STOPPED]
                self._rolled_back.write_text("\n".join(keys), encoding="utf-8")
            keys = self._rolled_back.read_text(encoding="utf-8").splitlines()
            return {key for key in keys if (state := contents.state(key)) and not state.origin}
        return set()

    def restore_undone(self, project: Project, database: Database, wait: float, waiting: WaitCallback) -> None:
        """Bring back production's rows and state for each table whose edits have been undone."""
        with database.open(project, wait, waiting, read_only=True) as session:
            tables = (model for model in project.models.values() if model.kind.stores_rows)
            states = ((model, session.contents.state(model.key)) for model in tables)
            undone = {
                model.key: state.kind is model.kind and state.version.fingerprint == state.origin.fingerprint
                for model, state in states
                if state and state.origin and state.origin.logic == whole_logic(project, model.key)
            }  # for each, whether its rows are production's all the same
        if not undone:
            return
        rewritten = [project.models[key] for key, same_rows in undone.items() if not same_rows]
        names = [(model.schema, model.table) for model in rewritten]
        names += [(SCHEMA, prefix + key) for key in undone for prefix in (QUARANTINE_PREFIX, LEDGER_PREFIX)]
        assert isinstance(database.store, FileStore)
        with database.turn(waiting):
            since = database.store.peek_version()
            if self.database.restore(names, wait, waiting, [*undone, *(key + REJECTED for key in undone)]):
                database.store.expect_changes(since, {model.key for model in rewritten})
            else:
                self.refresh(wait, waiting, force=True)

    def refresh(self, wait: float, waiting: WaitCallback, *, force: bool = False) -> None:
        """Copy what production has changed. A new database takes the history along, as that describes it."""
        if not self.database.original.exists():
            raise UnavailableError(f"{self.database.original} does not exist; --from needs a project that has run")
        whole = force or not self.database.is_current()
        for copy in self._copies:
            if whole or not copy.is_current():
                copy.make(wait, waiting)
                self._rolled_back.unlink(missing_ok=True)
        for record in self.folder.glob("*.origin") if whole else ():
            if all(record.stem != copy.path.name for copy in self._copies):  # it is of another production
                Copy(Path(record.stem), self.folder).discard()


class DataFiles:
    """The data files of a checkout that works on a copy of production."""

    def __init__(self, checkout: Path, production: Path, folder: Path) -> None:
        self.checkout, self.production = checkout, production
        self._folder = folder
        self.working_folder = folder.joinpath(*production.parts[1:])  # deep enough for any path with `..`
        self._patterns: set[str] = set()
        self._same: dict[tuple[str, str], bool] = {}  # by the stamps of both sides

    def folder_of(self, pattern: str) -> Path:
        """Production if it has a match and the checkout has none, or only the same one, as it would from git.

        A file that neither has is the checkout's, since DuckDB might create it through the link.
        """
        if _is_absolute(pattern):
            return self.production
        ours, theirs = stamp_files(self.checkout, pattern), stamp_files(self.production, pattern)
        if not (ours.stamps and theirs.stamps):
            return self.production if theirs.stamps else self.checkout
        if (stamps := (ours.stamp, theirs.stamp)) not in self._same:
            names = _matches(self.checkout, pattern)
            self._same[stamps] = names == _matches(self.production, pattern) and all(
                filecmp.cmp(self.checkout / name, self.production / name, shallow=False) for name in names
            )
        return self.production if self._same[stamps] else self.checkout

    def include(self, project: Project) -> None:
        """Have the working folder hold what this project reads, from the next `link` on."""
        self._patterns |= {*project.config.attached_files, *project.file_readers}
        for statement in project.config.statements:
            read_only = any(token.word in {"READ_ONLY", "READONLY"} for token in statement.tokens)
            for path in () if read_only else Config((statement,)).attached_files[:1]:
                if (self.folder_of(path) / path).is_relative_to(self.production):
                    place = f"{statement.path}:{statement.line}"
                    raise UnavailableError(f"{place}: add (READ_ONLY), since --from may not write to production")

    def link(self) -> None:
        """Bring the working folder up to date."""
        links = self._links()
        record, version = self._folder / "version", digest(*sorted(links.items()))
        if record.exists() and record.read_text() == version:
            return
        shutil.rmtree(self._folder, ignore_errors=True)
        try:
            self.working_folder.mkdir(parents=True)
            for path, side in links.items():
                link = Path(os.path.normpath(self.working_folder / path))
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(side / path)
            record.write_text(version)
        except OSError as error:
            raise UnavailableError(f"cannot link the data files into {self._folder}: {error.strerror}") from None

    def _links(self) -> dict[PurePath, Path]:
        """Each path to link, and its side. A glob takes its whole folder, unless the other side has a part in that."""
        sides = {pattern: self.folder_of(pattern) for pattern in self._patterns if not _is_absolute(pattern)}
        fixed = {pattern: _fixed_part(pattern) for pattern in sides}
        links: dict[PurePath, Path] = {}
        for pattern, side in sides.items():
            path = fixed[pattern]
            rivals = [other for other in sides if sides[other] != side and _overlap(path, fixed[other])]
            if not (rivals or path.name in {"", ".."}):
                links[path] = side
                continue
            names = _matches(side, pattern)
            # A glob of the checkout's would find these files too, so a query that needs them has to stop instead.
            if side == self.checkout or all(names.isdisjoint(_matches(side, other)) for other in rivals):
                links |= dict.fromkeys(names, side)
        for side in (self.checkout, self.production):  # the rest, for a query that no model has
            for path in (PurePath(name) for name in os.listdir(side) if name != PRIVATE_FOLDER):
                if not any(_overlap(path, other) for other in fixed.values()):
                    links.setdefault(path, side)
        return {path: side for path, side in links.items() if links.keys().isdisjoint(path.parents)}


def _matches(folder: Path, pattern: str) -> set[PurePath]:
    return {PurePath(os.path.relpath(name, folder)) for name, _ in stamp_files(folder, pattern).stamps}


def _is_absolute(pattern: str) -> bool:
    return os.path.isabs(os.path.expanduser(pattern))


def _fixed_part(pattern: str) -> PurePath:
    """The path itself, or the folder above a glob's first wildcard."""
    fixed, *rest = re.split(r"[*?\[]", pattern)
    return PurePath(os.path.normpath(os.path.dirname(fixed) if rest else fixed))


def _overlap(one: PurePath, other: PurePath) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
