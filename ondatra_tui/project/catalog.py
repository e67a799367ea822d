"""Resolves the inputs that depend on the database: its own name, and the views and macros that others stored in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from ondatra_tui.errors import InputError
from ondatra_tui.project.config import Config
from ondatra_tui.project.model import Model
from ondatra_tui.sql.references import Dependencies, references, table_key


@dataclass(frozen=True)
class Catalog:
    """The objects in the database that no model builds."""

    name: str = ""  # in lower case
    sources: Mapping[str, str] = field(default_factory=dict)
    """Other programs' tables and views by key, each view with its query."""
    macros: Mapping[str, list[str]] = field(default_factory=dict)  # the body of each overload, as a query
    attached_views: Mapping[str, str] = field(default_factory=dict)
    """The queries of the views in the databases that config/ attaches, by `catalog.schema.name`."""

    @cached_property
    def files(self) -> list[str]:
        """The paths and globs that the views and macros read."""
        queries = chain(self.sources.values(), self.attached_views.values(), *self.macros.values())
        return sorted({pattern for query in queries if query for pattern in _stored_references(query).files})


class Resolver:
    """Finds the tables and files that a model really reads, as DuckDB will."""

    def __init__(self, config: Config, catalog: Catalog, models: Mapping[str, Model]) -> None:
        self.config = config
        self.catalog = catalog
        self.models = models
        self._schemas = {key.partition(".")[0] for key in (*models, *catalog.sources)}
        self._attached_views = {_short(name): name for name in catalog.attached_views}
        self._checked_by: dict[str, set[str]] = {}  # by a table's short name, the external models that check it
        for key, model in models.items():
            if model.kind.is_external:
                self._checked_by.setdefault(_short(self._located(model).relation_key), set()).add(key)

    def model(self, model: Model) -> Model:
        """Return the model with all of its inputs, or the same object if it names them all itself."""
        model = self._located(model)
        reads = self._followed(model.reads, model, model.schema.lower() if model.kind.is_view else "main")
        check_reads = {key: self._followed(value, model, "main") for key, value in model.check_reads.items()}
        if reads == model.reads and check_reads == model.check_reads:
            return model
        return replace(model, reads=reads, check_reads=check_reads)

    def _located(self, model: Model) -> Model:
        """Take the database's own name off an external model's @table."""
        source, name = model.source, self.catalog.name
        may_have_catalog = len(source) == 3 or (len(source) == 2 and name not in self._schemas)
        return replace(model, source=source[1:]) if may_have_catalog and source[0].lower() == name else model

    def _followed(self, reads: Dependencies, model: Model, schema: str) -> Dependencies:
        tables: set[str] = set()
        files: set[str] = set()
        seen: set[str] = set()
        volatile = ordered = False
        pending = [(reads, schema)]
        if model.kind.is_external and reads is model.reads:
            table = model.relation_key
            if query := self.catalog.sources.get(table):
                pending.append((self._stored(query), table.partition(".")[0]))
            if table != model.key and table in self.models:
                tables.add(table)
            tables |= self._checkers(self._behind(table)) - {model.key}
        while pending:
            current, schema = pending.pop()
            named, elsewhere = self._tables(current, model, schema)
            macros = self.catalog.macros.keys() & current.functions
            views = [key for key in named - tables if key not in self.models and self.catalog.sources.get(key)]
            pending += [(self._stored(self.catalog.sources[key]), key.partition(".")[0]) for key in views]
            pending += [(self._stored(body), "main") for name in macros - seen for body in self.catalog.macros[name]]
            seen |= macros
            tables |= named
            files.update(current.files)
            volatile |= current.volatile or elsewhere or bool(macros)
            ordered |= current.ordered
        return reads._replace(
            tables=tuple(sorted(tables)), files=tuple(sorted(files)), volatile=volatile, ordered=ordered
        )

    def _tables(self, reads: Dependencies, model: Model, schema: str) -> tuple[set[str], bool]:
        """Return the keys of the tables that a query names, and whether it names any in another database."""
        prefix = f"{self.catalog.name}."
        own = [name.removeprefix(prefix) for name in reads.catalog_tables if name.startswith(prefix)]
        arguments = reads.arguments if reads.table_functions or self.catalog.macros.keys() & reads.functions else ()
        passed = {self._without_catalog(table_key(*name.split("."))) for name in arguments} - {model.key}
        tables = {*own, *map(self._without_catalog, reads.tables), *filter(self._exists, passed)}
        for name in reads.bare_tables if schema != "main" else ():
            # DuckDB looks in a view's own schema first.
            if (near := table_key(schema, name)) != model.key and self._exists(near):
                tables.add(near)
                if not self._exists(table_key(name)):
                    tables.discard(table_key(name))
        if self._checked_by:
            tables |= self._checkers([*tables, *reads.catalog_tables]) - {model.key}
        return tables, len(own) < len(reads.catalog_tables)

    def _checkers(self, tables: list[str]) -> set[str]:
        """Return the external models that check these tables, or what lies behind them in an attached database."""
        seen: set[str] = set()
        while tables:
            if (table := _short(tables.pop())) not in seen:
                seen.add(table)
                tables += self._behind(table)
        return {key for table in seen for key in self._checked_by.get(table, ())}

    def _behind(self, table: str) -> list[str]:
        """If this is a view in an attached database, return what the names in its query can stand for."""
        if not (view := self._attached_views.get(_short(table))):
            return []
        catalog, schema, _ = view.split(".", 2)
        reads = self._stored(self.catalog.attached_views[view])
        return [
            *reads.catalog_tables,
            *(name if name.startswith(f"{catalog}.") else f"{catalog}.{name}" for name in reads.tables),
            *(f"{catalog}.{schema}.{name}" for name in reads.bare_tables),
        ]

    def _without_catalog(self, key: str) -> str:
        """In the database shop, `shop.t` is `main.t`, unless there is a schema of that name."""
        first, _, rest = key.partition(".")
        return table_key(*rest.split(".")) if first == self.catalog.name and first not in self._schemas else key

    def _exists(self, key: str) -> bool:
        return key in self.models or key in self.catalog.sources

    def _stored(self, query: str) -> Dependencies:
        return self.config.resolve(_stored_references(query))


def _stored_references(query: str) -> Dependencies:
    try:
        return references(query)
    except InputError:
        return Dependencies(volatile=True)


def _short(table: str) -> str:
    """Spell `shop.main.t` as `shop.t`, which DuckDB takes for the same table."""
    catalog, _, rest = table.partition(".")
    return f"{catalog}.{rest.removeprefix('main.')}"
