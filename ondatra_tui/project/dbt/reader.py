"""Makes an external model of each node in dbt's manifest that has a table."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.errors import InputError
from ondatra_tui.project.config import Config
from ondatra_tui.project.dbt.builds import CopyBuild, TargetBuild
from ondatra_tui.project.dbt.manifest import Json, Manifest, own_sql_hash
from ondatra_tui.project.dbt.tests import checks_of, freshness_checks, host_of, unit_test_check
from ondatra_tui.project.files import read_sql
from ondatra_tui.project.graph import reachable
from ondatra_tui.project.model import DbtNode, ImportedCheck, Kind, Model, ModelError
from ondatra_tui.project.native import Directive, directives, quarantine_problems, rule_reads, with_checks
from ondatra_tui.sql.references import Dependencies
from ondatra_tui.sql.tokens import tokenize_template
from ondatra_tui.text import did_you_mean, one_line

_COMPUTED_ON_READ = {"view", "ephemeral", "table_function"}
_HEADING = re.compile(r"^\s*(\w+ Error( in .*)?\n\s*)+")
_PLACE = re.compile(r"(?m)^\s*line (?P<line>\d+)$|^\s*LINE \d+: (?:\.\.\.)?(?P<code>.+?)(?:\.\.\.)?$")


class ManifestReader:
    """Reads the models of one manifest."""

    def __init__(self, root: Path, manifest: Manifest, config: Config) -> None:
        self.root = root
        self.manifest = manifest
        self.config = config
        self._nodes: defaultdict[str, list[str]] = defaultdict(list)  # a source may name the table of a seed or model
        self._tests: defaultdict[str, list[Json]] = defaultdict(list)
        for key in sorted(filter(manifest.has_table, manifest.parents)):
            self._nodes[self._model_key(key)].append(key)
        for test in manifest.tests:
            if host := host_of(manifest, test):
                self._tests[self._model_key(host)].append(test)
        self._units: defaultdict[str, list[str]] = defaultdict(list)
        for unit, model in manifest.unit_tests.items():
            for host in manifest.nearest_tables([model], manifest.children)[:1]:
                self._units[host].append(unit)
        self._inlined: defaultdict[str, list[str]] = defaultdict(list)  # each ephemeral model, by its first reader
        for key in filterfalse(manifest.has_table, manifest.parents):
            for host in manifest.nearest_tables([key], manifest.children)[:1]:
                self._inlined[host].append(key)

    def models(
        self, build: CopyBuild, parse_failures: Mapping[str, str], in_target: Mapping[str, TargetBuild]
    ) -> Iterator[Model]:
        """Read the models as they are in the target, but for what `build` has done."""
        failures = self._on_tables({**build.failures, **parse_failures})
        for nodes in self._nodes.values():
            key, node = nodes[0], self.manifest.nodes[nodes[0]]
            model, caveat = self._model(nodes), ""
            units = [unit_test_check(self.manifest, unit, build.outcomes.get(unit)) for unit in self._units[key]]
            if message := failures.get(key):
                model = replace(model, problem=_dbt_problem(message, model.text))
            if key in build.hashes:
                model = replace(model, logic_hash=build.hashes[key])
            elif (
                node["resource_type"] == "model" and key in in_target and in_target[key].sql_hash != own_sql_hash(node)
            ):
                # The edit counts once it is built, or its rows would pass for new data.
                model = replace(model, logic_hash=in_target[key].logic_hash)
                caveat = f"{model.path} was edited after dbt built it, so the checks judge the older version"
                caveat += f"; run `dbt run -s {node['name']}+`"
            if key in build.left_out:
                why = "keeps past states" if node["resource_type"] == "snapshot" else "writes outside the database"
                caveat = f"it {why}, so it is not built in the copy, and the edit is not tried on it"
            aliases = tuple(alias.lower() for other in nodes for alias in _aliases(self.manifest.nodes[other]))
            dbt = DbtNode(key, aliases, _build_hint(node), caveat, key in failures, key in build.hashes)
            yield replace(model, checks=(*model.checks, *units), dbt=dbt)

    def _on_tables(self, failures: Mapping[str, str | None]) -> dict[str, str | None]:
        """Move the errors of tests and ephemeral models to the tables on which they can be shown."""
        manifest, moved = self.manifest, dict[str, str | None]()
        for key in manifest.nodes.keys() & failures:
            start = (host_of(manifest, manifest.nodes[key]) or key) if key.startswith("test.") else key
            moved |= dict.fromkeys(manifest.nearest_tables([start], manifest.children), failures[key])
        return moved

    def _name(self, key: str) -> tuple[str, str]:
        database, schema, table = self.manifest.relation(key)
        clashes = database != self.manifest.database and (schema.lower(), table.lower()) in self.manifest.own_tables
        return f"{database}__{schema}" if clashes else schema, table

    def _model_key(self, key: str) -> str:
        return ".".join(self._name(key)).lower()

    def _model(self, nodes: list[str]) -> Model:
        manifest, key = self.manifest, nodes[0]
        node, relation = manifest.nodes[key], manifest.relation(key)
        parents = {
            self._model_key(parent) for parent in manifest.nearest_tables(manifest.parents[key], manifest.parents)
        }
        model = Model(
            self._model_key(key),
            *self._name(key),
            manifest.path(key),
            kind=Kind.EXTERNAL,
            description=" ".join(node.get("description", "").split()),
            reads=Dependencies(tuple(sorted(parents - {self._model_key(key)}))),
            logic_hash=manifest.logic_hash(key),
            source=() if relation[0] == manifest.database else relation,
            catalog=relation[0] if manifest.is_ambiguous(relation[1]) else "",
        )
        return self._with_tests(self._with_comments(model), nodes)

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

    def _with_tests(self, model: Model, nodes: list[str]) -> Model:
        key = nodes[0]
        checks: list[Check] = []
        check_reads = dict(model.check_reads)
        for test in self._tests[model.key]:
            for check in checks_of(self.manifest, test):
                checks.append(check)
                if check.rule and check.rule.expressions and (reads := self._reads(check, test, key)).has_inputs:
                    check_reads[check.rule.metric.key] = reads
        for check in (check for node in nodes for check in freshness_checks(self.manifest, node)):
            checks.append(check)
            if check.rule and check.rule.metric.pattern == "metric":  # it reads the clock
                check_reads[check.rule.metric.key] = Dependencies(volatile=True)
        checks += self._misplaced_checks(key)
        return replace(model, checks=(*model.checks, *checks), check_reads=check_reads)

    def _misplaced_checks(self, host: str) -> list[Check]:
        """Report the checks in the file of a model that has no table, which would otherwise go unjudged in silence."""
        checks: list[Check] = []
        problem = (
            "that model has no table to check, as it is ephemeral or a function; move the check to one that reads it"
        )
        for key in self._inlined[host]:
            path, name = self.manifest.path(key), self.manifest.nodes[key]["name"]
            for check in self._with_comments(Model(key, "", name, path)).checks:
                fields = Level.WARNING, check.text, None, None, problem
                checks.append(ImportedCheck(*fields, path=path, name=name, how_to_change=problem))
        return checks

    def _reads(self, check: Check, test: Json, host: str) -> Dependencies:
        """What a test reads. A view that is not upstream may be measured after the test, so its sources count too."""
        assert check.rule
        try:
            reads = rule_reads(check.rule, self.config)
        except InputError:  # measuring it will report the error
            reads = Dependencies(volatile=True)
        manifest = self.manifest
        named = manifest.parents.keys() & manifest.depends_on(test["unique_id"])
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
