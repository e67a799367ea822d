"""Turns dbt's data tests, unit tests and source freshness into checks that give dbt's verdicts."""

import re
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


def conditions(test: Json) -> dict[Level, str]:
    """The conditions on a test's number of failures under which dbt reports an error, and a warning."""
    config = test["config"]
    if config["severity"].lower() == "warn":
        return {Level.WARNING: config["warn_if"]}
    if config["warn_if"].replace(" ", "") == config["error_if"].replace(" ", ""):
        return {Level.AUDIT: config["error_if"]}
    return {Level.AUDIT: config["error_if"], Level.WARNING: config["warn_if"]}


def host_of(manifest: Manifest, test: Json) -> str | None:
    """The node that a test is shown on: its own, or else the last that it reads, or the nearest with a table."""
    read = set(manifest.depends_on(test["unique_id"]))
    named = [subject] if (subject := _subject(manifest, test)) else [key for key in manifest.parents if key in read]
    named.reverse()
    hosts = (
        [key for key in named if manifest.has_table(key)]
        or manifest.nearest_tables(named, manifest.children)
        or manifest.nearest_tables(named, manifest.parents)
        or filter(manifest.has_table, manifest.parents)
    )
    return next(iter(hosts), None)


def needs_sql(manifest: Manifest, test: Json) -> bool:
    return any(_as_pattern(manifest, test, condition) is None for condition in conditions(test).values())


def has_header(manifest: Manifest, test: Json) -> bool:
    """Whether a test's query follows statements of its own, so that only dbt can run it."""
    return bool(test["config"].get("sql_header") and manifest.settings.runs_test_headers)


def checks_of(manifest: Manifest, test: Json) -> list[ImportedCheck]:
    """Return a test's audit, its warning or both."""
    advice = "set `severity` (error for an audit, or warn), `error_if` or `warn_if` in its config"
    imported = partial(ImportedCheck, path=manifest.path(test["unique_id"]), name=test["name"], how_to_change=advice)
    compiled = manifest.compiled.get(test["unique_id"], {})
    checks = []
    for level, condition in conditions(test).items():
        if text := _as_pattern(manifest, test, condition):
            checks.append(imported(level, text, None, _pattern_rule(test, text)))
        elif outcome := compiled.get("outcome"):
            failures, warns, fails = outcome
            verdict = Verdict.FAIL if (fails if level is Level.AUDIT else warns) else Verdict.PASS
            message = f"dbt ran it after its sql_header, and counted {failures}"
            checks.append(imported(level, test["name"], None, None, message, verdict=verdict))
        elif has_header(manifest, test) and not compiled.get("error"):
            problem = "only dbt can run its sql_header; install ondatra-tui beside dbt"
            checks.append(imported(level, test["name"], None, None, problem))
        elif sql := compiled.get("sql"):
            rows = _rows_query(sql, test["config"].get("limit"))
            rule = _sql_rule(rows, test["config"]["fail_calc"], condition)
            checks.append(imported(level, test["name"], None, rule, rows_query=rows))
        else:
            problem = compiled.get("error") or "dbt has not compiled this test; run `dbt compile` or `dbt build`"
            checks.append(imported(level, test["name"], None, None, " ".join(problem.split())))
    return checks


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


def freshness_checks(manifest: Manifest, key: str) -> list[ImportedCheck]:
    """A source's `error_after` as an audit, and its `warn_after` as a warning."""
    node, relation = manifest.nodes[key], identifier(*manifest.relation(key))
    freshness, column = node.get("freshness") or {}, (node.get("loaded_at_field") or "").strip()
    query = re.sub(r"\{\{\s*this\s*\}\}", lambda _: relation, node.get("loaded_at_query") or "").strip(" \n;")
    where = f" WHERE {freshness['filter'].strip()}" if freshness.get("filter") else ""
    name, advice = f"source_freshness_{node.get('source_name')}_{node['name']}", "change the source's `freshness`"
    imported = partial(ImportedCheck, path=manifest.path(key), name=name, how_to_change=advice)
    checks = []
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
        checks.append(imported(level, " ".join(text.split()), None, rule))
    return checks


def _pattern_rule(test: Json, text: str) -> Rule:
    """Parse a test's pattern, and have it compare values as dbt's SQL does, where the text '02' equals the number 2."""
    rule, name, arguments = parse_rule(text), test["test_metadata"]["name"], test["test_metadata"]["kwargs"]
    metric = replace(
        rule.metric, sql_casts=name in {"accepted_values", "relationships"}, counts_values=name not in _COUNTS_ROWS
    )
    if name == "accepted_values" and arguments.get("quote", True) is False:
        metric = replace(metric, arguments=tuple(sorted(map(str, arguments["values"]))))
    return replace(rule, metric=metric)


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


def _subject(manifest: Manifest, test: Json) -> str | None:
    """The node that a generic test is declared on. For a source, only the test's `model` argument says so."""
    if test.get("attached_node"):
        return str(test["attached_node"])
    model = (test.get("test_metadata") or {}).get("kwargs", {}).get("model", "")
    sources = {key: manifest.nodes.get(key, {}) for key in manifest.depends_on(test["unique_id"])}
    calls = {key: f"source('{node.get('source_name')}', '{node.get('name')}')" for key, node in sources.items()}
    return next((key for key, call in calls.items() if call in model), None)


def _as_pattern(manifest: Manifest, test: Json, condition: str) -> str | None:
    """Write one of dbt's four built-in tests as a check of ours, if that is sure to give the same verdict."""
    generic, config, subject = test.get("test_metadata"), test["config"], _subject(manifest, test)
    if not generic or generic.get("namespace") or not subject or not manifest.has_table(subject):
        return None
    overridden = {f"test_{generic['name']}", "get_where_subquery"} & manifest.own_macros
    if overridden or has_header(manifest, test) or config.get("limit") is not None or config["fail_calc"] != "count(*)":
        return None
    column = str(generic["kwargs"].get("column_name", ""))
    pattern, allowance = _pattern(manifest, test, subject), _allowance(generic["name"], condition)
    if pattern is None or allowance is None or not _COLUMN.fullmatch(column):
        return None
    where = f" WHERE {config['where'].strip()}" if config.get("where") else ""
    text = f"{column} {pattern}{allowance}{where}"
    try:
        parse_rule(text)
    except InputError:
        return None
    return None if "\n" in text or "__" in where else text  # projects replace such markers as __3_days_ago__


def _pattern(manifest: Manifest, test: Json, subject: str) -> str | None:
    arguments = test["test_metadata"]["kwargs"]
    match test["test_metadata"]["name"]:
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
            parent = next((key for key in manifest.depends_on(test["unique_id"]) if key != subject), subject)
            field = str(arguments.get("field"))
            if manifest.has_table(parent) and _COLUMN.fullmatch(field):
                database, *names = manifest.relation(parent)
                if database != manifest.database or manifest.is_ambiguous(names[0]):
                    names.insert(0, database)
                return f"REFERENCES {'.'.join(map(_quoted_if_needed, names))}({field})"
    return None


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
