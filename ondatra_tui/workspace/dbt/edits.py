"""Keeps a copy of the target in which everything that the edits affect is rebuilt. `watch` reads it."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from ondatra_tui.errors import UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.project.dbt.builds import CopyBuild
from ondatra_tui.project.dbt.manifest import Manifest
from ondatra_tui.project.graph import reachable
from ondatra_tui.sql.references import table_key
from ondatra_tui.store.copies import scratch_folder
from ondatra_tui.store.database import WaitCallback
from ondatra_tui.text import and_more
from ondatra_tui.workspace.dbt.target import Target, TargetCopy
from ondatra_tui.workspace.events import Listener, Waiting


class EditTrial:
    """Tries the edits that the target does not have yet. While there are none, the target itself is read."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.edited: set[str] = set()  # the nodes that differ from their last build in the target
        self._copy: TargetCopy | None = None
        self._written: set[tuple[str, str]] = set()  # the schema and name of each table in which the copy may differ
        self._found: dict[str, str] | None = None  # each node's build hash when watching began
        self._tested: dict[str, str] = {}  # each unit test's build hash then, or when it last ran
        self._updated_for: str | None = None  # the hash of the files
        self._cleanup = ExitStack()

    def update(self, listener: Listener) -> None:
        """Bring the copy up to the files and to the target."""
        target, loader = self.target, self.target.loader

        def waiting(why: str) -> None:
            listener(Waiting(why))

        with target.alone(waiting):
            since = target.store.peek_version()
            for in_process in (False, True):  # dbt need not hold the manifest unless there is work
                manifest = loader.manifest(in_process=in_process)
                self._updated_for = manifest.content["inputs"]
                if loader.parse_failures:
                    return
                self.edited = self._edited(manifest)
                tests = {key for key in manifest.unit_tests if self._tested.get(key) != manifest.build_hash(key)}
                if not (self.edited or tests or self._has_failing_test(manifest)):
                    break
            else:
                self._try(manifest, tests, since, waiting, listener)
                return
            loader.warm_up()
            if target.in_use:
                target.use(None, since, self._differing(manifest))
            with suppress(UnavailableError):  # made now, so that the first save copies nothing
                self._current_copy(0, waiting)

    def is_outdated(self) -> bool:
        """Whether the loader has read files that were saved after the last update."""
        last = self.target.loader.manifests.last
        return bool(last and last.content["inputs"] != self._updated_for)

    def close(self) -> None:
        self._cleanup.close()

    def _edited(self, manifest: Manifest) -> set[str]:
        hashes = {key: manifest.build_hash(key) for key in manifest.parents if manifest.is_built(key)}
        if self._found is None:
            self._found, self._tested = hashes, {key: manifest.build_hash(key) for key in manifest.unit_tests}
        built = self._found | {key: build.build_hash for key, build in self.target.loader.in_target(manifest).items()}
        return {key for key in hashes if hashes[key] != built.get(key)}

    def _has_failing_test(self, manifest: Manifest) -> bool:
        results = self.target.loader.build.unit_tests
        return any(results[key][0] != "pass" for key in manifest.unit_tests.keys() & results.keys())

    def _current_copy(self, wait: float, waiting: WaitCallback) -> TargetCopy:
        if self._copy is None:
            folder = self._cleanup.enter_context(scratch_folder(self.target.copies))
            self._copy = TargetCopy(self.target, folder, is_trial=True)
        if not self._copy.database.is_current():
            self._copy.build, self._written = CopyBuild(self._copy.database.path, is_trial=True), set()
            self._copy.database.make(wait, waiting)
        return self._copy

    def _try(self, manifest: Manifest, tests: set[str], since: str, waiting: WaitCallback, listener: Listener) -> None:
        target = self.target
        wanted, left_out = trial_hashes(manifest, self.edited)
        tables = {manifest.relation(key)[1:] for key in wanted if manifest.has_table(key)}
        undone = self._written - tables
        if self._copy and undone and not self._copy.database.restore(undone, math.inf, waiting):
            self._copy.database.discard()
        was_current = bool(self._copy and self._copy.database.is_current())
        copy = self._current_copy(math.inf, waiting)
        if not (was_current and target.in_use):
            copy.state.make(math.inf, waiting)
        build = copy.build
        due = {key for key in wanted if wanted[key] != build.hashes.get(key)}
        due |= reachable(manifest.parents, due) & wanted.keys() & build.failures.keys()  # or they would block nothing
        tests |= manifest.unit_tests_of(due)
        for key in build.hashes.keys() - wanted.keys():
            del build.hashes[key]
            build.failures.pop(key, None)
            for unit in manifest.unit_tests_of([key]):
                build.unit_tests.pop(unit, None)
        changed = undone | {manifest.relation(key)[1:] for key in due} if target.in_use else tables
        self._written, build.left_out = tables, left_out
        target.use(copy)
        if due or tests:
            names = sorted(manifest.nodes[key]["name"] for key in (due & self.edited) or due or tests)
            listener(Waiting(f"dbt is running {', '.join(names[:3])}{and_more(len(names), 3)}", routine=True))
            target.loader.build_nodes(manifest, {key: wanted[key] for key in due}, tests)
            self._tested |= {key: manifest.build_hash(key) for key in tests}
        known = was_current and not _has_hooks(manifest, wanted)
        target.use(copy, since, {table_key(*name) for name in changed} if known else None)

    def _differing(self, manifest: Manifest) -> set[str] | None:
        """The tables in which the copy that is being read differs from the target, if that is known."""
        copy = self.target.in_use
        if not copy or not copy.database.is_current() or _has_hooks(manifest, copy.build.hashes):
            return None
        return {table_key(*name) for name in self._written}


def trial_hashes(manifest: Manifest, edited: set[str]) -> tuple[dict[str, str], set[str]]:
    """The nodes to rebuild for these edits, each with a hash of the edits that reach it, and those to leave out."""
    affected, reached = reachable(manifest.children, edited), dict[str, str]()
    for key in filter(affected.__contains__, manifest.parents):
        reached[key] = digest(manifest.build_hash(key), *map(reached.get, manifest.parents[key]))
    built = set(filter(manifest.is_built, reached))
    left_out = set(filter(manifest.cannot_be_tried, built))
    return {key: reached[key] for key in built - left_out}, left_out


def _has_hooks(manifest: Manifest, nodes: Mapping[str, str]) -> bool:
    """Whether building these nodes may write to other tables than their own."""
    return bool(manifest.hooks) or any(manifest.own_hooks(key) for key in nodes if key in manifest.nodes)
