"""The parts of dbt's manifest that we use: its nodes, their lineage and the macros that they call."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ondatra_tui.errors import UnavailableError
from ondatra_tui.hashing import digest
from ondatra_tui.project.graph import Edges, in_order, reachable, reversed_edges
from ondatra_tui.project.native import directives
from ondatra_tui.sql.tokens import tokenize_template

SCHEMA_VERSION = "v12"
Json = dict[str, Any]

_WRITES_FILES = re.compile(
    r"(?is)\bCOPY\b[^;]*?\bTO\s*['\"{(]|\bEXPORT\s+DATABASE\b"
    r"|\bATTACH\s+(DATABASE\b|IF\b|OR\b|['{])(?![^;]*(READ_?ONLY(?!\s+(false|0))|:memory:))"
)
_COMMENT = re.compile(r"(?s)\{#.*?#\}|/\*.*?\*/|(?<!\S)--[^\n]*")


class Settings(NamedTuple):
    """What dbt's project and profile say. The defaults are dbt's, for when only the manifest's file can be read."""

    database: str | None = None
    database_name: str | None = None
    attached: Iterable[Mapping[str, str]] = ()
    query_settings: Mapping[str, str] = {}  # those of DuckDB's settings that decide what a query returns
    folders: Iterable[str] = ("models", "seeds", "snapshots", "tests", "macros")
    packages: str = "dbt_packages"
    profiles: str = "profiles.yml"
    variables: str = ""
    overrides: str = ""  # a hash of --vars and of the environment variables' values
    runs_test_headers: bool = True  # whether dbt runs a test's `sql_header`
    environment: Iterable[str] = ()  # the names of the environment variables that the project reads


def without_directives(text: str) -> str:
    """Return a model's text less its checks, which is all that decides what dbt builds."""
    if "@" not in text:
        return text.strip()
    lines = text.split("\n")
    for directive in reversed(list(directives(text, tokenize_template(text)))):
        start = text.rindex("--", 0, directive.name_span[0])
        code = text[text.rfind("\n", 0, start) + 1 : start].rstrip("- \t")
        lines[directive.line - 1 : directive.line] = [code] if code else []
    return "\n".join(lines).strip()


def own_sql_hash(node: Json) -> str:
    """A hash of a model's own text less its checks, or of a seed's file."""
    if node["resource_type"] == "seed":
        return str(node["checksum"]["checksum"])
    return digest(without_directives(node["raw_code"].replace("\r", "")))


def is_unit_test(key: str) -> bool:
    return key.startswith("unit_test.")


def target_folder() -> str:
    """The folder that the user's own dbt writes to."""
    return os.environ.get("DBT_ENGINE_TARGET_PATH") or os.environ.get("DBT_TARGET_PATH") or "target"


class Manifest:
    """A manifest, as dbt writes it. Nodes are known by their `unique_id`, and disabled ones are not among them."""

    def __init__(self, content: Json) -> None:
        if (adapter := content["metadata"].get("adapter_type")) != "duckdb":
            raise other_adapter_error(adapter)
        self.content = content
        self.settings = Settings(**content.get("project", {}))
        self.nodes: dict[str, Json] = {
            key: node
            for key, node in (content["nodes"] | content["sources"] | content.get("unit_tests", {})).items()
            if node["config"].get("enabled", True)  # dbt keeps the tests of a disabled model here
        }
        self.macros: dict[str, Json] = content["macros"]
        self.compiled: dict[str, Json] = content.setdefault("compiled", {})  # what `Dbt.compile` gave for each test
        self.tests, self.hooks = self._of_type("test"), self._of_type("operation")  # hooks are on-run-start and -end
        self.unit_tests = {key: model for key in self._of_type("unit_test") for model in self.depends_on(key)[:1]}
        """The model that each unit test is of."""
        self.parents = self._lineage()
        self.children = reversed_edges(self.parents)
        self.template, self.logic_hash = cache(self._template), cache(self._logic_hash)
        self._macro_calls = {name: macro["depends_on"]["macros"] for name, macro in self.macros.items()}

    def _of_type(self, *types: str) -> list[str]:
        return sorted(key for key, node in self.nodes.items() if node["resource_type"] in types)

    def _lineage(self) -> Edges:
        """The parents of each model, seed, snapshot and source, in dependency order."""
        keys = dict.fromkeys(self._of_type("model", "seed", "snapshot", "source"))
        edges = {key: [parent for parent in self.depends_on(key) if parent in keys] for key in keys}
        return {key: edges[key] for key in (*in_order(edges), *keys)}

    @cached_property
    def database(self) -> str | None:
        """The name of the target's database, or else of that with the most nodes. Others are attached to it."""
        built = Counter(node["database"] for node in self.content["nodes"].values())
        return self.settings.database_name or max(built, key=built.__getitem__, default=None)

    def depends_on(self, key: str) -> list[str]:
        return list(self.nodes[key].get("depends_on", {}).get("nodes", ()))

    def has_table(self, key: str) -> bool:
        """Whether the node is in the database. A model may be inlined or be a function, and a source may be a file."""
        if key not in self.parents:
            return False
        node = self.nodes[key]
        places = (node.get("meta"), node.get("source_meta"), node["config"], node["config"].get("meta"))
        is_file = node["resource_type"] == "source" and any("external_location" in (place or ()) for place in places)
        return not is_file and node["config"].get("materialized") not in {"ephemeral", "table_function"}

    def is_built(self, key: str) -> bool:
        """Whether dbt makes something of the node, which it does not of a source or an ephemeral model."""
        node = self.nodes[key]
        return bool(node["resource_type"] != "source" and node["config"].get("materialized") != "ephemeral")

    def own_hooks(self, key: str) -> list[str]:
        config = self.nodes[key]["config"]
        return [hook["sql"] for when in ("pre-hook", "post-hook") for hook in config.get(when) or ()]

    def writes_outside(self, key: str) -> bool:
        """Whether building the node, or running the hook, would write to anything but the target's file."""
        node = self.nodes[key]
        kind = node["config"].get("materialized")
        if kind == "external" or (key in self.parents and node["database"] != self.database):
            return True
        custom = (macro["macro_sql"] for name, macro in self.macros.items() if f".materialization_{kind}_" in name)
        texts = (self.template(key), *self.own_hooks(key), *custom)
        return any(_WRITES_FILES.search(_COMMENT.sub("", text)) for text in texts)

    def cannot_be_tried(self, key: str) -> bool:
        """Whether an edit is not tried on the node. A snapshot would keep each attempt."""
        return key.startswith("snapshot.") or self.writes_outside(key)

    def with_functions(self, keys: Set[str]) -> set[str]:
        """These nodes, and the table functions upstream of them, which no model stands for."""
        functions = (key for key in reachable(self.parents, keys) if self.is_built(key) and not self.has_table(key))
        return {*keys, *functions}

    def unit_tests_of(self, keys: Collection[str]) -> set[str]:
        """The unit tests of these nodes, and of the ephemeral models that are part of them."""
        hosts = {unit: [model, *self.nearest_tables([model], self.children)] for unit, model in self.unit_tests.items()}
        return {unit for unit in hosts if any(host in keys for host in hosts[unit])}

    def nearest_tables(self, keys: Iterable[str], edges: Edges) -> list[str]:
        """Follow the edges from these nodes past those that have no table."""
        tables: list[str] = []
        for key in filter(edges.__contains__, keys):
            tables += [key] if self.has_table(key) else self.nearest_tables(edges[key], edges)
        return list(dict.fromkeys(tables))

    def relation(self, key: str) -> tuple[str, str, str]:
        node = self.nodes[key]
        return node["database"], node["schema"], node.get("identifier") or node["alias"]

    @cached_property
    def database_names(self) -> set[str]:
        """In lower case. If a schema has one of these names, DuckDB needs all three parts of its tables' names."""
        named = (node.get("database") or "" for node in self.nodes.values())
        return {name.lower() for name in (*named, *(other["alias"] for other in self.settings.attached))}

    def path(self, key: str) -> str:
        """The file that defines a node, relative to the project."""
        node = self.nodes[key]
        own = node["package_name"] == self.content["metadata"].get("project_name")
        folder = "" if own else f"{self.settings.packages}/{node['package_name']}/"
        return folder + str(node["original_file_path"]).replace("\\", "/")

    def _template(self, key: str) -> str:
        """All the Jinja that a node's SQL is rendered from: its own text and arguments, and the project's macros."""
        node = self.nodes[key]
        called = reachable(self._macro_calls, node.get("depends_on", {}).get("macros", ())) & self.macros.keys()
        own = [without_directives(node.get("raw_code", "")), json.dumps(node.get("test_metadata"))]
        return "\n".join([*own, *(self.macros[name]["macro_sql"] for name in sorted(called))])

    def _logic_hash(self, key: str) -> str:
        """A hash that changes with an edit to how dbt builds or compiles the node. A seed's rows are data."""
        node, template = self.nodes[key], self.template(key)
        return digest(
            template,
            json.dumps(node["config"], sort_keys=True),
            self.relation(key),
            self.settings.variables if re.search(r"\bvar\b", template) else "",
        )

    def build_hash(self, key: str) -> str:
        """A hash that changes when dbt has to build or compile the node again, even if only for other variables."""
        node = self.nodes[key]
        if is_unit_test(key):
            return digest(json.dumps(node, sort_keys=True))
        rows = own_sql_hash(node) if node["resource_type"] == "seed" else ""
        parents = self.parents.get(key, ())
        read = (self.relation(other) if self.has_table(other) else self.build_hash(other) for other in parents)
        return digest(
            self.logic_hash(key), rows, self.settings.overrides if "var(" in self.template(key) else "", *read
        )

    @cached_property
    def build_hashes(self) -> Mapping[str, str]:
        """The build hash of each node that dbt makes something of, and of each unit test."""
        return {key: self.build_hash(key) for key in (*filter(self.is_built, self.parents), *self.unit_tests)}

    @cached_property
    def macros_hash(self) -> str:
        """A hash of all macros. dbt learns of some calls, such as those through `dispatch`, only as it compiles."""
        return digest(*(macro["macro_sql"] for _, macro in sorted(self.macros.items())))

    @cached_property
    def own_macros(self) -> set[str]:
        """The names of the macros that the project or a package defines, less any adapter prefix."""
        names = (key.split(".", 2)[1:] for key in self.macros)
        return {name.split("__")[-1] for package, name in names if package not in {"dbt", "dbt_duckdb"}}


def other_adapter_error(adapter: str) -> UnavailableError:
    return UnavailableError(
        f"this dbt project runs on {adapter}, and only dbt-duckdb is supported; "
        "if its profile has a DuckDB target, choose that with DBT_TARGET"
    )


def read_manifest_file(root: Path) -> Manifest:
    """Read the manifest that dbt last wrote, with the tests' SQL from any earlier compilation that is still current."""
    name = f"{target_folder()}/manifest.json"
    try:
        content = json.loads((root / name).read_bytes())
        version = content["metadata"]["dbt_schema_version"].rpartition("/")[2].removesuffix(".json")
        if version != SCHEMA_VERSION:
            raise UnavailableError(
                f"{name} has the unknown version {version}; {SCHEMA_VERSION} is supported, which dbt 1.8 to 1.12 write"
            )
        manifest = Manifest(content)
    except FileNotFoundError:
        raise UnavailableError(
            f"dbt-duckdb is not installed in this Python, and there is no {name}; install ondatra-tui beside dbt, "
            "or run `dbt build` and give its file with --database"
        ) from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UnavailableError(f"cannot read {name}: {error}; `dbt compile` writes it afresh") from None
    for key in manifest.tests:
        test = manifest.nodes[key]
        manifest.compiled[key] = {"sql": test.get("compiled_code") or _compiled_earlier(root, test)}
    return manifest


def _compiled_earlier(root: Path, test: Json) -> str | None:
    """`dbt run` leaves the tests' SQL out of the manifest, but not the files that `dbt test` wrote before it."""
    source = root / test["original_file_path"]
    compiled = root / target_folder() / "compiled" / test["package_name"] / test["original_file_path"]
    compiled = compiled / test["path"] if test.get("test_metadata") else compiled
    try:
        return compiled.read_text("utf-8") if compiled.stat().st_mtime >= source.stat().st_mtime else None
    except (OSError, ValueError):
        return None
