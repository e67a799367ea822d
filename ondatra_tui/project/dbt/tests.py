"""Turns dbt's data tests, unit tests and source freshness into checks that give dbt's verdicts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, partial

from ondatra_tui.checks.check import Level, Metric, Rule, Threshold
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.errors import InputError
from ondatra_tui.project.dbt.manifest import Json, Manifest
from ondatra_tui.project.model import ImportedCheck
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import KEYWORDS, TokenKind, tokenize
from ondatra_tui.text import SECONDS

_CONDITION = re.compile(r"\s*(!=|<>|>=|<=|==|[=<>])\s*(-?\d+(?:\.\d+)?)\s*")
_OPPOSITE = {"!=": "=", "<>": "=", "=": "<>", "==": "<>", ">": "<=", ">=": "<", "<": ">=", "<=": ">"}
_COLUMN = re.compile(r'(?i)(?!(rowid|current_(date|time|timestamp))$)[^\W\d]\w*|"[^"]+"')
_JINJA = re.compile(r"\{[{%]|^\s*(env_var|ref|var|source|doc)\s*\(")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MANY = 20_000  # each save reads every test again
_COUNTS_ROWS = {"not_null", "relationships"}  # dbt's other two count distinct values, where our patterns count rows


class DataTest:
    """One of dbt's data tests. It is judged by a pattern of ours if one is sure to agree, and else by dbt's SQL."""

    def __init__(self, manifest: Manifest, key: str) -> None:
        self.manifest, self.key, self.node = manifest, key, manifest.nodes[key]
        self.config: Json = self.node["config"]
        self.generic: Json = self.node.get("test_metadata") or {}  # the name and the arguments of a generic test
        self.has_header = bool(self.config.get("sql_header") and manifest.settings.runs_test_headers)
        """Whether its query follows statements of its own, so that only dbt can run it."""

    @property
    def conditions(self) -> dict[Level, str]:
        """The conditions on its number of failures under which dbt reports an error, and a warning."""
        warn_if, error_if = self.config["warn_if"], self.config["error_if"]
        if self.config["severity"].lower() == "warn":
            return {Level.WARNING: warn_if}
        if warn_if.replace(" ", "") == error_if.replace(" ", ""):
            return {Level.AUDIT: error_if}
        return {Level.AUDIT: error_if, Level.WARNING: warn_if}

    @property
    def subject(self) -> str | None:
        """The node that a generic test is declared on. For a source, only the test's `model` argument says so."""
        if self.node.get("attached_node"):
            return str(self.node["attached_node"])
        model = self.generic.get("kwargs", {}).get("model", "")
        sources = {key: self.manifest.nodes.get(key, {}) for key in self.manifest.depends_on(self.key)}
        calls = {key: f"source('{node.get('source_name')}', '{node.get('name')}')" for key, node in sources.items()}
        return next((key for key, call in calls.items() if call in model), None)

    @property
    def host(self) -> str | None:
        """The node that it is shown on: its own, or else the last that it reads, or the nearest with a table."""
        manifest, read = self.manifest, set(self.manifest.depends_on(self.key))
        named = [subject] if (subject := self.subject) else [key for key in manifest.parents if key in read][::-1]
        hosts = (
            [key for key in named if manifest.has_table(key)]
            or manifest.nearest_tables(named, manifest.children)
            or manifest.nearest_tables(named, manifest.parents)
            or filter(manifest.has_table, manifest.parents)
        )
        return next(iter(hosts), None)

    @property
    def needs_sql(self) -> bool:
        return not all(map(self._as_pattern, self.conditions.values()))

    def checks(self) -> Iterator[ImportedCheck]:
        """Yield its audit, its warning or both."""
        name, compiled = self.node["name"], self.manifest.compiled.get(self.key, {})
        advice = "set `severity` (error for an audit, or warn), `error_if` or `warn_if` in its config"
        imported = partial(ImportedCheck, path=self.manifest.path(self.key), name=name, how_to_change=advice)
        for level, condition in self.conditions.items():
            if pattern := self._as_pattern(condition):
                yield imported(level, pattern, None, self._pattern_rule(pattern))
            elif outcome := compiled.get("outcome"):
                failures, warns, fails = outcome
                verdict = Verdict.FAIL if (fails if level is Level.AUDIT else warns) else Verdict.PASS
                message = f"dbt ran it after its sql_header, and counted {failures}"
                yield imported(level, name, None, None, message, verdict=verdict)
            elif error := compiled.get("error"):
                yield imported(level, name, None, None, " ".join(error.split()))
            elif self.has_header:
                yield imported(
                    level, name, None, None, "only dbt can run its sql_header; install ondatra-tui beside dbt"
                )
            elif sql := compiled.get("sql"):
                rows = _rows_query(sql, self.config.get("limit"))
                yield imported(level, name, None, _sql_rule(rows, self.config["fail_calc"], condition), rows_query=rows)
            else:
                yield imported(
                    level, name, None, None, "dbt has not compiled this test; run `dbt compile` or `dbt build`"
                )

    def _as_pattern(self, condition: str) -> str | None:
        """Write one of dbt's four built-in tests as a check of ours, if that is sure to give the same verdict."""
        generic, config, subject = self.generic, self.config, self.subject
        if not generic or generic.get("namespace") or not subject or not self.manifest.has_table(subject):
            return None
        overridden = {f"test_{generic['name']}", "get_where_subquery"} & self.manifest.own_macros
        if overridden or self.has_header or config.get("limit") is not None or config["fail_calc"] != "count(*)":
            return None
        column = str(generic["kwargs"].get("column_name", ""))
        pattern, allowance = self._pattern(subject), _allowance(generic["name"], condition)
        if pattern is None or allowance is None or not _COLUMN.fullmatch(column):
            return None
        where = f" WHERE {config['where'].strip()}" if config.get("where") else ""
        text = f"{column} {pattern}{allowance}{where}"
        try:
            parse_rule(text)
        except InputError:
            return None
        return None if "\n" in text or "__" in where else text  # projects replace such markers as __3_days_ago__

    def _pattern(self, subject: str) -> str | None:
        manifest, arguments = self.manifest, self.generic["kwargs"]
        match self.generic["name"]:
            case "not_null":
                return "NOT NULL"
            case "unique":
                return "UNIQUE"
            case "accepted_values" if isinstance(values := arguments.get("values"), list) and values:
                if arguments.get("quote", True) is False:
                    numbers = all(type(value) in {int, float} for value in values)
                    return f"IN ({', '.join(map(str, values))})" if numbers else None
                plain = not any("'" in str(value) or _JINJA.search(str(value)) for value in values)
                return f"IN ({', '.join(literal(str(value)) for value in values)})" if plain else None
            case "relationships" if re.fullmatch(r"\s*(ref|source)\([^()]*\)\s*", str(arguments.get("to"))):
                parent = next((key for key in manifest.depends_on(self.key) if key != subject), subject)
                field = str(arguments.get("field"))
                if manifest.has_table(parent) and _COLUMN.fullmatch(field):
                    database, *names = manifest.relation(parent)
                    if database != manifest.database or names[0].lower() in manifest.database_names:
                        names.insert(0, database)
                    return f"REFERENCES {'.'.join(map(_quoted_if_needed, names))}({field})"
        return None

    def _pattern_rule(self, text: str) -> Rule:
        """Parse its pattern, and have it compare values as dbt's SQL does, where the text '02' equals the number 2."""
        rule, name, arguments = parse_rule(text), self.generic["name"], self.generic["kwargs"]
        casts = name in {"accepted_values", "relationships"}
        metric = replace(rule.metric, sql_casts=casts, counts_values=name not in _COUNTS_ROWS)
        if name == "accepted_values" and arguments.get("quote", True) is False:
            metric = replace(metric, arguments=tuple(sorted(map(str, arguments["values"]))))
        return replace(rule, metric=metric)


def unit_test_check(manifest: Manifest, key: str, outcome: tuple[str, str | None] | None) -> ImportedCheck:
    """A unit test as an audit, with the status and message that dbt gave it, if it has just run."""
    name, advice = manifest.nodes[key]["name"], "change its `given` or `expect`"
    status, message = outcome or ("skipped", "a unit test, which dbt runs when it builds the model")
    verdict = Verdict(status) if status in tuple(Verdict) else Verdict.ERROR
    lines = (line.strip() for line in _COLOUR.sub("", message or "").splitlines())
    return ImportedCheck(
        Level.AUDIT, name, None, None, "\n".join(filter(None, lines)) or "a unit test, which dbt has run",
        path=manifest.path(key), name=name, how_to_change=advice, verdict=verdict,
    )  # fmt: skip


def freshness_checks(manifest: Manifest, key: str) -> Iterator[ImportedCheck]:
    """A source's `error_after` as an audit, and its `warn_after` as a warning."""
    node, relation = manifest.nodes[key], identifier(*manifest.relation(key))
    freshness, column = node.get("freshness") or {}, (node.get("loaded_at_field") or "").strip()
    query = re.sub(r"\{\{\s*this\s*\}\}", lambda _: relation, node.get("loaded_at_query") or "").strip(" \n;")
    where = f" WHERE {freshness['filter'].strip()}" if freshness.get("filter") else ""
    name, advice = f"source_freshness_{node.get('source_name')}_{node['name']}", "change the source's `freshness`"
    imported = partial(ImportedCheck, path=manifest.path(key), name=name, how_to_change=advice)
    for level, setting in ((Level.AUDIT, "error_after"), (Level.WARNING, "warn_after")):
        limit = freshness.get(setting) or {}
        if not (column or query) or limit.get("count") is None or not limit.get("period"):
            continue
        age = f"{limit['count']}{limit['period'][0]}"
        text, rule = f"freshness({column or 'loaded_at_query'}, {age}){'' if query else where}", None
        with suppress(InputError):
            rule = parse_rule(text) if not query and _COLUMN.fullmatch(column) else None
        if not rule:
            newest = query or f"SELECT max({column}) FROM {relation}{where}"
            seconds = f"(SELECT round(epoch(now()) - epoch(({newest}\n))))"
            within = Threshold("<=", Decimal(limit["count"] * SECONDS[limit["period"][0]]))
            rule = Rule(Metric("metric", arguments=(seconds,)), (within,), expressions=(seconds,))
        yield imported(level, " ".join(text.split()), None, rule)


@lru_cache(maxsize=_MANY)
def _rows_query(sql: str, limit: int | None) -> str:
    """The query of the rows that a compiled test finds."""
    tokens = [token for token in tokenize(sql) if token.kind is not TokenKind.COMMENT]
    query = sql[tokens[0].start : tokens[-1].end] if tokens else sql
    limited = "" if limit is None else f"LIMIT {limit}"
    return f"FROM ({query}\n{limited}) AS dbt_internal_test"


@lru_cache(maxsize=_MANY)
def _sql_rule(rows: str, fail_calc: str, condition: str) -> Rule:
    """Judge a test as dbt does: compute `fail_calc` over the rows of its query, and apply the condition to that."""
    if simple := _CONDITION.fullmatch(condition):
        value, threshold = fail_calc, Threshold(_OPPOSITE[simple[1]], Decimal(simple[2]))
    else:
        value, threshold = f"({fail_calc} {condition})::INTEGER", Threshold("=", Decimal(0))
    failures = f"(SELECT {value} {rows})"
    return Rule(Metric("metric", arguments=(failures,)), (threshold,), expressions=(failures,))


def _allowance(name: str, condition: str) -> str | None:
    if not (simple := _CONDITION.fullmatch(condition)) or not simple[2].isdecimal():
        return None
    op, limit = simple[1], int(simple[2])
    allowed = {">": limit, ">=": limit - 1}.get(op, 0 if op in {"!=", "<>"} and limit == 0 else -1)
    if allowed == 0:
        return ""
    return f" ALLOW {allowed}" if allowed > 0 and name in _COUNTS_ROWS else None


def _quoted_if_needed(name: str) -> str:
    return name if name.isidentifier() and name.upper() not in KEYWORDS else identifier(name)
