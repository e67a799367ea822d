"""Keeps track of what dbt has built: in the target, and in a copy of it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.dbt.manifest import Manifest, own_sql_hash, read_manifest_file, target_folder
from ondatra_tui.project.files import FileStamp, file_stamp


@dataclass
class CopyBuild:
    """What we have had dbt do in one copy of the target. Nodes are known by their `unique_id`."""

    database: Path
    is_trial: bool = False  # whether it tries edits: it builds in full, and is never published
    hashes: dict[str, str] = field(default_factory=dict)  # for each node that was built, the logic hash of that build
    failures: dict[str, str | None] = field(default_factory=dict)  # dbt's error, or None if it skipped the node
    left_out: set[str] = field(default_factory=set)  # the nodes that an edit affects, but that cannot be tried
    unit_tests: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # dbt's status and message


class TargetBuild(NamedTuple):
    """A node's last build in the target: when the user's dbt last ran it, and its hashes."""

    at: int
    sql_hash: str
    logic_hash: str
    build_hash: str

    @classmethod
    def of(cls, manifest: Manifest, key: str, at: int) -> "TargetBuild":
        return cls(at, own_sql_hash(manifest.nodes[key]), manifest.logic_hash(key), manifest.build_hash(key))


class BuildLog:
    """Remembers each node as of its last build in the target, since a file's time also moves when a check is edited.

    The user's dbt runs in the project `owner`, which is another than `root` under --from.
    """

    def __init__(self, root: Path, owner: Path, path: Path) -> None:
        self.root, self.owner, self.path = root, owner, path
        self._stamp: FileStamp | None = None
        self._builds: dict[str, TargetBuild] = {}

    def builds(self, manifest: Manifest) -> dict[str, TargetBuild]:
        """The last build of each model and seed that is known to have had one."""
        if (stamp := file_stamp(self.path)) != self._stamp:
            self._stamp, self._builds = stamp, {}
            with suppress(OSError, ValueError, TypeError, AttributeError):
                self._builds = {key: TargetBuild(*fields) for key, fields in json.loads(self.path.read_bytes()).items()}
        times = {key: at for key in manifest.parents if (at := self._run_at(manifest, key))}
        if unseen := {key: at for key, at in times.items() if key not in self._builds or self._builds[key].at != at}:
            self._record_runs(manifest, unseen)
        return {key: build for key, build in self._builds.items() if key in manifest.parents}

    def record_published(self, manifest: Manifest, keys: Iterable[str]) -> None:
        self.builds(manifest)
        self._save({key: TargetBuild.of(manifest, key, self._run_at(manifest, key)) for key in keys})

    def _run_at(self, manifest: Manifest, key: str) -> int:
        """When the user's dbt last wrote the statement that builds the node. 0 if it has not."""
        node = manifest.nodes[key]
        if node["resource_type"] not in {"model", "seed"}:
            return 0
        return self._modified(f"{target_folder()}/run/{node['package_name']}/{node['original_file_path']}")

    def _record_runs(self, manifest: Manifest, times: dict[str, int]) -> None:
        """A file that was saved after the user's dbt built it may have other SQL now, so ask that dbt's manifest."""
        builds = {key: TargetBuild.of(manifest, key, at) for key, at in times.items()}
        saved = [key for key in times if self.root != self.owner or self._modified(manifest.path(key)) > times[key]]
        with suppress(UnavailableError):
            written = read_manifest_file(self.owner, target_folder()) if saved else manifest
            for key in written.nodes.keys() & saved:
                if own_sql_hash(written.nodes[key]) != builds[key].sql_hash:
                    builds[key] = TargetBuild.of(written, key, times[key])
        self._save(builds)

    def _save(self, builds: dict[str, TargetBuild]) -> None:
        self._builds |= builds
        with suppress(OSError):
            self.path.write_text(json.dumps(self._builds))
            self._stamp = file_stamp(self.path)

    def _modified(self, path: str) -> int:
        stamp = file_stamp(f"{self.owner}/{path}")
        return stamp[1] if stamp else 0
