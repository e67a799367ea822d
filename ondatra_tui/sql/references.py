"""Finds the tables, files and functions in a query's parse tree. Handles the trees of DuckDB 1.5 and 2."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ondatra_tui import __version__
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.redaction import redact
from ondatra_tui.sql.parser import ONE_QUERY, Node, parse
from ondatra_tui.sql.vocabulary import (
    FILE_READERS,
    GENERATORS,
    ORDERED_AGGREGATES,
    PURE_FUNCTIONS,
    TYPES,
    UNORDERED_AGGREGATES,
)

CURSOR_VARIABLE = "incr_last_value"

_EDITS_KEPT = 200
_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_FILE_SCHEME = r"^file:(//localhost(?=/)|//|(?=/))"
_SPATIAL_FILE = r"(?i)\.(shp|gpkg|geojson|json|fgb|kml|gpx|pbf|xlsx|zip)$"
_DATA_FILE = r"(?i)[^./]\.(csv|tsv|txt|parquet|json|jsonl|ndjson|xlsx)(\.gz|\.zst)?$"
_WRITES = {"DELETE_QUERY_NODE", "INSERT_QUERY_NODE", "UPDATE_QUERY_NODE", "MERGE_QUERY_NODE", "COPY_QUERY_NODE"}


class Dependencies(NamedTuple):
    """What a query or a check refers to, in sorted order. `Config.resolve` adds what its macros refer to."""

    tables: tuple[str, ...] = ()  # as `schema.name`, in lower case
    bare_tables: tuple[str, ...] = ()  # names without a schema; they are in `tables` too, under main
    catalog_tables: tuple[str, ...] = ()
    """Tables named as `catalog.schema.name`. Linking adds those of the project's own database to `tables`."""
    files: tuple[str, ...] = ()  # paths or globs
    functions: tuple[str, ...] = ()
    unknown_functions: tuple[str, ...] = ()  # scalar ones not known to be pure: macros, the clock, extensions
    table_functions: tuple[str, ...] = ()  # those with unknown input: macros, or readers of unwatchable sources
    arguments: tuple[str, ...] = ()  # the arguments of those two kinds; each may name a table or a file
    types: tuple[str, ...] = ()  # the types that are not built in
    volatile: bool = False  # whether an input cannot be tracked, such as the clock, a URL or a variable
    ordered: bool = False  # whether the result depends on stored row order, as with LIMIT and no ORDER BY
    macros: tuple[str, ...] = ()  # those of config/ that it calls, in dependency order
    macro_digest: str = ""

    @property
    def has_inputs(self) -> bool:
        return bool(self.tables or self.catalog_tables or self.files or self.macros or self.volatile)

    def __or__(self, other: "Dependencies") -> "Dependencies":
        fields: zip[tuple[Any, Any]] = zip(self, other, strict=True)
        return Dependencies._make(tuple(sorted({*a, *b})) if isinstance(a, tuple) else a or b for a, b in fields)


class ParseCache:
    """Each query's dependencies, by a hash of its text. Losing an entry costs only time."""

    def __init__(self) -> None:
        self._entries: dict[str, Dependencies] = {}
        self._used: set[str] = set()
        self._room: float = _EDITS_KEPT

    def get(self, sql: str, read: Callable[[str], Dependencies]) -> Dependencies:
        if len(self._used) >= self._room:  # each save brings a new query, and a watcher must not grow with them
            self._entries, self._used, self._room = {}, set(), _EDITS_KEPT
        self._used.add(key := digest(sql))
        if not (found := self._entries.get(key)):
            found = read(sql)
            if all(redact(argument) == argument for argument in found.arguments):  # the cache is saved to a file
                self._entries[key] = found
        return found

    @contextmanager
    def persisted_to(self, path: Path) -> Iterator[None]:
        """Load the cache from a file while a whole project is read, then save the entries that were used."""
        # Another installation may parse a query differently, even with the same version number.
        sources = Path(__file__), Path(__file__).with_name("vocabulary.py")
        edition, stored = f"{__version__} {[source.stat().st_mtime_ns for source in sources]}", {}
        with suppress(OSError, msgspec.DecodeError, KeyError):
            stored = msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, Dependencies]])[edition]
        self._entries, self._used, self._room = self._entries | stored, set(), math.inf
        try:
            yield
        finally:
            self._room = len(self._used) + _EDITS_KEPT
        used = {key: self._entries[key] for key in self._entries.keys() & self._used}
        if not used.keys() <= stored.keys():
            with suppress(OSError, UnicodeError):
                path.write_bytes(msgspec.json.encode({edition: used}))


PARSE_CACHE = ParseCache()


def table_key(*parts: str) -> str:
    return ".".join(parts if len(parts) > 1 else ("main", *parts)).lower()


def is_data_file(text: str) -> bool:
    """Whether a string that was passed to a macro looks like a local path."""
    return "://" not in text and re.search(_DATA_FILE, text) is not None


def references(sql: str) -> Dependencies:
    """Find a query's references. Raise unless `sql` is one read-only query."""
    return PARSE_CACHE.get(sql, lambda sql: _Reader().read(sql))


class _Reader:
    """Collects references from a query, and from those that it passes to `query`."""

    def __init__(self) -> None:
        self.names: defaultdict[str, set[str]] = defaultdict(set)  # by field of `Dependencies`
        self.volatile = False
        self.ordered = False

    def read(self, sql: str) -> Dependencies:
        """Add a query's references, and return all that have been collected."""
        pending: list[tuple[Any, frozenset[str]]] = [(parse(sql), frozenset())]
        while pending:
            node, ctes = pending.pop()
            if isinstance(node, dict):
                pending += self._visit(node, ctes)
            elif isinstance(node, list):
                pending += [(item, ctes) for item in node]
        names: dict[str, Any] = {field: tuple(sorted(values - {""})) for field, values in self.names.items()}
        return Dependencies(**names, volatile=self.volatile, ordered=self.ordered)

    def _visit(self, node: Node, ctes: frozenset[str]) -> Iterator[tuple[Any, frozenset[str]]]:
        """Note what this node names, and yield its children, each with the CTEs that it can see."""
        for cte in node.get("cte_map", {}).get("map", ()):
            yield cte["value"], ctes
            ctes |= {cte["key"].lower()}
        match node.get("type"):
            case str(kind) if kind in _WRITES:
                raise InputError(ONE_QUERY)
            case "RECURSIVE_CTE_NODE":
                yield node["left"], ctes
                yield node["right"], ctes | {node["cte_name"].lower()}
                return
            case "BASE_TABLE":
                names = [node[key] for key in ("catalog_name", "schema_name", "table_name") if node.get(key)]
                self._table(node.get("qualified_name", {}).get("path", names), ctes)
            case "TABLE_FUNCTION":
                self._table_function(node["function"], ctes)
                yield _arguments(node["function"]), ctes
                node = {key: child for key, child in node.items() if key != "function"}
            case "VALUE_PARAMETER":
                self.volatile |= node["identifier"].lower() != CURSOR_VARIABLE
            case "TYPE":
                self._type(node["type_name"])
            case "UNBOUND_TYPE_INFO" | "USER_TYPE_INFO" if name := node.get("name") or node.get("user_type_name"):
                self._type(name)
            case "SHOW_REF":
                self.volatile |= "query" not in node
            case "COLUMN_REF":
                self.volatile |= node["column_names"][0].lower() in _CLOCK_WORDS
        if "function_name" in node:
            self._function(node)
        self.ordered |= _depends_on_order(node)
        if "sample" in node:
            self.volatile |= node["sample"].get("seed", -1) == -1
        yield from ((child, ctes) for key, child in node.items() if key != "cte_map" and type(child) in (dict, list))

    def _table(self, parts: list[str], ctes: frozenset[str]) -> None:
        if len(parts) == 1 and parts[0].lower() in ctes:
            return
        if len(parts) == 1 and any(mark in parts[0] for mark in "./*"):
            self._file(parts[0])
        else:
            self.names["catalog_tables" if len(parts) > 2 else "tables"].add(table_key(*parts))
            if len(parts) == 1:
                self.names["bare_tables"].add(parts[0].lower())

    def _file(self, path: str) -> None:
        path = re.sub(_FILE_SCHEME, "", path)
        if "://" in path:
            self.volatile = True
        else:
            self.names["files"].add(path)

    def _type(self, name: str) -> None:
        if name.lower().partition(" ")[0] not in TYPES:
            self.names["types"].add(name.lower())

    def _function(self, call: Node) -> None:
        name = call["function_name"].lower()
        self.names["functions"].add(name)
        if name.isidentifier() and name not in PURE_FUNCTIONS:
            self.names["unknown_functions"].add(name)
            # A scalar macro can hand a string on to query_table. Other strings may be keys, and are not kept.
            texts = (text for argument in _arguments(call) for text in _texts([argument]) or ())
            self.names["arguments"].update(text for text in texts if "." in text or text.isidentifier())
        elif name == "getvariable":
            self.volatile |= [text.lower() for text in _texts(_arguments(call)[:1]) or ()] != [CURSOR_VARIABLE]
        elif name == "age":
            self.volatile |= len(_arguments(call)) == 1

    def _table_function(self, call: Node, ctes: frozenset[str]) -> None:
        name = call.get("function_name", "").lower()
        self.names["functions"].add(name)
        if name in GENERATORS:
            return
        texts = _texts(_arguments(call)[:1])
        if name in FILE_READERS and texts is not None:
            for path in texts:
                self._file(path)
                # Many of GDAL's formats are spread over files that the query does not name.
                self.volatile |= name.startswith("st_") and not re.search(_SPATIAL_FILE, path)
        elif name == "query_table" and texts is not None:
            for text in texts:
                self._table([text] if "/" in text else text.replace('"', "").split("."), ctes)
        elif name == "query" and texts:
            self.read(texts[0])
        else:
            self.names["table_functions"].add(name)
        if name not in FILE_READERS:
            for argument in _arguments(call):
                self.names["arguments"].update(_texts([argument]) or [".".join(argument.get("column_names", ()))])


def _depends_on_order(node: Node) -> bool:
    """Whether this node takes rows in the order that they come in, without an ORDER BY of its own."""
    if modifiers := node.get("modifiers"):
        kinds = [modifier.get("type", "") for modifier in modifiers if isinstance(modifier, dict)]
        picks_rows = any("LIMIT" in kind for kind in kinds) or any("distinct_on_targets" in item for item in modifiers)
        if picks_rows and "ORDER_MODIFIER" not in kinds:
            return True
    if node.get("class") == "WINDOW":
        is_total = node["function_name"].lower() in UNORDERED_AGGREGATES and "ROWS" not in node["start"] + node["end"]
        return not (is_total or node.get("orders") or node.get("arg_orders"))
    if node.get("class") == "COLUMN_REF":
        return bool(node["column_names"][-1].lower() == "rowid")
    if node.get("function_name", "").lower() in ORDERED_AGGREGATES:
        return not node.get("order_bys", {}).get("orders")
    return "sample" in node or node.get("ref_type") == "POSITIONAL"


def _arguments(call: Node) -> list[Node]:
    return call.get("children") or [argument["expression"] for argument in call.get("arguments", ())]


def _texts(expressions: list[Node]) -> list[str] | None:
    """The strings in these constants and lists of constants, or None if anything is computed."""
    texts: list[str] = []
    for expression in expressions:
        if expression.get("class") == "CONSTANT":
            texts.append(str(expression.get("literal", {}).get("text") or expression.get("value", {}).get("value", "")))
        elif expression.get("function_name") == "list_value" and (items := _texts(_arguments(expression))) is not None:
            texts += items
        else:
            return None
    return texts
