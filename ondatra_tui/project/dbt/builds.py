"""Keeps track of what dbt has built: in the target, and in a copy of it."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.dbt.manifest import Manifest, is_unit_test, own_sql_hash, read_manifest_file, target_folder
from ondatra_tui.project.files import file_stamp


class Outcome(NamedTuple):
    """dbt's status and message for a node that it built, or a unit test that it ran."""

    status: str
    message: str | None


@dataclass
class CopyBuild:
    """What we have had dbt do in one copy of the target. Nodes and unit tests are known by their `unique_id`."""

    database: Path
    is_trial: bool = False  # whether it tries edits: it builds in full, and is never published
    hashes: dict[str, str] = field(default_factory=dict)  # for each that was built or run, a hash of its logic then
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)  # the nodes that an edit affects, but that cannot be tried

    @property
    def failures(self) -> dict[str, str | None]:
        """For each node that dbt could not build, its error, or None if it skipped the node."""
        return {
            key: None if status == "skipped" else message or status
            for key, (status, message) in self.outcomes.items()
            if status not in {"success", "no-op"} and not is_unit_test(key)
        }


class TargetBuild(NamedTuple):
    """A node's last build in the target: when the user's dbt last ran it, and its hashes."""

    at: int
    sql_hash: str
    logic_hash: str
    build_hash: str

    @classmethod
    def of(cls, manifest: Manifest, key: str, at: int) -> "TargetBuild":
        return cls(at, own_sql_hash(manifest.nodes[key]), manifest.logic_hash(key), manifest.build_hash(key))


_NEVER = TargetBuild(0, "", "", "")


class BuildLog:
    """Remembers each node as of its last build in the target, since a file's time also moves when a check is edited.

    The user's dbt runs in the project `owner`, which is another than `root` under --from.
    """

    def __init__(self, root: Path, owner: Path, path: Path) -> None:
        self.root, self.owner, self.path = root, owner, path
        self._results = f"{target_folder()}/run_results.json"

    def builds(self, manifest: Manifest) -> dict[str, TargetBuild]:
        """The last build of each model and seed that is known to have had one."""
        builds = self._read()
        times = {key: at for key in manifest.parents if (at := self._run_at(manifest, key))}
        ended = self._modified(self._results) or math.inf  # dbt writes its results last, if it writes any
        if unseen := {key: at for key, at in times.items() if at <= ended and at != builds.get(key, _NEVER).at}:
            missed = {key: builds.get(key, _NEVER)._replace(at=unseen[key]) for key in self._missed(manifest, unseen)}
            builds |= self._users_builds(manifest, unseen) | missed
            self._write(builds)
        return {key: build for key, build in builds.items() if key in manifest.parents}

    def record_published(self, manifest: Manifest, keys: Iterable[str]) -> None:
        published = {key: TargetBuild.of(manifest, key, self._run_at(manifest, key)) for key in keys}
        self._write(self.builds(manifest) | published)

    def _run_at(self, manifest: Manifest, key: str) -> int:
        """When the user's dbt last wrote the statement that builds the node. 0 if it has not."""
        node = manifest.nodes[key]
        if node["resource_type"] not in {"model", "seed"}:
            return 0
        return self._modified(f"{target_folder()}/run/{node['package_name']}/{node['original_file_path']}")

    def _users_builds(self, manifest: Manifest, times: dict[str, int]) -> dict[str, TargetBuild]:
        """A file that was saved after the user's dbt built it may have other SQL now, so ask that dbt's manifest."""
        builds = {key: TargetBuild.of(manifest, key, at) for key, at in times.items()}
        saved = [key for key in times if self.root != self.owner or self._modified(manifest.path(key)) > times[key]]
        with suppress(UnavailableError, OSError):
            written = read_manifest_file(self.owner) if saved else manifest
            for key in written.nodes.keys() & saved:
                checksum, path = written.nodes[key]["checksum"], written.path(key)
                if checksum["name"] == "path" and 0 < self._modified(path) <= times[key]:  # a seed over 1 MB
                    checksum["checksum"] = sha256((self.owner / path).read_bytes()).hexdigest()
                if own_sql_hash(written.nodes[key]) != builds[key].sql_hash:
                    builds[key] = TargetBuild.of(written, key, times[key])
        return builds

    def _missed(self, manifest: Manifest, keys: Collection[str]) -> Iterator[str]:
        """The nodes whose last run by the user's dbt failed, or built the table of another target."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            for result in json.loads((self.owner / self._results).read_bytes())["results"]:
                if (key := result["unique_id"]) in keys:
                    own = ".".join(manifest.relation(key))
                    if result["status"] != "success" or (result.get("relation_name") or own).replace('"', "") != own:
                        yield key

    def _read(self) -> dict[str, TargetBuild]:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self.path.read_bytes(), type=dict[str, TargetBuild])
        return {}

    def _write(self, builds: dict[str, TargetBuild]) -> None:
        with suppress(OSError):
            self.path.write_bytes(msgspec.json.encode(builds))

    def _modified(self, path: str) -> int:
        stamp = file_stamp(f"{self.owner}/{path}")
        return stamp[1] if stamp else 0
