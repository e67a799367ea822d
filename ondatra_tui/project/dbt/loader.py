"""Loads a dbt project, and has dbt rebuild the models whose SQL was edited."""

import re
from collections.abc import Callable
from pathlib import Path

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.catalog import Catalog
from ondatra_tui.project.config import Config, load_config
from ondatra_tui.project.dbt.builds import BuildLog
from ondatra_tui.project.dbt.manifest import Manifest, Settings
from ondatra_tui.project.dbt.manifests import ParsedManifests, WrittenManifests
from ondatra_tui.project.dbt.process import DbtError, DbtProcess, dbt_is_installed
from ondatra_tui.project.dbt.reader import ManifestReader
from ondatra_tui.project.dbt.tests import host_of
from ondatra_tui.project.files import FileStamp, file_stamp, sql_files
from ondatra_tui.project.project import Project, link_models
from ondatra_tui.sql.quoting import identifier, literal

_COMMANDS = {"seed": "seed", "model": "run"}  # a snapshot is left out, since it would keep each trial for ever
_LOCKED = re.compile(r"Could not set lock|being used by another process|File is already open")


class DbtLoader:
    """A `ProjectLoader` for a folder with dbt_project.yml."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._process = DbtProcess(root)
        self._manifests = ParsedManifests(root, self._process) if dbt_is_installed() else WrittenManifests(root)
        self._build_log = BuildLog(root) if isinstance(self._manifests, ParsedManifests) else None
        self._stamps: dict[str, FileStamp | None] = {}
        self._config_version: object = None
        self._config = Config()
        self._project: Project | None = None
        self._read_from: object = None
        self._parse_failures: dict[str, str | None] = {}
        self._build_failures: dict[str, str | None] = {}
        self._failed_on: FileStamp | None = None  # the database, as the last failed build left it
        self._built: dict[str, str] | None = None  # each node's logic, when watching began or dbt last ran it

    def database(self) -> Path:
        """The file that dbt's profile names."""
        path = self._manifests.current().settings.database
        if isinstance(self._manifests, WrittenManifests):
            raise UnavailableError(
                "dbt-duckdb is not installed in this Python, so dbt's profile cannot be read; "
                "give its file with --database, or install ondatra-tui beside dbt"
            )
        if not path or re.match(r":memory:|\w{2,}:", path):
            raise UnavailableError(
                "dbt's profile keeps its tables in no DuckDB file; "
                "give its target a path to one, or choose another target with DBT_TARGET"
            )
        return self.root / Path(path).expanduser()

    def folders(self) -> list[str]:
        return [*self._manifests.settings.folders, "config"]

    def files(self) -> list[str]:
        return [*self._manifests.files(), *sql_files(self.root, "config")]

    def load(self, catalog: Catalog | None = None) -> Project:
        stamps = {path: file_stamp(self.root / path) for path in self.files()}
        manifest = self._manifest(stamps)
        if self._build_failures and self._database_stamp() != self._failed_on:
            self._build_failures = {}  # the user's own dbt has run since
        failures = self._build_failures | self._parse_failures
        unbuilt = self._build_log.edited_since_build(manifest) if self._build_log else {}
        config = self._load_config(manifest.settings, stamps)
        if self._project is None or self._read_from != (manifest, stamps, failures, unbuilt, config):
            models = ManifestReader(self.root, manifest, config).models(self._on_tables(manifest, failures), unbuilt)
            self._project = link_models(self.root, config, catalog or Catalog(), models)
            self._read_from = manifest, stamps, failures, unbuilt, config
        self._project = self._project.with_catalog(catalog or Catalog())
        return self._project

    def build_edits(self, announce: Callable[[str], None]) -> bool:
        """Have dbt run what was edited since the last call, with its children. The first call only warms dbt up."""
        manifests = self._manifests
        if not isinstance(manifests, ParsedManifests):
            return False
        manifest = self._manifest({path: file_stamp(self.root / path) for path in self.files()})
        logic = {key: manifest.build_hash(key) for key in manifest.parents}
        if self._built is None:
            self._built = logic
            self._process.start()
        edited = [key for key in logic if logic[key] != self._built.get(key) and key.partition(".")[0] in _COMMANDS]
        if not edited or self._parse_failures:
            return False
        announce(f"dbt is running {', '.join(manifest.nodes[key]['name'] for key in edited[:3])}")
        manifests.current(for_build=True)
        if seeds := [key for key in edited if key.startswith("seed.")]:
            self._build("seed", seeds)
        self._build("run", edited)
        self._built = logic
        return True

    def close(self) -> None:
        self._process.close()

    def _build(self, command: str, nodes: list[str]) -> None:
        try:
            results = self._process.call("build", command, nodes)
        except DbtError as error:
            results = {key: ["error", str(error)] for key in nodes}
        if any(_LOCKED.search(message or "") for _, message in results.values()):
            raise UnavailableError("dbt cannot run, since another program has its database locked; trying again")
        for key, (status, message) in results.items():
            self._build_failures.pop(key, None)
            if status != "success":
                self._build_failures[key] = None if status == "skipped" else message
        self._failed_on = self._database_stamp()

    def _manifest(self, stamps: dict[str, FileStamp | None]) -> Manifest:
        """Return the current manifest. If one model's file does not parse, return the last, and note the error."""
        manifests = self._manifests
        if self._parse_failures and manifests.last and stamps == self._stamps:
            return manifests.last
        try:
            manifest = manifests.current()
        except DbtError as error:
            last = manifests.last if self._built is not None else None
            blamed = [key for key in (last.parents if last else ()) if last and f"({last.path(key)})" in str(error)]
            if not last or not blamed:
                raise UnavailableError(f"dbt cannot read the project: {error}") from None
            self._parse_failures, self._stamps = dict.fromkeys(blamed, str(error)), stamps
            return last
        self._stamps = stamps
        self._parse_failures = dict(manifests.stale_nodes(manifest)) if isinstance(manifests, WrittenManifests) else {}
        return manifest

    @staticmethod
    def _on_tables(manifest: Manifest, failures: dict[str, str | None]) -> dict[str, str | None]:
        """Move the errors of tests and ephemeral models to the tables on which they can be shown."""
        moved: dict[str, str | None] = {}
        for key, message in failures.items():
            is_test = key.startswith("test.")
            start = (host_of(manifest, manifest.nodes[key]) or key) if is_test else key
            moved |= dict.fromkeys(manifest.nearest_tables([start], manifest.children), message)
        return moved

    def _database_stamp(self) -> FileStamp | None:
        return file_stamp(self.root / (self._manifests.settings.database or ""))

    def _load_config(self, settings: Settings, stamps: dict[str, FileStamp | None]) -> Config:
        """Read config/, after the profile's settings and those of its attached files that dbt has created by now."""
        profile = [f"SET {name} = {literal(value)};" for name, value in settings.query_settings.items()]
        for other in settings.attached:
            if (self.root / Path(other["path"]).expanduser()).is_file():
                profile.append(f"ATTACH {literal(other['path'])} AS {identifier(other['alias'])} (READ_ONLY);")
        version = profile, {path: stamp for path, stamp in stamps.items() if path.startswith("config/")}
        if version != self._config_version:
            self._config = load_config(self.root, {"profiles.yml": "".join(profile)})
            self._config_version = version
        return self._config
