"""Loads a dbt project, and has dbt build its nodes in a copy of the target."""

import re
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.catalog import Catalog
from ondatra_tui.project.config import Config, load_config
from ondatra_tui.project.dbt.builds import BuildLog, CopyBuild, TargetBuild
from ondatra_tui.project.dbt.manifest import Manifest, Settings, version_warning
from ondatra_tui.project.dbt.manifests import PARSED_FILE, SUFFIXES, TOP_FILES, ParsedManifests, WrittenManifests
from ondatra_tui.project.dbt.process import DBT_FOLDER, DbtError, DbtProcess, dbt_is_installed
from ondatra_tui.project.dbt.reader import ManifestReader
from ondatra_tui.project.files import FileStamp, file_stamp, sql_files
from ondatra_tui.project.project import Project, link_models
from ondatra_tui.sql.quoting import identifier, literal


class DbtLoader:
    """A `ProjectLoader` for a folder with dbt_project.yml. `announce` hears of what keeps dbt busy for long."""

    def __init__(self, process: DbtProcess, announce: Callable[[str], None]) -> None:
        self.root = root = process.project
        self.process = process
        self.manifests = ParsedManifests(root, process, announce) if dbt_is_installed() else WrittenManifests(root)
        self.build = CopyBuild(Path())
        """The database that the models are read from. For the target itself, it has nothing built."""
        self.build_log: BuildLog | None = None
        self.parse_failures: dict[str, str | None] = {}
        self._stamps: dict[str, FileStamp | None] = {}
        self._config_version: object = None
        self._config = Config()
        self._project: Project | None = None
        self._read_from: object = None

    def database(self) -> Path:
        """The file that dbt's profile names, which is relative to the project if the profile has it so."""
        path = self.manifest().settings.database
        if isinstance(self.manifests, WrittenManifests):
            raise UnavailableError(
                "dbt-duckdb is not installed in this Python, so dbt's profile cannot be read; "
                "give its file with --database, or install ondatra-tui beside dbt"
            )
        if not path or re.match(r":memory:|\w{2,}:", path):
            raise UnavailableError(
                "dbt's profile keeps its tables in no DuckDB file; "
                "give its target a path to one, or choose another target with DBT_TARGET"
            )
        return Path(path).expanduser()

    def folders(self) -> list[str]:
        return [*self.manifests.settings.folders, "config"]

    def files(self) -> list[str]:
        return [*self.manifests.files(), *sql_files(self.root, "config")]

    def sources(self) -> tuple[list[str], tuple[str, ...]]:
        """The files and folders of the project itself, without its profile, and the suffixes of the files."""
        names = [name for name in (*TOP_FILES, *self.folders()) if name != "profiles.yml"]
        return [name for name in names if (self.root / name).resolve().is_relative_to(self.root)], SUFFIXES

    def for_revision(self, folder: Path) -> "DbtLoader":
        """A loader for another revision's files, with this one's profile, packages and data files."""
        settings = self.manifests.settings
        process = DbtProcess(self.root, self.process.variables, self.process.data_folder)
        process.project = folder
        process.environment["DBT_PROFILES_DIR"] = str((self.root / settings.profiles).parent)
        with suppress(OSError):
            (folder / DBT_FOLDER).mkdir(parents=True)
            shutil.copy(self.root / DBT_FOLDER / PARSED_FILE, folder / DBT_FOLDER)  # for its compiled tests
            if (self.root / settings.packages).is_dir():
                (folder / settings.packages).symlink_to(self.root / settings.packages)
        loader = DbtLoader(process, lambda _: None)
        assert isinstance(loader.manifests, ParsedManifests)
        loader.manifests.earlier_parse = self.root / DBT_FOLDER / "target"
        return loader

    def warnings(self) -> list[str]:
        return list(filter(None, [version_warning(self.manifests.last)] if self.manifests.last else ()))

    def load(self, catalog: Catalog | None = None) -> Project:
        manifest = self.manifest()
        if isinstance(self.manifests, ParsedManifests) and not self.parse_failures:
            manifest = self.manifests.compiled(self.build.database)
            if self._project is None:
                self.manifests.save()
        build = replace(self.build, failures=self.build.failures | self.parse_failures)
        in_target, config = self.in_target(manifest), self._load_config(manifest.settings, self._stamps)
        if self._project is None or self._read_from != (manifest, self._stamps, build, in_target, config):
            models = ManifestReader(self.root, manifest, config).models(build, in_target)
            self._project = link_models(self.root, config, catalog or Catalog(), models)
            self._read_from = manifest, self._stamps, deepcopy(build), in_target, config
        self._project = self._project.with_catalog(catalog or Catalog())
        return self._project

    def warm_up(self) -> None:
        if isinstance(self.manifests, ParsedManifests):
            self.manifests.warm_up()

    def in_target(self, manifest: Manifest) -> dict[str, TargetBuild]:
        return self.build_log.builds(manifest) if self.build_log else {}

    def manifest(self, *, in_process: bool = False) -> Manifest:
        """Return the current manifest. If one model's file no longer parses, return the last, and note the error."""
        manifests, stamps = self.manifests, {path: file_stamp(f"{self.root}/{path}") for path in self.files()}
        if isinstance(manifests, WrittenManifests):
            manifest = manifests.current()
            self.parse_failures, self._stamps = dict(manifests.stale_nodes(manifest)), stamps
            return manifest
        if self.parse_failures and manifests.last and stamps == self._stamps:
            return manifests.last
        try:
            manifest, self.parse_failures = manifests.current(in_process=in_process), {}
        except DbtError as error:
            last = manifests.last if self._project else None
            blamed = [key for key in (last.parents if last else ()) if last and f"({last.path(key)})" in str(error)]
            if not last or not blamed:
                raise UnavailableError(f"dbt cannot read the project: {error}") from None
            manifest, self.parse_failures = last, dict.fromkeys(blamed, str(error))
        self._stamps = stamps
        return manifest

    def build_nodes(
        self, manifest: Manifest, hashes: Mapping[str, str], unit_tests: Collection[str], *, full_refresh: bool = False
    ) -> None:
        """Have dbt, which has to hold `manifest`, build the nodes of `hashes` in the copy and run the unit tests."""
        build = self.build
        hooks = [key for key in manifest.hooks if not manifest.writes_outside(key)]
        refresh = "all" if build.is_trial else "asked" if full_refresh else ""
        for key, (status, message) in self._results("build", list(hashes), hooks, refresh).items():
            build.failures.pop(key, None)
            if status not in {"success", "no-op"}:
                build.failures[key] = None if status == "skipped" else message or status
        build.hashes |= hashes
        runnable = [key for key in unit_tests if manifest.unit_tests[key] not in build.failures]
        build.unit_tests |= self._results("unit_test", runnable, hooks)

    def _results(self, method: str, nodes: list[str], *arguments: object) -> dict[str, tuple[str, str | None]]:
        """Call dbt, and return each node's status and message. An error of a hook, or of dbt, is that of all."""
        try:
            results = self.process.call(method, str(self.build.database), nodes, *arguments) if nodes else {}
            errors = [message for key, (status, message) in results.items() if key not in nodes and status == "error"]
        except DbtError as error:
            errors = [str(error)]
        if errors:
            return dict.fromkeys(nodes, ("error", errors[0]))
        return {key: tuple(results.get(key, ("error", "dbt did not run it"))) for key in nodes}

    def close(self) -> None:
        self.process.close()
        if isinstance(self.manifests, ParsedManifests):
            self.manifests.save()

    def _load_config(self, settings: Settings, stamps: dict[str, FileStamp | None]) -> Config:
        """Read config/, after the profile's settings and those of its attached files that dbt has created by now."""
        profile = [f"SET {name} = {literal(value)};" for name, value in settings.query_settings.items()]
        for other in settings.attached:
            folders = filter(None, (self.root, self.process.data_folder))
            if any((folder / Path(other["path"]).expanduser()).is_file() for folder in folders):
                profile.append(f"ATTACH {literal(other['path'])} AS {identifier(other['alias'])} (READ_ONLY);")
        version = profile, {path: stamp for path, stamp in stamps.items() if path.startswith("config/")}
        if version != self._config_version:
            self._config = load_config(self.root, {"profiles.yml": "".join(profile)})
            self._config_version = version
        return self._config
