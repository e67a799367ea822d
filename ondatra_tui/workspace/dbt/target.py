"""The database that dbt's profile names, and the copies that stand in for it: to try edits, or to build afresh."""

import math
import shutil
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import RLock

from ondatra_tui.errors import UnavailableError, UserError
from ondatra_tui.hashing import digest
from ondatra_tui.project.dbt.builds import BuildLog, CopyBuild
from ondatra_tui.project.dbt.loader import DbtLoader, LiveLoader
from ondatra_tui.project.dbt.manifest import Manifest, is_unit_test
from ondatra_tui.project.graph import reachable
from ondatra_tui.sources.versions import stamp_files
from ondatra_tui.sql.references import table_key
from ondatra_tui.store.backends.file import ReadOnlyStore
from ondatra_tui.store.copies import Copy, scratch_folder
from ondatra_tui.store.database import Database, WaitCallback
from ondatra_tui.workspace.events import Listener, report_waits


class TargetCopy:
    """A copy of the target and of our state for it, with what dbt has built there."""

    def __init__(self, target: "Target", folder: Path, *, is_trial: bool = False) -> None:
        self.target, self.folder = target, folder
        self.database, self.state = Copy(target.path, folder), Copy(target.state, folder)
        self.build = CopyBuild(self.database.path, is_trial)


class Target:
    """Points a workspace's loader and store at the target, or at a copy. `loading` is the workspace's lock."""

    def __init__(self, loader: DbtLoader, database: Database, copies: Path, log: BuildLog, loading: RLock) -> None:
        assert isinstance(database.store, ReadOnlyStore)
        self.loader, self.store, self.database = loader, database.store, database
        self.path, self.state = self.store.path, self.store.state_path
        self.copies, self.log = copies, log
        self.in_use: TargetCopy | None = None
        self._loading = loading
        loader.build = CopyBuild(self.path)
        if isinstance(loader, LiveLoader):
            loader.build_log = log
            loader.view_stamps = lambda: [stamp_files(database.root, path).stamp for path in database.catalog().files]

    @property
    def tried_nodes(self) -> set[str]:
        """The nodes that the edits affect, while a copy stands in for the target."""
        return {key for key in (*self.loader.build.hashes, *self.loader.build.left_out) if not is_unit_test(key)}

    def require_dbt(self, purpose: str) -> LiveLoader:
        if not isinstance(self.loader, LiveLoader):
            raise UnavailableError(f"{purpose} needs dbt-duckdb in this Python; install ondatra-tui beside dbt")
        return self.loader

    def edit_trial(self) -> "EditTrial | None":
        return EditTrial(self, self.loader) if isinstance(self.loader, LiveLoader) else None

    def recompile_tests(self, *, volatile: bool = False) -> bool:
        with self._loading:
            return isinstance(self.loader, LiveLoader) and self.loader.recompile_tests(volatile=volatile)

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

    def publish(self, copy: TargetCopy, manifest: Manifest, wait: float, waiting: WaitCallback) -> None:
        """Put a copy that was built from this manifest in the target's place, and read the target again."""
        with self.alone(waiting):
            try:
                copy.database.publish(wait, waiting)
            except UserError as refusal:
                raise type(refusal)(f"nothing is published: {refusal}") from None
            self.log.record_published(manifest, manifest.parents.keys() & copy.build.hashes)
            with suppress(UserError):  # the next run then measures afresh, as after the user's own dbt
                copy.state.publish(wait, waiting)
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


class EditTrial:
    """Keeps a copy in which all that the edits affect is rebuilt. While there are none, the target itself is read."""

    def __init__(self, target: Target, loader: LiveLoader) -> None:
        self.target = target
        self.loader = loader
        self._baseline: dict[str, str] = {}  # the build hashes when watching began, or when a unit test last passed
        self._tables: set[tuple[str, str]] = set()  # the schema and name of each table that was built in the copy
        self._hooks: set[str] = set()  # the hooks that have run there, which may have written any table
        self._updated_for: str | None = None  # the hash of the files
        self._cleanup = ExitStack()

    def update(self, listener: Listener) -> None:
        """Bring the copy up to the files and to the target."""
        target, loader = self.target, self.loader
        with target.alone(report_waits(listener, routine=True)):  # a diff gives way to a routine wait
            since, manifest = target.store.peek_version(), loader.manifest()
            if self._edited(manifest):  # dbt need not hold the manifest unless there is work
                manifest = loader.manifest(in_process=True)
            self._updated_for = manifest.content["inputs"]
            if loader.parse_failures:
                return
            if edited := self._edited(manifest):
                changed = self._build(manifest, edited, listener)
                target.use(self._copy, since, self._table_keys(changed))
                return
            loader.warm_up()
            if target.in_use:
                target.use(None, since, self._table_keys(self._tables if self._copy.database.is_current() else None))
            with suppress(UnavailableError):  # made now, so that the first save copies nothing
                if not self._copy.database.is_current():
                    self._copy_afresh(0, report_waits(listener))

    def is_outdated(self) -> bool:
        """Whether the loader has read files that were saved after the last update."""
        return bool(self.loader.last and self.loader.last.content["inputs"] != self._updated_for)

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def _copy(self) -> TargetCopy:
        return TargetCopy(self.target, self._cleanup.enter_context(scratch_folder(self.target.copies)), is_trial=True)

    def _edited(self, manifest: Manifest) -> set[str]:
        """The nodes that differ from their last build in the target, and the edited unit tests that have not passed."""
        if self._updated_for is None:
            self._baseline = dict(manifest.build_hashes)
        built = self._baseline | {key: one.build_hash for key, one in self.target.log.builds(manifest).items()}
        return {key for key, now in manifest.build_hashes.items() if now != built.get(key)}

    def _copy_afresh(self, wait: float, waiting: WaitCallback) -> None:
        self.target.use(None)
        self._copy.database.discard()  # if copying fails, what was built there must not pass for the target
        self._copy.build, self._tables, self._hooks = CopyBuild(self._copy.database.path, is_trial=True), set(), set()
        self._copy.database.make(wait, waiting)

    def _build(self, manifest: Manifest, edited: set[str], listener: Listener) -> set[tuple[str, str]] | None:
        """Undo and build what it takes. Return the tables that differ from those read until now, if that is known."""
        copy, waiting = self._copy, report_waits(listener)
        wanted, left_out = _trial_hashes(manifest, edited)
        tables = _tables_of(manifest, wanted.keys())
        hooks = {*map(manifest.template, manifest.hooks), *(sql for key in wanted for sql in manifest.own_hooks(key))}
        undone = self._tables - tables
        is_kept = copy.database.is_current() and self._hooks <= hooks
        if not (is_kept := is_kept and (not undone or copy.database.restore(undone, math.inf, waiting))):
            self._copy_afresh(math.inf, waiting)
        if not (was_in_use := self.target.in_use):
            copy.state.make(math.inf, waiting)
        build, self._tables, self._hooks = copy.build, tables, hooks
        build.hashes = {key: old for key, old in build.hashes.items() if wanted.get(key) == old}
        build.outcomes = {key: outcome for key, outcome in build.outcomes.items() if key in wanted}
        build.left_out = left_out
        due = wanted.keys() - build.hashes.keys()
        # A node that failed is tried again before those downstream, or it would block nothing.
        due |= reachable(manifest.parents, due & manifest.parents.keys()) & build.failures.keys()
        self.target.use(copy)
        if due:
            self.loader.build_nodes({key: wanted[key] for key in due}, report_waits(listener, routine=True))
        passed = (key for key, outcome in build.outcomes.items() if outcome.status == "pass")
        self._baseline |= {key: manifest.build_hashes[key] for key in passed}
        if not is_kept:
            return None
        return undone | _tables_of(manifest, due) if was_in_use else tables

    def _table_keys(self, tables: set[tuple[str, str]] | None) -> set[str] | None:
        return None if tables is None or self._hooks else {table_key(*name) for name in tables}


def _tables_of(manifest: Manifest, keys: Set[str]) -> set[tuple[str, str]]:
    return {manifest.relation(key)[1:] for key in keys if manifest.has_table(key)}


def _trial_hashes(manifest: Manifest, edited: set[str]) -> tuple[dict[str, str], set[str]]:
    """The nodes and unit tests that these edits reach, each with a hash of those edits, and the nodes to leave out."""
    affected, reached = reachable(manifest.children, edited & manifest.parents.keys()), dict[str, str]()
    for key in filter(affected.__contains__, manifest.parents):
        reached[key] = digest(manifest.build_hash(key), *map(reached.get, manifest.parents[key]))
    built = set(filter(manifest.is_built, reached))
    left_out = set(filter(manifest.cannot_be_tried, built))
    tests = {key: model for key, model in manifest.unit_tests.items() if key in edited or model in reached}
    hashes = {key: digest(manifest.build_hash(key), reached.get(model)) for key, model in tests.items()}
    return hashes | {key: reached[key] for key in built - left_out}, left_out
