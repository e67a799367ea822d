"""Loads a project's models and links them into a dependency graph."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

from ondatra_tui.hashing import digest
from ondatra_tui.project.catalog import Catalog, Resolver
from ondatra_tui.project.config import Config, load_config
from ondatra_tui.project.files import FileStamp, Latest, file_stamps, list_files, sql_files
from ondatra_tui.project.graph import Edges, cycle_through, in_order, reachable, reversed_edges
from ondatra_tui.project.model import ImportedCheck, Model, ModelError
from ondatra_tui.project.native import read_model
from ondatra_tui.project.verdicts import IncidentVerdict, JudgedDays, Verdicts
from ondatra_tui.sql.references import Dependencies
from ondatra_tui.text import and_more


@dataclass(frozen=True, eq=False)
class Project:
    """A project's config, models and dependency graph."""

    root: Path
    config: Config
    models: Mapping[str, Model]  # by key, in dependency order
    parents: Edges  # the parents that must be ok first: models that its query, constraints and audits name
    run_after: Edges  # the parents, plus the models that its warnings name where that makes no cycle
    catalog: Catalog
    unlinked: Mapping[str, Model]  # the models as their files alone describe them
    typed_verdicts: Verdicts = field(default_factory=Verdicts)  # incidents.toml, with the models' names as typed
    locate: Callable[[str], Path] | None = None  # under --from, it gives `folder_of`

    def folder_of(self, pattern: str) -> Path:
        """The folder in which a data file's path or a glob is looked up."""
        return self.locate(pattern) if self.locate else self.root

    def with_catalog(self, catalog: Catalog) -> "Project":
        """Return the project, linked against a database that holds these objects."""
        return self if catalog == self.catalog else self._relinked(catalog, self.unlinked)

    def with_model(self, model: Model) -> "Project":
        """Return the project as it would be with this model's file saved."""
        return self._relinked(self.catalog, {**self.unlinked, model.key: model})

    def _relinked(self, catalog: Catalog, unlinked: Mapping[str, Model]) -> "Project":
        linked = link_models(self.root, self.config, catalog, unlinked.values())
        return replace(linked, typed_verdicts=self.typed_verdicts, locate=self.locate)

    @cached_property
    def verdicts(self) -> Verdicts:
        """The verdicts on incidents, from incidents.toml."""
        return self.typed_verdicts.resolved(self.models)

    @cached_property
    def judged_days(self) -> Mapping[str, Mapping[date, JudgedDays]]:
        """For each model, the entry that covers each day: its own, or else one from upstream."""
        own: dict[str, dict[date, JudgedDays]] = {key: {} for key in self.models}
        for entry in self.verdicts.entries:
            own[entry.model] |= dict.fromkeys(entry.days, entry)
        judged: dict[str, dict[date, JudgedDays]] = {}
        for key in self.models:
            upstream = {day: entry for parent in self.parents[key] for day, entry in judged.get(parent, {}).items()}
            judged[key] = upstream | own[key]
        return judged

    def real_days(self, key: str) -> frozenset[date]:
        """The days that incidents.toml calls real incidents, of this model or of one upstream."""
        judged = self.judged_days.get(key, {})
        return frozenset(day for day, entry in judged.items() if entry.verdict is IncidentVerdict.REAL)

    @cached_property
    def schemas(self) -> set[str]:
        return {model.schema.lower() for model in self.models.values()}

    @cached_property
    def order_matters(self) -> set[str]:
        """The models whose result depends on the order of their inputs' rows, and all that pass rows on to them."""
        return self.upstream(key for key, model in self.models.items() if model.reads.ordered)

    @cached_property
    def children(self) -> Edges:
        return reversed_edges(self.parents)

    @cached_property
    def feeders(self) -> Edges:
        """For each incremental model, the models that its query reads, directly or through tables and views."""
        staging = {key: model.reads.tables for key, model in self.models.items() if not model.kind.is_incremental}
        reads = {key: () if key in staging else model.reads.tables for key, model in self.models.items()}
        return {key: sorted((reachable(staging, tables) & reads.keys()) - {key}) for key, tables in reads.items()}

    @cached_property
    def fed(self) -> Edges:
        return reversed_edges(self.feeders)

    @cached_property
    def read_models(self) -> set[str]:
        """The models that another one names, in its query or in a check."""
        named = ((key, reads) for key, model in self.models.items() for reads in model.all_reads)
        return {table for key, reads in named for table in reads.tables if table != key}

    @cached_property
    def file_readers(self) -> Mapping[str, set[str]]:
        """For each data file, golden file and glob, the models that read it."""
        readers: dict[str, set[str]] = {}
        for key, model in self.models.items():
            for pattern in (pattern for reads in model.all_reads for pattern in reads.files):
                readers.setdefault(pattern, set()).add(key)
        return readers

    @cached_property
    def lineages(self) -> Mapping[str, str]:
        """For each model, a hash of its own logic and all upstream logic."""
        lineages: dict[str, str] = {}
        for key, model in self.models.items():
            # The hash is stored, so a source that is found only through the catalog must not change it.
            named = self.unlinked[key].reads.tables
            tables = (table for table in model.reads.tables if table in named or table in self.models)
            logic = model.logic_hash + model.quarantine_hash
            lineages[key] = digest(logic, *(lineages.get(table, "") for table in tables))
        return lineages

    def upstream(self, keys: Iterable[str]) -> set[str]:
        return reachable(self.parents, keys)

    def downstream(self, keys: Iterable[str]) -> set[str]:
        return reachable(self.children, keys)

    def affected_by(self, keys: Set[str]) -> set[str]:
        """These models, all downstream, and those with a warning that names any of them."""
        downstream = self.downstream(keys & self.models.keys())
        changed = downstream | set(keys)
        checks = ((key, reads) for key, model in self.models.items() for reads in model.check_reads.values())
        return downstream | {key for key, reads in checks if changed.intersection(reads.tables)}

    def edited_since(self, old: "Project | None") -> set[str]:
        """The models whose file was changed, added or removed, and those whose parents or verdicts changed."""
        if old is self:
            return set()
        if not old or old.config is not self.config or not set(self.verdicts.problems) <= set(old.verdicts.problems):
            return set(self.models)
        judged = {entry.model for entry in set(old.verdicts.entries) ^ set(self.verdicts.entries)}
        return judged | {
            key
            for key in self.models.keys() | old.models.keys()
            if (old.models.get(key), old.parents.get(key)) != (self.models.get(key), self.parents.get(key))
        }

    def macros_for(self, reads: Dependencies) -> list[str]:
        """The macros that a query calls, and those behind the views that it reads."""
        if not self.config.macros:
            return []
        return self.config.needed({name for own in self.through_views(reads) for name in own.macros})

    def through_views(self, reads: Dependencies) -> list[Dependencies]:
        """What a query reads, and what the views and external models behind it do."""
        views = reachable(self._view_inputs, reads.tables) & self._view_inputs.keys()
        return [reads, *(self.models[key].reads for key in views)]

    @cached_property
    def _view_inputs(self) -> Edges:
        return {key: model.reads.tables for key, model in self.models.items() if not model.kind.stores_rows}


def link_models(root: Path, config: Config, catalog: Catalog, read: Iterable[Model]) -> Project:
    """Resolve what each model reads, and put the models in order. Those in a cycle get an error."""
    unlinked = _by_key(read)
    resolver = Resolver(config, catalog, unlinked)
    models = {key: resolver.model(model) for key, model in unlinked.items()}
    named = {key: [*model.reads.tables, *_checked_tables(model, blocking=True)] for key, model in models.items()}
    needs = {key: [table for table in dict.fromkeys(tables) if table in models] for key, tables in named.items()}
    order = in_order(needs)
    cycles = {key: cycle for key in models.keys() - order if (cycle := cycle_through(needs, key))}
    for key, cycle in cycles.items():
        models[key] = replace(models[key], problem=_cycle_problem([models[step] for step in cycle]))
    follows = {key: [] if key in cycles else list(targets) for key, targets in needs.items()}
    for key, model in models.items():
        for table in _checked_tables(model, blocking=False):
            if table in models and key not in reachable(follows, [table]):
                follows[key].append(table)
    order = order if follows == needs else in_order(follows)
    return Project(root, config, {key: models[key] for key in order}, needs, follows, catalog, unlinked)


def _cycle_problem(cycle: list[Model]) -> ModelError:
    """Build the error for the cycle's first model, which is also its last."""
    names = [model.name for model in cycle]
    shown = names if len(names) <= 12 else [*names[:8], "…", *names[-3:]]
    message = f"a cycle: {' → '.join(shown)}"
    if len(cycle) == 2:
        return ModelError(
            f"{message}. A model cannot read its own table. To load only new rows, give it @kind: append or merge "
            "and @incremental, and filter on getvariable('incr_last_value')"
        )
    for model, needed in pairwise(cycle):
        checks = (check for check in model.checks if check.blocking and needed.key in model.reads_of(check).tables)
        if needed.key not in model.reads.tables and (check := next(checks, None)):
            return ModelError(
                f"{message}. The {check.level} at {model.place_of(check)} reads {needed.name}, "
                "which is downstream. A @warning may look downstream",
                check.line if model is cycle[0] else None,
            )
    return ModelError(message)


def _checked_tables(model: Model, *, blocking: bool) -> list[str]:
    """Return the other tables that a model's warnings name, or those that its constraints and audits name."""
    if not model.check_reads:
        return []
    # An imported check may look downstream whatever its level, so it has to be ordered like a warning.
    checks = (check for check in model.checks if (check.blocking and not isinstance(check, ImportedCheck)) == blocking)
    return [table for check in checks for table in model.reads_of(check).tables if table != model.key]


def _links(model: Model) -> object:
    return model.reads.tables, _checked_tables(model, blocking=True), _checked_tables(model, blocking=False)


def _by_key(read: Iterable[Model]) -> dict[str, Model]:
    groups: dict[str, list[Model]] = {}
    for model in read:
        groups.setdefault(model.key, []).append(model)
    models = {key: first for key, (first, *_) in groups.items()}
    for key, twins in groups.items():
        if len(twins) > 1:
            problem = ModelError(f"{' and '.join(twin.path for twin in twins)} both build {key}; rename one")
            for twin in twins:
                own = key if twin is twins[0] else f"{key} ({twin.path})"
                models[own] = replace(twin, key=own, problem=problem)
    return models


class Loader:
    """Reloads a project of plain SQL files, reading only those that changed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._config = Latest[Config]()
        self._read: dict[str, tuple[FileStamp | None, Model]] = {}
        self._project: Project | None = None

    def load(self, catalog: Catalog | None = None) -> Project:
        """Return the project as its files are now, and the same object while they are unchanged."""
        catalog = catalog or Catalog()
        config = self._config.get(self._stamps("config"), partial(load_config, self.root))
        if self._project and self._project.config is not config:
            self._read, self._project = {}, None
        read = {}
        for path, stamp in self._stamps("models").items():
            known = self._read.get(path)
            read[path] = known if known and known[0] == stamp else (stamp, read_model(self.root, path, config))
        if self._project is None or read != self._read:
            models = (model for _, model in read.values())
            self._project = self._relinked(read) or link_models(self.root, config, catalog, models)
        self._read, self._project = read, self._project.with_catalog(catalog)
        return self._project

    def folders(self) -> list[str]:
        """The folders to watch, relative to the project."""
        return ["models", "config"]

    def files(self) -> list[str]:
        """The files from which the project is read, relative to it."""
        return [path for folder in self.folders() for path in sql_files(self.root, folder)]

    def warnings(self) -> list[str]:
        """What the user should be told once about the project as a whole."""
        ignored = list(list_files(self.root, "models", ".py"))
        more = and_more(len(ignored), 1)
        return [f"ignoring {ignored[0]}{more}: a model is a .sql file, and Python is not run"] if ignored else []

    def close(self) -> None:
        """Do nothing: no other program is involved."""

    def _relinked(self, read: Mapping[str, tuple[FileStamp | None, Model]]) -> Project | None:
        """Link the models, reusing the previous graph if the save did not change it."""
        project = self._project
        if project is None or read.keys() != self._read.keys():
            return None
        pairs = [(self._read[path][1], new) for path, (_, new) in read.items() if new is not self._read[path][1]]
        if any(project.models.get(old.key) is not old or _links(old) != _links(new) for old, new in pairs):
            return None
        resolver = Resolver(project.config, project.catalog, project.unlinked)
        if any(resolver.model(new) is not new for _, new in pairs):
            return None
        edited = {new.key: new for _, new in pairs}
        return replace(project, models={**project.models, **edited}, unlinked={**project.unlinked, **edited})

    def _stamps(self, folder: str) -> dict[str, FileStamp | None]:
        return file_stamps(self.root, sql_files(self.root, folder))
