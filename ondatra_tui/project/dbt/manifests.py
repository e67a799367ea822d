"""The two ways to get a current manifest: from dbt itself, or from the file that it last wrote."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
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
from ondatra_tui.project.dbt.tests import has_header, needs_sql
from ondatra_tui.project.files import FileStamp, file_stamp, list_files, read_sql
from ondatra_tui.project.graph import reachable
from ondatra_tui.redaction import redact

PARSED_FILE = "parsed.json"
TOP_FILES = (
    "dbt_project.yml", "profiles.yml", "packages.yml", "dependencies.yml", "package-lock.yml", "vars.yml", ".env",
    ".dbtignore",
)  # fmt: skip
SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja")
_TIME_OF_RUN = re.compile(r"run_started_at|modules\.datetime|invocation_id")
_COMPILED = dict.fromkeys(("compiled_code", "compile_error", "outcome", "introspective", "sql_inputs"))
_MANY_TESTS = 50


def project_files(root: Path, settings: Settings) -> list[str]:
    """The files that dbt reads."""
    listed = (path for folder in (*settings.folders, settings.packages) for path in list_files(root, folder, SUFFIXES))
    return list(dict.fromkeys([*TOP_FILES, settings.profiles, *listed]))


class ParsedManifests:
    """Has dbt parse the project, but only if more than a check changed since. The last answer is kept on disk."""

    def __init__(self, root: Path, process: DbtProcess, announce: Callable[[str], None]) -> None:
        self.root = root
        self.process = process
        self.announce = announce  # hears of work that takes long
        self.earlier_parse = root / target_folder()  # where dbt may find a parse to start from
        self._cache = root / DBT_FOLDER / PARSED_FILE
        self._started = time.time_ns()
        self._compiled_for: object = None
        self._saved = True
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

    def warm_up(self) -> None:
        """Have dbt load meanwhile, so that the first save need not wait for it."""
        if not self.process.running:
            self.process.send("parse", str(self.earlier_parse))

    def current(self, *, in_process: bool = False) -> Manifest:
        """Return the manifest of today's files. To build or compile, the process has to hold it too."""
        inputs, last = self._inputs_hash(), self.last
        is_loaded = self.process.running and self._parsed == inputs
        if last and last.content.get("inputs") == inputs and (is_loaded or not in_process):
            return last
        if not self.process.running:
            self.announce("dbt is reading the project")
        self._parsed, settings = None, self.settings
        try:
            self.last = manifest = Manifest(self.process.call("parse", str(self.earlier_parse)))
        except DbtError as error:
            raise _explained(error) from None
        self._parsed = inputs if manifest.settings == settings else self._inputs_hash()
        manifest.content |= {"inputs": self._parsed, "environment": digest(self._environment(), self.process.variables)}
        for test in manifest.tests:
            earlier = last.nodes.get(test["unique_id"], {}) if last else {}
            test |= {name: earlier[name] for name in earlier.keys() & _COMPILED.keys()}
        self._saved = False
        return manifest

    def compiled(self, database: Path) -> Manifest:
        """Return the current manifest, with the SQL that dbt gives its tests on this database."""
        manifest, version = self.current(), (str(database), file_stamp(database))
        if (manifest, version) == self._compiled_for:
            return manifest
        if outdated := self._outdated_tests(manifest, version):
            if (held := self.current(in_process=True)) is not manifest:
                outdated = self._outdated_tests(held, version)
            manifest = copy(held)  # another object, so that it is read again
            if len(outdated) > _MANY_TESTS:
                self.announce(f"dbt is compiling {len(outdated):,} tests")
            to_run = [key for key in outdated if has_header(manifest, manifest.nodes[key])]
            for key, compiled in self.process.call("compile", str(database), outdated, to_run).items():
                test = manifest.nodes[key]
                test |= _COMPILED | compiled | {"compile_error": redact(compiled.get("compile_error", ""))}
                test["sql_inputs"] = self._sql_inputs(manifest, test, version)
            self.last, self._saved = manifest, False
        self._compiled_for = manifest, version
        return manifest

    def save(self) -> None:
        """Keep the manifest for the next process."""
        if self.last and not self._saved:
            with suppress(OSError):
                draft = self._cache.with_suffix(f".{os.getpid()}")
                draft.write_text(json.dumps(self.last.content))
                draft.replace(self._cache)
        self._saved = True

    def _outdated_tests(self, manifest: Manifest, version: object) -> list[str]:
        """The tests that are judged by their SQL, if that is not known or may have changed."""
        tests = (test for test in manifest.tests if needs_sql(manifest, test))
        return [
            test["unique_id"] for test in tests if test.get("sql_inputs") != self._sql_inputs(manifest, test, version)
        ]

    def _sql_inputs(self, manifest: Manifest, test: Json, database_version: object) -> str:
        """A hash of all that a test's SQL depends on. An error may have had a passing cause, so it is not kept."""
        key = test["unique_id"]
        read = [node for node in manifest.depends_on(key) if node in manifest.parents]
        inlined = reachable(manifest.parents, [node for node in read if not manifest.has_table(node)])
        return digest(
            *map(manifest.build_hash, [key, *sorted(inlined)]),
            *map(manifest.relation, read),
            manifest.macros_hash,
            manifest.settings.runs_test_headers,
            manifest.content["environment"],
            database_version if test.get("introspective") else None,
            self._started if test.get("compile_error") or _TIME_OF_RUN.search(manifest.template(key)) else None,
        )

    def _inputs_hash(self) -> str:
        return digest(__version__, self.process.variables, self._environment(), *self._file_versions())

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
