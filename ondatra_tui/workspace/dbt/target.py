"""The database that dbt's profile names, and the copies of it that stand in for it."""

import shutil
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.dbt.builds import CopyBuild
from ondatra_tui.project.dbt.loader import DbtLoader
from ondatra_tui.project.dbt.manifests import ParsedManifests
from ondatra_tui.store.backends.file import ReadOnlyStore
from ondatra_tui.store.copies import Copy, scratch_folder
from ondatra_tui.store.database import Database, WaitCallback


class TargetCopy:
    """A copy of the target and of our state for it, with what dbt has built there."""

    def __init__(self, target: "Target", folder: Path, *, is_trial: bool = False) -> None:
        self.folder = folder
        self.database, self.state = Copy(target.path, folder), Copy(target.state, folder)
        self.build = CopyBuild(self.database.path, is_trial)


class Target:
    """Points a workspace's loader and store at the target, or at a copy. `loading` is the workspace's lock."""

    def __init__(self, loader: DbtLoader, database: Database, copies: Path, loading: RLock) -> None:
        assert isinstance(database.store, ReadOnlyStore)
        self.loader, self.store, self.database = loader, database.store, database
        self.path, self.state = self.store.path, self.store.state_path
        self.copies = copies
        self.in_use: TargetCopy | None = None
        self._loading = loading
        loader.build = CopyBuild(self.path)

    @property
    def can_build(self) -> bool:
        return isinstance(self.loader.manifests, ParsedManifests)

    @property
    def tried_nodes(self) -> set[str]:
        """The nodes that the edits affect, while a copy stands in for the target."""
        return {*self.loader.build.hashes, *self.loader.build.left_out}

    def require_dbt(self, purpose: str) -> None:
        if not self.can_build:
            raise UnavailableError(f"{purpose} needs dbt-duckdb in this Python; install ondatra-tui beside dbt")

    @contextmanager
    def alone(self, waiting: WaitCallback) -> Iterator[None]:
        """Keep this process's other threads away from dbt and from the files, while they are copied or built."""
        with self.database.turn(waiting), self._loading:
            yield

    def use(self, copy: TargetCopy | None, since: str = "", differing: Set[str] | None = None) -> None:
        """Read this copy from now on, or else the target. `FileStore.expect_changes` takes the other arguments."""
        self.in_use, self.loader.build = copy, copy.build if copy else CopyBuild(self.path)
        self.store.switch(self.loader.build.database, copy.state.path if copy else self.state)
        self.store.expect_changes(since, differing)

    @contextmanager
    def fresh_copy(self, wait: float, waiting: WaitCallback, *, is_trial: bool = False) -> Iterator[TargetCopy]:
        """Use a new copy, and afterwards remove it and use the target."""
        with scratch_folder(self.copies) as folder:
            copy = TargetCopy(self, folder, is_trial=is_trial)
            try:
                with self.alone(waiting):
                    copy.database.make(wait, waiting)
                    copy.state.make(wait, waiting)
                    self.use(copy)
                yield copy
            finally:
                self.use(None)

    def keep_rejected(self, copy: TargetCopy | None) -> None:
        """Keep this copy as the last rejected build, in place of any other."""
        shutil.rmtree(self.copies / "rejected", ignore_errors=True)
        with suppress(OSError):
            if copy:
                copy.folder.rename(self.copies / "rejected")

    def use_rejected(self) -> float | None:
        """Read the last rejected build and return its time, unless the target has changed since."""
        copy = TargetCopy(self, self.copies / "rejected")
        if not (copy.database.is_current() and copy.database.path.exists()):
            return None
        self.use(copy)
        return copy.database.made_at
