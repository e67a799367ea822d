"""One file to one model. Whatever is wrong with the file becomes the model's problem, and stops nothing else."""

import unicodedata
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path

from ondatra_tui.checks.check import Check, Level, Rule, with_distinct_keys
from ondatra_tui.checks.grammar import parse_rule
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.errors import Invalid
from ondatra_tui.project.config import Config
from ondatra_tui.project.directives import OVERSIZED, SETTINGS, Directive, column_list, directives
from ondatra_tui.project.model import Kind, Model, Problem, Reads
from ondatra_tui.project.source import read_sql
from ondatra_tui.sql.parser import ONE_QUERY, refuse_nul
from ondatra_tui.sql.references import References, references
from ondatra_tui.sql.tokens import Token, code, digest, line_at, logic_digest, tokenize
from ondatra_tui.text import did_you_mean, one_line, printable

RESERVED_SCHEMAS = {"memory", "temp", "system", "information_schema", "pg_catalog", "_ondatra", "_ondatra_db"}
_TAKES = {
    "unique_key": (Kind.APPEND, Kind.MERGE),
    "group_key": (Kind.PARTITION,),
    "incremental": (Kind.APPEND, Kind.MERGE),
}


def read_model(root: Path, path: str, config: Config) -> Model:
    *folders, stem = unicodedata.normalize("NFC", printable(path))[len("models/") : -len(".sql")].split("/")
    schema, table = (folders[0], "__".join([*folders[1:], stem])) if folders else ("main", stem)
    model = Model(f"{schema}.{table}".lower(), schema, table, path)
    try:
        return model_from_text(model, read_sql(root / path), config)
    except Invalid as error:
        return replace(model, problem=Problem(str(error), error.line))


def model_from_text(named: Model, text: str, config: Config) -> Model:
    """The model that `named` would be if its file held this text."""
    tokens = list(tokenize(text))
    found = list(directives(text, tokens))
    checks, check_reads = _checks(found, config)
    model = Model(named.key, named.schema, named.table, named.path, text, checks=checks, check_reads=check_reads)
    problems = [Problem(each.problem, each.line) for each in found if each.problem]
    problems += [Problem(f"@{c.level}: {c.problem}", c.line) for c in checks if c.problem and c.gates]
    if model.schema.lower() in RESERVED_SCHEMAS:
        problems.append(Problem(f"DuckDB keeps the name {model.schema} for itself; rename the folder"))
    try:
        model = _with_query(model, code(tokens), config)
    except Invalid as error:
        problems.append(Problem(str(error), error.line))
    try:
        model = _with_settings(model, [each for each in found if each.name in SETTINGS])
    except Invalid as error:
        problems.append(Problem(str(error), error.line))
    return replace(model, problem=problems[0]) if problems else model


def _with_query(model: Model, tokens: list[Token], config: Config) -> Model:
    refuse_nul(model.text)
    if not tokens:
        raise Invalid("the file holds no query")
    if end := next((token for token in tokens if token.text == ";"), None):
        raise Invalid(f"{ONE_QUERY}, but another statement follows", line_at(model.text, end.start))
    query = model.text[: tokens[-1].end]
    try:
        # The parser gets the query without its header, so that an edit to a directive finds the parse cached.
        reads = config.resolve(references(query[tokens[0].start :]))
    except Invalid as error:
        raise Invalid(str(error), line_at(query, tokens[0].start) + (error.line or 1) - 1) from None
    return replace(model, query=query, reads=reads, logic=digest(logic_digest(tokens), reads.macro_digest))


def _with_settings(model: Model, found: list[Directive]) -> Model:
    given: dict[str, Directive] = {}
    for each in found:
        if each.oversized:
            raise Invalid(OVERSIZED, each.line)
        first = given.setdefault(each.name, each)
        if each.name != "description" and each.value.lower() != first.value.lower():
            raise Invalid(f"@{each.name} is already set on line {first.line}", each.line)
    kind = _kind(given.get("kind"))
    key_name = "group_key" if kind is Kind.PARTITION else "unique_key"
    keys = column_list(given[key_name]) if key_name in given else ()
    if not keys and kind in {Kind.MERGE, Kind.PARTITION}:
        raise Invalid(f"a {kind} needs its key: -- @{key_name}: column", given["kind"].line)
    cursor, *more = column_list(given["incremental"]) if "incremental" in given else (None,)
    if more:
        raise Invalid("@incremental takes one column", given["incremental"].line)
    initial = given["incremental_initial"].value.strip("'") if "incremental_initial" in given else None
    return replace(
        model,
        kind=kind,
        keys=keys,
        cursor=cursor,
        initial=initial,
        description=" ".join(each.value for each in found if each.name == "description"),
        logic=digest(model.logic, kind, sorted(key.lower() for key in keys), (cursor or "").lower()),
        problem=_stray(kind, given),
    )


def _kind(directive: Directive | None) -> Kind:
    if directive is None:
        return Kind.TABLE
    try:
        return Kind(directive.value.lower())
    except ValueError:
        hint = did_you_mean(directive.value, Kind) or f"; the kinds are {', '.join(Kind)}"
        raise Invalid(f"unknown kind {one_line(directive.value, 40)}{hint}", directive.line) from None


def _stray(kind: Kind, given: dict[str, Directive]) -> Problem | None:
    for name, kinds in _TAKES.items():
        if name in given and kind not in kinds:
            what = "cursor (@incremental)" if name == "incremental" else f"@{name}"
            message = f"a {kind} takes no {what}: that goes with @kind: {' or '.join(kinds)}"
            return Problem(message, given[name].line, stray_key=not kind.accumulates)
    return None


def _checks(found: list[Directive], config: Config) -> tuple[tuple[Check, ...], dict[str, Reads]]:
    checks = []
    reads = {}
    for each in found:
        if each.name not in tuple(Level):
            continue
        level = Level(each.name)
        try:
            if each.problem or each.oversized:
                raise Invalid(each.problem or OVERSIZED)
            rule = parse_rule(each.value)
            if level is Level.CONSTRAINT and not PATTERNS[rule.measure.pattern].may_constrain:
                raise Invalid(f"{rule.measure.pattern} judges the table, not its rows; make it an @audit")
            reads[each.value] = _rule_reads(rule, config)
            checks.append(Check(level, each.value, each.line, rule))
        except Invalid as error:
            checks.append(Check(level, each.value, each.line, None, str(error)))
    checks = with_distinct_keys(checks)
    return tuple(checks), {
        check.key: reads[check.text] for check in checks if check.key and reads[check.text].has_inputs
    }


def _rule_reads(rule: Rule, config: Config) -> Reads:
    computed = [each for each in rule.expressions if not each.removeprefix("-").replace(".", "", 1).isdecimal()]
    golden = References(files=frozenset(filter(None, [rule.golden])))
    return config.resolve(reduce(or_, (references(f"SELECT ({each})") for each in computed), golden))
