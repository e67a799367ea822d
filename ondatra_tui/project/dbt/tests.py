"""Turns dbt's data tests into checks that give dbt's verdicts."""

import re
from dataclasses import replace
from decimal import Decimal
from functools import partial

from ondatra_tui.checks.check import Level, Metric, Rule, Threshold
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.errors import InputError
from ondatra_tui.project.dbt.manifest import Json, Manifest
from ondatra_tui.project.model import ImportedCheck
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import KEYWORDS, TokenKind, tokenize

_CONDITION = re.compile(r"\s*(!=|<>|>=|<=|==|[=<>])\s*(-?\d+(?:\.\d+)?)\s*")
_OPPOSITE = {"!=": "=", "<>": "=", "=": "<>", "==": "<>", ">": "<=", ">=": "<", "<": ">=", "<=": ">"}
_COLUMN = re.compile(r'(?i)(?!(rowid|current_(date|time|timestamp))$)[^\W\d]\w*|"[^"]+"')
_JINJA = re.compile(r"\{[{%]|^\s*(env_var|ref|var|source|doc)\s*\(")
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


def checks_of(manifest: Manifest, test: Json) -> list[ImportedCheck]:
    """Return a test's audit, its warning or both."""
    advice = "set `severity` (error for an audit, or warn), `error_if` or `warn_if` in its config"
    imported = partial(ImportedCheck, path=manifest.path(test["unique_id"]), name=test["name"], how_to_change=advice)
    checks = []
    for level, condition in conditions(test).items():
        if text := _as_pattern(manifest, test, condition):
            checks.append(imported(level, text, None, _pattern_rule(test, text)))
        elif test.get("compiled_code"):
            checks.append(imported(level, test["name"], None, _sql_rule(test, condition), rows_query=_rows_query(test)))
        else:
            problem = test.get("compile_error") or "dbt has not compiled this test; run `dbt compile` or `dbt build`"
            checks.append(imported(level, test["name"], None, None, " ".join(problem.split())))
    return checks


def _pattern_rule(test: Json, text: str) -> Rule:
    """Parse a test's pattern, and have it compare values as dbt's SQL does, where the text '02' equals the number 2."""
    rule, name, arguments = parse_rule(text), test["test_metadata"]["name"], test["test_metadata"]["kwargs"]
    metric = replace(rule.metric, sql_casts=name in {"accepted_values", "relationships"})
    if name == "accepted_values" and arguments.get("quote", True) is False:
        metric = replace(metric, arguments=tuple(sorted(map(str, arguments["values"]))))
    return replace(rule, metric=metric)


def _rows_query(test: Json) -> str:
    """The query of the rows that a compiled test finds."""
    config, sql = test["config"], test["compiled_code"]
    tokens = [token for token in tokenize(sql) if token.kind is not TokenKind.COMMENT]
    query = sql[tokens[0].start : tokens[-1].end] if tokens else sql
    limit = "" if config.get("limit") is None else f"LIMIT {config['limit']}"
    return f"FROM ({query}\n{limit}) AS dbt_internal_test"


def _sql_rule(test: Json, condition: str) -> Rule:
    """Judge a test as dbt does: compute `fail_calc` over the rows of its query, and apply the condition to that."""
    config, rows = test["config"], _rows_query(test)
    if simple := _CONDITION.fullmatch(condition):
        value, threshold = config["fail_calc"], Threshold(_OPPOSITE[simple[1]], Decimal(simple[2]))
    else:
        value, threshold = f"({config['fail_calc']} {condition})::INTEGER", Threshold("=", Decimal(0))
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
    if overridden or config.get("limit") is not None or config["fail_calc"] != "count(*)":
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
