"""The two ways to get a current manifest: from dbt itself, or from the file that it last wrote."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ondatra_tui import __version__
from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.project.dbt.manifest import (
    Json,
    Manifest,
    Settings,
    other_adapter_error,
    own_sql_hash,
    read_manifest_file,
    target_folder,
    without_directives,
)
from ondatra_tui.project.dbt.process import DBT_FOLDER, DbtError, DbtProcess
from ondatra_tui.project.dbt.tests import needs_sql
from ondatra_tui.project.files import FileStamp, file_stamp, list_files, read_sql
from ondatra_tui.project.graph import reachable

_TOP_FILES = ("dbt_project.yml", "profiles.yml", "packages.yml", "dependencies.yml", "package-lock.yml", ".dbtignore")
_SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja")
_TIME_OF_RUN = re.compile(r"run_started_at|modules\.datetime|invocation_id")


def project_files(root: Path, settings: Settings) -> list[str]:
    """The files that dbt reads."""
    listed = (path for folder in (*settings.folders, settings.packages) for path in list_files(root, folder, _SUFFIXES))
    return list(dict.fromkeys([*_TOP_FILES, settings.profiles, *listed]))


class ParsedManifests:
    """Has dbt parse the project, but only if more than a check changed since. The last answer is kept on disk."""

    def __init__(self, root: Path, process: DbtProcess) -> None:
        self.root = root
        self.process = process
        self._cache = root / DBT_FOLDER / "parsed.json"
        self._started = time.time_ns()
        self._versions: dict[str, tuple[FileStamp | None, object]] = {}
        self._parsed: str | None = None  # the hash of the files as the running process last parsed them
        self.last: Manifest | None = None
        with suppress(OSError, ValueError, KeyError, TypeError):
            self.last = Manifest(json.loads(self._cache.read_bytes()))

    @property
    def settings(self) -> Settings:
        return self.last.settings if self.last else Settings()

    def files(self) -> list[str]:
        return project_files(self.root, self.settings)

    def current(self, *, for_build: bool = False) -> Manifest:
        """Return the manifest of today's files. For a build, the process has to hold it too."""
        inputs, last = self._inputs_hash(), self.last
        in_process = self.process.running and self._parsed == inputs
        if last and last.content.get("inputs") == inputs and (in_process or not for_build):
            if not any(self._sql_is_outdated(last, test) for test in last.tests if "sql_inputs" in test):
                return last
            if in_process:
                return self._compiled(Manifest(last.content))
        self._parsed, settings = None, self.settings
        try:
            self.last = manifest = Manifest(self.process.call("parse"))
        except DbtError as error:
            raise _explained(error) from None
        self._parsed = inputs if manifest.settings == settings else self._inputs_hash()
        for test in manifest.tests:
            earlier = last.nodes.get(test["unique_id"], {}) if last else {}
            test |= {name: earlier[name] for name in earlier.keys() - test.keys()}
        return self._compiled(manifest)

    def _compiled(self, manifest: Manifest) -> Manifest:
        """Have dbt compile the tests that are judged by their SQL, unless that is known already."""
        tests = (test for test in manifest.tests if needs_sql(manifest, test))
        if outdated := [test["unique_id"] for test in tests if self._sql_is_outdated(manifest, test)]:
            for key, compiled in self.process.call("compile", outdated).items():
                test = manifest.nodes[key]
                test |= {"compiled_code": None, "compile_error": None, **compiled}
                test["sql_inputs"] = self._sql_inputs(manifest, test)
        manifest.content["inputs"], self.last = self._parsed, manifest
        with suppress(OSError):
            draft = self._cache.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(manifest.content))
            draft.replace(self._cache)
        return manifest

    def _sql_is_outdated(self, manifest: Manifest, test: Json) -> bool:
        return bool(test.get("sql_inputs") != self._sql_inputs(manifest, test))

    def _sql_inputs(self, manifest: Manifest, test: Json) -> str:
        """A hash of all that a test's SQL depends on."""
        key = test["unique_id"]
        read = [node for node in manifest.depends_on(key) if node in manifest.parents]
        inlined = reachable(manifest.parents, [node for node in read if not manifest.has_table(node)])
        database = manifest.settings.database if test.get("introspective") else None
        return digest(
            *map(manifest.logic_hash, [key, *sorted(inlined)]),
            *map(manifest.relation, read),
            manifest.macros_hash,
            self._environment(),
            file_stamp(self.root / database) if database else None,
            self._started if _TIME_OF_RUN.search(manifest.template(key)) else None,
        )

    def _inputs_hash(self) -> str:
        return digest(__version__, self._environment(), *self._file_versions())

    def _environment(self) -> str:
        names = {*self.settings.environment, *(name for name in os.environ if name.startswith("DBT_"))}
        return digest(*((name, os.environ.get(name)) for name in sorted(names)))

    def _file_versions(self) -> Iterator[tuple[str, object]]:
        for path in self.files():
            stamp = file_stamp(os.path.join(self.root, path))
            if path not in self._versions or self._versions[path][0] != stamp:
                self._versions[path] = stamp, _sql_hash(self.root / path) if path.endswith(".sql") else stamp
            yield path, self._versions[path][1]


def _sql_hash(path: Path) -> str | None:
    try:
        return digest(without_directives(read_sql(path)))
    except InputError:
        return None


def _explained(error: DbtError) -> UnavailableError:
    if adapter := re.search(r"Could not find adapter type (\w+)", str(error)):
        return other_adapter_error(adapter[1])
    if re.search(r"Could not find profile|profiles-dir|profiles\.yml", str(error)):
        cause = str(error).strip().splitlines()[-1].strip()
        return UnavailableError(
            f"dbt cannot use this project's profile: {cause}\n"
            "It looks for profiles.yml in the project, then in ~/.dbt; DBT_PROFILES_DIR names another folder"
        )
    return error


class WrittenManifests:
    """Follows the manifest that the user's own dbt writes."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.settings = Settings()
        self._target = target_folder()
        self._path = f"{self._target}/manifest.json"
        self._stamp: FileStamp | None = None
        self.last: Manifest | None = None

    def files(self) -> list[str]:
        defined = map(self.last.path, self.last.nodes) if self.last else ()
        return list(dict.fromkeys([self._path, *project_files(self.root, self.settings), *defined]))

    def current(self) -> Manifest:
        stamp = file_stamp(self.root / self._path)
        if self.last is None or stamp != self._stamp:
            self.last, self._stamp = read_manifest_file(self.root, self._target), stamp
        return self.last

    def stale_nodes(self, manifest: Manifest) -> Iterator[tuple[str, str]]:
        """List the nodes whose SQL or tests changed since the manifest was written, each with a message."""
        for key, node in manifest.nodes.items():
            path = manifest.path(key)
            if node["resource_type"] == "model" and path.endswith(".sql"):
                changed = _sql_hash(self.root / path) != own_sql_hash(node)
            else:
                stamp = file_stamp(self.root / path) if node["resource_type"] == "test" else None
                changed = bool(stamp and self._stamp and stamp[1] > self._stamp[1])
            if changed:
                yield key, f"{self._path} is stale, since {path} has changed; run `dbt build`"
