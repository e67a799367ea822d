"""The program that keeps dbt loaded. It answers each line of JSON on its input with one on its output.

It runs as a script, and is the only code that imports dbt. It exits as soon as its input closes, which the system does
for a parent that was killed.
"""

import json
import os
import re
import sys
from queue import SimpleQueue
from threading import Thread
from typing import Any

Json = dict[str, Any]

_NODE_FIELDS = (
    "unique_id", "resource_type", "package_name", "name", "source_name", "version", "fqn", "database", "schema",
    "alias", "identifier", "original_file_path", "patch_path", "description", "config", "meta", "source_meta",
    "checksum", "raw_code", "depends_on", "attached_node", "test_metadata",
)  # fmt: skip
_FOLDER_SETTINGS = ("model_paths", "seed_paths", "snapshot_paths", "test_paths", "macro_paths")
# The profile's other settings may be credentials, or need an extension, and the reply to a parse is cached.
_QUERY_SETTINGS = {
    "timezone", "calendar", "default_collation", "default_order", "default_null_order", "null_order",
    "integer_division", "ieee_floating_point_ops", "old_implicit_casting", "scalar_subquery_error_on_multiple_rows",
    "order_by_non_integer_literal", "lambda_syntax", "max_expression_depth", "binary_as_string", "file_search_path",
}  # fmt: skip
_ADDRESS = re.compile(r"\w{2,}:|\w+=")  # of a server, which may hold a password


class Dbt:
    """Calls dbt, and keeps the manifest of its last parse."""

    def __init__(self, folder: str) -> None:
        from dbt.cli.main import dbtRunner

        self._runner = dbtRunner
        self._manifest: Any = None
        self._options = [
            *("--project-dir", ".", "--target-path", f"{folder}/target", "--log-path", folder),
            *("--log-level", "none", "--log-level-file", "none", "--no-use-colors", "--no-write-json"),
            *("--no-send-anonymous-usage-stats", "--no-version-check"),
        ]

    def parse(self) -> Json:
        """Return the parts of the manifest that we read, and under `project` what its file leaves out."""
        from dbt.adapters.factory import FACTORY

        self._manifest = None
        self._manifest = manifest = self._invoke("parse").result
        (adapter,) = FACTORY.adapters.values()
        config = adapter.config
        macros = (macro for macro in manifest.macros.values() if macro.package_name not in {"dbt", "dbt_duckdb"})
        return {
            "metadata": manifest.metadata.to_dict(),
            "nodes": {key: _fields(node) for key, node in manifest.nodes.items()},
            "sources": {key: _fields(node) for key, node in manifest.sources.items()},
            "macros": {
                macro.unique_id: {"macro_sql": macro.macro_sql, "depends_on": {"macros": macro.depends_on.macros}}
                for macro in macros
            },
            "project": {
                "database": getattr(config.credentials, "path", None),
                "attached": [
                    {"path": other.path, "alias": other.alias or os.path.basename(other.path).partition(".")[0]}
                    for other in getattr(config.credentials, "attach", None) or ()
                    if not _ADDRESS.search(other.path) or os.path.isfile(other.path)
                ],
                "query_settings": {
                    name.lower(): str(value)
                    for name, value in (getattr(config.credentials, "settings", None) or {}).items()
                    if name.lower() in _QUERY_SETTINGS
                },
                "folders": [folder for setting in _FOLDER_SETTINGS for folder in getattr(config, setting)],
                "packages": config.packages_install_path,
                "profiles": os.path.join(config.args.PROFILES_DIR, "profiles.yml"),
                "variables": json.dumps(config.vars.to_dict(), default=str),
                "environment": sorted({*manifest.env_vars, *config.project_env_vars, *config.profile_env_vars}),
            },
        }

    def compile(self, nodes: list[str]) -> Json:
        """Return each test's SQL, or why there is none. `introspective` says that dbt had to query the database."""
        try:
            outcome = self._invoke("compile", "--no-populate-cache", "--select", *map(self._selector, nodes))
        except Exception as error:  # noqa: BLE001 (dbt stops at the first error, so halve the list to isolate it)
            if len(nodes) == 1:
                return {nodes[0]: {"compile_error": str(error), "introspective": True}}
            return self.compile(nodes[::2]) | self.compile(nodes[1::2])
        return {
            result.node.unique_id: {"compiled_code": result.node.compiled_code, "introspective": self._connected}
            for result in outcome.result
            if result.node.unique_id in nodes
        }

    def build(self, command: str, nodes: list[str]) -> Json:
        """Run `dbt seed` or `dbt run` on these nodes and their children, and return each one's status and message."""
        outcome = self._invoke(command, "--select", *(f"{self._selector(node)}+" for node in nodes))
        return {result.node.unique_id: [result.status, result.message] for result in outcome.result}

    def _selector(self, key: str) -> str:
        # dbt splits a selector at spaces and commas, and matches the parts of a name as globs.
        return "fqn:" + ".".join(self._manifest.nodes[key].fqn).replace(" ", "?").replace(",", "?")

    def _invoke(self, *arguments: str) -> Any:
        from dbt.adapters.duckdb.connections import DuckDBConnectionManager

        try:
            outcome = self._runner(self._manifest).invoke([*arguments, *self._options])
        finally:  # the adapter would keep the database locked
            self._connected = DuckDBConnectionManager._ENV is not None
            DuckDBConnectionManager.close_all_connections()
        if outcome.exception:
            raise outcome.exception
        return outcome


def _fields(node: Any) -> Json:
    whole = node.to_dict()
    return {name: whole[name] for name in _NODE_FIELDS if name in whole}


def _read_requests(requests: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)  # even in the middle of a query, which DuckDB then rolls back


def serve(folder: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a macro or a Python model may print
    requests = SimpleQueue[str]()
    Thread(target=_read_requests, args=[requests], daemon=True).start()
    dbt = Dbt(folder)
    while True:
        method, *arguments = json.loads(requests.get())
        try:
            reply = {"result": getattr(dbt, method)(*arguments)}
        except Exception as error:  # noqa: BLE001 (the parent shows it)
            reply = {"error": str(error)}
        print(json.dumps(reply, default=str), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
