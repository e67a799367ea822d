"""Finds the models whose SQL was edited after dbt last built them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.dbt.manifest import Json, Manifest, own_sql_hash, read_manifest_file, target_folder
from ondatra_tui.project.dbt.process import DBT_FOLDER
from ondatra_tui.project.files import file_stamp


class Build(NamedTuple):
    """The time of a model's last build, and its hashes then."""

    at: int
    sql_hash: str
    logic_hash: str


class BuildLog:
    """Remembers each model's SQL as of its last build, since a file's time also moves when a check is edited."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._path = root / DBT_FOLDER / "built.json"
        self._builds: dict[str, Build] = {}
        with suppress(OSError, ValueError, TypeError, AttributeError):
            self._builds = {key: Build(*fields) for key, fields in json.loads(self._path.read_bytes()).items()}

    def edited_since_build(self, manifest: Manifest) -> dict[str, str]:
        """The models whose own SQL is no longer what was built, each with the logic hash of its build."""
        models = [key for key in manifest.parents if key.startswith("model.")]
        times = {key: at for key in models if (at := self._built_at(manifest, key))}
        if unseen := {key: at for key, at in times.items() if key not in self._builds or self._builds[key].at != at}:
            self._record(manifest, unseen)
        edited = (key for key in times if self._builds[key].sql_hash != own_sql_hash(manifest.nodes[key]))
        return {key: self._builds[key].logic_hash for key in edited}

    def _built_at(self, manifest: Manifest, key: str) -> int:
        """When the user's dbt, or ours, last wrote the statement that builds the model. 0 if neither has."""
        return max(self._built_in(target, manifest.nodes[key]) for target in (target_folder(), f"{DBT_FOLDER}/target"))

    def _built_in(self, target: str, node: Json) -> int:
        return self._modified(f"{target}/run/{node['package_name']}/{node['original_file_path']}")

    def _record(self, manifest: Manifest, times: dict[str, int]) -> None:
        """A file that was saved after the user's dbt built it may have other SQL now, so ask that dbt's manifest."""
        by_user = (key for key, at in times.items() if at == self._built_in(target_folder(), manifest.nodes[key]))
        saved_since = {key for key in by_user if self._modified(manifest.path(key)) > times[key]}
        written = manifest
        with suppress(UnavailableError):
            written = read_manifest_file(self.root, target_folder()) if saved_since else manifest
        for key, at in times.items():
            built = written if key in saved_since and key in written.nodes else manifest
            self._builds[key] = Build(at, own_sql_hash(built.nodes[key]), built.logic_hash(key))
        with suppress(OSError):
            self._path.write_text(json.dumps(self._builds))

    def _modified(self, path: str) -> int:
        stamp = file_stamp(self.root / path)
        return stamp[1] if stamp else 0
