"""Makes an external model of each node in dbt's manifest that has a table."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ondatra_tui.checks.check import Level, Rule
from ondatra_tui.errors import InputError
from ondatra_tui.project.config import Config
from ondatra_tui.project.dbt.builds import CopyBuild, TargetBuild
from ondatra_tui.project.dbt.manifest import Json, Manifest, own_sql_hash
from ondatra_tui.project.dbt.tests import DataTest, freshness_checks, unit_test_check
from ondatra_tui.project.files import read_sql
from ondatra_tui.project.graph import reachable
from ondatra_tui.project.model import DbtNode, ImportedCheck, Kind, Model, ModelError
from ondatra_tui.project.native import Directive, directives, quarantine_problems, rule_reads, with_checks
from ondatra_tui.sql.references import Dependencies, table_key
from ondatra_tui.sql.tokens import tokenize_template
from ondatra_tui.text import did_you_mean, one_line

_COMPUTED_ON_READ = {"view", "ephemeral", "table_function"}
_NO_TABLE = "that model has no table to check, as it is ephemeral or a function; move the check to one that reads it"
_HEADING = re.compile(r"^\s*(\w+ Error( in .*)?\n\s*)+")
_PLACE = re.compile(r"(?m)^\s*line (?P<line>\d+)$|^\s*LINE \d+: (?:\.\.\.)?(?P<code>.+?)(?:\.\.\.)?$")


class ManifestReader:
    """Reads the models of one manifest as they are in the target, but for what `build` has done."""

    def __init__(self, root: Path, manifest: Manifest, config: Config, build: CopyBuild) -> None:
        self.root, self.manifest, self.config, self.build = root, manifest, config, build
        relations = {key: manifest.relation(key) for key in filter(manifest.has_table, manifest.parents)}
        own = {table_key(*name) for database, *name in relations.values() if database == manifest.database}
        self._names: dict[str, tuple[str, str]] = {}  # the model's schema and table, for each node that has a table
        for key, (database, schema, table) in relations.items():
            clashes = database != manifest.database and table_key(schema, table) in own
            self._names[key] = f"{database}__{schema}" if clashes else schema, table

    def models(self, parse_failures: Mapping[str, str], in_target: Mapping[str, TargetBuild]) -> Iterator[Model]:
        manifest, build = self.manifest, self.build
        errors = {**build.failures, **parse_failures}
        failures = {host: errors[key] for key in manifest.nodes.keys() & errors for host in self._hosts(key)}
        inlined = [key for key in manifest.parents if key.startswith("model.") and key not in self._names]
        attached = self._by_model([*manifest.tests, *inlined, *manifest.unit_tests])
        for name, nodes in self._by_model(sorted(self._names)).items():  # a source may name a seed's or model's table
            key, node = nodes[0], manifest.nodes[nodes[0]]
            model, caveat = self._with_comments(self._model(key)), ""
            model = self._with_imported_checks(model, key, [*attached[name], *nodes])
            if message := failures.get(key):
                model = replace(model, problem=_dbt_problem(message, model.text))
            if key in build.hashes:
                model = replace(model, logic_hash=build.hashes[key])
            elif key.startswith("model.") and key in in_target and in_target[key].sql_hash != own_sql_hash(node):
                # The edit counts once it is built, or its rows would pass for new data.
                model = replace(model, logic_hash=in_target[key].logic_hash)
                caveat = f"{model.path} was edited after dbt built it, so the checks judge the older version"
                caveat += f"; run `dbt run -s {node['name']}+`"
            if key in build.left_out:
                why = "keeps past states" if node["resource_type"] == "snapshot" else "writes outside the database"
                caveat = f"it {why}, so it is not built in the copy, and the edit is not tried on it"
            aliases = tuple(alias.lower() for other in nodes for alias in _aliases(manifest.nodes[other]))
            dbt = DbtNode(key, aliases, _build_hint(node), caveat, key in failures, key in build.hashes)
            yield replace(model, dbt=dbt)

    def _by_model(self, keys: list[str]) -> defaultdict[str, list[str]]:
        """Group these nodes by the model on which their checks are shown."""
        groups = defaultdict(list)
        for key in keys:
            if hosts := self._hosts(key):
                groups[self._model_key(hosts[0])].append(key)
        return groups

    def _hosts(self, key: str) -> list[str]:
        """The nodes with a table on which this one's errors are shown: itself, or the nearest that read it."""
        manifest = self.manifest
        own = DataTest(manifest, key).host if key.startswith("test.") else manifest.unit_tests.get(key, key)
        return manifest.nearest_tables([own], manifest.children) if own else []

    def _model_key(self, key: str) -> str:
        return table_key(*self._names[key])

    def _model(self, key: str) -> Model:
        manifest, relation = self.manifest, self.manifest.relation(key)
        parents = set(map(self._model_key, manifest.nearest_tables(manifest.parents[key], manifest.parents)))
        return Model(
            self._model_key(key),
            *self._names[key],
            manifest.path(key),
            kind=Kind.EXTERNAL,
            description=" ".join(manifest.nodes[key].get("description", "").split()),
            reads=Dependencies(tuple(sorted(parents - {self._model_key(key)}))),
            logic_hash=manifest.logic_hash(key),
            source=() if relation[0] == manifest.database else relation,
            catalog=relation[0] if relation[1].lower() in manifest.database_names else "",
        )

    def _with_comments(self, model: Model) -> Model:
        """Add the file's text, and the checks in its comments."""
        if not model.path.endswith(".sql"):
            return model
        try:
            text = read_sql(self.root / model.path)
        except InputError as error:
            return replace(model, problem=ModelError(str(error), error.line))
        given = list(filter(_is_a_check, directives(text, tokenize_template(text))))
        model, problems = with_checks(replace(model, text=text), given, self.config)
        return replace(model, problem=next(iter(problems + quarantine_problems(model)), None))

    def _with_imported_checks(self, model: Model, host: str, nodes: list[str]) -> Model:
        checks, check_reads = list(model.checks), dict(model.check_reads)
        for key in nodes:
            for check in self._checks_of(key):
                checks.append(check)
                if check.rule and check.rule.expressions and (reads := self._reads(check.rule, key, host)).has_inputs:
                    check_reads[check.rule.metric.key] = reads
        return replace(model, checks=tuple(checks), check_reads=check_reads)

    def _checks_of(self, key: str) -> Iterator[ImportedCheck]:
        """The checks that a node adds to the model on which it is shown."""
        manifest = self.manifest
        match manifest.nodes[key]["resource_type"]:
            case "test":
                yield from DataTest(manifest, key).checks()
            case "unit_test":
                yield unit_test_check(manifest, key, self.build.outcomes.get(key))
            case "source":
                yield from freshness_checks(manifest, key)
            case "model" if key not in self._names:  # the checks in its file would otherwise go unjudged in silence
                path, name = manifest.path(key), manifest.nodes[key]["name"]
                for check in self._with_comments(Model(key, "", name, path)).checks:
                    fields = Level.WARNING, check.text, None, None, _NO_TABLE
                    yield ImportedCheck(*fields, path=path, name=name, how_to_change=_NO_TABLE)

    def _reads(self, rule: Rule, test: str, host: str) -> Dependencies:
        """What a test reads. A view that is not upstream may be measured after the test, so its sources count too."""
        try:
            reads = rule_reads(rule, self.config)
        except InputError:  # measuring it will report the error
            reads = Dependencies(volatile=True)
        manifest = self.manifest
        named = manifest.parents.keys() & manifest.depends_on(test)
        others = named - reachable(manifest.parents, [host])
        views = [key for key in others if manifest.nodes[key]["config"].get("materialized") in _COMPUTED_ON_READ]
        tables = map(self._model_key, filter(manifest.has_table, reachable(manifest.parents, views)))
        return reads._replace(tables=tuple(sorted({*reads.tables, *tables})), volatile=reads.volatile or bool(views))


def _is_a_check(directive: Directive) -> bool:
    """A dbt model may have other `-- @name:` comments, which are not ours to judge. A misspelt level is."""
    return directive.name in tuple(Level) or bool(did_you_mean(directive.name, list(Level), 0.8))


def _aliases(node: Json) -> list[str]:
    if node["resource_type"] == "source":
        name = f"{node['source_name']}.{node['name']}"
        return [name, f"source:{name}", f"source:{node['source_name']}"]
    return [node["name"], *([f"{node['name']}.v{node['version']}"] if node.get("version") else [])]


def _build_hint(node: Json) -> str:
    if node["resource_type"] == "source":
        return f"It is dbt's source {node['source_name']}.{node['name']}, which another program has to load."
    return f"Build it with `dbt build -s +{node['name']}`."


def _renders_to(row: str, code: str) -> bool:
    """Whether a line of the template could have given this compiled SQL. Each `{{ }}` stands for any text."""
    literals = re.split(r"\{\{.*?\}\}", row.strip())
    return code in row or (any(literals) and bool(re.fullmatch(".*".join(map(re.escape, literals)), code)))


def _dbt_problem(message: str, text: str) -> ModelError:
    """Place dbt's error in the model's file. DuckDB counts lines in the compiled SQL, so find the quoted one."""
    message, line = _HEADING.sub("", message), None
    if place := _PLACE.search(message):
        code = (place["code"] or "").strip()
        quoted = [number for number, row in enumerate(text.split("\n"), 1) if code and _renders_to(row, code)]
        line = int(place["line"]) if place["line"] else quoted[0] if len(quoted) == 1 else None
        message = message[: place.start()]
    return ModelError(f"dbt: {one_line(' '.join(message.split()), 600)}", line)
