"""Loads a dbt project from its manifest: as dbt itself parses it now, or else from the file that dbt last wrote."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from ondatra_tui import __version__
from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.project.catalog import Catalog
from ondatra_tui.project.config import Config, load_config
from ondatra_tui.project.dbt.builds import BuildLog, CopyBuild, Outcome
from ondatra_tui.project.dbt.manifest import (
    Manifest,
    Settings,
    is_unit_test,
    other_adapter_error,
    own_sql_hash,
    read_manifest_file,
    target_folder,
    without_directives,
)
from ondatra_tui.project.dbt.process import DBT_FOLDER, DbtError, DbtProcess, dbt_is_installed
from ondatra_tui.project.dbt.reader import ManifestReader
from ondatra_tui.project.dbt.tests import DataTest
from ondatra_tui.project.files import FileStamp, Latest, file_stamp, file_stamps, list_files, read_sql, sql_files
from ondatra_tui.project.graph import reachable
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project, link_models
from ondatra_tui.redaction import redact
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.text import name_list

SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja")
_TOP_FILES = (
    "dbt_project.yml",
    "packages.yml",
    "dependencies.yml",
    "package-lock.yml",
    "vars.yml",
    ".env",
    ".dbtignore",
)
_TESTED_VERSIONS = ("1.8", "1.9", "1.10", "1.11", "1.12")
_PARSED_FILE = f"{DBT_FOLDER}/parsed.json"
# A template that reads the clock, or runs a query of its own, has inputs that cannot be known.
_UNKNOWN_INPUT = re.compile(r"run_started_at|modules\.datetime|invocation_id|run_query|\bstatement\s*\(")
_MANY_TESTS = 50


def dbt_loader(process: DbtProcess, announce: Callable[[str], None]) -> "DbtLoader":
    """The loader that suits this Python. `announce` hears of what keeps dbt busy for long."""
    return LiveLoader(process, announce) if dbt_is_installed() else DbtLoader(process)


class DbtLoader:
    """A loader with the methods of `Loader`, for the manifest that the user's own dbt writes. It never starts dbt."""

    def __init__(self, process: DbtProcess) -> None:
        self.root = process.project
        self.process = process
        self.last: Manifest | None = None
        self.build = CopyBuild(Path())
        """The database that the models are read from. For the target itself, it has nothing built."""
        self.build_log: BuildLog | None = None
        self.parse_failures: dict[str, str] = {}
        """An error for each node whose file the manifest does not describe."""
        self._written, self._config = Latest[Manifest](), Latest[Config]()
        self._models, self._project = Latest[list[Model]](), Latest[Project]()

    @property
    def settings(self) -> Settings:
        return self.last.settings if self.last else Settings()

    def database(self) -> Path:
        """The file that dbt's profile names, which is relative to the project if the profile has it so."""
        self._current()  # its own errors say more
        raise UnavailableError(
            "dbt-duckdb is not installed in this Python, so dbt's profile cannot be read; "
            "give its file with --database, or install ondatra-tui beside dbt"
        )

    def folders(self) -> list[str]:
        return [*self.settings.folders, "config"]

    def files(self) -> list[str]:
        defined = map(self.last.path, self.last.nodes) if self.last else ()
        return [f"{target_folder()}/manifest.json", *self._dbt_files(), *defined, *sql_files(self.root, "config")]

    def warnings(self) -> list[str]:
        version = self.last.content["metadata"].get("dbt_version", "") if self.last else ""
        if not version or ".".join(version.split(".")[:2]) in _TESTED_VERSIONS:
            return []
        return [f"dbt {version} has not been tested with ondatra-tui, which knows {', '.join(_TESTED_VERSIONS)}"]

    def load(self, catalog: Catalog | None = None) -> Project:
        stamps, manifest = file_stamps(self.root, self.files()), self._current()
        config, build, failures = self._load_config(manifest.settings), self.build, self.parse_failures
        in_target = self.build_log.builds(manifest) if self.build_log else {}
        models = self._models.get(
            (manifest, stamps, config, repr(build), failures, in_target),
            lambda: list(ManifestReader(self.root, manifest, config, build).models(failures, in_target)),
        )
        catalog = catalog or Catalog()
        return self._project.get((config, catalog, models), partial(link_models, self.root, config, catalog, models))

    def close(self) -> None:
        self.process.close()

    def _current(self) -> Manifest:
        """Return the manifest to read the models from, and bring `parse_failures` up to date."""
        name = f"{target_folder()}/manifest.json"
        written = file_stamp(self.root / name)
        self.last = manifest = self._written.get(written, partial(read_manifest_file, self.root))
        self.parse_failures = {}
        for key, node in manifest.nodes.items():
            kind, path = node["resource_type"], manifest.path(key)
            stamp = file_stamp(self.root / path)
            if kind == "model" and path.endswith(".sql"):
                changed = _sql_hash(self.root, path, stamp) != own_sql_hash(node)
            else:
                changed = bool(kind == "test" and stamp and written and stamp[1] > written[1])
            if changed:
                self.parse_failures[key] = f"{name} is stale, since {path} has changed; run `dbt build`"
        return manifest

    def _dbt_files(self) -> list[str]:
        """The files that dbt reads."""
        folders = *self.settings.folders, self.settings.packages
        listed = (path for folder in folders for path in list_files(self.root, folder, SUFFIXES))
        return [*_TOP_FILES, "profiles.yml", self.settings.profiles, *listed]

    def _load_config(self, settings: Settings) -> Config:
        """Read config/, after the profile's settings and those of its attached files that dbt has created by now."""
        profile = [f"SET {name} = {literal(value)};" for name, value in settings.query_settings.items()]
        for other in settings.attached:
            folders = filter(None, (self.root, self.process.data_folder))
            if any((folder / Path(other["path"]).expanduser()).is_file() for folder in folders):
                profile.append(f"ATTACH {literal(other['path'])} AS {identifier(other['alias'])} (READ_ONLY);")
        version = profile, file_stamps(self.root, sql_files(self.root, "config"))
        return self._config.get(version, partial(load_config, self.root, {"profiles.yml": "".join(profile)}))


class LiveLoader(DbtLoader):
    """Has dbt parse the project if more than a check has changed, compile its tests, and build in a copy."""

    def __init__(self, process: DbtProcess, announce: Callable[[str], None]) -> None:
        super().__init__(process)
        self.announce = announce
        self.earlier_parse = self.root / target_folder()  # where dbt may find a parse to start from
        self.view_stamps: Callable[[], list[str]] = list  # stamps the data files that the database's views read
        self._round = time.time_ns()  # the version of inputs that cannot be known, which `volatile` renews
        self._parsed: str | None = None  # the hash of the files as the running process last parsed them
        self._compiled_for: Manifest | None = None
        self._has_loaded = False
        with suppress(OSError, ValueError, KeyError, TypeError):
            self.last = Manifest(json.loads((self.root / _PARSED_FILE).read_bytes()))
        self._saved = self.last

    def database(self) -> Path:
        path = self.manifest().settings.database
        if not path or re.match(r":memory:|\w{2,}:", path):
            raise UnavailableError(
                "dbt's profile keeps its tables in no DuckDB file; "
                "give its target a path to one, or choose another target with DBT_TARGET"
            )
        return Path(path).expanduser()

    def files(self) -> list[str]:
        return [*self._dbt_files(), *sql_files(self.root, "config")]

    def sources(self) -> list[str]:
        """The files and folders of the project itself, without its profile."""
        names = *_TOP_FILES, *self.folders()
        return [name for name in names if (self.root / name).resolve().is_relative_to(self.root)]

    def for_revision(self, folder: Path) -> "LiveLoader":
        """A loader for another revision's files, with this one's profile, packages and data files."""
        with suppress(OSError):
            (folder / DBT_FOLDER).mkdir(parents=True)
            shutil.copy(self.root / _PARSED_FILE, folder / _PARSED_FILE)  # for its compiled tests
            if (packages := self.root / self.settings.packages).is_dir():
                (folder / self.settings.packages).symlink_to(packages)
        environment = {"DBT_PROFILES_DIR": str((self.root / self.settings.profiles).parent)}
        loader = LiveLoader(replace(self.process, project=folder, environment=environment), lambda _: None)
        loader.earlier_parse = self.root / DBT_FOLDER / "target"
        return loader

    def warm_up(self) -> None:
        """Have dbt load meanwhile, so that the first save need not wait for it."""
        if not self.process.running:
            self.process.send("parse", str(self.earlier_parse))

    def manifest(self, *, in_process: bool = False) -> Manifest:
        """Return the current manifest. To build or compile, the process has to hold it too.

        If one model's file no longer parses, return the last manifest, and note the error in `parse_failures`.
        """
        inputs, last = self.inputs_hash(), self.last
        if last and self.parse_failures and self._parsed == inputs:
            return last
        is_held = self.process.running and self._parsed == inputs
        self.parse_failures = {}
        if last and last.content.get("inputs") == inputs and (is_held or not in_process):
            return last
        try:
            return self._parse(inputs)
        except DbtError as error:
            blamed = [key for key in last.parents if f"({last.path(key)})" in str(error)] if last else []
            if not (last and blamed and self._has_loaded):
                raise _explained(error) from None
            self._parsed, self.parse_failures = inputs, dict.fromkeys(blamed, str(error))
            return last

    def inputs_hash(self) -> str:
        """A hash of all that dbt's parse depends on, as it is now."""
        stamps = file_stamps(self.root, self._dbt_files())
        texts = {path: _sql_hash(self.root, path, stamp) for path, stamp in stamps.items() if path.endswith(".sql")}
        return digest(__version__, self._environment(), {**stamps, **texts})

    def build_nodes(
        self, hashes: Mapping[str, str], announce: Callable[[str], None], *, full_refresh: bool = False
    ) -> None:
        """Have dbt, which has to hold the last manifest, build these nodes in the copy and run these unit tests."""
        manifest, build = self.last, self.build
        assert manifest
        if names := [manifest.nodes[key]["name"] for key in (*manifest.parents, *manifest.unit_tests) if key in hashes]:
            announce(f"dbt is building {name_list(names, 3)}")
        hooks = [key for key in manifest.hooks if not manifest.writes_outside(key)]
        refresh = "all" if build.is_trial else "asked" if full_refresh else ""
        build.outcomes = {key: outcome for key, outcome in build.outcomes.items() if key not in hashes}
        build.outcomes |= self._run("build", [key for key in hashes if not is_unit_test(key)], hooks, refresh)
        tests = [key for key in hashes if is_unit_test(key) and manifest.unit_tests[key] not in build.failures]
        build.outcomes |= self._run("unit_test", tests, hooks)
        build.hashes |= hashes

    def recompile_tests(self, *, volatile: bool = False) -> bool:
        """Compile again the tests whose SQL depends on data that may have changed. Return whether there were any."""
        if volatile:
            self._round = time.time_ns()
        return bool(self.last and not self.parse_failures and self._compile(self.last, self._tests_with_new_data))

    def close(self) -> None:
        super().close()
        self._save()

    def _current(self) -> Manifest:
        manifest = self.manifest()
        if not self.parse_failures and manifest is not self._compiled_for:
            self._compiled_for = manifest = self._compile(manifest, self._edited_tests) or manifest
        if not self._has_loaded:  # later loads follow a save, and must be fast
            self._save()
        self._has_loaded = True
        return manifest

    def _parse(self, inputs: str) -> Manifest:
        if not self.process.running:
            self.announce("dbt is reading the project")
        self._parsed, last, settings = None, self.last, self.settings
        self.last = manifest = Manifest(self.process.call("parse", str(self.earlier_parse)))
        self._parsed = inputs if manifest.settings == settings else self.inputs_hash()
        manifest.content |= {"inputs": self._parsed, "environment": self._environment()}
        if last:
            manifest.compiled |= {key: compiled for key, compiled in last.compiled.items() if key in manifest.nodes}
        return manifest

    def _compile(self, manifest: Manifest, find_outdated: Callable[[Manifest], list[str]]) -> Manifest | None:
        """If any tests are outdated, return a manifest with the SQL that dbt gives them on the present database."""
        if not find_outdated(manifest):
            return None
        self.last = manifest = copy(self.manifest(in_process=True))  # another object, so that it is read again
        outdated, version = find_outdated(manifest), self._data_version(manifest)
        if len(outdated) > _MANY_TESTS:
            self.announce(f"dbt is compiling {len(outdated):,} tests")
        to_run = [key for key in outdated if DataTest(manifest, key).has_header]
        manifest.compiled |= self.process.call("compile", str(self.build.database), outdated, to_run)
        for key in outdated:
            compiled = manifest.compiled[key]
            compiled["error"] = redact(compiled.get("error", ""))
            compiled["inputs"] = self._code_inputs(manifest, key)
            compiled["data"] = self._data_inputs(manifest, key, version)
        return manifest

    def _data_version(self, manifest: Manifest) -> object:
        """The version of all that a query can read: the database, those attached, and the files behind its views."""
        databases = str(self.build.database), *(other["path"] for other in manifest.settings.attached)
        stamps = file_stamps(self.root, (path + log for path in databases for log in ("", ".wal")))
        is_queried = any(compiled.get("introspective") for compiled in manifest.compiled.values())
        return stamps, self.view_stamps() if is_queried else []  # a large glob is slow to list

    def _edited_tests(self, manifest: Manifest) -> list[str]:
        """The tests that are judged by their SQL, if they have not been compiled from their present code."""
        known = {key: manifest.compiled.get(key, {}) for key in manifest.tests if DataTest(manifest, key).needs_sql}
        return [key for key, compiled in known.items() if compiled.get("inputs") != self._code_inputs(manifest, key)]

    def _tests_with_new_data(self, manifest: Manifest) -> list[str]:
        known = {key: data for key in manifest.tests if (data := manifest.compiled.get(key, {}).get("data"))}
        version = self._data_version(manifest) if known else None
        return [key for key, data in known.items() if data != self._data_inputs(manifest, key, version)]

    def _code_inputs(self, manifest: Manifest, key: str) -> str:
        """A hash of the code and the settings that a test's SQL depends on."""
        read = [node for node in manifest.depends_on(key) if node in manifest.parents]
        inlined = reachable(manifest.parents, [node for node in read if not manifest.has_table(node)])
        return digest(
            *map(manifest.build_hash, [key, *sorted(inlined)]),
            *map(manifest.relation, read),
            manifest.macros_hash,
            manifest.settings.runs_test_headers,
            manifest.content["environment"],
        )

    def _data_inputs(self, manifest: Manifest, key: str, data_version: object) -> str:
        """A hash of the data that a test's SQL depends on, if any. An error counts as an input that cannot be known."""
        compiled = manifest.compiled[key]
        inputs = [data_version] if compiled.get("introspective") else []
        if compiled.get("error") or _UNKNOWN_INPUT.search(manifest.template(key)):
            inputs.append(self._round)
        return digest(*inputs) if inputs else ""

    def _environment(self) -> str:
        names = {*self.settings.environment, *(name for name in os.environ if name.startswith("DBT_"))}
        return digest(self.process.variables, *((name, os.environ.get(name)) for name in sorted(names)))

    def _run(self, method: str, keys: list[str], *arguments: object) -> dict[str, Outcome]:
        """Call dbt on the copy, and return each node's outcome. An error of a hook, or of dbt, is that of all."""
        try:
            results = self.process.call(method, str(self.build.database), keys, *arguments) if keys else {}
            errors = [message for key, (status, message) in results.items() if key not in keys and status == "error"]
        except DbtError as error:
            errors = [str(error)]
        if errors:
            return dict.fromkeys(keys, Outcome("error", errors[0]))
        return {key: Outcome(*results.get(key, ("error", "dbt did not run it"))) for key in keys}

    def _save(self) -> None:
        """Keep the manifest for the next process, which ignores a file that was cut short."""
        if self.last and self.last is not self._saved:
            with suppress(OSError):
                (self.root / _PARSED_FILE).write_text(json.dumps(self.last.content))
        self._saved = self.last


@lru_cache(maxsize=20_000)
def _sql_hash(root: Path, path: str, _stamp: FileStamp | None) -> str | None:
    try:
        return digest(without_directives(read_sql(root / path)))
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
    return UnavailableError(f"dbt cannot read the project: {error}")
