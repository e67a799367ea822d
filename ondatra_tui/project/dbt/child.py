"""The program that keeps dbt loaded. It answers each line of JSON on its input with one on its output.

It runs as a script, and is the only code that imports dbt. It exits as soon as its input closes, which the system does
for a parent that was killed. Whatever the profile says, dbt opens only the file that the request names.
"""

import dataclasses
import gc
import hashlib
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

Json = dict[str, Any]

_NODE_FIELDS = (
    "unique_id", "resource_type", "package_name", "name", "source_name", "version", "fqn", "database", "schema",
    "alias", "identifier", "original_file_path", "patch_path", "description", "config", "meta", "source_meta",
    "checksum", "raw_code", "depends_on", "attached_node", "test_metadata", "freshness", "loaded_at_field",
    "loaded_at_query", "given", "expect", "overrides",
)  # fmt: skip
_METADATA = ("adapter_type", "project_name", "dbt_version")
_FOLDER_SETTINGS = ("model_paths", "seed_paths", "snapshot_paths", "test_paths", "macro_paths")
# The profile's other settings may be credentials, or need an extension, and the reply to a parse is cached.
_QUERY_SETTINGS = {
    "timezone", "calendar", "default_collation", "default_order", "default_null_order", "null_order",
    "integer_division", "ieee_floating_point_ops", "old_implicit_casting", "scalar_subquery_error_on_multiple_rows",
    "order_by_non_integer_literal", "lambda_syntax", "max_expression_depth", "binary_as_string", "file_search_path",
}  # fmt: skip
_ADDRESS = re.compile(r"\w{2,}:|\w+=")  # of a server, which may hold a password
_LOCKED = re.compile(r"Could not set lock|being used by another process|File is already open")
_LOCK_WAIT_SECONDS = 10
_SELECTED = "ondatra_selected"  # a tag, since dbt has no selector for exactly one node


class Dbt:
    """Calls dbt, and keeps the manifest of its last parse."""

    def __init__(self, project: str, folder: str, variables: str, data_folder: str) -> None:
        self._environment = dict(os.environ)  # before dbt adds .env to it
        from dbt.cli.main import dbtRunner

        self._runner = dbtRunner
        self._manifest: Any = None
        self._folder = folder
        self._redirect = Redirect(data_folder)
        self._options = [
            *("--project-dir", project, "--target-path", f"{folder}/target", "--log-path", folder),
            *("--log-level", "none", "--log-level-file", "none", "--no-use-colors", "--no-write-json"),
            *("--no-send-anonymous-usage-stats", "--no-version-check", "--vars", variables or "{}"),
        ]

    def parse(self, earlier_parse: str) -> Json:
        """Return the parts of the manifest that we read, and under `project` what its file leaves out.

        dbt reads only the files that changed since its last parse. The first time, that is the one in `earlier_parse`.
        """
        from dbt.flags import get_flags

        if not os.path.exists(saved := f"{self._folder}/target/partial_parse.msgpack"):
            os.makedirs(os.path.dirname(saved), exist_ok=True)
            with suppress(OSError):
                shutil.copyfile(f"{earlier_parse}/partial_parse.msgpack", saved)
        os.environ.clear()
        os.environ.update(self._environment)
        self._manifest = None
        self._manifest = manifest = self._invoke("parse").result
        config = _adapter().config
        for seed in (node for node in manifest.nodes.values() if node.resource_type == "seed"):
            _locate_seed(seed, config)
        macros = (macro for macro in manifest.macros.values() if macro.package_name not in {"dbt", "dbt_duckdb"})
        overrides = json.dumps([config.cli_vars, manifest.env_vars], default=str, sort_keys=True)
        return {
            "metadata": {name: getattr(manifest.metadata, name) for name in _METADATA},
            "nodes": {key: _fields(node) for key, node in manifest.nodes.items()},
            "sources": {key: _fields(node) for key, node in manifest.sources.items()},
            "unit_tests": {key: _fields(node) for key, node in manifest.unit_tests.items()},
            "macros": {
                macro.unique_id: {"macro_sql": macro.macro_sql, "depends_on": {"macros": macro.depends_on.macros}}
                for macro in macros
            },
            "project": {
                "database": getattr(config.credentials, "path", None),
                "database_name": config.credentials.database,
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
                "overrides": hashlib.sha256(overrides.encode()).hexdigest(),
                "environment": sorted({*manifest.env_vars, *config.project_env_vars, *config.profile_env_vars}),
                "runs_test_headers": bool(getattr(get_flags(), "REQUIRE_SQL_HEADER_IN_TEST_CONFIGS", False)),
            },
        }

    def compile(self, database: str, tests: list[str], to_run: list[str]) -> Json:
        """Return each test's SQL, or why there is none. `introspective` says that dbt had to query the database.

        The tests `to_run` need their `sql_header`, so they are run here too.
        """
        from dbt.compilation import Compiler

        adapter, compiled = _adapter(), {}
        compiler = Compiler(adapter.config)
        inlined = [node for node in self._manifest.nodes.values() if node.is_ephemeral_model]
        with self._redirect.to(database, read_only=True):
            for key in tests:
                adapter.cache.clear()  # or only the first test that looks for a table would be seen to
                for node in (*inlined, test := self._manifest.nodes[key]):
                    _forget_compilation(node)
                try:
                    with adapter.connection_named(key):
                        sql = compiler.compile_node(test, self._manifest, {}, write=False).compiled_code
                        outcome = _run_test(adapter, test) if key in to_run else None
                        queried = adapter.connections.get_thread_connection().state == "open"
                    compiled[key] = {"sql": sql, "outcome": outcome, "introspective": queried}
                except Exception as error:
                    if _LOCKED.search(str(error)):
                        raise
                    compiled[key] = {"error": str(error), "introspective": True}
        return compiled

    def build(self, database: str, nodes: list[str], hooks: list[str], refresh: str) -> Json:
        """Build exactly these nodes, and return each one's status and message.

        `refresh` is "", "asked" for dbt's --full-refresh, or "all" to overrule `full_refresh: false` too.
        """
        chosen = [self._manifest.nodes[key] for key in nodes]
        configured = [node.config.full_refresh for node in chosen]
        for node in chosen:
            node.tags.append(_SELECTED)
            node.config.full_refresh = None if refresh == "all" else node.config.full_refresh
        functions = ["resource_type:function"] if getattr(self._manifest, "functions", None) else []
        options = [*(["--full-refresh"] if refresh else []), "--select", f"tag:{_SELECTED}", *functions]
        try:
            return self._run(database, hooks, [], "build", *options)
        finally:
            for node, full_refresh in zip(chosen, configured, strict=True):
                node.tags.remove(_SELECTED)
                node.config.full_refresh = full_refresh

    def unit_test(self, database: str, tests: list[str], hooks: list[str]) -> Json:
        """Run these unit tests, and return each one's status and message."""
        return self._run(database, hooks, tests, "test")

    def _run(self, database: str, hooks: list[str], unit_tests: list[str], *arguments: str) -> Json:
        """Run a command with only these hooks and unit tests, and no data tests, which spares dbt linking those."""
        manifest = self._manifest
        whole = manifest.nodes, manifest.unit_tests
        kept = {key: node for key, node in manifest.nodes.items() if node.resource_type not in {"test", "operation"}}
        manifest.nodes = kept | {key: manifest.nodes[key] for key in hooks}
        manifest.unit_tests = {key: manifest.unit_tests[key] for key in unit_tests}
        for node in manifest.nodes.values():
            _forget_compilation(node)
        try:
            with self._redirect.to(database, read_only=False):
                outcome = self._invoke(*arguments)
        finally:
            manifest.nodes, manifest.unit_tests = whole
        return {result.node.unique_id: [result.status, result.message] for result in outcome.result}

    def _invoke(self, *arguments: str) -> Any:
        outcome = self._runner(self._manifest).invoke([*arguments, *self._options])
        if outcome.exception:
            raise outcome.exception
        return outcome


class Redirect:
    """Has the adapter open a file of our choice in place of the profile's, and attach the others read-only."""

    def __init__(self, data_folder: str) -> None:
        import duckdb
        from dbt.adapters.duckdb.credentials import Attachment

        self._data_folder = data_folder
        self._database: tuple[str, bool] | None = None
        self._opened: list[Any] = []
        self._connect, duckdb.connect = duckdb.connect, self._connect_instead  # type: ignore[assignment]
        to_sql = Attachment.to_sql
        Attachment.to_sql = lambda attachment: _read_only_attach(attachment, to_sql, data_folder)

    @contextmanager
    def to(self, database: str, *, read_only: bool) -> Iterator[None]:
        from dbt.adapters.duckdb.connections import DuckDBConnectionManager

        self._database = database, read_only
        try:
            yield
        finally:  # the adapter would keep the database locked
            self._database = None
            DuckDBConnectionManager.close_all_connections()
            while self._opened:
                self._opened.pop().close()

    def _connect_instead(self, database: Any = ":memory:", read_only: bool = False, **options: Any) -> Any:
        if os.path.realpath(database) != os.path.realpath(_adapter().config.credentials.path):
            return self._connect(database, read_only, **options)
        if not self._database:
            raise RuntimeError("dbt may not open its database now")
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                self._opened.append(connection := self._connect(*self._database, **options))
                break
            except Exception as error:
                if not _LOCKED.search(str(error)) or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        if self._data_folder:
            connection.execute("SET GLOBAL file_search_path = ?", [self._data_folder])
        return connection


def _read_only_attach(attachment: Any, to_sql: Any, data_folder: str) -> str:
    path = attachment.path
    if path.startswith(":memory:"):
        return str(to_sql(attachment))
    if not _ADDRESS.search(path):
        places = (os.path.join(folder, os.path.expanduser(path)) for folder in ("", data_folder))
        if not (path := next(filter(os.path.exists, places), None)):
            return "SELECT 'attaching would create it'"
    changed = dataclasses.replace(attachment, path=path, read_only=True)
    if getattr(changed, "options", None):
        changed.options = {name: value for name, value in changed.options.items() if name != "read_only"}
    return str(to_sql(changed))


def _adapter() -> Any:
    from dbt.adapters.factory import FACTORY

    (adapter,) = FACTORY.adapters.values()
    return adapter


def _forget_compilation(node: Any) -> None:
    """dbt would leave the ephemeral models out of a node that it compiles a second time."""
    if getattr(node, "compiled", False):
        node.compiled, node.extra_ctes_injected, node.extra_ctes, node._pre_injected_sql = False, False, [], None


def _run_test(adapter: Any, test: Any) -> list[Any]:
    """Run a compiled test after its header. Return its failures, and whether they warn and whether they fail."""
    config = test.config
    value, limit = config.fail_calc, "" if config.limit is None else f"LIMIT {config.limit}"
    judged = f"SELECT {value}, {value} {config.warn_if}, {value} {config.error_if}"
    _, table = adapter.execute(f"{config.sql_header}\n{judged} FROM ({test.compiled_code}\n{limit})", fetch=True)
    return list(table[0])


def _locate_seed(seed: Any, config: Any) -> None:
    """dbt keeps the folder of an earlier parse, and hashes no seed over 1 MB, so an edit would go unseen."""
    if seed.package_name == config.project_name:
        seed.root_path = config.project_root
    if seed.checksum.name == "path":
        with open(os.path.join(seed.root_path, seed.original_file_path), "rb") as file:
            seed.checksum = dataclasses.replace(seed.checksum, checksum=hashlib.file_digest(file, "sha256").hexdigest())


def _fields(node: Any) -> Json:
    whole = node.to_dict()
    return {name: whole[name] for name in _NODE_FIELDS if name in whole}


def _read_requests(requests: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)  # even in the middle of a query, which DuckDB then rolls back


def serve(*arguments: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a macro or a Python model may print
    requests = SimpleQueue[str]()
    Thread(target=_read_requests, args=[requests], daemon=True).start()
    gc.set_threshold(200_000)  # dbt makes so many objects that collecting would take a third of a parse
    dbt = Dbt(*arguments)
    gc.freeze()
    while True:
        method, *given = json.loads(requests.get())
        try:
            reply = {"result": getattr(dbt, method)(*given)}
        except Exception as error:  # noqa: BLE001 (the parent shows it)
            reply = {"error": str(error)}
        print(json.dumps(reply, default=str), file=replies, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
